"""Every error, as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import anyio
import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from catalog.errors import CatalogError, InvalidInput
from catalog.protocol.registry import Answer

logger = logging.getLogger(__name__)

_REREAD_PAUSES_SECONDS = (0.01, 0.1)


MEDIA_TYPE = "application/problem+json"
_FAULTS_SHOWN = 5
_HEADERS = {
    401: {"WWW-Authenticate": 'Bearer realm="torch-catalog"'},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


class Problem(Answer):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    """Stays the same from release to release, unlike `detail`."""
    detail: str
    """The cause and the fix, for a person."""


def problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=detail.encode(errors="replace").decode(),
    )
    return Response(
        msgspec.json.encode(body.model_dump()),
        status,
        {**_HEADERS.get(status, {}), **(headers or {})},
        MEDIA_TYPE,
    )


def problem_of(error: CatalogError) -> Response:
    return problem(error.status, error.code, str(error))


def invalid(faults: Sequence[Any]) -> InvalidInput:
    """Put pydantic's faults in a sentence, without the values: one may be huge, or a secret."""
    shown = [_describe(fault) for fault in faults[:_FAULTS_SHOWN]]
    if len(faults) > _FAULTS_SHOWN:
        shown.append(f"and {len(faults) - _FAULTS_SHOWN} more")
    return InvalidInput(f"The request is not valid. {'; '.join(shown)}.")


def _describe(fault: Mapping[str, Any]) -> str:
    place = [str(part)[:80] for part in fault["loc"]]
    if len(place) > 1 and place[0] in ("body", "query", "path", "header"):
        del place[0]
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"] == "extra_forbidden":
        message = "There is no such field"
    elif place == ["body"] and fault["type"] != "value_error":
        message = "Send a JSON object, with Content-Type: application/json"
    return f"{'.'.join(place) or 'body'}: {message}"


def add_problem_handlers(app: FastAPI) -> None:
    @app.exception_handler(CatalogError)
    async def on_catalog_error(request: Request, error: CatalogError) -> Response:
        # Chromium answers 408 by sending the request again, so a session gets another status.
        if error.status == 408 and "authorization" not in request.headers:
            return problem(504, error.code, str(error))
        return problem_of(error)

    @app.exception_handler(RequestValidationError)
    async def on_invalid_request(_: Request, error: RequestValidationError) -> Response:
        return problem_of(invalid(error.errors()))

    @app.exception_handler(HTTPException)
    async def on_http_error(request: Request, error: HTTPException) -> Response:
        path, detail, headers = request.scope["path"][:200], str(error.detail), error.headers
        if error.status_code == 404 and b"%2f" in request.scope.get("raw_path", b"").lower():
            detail = 'No name can hold a "/". Check the name, or use "-" in its place.'
        elif error.status_code == 404:
            detail = f"There is no route {path!r}. /api/v1/openapi.json lists them."
        elif error.status_code == 405:
            headers = {"Allow": ", ".join(_methods_of(request))}
            detail = f"{path!r} does not take {request.method}. It takes {headers['Allow']}."
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
        return problem(error.status_code, code, detail, headers)


def _methods_of(request: Request) -> list[str]:
    """Starlette names the methods of only the first route that has this path."""

    def is_routed(method: str) -> bool:
        scope = {"type": "http", "path": request.scope["path"], "method": method, "headers": []}
        return any(route.matches(dict(scope))[0] is Match.FULL for route in request.app.routes)

    return [method for method in ("DELETE", "GET", "PATCH", "POST", "PUT") if is_routed(method)]


class Reread:
    """Runs a GET again when it has read a record that was being deleted.

    Neo4j's readers take no locks, so one can get a node that has lost some of its properties, or
    fail inside the server. That can break any route, in any way, and a moment later the node is
    gone.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def send_noted(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        for pause in _REREAD_PAUSES_SECONDS if scope.get("method") == "GET" else ():
            try:
                await self._app(scope, receive, send_noted)
                return
            except Exception as error:  # A CatalogError has become a response before it gets here.
                if answering:
                    raise
                logger.info("reading again", extra={"reason": type(error).__name__})
                await anyio.sleep(pause)
        await self._app(scope, receive, send)
