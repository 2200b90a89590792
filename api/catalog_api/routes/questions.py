"""Questions about one version's graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request, Response

from catalog.errors import Conflict, InvalidInput
from catalog.graph import answers
from catalog.graph.analysis.cuts import CutsAnswer
from catalog.graph.analysis.flow import Relation
from catalog.graph.analysis.questions import QUESTIONS
from catalog.graph.answers import By
from catalog.graph.figures import COSTS, MEASURES
from catalog.graph.format.baseline import KINDS_ADDED_IN
from catalog.projection import from_document
from catalog.projection.pool import DocumentPool
from catalog.projection.stored import StoredGraph
from catalog.registry.lookup import resolve
from catalog.registry.profiles import load_profile
from catalog_api.deps import VersionPath
from catalog_api.paging import Paging, encode_cursor

# These routes are the busiest, so each is one trip to a thread: their dependencies are `async`.
router = APIRouter(prefix="/models/{name}/versions/{version}", tags=["questions"])

_LARGEST = 2**31
_NAME = "A module's path, a call such as relu#1, input:NAME or output:NAME."
Layer = Annotated[str, Query(alias="of", description=_NAME)]
Module = Annotated[str, Query(description="Only what is inside this module.")]
Depth = Annotated[
    int | None,
    Query(le=_LARGEST, description="Answer with the modules this many levels below the root."),
]
Types = Annotated[
    list[str] | None, Query(description="Answer with the outermost modules of these classes.")
]
Grad = Annotated[bool, Query(description="Follow gradients, from the outputs back.")]
Ranking = Literal[(*COSTS, *MEASURES)]  # type: ignore[valid-type]


@dataclass(frozen=True)
class Asker:
    """Answers questions about the version in a request's path, a page at a time."""

    request: Request
    name: str
    version: str
    limit: int | None = None
    cursor: str | None = None

    def ask(self, question: str, /, **arguments: Any) -> Response:
        state, page = self.request.app.state, self.page(question)
        db = state.store.db
        graph = resolve(db, self.name, self.version).graph
        if QUESTIONS[question].has_query(arguments):
            body = StoredGraph(db, graph).ask(question, arguments, page.offset, page.limit + 1)
            if body is not None:
                return _json(body | dict(page.cut(body["items"])))
        documents: DocumentPool = state.documents
        body, items, has_more = documents.run(
            from_document.page, [graph], question, arguments, page.offset, page.limit
        )
        if items is not None:
            body["items"] = msgspec.Raw(items)
            body["next"] = encode_cursor(page.offset + page.limit) if has_more else None
        return _json(body | {"cypher": None, "parameters": {"graph": graph, **arguments}})

    def page(self, question: str) -> Paging:
        settings = self.request.app.state.settings
        most = settings.max_edges_page_size if question == "edges" else settings.max_page_size
        return Paging(min(self.limit or most, most), self.cursor)


async def _for_one(request: Request, name: str, version: VersionPath) -> Asker:
    return Asker(request, name, version)


async def _for_list(
    request: Request,
    name: str,
    version: VersionPath,
    limit: Annotated[
        int | None, Query(ge=1, description="The most items to return; by default, all that fit.")
    ] = None,
    cursor: Annotated[str | None, Query(description="`next` from the page before.")] = None,
) -> Asker:
    return Asker(request, name, version, limit, cursor)


ForOne = Annotated[Asker, Depends(_for_one)]
ForList = Annotated[Asker, Depends(_for_list)]


def _related(relation: Relation) -> Callable[..., Response]:
    def related(
        asker: ForList,
        layer: Layer,
        depth: Depth = None,
        types: Types = None,
        by: By = "module",
        grad: Grad = False,
    ) -> Response:
        """List what feeds a layer or what it feeds: directly, or by any route."""
        units = {"depth": depth, "types": type_names(types), "by": by}
        return asker.ask(relation, layer=layer, grad=grad, **units)

    return related


for _name in get_args(Relation):
    router.get(f"/{_name}", name=_name, response_model=answers.RelatedAnswer)(_related(_name))


@router.get("/path", response_model=answers.ModulesAnswer)
def path(
    asker: ForList,
    a: Annotated[str, Query(description=f"Where to start. {_NAME}")],
    b: Annotated[str, Query(description="Where to end.")],
    by: By = "module",
    grad: Grad = False,
) -> Response:
    """List the layers on a shortest route from one to another, ends included."""
    return asker.ask("path", a=a, b=b, by=by, grad=grad)


