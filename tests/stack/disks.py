"""A disk that a test can fill."""

import resource
import subprocess
from contextlib import contextmanager, suppress

DISK_BYTES = 400 * 2**20


class SmallDisk:
    """A tmpfs where the tests may mount one. Elsewhere a file size limit stands in for it."""

    def __init__(self, folder, mounted):
        self.folder, self.mounted = folder, mounted

    @contextmanager
    def full(self, stack, leaving=0):
        """Fill the disk under `stack`, but for `leaving` bytes."""
        if not self.mounted:
            with file_size_limit(stack.pid("neo4j")), file_size_limit(stack.pid("api")):
                yield
            return
        filler = self.folder / "filler"
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(2**20))
            file.truncate(file.tell() - leaving)
        try:
            yield
        finally:
            filler.unlink()


@contextmanager
def file_size_limit(pid):
    """Make every write of a process to a file fail, even into space that it has allocated."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, before[1]))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def small_disk(folder):
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", folder]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield SmallDisk(folder, mounted)
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
