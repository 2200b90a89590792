"""Who changed what, and when. Events outlive the models and versions that they are about."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from catalog.protocol.registry import Action, Event
from catalog.registry.deliveries import ENQUEUE
from catalog.storage.database import Reads, Record, Transaction

# The database's clock, read while the model is locked, orders a model's events across hosts.
_STAMP = """
WITH datetime.realtime() AS at
WITH at, toString(at.epochSeconds) + right('000000000' + toString(at.nanosecond), 9)
    + '-' + $suffix AS id
"""
_STORE = "CREATE (event:Event {id: id, at: at}) SET event += $properties WITH at, id"
# Readers see what happened to models. Changes to access are for admins.
_ABOUT_MODELS = "event.model IS NOT NULL"


@dataclass(frozen=True)
class EventFilter:
    model: str | None = None
    version: int | None = None
    alias: str | None = None
    action: Action | None = None
    actor: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    is_admin: bool = False


def record(
    tx: Transaction,
    action: Action,
    actor: str,
    *,
    changes: Mapping[str, tuple[Any, Any]] | None = None,
    **about: str | int | None,
) -> None:
    """Add an event, and a delivery for each webhook that wants it.

    `about` names a model, version, alias or person. `changes` holds (before, after).
    """
    described = {key: {"before": a, "after": b} for key, (a, b) in (changes or {}).items()}
    properties = {"action": action, "actor": actor, "changes": json.dumps(described), **about}
    tx.run(f"{_STAMP} {_STORE} {ENQUEUE}", properties=properties, suffix=uuid.uuid4().hex[:8])


def announce(tx: Transaction, action: Action, actor: str, **about: str | int) -> None:
    """Tell webhooks of something that the history does not list apart."""
    properties = {"action": action, "actor": actor, "changes": "{}", **about}
    tx.run(f"{_STAMP} {ENQUEUE}", properties=properties, suffix=uuid.uuid4().hex[:8])


def list_events(db: Reads, wanted: EventFilter, before: str | None, limit: int) -> list[Event]:
    """Return events, the newest first. Ids sort by time, so `before` is a place to go on from."""
    given = {key: value for key, value in vars(wanted).items() if value is not None}
    conditions = [
        "event.id < $before",
        *(f"event.{key} = ${key}" for key in _EXACT if key in given),
        *(condition for key, condition in _PERIOD.items() if key in given),
        *(() if wanted.is_admin else (_ABOUT_MODELS,)),
    ]
    rows = db.read(
        f"MATCH (event:Event) WHERE {' AND '.join(conditions)} "
        "WITH event ORDER BY event.id DESC LIMIT $limit "
        "RETURN event {.*, at: toString(event.at)} AS event",
        before=before or "~",
        limit=limit,
        **given,
    )
    return [_event(row["event"]) for row in rows]


_EXACT = ("model", "version", "alias", "action", "actor")
_PERIOD = {"since": "event.at >= $since", "until": "event.at < $until"}


def _event(properties: Record) -> Event:
    return Event.model_validate({**properties, "changes": json.loads(properties["changes"])})
