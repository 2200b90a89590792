"""Diffs and findings as text for a terminal, and in the forms that a pull request takes."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import cast

from catalog.graph.analysis.diff.budgets import BUDGETS
from catalog.graph.answers import Diff, Finding, ReviewLine, Total
from catalog.graph.formatting import counted, module_name, printable, some
from catalog.graph.render.exports.graph_files import mermaid_label

# GitHub refuses a comment of over 65,536 characters. Three blocks of this size stay below that.
_LINES_IN_A_BLOCK = 40
_LINE_LENGTH = 400
_LINES_IN_THE_PICTURE = 10
_LABEL_LENGTH = 60
_STYLES = {
    "+": ("added", "fill:#dcfce7,stroke:#16a34a"),
    "-": ("removed", "fill:#fee2e2,stroke:#dc2626"),
    "~": ("changed", "fill:#fef3c7,stroke:#d97706"),
    ">": ("renamed", "fill:#dbeafe,stroke:#2563eb"),
}


def finding_text(finding: Finding) -> str:
    place = f" at {finding['source']}" if finding["source"] else ""
    title = f"{finding['severity']}: {finding['kind']} in {module_name(finding['module'])}{place}"
    return f"{printable(title)}\n  {printable(finding['message'])}"


def finding_annotation(finding: Finding, file: str | None) -> str:
    """Write the workflow command by which GitHub Actions marks the finding's line in `file`."""
    fields: dict[str, str] = {"title": finding["kind"]}
    message = finding["message"]
    if file:
        fields = {"file": file, "line": (finding["source"] or "").rpartition(":")[2]} | fields
    elif finding["source"]:
        message += f" ({finding['source']})"
    properties = ",".join(f"{key}={_escaped(value, '%:,')}" for key, value in fields.items())
    command = "error" if finding["severity"] == "error" else "notice"
    return f"::{command} {properties}::{_escaped(message, '%')}"


def _escaped(text: str, characters: str) -> str:
    return re.sub(f"[{characters}]", lambda found: f"%{ord(found[0]):02X}", printable(text))


def diff_text(body: Diff) -> str:
    """Give the summary, and then each change: + added, - removed, ~ changed or > renamed."""
    if body["identical"]:
        lines = [_no_change(body), *_budgets(body)]
    else:
        lines = [f"{BUDGETS[name].label}: {_total_text(total)}" for name, total in _totals(body)]
        lines += [*_partial(body), *_budgets(body), *_findings(body), *_ignored(body)]
        lines += ["", *map(_line_text, body["review"])]
    return "\n".join(map(printable, lines))


def diff_markdown(body: Diff) -> str:
    """Users' names stand only in code blocks and escaped labels, so they can mention no one."""
    parts = ["### Model diff"]
    if body["identical"]:
        parts.append("No change outside the ignored modules." if body["ignored"] else "No change.")
    else:
        rows = [
            f"| {BUDGETS[name].label} | {t['before']:,} | {t['after']:,} | {_growth(t)} |"
            for name, t in _totals(body)
        ]
        parts.append("\n".join(["| | Before | After | Change |", "|---|--:|--:|--:|", *rows]))
        parts += _partial(body)
    parts += [f"**{line}**" if line.startswith("Over") else line for line in _budgets(body)]
    if findings := list(_findings(body)):
        parts += ["#### Findings", _code_block(findings, "text")]
    if body["review"]:
        parts += ["#### Changes", _code_block([*map(_line_text, body["review"])], "diff")]
        parts.append("\n".join(["```mermaid", *_picture(body["review"]), "```"]))
    spots = [
        f"Blind spot in {module_name(spot['module'])}: {spot['kind']}, which may hide a change."
        for spot in body["blind_spots"]
    ]
    if unseen := [*_ignored(body), *dict.fromkeys(spots)]:
        parts += ["#### Not compared", _code_block(unseen, "text")]
    return "\n\n".join(parts)


def _no_change(body: Diff) -> str:
    return f"No change outside {some(body['ignored'])}." if body["ignored"] else "No change."


def _totals(body: Diff) -> list[tuple[str, Total]]:
    totals = cast(Mapping[str, Total | None], body)
    return [(name, total) for name in BUDGETS if (total := totals.get(name))]


def _total_text(total: Total) -> str:
    if not total["change"]:
        return f"{total['after']:,}, unchanged"
    return f"{total['before']:,} → {total['after']:,} ({_growth(total)})"


def _growth(total: Total) -> str:
    if not total["change"]:
        return "unchanged"
    share = f", {total['change'] / total['before']:+.1%}" if total["before"] else ""
    return f"{total['change']:+,}{share}"


def _partial(body: Diff) -> Iterator[str]:
    before, after = body["uncounted_ops"]["before"], body["uncounted_ops"]["after"]
    if before or after:
        yield f"FLOPs are partial: {counted(before, 'op')} uncounted before, and {after:,} after."


def _budgets(body: Diff) -> Iterator[str]:
    for budget in body["budgets"]:
        verdict = "Over budget" if budget["exceeded"] else "Within budget"
        yield f"{verdict}: {budget['figure']}={budget['limit']} allows {budget['allowed']:,}."


def _findings(body: Diff) -> Iterator[str]:
    for word, found in (("New", body["findings"]["new"]), ("Mended", body["findings"]["mended"])):
        for finding in found:
            yield f"{word} finding, {finding['kind']}: {finding['message']}"


def _ignored(body: Diff) -> list[str]:
    return [f"Ignored: {some(body['ignored'], 5)}."] if body["ignored"] else []


def _line_text(line: ReviewLine) -> str:
    detail = f": {line['detail']}" if line["detail"] else ""
    numbers = f"* = {line['numbers']} " if line["numbers"] else ""
    places = f"  {numbers}[{line['places']} places]" if line["places"] > 1 else ""
    return f"{line['sign']} {line['subject']}{detail}{places}"


def _code_block(lines: list[str], language: str) -> str:
    shown = [_cut(printable(line), _LINE_LENGTH) for line in lines[:_LINES_IN_A_BLOCK]]
    if rest := len(lines) - len(shown):
        shown.append(f"and {rest:,} more, which `catalog diff` lists")
    fence = max(["``", *re.findall("`+", "".join(shown))], key=len) + "`"
    return "\n".join([fence + language, *shown, fence])


def _picture(lines: list[ReviewLine]) -> Iterator[str]:
    """Draw the most important changes, each hanging from the module that holds it."""
    yield "flowchart LR"
    yield '  m0["model"]'
    holders = {"": "m0"}
    for number, line in enumerate(lines[:_LINES_IN_THE_PICTURE]):
        holder = _common_parent(line)
        if holder not in holders:
            holders[holder] = f"m{len(holders)}"
            yield f"  m0 --- {holders[holder]}[{mermaid_label([_cut(holder, _LABEL_LENGTH)])}]"
        kind, _ = _STYLES[line["sign"]]
        places = f" in {line['places']} places" if line["places"] > 1 else ""
        subject = re.sub(r" at \S+:\d+$", "", line["subject"])
        label = mermaid_label([kind + places, _cut(subject, _LABEL_LENGTH)])
        yield f"  {holders[holder]} --- c{number}({label}):::{kind}"
    for kind, style in _STYLES.values():
        yield f"  classDef {kind} {style},color:#000"


def _common_parent(line: ReviewLine) -> str:
    levels = zip(*(path.split(".")[:-1] for path in line["paths"]), strict=False)
    return ".".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
