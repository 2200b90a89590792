"""What every request gets: an id, safe headers, a log line, metrics, and never a bare 500."""

import logging
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from catalog_api.auth import PREFIX, is_api
from catalog_api.metrics import Metrics
from catalog_api.problems import problem

logger = logging.getLogger("catalog_api.requests")

_PROBES = (f"{PREFIX}/health", f"{PREFIX}/ready", f"{PREFIX}/metrics")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_EVERY_RESPONSE = [(b"x-content-type-options", b"nosniff")]
# An export holds users' text, and must never run as a page.
_API_RESPONSE = [
    *_EVERY_RESPONSE,
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
]


class Observation:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, request_id, status = time.perf_counter(), secrets.token_hex(8), 0
        added = _API_RESPONSE if is_api(scope["path"]) else _EVERY_RESPONSE

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                own = message.get("headers", ())
                message["headers"] = [*own, *added, (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except Exception:
            logger.exception("request failed", extra={"request": request_id})
            if status:
                raise
            detail = f"The server hit a bug. Its log has the details under request {request_id}."
            await problem(500, "error", detail)(scope, receive, send_marked)
        finally:
            self._report(scope, request_id, status, time.perf_counter() - started)

    def _report(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        # Labels come from fixed sets, so that no client can grow the metrics without bound.
        route = getattr(scope.get("route"), "path", "other").removeprefix(PREFIX)
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.count_request(method, route, status, seconds)
        holder = scope.get("holder")
        fields = {
            "request": request_id,
            "method": method,
            "path": scope["path"][:500],
            "status": status,
            "ms": round(seconds * 1000, 1),
            "actor": holder and holder.identity.name,
        }
        logger.log(
            logging.DEBUG if scope["path"] in _PROBES else logging.INFO, "request", extra=fields
        )
