"""Health checks of the stack's services, and what `catalog status` reports from them."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NotRequired, TypedDict

import httpx
import neo4j
import redis
from neo4j.exceptions import AuthError, ConfigurationError, DriverError, Neo4jError

from catalog.errors import CatalogError, InvalidInput, Unavailable
from catalog.jobs.broker import RedisAddress
from catalog.jobs.routing import live_workers
from catalog.protocol.jobs import Worker
from catalog.settings.connections import ConnectionSettings, StoreSettings, connection_settings
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.databases import has_room
from catalog.stack.state import ProcessId, State, read_state
from catalog.storage.database import Database

_TIMEOUT_SECONDS = 5.0
_MAX_INTERVAL_SECONDS = 5.0
_NEO4J_ERRORS = (DriverError, Neo4jError, OSError, ValueError)
# What Neo4j answers after it has failed to write.
NEEDS_RESTART = "needs to be restarted"


class ServiceStatus(TypedDict):
    """`pid` is None for a service that does not run, or that the user runs."""

    pid: int | None
    healthy: bool
    isolation: NotRequired[str]
    # Why the API is not ready, even if it answers reads.
    problem: NotRequired[str]


class Status(TypedDict):
    url: str | None
    services: dict[str, ServiceStatus]
    supervisor: int | None


def fault(name: str, state: State) -> str | None:
    """Return why a service does not answer, or None. Raises when waiting would not help."""
    if name == "neo4j":
        return _neo4j_fault(state["connections"])
    if name == "redis":
        return _redis_fault(state["connections"]["CATALOG_REDIS_URL"])
    if name == "api":
        return _api_fault(f"{state['url']}/api/v1/ready?writes=false")
    return None if worker_of(name, state) else "it has no heartbeat"


def liveness_fault(name: str, state: State) -> str | None:
    """Like `fault`, but None when the fault lies with another service."""
    if name == "api":
        return _api_fault(f"{state['url']}/api/v1/health")
    found = fault(name, state)
    # A worker's heartbeat is a write to Neo4j.
    if found and name.startswith("worker") and (fault("neo4j", state) or neo4j_is_read_only(state)):
        return None
    return found


def readiness_problem(state: State) -> str | None:
    """Return what keeps the API from taking writes, such as a full disk, in its own words."""
    with suppress(httpx.HTTPError, ValueError):
        detail: str | None = _get(f"{state['url']}/api/v1/ready").json().get("detail")
        return detail
    return None


def neo4j_is_read_only(state: State) -> bool:
    return _database_info(state).get("access") == "read-only"


def neo4j_failed_to_open(state: State) -> bool:
    """Return whether the server runs and has given up on opening the database."""
    info = _database_info(state)
    return info.get("currentStatus") == "offline" and bool(info.get("statusMessage"))


def _database_info(state: State) -> dict[str, str]:
    connection = connection_settings(state["connections"])
    with suppress(*_NEO4J_ERRORS), _neo4j_session(connection, "system") as session:
        for row in session.run("SHOW DATABASE $name", name=connection.neo4j_database).data():
            return row
    return {}


def worker_of(name: str, state: State) -> Worker | None:
    """Return the service's latest heartbeat, if it is a live worker."""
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


@contextmanager
def _neo4j_session(connection: ConnectionSettings, database: str) -> Iterator[neo4j.Session]:
    with (
        neo4j.GraphDatabase.driver(
            connection.neo4j_url,
            auth=(connection.neo4j_user, connection.neo4j_password.get_secret_value()),
            connection_timeout=_TIMEOUT_SECONDS,
            connection_acquisition_timeout=_TIMEOUT_SECONDS,
        ) as driver,
        driver.session(database=database) as session,
    ):
        yield session


def _neo4j_fault(connections: Mapping[str, str]) -> str | None:
    connection = connection_settings(connections)
    try:
        with _neo4j_session(connection, connection.neo4j_database) as session:
            session.run("RETURN 1").consume()
    except AuthError:
        raise InvalidInput(
            "Neo4j refused the password. Check CATALOG_NEO4J_USER and CATALOG_NEO4J_PASSWORD."
        ) from None
    except ConfigurationError as error:
        raise InvalidInput(f"CATALOG_NEO4J_URL should be like bolt://host:7687. {error}") from None
    except _NEO4J_ERRORS as error:
        return str(error).partition("\n")[0]
    return None


