"""The body of a delivery, as JSON for a program or as text for Slack."""

import html
import json
import logging
import textwrap
from typing import Any
from urllib.parse import urlencode

from catalog.errors import Busy, CatalogError, Unavailable
from catalog.graph.formatting import counted
from catalog.names import parse_reference
from catalog.projection.from_document import diff_summary
from catalog.projection.pool import DocumentPool
from catalog.protocol.access import Delivery, WebhookFormat
from catalog.registry.lookup import resolve
from catalog.storage.database import Record
from catalog.storage.store import Store

logger = logging.getLogger(__name__)

_FIELDS = ("action", "actor", "model", "version", "alias", "person")
_LONGEST_VALUE = 200
# What a new version is compared with: the ready version before it, or else its parent.
_BASELINE = """
MATCH (v:Version {model: $model, number: $version})
RETURN v.job IS NULL AS is_published, coalesce(COLLECT {
    MATCH (:Model {name: $model})-[:HAS_VERSION]->(earlier {status: 'ready'})
    WHERE earlier.number < $version
    RETURN earlier.model + ':' + earlier.number ORDER BY earlier.number DESC LIMIT 1
}[0], v.parent) AS baseline
"""


def render(
    store: Store,
    pool: DocumentPool,
    delivery: Record,
    format: WebhookFormat,
    public_url: str,
    max_lines: int,
) -> str:
    data = {"id": delivery.get("event"), **{field: delivery.get(field) for field in _FIELDS}}
    data |= {"changes": json.loads(delivery["changes"]), "diff": None, "diff_error": None}
    try:
        data["diff"] = _diff(store, pool, data, max_lines)
    except (Unavailable, Busy):  # The delivery is tried again.
        raise
    except Exception as error:  # The event itself must still arrive.
        is_known = isinstance(error, CatalogError)
        logger.warning("no diff for a webhook", extra={"reason": str(error)}, exc_info=not is_known)
        data["diff_error"] = str(error) if is_known else "The server hit a bug. See its log."
    data["url"] = _link(public_url, data)
    if format == "slack":
        # Slack reads <...> as a link or a mention, and takes these three escapes.
        return json.dumps({"text": html.escape(_text(data), quote=False), "mrkdwn": False})
    timestamp = Delivery.model_validate(delivery).model_dump(mode="json")["created_at"]
    return json.dumps({"type": data["action"], "timestamp": timestamp, "data": data})


def _diff(store: Store, pool: DocumentPool, data: Record, max_lines: int) -> Record | None:
    before = _baseline(store, data)
    if before is None:
        return None
    after = f"{data['model']}:{data['version']}"
    graphs = [resolve(store.db, *parse_reference(side)).graph for side in (before, after)]
    return {"before": before, "after": after, **pool.run(diff_summary, graphs, max_lines)}


def _baseline(store: Store, data: Record) -> str | None:
    action = data["action"]
    if action == "alias-set":
        previous = data["changes"]["version"]["before"]
        return previous and f"{data['model']}:{previous}"
    if action not in ("version-added", "version-ready"):
        return None
    for row in store.db.read(_BASELINE, model=data["model"], version=data["version"]):
        return row["baseline"] if row["is_published"] or action == "version-ready" else None
    raise CatalogError(f"{data['model']}:{data['version']} has since been deleted.")


def _link(public_url: str, data: Record) -> str | None:
    if not (public_url and data["model"]):
        return None
    if diff := data["diff"]:
        return f"{public_url}/compare?{urlencode({'a': diff['before'], 'b': diff['after']})}"
    return f"{public_url}/models/{data['model']}?tab=history"


def _text(data: Record) -> str:
    if data["action"] == "test":
        return f"A test from torch-catalog, sent by {data['actor']}."
    subject = data["model"] or data["person"] or "torch-catalog"
    if data["alias"] or data["version"]:
        subject += f"@{data['alias']}" if data["alias"] else f":{data['version']}"
    lines = [f"{subject}: {data['action'].replace('-', ' ')} by {data['actor']}"]
    lines += [
        f"{field}: {_value(change['before'])} → {_value(change['after'])}"
        for field, change in data["changes"].items()
    ]
    # A published version's diff follows at once, with version-ready.
    if (diff := data["diff"]) and data["action"] != "version-added":
        lines += [f"Compared with {diff['before']}:", *diff["summary"]]
        if diff["lines_left_out"]:
            lines.append(f"… and {counted(diff['lines_left_out'], 'more line')}")
        if diff["blind_spots"]:
            lines.append(f"{counted(diff['blind_spots'], 'blind spot')}: changes may be missing.")
    if data["diff_error"]:
        lines.append(f"No diff: {data['diff_error']}")
    return "\n".join([*lines, data["url"]] if data["url"] else lines)


def _value(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    if value is None or not text:
        return "none"
    return textwrap.shorten(text, _LONGEST_VALUE, placeholder=" …")
