"""Choosing ports."""

import errno
import ipaddress
import random
import socket
from contextlib import ExitStack

from catalog.errors import Conflict, InvalidInput

LOOPBACK = "127.0.0.1"
# Below the ports of outgoing connections, which could take ours while a service restarts.
_PORTS = range(20_000, 32_000)


def free_port(
    preferred: int | None = None, host: str = LOOPBACK, reserved: ExitStack | None = None
) -> int:
    """Return `preferred` if it is free, else another port that is.

    No other stack chooses that port until `reserved` is closed.
    """
    for port in (preferred, *random.SystemRandom().sample(_PORTS, 200)):
        if port and _is_free(host, port) and (reserved is None or _reserve(port, reserved)):
            return port
    raise Conflict(f"Found no free port from {_PORTS.start} to {_PORTS.stop} on {host}.")


def require_free(host: str, port: int, reserved: ExitStack | None = None) -> int:
    if not _is_free(host, port):
        raise Conflict(
            f"Port {port} is taken on {host}. Give another, or leave out --port to get a free one."
        )
    if reserved is not None:
        _reserve(port, reserved)
    return port


def url_of(host: str, port: int) -> str:
    """Return the address at which this machine reaches a server that is bound to `host`."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _reserve(port: int, reserved: ExitStack) -> bool:
    """A port looks free while its server starts, so stacks hold the UDP port of that number."""
    try:
        reserved.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((LOOPBACK, port))
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True


def _is_free(host: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            return False
        raise InvalidInput(
            f"Cannot listen on {host!r}, port {port}: {error}. Give --host an address of "
            "this machine, or 0.0.0.0 for all of them, and --port a number above 1023."
        ) from None
    return True
