"""The `namespaces` level.

bubblewrap holds the fork server, with no network and a read-only view of a few folders. Inside
it each job gets its own processes, IPC and temporary folders, so it can reach neither the server
nor the next job.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from catalog_workers.isolation.linux import call, confine_in_namespaces, drop_privileges

_NEW_MOUNTS, _NEW_IPC, _NEW_PROCESSES = 0x00020000, 0x08000000, 0x20000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXECUTE = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 32, 4096, 16384, 1 << 18


def bubblewrap_command(
    program: str, readable: Iterable[str], devices: Iterable[str], scratch: str
) -> list[str]:
    """The start of a command line that runs the fork server."""
    command = [program, "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"]
    # These apply only inside the sandbox. The watchdog drops them after it has made the mounts.
    command += ["--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP"]
    command += ["--proc", "/proc", "--dev", "/dev", "--dir", "/tmp"]
    for path in readable:
        command += ["--ro-bind-try", path, path]
    for path in devices:
        command += ["--dev-bind-try", path, path]
    return [*command, "--tmpfs", scratch, "--remount-ro", "/dev", "--remount-ro", "/", "--"]


def enter_new_namespaces() -> None:
    """Return in a child that is process 1 of new namespaces. All in them end when it does."""
    call("unshare", _NEW_MOUNTS | _NEW_IPC | _NEW_PROCESSES)
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(0)


def set_up_mounts(scratch: str, scratch_bytes: int) -> None:
    """Make the job's own mounts, then give up the right to change them."""
    _mount("none", "/", _RECURSIVE | _PRIVATE)
    _mount("proc", "/proc", _NO_SUID | _NO_DEVICES | _NO_EXECUTE, kind="proc")
    # A worker that runs as root owns the kernel's settings and the device files.
    for path in Path("/proc").iterdir():
        if not (path.name.isdigit() or path.is_symlink()):
            _make_read_only(path)
    for path in Path("/dev").rglob("*"):
        if path.is_char_device() and not path.is_symlink() and path.parent.name != "pts":
            _make_read_only(path)
    for folder in ("/tmp", "/dev/shm"):
        _mount_fresh(folder, scratch_bytes, keep=list(Path(folder).iterdir()))
    _mount_fresh(scratch, scratch_bytes, keep=[])
    drop_privileges()
    confine_in_namespaces()


def _mount_fresh(folder: str, size: int, keep: list[Path]) -> None:
    """Cover a folder with an empty one. Python or the job itself may lie under it, and is kept."""
    kept = [(path, path.is_dir(), os.open(path, os.O_PATH)) for path in keep]
    options = f"size={size},nr_inodes={max(size // 16384, 1024)}"
    _mount("tmpfs", folder, _NO_SUID | _NO_DEVICES, kind="tmpfs", options=options)
    for path, is_folder, descriptor in kept:
        if is_folder:
            path.mkdir()
        else:
            path.touch()
        _mount(f"/proc/self/fd/{descriptor}", path, _BIND | _RECURSIVE)
        os.close(descriptor)


def _make_read_only(path: Path) -> None:
    _mount(path, path, _BIND | _RECURSIVE)
    locked = os.statvfs(path).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXECUTE)
    _mount("none", path, _REMOUNT | _BIND | _READ_ONLY | locked)


def _mount(
    source: str | Path, target: str | Path, flags: int, kind: str = "", options: str = ""
) -> None:
    try:
        call(
            "mount",
            os.fsencode(source),
            os.fsencode(target),
            kind.encode() or None,
            flags,
            options.encode() or None,
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
