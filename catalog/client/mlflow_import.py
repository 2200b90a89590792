"""`import mlflow`: reads an MLflow registry, and submits the versions that are not here yet."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from catalog.client import Client
from catalog.client.connection import Body, Progress
from catalog.errors import CatalogError, Conflict, NotFound, Unavailable, unknown
from catalog.names import LATEST, check_model_name
from catalog.protocol.registry import MAX_TAGS
from catalog.sources import mlflow_store
from catalog.sources.mlflow_store import OtherFlavor, model_uri

_LONGEST_LABEL = 128
_STAGES = {"Production": "production", "Staging": "staging"}


@dataclass(frozen=True)
class RegisteredVersion:
    number: int
    uri: str
    description: str
    tags: list[str]
    # Tells it from an earlier version of that number, in a model that was deleted and made again.
    created: int

    def is_stored_as(self, stored: Body) -> bool:
        if stored["weights_uri"] != self.uri:
            return False
        if stored["revision"]:
            return bool(stored["revision"] == str(self.created))
        # It has no revision until it is ready. It cannot be a copy of what was registered later.
        return self.created <= datetime.fromisoformat(stored["created_at"]).timestamp() * 1000


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    description: str
    tags: list[str]
    # In order.
    versions: list[RegisteredVersion]
    # The catalog's spelling of each alias, and MLflow's version number.
    aliases: dict[str, int]
    # Why its versions could not be read.
    error: CatalogError | None = None


def read_registry() -> list[RegisteredModel]:
    """Return every registered model, the oldest first."""
    with mlflow_store.translated_errors("its list of models"):
        client = mlflow_store.registry()
        models = list(mlflow_store.all_pages(client.search_registered_models))
    models.sort(key=lambda model: (model.creation_timestamp or 0, model.name))
    return [_read_model(client, model) for model in models]


def _read_model(client: Any, model: Any) -> RegisteredModel:
    try:
        with mlflow_store.translated_errors(f"the versions of {model.name!r}"):
            versions = mlflow_store.versions_of(client, model.name)
            # Unity Catalog's searches give no tags or aliases, but methods that say so.
            if callable(model.tags):
                model = client.get_registered_model(model.name)
                versions = {n: client.get_model_version(model.name, str(n)) for n in versions}
    except CatalogError as error:  # It may list a model that these credentials cannot read.
        return RegisteredModel(model.name, "", [], [], {}, error)
    return _model(model, versions)


def catalog_name(name: str) -> str:
    """`Fraud Détection (v2)` gives `fraud-detection-v2`."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    spelled = re.sub(r"[^a-z0-9._-]+", "-", letters.lower())[:_LONGEST_LABEL].strip("._-")
    spelled = re.sub(r"\.json$", "-json", spelled)
    return spelled or f"model-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _model(model: Any, versions: dict[int, Any]) -> RegisteredModel:
    # Stages came before aliases, and each means its newest version.
    aliases = {
        _STAGES[version.current_stage]: number
        for number, version in versions.items()
        if version.current_stage in _STAGES
    }
    aliases |= {_alias(alias): int(number) for alias, number in (model.aliases or {}).items()}
    listed = [
        RegisteredVersion(
            number,
            mlflow_store.model_uri(model.name, number),
            version.description or "",
            _tags(version.tags),
            version.creation_timestamp,
        )
        for number, version in versions.items()
    ]
    return RegisteredModel(model.name, model.description or "", _tags(model.tags), listed, aliases)


def _alias(alias: str) -> str:
    spelled = re.sub(r"[^A-Za-z0-9._-]+", "-", alias)
    is_allowed = spelled[:1].isalpha() and spelled != LATEST
    return (spelled if is_allowed else f"mlflow-{spelled}")[:_LONGEST_LABEL]


def _tags(tags: Mapping[str, str] | None) -> list[str]:
    pairs = (
        f"{key}={value}" if value else key
        for key, value in (tags or {}).items()
        if not key.startswith("mlflow.")
    )
    lines = (" ".join("".join(c if c.isprintable() else " " for c in p).split()) for p in pairs)
    cut = _LONGEST_LABEL - 1
    return [line if len(line) <= _LONGEST_LABEL else f"{line[:cut]}…" for line in lines if line]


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
            if model.error:
                raise model.error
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

    def _submit_versions(self, model: RegisteredModel, name: str, stored: list[Body]) -> list[Body]:
        items = [self._item(model, version.number, name) for version in model.versions]
        self._items += items
        outage = None
        for version, item in zip(model.versions, items, strict=True):
            with _recording_failure(item):
                if found := next(filter(version.is_stored_as, stored), None):
                    self._follow(item, found, version)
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

    def _stored_versions(self, name: str) -> list[Body]:
        """The ready ones first, and among those the newest."""
        try:
            versions = self._client.versions(name, archived=True)["items"]
        except NotFound:
            return []
        return sorted(versions, key=lambda v: (v["status"] != "ready", -v["number"]))

    @staticmethod
    def _item(model: RegisteredModel, number: int | None, name: str) -> Body:
        source = {"mlflow_name": model.name, "mlflow_version": number}
        return source | {"model": name} | dict.fromkeys(("version", "job", "status", "error"))


def _check_collision(model: RegisteredModel, name: str, stored: list[Body]) -> None:
    uris = [version["weights_uri"] or "" for version in stored]
    if not uris or any(uri.startswith(model_uri(model.name, "")) for uri in uris):
        return
    other = next((uri for uri in uris if uri.startswith("models:/")), None)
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
