"""What `catalog status` reports. Every service is probed anew."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NotRequired, TypedDict

from catalog.errors import CatalogError
from catalog.stack import processes
from catalog.stack.state import State, read_state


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
    from catalog.stack.health import fault, readiness_problem, worker_of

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
