"""The parent of one runner. It enforces the limits that need watching, and leaves no process."""

import os
import select
import signal
import socket
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from catalog_workers.isolation import namespaces
from catalog_workers.isolation.linux import Option, prctl
from catalog_workers.runner import child
from catalog_workers.runner.protocol import Confinement, Exit, line

_TICK_SECONDS = 0.02
_SCAN_SECONDS = 0.25


def supervise(confinement: Confinement, reports: int, control_socket: socket.socket) -> None:
    """Run the task until it ends, or the worker closes the control socket or dies."""
    if confinement.level == "namespaces":
        namespaces.enter_new_namespaces()
        namespaces.set_up_mounts(confinement.scratch, confinement.scratch_bytes)
    prctl(Option.SUBREAPER, 1)
    # Stops the runner from reading this process's memory or opening its descriptors.
    prctl(Option.DUMPABLE, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not (runner := os.fork()):
        try:
            control_socket.close()
            child.run(confinement, reports)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(reports)
    try:
        if exit_status := _watch(runner, confinement, control_socket):
            control_socket.sendall(line(exit_status))
    finally:
        if confinement.level != "namespaces":  # There, the kernel does it when this process ends.
            kill_descendants()


def kill_descendants() -> None:
    """Repeat until no child is left: as a subreaper, this process adopts every orphan."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            _reap(0)


def _watch(runner: int, confinement: Confinement, control_socket: socket.socket) -> Exit | None:
    # An address-space limit does not fit torch, which maps gigabytes that it never touches.
    processes = [psutil.Process(runner)]
    last_scan = time.monotonic()
    while not select.select([control_socket], [], [], _TICK_SECONDS)[0]:
        if (code := _reap(runner)) is not None:
            return Exit(code)
        exceeded: Literal["memory", "processes", "scratch"] | None = None
        if time.monotonic() - last_scan > _SCAN_SECONDS:
            processes = psutil.Process().children(recursive=True)
            if len(processes) > confinement.processes:
                exceeded = "processes"
            elif _scratch_is_over(confinement):
                exceeded = "scratch"
            last_scan = time.monotonic()
        if _memory_is_over(processes, confinement.memory_bytes):
            exceeded = "memory"
        if exceeded:
            return Exit(-signal.SIGKILL, exceeded)
    return None


def _reap(runner: int) -> int | None:
    """Collect every child that has ended. Return the runner's exit code if it is one of them."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == runner:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _memory_is_over(processes: list[psutil.Process], limit: int) -> bool:
    resident = {}
    for process in processes:
        with suppress(psutil.Error):
            resident[process] = process.memory_info().rss
    if len(resident) > 1 and sum(resident.values()) > limit:
        # Forks share most of their pages. Counting those once is slow, so it waits until now.
        for process in resident:
            with suppress(psutil.Error, AttributeError):
                resident[process] = process.memory_full_info().pss
    return sum(resident.values()) > limit


def _scratch_is_over(confinement: Confinement) -> bool:
    if confinement.level == "namespaces":  # The folders there are file systems of that size.
        return False
    total, folders = 0, [Path(confinement.scratch)]
    while folders and total <= confinement.scratch_bytes:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                total += max(entry.stat(follow_symlinks=False).st_blocks * 512, 4096)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
    return total > confinement.scratch_bytes
