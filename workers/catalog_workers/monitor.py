"""Runs one task in a runner and enforces its limits. The runner's output is untrusted."""

import os
import selectors
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from catalog.protocol.jobs import Stage
from catalog.settings.worker import WorkerSettings
from catalog_workers.forkserver import ForkServer, RunnerLost, Stopped
from catalog_workers.formatting import format_bytes, strip_controls
from catalog_workers.runner.protocol import TASK_FILE, Exit, Failed, Outcome, Report, Staged, Task

_CHUNK = 1 << 16
# Killing a job takes moments, unless it is blocked in a device driver.
_CLEANUP_SECONDS = 30
_MAX_REPORTS = 100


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
                f"The model printed more than {format_bytes(limit)} of output "
                "(CATALOG_JOB_OUTPUT_BYTES), and was stopped. Make it print less."
            )

    def _on_reports(self, data: bytes) -> None:
        self._reported += len(data)
        if self._reported > (limit := self._settings.job_result_bytes):
            raise _Aborted(
                f"The job's result is over {format_bytes(limit)} (CATALOG_JOB_RESULT_BYTES). "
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
            f"The model used more than {format_bytes(limits.memory_bytes)} of memory "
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
        f"The model wrote more than {format_bytes(limits.scratch_bytes)} to its temporary folder "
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
