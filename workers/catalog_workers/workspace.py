"""A worker's private folder on disk. It holds one job's files at a time."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "catalog-worker-"


class Workspace:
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
