"""Models."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from catalog.protocol.registry import Identity, Model, ModelChanges
from catalog.registry import access, deletion, models
from catalog.registry.lookup import lock_model
from catalog.registry.models import ModelFilter, Sort
from catalog.storage.database import Transaction
from catalog_api.conditions import Conditions, Preconditions, with_etag
from catalog_api.deps import KnownFilters, Page, Reader, Size, StoreDep, Submitter, UpkeepDep
from catalog_api.paging import Integer, Paged

router = APIRouter(tags=["registry"])


@router.get("/models", dependencies=[KnownFilters])
def list_models(
    store: StoreDep,
    page: Page,
    reader: Reader,
    q: Annotated[str | None, Query(description="Text in the name or description.")] = None,
    tag: Annotated[list[str] | None, Query(description="It has all of these.")] = None,
    owner: str | None = None,
    team: str | None = None,
    min_params: Size = None,
    max_params: Size = None,
    archived: Annotated[bool, Query(description="Include archived models.")] = False,
    sort: Sort = "name",
    desc: bool = False,
) -> Paged[Model]:
    """List models."""
    wanted = ModelFilter(q, tag, owner, team, None if archived else False, min_params, max_params)
    after = page.after(tuple[str, str] if sort == "name" else tuple[Integer, str])
    rows = models.list_models(store.db, wanted, sort, desc, after, page.limit + 1)
    items, cursor = page.cut(rows, lambda row: row[1])
    return Paged(items=[_for(reader, model) for model, _ in items], next=cursor)


@router.get("/models/{name}")
def get_model(name: str, reader: Reader, store: StoreDep, response: Response) -> Model:
    """Give one model."""
    return with_etag(response, _for(reader, models.get_model(store.db, name)))


@router.patch("/models/{name}")
def change_model(
    name: str,
    changes: ModelChanges,
    actor: Submitter,
    store: StoreDep,
    conditions: Conditions,
    response: Response,
) -> Model:
    """Change a model's description, tags, owner or team, or archive it."""

    def change(tx: Transaction) -> Model:
        _check(tx, name, conditions)
        return models.change_model(tx, name, actor, changes)

    return with_etag(response, _for(actor, store.db.transaction(change)))


@router.delete("/models/{name}", status_code=204)
def delete_model(
    name: str, actor: Submitter, store: StoreDep, upkeep: UpkeepDep, conditions: Conditions
) -> None:
    """Delete a model with its versions and aliases. Its history stays."""

    def delete(tx: Transaction) -> list[str]:
        _check(tx, name, conditions)
        return deletion.delete_model(tx, name, actor)

    upkeep.release(store.db.transaction(delete))


def _check(tx: Transaction, name: str, conditions: Preconditions) -> None:
    lock_model(tx, name)
    conditions.check(models.get_model(tx, name))


def _for(caller: Identity, model: Model) -> Model:
    return model.model_copy(update={"can_manage": access.manages(caller, vars(model))})
