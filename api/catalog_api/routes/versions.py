"""Versions."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from catalog.protocol.registry import Lineage, Status, Version, VersionChanges
from catalog.registry import deletion, lineage, versions
from catalog.registry.lookup import lock_model
from catalog.storage.database import Transaction
from catalog_api.conditions import Conditions, Preconditions, with_etag
from catalog_api.deps import Page, StoreDep, Submitter, UpkeepDep, VersionPath
from catalog_api.paging import Count, Paged

router = APIRouter(tags=["registry"])


@router.get("/models/{name}/versions")
def list_versions(
    name: str,
    store: StoreDep,
    page: Page,
    status: Status | None = None,
    archived: Annotated[bool, Query(description="Include archived versions.")] = False,
) -> Paged[Version]:
    """List a model's versions, the newest first."""
    rows = versions.list_versions(
        store.db,
        name,
        status=status,
        archived=None if archived else False,
        before=page.after(Count),
        limit=page.limit + 1,
    )
    items, cursor = page.cut(rows, lambda version: version.number)
    return Paged(items=items, next=cursor)


@router.get("/models/{name}/versions/{version}")
def get_version(name: str, version: VersionPath, store: StoreDep, response: Response) -> Version:
    """Give one version, ready or not."""
    return with_etag(response, versions.get_version(store.db, name, version))


@router.get("/models/{name}/versions/{version}/lineage")
def get_lineage(name: str, version: VersionPath, store: StoreDep, page: Page) -> Lineage:
    """List a version's ancestors, and its children as `items`."""
    number = versions.get_version(store.db, name, version).number
    children = lineage.children(store.db, name, number, page.offset, page.limit + 1)
    items, cursor = page.cut_at_offset(children)
    ancestors = lineage.ancestors(store.db, name, number)
    return Lineage(model=name, version=number, ancestors=ancestors, items=items, next=cursor)


@router.patch("/models/{name}/versions/{version}")
def change_version(
    name: str,
    version: VersionPath,
    changes: VersionChanges,
    actor: Submitter,
    store: StoreDep,
    conditions: Conditions,
    response: Response,
) -> Version:
    """Change a version's description or tags, or archive it. All else is fixed."""

    def change(tx: Transaction) -> Version:
        _check(tx, name, version, conditions)
        return versions.change_version(tx, name, version, actor, changes)

    return with_etag(response, store.db.transaction(change))


@router.delete("/models/{name}/versions/{version}", status_code=204)
def delete_version(
    name: str,
    version: VersionPath,
    actor: Submitter,
    store: StoreDep,
    upkeep: UpkeepDep,
    conditions: Conditions,
) -> None:
    """Delete a version. Its number is never used again."""

    def delete(tx: Transaction) -> list[str]:
        _check(tx, name, version, conditions)
        return deletion.delete_version(tx, name, version, actor)

    upkeep.release(store.db.transaction(delete))


def _check(tx: Transaction, name: str, version: str, conditions: Preconditions) -> None:
    lock_model(tx, name)
    conditions.check(versions.get_version(tx, name, version))
