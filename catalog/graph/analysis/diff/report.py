"""A diff as lines of text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from catalog.graph.answers import Change, Diff, Total
from catalog.graph.formatting import counted, module_name, printable, shape_text

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_BLOCK_NUMBER = re.compile(r"(?<=\.)\d+(?![^. :])")


def diff_lines(body: Diff) -> list[str]:
    """Each line starts with + (added), - (removed), ~ (changed) or > (renamed), or is a total."""
    if body["identical"]:
        return ["No change."]
    lines = [f"~ {_change(change)}" for change in body["run"]]
    for sign, blocks in (("+", body["added"]), ("-", body["removed"])):
        lines += [
            f"{sign} {block['path']} ({block['type']}, {counted(block['params'], 'parameter')})"
            for block in blocks
        ]
    for entry in body["renamed"]:
        more = f", and the next {entry['count'] - 1} likewise" if entry["count"] > 1 else ""
        lines.append(f"> {entry['before']} is now {entry['path']}{more}")
    lines += _once_each(list(_details(body)))
    lines += [_total("Parameters", body["params"]), _total("FLOPs", body["flops"])]
    return [printable(line) for line in lines]


def _details(body: Diff) -> Iterator[str]:
    for module in body["changed"]:
        changes = ", ".join(map(_change, module["changes"]))
        yield f"~ {module_name(module['path'])} ({module['type']}): {changes}"
    for op in body["ops"]:
        place = f" at {op['source']}" if op["source"] else ""
        changes = f": {', '.join(map(_change, op['changes']))}" if op["changes"] else ""
        subject = f"op {op['name']} in {module_name(op['module'])}"
        yield f"{_SIGNS[op['change']]} {subject}{place}{changes}"
    for edge in body["rewired"]:
        yield f"{_SIGNS[edge['change']]} edge {edge['source']} → {edge['target']}"


def _once_each(lines: list[str]) -> Iterator[str]:
    """Give a change that repeats in block after block once, with its count."""
    groups: dict[str, list[str]] = {}
    for line in lines:
        # Only paths are generalised: what comes after the colon must be equal.
        subject, colon, rest = line.partition(": ")
        groups.setdefault(_BLOCK_NUMBER.sub("*", subject) + colon + rest, []).append(line)
    for pattern, group in groups.items():
        yield from group if len(group) < 4 else [f"{pattern}  [{len(group)} places]"]


def _change(change: Change) -> str:
    def text(value: Any) -> str:
        if value is None:
            return "none"
        if change["what"].endswith(".shape") and isinstance(value, list):
            return shape_text(value)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return f"{change['what']} {text(change['before'])} → {text(change['after'])}"


def _total(name: str, total: Total) -> str:
    if not total["change"]:
        return f"{name}: {total['after']:,}, unchanged"
    return f"{name}: {total['before']:,} → {total['after']:,} ({total['change']:+,})"
