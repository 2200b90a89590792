"""The queue of webhook deliveries, which is in Neo4j.

A delivery is created in the transaction of the change that it tells of, so neither exists without
the other. A sender claims one by moving `due_at` ahead: if the sender dies, it comes due again.
"""

import time
import uuid

from catalog.errors import NotFound
from catalog.protocol.access import Delivery, DeliveryStatus
from catalog.storage.database import Database, Reads, Record

_BATCH = 1000

# Follows a clause that binds the event's `id` and `at`. Ids sort by time, as events' do.
ENQUEUE = """
MATCH (hook:Webhook) WHERE hook.events = [] OR $properties.action IN hook.events
CREATE (d:Delivery {
    id: 'msg_' + id + '-' + hook.id, webhook: hook.id, event: id, status: 'pending', attempts: 0,
    created_at: at, due_at: at
})
SET d += $properties
"""
_COLUMNS = """
RETURN d {
    .*, created_at: toString(d.created_at), attempted_at: toString(d.attempted_at),
    due_at: toString(d.due_at)
} AS delivery
"""
_CREATE_TEST = f"""
CREATE (d:Delivery {{
    id: $id, webhook: $webhook, action: 'test', actor: $actor, changes: '{{}}', status: 'pending',
    attempts: 1, created_at: datetime(), attempted_at: datetime(),
    due_at: datetime() + duration({{seconds: $seconds}})
}})
{_COLUMNS}
"""
# Whether `hook` may be sent to: it is not paused, and its receiver is not being given a rest.
_IS_OPEN = "hook.paused IS NULL AND coalesce(hook.waits_until <= datetime(), true)"
_DUE = f"""
MATCH (d:Delivery) WHERE d.due_at <= datetime()
WITH DISTINCT d.webhook AS id
OPTIONAL MATCH (hook:Webhook {{id: id}})
WITH id, hook WHERE {_IS_OPEN}
RETURN id
"""
_HOLD = """
MATCH (hook:Webhook {id: $webhook})
SET hook.waits_until = datetime() + duration({seconds: $seconds})
"""
# The condition is tested again under the lock, since another process may have come first.
_CLAIM = f"""
MATCH (hook:Webhook {{id: $webhook}}) WHERE {_IS_OPEN}
MATCH (d:Delivery) WHERE d.due_at <= datetime() AND d.webhook = $webhook
WITH d ORDER BY d.id LIMIT 1
SET d.locked = true
WITH d WHERE d.due_at <= datetime()
SET d.due_at = datetime() + duration({{seconds: $seconds}}), d.attempts = d.attempts + 1,
    d.attempted_at = datetime()
{_COLUMNS}
"""
_FINISH = f"""
MATCH (d:Delivery {{id: $id}})
SET d.locked = true
WITH d WHERE d.status <> 'delivered'
SET d.status = $status, d.response_status = $response_status, d.error = $error,
    d.answered_at = datetime(),
    d.due_at = CASE WHEN $pause IS NOT NULL THEN datetime() + duration({{seconds: $pause}}) END
{_COLUMNS}
"""
_RETRY = f"""
MATCH (d:Delivery {{id: $id, webhook: $webhook}}), (hook:Webhook {{id: $webhook}})
SET d.status = 'pending', d.due_at = datetime(), hook.waits_until = null
{_COLUMNS}
"""
_LIST = f"""
MATCH (d:Delivery {{webhook: $webhook}})
WHERE d.id < $before AND ($status IS NULL OR d.status = $status)
WITH d ORDER BY d.id DESC LIMIT $limit
{_COLUMNS}
"""


def webhooks_due(db: Reads) -> list[str]:
    return [row["id"] for row in db.read(_DUE)]


def hold(db: Database, webhook: str, seconds: float) -> None:
    """Send nothing to a webhook for `seconds`."""
    db.write(_HOLD, webhook=webhook, seconds=float(seconds))


def claim(db: Database, webhook: str, seconds: float) -> Record | None:
    """Take a webhook's oldest due delivery away from other senders for `seconds`."""
    rows = db.write(_CLAIM, webhook=webhook, seconds=seconds)
    return next((row["delivery"] for row in rows), None)


def claim_test(db: Database, webhook: str, actor: str, seconds: float) -> Record:
    """Create a test delivery that is claimed already."""
    key = f"msg_{time.time_ns()}-{uuid.uuid4().hex[:8]}-{webhook}"
    rows = db.write(_CREATE_TEST, id=key, webhook=webhook, actor=actor, seconds=seconds)
    return dict(rows[0]["delivery"])


def keep_body(db: Database, delivery_id: str, body: str) -> None:
    db.write("MATCH (d:Delivery {id: $id}) SET d.body = $body", id=delivery_id, body=body)


def finish(
    db: Database,
    delivery_id: str,
    response_status: int | None,
    error: str | None,
    pause: float | None,
) -> Delivery | None:
    """Record an attempt. One that failed is made again after `pause`, or with None never."""
    status = "delivered" if error is None else "failed" if pause is None else "pending"
    outcome = {"status": status, "response_status": response_status, "error": error}
    rows = db.write(_FINISH, id=delivery_id, pause=pause if error else None, **outcome)
    return next((Delivery.model_validate(row["delivery"]) for row in rows), None)


def retry(db: Database, webhook: str, delivery_id: str) -> Delivery:
    """Make a delivery due now, whatever became of it."""
    for row in db.write(_RETRY, webhook=webhook, id=delivery_id):
        return Delivery.model_validate(row["delivery"])
    raise NotFound(
        f"There is no delivery {delivery_id[:80]!r} for this webhook. `catalog webhook deliveries` "
        "lists them."
    )


def list_deliveries(
    db: Reads, webhook: str, status: DeliveryStatus | None, before: str | None, limit: int
) -> list[Delivery]:
    """Return a webhook's deliveries, the newest first."""
    rows = db.read(_LIST, webhook=webhook, status=status, before=before or "~", limit=limit)
    return [Delivery.model_validate(row["delivery"]) for row in rows]


def delete_all(db: Database, webhook: str) -> None:
    _delete(db, "d.webhook = $value", webhook)


def delete_old(db: Database, days: float) -> None:
    """Delete those that ended `days` ago, or have waited as long for a paused webhook."""
    long_ago = "datetime() - duration({days: $value})"
    is_paused = "EXISTS { (hook:Webhook {id: d.webhook}) WHERE hook.paused IS NOT NULL }"
    _delete(db, f"d.due_at IS NULL AND d.attempted_at < {long_ago}", days)
    _delete(db, f"d.due_at < {long_ago} AND {is_paused}", days)


def _delete(db: Database, condition: str, value: str | float) -> None:
    query = f"MATCH (d:Delivery) WHERE {condition} WITH d LIMIT $most DELETE d RETURN count(*) AS n"
    while db.write(query, value=value, most=_BATCH)[0]["n"] == _BATCH:
        pass
