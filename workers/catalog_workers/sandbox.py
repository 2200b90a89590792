"""Runs tasks on one device, at the strongest level of isolation that the host allows.

`run` follows one runner and enforces its limits. Everything that a runner sends is untrusted.
"""

import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

import msgspec

from catalog.errors import Unavailable
from catalog.graph.formatting import bytes_text
from catalog.protocol.jobs import Isolation, Stage
from catalog.settings.worker import WorkerSettings
from catalog_workers.forkserver import ForkServer, RunnerLost, Stopped, Workspace
from catalog_workers.runner.protocol import (
    TASK_FILE,
    Describe,
    Described,
    Exit,
    Failed,
    Outcome,
    Probe,
    Probed,
    Report,
    Staged,
    Task,
    strip_controls,
)

_CHUNK = 1 << 16
# Killing a job takes moments, unless it is blocked in a device driver.
_CLEANUP_SECONDS = 30
_MAX_REPORTS = 100
_LEVELS: tuple[Isolation, ...] = ("namespaces", "landlock", "none")
_ALWAYS_LOADED = ("catalog_workers.runner.tasks", "torchvision")


class Observer(Protocol):
    """Receives a job's output and progress."""

    def on_output(self, data: bytes) -> None: ...
    def on_stage(self, stage: Stage) -> None: ...
    def on_note(self, note: str) -> None: ...
    def should_stop(self) -> bool: ...


class _Aborted(Exception):
    """The worker ends the runner, for the reason given."""


def run(server: ForkServer, task: Task, observer: Observer, settings: WorkerSettings) -> Outcome:
    """Return once no process of the job is left. Raises Stopped or RunnerLost."""
    Path(server.confinement.folder, TASK_FILE).write_bytes(msgspec.json.encode(task))
    (output, output_end), (reports, reports_end) = os.pipe(), os.pipe()
    control_socket, watchdog_end = socket.socketpair()
    monitor = _Monitor(observer, settings)
    try:
        try:
            server.fork([output_end, reports_end, watchdog_end.fileno()])
        finally:
            os.close(output_end)
            os.close(reports_end)
            watchdog_end.close()
        try:
            exit_status = monitor.follow(output, reports, control_socket, server.control)
        finally:
            control_socket.close()
            server.wait_ready(_CLEANUP_SECONDS)
        monitor.drain(output, reports)
    except _Aborted as reason:
        return Failed(str(reason))
    finally:
        control_socket.close()
        os.close(output)
        os.close(reports)
    if exit_status is None:
        raise RunnerLost("The runner's watchdog ended")
    if exit_status.exceeded:
        return _over_limit(server, exit_status)
    return monitor.outcome or _exit_failure(exit_status.code)


