"""One device, at the strongest level of isolation that the host turns out to allow."""

import socket
import sys
from collections.abc import Callable, Sequence
from typing import Self

from catalog.errors import Unavailable
from catalog.protocol.jobs import Isolation, Stage
from catalog.settings.worker import WorkerSettings
from catalog_workers.forkserver import ForkServer, RunnerLost
from catalog_workers.formatting import strip_controls
from catalog_workers.monitor import Observer, run
from catalog_workers.runner.protocol import (
    Describe,
    Described,
    Failed,
    Outcome,
    Probe,
    Probed,
    Task,
)
from catalog_workers.workspace import Workspace

_LEVELS: tuple[Isolation, ...] = ("namespaces", "landlock", "none")
_ALWAYS_LOADED = ("catalog_workers.runner.tasks", "catalog.sources.torchvision_models")


class Sandbox:
    """Ready to run jobs, with torch imported. It needs no service."""

    level: Isolation
    # Why no stronger level is in force.
    detail: str
    device_name: str
    # What a job may use of the device's own memory.
    device_bytes: int

    def __init__(
        self, device: str, settings: WorkerSettings, should_stop: Callable[[], bool] = lambda: False
    ) -> None:
        self.device = device
        self.settings = settings
        self.workspace = Workspace()
        try:
            self._server = self._choose_level(should_stop)
        except BaseException:
            self.workspace.close()
            raise

    @property
    def memory_bytes(self) -> int:
        return self._server.confinement.memory_bytes

    def run(self, task: Task, observer: Observer, preload: Sequence[str] = ()) -> Outcome:
        """Run a task in a runner of its own. Raises Stopped or RunnerLost."""
        self._server.preload([*_ALWAYS_LOADED, *preload], observer.should_stop)
        try:
            return run(self._server, task, observer, self.settings)
        finally:
            self.workspace.clear_scratch()

    def warm(self, should_stop: Callable[[], bool]) -> None:
        """Bring the fork server back if it has died, so that the next job need not wait."""
        self._server.preload(_ALWAYS_LOADED, should_stop)

    def close(self) -> None:
        self._server.stop()
        self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _choose_level(self, should_stop: Callable[[], bool]) -> ForkServer:
        asked = self.settings.isolation
        reasons = [] if asked in ("auto", _LEVELS[0]) else [f"CATALOG_ISOLATION is {asked}."]
        for level in _LEVELS if asked == "auto" else (asked,):
            server = ForkServer(level, self.device, self.workspace, self.settings)
            try:
                self._self_test(server, _SelfTestObserver(should_stop))
            except BaseException as error:
                server.stop()
                if not isinstance(error, RunnerLost):
                    raise
                reasons.append(f"{level}: {str(error).rstrip('.')}.")
            else:
                self.level, self.detail = level, " ".join(reasons)
                return server
        raise Unavailable(
            f"No job can run on {self.device} here. Check --device and CATALOG_ISOLATION.\n"
            + "\n".join(reasons)
        )

    def _self_test(self, server: ForkServer, observer: "_SelfTestObserver") -> None:
        """Raise RunnerLost, with the reason, unless this level both confines and works."""
        if server.confinement.level != "none":
            if sys.platform != "linux":
                raise RunnerLost("it needs Linux")
            self._probe(server, observer)
        server.preload(_ALWAYS_LOADED, observer.should_stop)
        match self._run_check(server, Describe(self.device), observer):
            case Described(name, memory):
                self.device_name = name
                on_gpu = min(self.settings.job_gpu_bytes or memory, memory)
                self.device_bytes = on_gpu or server.confinement.memory_bytes

    def _probe(self, server: ForkServer, observer: "_SelfTestObserver") -> None:
        secret = self.workspace.root / "canary"
        secret.touch()
        server.preload([], observer.should_stop)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            outcome = self._run_check(
                server, Probe(str(secret), listener.getsockname()[1]), observer
            )
        if isinstance(outcome, Probed) and outcome.reached:
            raise RunnerLost(f"a job could still reach {' and '.join(outcome.reached)}")

    def _run_check(self, server: ForkServer, task: Task, observer: "_SelfTestObserver") -> Outcome:
        # A tight limit on jobs is no reason to give up a level.
        settings = self.settings.model_copy(
            update={"job_seconds": self.settings.runner_start_seconds}
        )
        try:
            outcome = run(server, task, observer, settings)
        except RunnerLost as loss:
            raise RunnerLost(observer.last_line() or str(loss)) from None
        if isinstance(outcome, Failed):
            raise RunnerLost(outcome.message)
        return outcome


class _SelfTestObserver:
    """Observes the worker's own tasks, to learn why one failed."""

    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self.should_stop = should_stop
        self._output = b""

    def on_output(self, data: bytes) -> None:
        self._output = (self._output + data)[-2000:]

    def on_stage(self, stage: Stage) -> None:
        pass

    def on_note(self, note: str) -> None:
        pass

    def last_line(self) -> str:
        return strip_controls(self._output.decode(errors="replace")).strip().rpartition("\n")[2]
