"""Reads a YAML manifest of many models, and submits or publishes them, going on past failures.

YAML guesses types: to it `1.10` is a number, `no` is false and `1e-5` is text. So values are taken
from its nodes as text, and pydantic gives each the type of its field. The nodes also give every
error a line.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, StringConstraints, ValidationError
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from catalog.client.connection import Body, Connection, Progress
from catalog.client.models import version_route
from catalog.client.submissions import (
    given_options,
    publish_model,
    submit_source,
    wait_for_submission,
)
from catalog.errors import CatalogError, InvalidInput, unknown
from catalog.textfiles import read_text, typed_value

VERSION = "1"

_SYNONYMS = {"input": "inputs", "args": "arguments", "kwargs": "arguments", "tag": "tags"}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = ("", "~", "null", "none")
_ODD_SPACES = re.compile("[\u00a0\u2007\u202f\u3000]")
_CURLY_QUOTED = re.compile(r"(?m)(?:(?<=[-:,] )|(?<=\[))[“‘]([^\"\\\n]*?)[”’](?= *($|[],}#]))")
# Aliases can make a small file stand for an endless tree.
_MOST_VALUES = 500_000


def _tags(value: Any) -> Any:
    """Read `a, b`, `[a, b]` or `{stage: dev}`, which is the tag "stage=dev"."""
    if isinstance(value, dict) and all(isinstance(text, str) for text in value.values()):
        return [f"{name}={text.strip()}" for name, text in value.items()]
    tags = value.split(",") if isinstance(value, str) else value
    return [tag for tag in tags if str(tag).strip()] if isinstance(tags, list) else tags


_Word = Annotated[str, StringConstraints(to_lower=True)]


class _Options(BaseModel, extra="forbid", str_strip_whitespace=True):
    """The fields of one model, or of `defaults`."""

    source: str | None = None
    name: str | None = None
    inputs: Any = None
    arguments: dict[str, Any] | None = None
    method: str | None = None
    mode: _Word | None = None
    backward: bool | None = None
    pretrained: bool | None = None
    weights: str | None = None
    trust: bool | None = None
    profile: bool | None = None
    autocast: _Word | None = None
    dtype: _Word | None = None
    checkpointing: bool | None = None
    lora: _Word | None = None
    quantize: _Word | None = None
    check: bool | None = None
    causal: bool | None = None
    batch_dims: dict[str, Any] | None = None
    length_dims: dict[str, Any] | None = None
    device: _Word | None = None
    queue: str | None = None
    if_changed: bool | None = None
    description: str | None = None
    tags: Annotated[list[str], BeforeValidator(_tags)] | None = None
    owner: str | None = None
    team: str | None = None
    git_commit: str | None = None
    weights_uri: str | None = None
    parent: str | None = None


_EXPECTED = {
    "bool": "true or false",
    "dict": "`name: value` pairs, with a space after each colon",
    "list": "a list, such as [a, b]",
    "string": "one piece of text. Put it in quotes",
}


@dataclass
class Entry:
    """One model: keyword arguments of `submit` or `publish`, or why they could not be read."""

    line: int
    options: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


def read_manifest(path: Path) -> list[Entry]:
    """Return the entries. A fault in one is that entry's alone; a fault elsewhere raises."""
    try:
        entries = [entry for root in _documents(read_text(path)) for entry in _entries(root)]
    except _Fault as fault:
        raise InvalidInput(f"{path}, {fault}") from None
    except RecursionError:
        raise InvalidInput(f"{path} is nested too deeply, or refers to itself.") from None
    if not entries:
        raise InvalidInput(
            f"{path} lists no models. Write `models:`, and under it lines such as "
            "`- source: torchvision:resnet18`."
        )
    return entries


def with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Tags and arguments add to the defaults. Any other field takes the default's place."""
    options = defaults | own
    if "tags" in defaults and "tags" in own:
        options["tags"] = [*defaults["tags"], *own["tags"]]
    if "arguments" in defaults and "arguments" in own:
        options["arguments"] = {**defaults["arguments"], **own["arguments"]}
    return options


