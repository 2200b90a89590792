"""One runner, from its start to its end, as the worker sees it. Nothing that it says is trusted."""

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
from catalog_workers.runner.protocol import TASK_FILE, Exit, Failed, Outcome, Report, Staged, Task
from catalog_workers.text import plain, size

_CHUNK = 1 << 16
# Killing a job takes moments, unless the kernel holds it in a driver.
_CLEANUP_SECONDS = 30
_MOST_REPORTS = 100


class Observer(Protocol):
    """Whoever follows a job."""

    def printed(self, data: bytes) -> None: ...
    def reached(self, stage: Stage) -> None: ...
    def noted(self, note: str) -> None: ...
    def should_stop(self) -> bool: ...


class _Ended(Exception):
    """The worker ends the runner, for the reason given."""


def run(server: ForkServer, task: Task, observer: Observer, settings: WorkerSettings) -> Outcome:
    """Return once no process of the job is left. Raises Stopped or RunnerLost."""
    Path(server.confinement.folder, TASK_FILE).write_bytes(msgspec.json.encode(task))
    (output, output_end), (reports, reports_end) = os.pipe(), os.pipe()
    lifeline, lifeline_end = socket.socketpair()
    listener = _Listener(observer, settings)
    try:
        try:
            server.fork([output_end, reports_end, lifeline_end.fileno()])
        finally:
            os.close(output_end)
            os.close(reports_end)
            lifeline_end.close()
        try:
            ending = listener.follow(output, reports, lifeline, server.control)
        finally:
            lifeline.close()
            server.wait_ready(_CLEANUP_SECONDS)
        listener.drain(output, reports)
    except _Ended as reason:
        return Failed(str(reason))
    finally:
        lifeline.close()
        os.close(output)
        os.close(reports)
    if ending is None:
        raise RunnerLost("The runner's keeper ended")
    if ending.exceeded:
        return _over_limit(server, ending)
    return listener.outcome or _silent_end(ending.code)


class _Listener:
    def __init__(self, observer: Observer, settings: WorkerSettings) -> None:
        self.outcome: Outcome | None = None
        self._observer = observer
        self._settings = settings
        self._printed = 0
        self._reported = 0
        self._reports = 0
        self._line = bytearray()

    def follow(
        self, output: int, reports: int, lifeline: socket.socket, control: socket.socket
    ) -> Exit | None:
        """Listen until the keeper says how the runner ended. None if it died without saying."""
        deadline = time.monotonic() + self._settings.job_seconds
        with selectors.DefaultSelector() as selector:
            selector.register(output, selectors.EVENT_READ, self._on_output)
            selector.register(reports, selectors.EVENT_READ, self._on_reports)
            selector.register(lifeline, selectors.EVENT_READ)
            selector.register(control, selectors.EVENT_READ)
            while True:
                for key, _ in selector.select(0.1):
                    if key.data is None:
                        return _read_exit(lifeline)
                    if data := os.read(key.fd, _CHUNK):
                        key.data(data)
                    else:
                        selector.unregister(key.fd)
                if self._observer.should_stop():
                    raise Stopped
                if time.monotonic() > deadline:
                    raise _Ended(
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
        self._observer.printed(data)
        self._printed += len(data)
        if self._printed > (limit := self._settings.job_output_bytes):
            raise _Ended(
                f"The model printed more than {size(limit)} of output (CATALOG_JOB_OUTPUT_BYTES), "
                "and was stopped. Make it print less."
            )

    def _on_reports(self, data: bytes) -> None:
        self._reported += len(data)
        if self._reported > (limit := self._settings.job_result_bytes):
            raise _Ended(
                f"The job's result is over {size(limit)} (CATALOG_JOB_RESULT_BYTES). Trace fewer "
                "steps, or a part of the model."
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
            if self.outcome or self._reports > _MOST_REPORTS:
                raise msgspec.DecodeError("there is more than one")
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise _Ended(
                f"The job handed back something other than a result: {plain(str(error))[:200]}. "
                "The model must not write to file descriptors that it did not open."
            ) from None
        if isinstance(report, Staged):
            self._observer.reached(report.stage)
        elif isinstance(report, Failed):
            self.outcome = Failed(plain(report.message), report.out_of_memory)
        else:
            self.outcome = report


def _read_exit(lifeline: socket.socket) -> Exit | None:
    try:
        return msgspec.json.decode(lifeline.recv(_CHUNK, socket.MSG_DONTWAIT), type=Exit)
    except (OSError, msgspec.MsgspecError):
        return None


def _over_limit(server: ForkServer, ending: Exit) -> Failed:
    limits = server.confinement
    if ending.exceeded == "memory":
        return Failed(
            f"The model used more than {size(limits.memory_bytes)} of memory "
            "(CATALOG_JOB_MEMORY_BYTES), and was stopped. Give it smaller inputs, or trace it "
            "without weights: --device meta.",
            out_of_memory=True,
        )
    if ending.exceeded == "processes":
        return Failed(
            f"The model started more than {limits.processes} processes (CATALOG_JOB_PROCESSES), "
            "and was stopped. Make it start fewer."
        )
    return Failed(
        f"The model wrote more than {size(limits.scratch_bytes)} to its temporary folder "
        "(CATALOG_JOB_SCRATCH_BYTES), and was stopped. Make it write less."
    )


def _silent_end(code: int) -> Failed:
    # No fault in a model ends it this way: it is a person's doing, or the kernel's.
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
