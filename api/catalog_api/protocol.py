"""Uvicorn's fast HTTP parser, with the limit on headers that it lacks."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from catalog.settings.api import ApiSettings
from catalog_api.problems import problem


def bounded_protocol(settings: ApiSettings) -> type[asyncio.Protocol]:
    """Without it, anyone could fill the server's memory with one header that never ends."""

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
