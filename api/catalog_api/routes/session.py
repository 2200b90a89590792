"""Signing a browser in. The cookie holds a secret of its own, never the token."""

from fastapi import APIRouter, Request, Response

from catalog.errors import Unauthorized
from catalog.protocol.registry import Answer, Identity
from catalog.registry import tokens
from catalog.registry.access import has_role
from catalog_api.auth import PREFIX, cookie_name, holder_of
from catalog_api.deps import SettingsDep, StoreDep

router = APIRouter(tags=["access"])


class Abilities(Answer):
    submit: bool
    """Add models and save queries."""
    administer: bool


class Caller(Identity):
    can: Abilities

    @classmethod
    def of(cls, identity: Identity) -> "Caller":
        can = Abilities(
            submit=has_role(identity, "submitter"), administer=has_role(identity, "admin")
        )
        return cls(**vars(identity), can=can)


class Session(Answer):
    identity: Caller | None
    """Null when nobody is signed in."""


@router.get("/session")
async def get_session(request: Request) -> Session:
    """Say whose token or cookie this is."""
    holder = request.scope["holder"]
    return Session(identity=holder and Caller.of(holder.identity))


@router.post("/session")
def sign_in(
    request: Request, response: Response, store: StoreDep, settings: SettingsDep
) -> Session:
    """Trade the token in the Authorization header for a session cookie."""
    if "authorization" not in request.headers:  # Or a session could renew itself for ever.
        raise Unauthorized("Signing in needs a token. Send `Authorization: Bearer TOKEN`.")
    holder, seconds = holder_of(request), settings.session_hours * 3600
    # Behind a proxy that ends TLS, only the browser's Origin is sure to tell of it.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        cookie_name(request),
        tokens.open_session(store.db, holder.token_id, seconds),
        max_age=seconds,
        path=PREFIX,
        secure=secure,
        httponly=True,
        samesite="strict",
    )
    return Session(identity=Caller.of(holder.identity))


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response, store: StoreDep) -> None:
    """End the session in the cookie."""
    if secret := request.cookies.get(cookie_name(request)):
        tokens.close_session(store.db, secret)
    response.delete_cookie(cookie_name(request), path=PREFIX, httponly=True, samesite="strict")
