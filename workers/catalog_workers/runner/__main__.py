"""The fork server: imports torch once, then forks a watchdog for each job.

It never reads a task, runs submitted code or starts CUDA, so each job begins from a clean copy.
"""

import gc
import os
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

from catalog_workers.isolation.linux import Option, prctl
from catalog_workers.runner import watchdog
from catalog_workers.runner.protocol import READY, Confinement


def serve(control: socket.socket, confinement: Confinement) -> None:
    """A message lists modules to import. With descriptors, it also starts a runner."""
    prctl(Option.SUBREAPER, 1)
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 4096, 3)
        if not message:
            return
        _preload(msgspec.json.decode(message, type=list[str]))
        if descriptors:
            _run_job(control, confinement, descriptors)
        control.sendall(READY)


def _preload(modules: list[str]) -> None:
    for name in modules:
        if name not in sys.modules:
            # The job that needs a missing or broken library reports that itself.
            with suppress(Exception):
                import_module(name)
            # Keeps the collector from copying, in each child, every page that imports filled.
            gc.freeze()


def _run_job(control: socket.socket, confinement: Confinement, descriptors: list[int]) -> None:
    output, reports, control_socket = descriptors
    if not (child := os.fork()):
        try:
            control.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            watchdog.supervise(confinement, reports, socket.socket(fileno=control_socket))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    for descriptor in descriptors:
        os.close(descriptor)
    os.waitpid(child, 0)
    watchdog.kill_descendants()


if __name__ == "__main__":
    with suppress(ConnectionError):
        serve(
            socket.socket(fileno=int(sys.argv[1])),
            msgspec.json.decode(Path(sys.argv[2]).read_bytes(), type=Confinement),
        )
    os._exit(0)  # Unloading torch takes a second, and saves nothing.
