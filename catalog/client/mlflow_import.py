"""One run of `import mlflow`. A version's weights URI is what says that it is already here."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from catalog.client import Client
from catalog.client.connection import Body, Progress
from catalog.client.mlflow_registry import RegisteredModel, RegisteredVersion, catalog_name
from catalog.errors import CatalogError, Conflict, NotFound, Unavailable, unknown
from catalog.names import check_model_name
from catalog.protocol.registry import MAX_TAGS
from catalog.sources.mlflow_store import OtherFlavor, model_uri

STATUSES = ("added", "unchanged", "skipped", "failed")


class Import:
    def __init__(self, client: Client, options: Body, progress: Progress) -> None:
        self._client = client
        self._options, self._progress = options, progress
        self._items: list[Body] = []
        self._aliases: list[Body] = []

    def run(
        self, models: list[RegisteredModel], rename: Mapping[str, str], timeout: float | None
    ) -> Body:
        known = [model.name for model in models]
        for name in rename.keys() - known:
            raise unknown("MLflow model", name, known)
        names = {name: check_model_name(rename.get(name) or catalog_name(name)) for name in known}
        # A name that needs no mapping goes first, so that it wins a collision.
        models = sorted(models, key=lambda model: names[model.name] != model.name)
        for position, model in enumerate(models, 1):
            self._progress(f"[{position}/{len(models)}] {model.name}")
            self._submit_model(model, names[model.name], is_renamed=model.name in rename)
        for item in self._items:
            if item["status"] == "queued":
                with _recording_failure(item):
                    self._client.wait(item["job"], timeout=timeout, progress=self._progress)
                    item["status"] = "added"
        for model in models:
            self._move_aliases(model)
        counts = Counter(item["status"] for item in self._items)
        counts["failed"] += sum(alias["status"] == "failed" for alias in self._aliases)
        totals = {status: counts[status] for status in STATUSES}
        return {"items": self._items, "aliases": self._aliases, **totals}

    def _submit_model(self, model: RegisteredModel, name: str, *, is_renamed: bool) -> None:
        whole = self._item(model, None, name)
        with _recording_failure(whole):
            stored = self._stored_versions(name)
            if model.versions and not is_renamed:
                _check_collision(model, name, stored)
            items = self._submit_versions(model, name, stored)
            if any(item["version"] for item in items):
                self._copy_notes(name, self._client.model(name), model, is_new=not stored)
        if whole["error"] or not model.versions:
            whole["status"] = "failed" if whole["error"] else "skipped"
            whole["error"] = whole["error"] or "It has no versions."
            self._items.append(whole)

    def _submit_versions(
        self, model: RegisteredModel, name: str, stored: dict[str | None, Body]
    ) -> list[Body]:
        items = [self._item(model, version.number, name) for version in model.versions]
        self._items += items
        outage = None
        for version, item in zip(model.versions, items, strict=True):
            with _recording_failure(item):
                if version.uri in stored:
                    self._follow(item, stored[version.uri], version)
                elif outage:
                    raise Unavailable(f"It waits for version {outage}, to keep their order.")
                else:
                    try:
                        item |= self._submit(model, version, name) | {"status": "queued"}
                    except Unavailable:
                        outage = version.number
                        raise
        return items

    def _submit(self, model: RegisteredModel, version: RegisteredVersion, name: str) -> Body:
        # Two imports at once make one version.
        key = hashlib.sha256(f"{version.uri} {version.created}".encode()).hexdigest()
        accepted = self._client.submit(
            f"mlflow:{model.name}/{version.number}",
            name,
            wait=False,
            idempotency_key=key,
            description=version.description or None,
            tags=version.tags[:MAX_TAGS],
            **self._options,
        )
        self._progress(f"{version.uri} is {name}:{accepted['version']}")
        return accepted

    def _follow(self, item: Body, stored: Body, version: RegisteredVersion) -> None:
        """Report a version that an earlier run submitted."""
        item |= {"version": stored["number"], "job": stored["job"]}
        reference = f"{stored['model']}:{stored['number']}"
        if stored["status"] in ("queued", "running"):
            item["status"] = "queued"
        elif stored["status"] == "ready":
            self._copy_notes(reference, stored, version, is_new=False)
            item["status"] = "unchanged"
        elif stored["archived"]:
            item |= {
                "status": "skipped",
                "error": f"{reference} {stored['status']}, and is archived.",
            }
        else:
            raise Conflict(
                f"{reference} {stored['status']} in an earlier run. `catalog jobs retry "
                f"{reference}` runs it again, and `catalog archive {reference}` gives it up. "
                f"{stored['error'] or ''}"
            )

    def _copy_notes(
        self,
        reference: str,
        stored: Body,
        source: RegisteredModel | RegisteredVersion,
        is_new: bool,
    ) -> None:
        """Tags follow MLflow's. A description that someone wrote here stays."""
        keys = {tag.partition("=")[0] for tag in source.tags}
        own = [tag for tag in stored["tags"] if tag.partition("=")[0] not in keys]
        changes: Body = {}
        if (tags := sorted([*source.tags, *own][:MAX_TAGS])) != sorted(stored["tags"]):
            changes["tags"] = tags
        if source.description and (is_new or not stored["description"]):
            changes["description"] = source.description
        if changes:
            self._client.update(reference, **changes)

    def _move_aliases(self, model: RegisteredModel) -> None:
        ready = {
            item["mlflow_version"]: item
            for item in self._items
            if item["mlflow_name"] == model.name and item["status"] in ("added", "unchanged")
        }
        if not ready:
            return
        name = next(iter(ready.values()))["model"]
        for alias, number in model.aliases.items():
            change = {
                "model": name,
                "alias": alias,
                "version": None,
                "status": "moved",
                "error": None,
            }
            with _recording_failure(change):
                if number not in ready:
                    raise Conflict(
                        f"It points at {model_uri(model.name, number)}, which is not ready here, "
                        "so it was left as it was."
                    )
                change["version"] = ready[number]["version"]
                if self._client.model(name)["aliases"].get(alias) == change["version"]:
                    continue
                self._client.set_alias(f"{name}:{change['version']}", alias)
            self._aliases.append(change)

    def _stored_versions(self, name: str) -> dict[str | None, Body]:
        """By weights URI. Of two with the same, a ready one counts, and else the newer."""
        try:
            versions = self._client.versions(name, archived=True)["items"]
        except NotFound:
            return {}
        versions.sort(key=lambda version: (version["status"] == "ready", version["number"]))
        return {version["weights_uri"]: version for version in versions}

    @staticmethod
    def _item(model: RegisteredModel, number: int | None, name: str) -> Body:
        source = {"mlflow_name": model.name, "mlflow_version": number}
        return source | {"model": name} | dict.fromkeys(("version", "job", "status", "error"))


def _check_collision(model: RegisteredModel, name: str, stored: Mapping[str | None, Body]) -> None:
    prefix = model_uri(model.name, "")
    if not stored or any(uri and uri.startswith(prefix) for uri in stored):
        return
    other = next((uri for uri in stored if uri and uri.startswith("models:/")), None)
    holder = f"holds {other}" if other else "did not come from MLflow"
    raise Conflict(
        f"Its name here would be {name!r}, and the model of that name {holder}. Choose a name "
        f"with --rename {f'{model.name}=NAME'!r}."
    )


@contextmanager
def _recording_failure(item: Body) -> Iterator[None]:
    try:
        yield
    except (CatalogError, OSError) as error:
        status = "skipped" if isinstance(error, OtherFlavor) else "failed"
        item |= {"status": status, "error": str(error).strip()}
