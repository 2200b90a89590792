"""Locks and shared tensors without /dev/shm, for the `landlock` level.

Landlock cannot give a job a /dev/shm of its own, and the host's holds other processes' data. So
these use anonymous memory, which the job's forks share and no one else can open.
"""

import _multiprocessing  # type: ignore[import-not-found]
import ctypes
import mmap
import os
import sys
from multiprocessing import heap
from typing import Any

from catalog_workers.isolation.linux import call

_SEMLOCK: Any = _multiprocessing.SemLock
# A semaphore must stay mapped for as long as any lock object points at it.
_semaphores: list[mmap.mmap] = []


def install() -> None:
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
