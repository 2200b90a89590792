"""Reads a YAML manifest of many models.

YAML guesses types: to it `1.10` is a number, `no` is false and `1e-5` is text. So the nodes are
read here, each by what its field holds, which also gives every error a line.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from catalog.client.connection import Body, Connection, Progress
from catalog.client.models import version_route
from catalog.client.submissions import publish_model, submit_source, wait_for_submission
from catalog.errors import CatalogError, InvalidInput, unknown
from catalog.textfiles import read_text, typed_value

VERSION = "1"

_SYNONYMS = {"input": "inputs", "args": "arguments", "kwargs": "arguments", "tag": "tags"}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = ("", "~", "null", "none")
_ODD_SPACES = re.compile("[\u00a0\u2007\u202f\u3000]")
_CURLY_QUOTED = re.compile(r"(?m)(?:(?<=[-:,] )|(?<=\[))[“‘]([^\"\\\n]*?)[”’](?= *($|[],}#]))")
# Aliases can make a small file stand for an endless tree.
_MOST_VALUES = 100_000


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
    options = {}
    for name, value in _fields(node).items():
        if name not in _READERS:
            raise _unknown(value, "field", name, list(_READERS))
        if not _is_empty(value):
            options[name] = _READERS[name](value)
    return options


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


def _word(node: Node) -> str:
    return _text(node).lower()


def _flag(node: Node) -> bool:
    if _word(node) not in _FLAGS:
        raise _Fault(_line(node), f"expected true or false, not {_text(node)!r}.")
    return _FLAGS[_word(node)]


def _tags(node: Node) -> list[str]:
    if isinstance(node, MappingNode):
        return [f"{name}={_text(value)}" for name, value in _pairs(node).items()]
    if isinstance(node, SequenceNode):
        return [_text(item) for item in node.value if _text(item)]
    return [tag.strip() for tag in _text(node).split(",") if tag.strip()]


def _arguments(node: Node) -> dict[str, Any]:
    return {name: _value(value, _argument) for name, value in _pairs(node).items()}


def _argument(text: str) -> Any:
    return None if text.lower() in _NOTHING[:3] else _FLAGS.get(text.lower(), typed_value(text))


def _inputs(node: Node) -> Any:
    def scalar(text: str) -> Any:
        return int(text) if re.fullmatch("[0-9]{1,18}", text) else text

    value = _value(node, scalar)
    if isinstance(node, SequenceNode) and node.flow_style and _was_cut(node.value):
        raise _Fault(_line(node), "in brackets, write a shape as 1x3x224x224, or put it in quotes.")
    return value


def _was_cut(items: list[Node]) -> bool:
    """Inside brackets, YAML cuts "(1, 3)" and "ids=1,16:int64" at their commas."""
    bare = [item.value for item in items if isinstance(item, ScalarNode) and not item.style]
    is_one_shape = len(bare) == len(items) and all(text.isdigit() for text in bare)
    has_fragment = any(re.fullmatch(r"(\w+=)?\(?\d+\)?(:\w+)?", text) for text in bare)
    return len(items) > 1 and has_fragment and not is_one_shape


def _value(root: Node, scalar: Callable[[str], Any]) -> Any:
    visits = iter(range(_MOST_VALUES))

    def read(node: Node) -> Any:
        if next(visits, None) is None:
            raise _Fault(_line(root), f"this holds over {_MOST_VALUES:,} values.")
        if isinstance(node, MappingNode):
            return {name: read(value) for name, value in _pairs(node).items()}
        if isinstance(node, SequenceNode):
            return [read(item) for item in node.value]
        return node.value if isinstance(node, ScalarNode) and node.style else scalar(node.value)

    return read(root)


_READERS: dict[str, Callable[[Node], Any]] = {
    "source": _text,
    "name": _text,
    "inputs": _inputs,
    "arguments": _arguments,
    "method": _text,
    "mode": _word,
    "backward": _flag,
    "pretrained": _flag,
    "weights": _text,
    "trust": _flag,
    "profile": _flag,
    "autocast": _word,
    "dtype": _word,
    "checkpointing": _flag,
    "lora": _word,
    "quantize": _word,
    "device": _word,
    "queue": _text,
    "if_changed": _flag,
    "description": _text,
    "tags": _tags,
    "owner": _text,
    "team": _text,
    "git_commit": _text,
    "weights_uri": _text,
    "parent": _text,
}


def submit_entries(
    connection: Connection,
    path: Path,
    defaults: Body,
    key: str | None,
    tell: Progress,
    *,
    wait: bool,
    timeout: float | None,
) -> Body:
    items = []
    for item, options in _entries(connection, path, defaults, key, tell):
        items.append(item)
        if options is None:
            continue
        with _recording_failure(item, tell):
            options.pop("if_changed", None)
            item |= submit_source(connection, item["source"], options, tell, path.parent)
            item["status"] = "queued"
    for item in items:
        if wait and item["job"]:
            with _recording_failure(item, tell):
                item["status"] = wait_for_submission(
                    connection, item, item["source"], timeout, tell
                )["status"]
                item["blind_spots"] = _blind_spots(connection, item)
    return _summary(items)


def publish_entries(
    connection: Connection, path: Path, defaults: Body, key: str | None, tell: Progress
) -> Body:
    items = []
    for item, options in _entries(connection, path, defaults, key, tell):
        items.append(item)
        if options is None:
            continue
        with _recording_failure(item, tell):
            options.pop("queue", None)
            done = publish_model(connection, item["source"], options, tell, path.parent)
            status = "ready" if done["created"] else "unchanged"
            item |= {"model": done["model"], "version": done["version"], "status": status}
            item["blind_spots"] = _blind_spots(connection, item)
    return _summary(items)


def _blind_spots(connection: Connection, item: Body) -> Any:
    path = version_route(f"{item['model']}:{item['version']}", "tree")
    return connection.get(path, depth=0)["blind_spots"]


def _entries(
    connection: Connection,
    path: Path,
    defaults: Mapping[str, Any],
    key: str | None,
    progress: Progress,
) -> Iterator[tuple[Body, dict[str, Any] | None]]:
    """Yield each entry's item, and its options if it could be read."""
    entries = read_manifest(path)
    connection.check()  # One message for a bad token, and not one for every model.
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