def _redis_fault(url: str) -> str | None:
    pool = RedisAddress(url).pool(socket_timeout=_TIMEOUT_SECONDS)
    try:
        with redis.Redis.from_pool(pool) as client:
            client.ping()
    except redis.AuthenticationError:
        raise InvalidInput("Redis refused the password in CATALOG_REDIS_URL.") from None
    except (redis.RedisError, OSError) as error:
        return str(error)
    return None


def _api_fault(url: str) -> str | None:
    try:
        response = _get(url)
    except httpx.HTTPError as error:
        return str(error) or "it gave no answer"
    return None if response.is_success else f"it answered {response.status_code}"


def _get(url: str) -> httpx.Response:
    return httpx.get(url, timeout=_TIMEOUT_SECONDS, trust_env=False, verify=False)


class LivenessMonitor:
    """Kills a service that runs but needs a restart. It has a thread, so no probe delays a stop."""

    def __init__(
        self, home: Path, state: State, settings: StackSettings, report: Callable[[str], None]
    ) -> None:
        self._home, self._state, self._settings, self._report = home, state, settings, report
        # By start time and pid, so that a restarted service begins afresh.
        self._failing_since: dict[str, float] = {}
        self._has_answered = {str(identity) for identity in state["services"].values()}

    def start(self) -> None:
        threading.Thread(target=self._run, name="liveness", daemon=True).start()

    def _run(self) -> None:
        while self._state["phase"] == "running":
            time.sleep(min(self._settings.stack_hang_seconds / 4, _MAX_INTERVAL_SECONDS))
            for name, identity in list(self._state["services"].items()):
                with suppress(CatalogError, OSError):
                    if identity and processes.find(identity):
                        self._check(name, identity)

    def _check(self, name: str, identity: ProcessId) -> None:
        reason = self._restart_reason(name, str(identity))
        if reason and self._state["phase"] == "running":
            self._report(f"{name} {reason}; killing it")
            processes.kill(identity)

    def _restart_reason(self, name: str, key: str) -> str | None:
        fault = liveness_fault(name, self._state)
        if name == "neo4j":
            if fault and NEEDS_RESTART in fault:
                return "failed to write, and asks for a restart"
            # It turns read-only when it cannot allocate a log. Until there is room, reads go on.
            if not fault and neo4j_is_read_only(self._state) and has_room(self._home):
                return "turned read-only on a full disk, which has room again"
        if not fault:
            self._failing_since.pop(key, None)
            self._has_answered.add(key)
            return None
        seconds = time.monotonic() - self._failing_since.setdefault(key, time.monotonic())
        limit = self._settings.stack_hang_seconds
        starting = key not in self._has_answered
        if starting and not (name == "neo4j" and neo4j_failed_to_open(self._state)):
            limit = max(limit, self._settings.stack_start_seconds)
        return f"has not answered for {seconds:.0f} s ({fault})" if seconds >= limit else None


def stack_status(home: Path) -> Status:
    state = read_state(home)
    supervisor = processes.find(state["supervisor"]) if state else None
    if not (state and state["services"]) or not (
        supervisor or any(map(processes.find, state["services"].values()))
    ):
        names = ("neo4j", "redis", "api", "worker")
        return {
            "url": None,
            "services": {name: {"pid": None, "healthy": False} for name in names},
            "supervisor": supervisor.pid if supervisor else None,
        }
    with ThreadPoolExecutor() as pool:
        asked = {name: pool.submit(_service_status, name, state) for name in state["services"]}
    return {
        "url": state["url"],
        "services": {name: answer.result() for name, answer in asked.items()},
        "supervisor": supervisor.pid if supervisor else None,
    }


def _service_status(name: str, state: State) -> ServiceStatus:
    identity = state["services"][name]
    process = processes.find(identity)
    try:
        if process and (worker := worker_of(name, state)):
            return {"pid": process.pid, "healthy": True, "isolation": worker.isolation}
        if process and name == "api" and (problem := readiness_problem(state)):
            return {"pid": process.pid, "healthy": False, "problem": problem}
        healthy = bool(process or identity is None) and fault(name, state) is None
    except CatalogError:
        healthy = False
    return {"pid": process.pid if process else None, "healthy": healthy}
