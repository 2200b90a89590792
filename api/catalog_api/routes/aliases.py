"""Aliases."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import StrictInt

from catalog.protocol.registry import Alias, Label, Request
from catalog.registry import aliases
from catalog_api import times
from catalog_api.deps import StoreDep, Submitter

router = APIRouter(tags=["registry"])


class AliasTarget(Request):
    version: StrictInt | Label
    """A number, `latest` or another alias. The alias keeps the number that this means now."""


@router.put("/models/{name}/aliases/{alias}")
def set_alias(name: str, alias: str, body: AliasTarget, actor: Submitter, store: StoreDep) -> Alias:
    """Point an alias at a ready version."""
    return store.db.transaction(lambda tx: aliases.set_alias(tx, name, alias, body.version, actor))


@router.get("/models/{name}/aliases/{alias}")
def get_alias(
    name: str,
    alias: str,
    store: StoreDep,
    at: Annotated[str | None, Query(description=times.HELP)] = None,
) -> Alias:
    """Say where an alias points, or where it pointed at the end of `at`."""
    moment = times.period(at)[1] - times.TICK if at else None
    return aliases.get_alias(store.db, name, alias, moment)


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
def remove_alias(name: str, alias: str, actor: Submitter, store: StoreDep) -> None:
    """Remove an alias."""
    store.db.transaction(lambda tx: aliases.remove_alias(tx, name, alias, actor))
