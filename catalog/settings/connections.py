"""Where the services find the database, the broker and the file store."""

from collections.abc import Mapping

from pydantic import SecretStr

from catalog.settings.base import Section


class ConnectionSettings(Section):
    """Connections"""

    neo4j_url: str = ""
    """Bolt address of Neo4j. Left empty, `catalog up` runs its own."""
    neo4j_user: str = "neo4j"
    """User name for Neo4j."""
    neo4j_password: SecretStr = SecretStr("")
    """Password for Neo4j."""
    neo4j_database: str = "neo4j"
    """The database to use in that Neo4j. It must exist."""
    neo4j_data_dir: str = ""
    """A folder on the disk of Neo4j's data, to watch its free space. `catalog up` sets its own."""
    redis_url: SecretStr = SecretStr("")
    """Address of Redis, with its password. Left empty, `catalog up` runs its own."""
    files_url: str = ""
    """The file store: a folder, or `s3://bucket/prefix`. Defaults to `CATALOG_HOME/files`."""


def connection_settings(env: Mapping[str, str]) -> ConnectionSettings:
    """Read `CATALOG_*` variables from `env`."""
    fields = {name.removeprefix("CATALOG_").lower(): value for name, value in env.items()}
    return ConnectionSettings.model_validate(fields)
