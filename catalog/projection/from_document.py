"""What the document pool runs: exports, diffs, and the answers that have no short query."""

from collections.abc import Callable
from typing import Any

import msgspec

from catalog.errors import TooLarge
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.questions import answer
from catalog.graph.analysis.stages import Balance, StagesAnswer
from catalog.graph.answers import By, Diff, ExportFormat
from catalog.graph.graph import Graph
from catalog.graph.profiles.comparison import diff_with_profiles
from catalog.graph.profiles.profile import Profile
from catalog.graph.render.exports import FORMATS
from catalog.graph.render.review import diff_text
from catalog.settings.queries import DocumentSettings

# Graphs never change, so the last list is kept for its further pages.
_last: dict[tuple[str, str, str], Any] = {}


def page(
    graph: Graph, question: str, arguments: dict[str, Any], skip: int, limit: int
) -> tuple[dict[str, Any], bytes | None, bool]:
    """Return an answer without its items, one page of those as JSON, and whether there are more."""
    key = (graph.id, question, repr(arguments))
    if key not in _last:
        _last.clear()
        if question == "edges":
            _check_links(graph, **arguments)
        _last[key] = answer(graph.structure, question, arguments)
    body = dict(_last[key])
    if "items" not in body:
        return body, None, False
    items = body.pop("items")
    return body, msgspec.json.encode(items[skip : skip + limit]), len(items) > skip + limit


def export(
    graph: Graph,
    format: ExportFormat,
    depth: int | None,
    types: list[str] | None,
    by: By,
    title: str,
) -> bytes:
    if FORMATS[format].has_edges:
        _check_links(graph, depth, types, by)
    if format == "html":
        _check_html_ops(graph)
    return graph.export(format, depth, types, by=by, title=title).encode()


def diff(a: Graph, b: Graph, profiles: list[list[bytes]], *options: Any) -> Diff:
    """`profiles` holds the JSON of each side's."""
    before, after = ([Profile.from_json(text) for text in side] for side in profiles)
    return diff_with_profiles((a, b), (before, after), *options)


def stages(
    graph: Graph,
    profile: bytes | None,
    count: int,
    by: Balance,
    batch: int | None,
    length: int | None,
) -> StagesAnswer:
    """Balancing by anything but parameters or FLOPs needs a profile's JSON."""
    if by in ("params", "flops"):
        return graph.stages(count, by, batch=batch, length=length)
    assert profile is not None
    return Profile.from_json(profile).stages(count, by, batch=batch, length=length)


def diff_summary(a: Graph, b: Graph, max_lines: int) -> dict[str, Any]:
    """Return a diff as a webhook sends it."""
    diff = a.diff(b)
    lines = diff_text(diff).splitlines()
    return {
        "identical": diff["identical"],
        "params": diff["params"],
        "flops": diff["flops"],
        "blind_spots": len(diff["blind_spots"]),
        "summary": lines[:max_lines],
        "lines_left_out": max(len(lines) - max_lines, 0),
    }


def as_json(*arguments: Any, function: Callable[..., Any], **named: Any) -> bytes:
    """Encode a function's result where it was made, and not in the API's process."""
    return msgspec.json.encode(function(*arguments, **named))


def _check_html_ops(graph: Graph) -> None:
    limit = DocumentSettings.load().document_html_ops
    if len(graph.ops) > limit:
        raise TooLarge(
            f"The graph has more than {limit:,} ops (CATALOG_DOCUMENT_HTML_OPS). "
            "Use the svg format with a depth, or `catalog view`, which works on your machine."
        )


def _check_links(
    graph: Graph, depth: int | None, types: list[str] | None, by: By, grad: bool = False
) -> None:
    flow, limit = Flow.of(graph.structure, grad=grad), DocumentSettings.load().document_links
    if flow.has_more_links(flow.units(depth, types, by), limit):
        raise TooLarge(
            f"These units have more than {limit:,} links between them (CATALOG_DOCUMENT_LINKS). "
            "Choose larger units with depth or types, or download the graph and ask it in memory."
        )
