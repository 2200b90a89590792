"""Models."""

from typing import Annotated

from fastapi import APIRouter, Query

from catalog.protocol.registry import Model, ModelChanges
from catalog.registry import deletion, models
from catalog.registry.models import ModelFilter, Sort
from catalog_api.deps import KnownFilters, Page, Size, StoreDep, Submitter, UpkeepDep
from catalog_api.paging import Integer, Paged

router = APIRouter(tags=["registry"])


@router.get("/models", dependencies=[KnownFilters])
def list_models(
    store: StoreDep,
    page: Page,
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
    return Paged(items=[model for model, _ in items], next=cursor)


@router.get("/models/{name}")
def get_model(name: str, store: StoreDep) -> Model:
    """Give one model."""
    return models.get_model(store.db, name)


@router.patch("/models/{name}")
def change_model(name: str, changes: ModelChanges, actor: Submitter, store: StoreDep) -> Model:
    """Change a model's description, tags, owner or team, or archive it."""
    return store.db.transaction(lambda tx: models.change_model(tx, name, actor, changes))


@router.delete("/models/{name}", status_code=204)
def delete_model(name: str, actor: Submitter, store: StoreDep, upkeep: UpkeepDep) -> None:
    """Delete a model with its versions and aliases. Its history stays."""
    upkeep.release(store.db.transaction(lambda tx: deletion.delete_model(tx, name, actor)))
