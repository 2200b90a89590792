"""Where the services find the database, the broker and the file store, and how they use them."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from catalog.settings.base import Section


class StoreSettings(Section):
    """Storage"""

    connect_timeout_seconds: PositiveFloat = 3
    """How long to wait for a connection to Neo4j before answering 503."""
    neo4j_connections: PositiveInt = 100
    """The most connections to Neo4j that one process opens."""
    lease_seconds: PositiveFloat = 20
    """How long a process that dies while writing or deleting a graph keeps others waiting."""
    lease_wait_seconds: PositiveFloat = 300
    """How long to wait for another process that is writing or deleting the same graph."""
    collect_graphs_seconds: PositiveFloat = 20
    """How often the API looks for graphs that no version has, such as those that a crash left."""
    collect_files_seconds: PositiveFloat = 3600
    """How often the API looks for files that nothing refers to."""
    unused_file_seconds: PositiveFloat = 86_400
    """How long a file that nothing refers to, such as an upload, waits before it is set aside."""
    set_aside_seconds: PositiveFloat = 30 * 86_400
    """How long a file that was set aside is kept, in case the database was the wrong one."""
    take_over_store: str = ""
    """The id of another catalog whose file store this one may take. The refusal gives the id."""
    model_file_seconds: PositiveFloat = 86_400
    """How long an uploaded saved model or weights file is kept after its job ends, for retries."""
    min_free_bytes: NonNegativeInt = 512 << 20
    """Writes are refused while the disk of the file store, or of Neo4j's data, has less free."""
    reindex_seconds: PositiveFloat = 60
    """How often the API looks for graphs that an earlier release wrote, to rebuild them."""


class LogSettings(Section):
    """Logs"""

    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)
    ] = "info"
    """The least severe level that is logged: `debug`, `info`, `warning` or `error`."""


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
