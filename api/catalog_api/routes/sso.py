"""The pages that a browser passes through in single sign-on. They are open, and outside the API.

An attempt's state, nonce and PKCE verifier wait in a cookie, never in Neo4j, which readers can
query. The cookie is named by the state, so that two tabs can sign in at once.
"""

import base64
import logging
import re
from contextlib import suppress
from urllib.parse import quote, unquote

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from catalog.errors import CatalogError, NotFound, Unauthorized, Unavailable
from catalog.protocol.registry import Answer
from catalog.registry import people
from catalog_api import oidc
from catalog_api.auth import cookie_name, is_secure, set_session_cookie
from catalog_api.problems import problem_of

logger = logging.getLogger(__name__)

_PATH = "/sso"
_NOT_STORED = {"Cache-Control": "no-store"}
# A page of the dashboard. Browsers read "//host" and "/\host" as other sites.
_OWN_PAGE = re.compile(r"/(?![/\\]|sso/)[!-~]{0,2000}")

router = APIRouter(prefix=_PATH, include_in_schema=False)


class SignInOptions(Answer):
    login_url: str | None
    """Where single sign-on starts, if it is set up."""
    error: str | None
    """Why this browser's last attempt failed. It is given once."""


@router.get("")
async def sign_in_options(request: Request, response: Response) -> SignInOptions:
    response.headers.update(_NOT_STORED)
    if error := request.cookies.get(_cookie(request, "error")):
        response.delete_cookie(_cookie(request, "error"), path=_PATH)
    is_on = request.app.state.provider.settings.oidc_issuer
    url = f"{request.app.state.settings.public_url}{_PATH}/login"
    return SignInOptions(login_url=url if is_on else None, error=error and unquote(error))


@router.get("/login")
async def sso_login(request: Request, next: str = "/") -> Response:
    next = next if _OWN_PAGE.fullmatch(next) else "/"
    origin = request.app.state.settings.public_url or str(request.base_url).rstrip("/")
    try:
        url, attempt = await _provider(request).begin(f"{origin}{_PATH}/callback", next)
    except CatalogError as error:
        return _failure(request, error, next)
    response = RedirectResponse(url, 303, _NOT_STORED)
    kept = base64.urlsafe_b64encode(attempt.model_dump_json().encode()).decode().rstrip("=")
    _set_cookie(request, response, attempt.state, kept)
    return response


@router.get("/callback")
async def sso_callback(
    request: Request, state: str = "", code: str = "", error: str = ""
) -> Response:
    attempt = _attempt(request, state)
    try:
        provider = _provider(request)
        settings = provider.settings
        if attempt is None:
            raise Unauthorized(
                "This sign-in was not started in this browser, or took too long. Start again."
            )
        if error or not code:
            raise Unauthorized(f"The provider did not sign you in ({error[:80] or 'no code'}).")
        if not request.app.state.upkeep.prepared.is_set():
            raise Unavailable("The catalog is waiting for Neo4j. Try again shortly.")
        account = await provider.finish(attempt, code)
        db = request.app.state.store.db
        secret = await to_thread.run_sync(people.sign_in, db, account, settings)
    except CatalogError as refusal:
        response = _failure(request, refusal, attempt.next if attempt else "/")
    else:
        response = RedirectResponse(attempt.next, 303, _NOT_STORED)
        set_session_cookie(request, response, secret, settings.oidc_session_hours * 3600)
    if attempt:
        response.delete_cookie(_cookie(request, attempt.state), path=_PATH)
    return response


def _provider(request: Request) -> oidc.Provider:
    provider: oidc.Provider = request.app.state.provider
    if not provider.settings.oidc_issuer:
        raise NotFound("Single sign-on is not set up here. It needs CATALOG_OIDC_ISSUER.")
    return provider


def _attempt(request: Request, state: str) -> oidc.PendingSignIn | None:
    with suppress(KeyError, ValueError):
        kept = base64.urlsafe_b64decode(f"{request.cookies[_cookie(request, state)]}==")
        attempt = oidc.PendingSignIn.model_validate_json(kept)
        if attempt.state == state and _OWN_PAGE.fullmatch(attempt.next):
            return attempt
    return None


def _failure(request: Request, error: CatalogError, next: str) -> Response:
    """Send a browser back to the sign-in page. In the address, anyone could forge the message."""
    logger.warning("sign-in refused", extra={"reason": str(error)})
    if "text/html" not in request.headers.get("accept", ""):
        return problem_of(error)
    response = RedirectResponse(next, 303, _NOT_STORED)
    _set_cookie(request, response, "error", quote(str(error)[:600], safe=""))
    return response


def _cookie(request: Request, suffix: str) -> str:
    return f"{cookie_name(request)}_{suffix}"


def _set_cookie(request: Request, response: Response, suffix: str, value: str) -> None:
    response.set_cookie(
        _cookie(request, suffix),
        value,
        max_age=request.app.state.provider.settings.oidc_sign_in_seconds,
        path=_PATH,
        secure=is_secure(request),
        httponly=True,
        samesite="lax",  # "strict" would hold it back on the way from the provider.
    )
