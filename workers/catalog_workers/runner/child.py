"""The runner: confines itself, does one task and reports."""

import faulthandler
import os
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from catalog_workers.isolation import landlock
from catalog_workers.isolation.linux import Option, prctl
from catalog_workers.runner.protocol import (
    MAX_MESSAGE_CHARS,
    TASK_FILE,
    Confinement,
    Describe,
    Failed,
    Outcome,
    Probe,
    Probed,
    Report,
    Task,
    line,
)

PROCESS_NAME = "catalog-runner"


def run(confinement: Confinement, reports: int) -> None:
    runner = os.getpid()
    os.set_inheritable(reports, False)
    stream = os.fdopen(reports, "wb")

    def report(message: Report) -> None:
        if os.getpid() == runner:  # A model that forks returns here twice.
            stream.write(line(message))
            stream.flush()

    try:
        _confine(confinement)
        task = Path(confinement.folder, TASK_FILE).read_bytes()
        report(_do(msgspec.json.decode(task, type=Task), report))
    except Exception as error:
        report(Failed(f"The runner could not work: {error!r}"[:MAX_MESSAGE_CHARS]))


def _do(task: Task, report: Callable[[Report], None]) -> Outcome:
    if isinstance(task, Probe):
        return _probe(task)
    from catalog_workers.runner import tasks

    return tasks.describe(task.device) if isinstance(task, Describe) else tasks.trace(task, report)


def _confine(confinement: Confinement) -> None:
    prctl(Option.DUMPABLE, 1)
    prctl(Option.NAME, PROCESS_NAME.encode())
    os.setsid()
    os.chdir(confinement.scratch)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If the host runs out of memory first, the OOM killer picks this process and not Neo4j.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    if confinement.level == "landlock":
        landlock.confine(confinement.readable, [confinement.scratch, *confinement.devices])
        landlock.replace_shared_memory()
    prctl(Option.PARENT_DEATH_SIGNAL, signal.SIGKILL)
    faulthandler.enable(all_threads=False)


def _probe(probe: Probe) -> Probed:
    probed = Probed([])
    with suppress(OSError):
        Path(probe.file).read_bytes()
        probed.reached.append("files")
    with suppress(OSError), socket.create_connection(("127.0.0.1", probe.port), timeout=5):
        probed.reached.append("the network")
    return probed
