"""The `landlock` level: it needs no privilege, so it works in containers and on Ubuntu 24.04."""

import _multiprocessing  # type: ignore[import-not-found]
import ctypes
import mmap
import os
import stat
import struct
import sys
from collections.abc import Iterable
from multiprocessing import heap
from typing import Any

from catalog_workers.isolation.linux import call, confine_on_host, drop_privileges

_SEMLOCK: Any = _multiprocessing.SemLock
# A semaphore must stay mapped for as long as any lock object points at it.
_semaphores: list[mmap.mmap] = []


_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _RULE_FOR_PATH = 1
_OLDEST_VERSION = 3  # Linux 6.2. Before it, any file could be truncated.
_SCOPED_VERSION = 6  # Linux 6.12.

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_EVERYTHING = (1 << 15) - 1
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SOCKETS_AND_SIGNALS = 0b11

# Of /proc, only what describes the machine: the rest shows other processes' command lines.
_PROC = ["cpuinfo", "meminfo", "stat", "devices", "modules", "filesystems", "driver", "sys/vm"]
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]


def confine(readable: Iterable[str], writable: Iterable[str]) -> None:
    """Restrict this process, which must have one thread, and all that it starts."""
    version = _version()
    scoped = version >= _SCOPED_VERSION
    handled = struct.pack("QQQ", _EVERYTHING, 0, _SOCKETS_AND_SIGNALS if scoped else 0)
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for path in [*readable, *(f"/proc/{name}" for name in _PROC)]:
        _allow(ruleset, path, _READ)
    for path in [*writable, *_DEVICES, "/proc/self"]:
        _allow(ruleset, path, _EVERYTHING)
    drop_privileges()
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    confine_on_host(signals=not scoped)


def _version() -> int:
    try:
        version = call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        raise OSError("this kernel does not offer Landlock") from None
    if version < _OLDEST_VERSION:
        raise OSError("Landlock needs Linux 6.2 or later")
    return version


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= _ON_FILES
    call("syscall", _ADD_RULE, ruleset, _RULE_FOR_PATH, struct.pack("=Qi", rights, target), 0)
    os.close(target)


def replace_shared_memory() -> None:
    """Give locks and shared tensors anonymous memory, which only the job's forks can open.

    Landlock cannot give a job a /dev/shm of its own, and the host's holds other processes' data.
    """
    _multiprocessing.SemLock = _AnonymousSemLock
    heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    torch = sys.modules.get("torch")
    if torch and hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
        original = torch.UntypedStorage._share_fd_cpu_

        def share(storage: Any) -> Any:
            if not storage.is_shared():
                _move_to_memfd(storage)
            return original(storage)

        torch.UntypedStorage._share_fd_cpu_ = share


class _AnonymousSemLock:
    SEM_VALUE_MAX = _SEMLOCK.SEM_VALUE_MAX

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        _semaphores.append(mmap.mmap(-1, mmap.PAGESIZE))
        address = ctypes.addressof(ctypes.c_char.from_buffer(_semaphores[-1]))
        call("sem_init", address, 1, value)
        return _SEMLOCK._rebuild(address, kind, maxvalue, None)


def _move_to_memfd(storage: Any) -> None:
    if not (size := storage.nbytes()):
        return
    descriptor = os.memfd_create("tensor")
    try:
        os.ftruncate(descriptor, size)
        shared = storage._new_shared_fd_cpu(descriptor, size)
    finally:
        os.close(descriptor)
    ctypes.memmove(shared.data_ptr(), storage.data_ptr(), size)
    storage._swap_data_ptr_(shared)
