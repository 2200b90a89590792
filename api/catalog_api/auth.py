"""Who is asking. This runs before routing and before a body is read, so no route can forget it."""

import threading
import time

from anyio import to_thread
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from catalog.errors import CatalogError, Forbidden, Unauthorized, Unavailable
from catalog.registry import tokens
from catalog.registry.tokens import Holder
from catalog.storage.store import Store
from catalog_api.problems import problem_of

PREFIX = "/api/v1"
OPEN_PATHS = (f"{PREFIX}/health", f"{PREFIX}/ready")
# The login page asks here whether it is signed in, and is told that it is not.
_WHO_AM_I = ("GET", f"{PREFIX}/session")
_SAFE_METHODS = ("GET", "HEAD")
_NO_TOKEN = (
    "This needs a token. Send `Authorization: Bearer TOKEN`; the CLI and the client read "
    "CATALOG_TOKEN. An admin makes one with `catalog token create`."
)


class Authentication:
    """Refuses every API request without a live token or session."""

    def __init__(
        self, app: ASGIApp, store: Store, prepared: threading.Event, trust_hours: float
    ) -> None:
        self._app = app
        self._store = store
        self._prepared = prepared
        self._trust_hours = trust_hours
        self._trusted: dict[tuple[str, bool], tuple[float, Holder]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and is_api(scope["path"]) and scope["path"] not in OPEN_PATHS:
            try:
                scope["holder"] = await self._authenticate(HTTPConnection(scope))
            except CatalogError as error:
                await problem_of(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _authenticate(self, request: HTTPConnection) -> Holder | None:
        if (header := request.headers.get("authorization")) is not None:
            scheme, _, secret = header.partition(" ")
            if scheme.lower() != "bearer":
                raise Unauthorized(_NO_TOKEN)
            if holder := await self._look_up(secret.strip(), session=False):
                if self._is_confirmed(holder):
                    return holder
                raise Unauthorized(
                    f"This token is on hold until the sign-in provider confirms {holder.me.name}'s "
                    "role again. Use single sign-on in the dashboard, and then it works as before."
                )
            raise Unauthorized(
                "This token is unknown, expired or revoked. Check CATALOG_TOKEN, or get a new one."
            )
        cookie = request.cookies.get(cookie_name(request))
        holder = await self._look_up(cookie, session=True) if cookie else None
        if holder and self._is_confirmed(holder):
            if request.scope["method"] not in _SAFE_METHODS:
                _require_same_origin(request)
            return holder
        if (request.scope["method"], request.scope["path"]) == _WHO_AM_I:
            return None
        raise Unauthorized("This session has ended. Sign in again." if cookie else _NO_TOKEN)

    def _is_confirmed(self, holder: Holder) -> bool:
        return holder.unconfirmed_seconds < self._trust_hours * 3600

    async def _look_up(self, secret: str, *, session: bool) -> Holder | None:
        if not self._prepared.is_set():
            raise Unavailable("The catalog is waiting for Neo4j. Try again shortly.")
        digest, now = tokens.digest(secret), time.monotonic()
        until, holder = self._trusted.get((digest, session), (0.0, None))
        if now < until:
            return holder
        holder = await to_thread.run_sync(
            lambda: tokens.authenticate(self._store.db, digest, session=session)
        )
        self._trusted = {key: entry for key, entry in self._trusted.items() if now < entry[0]}
        if holder is not None:
            self._trusted[digest, session] = (now + tokens.TRUST_SECONDS, holder)
        return holder


def is_api(path: str) -> bool:
    return path == "/api" or path.startswith("/api/")


def holder_of(request: HTTPConnection) -> Holder:
    holder: Holder | None = request.scope.get("holder")
    if holder is None:
        raise Unauthorized(_NO_TOKEN)
    return holder


def cookie_name(request: HTTPConnection) -> str:
    """Cookies ignore ports, so two catalogs on one host would otherwise sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"catalog_session_{port}" if port.isascii() and port.isdigit() else "catalog_session"


def is_secure(request: HTTPConnection) -> bool:
    """Behind a proxy that ends TLS, the request's own scheme may not tell of it."""
    # The public address counts only for requests to it, not for those straight to the server.
    is_public = request.app.state.settings.public_url == f"https://{request.headers.get('host')}"
    origin = request.headers.get("origin", "")
    return request.url.scheme == "https" or origin.startswith("https:") or is_public


def set_session_cookie(
    request: HTTPConnection, response: Response, secret: str, seconds: int
) -> None:
    response.set_cookie(
        cookie_name(request),
        secret,
        max_age=seconds,
        path=PREFIX,
        secure=is_secure(request),
        httponly=True,
        samesite="strict",
    )


def _require_same_origin(request: HTTPConnection) -> None:
    """SameSite lets in other ports and sibling domains, so ask the browser who is calling."""
    if (site := request.headers.get("sec-fetch-site")) is not None:
        same = site == "same-origin"
    else:  # Browsers send that header only over TLS and to loopback.
        origin = request.headers.get("origin", "")
        same = bool(origin) and origin.partition("://")[2] == request.headers.get("host")
    if not same:
        raise Forbidden(
            "A session cookie changes things only from the catalog's own pages. From anywhere "
            "else, send `Authorization: Bearer TOKEN`."
        )
