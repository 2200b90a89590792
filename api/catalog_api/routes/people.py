"""Who is asking, a person's own tokens, and the people whom admins manage."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request

from catalog.errors import Forbidden
from catalog.protocol.access import CreatedToken, Me, NewPersonalToken, Person
from catalog.protocol.registry import Token
from catalog.registry import people, tokens
from catalog_api.auth import holder_of
from catalog_api.deps import Admin, Page, StoreDep
from catalog_api.paging import Paged

router = APIRouter(tags=["access"])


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
    return people.create_token(store.db, me.name, body, request.app.state.sso_settings)


@router.get("/me/tokens")
def list_own_tokens(me: Myself, store: StoreDep, page: Page, revoked: bool = False) -> Paged[Token]:
    """List your live tokens; with `revoked`, also those that have ended."""
    items, cursor = page.slice(tokens.list_tokens(store.db, revoked=revoked, person=me.name))
    return Paged(items=items, next=cursor)


@router.delete("/me/tokens/{token:path}", status_code=204)
def revoke_own_token(
    token: Annotated[str, Path(description="Its name or id.")], me: Myself, store: StoreDep
) -> None:
    """Revoke one of your tokens."""
    people.revoke_token(store.db, me.name, token)


@router.get("/people")
def list_people(_: Admin, store: StoreDep, page: Page) -> Paged[Person]:
    """List everyone who has signed in through the provider."""
    items, cursor = page.slice(people.list_people(store.db))
    return Paged(items=items, next=cursor)


@router.post("/people/{person:path}/revoke")
def revoke_person(person: str, actor: Admin, store: StoreDep) -> Person:
    """End a person's sessions and tokens, and refuse their sign-ins."""
    return people.revoke(store.db, person, actor.name)


@router.delete("/people/{person:path}", status_code=204)
def reset_person(person: str, actor: Admin, store: StoreDep) -> None:
    """Forget a person: their sessions and tokens end, and their next sign-in starts afresh."""
    people.reset(store.db, person, actor.name)
