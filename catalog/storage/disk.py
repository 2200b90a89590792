"""Free space on a local disk. Neo4j needs some left to finish what it has accepted."""

import errno
import shutil
from dataclasses import dataclass
from pathlib import Path

from catalog.errors import DiskFull
from catalog.graph.formatting import bytes_text

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
RESUMES = "Free some space: writes resume by themselves."


@dataclass(frozen=True)
class Disk:
    """The file system that `path` is on, or will be on once it is created."""

    holds: str
    path: Path
    min_free_bytes: int

    def folder(self) -> Path:
        """Return `path`, or the nearest folder above it that exists."""
        return next(path for path in (self.path, *self.path.parents) if path.exists())

    def is_same(self, other: "Disk") -> bool:
        return self.folder().stat().st_dev == other.folder().stat().st_dev

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder()).free

    def require_room(self, size: int = 0) -> None:
        """Raise DiskFull unless `size` more bytes would leave the reserve free."""
        free = self.free_bytes()
        if free < self.min_free_bytes + size:
            fault = "is nearly full"
            if free >= self.min_free_bytes:
                fault = f"has no room for {bytes_text(size)} more"
            raise DiskFull(
                f"The disk of {self.holds} {fault}: {bytes_text(free)} is free, and writes "
                f"must leave {bytes_text(self.min_free_bytes)} (CATALOG_MIN_FREE_BYTES). {RESUMES}"
            )
