"""Exports, drawings and diffs, which are made from graph documents."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from catalog.graph import answers
from catalog.graph.analysis.diff.budgets import MEASURED, read_limits
from catalog.graph.render.exports import FORMATS
from catalog.graph.render.view import compare, lighting, view
from catalog.names import parse_reference
from catalog.projection import from_document
from catalog.projection.documents import read_document
from catalog.projection.pool import DocumentPool
from catalog.registry.lookup import resolve
from catalog.registry.profiles import read_profiles
from catalog_api.deps import Documents, ResolvedGraph, StoreDep
from catalog_api.routes.questions import Depth, Grad, Types, type_names

router = APIRouter(tags=["questions"])

Model = Annotated[str, Query(description="`name`, `name:3` or `name@alias`.")]
Reveal = Annotated[str | None, Query(description="Open all that hides this module or call.")]
Opened = Annotated[
    list[str] | None, Query(alias="open", description="The ids of the nodes to open.")
]


@router.get(
    "/models/{name}/versions/{version}/export",
    response_class=Response,
    responses={200: {"content": {kind.media_type: {} for kind in FORMATS.values()}}},
)
def export(
    store: StoreDep,
    pool: Documents,
    resolved: ResolvedGraph,
    format: answers.ExportFormat = "json",
    depth: Depth = None,
    types: Types = None,
    by: answers.By = "module",
) -> Response:
    """Give a version's graph document, or a file for another tool."""
    if format != "json" or depth is not None or types is not None:
        units = depth, type_names(types), by
        title = f"{resolved.model}:{resolved.version}"
        content = pool.run(from_document.export, [resolved.graph], format, *units, title)
    else:
        content = read_document(store, resolved.graph)
    kind = FORMATS[format]
    name = f"{resolved.model}-{resolved.version}{kind.suffix}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=kind.media_type)


@router.get("/models/{name}/versions/{version}/view", name="view", response_model=answers.View)
def draw(
    pool: Documents,
    resolved: ResolvedGraph,
    opened: Opened = None,
    reveal: Reveal = None,
    grad: Grad = False,
) -> Response:
    """Give what to draw: the top-level modules, and the inside of each open one."""
    return answer_from(pool, view, [resolved.graph], open=opened or [], reveal=reveal, grad=grad)


@router.get("/models/{name}/versions/{version}/view/lighting", response_model=answers.Lighting)
def view_lighting(
    pool: Documents,
    resolved: ResolvedGraph,
    opened: Opened = None,
    reveal: Reveal = None,
    grad: Grad = False,
    node: Annotated[str | None, Query(description="A node's id. By default, `reveal`.")] = None,
    reach: Literal["direct", "all"] = "direct",
) -> Response:
    """Give the nodes and edges of that view which flow into and out of a selection."""
    options = opened or [], reveal, grad, node
    return answer_from(pool, lighting, [resolved.graph], *options, direct=reach == "direct")


@router.get("/diff", response_model=answers.Diff)
def diff(
    store: StoreDep,
    pool: Documents,
    a: Model,
    b: Model,
    ignore: Annotated[list[str] | None, Query(description="Leave out modules: `head.*`.")] = None,
    max: Annotated[list[str] | None, Query(description="Allow this growth: `flops=5%`.")] = None,
) -> Response:
    """Say what changed from version `a` to version `b`."""
    sides = [resolve(store.db, *parse_reference(model)) for model in (a, b)]
    limits = read_limits(max or ())
    required = any(name in MEASURED for name in limits)
    profiles = [read_profiles(store, side, required=required) for side in sides]
    options = profiles, ignore or (), limits
    return answer_from(pool, from_document.diff, [side.graph for side in sides], *options)


@router.get("/diff/view", response_model=answers.View)
def diff_view(
    store: StoreDep,
    pool: Documents,
    a: Model,
    b: Model,
    opened: Opened = None,
    reveal: Annotated[
        str | None, Query(description="Open down to the change at this path.")
    ] = None,
    removed: Annotated[bool, Query(description="That change is a removal.")] = False,
) -> Response:
    """Give two versions as one drawing. Without `open`, the changes are open."""
    chosen = None if opened is None else [node for node in opened if node]
    graphs = [resolve(store.db, *parse_reference(model)).graph for model in (a, b)]
    return answer_from(pool, compare, graphs, open=chosen, reveal=reveal, removed=removed)


def answer_from(
    pool: DocumentPool, function: Callable[..., Any], graphs: list[str], *args: Any, **named: Any
) -> Response:
    """Answer with what a function of these graphs returns."""
    content = pool.run(from_document.as_json, graphs, *args, function=function, **named)
    return Response(content, media_type="application/json")
