"""Tokens, for admins."""

from typing import Annotated

from fastapi import APIRouter, Path

from catalog.protocol.access import CreatedToken
from catalog.protocol.registry import AccessRole, Identity, Label, Request, Token
from catalog.registry import tokens
from catalog_api.deps import Admin, Page, SettingsDep, StoreDep
from catalog_api.paging import Paged

router = APIRouter(tags=["access"])


class NewToken(Request):
    name: Label
    """Who uses it, as the history will show. No two live tokens share a name."""
    role: AccessRole = "reader"
    team: Label | None = None


@router.post("/tokens", status_code=201)
def create_token(body: NewToken, actor: Admin, store: StoreDep) -> CreatedToken:
    """Make a token."""
    identity = Identity(**body.model_dump())
    return store.db.transaction(lambda tx: tokens.issue(tx, identity, actor.name))


@router.get("/tokens")
def list_tokens(_: Admin, store: StoreDep, page: Page, revoked: bool = False) -> Paged[Token]:
    """List the live tokens; with `revoked`, also those that have ended."""
    items, cursor = page.slice(tokens.list_tokens(store.db, revoked=revoked))
    return Paged(items=items, next=cursor)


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
