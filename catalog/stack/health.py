"""Asking each service whether it answers."""

import socket
from collections.abc import Mapping
from contextlib import closing

import httpx
import neo4j
import redis
from neo4j.exceptions import AuthError, ConfigurationError, DriverError, Neo4jError

from catalog.errors import CatalogError, InvalidInput
from catalog.jobs.presence import live_workers
from catalog.settings.connections import ConnectionSettings
from catalog.settings.store import StoreSettings
from catalog.stack.reach import connection_settings
from catalog.stack.state import State
from catalog.store.database import Database

_PATIENCE = 5.0


def fault(name: str, state: State) -> str | None:
    """Return why a service does not answer, or None. Raises when waiting would not help."""
    if name == "neo4j":
        return _neo4j_fault(state["connections"])
    if name == "redis":
        return _redis_fault(state["connections"]["CATALOG_REDIS_URL"])
    if name == "api":
        return _api_fault(f"{state['url']}/api/v1/ready")
    identity = state["services"][name]
    return worker_fault(
        connection_settings(state["connections"]), identity["pid"] if identity else None
    )


def worker_fault(connection: ConnectionSettings, pid: int | None = None) -> str | None:
    """A worker listens on no port. It is healthy while its heartbeat reaches Neo4j."""
    try:
        with closing(Database(connection, StoreSettings.load())) as db:
            here = [worker for worker in live_workers(db) if worker.host == socket.gethostname()]
    except CatalogError as error:
        return str(error)
    return None if any(pid in (None, worker.pid) for worker in here) else "it has no heartbeat"


def _neo4j_fault(connections: Mapping[str, str]) -> str | None:
    try:
        with (
            neo4j.GraphDatabase.driver(
                connections["CATALOG_NEO4J_URL"],
                auth=(connections["CATALOG_NEO4J_USER"], connections["CATALOG_NEO4J_PASSWORD"]),
                connection_timeout=_PATIENCE,
                connection_acquisition_timeout=_PATIENCE,
            ) as driver,
            driver.session() as session,
        ):
            session.run("RETURN 1").consume()
    except AuthError:
        raise InvalidInput(
            "Neo4j refused the password. Check CATALOG_NEO4J_USER and CATALOG_NEO4J_PASSWORD."
        ) from None
    except ConfigurationError as error:
        raise InvalidInput(f"CATALOG_NEO4J_URL should be like bolt://host:7687. {error}") from None
    except (DriverError, Neo4jError, OSError, ValueError) as error:
        return str(error).partition("\n")[0]
    return None


def _redis_fault(url: str) -> str | None:
    try:
        with redis.from_url(url, socket_timeout=_PATIENCE) as client:
            client.ping()
    except redis.AuthenticationError:
        raise InvalidInput("Redis refused the password in CATALOG_REDIS_URL.") from None
    except ValueError:
        raise InvalidInput("CATALOG_REDIS_URL should be like redis://:password@host:6379") from None
    except (redis.RedisError, OSError) as error:
        return str(error)
    return None


def _api_fault(url: str) -> str | None:
    try:
        response = httpx.get(url, timeout=_PATIENCE, trust_env=False, verify=False)
    except httpx.HTTPError as error:
        return str(error) or "it gave no answer"
    return None if response.is_success else f"it answered {response.status_code}"
