"""How the local Neo4j and Redis are set up and run."""

import os
import shlex
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

from catalog.errors import DiskFull, Unavailable
from catalog.settings.stack import StackSettings
from catalog.stack import programs
from catalog.stack.ports import LOOPBACK
from catalog.stack.processes import Service
from catalog.stack.state import write_private

# Room for Neo4j to recover, and to allocate a transaction log for each of its two databases.
_START_BYTES = 64 * 2**20
_JAVA_OPTIONS = (
    # A query can fill the heap, and a restart is quicker than waiting for memory.
    "-XX:+ExitOnOutOfMemoryError",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    # Ten times the defaults, at which a third of a start goes to optimising code that only the
    # start runs.
    "-XX:Tier4InvocationThreshold=50000",
    "-XX:Tier4MinInvocationThreshold=6000",
    "-XX:Tier4CompileThreshold=150000",
    "-XX:Tier4BackEdgeThreshold=400000",
    # Or else each class that cannot be saved is a warning in the log.
    "-Xlog:cds*=error",
)


def has_room(home: Path) -> bool:
    return shutil.disk_usage(home / "neo4j").free >= _START_BYTES


def require_room(home: Path) -> None:
    if not has_room(home):
        raise DiskFull(
            f"Neo4j needs {_START_BYTES >> 20} MiB free on the disk of {home} to start. "
            "Free some space there."
        )


def neo4j_service(home: Path, port: int, password: str, settings: StackSettings) -> Service:
    """Install Neo4j if need be, and describe a server that keeps its data in `home`."""
    java, jars = str(programs.java()), programs.neo4j_jars(settings.neo4j_version)
    folder = home / "neo4j"
    (folder / "conf").mkdir(parents=True, exist_ok=True)
    require_room(home)
    lines = [
        *files("catalog.stack").joinpath("neo4j.conf").read_text().splitlines(),
        f"server.bolt.listen_address={LOOPBACK}:{port}",
        f"server.memory.pagecache.size={settings.neo4j_page_cache}",
        "internal.dbms.bolt.netty_server_shutdown_quiet_period=0",
        *settings.neo4j_settings.split(),
    ]
    # Neo4j refuses a setting that is given twice.
    unique = {line.partition("=")[0]: line for line in lines if line and line[0] != "#"}
    (folder / "conf/neo4j.conf").write_text(
        "\n".join(["# Written anew by each `catalog up`.", *unique.values(), ""])
    )
    is_5 = settings.neo4j_version.startswith("5.")
    main_class = "CommunityEntryPoint" if is_5 else "Neo4jCommunity"
    command = [
        java,
        f"-Xmx{settings.neo4j_heap}",
        *_JAVA_OPTIONS,
        # The first stop saves the classes that Java has loaded, and later starts map that file.
        "-XX:+AutoCreateSharedArchive",
        f"-XX:SharedArchiveFile={jars / 'classes.jsa'}",
        *shlex.split(settings.neo4j_java_options),
        f"org.neo4j.server.{main_class}",
        f"--home-dir={folder}",
        f"--config-dir={folder / 'conf'}",
        "--console-mode",
    ]

    def prepare() -> None:
        require_room(home)
        _set_password([java, "-cp", f"{jars}/*"], folder, password)

    # Java refuses its saved classes if a jar's manifest names a later jar, as only this one does.
    ordered = sorted(jars.glob("*.jar"), key=lambda jar: (jar.match("jaxb-runtime-*"), jar))
    env = {"CLASSPATH": os.pathsep.join(map(str, ordered))}
    return Service("neo4j", home, command, env, prepare)


def _set_password(java: list[str], folder: Path, password: str) -> None:
    if (folder / "data/dbms/auth.ini").exists():
        return
    arguments = folder / "arguments"  # in a file, the password stays out of `ps`
    write_private(
        arguments,
        f"org.neo4j.server.startup.Neo4jAdminCommand dbms set-initial-password {password}",
    )
    try:
        done = subprocess.run(
            [*java, "-XX:TieredStopAtLevel=1", f"@{arguments}"],
            env={**os.environ, "NEO4J_HOME": str(folder), "NEO4J_CONF": str(folder / "conf")},
            capture_output=True,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    finally:
        arguments.unlink()
    if done.returncode:
        raise Unavailable(f"Could not set up Neo4j in {folder}: {done.stdout}{done.stderr}".strip())


def redis_service(home: Path, port: int, password: str) -> Service:
    """Install Redis if need be, and describe a server that keeps nothing: jobs are in Neo4j."""
    config = home / "redis.conf"
    write_private(config, f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nsave ""\n')
    # Redis will not start in a locale that the machine lacks.
    return Service("redis", home, [str(programs.redis_server()), str(config)], {"LC_ALL": "C"})
