"""The worker's handle on the process that forks runners, and the folder that they work in."""

import fcntl
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from catalog.protocol.jobs import Isolation
from catalog.settings.worker import WorkerSettings
from catalog_workers.isolation import view
from catalog_workers.isolation.namespaces import bubblewrap_command
from catalog_workers.runner.protocol import READY, Confinement, line, strip_controls

_PREFIX = "catalog-worker-"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Workspace:
    """A worker's private folder on disk. It holds one job's files at a time."""

    def __init__(self) -> None:
        _remove_abandoned()
        self.root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = os.open(self.root, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        # The job reads the one and writes the other, and sees nothing else of this folder.
        self.job = self.root / "job"
        self.scratch = self.root / "scratch"
        self.job.mkdir()
        self.scratch.mkdir()

    def clear(self) -> None:
        _empty(self.job)
        self.clear_scratch()

    def clear_scratch(self) -> None:
        _empty(self.scratch)

    def close(self) -> None:
        _remove(self.root)
        os.close(self._lock)


def _remove_abandoned() -> None:
    """A worker that was killed leaves its folder, but not the lock on it."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # Without `scratch` it may be so new that its worker has yet to lock it.
            if root.lstat().st_uid != os.getuid() or not (root / "scratch").exists():
                continue
            lock = os.open(root, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(root)
            finally:
                os.close(lock)


def _empty(folder: Path) -> None:
    """The folder itself stays, because the sandbox has it mounted."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    for path in folder.iterdir():
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # A job can leave folders that are locked, or very deep.
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
        subprocess.run(["rm", "-rf", path], capture_output=True)


class RunnerLost(Exception):
    """The runner or its fork server was ended from outside, so the job is worth retrying."""


class Stopped(Exception):
    """The job was cancelled or its lease was lost, or the worker is stopping."""


class ForkServer:
    """Starts on first use, and again after it dies. Use it from one long-lived thread:
    bubblewrap ends with the thread that started it."""

    def __init__(
        self, level: Isolation, device: str, workspace: Workspace, settings: WorkerSettings
    ) -> None:
        self.confinement = Confinement(
            level=level,
            folder=str(workspace.job),
            scratch=str(workspace.scratch),
            readable=[*view.readable_paths(device, settings), str(workspace.job)],
            devices=view.device_files(device),
            memory_bytes=settings.job_memory_bytes or _host_memory() // 2,
            scratch_bytes=settings.job_scratch_bytes,
            processes=settings.job_processes,
        )
        self._environment = view.environment(device, workspace.scratch, settings)
        self._settings = settings
        self._root = workspace.root
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def preload(self, modules: Sequence[str], should_stop: Callable[[], bool]) -> None:
        """Have these imported, for every runner from now on."""
        if self._running and select.select([self.control], [], [], 0)[0]:  # It died while idle.
            self.stop()
        if not self._running:
            self._start()
        self._send(list(modules), [])
        self.wait_ready(self._settings.runner_start_seconds, should_stop)

    def fork(self, descriptors: list[int]) -> None:
        """Start a runner, given its output, its reports and its watchdog's control socket."""
        self._send([], descriptors)

    @property
    def control(self) -> socket.socket:
        """Readable when the runner and all that it started are gone, or the server is."""
        assert self._running
        return self._running[1]

    def wait_ready(self, seconds: float, should_stop: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while not select.select([self.control], [], [], 0.1)[0]:
            if should_stop():
                self.stop()
                raise Stopped
            if time.monotonic() > deadline:
                raise self._lost(f"did not answer in {seconds:g} s")
        try:
            if self.control.recv(1) == READY:
                return
        except ConnectionError:
            pass
        raise self._lost("ended")

    def stop(self) -> None:
        if not self._running:
            return
        (process, control), self._running = self._running, None
        control.close()
        if process.poll() is None:
            _kill_tree(process.pid)
        process.wait()

    def _start(self) -> None:
        confinement = self.confinement
        plan = self._root / "confinement.json"
        plan.write_bytes(msgspec.json.encode(confinement))
        prefix = []
        if confinement.level == "namespaces":
            readable = [*confinement.readable, str(plan)]
            prefix = bubblewrap_command(
                self._bubblewrap(), readable, confinement.devices, confinement.scratch
            )
        ours, theirs = socket.socketpair()
        server = [sys.executable, "-P", "-m", "catalog_workers.runner", str(theirs.fileno())]
        with theirs, (self._root / "server.log").open("wb") as log:
            try:
                process = subprocess.Popen(
                    [*prefix, *server, str(plan)],
                    # A job can read bubblewrap's environment in /proc, so it holds no secrets.
                    env=self._environment,
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise RunnerLost(f"The fork server could not be started: {error}") from None
        self._running = process, ours

    def _bubblewrap(self) -> str:
        if program := shutil.which(self._settings.bwrap or "bwrap"):
            return str(Path(program).absolute())
        raise RunnerLost("bubblewrap was not found (CATALOG_BWRAP)")

    def _send(self, modules: list[str], descriptors: list[int]) -> None:
        try:
            if descriptors:
                socket.send_fds(self.control, [line(modules)], descriptors)
            else:
                self.control.sendall(line(modules))
        except OSError:
            raise self._lost("ended") from None

    def _lost(self, how: str) -> RunnerLost:
        self.stop()
        log = strip_controls((self._root / "server.log").read_text(errors="replace")).strip()
        last_line = f" ({log.splitlines()[-1][:500]})" if log else ""
        return RunnerLost(f"The fork server {how}{last_line}")


def _kill_tree(pid: int) -> None:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.Error):
                process.kill()


def _host_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # "max" stands for no limit.
            limits.append(int(Path(file).read_text()))
    return min(limits)
