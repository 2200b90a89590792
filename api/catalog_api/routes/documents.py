"""Exports, drawings and diffs, which are made from graph documents."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec.structs import replace

from catalog.graph import answers
from catalog.graph.analysis.diff.budgets import read_limits
from catalog.graph.format import codec
from catalog.graph.graph import Graph
from catalog.graph.profiles.comparison import diff_with_profiles
from catalog.graph.render.exports import FORMATS
from catalog.graph.render.view import compare, lighting, view
from catalog.names import parse_reference
from catalog.projection.documents import load_graph, read_document
from catalog.registry.lookup import resolve
from catalog.registry.profiles import load_profiles
from catalog.storage.store import Store
from catalog_api.deps import ResolvedGraph, StoreDep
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
    request: Request,
    store: StoreDep,
    resolved: ResolvedGraph,
    format: answers.ExportFormat = "json",
    depth: Depth = None,
    types: Types = None,
    document_version: Annotated[
        int | None, Query(ge=1, description="The newest document version that you can read.")
    ] = None,
) -> Response:
    """Give a version's graph document, or a file for another tool."""
    content: str | bytes
    if format == "json" and depth is None and types is None:
        content = _document(store, resolved.graph, document_version or _implied_version(request))
    else:
        content = load_graph(store, resolved.graph).export(format, depth, type_names(types))
    kind = FORMATS[format]
    name = f"{resolved.model}-{resolved.version}{kind.suffix}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=kind.media_type)


@router.get("/models/{name}/versions/{version}/view", name="view")
def draw(
    store: StoreDep,
    resolved: ResolvedGraph,
    opened: Opened = None,
    reveal: Reveal = None,
    grad: Grad = False,
) -> answers.View:
    """Give what to draw: the top-level modules, and the inside of each open one."""
    return view(load_graph(store, resolved.graph), open=opened or [], reveal=reveal, grad=grad)


@router.get("/models/{name}/versions/{version}/view/lighting")
def view_lighting(
    store: StoreDep,
    resolved: ResolvedGraph,
    opened: Opened = None,
    reveal: Reveal = None,
    grad: Grad = False,
    node: Annotated[str | None, Query(description="A node's id. By default, `reveal`.")] = None,
    reach: Literal["direct", "all"] = "direct",
) -> answers.Lighting:
    """Give the nodes and edges of that view which flow into and out of a selection."""
    graph = load_graph(store, resolved.graph)
    return lighting(graph, opened or [], reveal, grad, node, direct=reach == "direct")


@router.get("/diff")
def diff(
    store: StoreDep,
    a: Model,
    b: Model,
    ignore: Annotated[list[str] | None, Query(description="Leave out modules: `head.*`.")] = None,
    max: Annotated[list[str] | None, Query(description="Allow this growth: `flops=5%`.")] = None,
) -> answers.Diff:
    """Say what changed from version `a` to version `b`."""
    first, second = (resolve(store.db, *parse_reference(model)) for model in (a, b))
    graphs = load_graph(store, first.graph), load_graph(store, second.graph)
    profiles = load_profiles(store, first), load_profiles(store, second)
    return diff_with_profiles(graphs, profiles, ignore or (), read_limits(max or ()))


@router.get("/diff/view")
def diff_view(
    store: StoreDep,
    a: Model,
    b: Model,
    opened: Opened = None,
    reveal: Annotated[
        str | None, Query(description="Open down to the change at this path.")
    ] = None,
    removed: Annotated[bool, Query(description="That change is a removal.")] = False,
) -> answers.View:
    """Give two versions as one drawing. Without `open`, the changes are open."""
    chosen = None if opened is None else [node for node in opened if node]
    return compare(_graph(store, a), _graph(store, b), open=chosen, reveal=reveal, removed=removed)


def _document(store: Store, graph: str, readable: int | None) -> bytes:
    """Return the stored bytes, or to a reader of version 1 the part of them that it knows."""
    if readable == 1:
        return codec.encode(replace(load_graph(store, graph).document, version=1))
    return read_document(store, graph)


def _implied_version(request: Request) -> int | None:
    """The first release's client reads only version 1, and cannot say so. This is how it asks."""
    is_httpx = request.headers.get("user-agent", "").startswith("python-httpx/")
    return 1 if is_httpx and request.url.query == "format=json" else None


def _graph(store: Store, reference: str) -> Graph:
    return load_graph(store, resolve(store.db, *parse_reference(reference)).graph)
