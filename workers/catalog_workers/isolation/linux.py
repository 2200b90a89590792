"""The Linux calls that Python does not wrap, and a seccomp filter for what namespaces and
Landlock leave open."""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache

# Each table gives x86-64's number, then ARM64's.
_MACHINES = ("x86_64", "aarch64")
_ARCHITECTURES = (0xC000003E, 0xC00000B7)
_CALLS = {
    "socket": (41, 198),
    "connect": (42, 203),
    "socketpair": (53, 199),
    "clone": (56, 220),
    "kill": (62, 129),
    "rt_sigqueueinfo": (129, 138),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "unshare": (272, 97),
    "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261),
    "pidfd_send_signal": (424, 424),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),
}
# Landlock does not guard a file's mode, owner or access list. ARM64 lacks the oldest calls.
_CALLS_ON_MODES = (
    (90, 91, 92, 93, 94, 188, 189, 190, 197, 198, 199, 260, 268, 452, 463, 466),
    (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 452, 463, 466),
)
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # Offsets in struct seccomp_data.
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000
_FILTER_MODE = 2
_NEW_USER_NAMESPACE = 0x10000000

Instruction = tuple[int, int, int, int]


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


def confine_in_namespaces() -> None:
    """Refuse the kinds of socket that a network namespace does not contain, such as VSOCK."""
    families = [socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK]
    _install(_only("socket", 0, families, errno.ENETUNREACH))


def confine_on_host(*, signals: bool) -> None:
    """Keep a job from sockets, from files' modes, and with `signals` from other processes."""
    # CUDA does not start without a Unix socket. One that cannot connect reaches nothing,
    # unless it sends datagrams.
    streams = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    rules = [
        *_only("socket", 0, [socket.AF_UNIX], errno.ENETUNREACH),
        *_only("socket", 1, streams, errno.ENETUNREACH, mask=0xF),
        *_only("socketpair", 1, streams, errno.ENETUNREACH, mask=0xF),
        *_never("connect", errno.ENETUNREACH),
        *_only("prlimit64", 0, [0, os.getpid()], errno.EPERM),
    ]
    # These report success and do nothing, because copying a file makes such calls.
    for number in _CALLS_ON_MODES[_machine()]:
        rules += [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL)]
    if signals:
        for name in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"):
            rules += _only(name, 0, [os.getpid()], errno.EPERM)
        rules += _never("pidfd_send_signal", errno.EPERM)
    _install(rules)


def _install(rules: list[Instruction]) -> None:
    program = [
        # Another calling convention has other numbers, and would slip past.
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 0, 2, _ARCHITECTURES[_machine()]),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        *rules,
    ]
    # The user's keyrings may hold credentials, and io_uring opens sockets behind a filter's back.
    for name in ("add_key", "request_key", "keyctl", "io_uring_setup"):
        program += _never(name, errno.ENOSYS)
    # A user namespace would give capabilities back. A filter cannot read clone3's flags, and the C
    # library does without it.
    for name in ("unshare", "clone"):
        program += _only(name, 0, [0], errno.EPERM, mask=_NEW_USER_NAMESPACE)
    program += [*_never("clone3", errno.ENOSYS), (_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    prctl(Option.SECCOMP, _FILTER_MODE, struct.pack("HP", len(program), ctypes.addressof(code)))


def _never(name: str, error: int) -> list[Instruction]:
    return _only(name, 0, [], error)


def _only(
    name: str, argument: int, values: Sequence[int], error: int, mask: int = 0xFFFFFFFF
) -> list[Instruction]:
    """Fail a call unless that argument is one of `values`. Otherwise go on to the next rule.

    An instruction is (operation, jump if true, jump if false, operand), and a jump skips that many.
    `_only("socket", 0, [AF_UNIX, AF_INET], EPERM)` gives:

        load the call's number; if it is not socket, skip 5
        load argument 0; apply the mask
        if it is AF_UNIX, skip 2; if it is AF_INET, skip 1
        fail with EPERM
    """
    body = [
        (_LOAD, 0, 0, _ARGUMENTS + 8 * argument),
        (_AND, 0, 0, mask),
        *((_IF_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)),
        (_RETURN, 0, 0, _FAIL | error),
    ]
    return [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, len(body), _CALLS[name][_machine()]), *body]


def _machine() -> int:
    if platform.machine() not in _MACHINES:
        raise OSError(f"there is no system call filter for {platform.machine()}")
    return _MACHINES.index(platform.machine())
