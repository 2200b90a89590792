"""Signing a browser in. The cookie holds a secret of its own, never the token."""

from fastapi import APIRouter, Request, Response

from catalog.errors import Unauthorized
from catalog.protocol.registry import Answer, Identity
from catalog.registry import sessions
from catalog.registry.access import has_role
from catalog.registry.tokens import Holder
from catalog_api.auth import PREFIX, cookie_name, holder_of, set_session_cookie
from catalog_api.deps import SettingsDep, StoreDep

router = APIRouter(tags=["access"])


class Abilities(Answer):
    submit: bool
    """Add models and save queries."""
    administer: bool
    own_tokens: bool
    """Have tokens of their own, as people who use single sign-on do."""


class Caller(Identity):
    can: Abilities

    @classmethod
    def of(cls, holder: Holder) -> "Caller":
        identity = holder.identity
        can = Abilities(
            submit=has_role(identity, "submitter"),
            administer=has_role(identity, "admin"),
            own_tokens=holder.me.person,
        )
        return cls(**vars(identity), can=can)


class Session(Answer):
    identity: Caller | None
    """Null when nobody is signed in."""


@router.get("/session")
async def get_session(request: Request) -> Session:
    """Say whose token or cookie this is."""
    holder = request.scope["holder"]
    return Session(identity=holder and Caller.of(holder))


@router.post("/session")
def sign_in(
    request: Request, response: Response, store: StoreDep, settings: SettingsDep
) -> Session:
    """Trade the token in the Authorization header for a session cookie."""
    holder, seconds = holder_of(request), settings.session_hours * 3600
    # Or a session could renew itself for ever.
    if "authorization" not in request.headers or holder.token_id is None:
        raise Unauthorized("Signing in needs a token. Send `Authorization: Bearer TOKEN`.")
    secret = sessions.open_for_token(store.db, holder.token_id, seconds)
    set_session_cookie(request, response, secret, seconds)
    return Session(identity=Caller.of(holder))


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response, store: StoreDep) -> None:
    """End the session in the cookie."""
    if secret := request.cookies.get(cookie_name(request)):
        sessions.close(store.db, secret)
    response.delete_cookie(cookie_name(request), path=PREFIX, httponly=True, samesite="strict")
