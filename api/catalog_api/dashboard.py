"""The dashboard's files. They hold no data: until someone signs in, they are the login page."""

import gzip
import mimetypes
from functools import lru_cache
from pathlib import Path

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from catalog.errors import NotFound
from catalog_api.auth import PREFIX, is_api

STATIC = Path(__file__).parent / "static"

_POLICY = "; ".join(
    (
        "default-src 'self'",
        "img-src 'self' data: blob:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    )
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Vary": "Accept-Encoding",
}
# A probe or a scraper that leaves out the prefix must not be told that all is well.
_MISPLACED = ("/health", "/ready", "/metrics", "/openapi.json")
_NOT_BUILT = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>torch-catalog</title>
<h1>The catalog is running, without its dashboard</h1>
<p>The dashboard is built when the package is installed, and Node could not be had then.
The command line, the Python client and the HTTP API all work.</p>
<p>To add it, install Node 22 or newer and reinstall torch-catalog. In a checkout, run:</p>
<pre>cd api/dashboard &amp;&amp; npm install &amp;&amp; npm run build</pre>
<p>Then reload this page.</p>
</html>
"""


class Dashboard:
    """Answers what no route does: a built file, or else the page, which has its own router."""

    def __init__(self, not_found: ASGIApp, folder: Path = STATIC) -> None:
        self._not_found = not_found
        self._folder = folder.resolve()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_api(scope["path"]):
            await self._not_found(scope, receive, send)
            return
        response = await to_thread.run_sync(self._respond, Request(scope))
        await response(scope, receive, send)

    def _respond(self, request: Request) -> Response:
        path = request.scope["path"]
        if path in _MISPLACED or request.method not in ("GET", "HEAD"):
            raise NotFound(f"There is no route {path[:200]!r}. The API is under {PREFIX}.")
        hashed = path.startswith("/assets/")
        file = self._find(path) or (None if hashed else self._find("index.html"))
        if file is None and hashed:
            raise HTTPException(404)
        if file is None:
            return Response(_NOT_BUILT, 200, {**_HEADERS, "Cache-Control": "no-cache"}, "text/html")
        caching = "public, max-age=31536000, immutable" if hashed else "no-cache"
        headers = {**_HEADERS, "Cache-Control": caching}
        if "gzip" in request.headers.get("accept-encoding", ""):
            body = _compressed(file, file.stat().st_mtime_ns)
            headers["Content-Encoding"] = "gzip"
        else:
            body = file.read_bytes()
        return Response(body, 200, headers, mimetypes.guess_type(file.name)[0])

    def _find(self, path: str) -> Path | None:
        try:
            file = (self._folder / path.lstrip("/")).resolve()
            return file if file.is_relative_to(self._folder) and file.is_file() else None
        except (OSError, ValueError):  # Too long, or has a NUL.
            return None


@lru_cache(maxsize=256)
def _compressed(file: Path, _modified: int) -> bytes:
    return gzip.compress(file.read_bytes(), compresslevel=6)
