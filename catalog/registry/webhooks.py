"""Webhooks. Any reader can query Neo4j, so each one's address and secret are in a file."""

import base64
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from catalog.errors import CatalogError, Conflict, Damaged, NotFound
from catalog.protocol.access import CreatedWebhook, NewWebhook, Webhook
from catalog.registry import deliveries, history
from catalog.storage.database import Reads, Record, Transaction
from catalog.storage.store import Store

_CREATE = "CREATE (hook:Webhook {created_at: datetime()}) SET hook += $properties"
_LIST = """
MATCH (hook:Webhook)
WITH hook ORDER BY hook.created_at, hook.id
RETURN hook {
    .*, created_at: toString(hook.created_at),
    pending: COUNT { (:Delivery {webhook: hook.id, status: 'pending'}) },
    failed: COUNT { (:Delivery {webhook: hook.id, status: 'failed'}) }
} AS hook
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
    return CreatedWebhook(**hook, url=url, secret=secret, pending=0, failed=0)


def list_webhooks(store: Store) -> list[Webhook]:
    def shown(hook: Record) -> Webhook:
        try:
            return Webhook(**hook, url=_without_credentials(endpoint(store, hook).url))
        except (NotFound, Damaged):  # It must still be listed, so that it can be deleted.
            return Webhook(**hook, url=None)

    return [shown(row["hook"]) for row in store.db.read(_LIST)]


def find(db: Reads, webhook_id: str) -> Record:
    query = "MATCH (hook:Webhook {id: $id}) RETURN hook {.*, created_at: toString(hook.created_at)}"
    for row in db.read(query, id=webhook_id):
        return dict(row["hook"])
    raise NotFound(f"There is no webhook {webhook_id[:80]!r}. `catalog webhook list` shows them.")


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
        store.secrets.delete(digest)
        deliveries.delete_all(store.db, webhook_id)


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