class _Monitor:
    def __init__(self, observer: Observer, settings: WorkerSettings) -> None:
        self.outcome: Outcome | None = None
        self._observer = observer
        self._settings = settings
        self._printed = 0
        self._reported = 0
        self._reports = 0
        self._line = bytearray()

    def follow(
        self, output: int, reports: int, control_socket: socket.socket, server_socket: socket.socket
    ) -> Exit | None:
        """Listen until the watchdog says how the runner ended. None if it died without saying."""
        deadline = time.monotonic() + self._settings.job_seconds
        with selectors.DefaultSelector() as selector:
            selector.register(output, selectors.EVENT_READ, self._on_output)
            selector.register(reports, selectors.EVENT_READ, self._on_reports)
            selector.register(control_socket, selectors.EVENT_READ)
            selector.register(server_socket, selectors.EVENT_READ)
            while True:
                for key, _ in selector.select(0.1):
                    if key.data is None:
                        return _read_exit(control_socket)
                    if data := os.read(key.fd, _CHUNK):
                        key.data(data)
                    else:
                        selector.unregister(key.fd)
                if self._observer.should_stop():
                    raise Stopped
                if time.monotonic() > deadline:
                    raise _Aborted(
                        f"The model ran past the time limit of {self._settings.job_seconds:g} s "
                        "(CATALOG_JOB_SECONDS), and was stopped. Look for an endless loop, give "
                        "it smaller inputs, or use `catalog publish`."
                    )

    def drain(self, output: int, reports: int) -> None:
        """Take what was still in the pipes when the runner ended."""
        for pipe, take in ((output, self._on_output), (reports, self._on_reports)):
            os.set_blocking(pipe, False)
            with suppress(BlockingIOError):
                while data := os.read(pipe, _CHUNK):
                    take(data)

    def _on_output(self, data: bytes) -> None:
        self._observer.on_output(data)
        self._printed += len(data)
        if self._printed > (limit := self._settings.job_output_bytes):
            raise _Aborted(
                f"The model printed more than {bytes_text(limit)} of output "
                "(CATALOG_JOB_OUTPUT_BYTES), and was stopped. Make it print less."
            )

    def _on_reports(self, data: bytes) -> None:
        self._reported += len(data)
        if self._reported > (limit := self._settings.job_result_bytes):
            raise _Aborted(
                f"The job's result is over {bytes_text(limit)} (CATALOG_JOB_RESULT_BYTES). "
                "Trace fewer steps, or a part of the model."
            )
        *ends, rest = data.split(b"\n")
        for end in ends:
            whole, self._line = self._line + end, bytearray()
            self._on_report(whole)
        self._line += rest

    def _on_report(self, text: bytearray) -> None:
        self._reports += 1
        try:
            report: Report = msgspec.json.decode(text, type=Report)
            if self.outcome or self._reports > _MAX_REPORTS:
                raise msgspec.DecodeError("there is more than one")
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            reason = strip_controls(str(error))[:200]
            raise _Aborted(
                f"The job handed back something other than a result: {reason}. "
                "The model must not write to file descriptors that it did not open."
            ) from None
        if isinstance(report, Staged):
            self._observer.on_stage(report.stage)
        elif isinstance(report, Failed):
            self.outcome = Failed(strip_controls(report.message), report.out_of_memory)
        else:
            self.outcome = report


def _read_exit(control_socket: socket.socket) -> Exit | None:
    try:
        return msgspec.json.decode(control_socket.recv(_CHUNK, socket.MSG_DONTWAIT), type=Exit)
    except (OSError, msgspec.MsgspecError):
        return None


def _over_limit(server: ForkServer, exit_status: Exit) -> Failed:
    limits = server.confinement
    if exit_status.exceeded == "memory":
        return Failed(
            f"The model used more than {bytes_text(limits.memory_bytes)} of memory "
            "(CATALOG_JOB_MEMORY_BYTES), and was stopped. Give it smaller inputs, or trace it "
            "without weights: --device meta.",
            out_of_memory=True,
        )
    if exit_status.exceeded == "processes":
        return Failed(
            f"The model started more than {limits.processes} processes (CATALOG_JOB_PROCESSES), "
            "and was stopped. Make it start fewer."
        )
    return Failed(
        f"The model wrote more than {bytes_text(limits.scratch_bytes)} to its temporary folder "
        "(CATALOG_JOB_SCRATCH_BYTES), and was stopped. Make it write less."
    )


def _exit_failure(code: int) -> Failed:
    # SIGKILL comes from a person or the OOM killer, not from a fault in the model.
    if code == -signal.SIGKILL:
        raise RunnerLost("The runner was killed")
    if code >= 0:
        return Failed(
            f"The model called exit with status {code} before the trace ended. Keep a script's "
            'own work under `if __name__ == "__main__":`.'
        )
    name = {member.value: member.name for member in signal.Signals}.get(-code, f"signal {-code}")
    return Failed(
        f"The model crashed with {name} ({signal.strsignal(-code)}). The job's log shows where, "
        "if Python could tell."
    )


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