@router.get("/edges", response_model=answers.EdgesAnswer)
def edges(
    asker: ForList, depth: Depth = None, types: Types = None, by: By = "module", grad: Grad = False
) -> Response:
    """List every edge between layers, or between larger units."""
    units = {"depth": depth, "types": type_names(types), "by": by}
    return asker.ask("edges", grad=grad, **units)


@router.get("/tree", response_model=answers.TreeAnswer)
def tree(
    asker: ForList,
    module: Module = "",
    depth: Annotated[
        int | None, Query(le=_LARGEST, description="Only this many levels below the module.")
    ] = None,
) -> Response:
    """Give the module tree, with parameters, FLOPs and activation bytes."""
    return asker.ask("tree", module=module, depth=depth)


@router.get("/ops", response_model=answers.OpsAnswer)
def ops(
    asker: ForList,
    module: Module = "",
    reverse: Annotated[bool, Query(description="Start from the last op.")] = False,
) -> Response:
    """List the ops in execution order."""
    return asker.ask("ops", module=module, reverse=reverse)


@router.get("/ops/{index}", response_model=answers.OpAnswer)
def op(asker: ForOne, index: Annotated[int, Path(ge=-_LARGEST, le=_LARGEST)]) -> Response:
    """Give one op with its tensors and aten ops."""
    return asker.ask("op", index=index)


@router.get("/costliest", response_model=answers.ModulesAnswer)
def costliest(asker: ForList, by: Ranking = "flops") -> Response:
    """List the layers with the most FLOPs, parameters or bytes, or by a profile, time."""
    if by not in MEASURES:
        return asker.ask("costliest", by=by)
    store = asker.request.app.state.store
    ranked = load_profile(store, resolve(store.db, asker.name, asker.version)).costliest(by)
    page = asker.page("costliest")
    return _json(ranked | dict(page.cut(ranked["items"][page.offset :])))


@router.get("/shape", response_model=answers.ShapeAnswer)
def shape(asker: ForOne, layer: Layer) -> Response:
    """Give the shape of a tensor, or of a layer's first result, in `batch` and `length`."""
    return asker.ask("shape", layer=layer)


@router.get("/coupled", response_model=answers.CoupledAnswer)
def coupled(
    asker: ForList,
    layer: Layer,
    channels: Annotated[list[int], Query(description="An output channel. Repeat it for more.")],
) -> Response:
    """List each slice of a parameter or buffer that must go with some of a layer's channels."""
    return asker.ask("coupled", layer=layer, channels=channels)


@router.get("/channel_groups", response_model=answers.ChannelGroupsAnswer)
def channel_groups(
    asker: ForList,
    layer: Annotated[str | None, Query(alias="of", description="Only this layer's.")] = None,
) -> Response:
    """List each set of layers whose channels go together."""
    return asker.ask("channel_groups", layer=layer)


@router.get("/cuts", response_model=CutsAnswer)
def cuts(
    asker: ForList,
    max_tensors: Annotated[
        int | None, Query(le=_LARGEST, description="The most tensors that may cross.")
    ] = None,
) -> Response:
    """List the places between modules that few tensors cross."""
    return asker.ask("cuts", max_tensors=max_tensors)


@router.get("/findings", response_model=answers.FindingsAnswer)
def findings(asker: ForList) -> Response:
    """List what never ran, gets no gradient, is thrown away, is tied or cannot be seen."""
    answer = asker.ask("findings")
    # Only the 0.2 client sends this name with no release. It would write a newer kind of finding
    # into a baseline that it cannot read.
    if asker.request.headers.get("user-agent") == "torch-catalog":
        kinds = {item["kind"] for item in msgspec.json.decode(answer.body)["items"]}
        if newer := sorted(kinds & KINDS_ADDED_IN[3]):
            raise Conflict(
                f"This client is too old to check for {newer[0]}. Upgrade torch-catalog."
            )
    return answer


def type_names(types: list[str] | None) -> list[str] | None:
    """Read `types=A&types=B` and `types=A,B` alike."""
    if types is None:
        return None
    names = [name.strip() for given in types for name in given.split(",")]
    if not all(names):
        raise InvalidInput("A name in types is empty. Write types=Conv2d,Linear.")
    return names


def _json(body: object) -> Response:
    return Response(msgspec.json.encode(body), media_type="application/json")
