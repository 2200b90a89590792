"""Aliases."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import StrictInt

from catalog.errors import NotFound
from catalog.names import check_alias
from catalog.protocol.registry import Alias, Label, Request
from catalog.registry import aliases
from catalog.registry.lookup import lock_model
from catalog.storage.database import Transaction
from catalog_api import times
from catalog_api.conditions import Conditions, Preconditions, with_etag
from catalog_api.deps import KnownFilters, Page, StoreDep, Submitter
from catalog_api.paging import Paged

router = APIRouter(tags=["registry"])


class AliasTarget(Request):
    version: StrictInt | Label
    """A number, `latest` or another alias. The alias keeps the number that this means now."""


@router.get("/aliases", dependencies=[KnownFilters])
def list_aliases(store: StoreDep, page: Page, model: str | None = None) -> Paged[Alias]:
    """List the aliases of every model, or of one."""
    rows = aliases.list_aliases(store.db, model, page.after(tuple[str, str]), page.limit + 1)
    items, cursor = page.cut(rows, lambda found: (found.model, found.alias))
    return Paged(items=items, next=cursor)


@router.put("/models/{name}/aliases/{alias}")
def set_alias(
    name: str,
    alias: str,
    body: AliasTarget,
    actor: Submitter,
    store: StoreDep,
    conditions: Conditions,
) -> Alias:
    """Point an alias at a ready version."""

    def point(tx: Transaction) -> Alias:
        _check(tx, name, alias, conditions)
        return aliases.set_alias(tx, name, alias, body.version, actor)

    return store.db.transaction(point)


@router.get("/models/{name}/aliases/{alias}")
def get_alias(
    name: str,
    alias: str,
    store: StoreDep,
    response: Response,
    at: Annotated[str | None, Query(description=times.HELP)] = None,
) -> Alias:
    """Say where an alias points, or where it pointed at the end of `at`."""
    moment = times.period(at)[1] - times.TICK if at else None
    return with_etag(response, aliases.get_alias(store.db, name, alias, moment))


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
def remove_alias(
    name: str, alias: str, actor: Submitter, store: StoreDep, conditions: Conditions
) -> None:
    """Remove an alias."""

    def remove(tx: Transaction) -> None:
        _check(tx, name, alias, conditions)
        aliases.remove_alias(tx, name, alias, actor)

    store.db.transaction(remove)


def _check(tx: Transaction, name: str, alias: str, conditions: Preconditions) -> None:
    check_alias(alias)
    lock_model(tx, name)
    try:
        current = aliases.get_alias(tx, name, alias, None)
    except NotFound:
        current = None
    conditions.check(current)
