"""The hidden file that a backup is written to, before it takes its name."""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = ".catalog-backup-", ".draft"


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yield an empty file beside `path` that only its owner can read. Rename it to keep it."""
    _remove_abandoned(path)
    descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX, path.parent)
    with os.fdopen(descriptor, "wb") as file:
        try:
            # The lock ends with the process, which tells a killed backup's draft from a live one.
            with suppress(OSError):  # Not every network file system has locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


def _remove_abandoned(path: Path) -> None:
    for draft in path.parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), draft.open("r+b") as file:
            if draft.stat().st_size:  # An empty one may be about to be locked.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                draft.unlink()
    # The first release kept its draft in a temporary folder.
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}/draft"):
        shutil.rmtree(draft.parent, ignore_errors=True)
