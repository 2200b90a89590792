"""Which server to talk to, and with which token."""

import os
from typing import NamedTuple

import httpx

from catalog.errors import InvalidInput, Unavailable
from catalog.stack.state import local_token, local_url


class Server(NamedTuple):
    url: str
    token: str | None
    is_local_stack: bool

    def __repr__(self) -> str:
        return f"Server({self.url!r})"

    @property
    def is_loopback(self) -> bool:
        return httpx.URL(self.url).host in ("127.0.0.1", "::1", "localhost")

    @property
    def advice(self) -> str:
        if self.is_local_stack:
            return "See `catalog status`, and start it with `catalog up`."
        return "Check CATALOG_URL, and that the server is up."

    @property
    def token_advice(self) -> str:
        if not self.token:
            return "No token was sent: set CATALOG_TOKEN."
        return "Check CATALOG_TOKEN."


def find_server(url: str | None, token: str | None) -> Server:
    """Take what was given, else CATALOG_URL and CATALOG_TOKEN, else the local stack's."""
    own = local_url()
    url = _cleaned(url or os.environ.get("CATALOG_URL")) or own
    if not url:
        raise Unavailable(
            "No catalog is running here. Start one with `catalog up`, or set CATALOG_URL and "
            "CATALOG_TOKEN to use your team's."
        )
    url = _checked(url)
    is_local_stack = own is not None and _same_server(url, own)
    token = _cleaned(token or os.environ.get("CATALOG_TOKEN"))
    # The local admin token is never offered to another server.
    if not token and is_local_stack:
        token = local_token()
    if token and not (token.isascii() and token.isprintable()):
        raise InvalidInput("The token holds characters that no token has. Check CATALOG_TOKEN.")
    return Server(url, token, is_local_stack)


def _cleaned(value: str | None) -> str:
    # Files of variables leave quotes and carriage returns behind.
    return (value or "").strip().strip("\"'")


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo:
        raise InvalidInput(
            "The server's address must look like https://catalog.example.com or "
            "http://127.0.0.1:8474, with no user name or password. Check CATALOG_URL."
        )
    # People paste the sign-in link, or the API's own address.
    path = parts.path.rstrip("/").removesuffix("/api/v1").removesuffix("/login")
    return f"{parts.scheme}://{parts.netloc.decode()}{path}"


def _same_server(a: str, b: str) -> bool:
    return a.replace("//localhost:", "//127.0.0.1:") == b.replace("//localhost:", "//127.0.0.1:")
