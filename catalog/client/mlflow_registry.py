"""Reads an MLflow registry, and spells its names, tags and aliases as the catalog allows."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from catalog.names import LATEST
from catalog.settings.client import ClientSettings
from catalog.sources import mlflow_store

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


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    description: str
    tags: list[str]
    # In order.
    versions: list[RegisteredVersion]
    # The catalog's spelling of each alias, and MLflow's version number.
    aliases: dict[str, int]


def read_registry() -> list[RegisteredModel]:
    """Return every registered model, the oldest first."""
    with mlflow_store.translated_errors("its list of models"):
        client = mlflow_store.registry()
        models = list(_all_pages(client.search_registered_models))
        versions: dict[str, dict[int, Any]] = defaultdict(dict)
        for version in _all_pages(client.search_model_versions):
            if version.status in (None, "READY"):
                versions[version.name][int(version.version)] = version
    models.sort(key=lambda model: (model.creation_timestamp or 0, model.name))
    return [_model(model, dict(sorted(versions[model.name].items()))) for model in models]


def catalog_name(name: str) -> str:
    """`Fraud Détection (v2)` gives `fraud-detection-v2`."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    spelled = re.sub(r"[^a-z0-9._-]+", "-", letters.lower())[:_LONGEST_LABEL].strip("._-")
    spelled = re.sub(r"\.json$", "-json", spelled)
    return spelled or f"model-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    size, token = ClientSettings.load().mlflow_page_size, None
    while True:
        page = search(max_results=size, page_token=token)
        yield from page
        if not (token := page.token):
            return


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
