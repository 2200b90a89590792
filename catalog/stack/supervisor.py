"""The process that starts a stack's services, restarts those that fail, and stops them.

`health` is imported where it is used: its clients take a second to load, which Neo4j can use.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from catalog.errors import CatalogError, Conflict, InvalidInput, Unavailable
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.cache import say
from catalog.stack.control import DATABASES, lock_path, stop_services, try_lock, unusable_home
from catalog.stack.plan import make_plan
from catalog.stack.ports import LOOPBACK
from catalog.stack.processes import Service
from catalog.stack.state import State, clear_state, read_state, write_state

_TICK = 0.2


def serve(
    home: Path,
    host: str | None,
    port: int | None,
    on_ready: Callable[[], None],
    *,
    temporary: bool = False,
) -> bool:
    """Run the stack in this process until it is stopped. Return False if another process does."""
    if sys.platform == "win32":
        raise InvalidInput("Redis does not run on Windows. Run `catalog up` inside WSL.")
    while True:
        with try_lock(home) as locked:
            if locked:
                Supervisor(home, host or LOOPBACK, port, temporary).run(on_ready)
                return True
        state = read_state(home)
        if state and state["phase"] == "running" and processes.find(state["supervisor"]):
            _require_same_address(state, host, port)
            return False
        time.sleep(_TICK)  # The other process is starting or stopping.


def _require_same_address(state: State, host: str | None, port: int | None) -> None:
    url = state["url"] or ""
    if (host and host != state["host"]) or (port and not url.endswith(f":{port}")):
        raise Conflict(
            f"The stack already runs at {url}, bound to {state['host']}. "
            "Run `catalog down` first to move it."
        )


class Supervisor:
    """Runs the stack of a home that this process owns."""

    def __init__(self, home: Path, host: str, port: int | None, temporary: bool) -> None:
        self._home, self._port = home, port
        self._settings = StackSettings.load()
        self._services: list[Service] = []
        self._stopping = False
        self._state: State = {
            "phase": "starting",
            "host": host,
            "url": None,
            "connections": {},
            "supervisor": processes.identify(os.getpid()),
            "services": {},
            "temporary": temporary,
        }

    def run(self, on_ready: Callable[[], None]) -> None:
        """Serve until a signal asks to stop. One during the start raises KeyboardInterrupt."""
        reserved = ExitStack()
        try:
            try:
                write_state(self._home, self._state)
            except OSError as error:
                raise unusable_home(self._home, error) from None
            with _on_stop_signal(signal.default_int_handler):
                host = self._state["host"]
                plan = make_plan(self._home, host, self._port, self._settings, reserved)
            self._state["url"], self._state["connections"] = plan.url, plan.connections
            self._state["services"] = dict.fromkeys(DATABASES)
            self._services = plan.applications + plan.databases
            # From here a signal only sets a flag, so no process starts without being recorded.
            with _on_stop_signal(self._request_stop):
                try:
                    self._start(plan.databases, plan.applications)
                    on_ready()
                    self._watch()
                finally:
                    self._stop()
        finally:
            reserved.close()
            clear_state(self._home)

    def _request_stop(self, *_: object) -> None:
        if self._stopping:
            _report("Still stopping")
        self._stopping = True

    def _start(self, databases: list[Service], applications: list[Service]) -> None:
        own = {service.name for service in databases}
        for name in DATABASES:
            if name not in own and (fault := self._fault(name)):
                raise Unavailable(
                    f"Cannot reach the server in CATALOG_{name.upper()}_URL: {fault.rstrip('.:')}. "
                    "Start it, or unset the variable to run a local one."
                )
        say(f"Starting {', '.join(service.name for service in databases + applications)}")
        # All at once: the applications import their libraries while Neo4j boots.
        for service in self._services:
            self._launch(service)
        deadline = time.monotonic() + self._settings.stack_start_seconds
        self._await(databases, deadline)
        for service in applications:
            if service.poll_exit():  # it may have timed out waiting for the databases
                self._launch(service)
        self._await(applications, deadline)
        from catalog.stack.health import worker_of

        for name in self._state["services"]:
            if worker := worker_of(name, self._state):
                say(f"Isolation of {name}: {worker.isolation}. {worker.isolation_detail}".strip())
        self._state["phase"] = "running"
        write_state(self._home, self._state)

    def _launch(self, service: Service) -> None:
        try:
            service.start()
        except OSError as error:
            raise Unavailable(f"Could not start {service.name}: {error}.") from error
        self._state["services"][service.name] = service.identity
        write_state(self._home, self._state)

    def _await(self, services: list[Service], deadline: float) -> None:
        waiting = list(services)
        while waiting:
            if self._stopping:
                raise KeyboardInterrupt
            for service in list(waiting):
                if exited := service.poll_exit():
                    self._fail_start(service, f"{exited} at start")
                elif fault := self._fault(service.name):
                    if time.monotonic() < deadline:
                        continue
                    self._fail_start(
                        service, f"was not up in CATALOG_STACK_START_SECONDS ({fault})"
                    )
                waiting.remove(service)
            if waiting:
                time.sleep(_TICK)

    def _fault(self, name: str) -> str | None:
        """Return why a service that is starting does not answer yet, or None."""
        from catalog.stack import health

        # Another server may have taken the port since it was chosen, and would answer for this one.
        identity = self._state["services"][name]
        if name in ("api", "neo4j") and identity and not processes.listens(identity):
            return "it is not listening"
        fault = health.fault(name, self._state)
        if fault and name == "neo4j" and identity and health.neo4j_failed_to_open(self._state):
            raise Unavailable(
                "Neo4j could not open its database. If the disk was full before, free some space "
                f"and run `catalog rescue`. The cause is in {self._home / 'neo4j/logs/debug.log'}"
            )
        return fault

    def _fail_start(self, service: Service, reason: str) -> None:
        message = f"{service.name} {reason}. {service.log_tail()}"
        if not service.optional:
            raise Unavailable(message)
        say(f"Going on without it: {message}")
        processes.stop([self._state["services"].pop(service.name)], 0)
        self._services.remove(service)

    def _watch(self) -> None:
        from catalog.stack.health import LivenessMonitor

        LivenessMonitor(self._home, self._state, self._settings, _report).start()
        restarts: dict[str, float] = {}
        while not self._stopping:
            time.sleep(_TICK)
            if not self._refresh_state_file():
                return
            for service in self._services:
                service.rotate_log(self._settings.stack_log_bytes)
                if exited := service.poll_exit():
                    _report(f"{service.name} {exited}; restarting it. See {service.log}")
                    restarts[service.name] = time.monotonic() + service.restart_delay()
                elif restarts.get(service.name, float("inf")) <= time.monotonic():
                    del restarts[service.name]
                    try:
                        self._launch(service)
                    except (CatalogError, OSError) as error:  # the others go on serving
                        _report(str(error))
                        if processes.find(service.identity) is None:
                            restarts[service.name] = time.monotonic() + service.restart_delay()

    def _refresh_state_file(self) -> bool:
        """Return False once the home is deleted: no command could find or stop this stack."""
        with suppress(OSError):
            if not lock_path(self._home).exists():
                _report(f"{lock_path(self._home)} is gone")
                return False
            if read_state(self._home) != self._state:  # Deleted, or not written on a full disk.
                write_state(self._home, self._state)
        return True

    def _stop(self) -> None:
        self._stopping = True
        self._state["phase"] = "stopping"
        with suppress(OSError):
            write_state(self._home, self._state)
        if any(self._state["services"].values()):
            _report("Stopping")
        stop_services(self._home, self._state, self._settings.stack_stop_seconds)
        for service in self._services:
            service.poll_exit()


def _report(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone, or the disk full
        say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")


@contextmanager
def _on_stop_signal(handler: Callable[..., object]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it stays ignored
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
