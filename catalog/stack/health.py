"""Asking each service whether it answers."""

import socket
from collections.abc import Mapping
from contextlib import closing

import httpx
import neo4j
import redis
from neo4j.exceptions import AuthError, ConfigurationError, DriverError, Neo4jError

from catalog.errors import InvalidInput, Unavailable
from catalog.jobs.presence import live_workers
from catalog.protocol.jobs import Worker
from catalog.settings.connections import ConnectionSettings
from catalog.settings.store import StoreSettings
from catalog.stack.connect import connection_settings
from catalog.stack.state import State
from catalog.storage.database import Database

_TIMEOUT_SECONDS = 5.0


def fault(name: str, state: State) -> str | None:
    """Return why a service does not answer, or None. Raises when waiting would not help."""
    if name == "neo4j":
        return _neo4j_fault(state["connections"])
    if name == "redis":
        return _redis_fault(state["connections"]["CATALOG_REDIS_URL"])
    if name == "api":
        return _api_fault(f"{state['url']}/api/v1/ready?writes=false")
    return None if worker_of(name, state) else "it has no heartbeat"


def worker_of(name: str, state: State) -> Worker | None:
    """Return what the service last said of itself, if it is a live worker."""
    identity = state["services"][name]
    if identity is None or not name.startswith("worker"):
        return None
    workers = workers_here(connection_settings(state["connections"]))
    return next((worker for worker in workers if worker.pid == identity["pid"]), None)


def workers_here(connection: ConnectionSettings) -> list[Worker]:
    """A worker listens on no port. It is healthy while its heartbeat reaches Neo4j."""
    try:
        with closing(Database(connection, StoreSettings.load())) as db:
            return [worker for worker in live_workers(db) if worker.host == socket.gethostname()]
    except Unavailable:
        return []


def _neo4j_fault(connections: Mapping[str, str]) -> str | None:
    try:
        with (
            neo4j.GraphDatabase.driver(
                connections["CATALOG_NEO4J_URL"],
                auth=(connections["CATALOG_NEO4J_USER"], connections["CATALOG_NEO4J_PASSWORD"]),
                connection_timeout=_TIMEOUT_SECONDS,
                connection_acquisition_timeout=_TIMEOUT_SECONDS,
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
        with redis.from_url(url, socket_timeout=_TIMEOUT_SECONDS) as client:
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
        response = httpx.get(url, timeout=_TIMEOUT_SECONDS, trust_env=False, verify=False)
    except httpx.HTTPError as error:
        return str(error) or "it gave no answer"
    return None if response.is_success else f"it answered {response.status_code}"
