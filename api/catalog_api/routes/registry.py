"""Models, their versions and aliases, and the history of changes to them."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import StrictInt

from catalog.errors import InvalidInput
from catalog.protocol.registry import (
    Action,
    Alias,
    Event,
    Label,
    Lineage,
    Model,
    ModelChanges,
    Request,
    Status,
    Version,
    VersionChanges,
)
from catalog.registry import aliases, deletion, lineage, models, versions
from catalog.registry.history import EventFilter, list_events
from catalog.registry.lookup import no_model
from catalog.registry.models import ModelFilter, Sort
from catalog.storage.store import Store
from catalog_api.conditions import Conditions, with_etag
from catalog_api.deps import (
    KnownFilters,
    Page,
    Reader,
    Size,
    StoreDep,
    Submitter,
    UpkeepDep,
    VersionPath,
)
from catalog_api.paging import Count, Integer, Paged, Paging

router = APIRouter(tags=["registry"])

TIME_HELP = (
    "A month (`2026-03`), a day (`2026-03-15`) or an ISO 8601 time. UTC unless it has an offset."
)
Time = Annotated[str | None, Query(description=TIME_HELP)]
TICK = timedelta(microseconds=1)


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
    rows = models.list_models(store.db, reader, wanted, sort, desc, after, page.limit + 1)
    found = page.cut(rows, lambda row: row[1])
    return Paged(items=[model for model, _ in found.items], next=found.next)


@router.get("/models/{name}")
def get_model(name: str, reader: Reader, store: StoreDep, response: Response) -> Model:
    """Give one model."""
    return with_etag(response, models.get_model(store.db, name, reader))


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
    model = store.db.transaction(
        lambda tx: models.change_model(tx, name, actor, changes, conditions.check)
    )
    return with_etag(response, model)


@router.delete("/models/{name}", status_code=204)
def delete_model(
    name: str, actor: Submitter, store: StoreDep, upkeep: UpkeepDep, conditions: Conditions
) -> None:
    """Delete a model with its versions and aliases. Its history stays."""
    graphs = store.db.transaction(
        lambda tx: deletion.delete_model(tx, name, actor, conditions.check)
    )
    upkeep.release(graphs)


@router.get("/models/{name}/versions")
def list_versions(
    name: str,
    store: StoreDep,
    page: Page,
    status: Status | None = None,
    archived: Annotated[bool, Query(description="Include archived versions.")] = False,
) -> Paged[Version]:
    """List a model's versions, the newest first."""
    before = page.after(Count)
    rows = versions.list_versions(store.db, name, status, archived, before, page.limit + 1)
    return page.cut(rows, lambda version: version.number)


@router.get("/models/{name}/versions/{version}")
def get_version(name: str, version: VersionPath, store: StoreDep, response: Response) -> Version:
    """Give one version, ready or not."""
    return with_etag(response, versions.get_version(store.db, name, version))


@router.get("/models/{name}/versions/{version}/lineage")
def get_lineage(name: str, version: VersionPath, store: StoreDep, page: Page) -> Lineage:
    """List a version's ancestors, and its children as `items`."""
    number = versions.get_version(store.db, name, version).number
    children = lineage.children(store.db, name, number, page.offset, page.limit + 1)
    ancestors = lineage.ancestors(store.db, name, number)
    return Lineage(model=name, version=number, ancestors=ancestors, **dict(page.cut(children)))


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
    changed = store.db.transaction(
        lambda tx: versions.change_version(tx, name, version, actor, changes, conditions.check)
    )
    return with_etag(response, changed)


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
    graphs = store.db.transaction(
        lambda tx: deletion.delete_version(tx, name, version, actor, conditions.check)
    )
    upkeep.release(graphs)


class AliasTarget(Request):
    version: StrictInt | Label
    """A number, `latest` or another alias. The alias keeps the number that this means now."""


@router.get("/aliases", dependencies=[KnownFilters])
def list_aliases(store: StoreDep, page: Page, model: str | None = None) -> Paged[Alias]:
    """List the aliases of every model, or of one."""
    rows = aliases.list_aliases(store.db, model, page.after(tuple[str, str]), page.limit + 1)
    return page.cut(rows, lambda found: (found.model, found.alias))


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
    return store.db.transaction(
        lambda tx: aliases.set_alias(tx, name, alias, body.version, actor, conditions.check)
    )


@router.get("/models/{name}/aliases/{alias}")
def get_alias(
    name: str,
    alias: str,
    store: StoreDep,
    response: Response,
    at: Time = None,
) -> Alias:
    """Say where an alias points, or where it pointed at the end of `at`."""
    moment = period(at)[1] - TICK if at else None
    return with_etag(response, aliases.get_alias(store.db, name, alias, moment))


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
def remove_alias(
    name: str, alias: str, actor: Submitter, store: StoreDep, conditions: Conditions
) -> None:
    """Remove an alias."""
    store.db.transaction(lambda tx: aliases.remove_alias(tx, name, alias, actor, conditions.check))


def period(text: str) -> tuple[datetime, datetime]:
    """Return the first moment that `text` covers, and the first after it.

    "2026-03" gives the midnights that start 1 March and 1 April, in UTC. An instant lasts one TICK.
    """
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            start = datetime.fromisoformat(f"{text}-01").replace(tzinfo=UTC)
            return start, (start + timedelta(days=31)).replace(day=1)
        # The "+" of an offset arrives as a space when nobody escaped it.
        start = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
        start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
        return start, start + (timedelta(days=1) if len(text) <= len("2026-03-15") else TICK)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{text[:80]!r} is not a time. Write 2026-03, 2026-03-15 or 2026-03-15T12:00:00Z."
        ) from None


async def _filter(
    version: Annotated[int | None, Query(ge=1, le=2**63 - 1)] = None,
    alias: str | None = None,
    action: Action | None = None,
    actor: str | None = None,
    since: Time = None,
    until: Time = None,
) -> EventFilter:
    return EventFilter(
        version=version,
        alias=alias,
        action=action,
        actor=actor,
        since=period(since)[0] if since else None,
        until=period(until)[1] if until else None,
    )


Wanted = Annotated[EventFilter, Depends(_filter)]


@router.get("/history")
def list_history(wanted: Wanted, reader: Reader, store: StoreDep, page: Page) -> Paged[Event]:
    """List changes to the whole catalog, the newest first. Admins also see those to access."""
    return _events(store, replace(wanted, is_admin=reader.role == "admin"), page)


@router.get("/models/{name}/history")
def list_model_history(name: str, wanted: Wanted, store: StoreDep, page: Page) -> Paged[Event]:
    """List changes to one model, the newest first, also after it has been deleted."""
    events = _events(store, replace(wanted, model=name), page)
    if not events.items and not list_events(store.db, EventFilter(model=name), None, 1):
        raise no_model(store.db, name)
    return events


def _events(store: Store, wanted: EventFilter, page: Paging) -> Paged[Event]:
    rows = list_events(store.db, wanted, page.after(str), page.limit + 1)
    return page.cut(rows, lambda event: event.id)
