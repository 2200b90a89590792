"""Submits or publishes all that a manifest lists, going on past failures."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from catalog.client.connection import Body, Progress
from catalog.client.queries import Queries
from catalog.client.submissions import Submissions, silent
from catalog.errors import CatalogError


class Batches(Submissions, Queries):
    """Each method returns `items`, one an entry, and how many `failed`.

    An item has `line`, `source`, `model`, `version`, `job`, `status`, `error` and `blind_spots`.
    `defaults` are options for entries that do not give their own.
    """

    def submit_manifest(
        self,
        path: str | os.PathLike[str],
        *,
        wait: bool = True,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **defaults: Any,
    ) -> Body:
        """Submit every model of a YAML manifest, and then wait for each."""
        tell, folder = progress or silent, Path(path).parent
        items = []
        for item, options in self._entries(path, defaults, idempotency_key, tell):
            items.append(item)
            if options is None:
                continue
            with _recording_failure(item, tell):
                options.pop("if_changed", None)
                item |= self._accept(item["source"], options, tell, folder)
                item["status"] = "queued"
        for item in items:
            if wait and item["job"]:
                with _recording_failure(item, tell):
                    item["status"] = self._finish(item, item["source"], timeout, tell)["status"]
                    item["blind_spots"] = self._blind_spots(item)
        return _summary(items)

    def publish_manifest(
        self,
        path: str | os.PathLike[str],
        *,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **defaults: Any,
    ) -> Body:
        """Trace every model of a YAML manifest here, each factory in its own process."""
        tell, folder = progress or silent, Path(path).parent
        items = []
        for item, options in self._entries(path, defaults, idempotency_key, tell):
            items.append(item)
            if options is None:
                continue
            with _recording_failure(item, tell):
                options.pop("queue", None)
                done = self._publish(item["source"], options, tell, folder)
                status = "ready" if done["created"] else "unchanged"
                item |= {"model": done["model"], "version": done["version"], "status": status}
                item["blind_spots"] = self._blind_spots(item)
        return _summary(items)

    def _blind_spots(self, item: Body) -> Any:
        return self.tree(f"{item['model']}:{item['version']}", depth=0)["blind_spots"]

    def _entries(
        self,
        path: str | os.PathLike[str],
        defaults: Mapping[str, Any],
        key: str | None,
        progress: Progress,
    ) -> Iterator[tuple[Body, dict[str, Any] | None]]:
        """Yield each entry's item, and its options if it could be read."""
        from catalog.client.manifest import read_manifest, with_defaults

        entries = read_manifest(Path(path))
        self._connection.check()  # One message for a bad token, and not one for every model.
        given = {name: value for name, value in defaults.items() if value is not None}
        for number, entry in enumerate(entries, 1):
            options = with_defaults(entry.options, given)
            options["idempotency_key"] = key and f"{key}-{number}"
            item = {
                "line": entry.line,
                "source": options.pop("source", None),
                "model": options.get("name"),
                "version": None,
                "job": None,
                "status": "failed",
                "error": entry.error,
                "blind_spots": [],
            }
            progress(f"[{number}/{len(entries)}] {item['source'] or entry.error}")
            yield item, None if entry.error else options


@contextmanager
def _recording_failure(item: Body, progress: Progress) -> Iterator[None]:
    try:
        yield
    except (CatalogError, OSError) as error:
        item |= {"status": "failed", "error": str(error)}
        progress(f"{item['source']} failed. Going on with the others.")


def _summary(items: list[Body]) -> Body:
    return {"items": items, "failed": sum(item["status"] == "failed" for item in items)}
