"""The few Linux calls that Python 3.11 does not wrap."""

import ctypes
import os
import sys
from contextlib import suppress
from enum import IntEnum
from functools import cache


class Option(IntEnum):
    """Options of prctl."""

    PARENT_DEATH_SIGNAL = 1
    DUMPABLE = 4
    NAME = 15
    SECCOMP = 22
    DROP_BOUNDING_CAPABILITY = 24
    SUBREAPER = 36
    NO_NEW_PRIVILEGES = 38


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    """Call a function of the C library, raising OSError if it fails."""
    widened = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result: int = getattr(_libc(), function)(*widened)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result


def prctl(option: Option, value: object, extra: object = 0) -> None:
    """Set a property of this process. Other systems have none of them."""
    if sys.platform == "linux":
        call("prctl", option, value, extra, 0, 0)


def drop_privileges() -> None:
    """Give up every capability for good, so that being root means no more than owning its files."""
    # This ends at the kernel's last capability, or at once for a user who has none to pass on.
    with suppress(OSError):
        for capability in range(64):
            prctl(Option.DROP_BOUNDING_CAPABILITY, capability)
    version_3 = (ctypes.c_uint32 * 2)(0x20080522, 0)
    call("capset", version_3, (ctypes.c_uint32 * 6)())
    prctl(Option.NO_NEW_PRIVILEGES, 1)
