"""Webhooks. Any reader can query Neo4j, so each one's address and secret are in a file."""

import base64
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from catalog.errors import CatalogError, Conflict, Damaged, NotFound
from catalog.protocol.access import CreatedWebhook, Delivery, NewWebhook, Webhook, WebhookState
from catalog.protocol.registry import Action
from catalog.registry import deliveries, history
from catalog.storage.database import Database, Reads, Record, Transaction
from catalog.storage.store import Store

_CREATE = "CREATE (hook:Webhook {created_at: datetime()}) SET hook += $properties"
_LIST = """
MATCH (hook:Webhook) WHERE $id IS NULL OR hook.id = $id
WITH hook ORDER BY hook.created_at, hook.id
RETURN hook {
    .*, created_at: toString(hook.created_at),
    waits_until: CASE WHEN hook.waits_until > datetime() THEN toString(hook.waits_until) END,
    pending: COUNT { (:Delivery {webhook: hook.id, status: 'pending'}) },
    failed: COUNT { (:Delivery {webhook: hook.id, status: 'failed'}) },
    last_attempt: COLLECT {
        MATCH (d:Delivery {webhook: hook.id}) WHERE d.error IS NOT NULL OR d.status = 'delivered'
        WITH d.error AS error, coalesce(d.answered_at, d.attempted_at) AS at
        RETURN {error: error, at: toString(at)} ORDER BY at DESC LIMIT 1
    }[0]
} AS hook
"""
_SET_PAUSED = """
MATCH (hook:Webhook {id: $id})
SET hook.waits_until = null
WITH hook WHERE (hook.paused IS NULL) <> ($reason IS NULL)
SET hook.paused = $reason
RETURN hook.id
"""


class Endpoint(msgspec.Struct):
    """The contents of a webhook's file."""

    url: str
    secret: str
    format: int = 1


def create(store: Store, wanted: NewWebhook, actor: str, limit: int) -> CreatedWebhook:
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    digest = store.secrets.put(msgspec.json.encode(Endpoint(wanted.url, secret)))
    public = {
        "id": secrets.token_hex(8),
        "events": sorted(set(wanted.events)),
        "format": wanted.format,
    }

    def add(tx: Transaction) -> Record:
        if tx.read("RETURN COUNT { (:Webhook) } AS count")[0]["count"] >= limit:
            raise Conflict(f"There are {limit} webhooks. Delete one or raise CATALOG_MAX_WEBHOOKS.")
        # Recorded first, so that a webhook is not told of its own creation.
        changes = {field: (None, value) for field, value in public.items()}
        history.record(tx, "webhook-created", actor, changes=changes)
        tx.run(_CREATE, properties={**public, "secret_file": digest, "created_by": actor})
        return find(tx, str(public["id"]))

    try:
        hook = store.db.transaction(add)
    except Conflict:
        store.secrets.delete(digest)
        raise
    url = _without_credentials(wanted.url)
    return CreatedWebhook(**hook, url=url, secret=secret, state="untried", pending=0, failed=0)


def list_webhooks(store: Store) -> list[Webhook]:
    return [_described(store, row["hook"]) for row in store.db.read(_LIST, id=None)]


def describe(store: Store, webhook_id: str) -> Webhook:
    for row in store.db.read(_LIST, id=webhook_id):
        return _described(store, row["hook"])
    raise _not_found(webhook_id)


def set_paused(db: Database, webhook_id: str, actor: str, reason: str | None) -> None:
    """Pause a webhook for a `reason`, or with None resume it. Meanwhile its deliveries wait."""

    def change(tx: Transaction) -> None:
        if tx.run(_SET_PAUSED, id=webhook_id, reason=reason):
            action: Action = "webhook-paused" if reason else "webhook-resumed"
            history.record(tx, action, actor, changes={"id": (None, webhook_id)})

    db.transaction(change)


def retry_delivery(db: Database, webhook_id: str, delivery_id: str) -> Delivery:
    if reason := find(db, webhook_id).get("paused"):
        raise Conflict(
            f"This webhook is paused. {reason} Run `catalog webhook resume {webhook_id}` first."
        )
    return deliveries.retry(db, webhook_id, delivery_id)


def find(db: Reads, webhook_id: str) -> Record:
    query = "MATCH (hook:Webhook {id: $id}) RETURN hook {.*, created_at: toString(hook.created_at)}"
    for row in db.read(query, id=webhook_id):
        return dict(row["hook"])
    raise _not_found(webhook_id)


def endpoint(store: Store, hook: Record) -> Endpoint:
    return msgspec.json.decode(store.secrets.get(hook["secret_file"]), type=Endpoint)


def delete(store: Store, webhook_id: str, actor: str) -> None:
    """Remove a webhook with its deliveries, sent or not."""

    def remove(tx: Transaction) -> str:
        hook = find(tx, webhook_id)
        tx.run("MATCH (hook:Webhook {id: $id}) DELETE hook", id=webhook_id)
        history.record(tx, "webhook-deleted", actor, changes={"id": (webhook_id, None)})
        return str(hook["secret_file"])

    digest = store.db.transaction(remove)
    with suppress(CatalogError):  # The deletion itself is committed.
        store.secrets.set_aside(digest)
        deliveries.delete_all(store.db, webhook_id)


def _described(store: Store, hook: Record) -> Webhook:
    try:
        url = _without_credentials(endpoint(store, hook).url)
    except (NotFound, Damaged):  # It must still be listed, so that it can be deleted.
        url = None
    last = hook["last_attempt"] or {}
    reason = hook.get("paused") or last.get("error")
    return Webhook(**hook, url=url, state=_state(hook), reason=reason, attempted_at=last.get("at"))


def _state(hook: Record) -> WebhookState:
    if "paused" in hook:
        return "paused"
    if hook["waits_until"]:
        return "waiting"
    if hook["last_attempt"] is None:
        return "untried"
    return "failing" if hook["last_attempt"]["error"] else "ok"


def _not_found(webhook_id: str) -> NotFound:
    return NotFound(f"There is no webhook {webhook_id[:80]!r}. `catalog webhook list` shows them.")


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
