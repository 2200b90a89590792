"""Limits on a request's headers and body, applied before anything parses them."""

import asyncio
import re
from collections.abc import AsyncIterator
from http import HTTPStatus
from itertools import accumulate
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from catalog.errors import CatalogError, InvalidInput, TooLarge
from catalog.settings.api import ApiSettings
from catalog_api.auth import PREFIX
from catalog_api.problems import problem, problem_of

# These routes read their own bodies, under larger limits, once the sender's role is known.
_OWN_LIMIT = re.compile(rf"{PREFIX}/(uploads|models/[^/]+/(publish|versions/[^/]+/profiles))")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1) | {ord('"'): 0}
_BOM = b"\xef\xbb\xbf"


class BodyLimits:
    """Passes on only bodies that are JSON, of modest size and depth."""

    def __init__(self, app: ASGIApp, settings: ApiSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PUT", "PATCH") or _OWN_LIMIT.fullmatch(
            scope["path"]
        ):
            await self._app(scope, receive, send)
            return
        try:
            limit = self._settings.request_bytes
            body = await read_body(Request(scope, receive), limit, "CATALOG_REQUEST_BYTES")
            if body:
                check_nesting(body, self._settings.json_nesting)
                parse_json(body, Any)
        except CatalogError as error:
            await problem_of(error)(scope, receive, send)
            return
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replay, send)


async def read_body(request: Request, limit: int, setting: str) -> bytes:
    refusal = too_large("The request body", limit, setting)
    declared_length(request, limit, refusal)
    chunks = [chunk async for chunk in stream_body(request, limit, refusal)]
    return b"".join(chunks).removeprefix(_BOM)


def declared_length(request: Request, limit: int, refusal: TooLarge) -> int:
    """A body that says it is longer than `limit` is refused unread."""
    if (length := int(request.headers.get("content-length", 0))) > limit:
        raise refusal
    return length


async def stream_body(request: Request, limit: int, refusal: TooLarge) -> AsyncIterator[bytes]:
    size = 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > limit:
                raise refusal
            yield chunk
    except ClientDisconnect:
        raise InvalidInput("The connection closed before the body ended. Send it again.") from None


def too_large(what: str, limit: int, setting: str = "CATALOG_REQUEST_BYTES") -> TooLarge:
    return TooLarge(f"{what} is over the limit of {limit:,} bytes. An admin can raise {setting}.")


def check_nesting(body: bytes, limit: int) -> None:
    """Measure depth from the brackets outside strings, in linear time and without recursion.

    Of `{"a[": [1, {"b": 2}]}`, the quotes and brackets are `{"["[{""}]}`. Without its strings that
    is `{[{}]}`, whose running depths are 1 2 3 2 1 0.
    """
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = re.sub(rb'"[^"]*"', b"", marks.replace(b'""', b""))
    if any(map(limit.__lt__, accumulate(map(_STEP.__getitem__, brackets)))):
        raise TooLarge(
            f"The request body is nested more than {limit} levels deep. An admin can raise "
            "CATALOG_JSON_NESTING."
        )


def parse_json(body: bytes | msgspec.Raw, kind: Any) -> Any:
    """Unlike `json`, this refuses NaN and lone surrogates, which nothing here can store."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InvalidInput(f"The request body is not a JSON object in UTF-8: {error}.") from None


def bounded_protocol(settings: ApiSettings) -> type[asyncio.Protocol]:
    """Uvicorn's fast parser, with the limit that it lacks: a header may otherwise never end."""

    class Bounded(HttpToolsProtocol):
        # Bytes that the parser holds and has not yet passed on.
        _held = 0

        def data_received(self, data: bytes) -> None:
            self._held += len(data)
            super().data_received(data)
            if self._held > settings.header_bytes and not self.transport.is_closing():
                detail = f"The headers are over {settings.header_bytes:,} bytes"
                self._refuse(431, "too-large", f"{detail} (CATALOG_HEADER_BYTES).")

        def on_headers_complete(self) -> None:
            self._held = 0
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._held = 0
            super().on_body(body)

        def send_400_response(self, msg: str) -> None:
            self._refuse(400, "bad-request", "This is not plain HTTP, or its URL is too long.")

        def _refuse(self, status: int, code: str, detail: str) -> None:
            response = problem(status, code, detail, {"Connection": "close"})
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode()]
            lines += [b": ".join(header) for header in response.raw_headers]
            self.transport.write(b"\r\n".join([*lines, b"", response.body]))
            self.transport.close()

    return Bounded
