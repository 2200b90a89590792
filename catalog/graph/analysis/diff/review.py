"""A diff's entries as a reviewer reads them: by importance, with repeats folded."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import IntEnum
from itertools import groupby
from typing import Any, NamedTuple

from catalog.graph.analysis import effects
from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.analysis.diff.run_changes import NO_GRADIENT
from catalog.graph.answers import Change, ChangedOp, Diff, ReviewLine, Sign
from catalog.graph.formatting import counted, module_name, shape_text, some

_SIGNS: dict[str, Sign] = {"added": "+", "removed": "-", "changed": "~"}
# A number that is a whole part of a path.
_BLOCK_NUMBER = re.compile(r"(?<![^ .])\d+(?![^ .])")
_FOLD_FROM = 4
_OPS_ON_ONE_LINE_FROM = 3
_LONGEST_VALUE = 160


class _Rank(IntEnum):
    RUN = 0
    COMPUTATION = 1
    WIRING = 2
    NAMES = 3
    MASKS = 4


class _Item(NamedTuple):
    rank: _Rank
    sign: Sign
    subject: str
    detail: str = ""
    path: str = ""
    # Its share of the model's parameters or FLOPs, whichever is larger.
    weight: float = 0
    # A module's type, and for an added or removed one its parameters.
    type: str = ""
    params: int | None = None
    # The op at which it is, or the first of several.
    op: int | None = None


def review(body: Diff, match: OpMatch) -> list[ReviewLine]:
    items = [*_run(body), *_modules(body, match), *_ops(body, match), *_wiring_and_names(body)]
    # First what repeats in block after block, and then one change to many kinds of layer.
    groups = _fold([[item] for item in items], lambda item: (_pattern(item), *_sameness(item)))
    groups = _fold(groups, lambda item: _sameness(item) if item.type and item.detail else id(item))
    groups.sort(key=lambda group: (group[0].rank, -sum(item.weight for item in group)))
    return [_line(group) for group in groups]


def _run(body: Diff) -> Iterator[_Item]:
    for change in body["run"]:
        if change["what"] != NO_GRADIENT:
            yield _Item(_Rank.RUN, "~", _change_text(change))
            continue
        for names, words in ((change["after"], "no longer"), (change["before"], "now")):
            if names:
                yield _Item(_Rank.RUN, "~", f"gradients {words} reach {some(names)}")


def _share(body: Diff, params: int, flops: int) -> float:
    totals = (max(body[name]["before"], body[name]["after"], 1) for name in ("params", "flops"))
    return max(part / total for part, total in zip((params, flops), totals, strict=True))


def _modules(body: Diff, match: OpMatch) -> Iterator[_Item]:
    for sign, blocks in ((_SIGNS["added"], body["added"]), (_SIGNS["removed"], body["removed"])):
        for block in blocks:
            path, weight = block["path"], _share(body, block["params"], block["flops"])
            yield _Item(
                _Rank.COMPUTATION, sign, path, "", path, weight, block["type"], block["params"]
            )
    for entry in body["changed"]:
        path, module = entry["path"], match.b.index.modules[entry["path"]]
        detail = ", ".join(map(_change_text, entry["changes"]))
        weight = _share(body, module.params, module.flops)
        yield _Item(_Rank.COMPUTATION, "~", module_name(path), detail, path, weight, entry["type"])


def _ops(body: Diff, match: OpMatch) -> Iterator[_Item]:
    if not body["ops"]:
        return
    activations = {side: effects.activation_ops(side.index) for side in (match.a, match.b)}
    groups: dict[tuple[str, _Rank, str], list[tuple[int, ChangedOp]]] = {}
    for entry in sorted(body["ops"], key=lambda entry: entry["change"] != "added"):
        side = match.a if entry["change"] == "removed" else match.b
        at = entry["index"]
        makers = [side.index.producers.get(name) for name in side.document.ops[at].inputs]
        computes = not activations[side].isdisjoint([at, *makers])
        key = entry["module"], _Rank.COMPUTATION if computes else _Rank.MASKS, entry["change"]
        groups.setdefault(key, []).append((side.document.ops[at].flops or 0, entry))
    for (path, rank, change), entries in groups.items():
        place = module_name(path)
        if change != "changed" and len(entries) >= _OPS_ON_ONE_LINE_FROM:
            names = Counter(entry["name"] for _, entry in sorted(entries, key=lambda e: -e[0]))
            detail = ", ".join(f"{name} ×{n}" if n > 1 else name for name, n in names.items())
            weight = _share(body, 0, sum(flops for flops, _ in entries))
            first = entries[0][1]["index"]
            yield _Item(rank, _SIGNS[change], f"ops in {place}", detail, path, weight, op=first)
            continue
        for flops, entry in entries:
            source = f" at {entry['source']}" if entry["source"] else ""
            detail = ", ".join(map(_change_text, entry["changes"]))
            subject = f"op {entry['name']} in {place}{source}"
            weight = _share(body, 0, flops)
            yield _Item(rank, _SIGNS[change], subject, detail, path, weight, op=entry["index"])


def _wiring_and_names(body: Diff) -> Iterator[_Item]:
    for edge in body["rewired"]:
        subject = f"edge {edge['source']} → {edge['target']}"
        yield _Item(
            _Rank.WIRING, _SIGNS[edge["change"]], subject, path=edge["module"], op=edge["index"]
        )
    for entry in body["renamed"]:
        old, new = entry["before"], entry["path"]
        more = f", and the next {entry['count'] - 1} likewise" if entry["count"] > 1 else ""
        # A wrapped model comes first, since it explains every other path.
        rank = _Rank.NAMES if old and new else _Rank.RUN
        yield _Item(rank, ">", f"{module_name(old)} is now {module_name(new)}{more}", path=new)


def _pattern(item: _Item) -> str:
    return _BLOCK_NUMBER.sub("*", item.subject) if item.path else item.subject


def _sameness(item: _Item) -> tuple[Hashable, ...]:
    return item.rank, item.sign, item.type, item.detail


def _fold(groups: list[list[_Item]], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    """Join the groups that have one key, where there are enough of them."""
    alike: dict[Hashable, list[list[_Item]]] = {}
    for group in groups:
        alike.setdefault(key(group[0]), []).append(group)
    return [
        group
        for same in alike.values()
        for group in (same if len(same) < _FOLD_FROM else [[item for g in same for item in g]])
    ]


def _line(group: list[_Item]) -> ReviewLine:
    first = group[0]
    by_pattern: dict[str, list[str]] = {}
    for item in group:
        by_pattern.setdefault(_pattern(item), []).append(item.subject)
    subject = some([_merged(subjects) for subjects in by_pattern.values()])
    if first.params is not None:
        params = counted(sum(item.params or 0 for item in group), "parameter")
        subject += f" ({first.type}, {params}{' in all' if len(group) > 1 else ''})"
    elif first.type:
        subject += f" ({first.type})"
    numbers = _varying_numbers(item.subject for item in group) if len(by_pattern) == 1 else []
    return {
        "sign": first.sign,
        "subject": subject,
        "detail": first.detail,
        "places": len(group),
        "numbers": _ranges(numbers[0]) if len(numbers) == 1 else None,
        "paths": list(dict.fromkeys(item.path for item in group)),
        # A removed edge is listed at the op that no longer has it.
        "sites": [
            {
                "path": item.path,
                "op": item.op,
                "removed": item.sign == "-" and item.rank != _Rank.WIRING,
            }
            for item in group
        ],
    }


def _merged(subjects: list[str]) -> str:
    """Put `*` for each number in which the subjects differ."""
    columns = zip(*map(_BLOCK_NUMBER.findall, subjects), strict=False)
    parts = iter([column[0] if len(set(column)) == 1 else "*" for column in columns])
    return _BLOCK_NUMBER.sub(lambda found: next(parts, found[0]), subjects[0])


def _varying_numbers(subjects: Iterable[str]) -> list[tuple[str, ...]]:
    columns = zip(*map(_BLOCK_NUMBER.findall, subjects), strict=False)
    return list({column for column in columns if len(set(column)) > 1})


def _ranges(numbers: Iterable[str]) -> str:
    """Write 0, 1, 2 and 5 as "0-2, 5"."""
    ordered = enumerate(sorted(set(map(int, numbers))))
    runs = ([n for _, n in run] for _, run in groupby(ordered, lambda pair: pair[1] - pair[0]))
    return some([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs], 8)


def _change_text(change: Change) -> str:
    what = change.get("name") or change["what"]
    if what.endswith(".checksum"):
        return f"{what.removesuffix('.checksum')} has other values"

    def text(value: Any) -> str:
        if value is None:
            return "none"
        if what.endswith("shape") and isinstance(value, list):
            return shape_text(value)
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return written if len(written) <= _LONGEST_VALUE else written[:_LONGEST_VALUE] + "…"

    return f"{what} {text(change['before'])} → {text(change['after'])}"
