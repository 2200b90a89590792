"""The rules for model names, aliases and references such as `ranker@production`."""

import re
from typing import NamedTuple

from catalog.errors import InvalidInput

_MODEL_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,127}")
_ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,127}")
_NUMBER = re.compile(r"[0-9]{1,18}")
LATEST = "latest"


class Reference(NamedTuple):
    """A model's name, and a version number, `latest` or an alias."""

    name: str
    version: str


def check_model_name(name: str) -> str:
    if not _MODEL_NAME.fullmatch(name) or name.endswith(".json"):
        raise InvalidInput(
            f"{name!r} is not a model name. Use up to 128 lower-case letters, digits, '.', '_' "
            "and '-', starting with a letter or digit and not ending in '.json'."
        )
    return name


def check_alias(alias: str) -> str:
    if alias == LATEST:
        raise InvalidInput("'latest' always means the highest ready version. Pick another alias.")
    if not _ALIAS.fullmatch(alias):
        raise InvalidInput(
            f"{alias!r} is not an alias. Use up to 128 letters, digits, '.', '_' and '-', "
            "starting with a letter."
        )
    return alias


def is_version_number(version: str) -> bool:
    return _NUMBER.fullmatch(version) is not None


def parse_reference(text: str) -> Reference:
    """Read `name`, `name:3` or `name@alias`."""
    name, *rest = re.split("[:@]", text, maxsplit=1)
    version = rest[0] if rest else LATEST
    if not (is_version_number(version) or _ALIAS.fullmatch(version)):
        raise InvalidInput(f"{text!r} names no version. Write name, name:3 or name@alias.")
    return Reference(check_model_name(name), version)


def default_model_name(source: str) -> str:
    """Derive a name from a source's last part: `hf:org/Tiny-LM` gives `tiny-lm`."""
    last = re.split(r"[:/\\]", source.rstrip("/\\"))[-1].lower().removesuffix(".json")
    name = re.sub(r"[^a-z0-9._-]+", "-", last).strip("._-")[:128]
    if not name:
        raise InvalidInput(f"No model name can be made from {source!r}. Give one with --name.")
    return check_model_name(name)
