"""Versions."""

from typing import Annotated

from fastapi import APIRouter, Query

from catalog.protocol.registry import Status, Version, VersionChanges
from catalog.registry import deletion, versions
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
def get_version(name: str, version: VersionPath, store: StoreDep) -> Version:
    """Give one version, ready or not."""
    return versions.get_version(store.db, name, version)


@router.patch("/models/{name}/versions/{version}")
def change_version(
    name: str, version: VersionPath, changes: VersionChanges, actor: Submitter, store: StoreDep
) -> Version:
    """Change a version's description or tags, or archive it. All else is fixed."""
    return store.db.transaction(
        lambda tx: versions.change_version(tx, name, version, actor, changes)
    )


@router.delete("/models/{name}/versions/{version}", status_code=204)
def delete_version(
    name: str, version: VersionPath, actor: Submitter, store: StoreDep, upkeep: UpkeepDep
) -> None:
    """Delete a version. Its number is never used again."""
    upkeep.release(
        store.db.transaction(lambda tx: deletion.delete_version(tx, name, version, actor))
    )
