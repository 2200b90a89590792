"""The local stack: Neo4j, Redis, the API and workers, with no Docker and no root."""

from catalog.stack.state import connection_env

__all__ = ["connection_env"]
