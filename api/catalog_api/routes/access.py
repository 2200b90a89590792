"""Browser sessions, tokens, and the people whom admins manage."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response

from catalog.errors import Forbidden, Unauthorized
from catalog.protocol.access import CreatedToken, Me, NewPersonalToken, NewToken, Person
from catalog.protocol.registry import Answer, Identity, Token
from catalog.registry import people, tokens
from catalog.registry.access import has_role
from catalog.registry.tokens import Holder
from catalog_api.auth import PREFIX, cookie_name, holder_of, set_session_cookie
from catalog_api.deps import Admin, Page, SettingsDep, StoreDep
from catalog_api.paging import Paged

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
        me = holder.me
        can = Abilities(
            submit=has_role(me, "submitter"),
            administer=has_role(me, "admin"),
            own_tokens=me.person,
        )
        return cls(name=me.name, role=me.role, team=me.team, can=can)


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
    """Trade the token in the Authorization header for a cookie, with a secret of its own."""
    holder, seconds = holder_of(request), settings.session_hours * 3600
    token_id = holder.token_id
    # Or a session could renew itself for ever.
    if "authorization" not in request.headers or token_id is None:
        raise Unauthorized("Signing in needs a token. Send `Authorization: Bearer TOKEN`.")
    tokens.delete_expired_sessions(store.db)
    secret = store.db.transaction(lambda tx: tokens.open_session(tx, "Token", token_id, seconds))
    set_session_cookie(request, response, secret, seconds)
    return Session(identity=Caller.of(holder))


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response, store: StoreDep) -> None:
    """End the session in the cookie."""
    if secret := request.cookies.get(cookie_name(request)):
        tokens.close_session(store.db, secret)
    response.delete_cookie(cookie_name(request), path=PREFIX, httponly=True, samesite="strict")


@router.post("/tokens", status_code=201)
def create_token(body: NewToken, actor: Admin, store: StoreDep) -> CreatedToken:
    """Make a token."""
    identity = Identity(**body.model_dump())
    return store.db.transaction(lambda tx: tokens.issue(tx, identity, actor.name))


@router.get("/tokens")
def list_tokens(_: Admin, store: StoreDep, page: Page, revoked: bool = False) -> Paged[Token]:
    """List the live tokens; with `revoked`, also those that have ended."""
    return page.cut(tokens.list_tokens(store.db, revoked=revoked)[page.offset :])


@router.delete("/tokens/{token:path}", status_code=204)
def revoke_token(
    token: Annotated[str, Path(description="Its name or id.")],
    actor: Admin,
    store: StoreDep,
    settings: SettingsDep,
) -> None:
    """Revoke a token, and end its sessions."""
    tokens.revoke_token(
        store.db, token, actor.name, settings.admin_token.get_secret_value().strip()
    )


async def _person(request: Request) -> Me:
    me = holder_of(request).me
    if not me.person:
        raise Forbidden(
            f"Only people who use single sign-on have tokens of their own, and {me.name!r} is a "
            "token that an admin made. Managing those needs the role admin."
        )
    return me


Myself = Annotated[Me, Depends(_person)]


@router.get("/me")
async def whoami(request: Request) -> Me:
    """Say who is asking, with which role and team, and until when."""
    return holder_of(request).me


@router.post("/me/tokens", status_code=201)
def create_own_token(
    request: Request, body: NewPersonalToken, me: Myself, store: StoreDep
) -> CreatedToken:
    """Make an expiring token that acts as you. This needs a session from single sign-on."""
    if me.token is not None:  # Or a token could renew itself for ever.
        raise Forbidden("A token cannot make another. Use single sign-on, and then open Tokens.")
    return people.create_token(store.db, me.name, body, request.app.state.provider.settings)


@router.get("/me/tokens")
def list_own_tokens(me: Myself, store: StoreDep, page: Page, revoked: bool = False) -> Paged[Token]:
    """List your live tokens; with `revoked`, also those that have ended."""
    return page.cut(tokens.list_tokens(store.db, revoked=revoked, person=me.name)[page.offset :])


@router.delete("/me/tokens/{token:path}", status_code=204)
def revoke_own_token(
    token: Annotated[str, Path(description="Its name or id.")], me: Myself, store: StoreDep
) -> None:
    """Revoke one of your tokens."""
    people.revoke_token(store.db, me.name, token)


@router.get("/people")
def list_people(_: Admin, store: StoreDep, page: Page) -> Paged[Person]:
    """List everyone who has signed in through the provider."""
    return page.cut(people.list_people(store.db)[page.offset :])


@router.post("/people/{person:path}/revoke")
def revoke_person(person: str, actor: Admin, store: StoreDep) -> Person:
    """End a person's sessions and tokens, and refuse their sign-ins."""
    return people.revoke(store.db, person, actor.name)


@router.delete("/people/{person:path}", status_code=204)
def reset_person(person: str, actor: Admin, store: StoreDep) -> None:
    """Forget a person: their sessions and tokens end, and their next sign-in starts afresh."""
    people.reset(store.db, person, actor.name)
