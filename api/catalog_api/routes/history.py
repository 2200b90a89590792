"""Who changed what."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from catalog.protocol.registry import Action, Event
from catalog.registry.history import EventFilter, list_events
from catalog.registry.lookup import no_model
from catalog.storage.store import Store
from catalog_api import times
from catalog_api.deps import Page, Reader, StoreDep
from catalog_api.paging import Paged, Paging

router = APIRouter(tags=["registry"])

Time = Annotated[str | None, Query(description=times.HELP)]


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
        since=times.period(since)[0] if since else None,
        until=times.period(until)[1] if until else None,
    )


Wanted = Annotated[EventFilter, Depends(_filter)]


@router.get("/history")
def list_history(wanted: Wanted, reader: Reader, store: StoreDep, page: Page) -> Paged[Event]:
    """List changes to the whole catalog, the newest first. Admins also see those to access."""
    return _page(store, replace(wanted, is_admin=reader.role == "admin"), page)


@router.get("/models/{name}/history")
def list_model_history(name: str, wanted: Wanted, store: StoreDep, page: Page) -> Paged[Event]:
    """List changes to one model, the newest first, also after it has been deleted."""
    events = _page(store, replace(wanted, model=name), page)
    if not events.items and not list_events(store.db, EventFilter(model=name), None, 1):
        raise no_model(store.db, name)
    return events


def _page(store: Store, wanted: EventFilter, page: Paging) -> Paged[Event]:
    rows = list_events(store.db, wanted, page.after(str), page.limit + 1)
    items, cursor = page.cut(rows, lambda event: event.id)
    return Paged(items=items, next=cursor)