class _Fault(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


def _line(node: Node) -> int:
    return node.start_mark.line + 1


def _documents(text: str) -> list[Node]:
    text = _CURLY_QUOTED.sub(r'"\1"', _ODD_SPACES.sub(" ", text).replace("\u200b", ""))
    try:
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        if "\t" in text:
            # Two columns a tab, so that a tab under "- " lines up with what follows the dash.
            return _documents(text.expandtabs(2))
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _Fault(
            line,
            f"{error.problem}. Check the indentation, put a space after each ':' and '-', and put "
            "text that holds ': ' or a backslash in single quotes.",
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise _Fault(line, "it holds a control character. Remove it.") from None


def _entries(root: Node) -> list[Entry]:
    """Read one YAML document. Each of these gives an entry whose source is `timm:vit`:

    `models: [timm:vit]`, `models: {vit: {source: timm:vit}}`, `- timm:vit`, `source: timm:vit`.
    """
    if _size(root, {}) > _MOST_VALUES:
        raise _Fault(_line(root), f"this holds over {_MOST_VALUES:,} values. Split it.")
    defaults: dict[str, Any] = {}
    listed: Node | None = root
    if isinstance(root, MappingNode) and "source" not in _fields(root):
        sections = _fields(root)
        for name, node in sections.items():
            # As in Compose files, "x-" marks a place to keep anchors.
            if name not in ("version", "defaults", "models") and not name.startswith("x_"):
                raise _unknown(node, "section", name, ["version", "defaults", "models"])
        if "version" in sections and _text(sections["version"]).removesuffix(".0") != VERSION:
            raise _Fault(_line(sections["version"]), f"this release reads only version {VERSION}.")
        if "defaults" in sections and not _is_empty(sections["defaults"]):
            defaults = _options(sections["defaults"])
        listed = sections.get("models")
    if listed is None or _is_empty(listed) or isinstance(root, ScalarNode):
        return []
    if isinstance(listed, MappingNode) and "source" not in _fields(listed):
        return [_entry(node, defaults | {"name": name}) for name, node in _pairs(listed).items()]
    nodes = listed.value if isinstance(listed, SequenceNode) else [listed]
    return [_entry(node, defaults) for node in nodes if not _is_empty(node)]


def _entry(node: Node, defaults: dict[str, Any]) -> Entry:
    try:
        own = {"source": _text(node)} if isinstance(node, ScalarNode) else _options(node)
        options = with_defaults(own, defaults)
        if "source" not in options:
            raise _Fault(_line(node), "this model has no `source`. Add one.")
    except _Fault as fault:
        return Entry(_line(node), error=f"In the manifest, {fault}")
    return Entry(_line(node), options)


def _options(node: Node) -> dict[str, Any]:
    fields, scalars = _fields(node), {"arguments": _argument, "inputs": _dimension}
    inputs = fields.get("inputs")
    if isinstance(inputs, SequenceNode) and inputs.flow_style and _was_cut(inputs.value):
        raise _Fault(
            _line(inputs), "in brackets, write a shape as 1x3x224x224, or put it in quotes."
        )
    given = {
        name: None if _is_empty(value) else _value(value, scalars.get(name, str))
        for name, value in fields.items()
    }
    try:
        return _Options.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as error:
        fault = error.errors()[0]
    name = str(fault["loc"][0]) if fault["loc"] else ""
    if name not in _Options.model_fields:
        raise _unknown(fields.get(name, node), "field", name, list(_Options.model_fields))
    expected = _EXPECTED.get(fault["type"].partition("_")[0], f"another value. {fault['msg']}")
    raise _Fault(_line(fields[name]), f"`{name}` takes {expected}.")


def _unknown(node: Node, kind: str, name: str, known: list[str]) -> _Fault:
    return _Fault(_line(node), str(unknown(kind, name, known, f"Use {', '.join(known)}.")))


def _fields(node: Node) -> dict[str, Node]:
    def spelling(key: str) -> str:
        name = re.sub("[ -]", "_", key.lower())
        return _SYNONYMS.get(name, name)

    return _pairs(node, spelling)


def _pairs(node: Node, spelling: Callable[[str], str] = str) -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        raise _Fault(_line(node), "expected `name: value` pairs, with a space after each colon.")
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key, value in node.value:
        name = spelling(_text(key))
        if name == "<<":
            for other in value.value if isinstance(value, SequenceNode) else [value]:
                merged = _pairs(other, spelling) | merged
        elif name in own:
            raise _Fault(_line(key), f"`{name}` is given twice. Does a model lack its '- '?")
        elif re.search("[:=]", name) and _is_empty(value):
            raise _Fault(_line(key), f"write {name!r} as `name: value`, with a space.")
        else:
            own[name] = value
    return merged | own


def _is_empty(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value.lower() in _NOTHING


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise _Fault(_line(node), "expected one piece of text. Put it in quotes.")
    return str(node.value).strip()


def _argument(text: str) -> Any:
    return None if text.lower() in _NOTHING[:3] else _FLAGS.get(text.lower(), typed_value(text))


def _dimension(text: str) -> Any:
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else text


def _was_cut(items: list[Node]) -> bool:
    """Inside brackets, YAML cuts "(1, 3)" and "ids=1,16:int64" at their commas."""
    bare = [item.value for item in items if isinstance(item, ScalarNode) and not item.style]
    is_one_shape = len(bare) == len(items) and all(text.isdigit() for text in bare)
    has_fragment = any(re.fullmatch(r"(\w+=)?\(?\d+\)?(:\w+)?", text) for text in bare)
    return len(items) > 1 and has_fragment and not is_one_shape


def _value(node: Node, scalar: Callable[[str], Any]) -> Any:
    """`scalar` reads what is not in quotes."""
    if isinstance(node, MappingNode):
        return {name: _value(value, scalar) for name, value in _pairs(node).items()}
    if isinstance(node, SequenceNode):
        return [_value(item, scalar) for item in node.value]
    return node.value if isinstance(node, ScalarNode) and node.style else scalar(node.value)


def _size(node: Node, known: dict[Node, int]) -> int:
    """Count the values under a node, and each again wherever an alias repeats it."""
    if isinstance(node, ScalarNode):
        return 1
    if node not in known:
        children = chain(*node.value) if isinstance(node, MappingNode) else node.value
        known[node] = 1 + sum(_size(child, known) for child in children)
    return known[node]


class Batch:
    """One run of a manifest. Each entry becomes an item, which records its own failure."""

    def __init__(self, connection: Connection, path: Path, progress: Progress) -> None:
        self._connection, self._path, self._progress = connection, path, progress
        self._items: list[Body] = []

    def submit(self, defaults: Body, key: str | None) -> None:
        for item, options in self._readable(defaults, key):
            options.pop("if_changed", None)
            with self._recording_failure(item):
                item |= submit_source(
                    self._connection, item["source"], options, self._progress, self._path.parent
                )
                item["status"] = "queued"

    def wait(self, timeout: float | None) -> None:
        for item in [item for item in self._items if item["job"]]:
            with self._recording_failure(item):
                wait_for_submission(self._connection, item, item["source"], timeout, self._progress)
                self._finish(item, "ready")

    def publish(self, defaults: Body, key: str | None) -> None:
        for item, options in self._readable(defaults, key):
            options.pop("queue", None)
            with self._recording_failure(item):
                done = publish_model(
                    self._connection, item["source"], options, self._progress, self._path.parent
                )
                item |= {"model": done["model"], "version": done["version"]}
                self._finish(item, "ready" if done["created"] else "unchanged")

    def summary(self) -> Body:
        failed = sum(item["status"] == "failed" for item in self._items)
        return {"items": self._items, "failed": failed}

    def _readable(self, defaults: Body, key: str | None) -> Iterator[tuple[Body, Body]]:
        """Add an item for each entry, and yield it with its options if those could be read."""
        entries = read_manifest(self._path)
        self._connection.check()  # One message for a bad token, and not one for every model.
        given = given_options(defaults)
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
            self._items.append(item)
            self._progress(f"[{number}/{len(entries)}] {item['source'] or entry.error}")
            if not entry.error:
                yield item, options

    def _finish(self, item: Body, status: str) -> None:
        tree = version_route(f"{item['model']}:{item['version']}", "tree")
        item["blind_spots"] = self._connection.get(tree, depth=0)["blind_spots"]
        item["status"] = status

    @contextmanager
    def _recording_failure(self, item: Body) -> Iterator[None]:
        try:
            yield
        except (CatalogError, OSError) as error:
            item |= {"status": "failed", "error": str(error)}
            self._progress(f"{item['source']} failed. Going on with the others.")
