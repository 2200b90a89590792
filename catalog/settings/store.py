"""How the services use Neo4j and the file store."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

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
    """How long an upload that no version refers to is kept."""
    model_file_seconds: PositiveFloat = 86_400
    """How long an uploaded saved model or weights file is kept after its job ends, for retries."""
    min_free_bytes: NonNegativeInt = 512 << 20
    """Writes are refused while the disk of the file store, or of Neo4j's data, has less free."""
    reindex_seconds: PositiveFloat = 60
    """How often the API looks for graphs that an earlier release wrote, to rebuild them."""
