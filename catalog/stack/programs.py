"""The programs that the stack runs. Each is installed on first use and found offline after.

Neo4j's jars come from Maven, through whatever proxy Python would use.
"""

import os
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from catalog.errors import Unavailable
from catalog.stack.cache import cache_root, conda_prefix, installed, say

_POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>torch-catalog</groupId><artifactId>jars</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
    <exclusions>{}</exclusions>
  </dependency></dependencies>
</project>
"""
_EXCLUSION = "<exclusion><groupId>{}</groupId><artifactId>*</artifactId></exclusion>"
_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
_REPORT_SECONDS = 3


def fetch_jars(prefix: Path, artifact: str, target: Path, without: Sequence[str] = ()) -> None:
    """Make `target` a folder of the jars of `group:name:version` and all that it needs.

    `without` names groups to leave out.
    """
    pom = _POM.format(*artifact.split(":"), "".join(map(_EXCLUSION.format, without)))
    output = _maven(prefix, pom, f"{_PLUGIN}:copy-dependencies", "-DincludeScope=runtime")
    output.rename(target)
    shutil.rmtree(_downloads(), ignore_errors=True)


def newest_version(prefix: Path, group: str, name: str) -> str:
    output = _maven(prefix, None, f"{_PLUGIN}:copy", f"-Dartifact={group}:{name}:RELEASE:pom")
    (file,) = output.iterdir()
    shutil.rmtree(output.parent)
    return file.stem.removeprefix(f"{name}-")


def _downloads() -> Path:
    """It outlives a failed attempt, so that the next one fetches only what is missing."""
    return cache_root() / "downloads" / "maven"


def _maven(prefix: Path, pom: str | None, *arguments: str) -> Path:
    """Run a goal in a new folder, and return the folder of the files that it copied."""
    downloads = _downloads()
    downloads.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(dir=downloads))
    if pom:
        (work / "pom.xml").write_text(pom)
    password = secrets.token_hex()
    (work / "trust.p12").write_bytes(_trust_store(password))
    options = [
        "-XX:TieredStopAtLevel=1",
        "-Djavax.net.ssl.trustStore=trust.p12",
        f"-Djavax.net.ssl.trustStorePassword={password}",
        *_proxy_options(),
        os.environ.get("MAVEN_OPTS", ""),
    ]
    _run(
        [
            str(prefix / "bin/mvn"),
            "--batch-mode",
            "--strict-checksums",
            "--update-snapshots",  # or else a failed download is remembered for a day
            *arguments,
            f"-DoutputDirectory={work / 'output'}",
            "-Daether.dependencyCollector.impl=bf",  # fetches descriptors in parallel
            f"-Dmaven.repo.local={downloads / 'repository'}",
        ],
        work,
        {**os.environ, "JAVA_HOME": str(prefix / "lib/jvm"), "MAVEN_OPTS": " ".join(options)},
    )
    return work / "output"


def _run(command: list[str], folder: Path, env: dict[str, str]) -> None:
    errors, files, reported = [], 0, time.monotonic()
    with subprocess.Popen(
        command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as maven:
        line = ""
        try:
            for line in maven.stdout or ():
                files += "Downloaded from" in line
                if line.startswith("[ERROR]"):
                    errors.append(line.removeprefix("[ERROR]"))
                if time.monotonic() - reported > _REPORT_SECONDS:
                    say(f"  {files} files downloaded")
                    reported = time.monotonic()
        except BaseException:
            maven.kill()
            raise
    if maven.returncode:
        raise Unavailable(
            f"Maven could not fetch Neo4j: {(''.join(errors[:3]) or line).strip()}\n"
            "The first start needs the network, or a mirror in ~/.m2/settings.xml. "
            "Run the command again to go on from here."
        )


def _trust_store(password: str) -> bytes:
    """Return what Python trusts, for Java: this JDK ignores the system's certificates."""
    import certifi
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

    context = ssl.create_default_context()
    for bundle in (certifi.where(), os.environ.get("REQUESTS_CA_BUNDLE")):
        if bundle and Path(bundle).is_file():
            context.load_verify_locations(bundle)
    certificates = []
    with warnings.catch_warnings(action="ignore"):  # some old roots break today's rules
        for number, encoded in enumerate(context.get_ca_certs(binary_form=True)):
            try:
                certificate = x509.load_der_x509_certificate(encoded)
            except ValueError:
                continue
            certificates.append(pkcs12.PKCS12Certificate(certificate, b"%d" % number))
    encryption = BestAvailableEncryption(password.encode())
    return pkcs12.serialize_java_truststore(certificates, encryption)


def _proxy_options() -> list[str]:
    """Pass on `HTTPS_PROXY`, which Java does not read."""
    address = getproxies().get("https")
    if not address:
        return []
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    return [
        "-Daether.connector.http.useSystemProperties=true",
        f"-Dhttps.proxyHost={proxy.hostname}",
        f"-Dhttps.proxyPort={proxy.port or 80}",
    ]


def _java_prefix() -> Path:
    return conda_prefix("java-21", "Java", "openjdk 21.*", "maven 3.*")


def java() -> Path:
    return _java_prefix() / "lib/jvm/bin/java"


def neo4j_jars(version: str) -> Path:
    """Return the folder of Neo4j Community's jars. It is GPLv3, so it is fetched, not shipped."""
    prefix = _java_prefix()

    def install(folder: Path) -> None:
        # Later releases name a Parquet reader, for bulk import, that Maven may not have.
        without = [] if version.startswith("5.") else ["blue.strategic.parquet"]
        fetch_jars(prefix, f"org.neo4j:neo4j:{version}", folder, without)

    return installed(f"neo4j-{version}", f"Neo4j {version}", install)


def newest_neo4j() -> str:
    return newest_version(_java_prefix(), "org.neo4j", "neo4j")


def redis_server() -> Path:
    return conda_prefix("redis", "Redis", "redis-server >=7,<9") / "bin/redis-server"


def bubblewrap() -> Path | None:
    """Return bubblewrap, or None where it cannot be had: workers then isolate as they can."""
    if sys.platform != "linux":
        return None
    try:
        return conda_prefix("bubblewrap", "bubblewrap", "bubblewrap") / "bin/bwrap"
    except Unavailable as error:
        say(f"Going on without bubblewrap. {error}")
        return None
