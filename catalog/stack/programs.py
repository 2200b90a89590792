"""The programs that the stack runs. Each is installed on first use and found offline after."""

import sys
from pathlib import Path

from catalog.errors import Unavailable
from catalog.stack.cache import conda_prefix, installed, say


def _java_prefix() -> Path:
    return conda_prefix("java-21", "Java", "openjdk 21.*", "maven 3.*")


def java() -> Path:
    return _java_prefix() / "lib/jvm/bin/java"


def neo4j_jars(version: str) -> Path:
    """Return the folder of Neo4j Community's jars. It is GPLv3, so it is fetched, not shipped."""
    prefix = _java_prefix()

    def install(folder: Path) -> None:
        from catalog.stack.maven import fetch_jars

        # Later releases name a Parquet reader, for bulk import, that Maven may not have.
        without = [] if version.startswith("5.") else ["blue.strategic.parquet"]
        fetch_jars(prefix, f"org.neo4j:neo4j:{version}", folder, without)

    return installed(f"neo4j-{version}", f"Neo4j {version}", install)


def newest_neo4j() -> str:
    from catalog.stack.maven import newest_version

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
