"""Questions about one version, answered in Cypher."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request, Response

from catalog.errors import InvalidInput
from catalog.graph import answers
from catalog.graph.analysis.flow import Question
from catalog.projection.questions.stored import StoredGraph, Window
from catalog.registry.questions import StoredVersion
from catalog.storage.database import Record
from catalog_api.deps import VersionPath
from catalog_api.paging import Paging

router = APIRouter(prefix="/models/{name}/versions/{version}", tags=["questions"])

_LARGEST = 2**31
Layer = Annotated[str, Query(description="A module's path, as in `named_modules()`.")]
Within = Annotated[str, Query(description="Only this module. The root's path is empty.")]
Depth = Annotated[
    int | None,
    Query(le=_LARGEST, description="Answer with the modules this many levels below the root."),
]
Grad = Annotated[bool, Query(description="Follow gradients, in the place of values.")]
Types = Annotated[
    list[str] | None,
    Query(description="Use the outermost modules of these classes. Repeat it, or use commas."),
]


def type_names(types: list[str] | None) -> list[str] | None:
    """Read `types=A&types=B` and `types=A,B` alike."""
    if types is None:
        return None
    names = [name.strip() for given in types for name in given.split(",")]
    if not all(names):
        raise InvalidInput("A name in types is empty. Write types=Conv2d,Linear.")
    return names


class Asker(NamedTuple):
    """A version and a page. These routes are the busiest, so each is one trip to a thread."""

    version: StoredVersion
    page: Paging

    def listed(self, ask: Callable[[StoredGraph], Record]) -> Response:
        return self.paged(ask(self.version.graph()))

    def paged(self, answer: Record) -> Response:
        answer["items"], answer["next"] = self.page.cut_at_offset(answer["items"])
        return _json(answer)


async def _asker(
    request: Request,
    name: str,
    version: VersionPath,
    limit: Annotated[
        int | None, Query(ge=1, description="The most items to return; by default, all that fit.")
    ] = None,
    cursor: Annotated[str | None, Query(description="`next` from the page before.")] = None,
) -> Asker:
    most = request.app.state.settings.max_page_size
    page = Paging(min(limit or most, most), cursor)
    window = Window(page.offset, page.limit + 1)
    return Asker(StoredVersion(request.app.state.store.db, name, version, window), page)


Asking = Annotated[Asker, Depends(_asker)]


def _json(body: Record) -> Response:
    return Response(msgspec.json.encode(body), media_type="application/json")


def _add_related(question: Question, description: str) -> None:
    def related(asking: Asking, of: Layer, depth: Depth = None, grad: Grad = False) -> Response:
        return asking.paged(asking.version.related(question, of, depth, grad=grad))

    router.add_api_route(
        f"/{question}",
        related,
        name=question,
        description=description,
        response_model=answers.RelatedAnswer,
    )


_add_related("feeders", "List what feeds a module directly, with the ops in between.")
_add_related("consumers", "List what a module feeds directly, with the ops in between.")
_add_related("upstream", "List all that a module depends on.")
_add_related("downstream", "List all that depends on a module.")


@router.get("/path", response_model=answers.ModulesAnswer)
def path(asking: Asking, a: Layer, b: Layer, grad: Grad = False) -> Response:
    """List the layers on a shortest route from `a` to `b`, ends included, or none."""
    return asking.listed(lambda graph: graph.path(a, b, grad=grad))


@router.get("/edges", response_model=answers.EdgesAnswer)
def edges(asking: Asking, depth: Depth = None, types: Types = None, grad: Grad = False) -> Response:
    """List the edges between layers, modules at `depth`, or the outermost modules of `types`."""
    return asking.listed(lambda graph: graph.edges(depth, type_names(types), grad=grad))


@router.get("/tree", response_model=answers.TreeAnswer)
def tree(
    asking: Asking,
    module: Within = "",
    depth: Annotated[int | None, Query(le=_LARGEST, description="Levels below `module`.")] = None,
) -> Response:
    """List a module and all below it, with totals."""
    return asking.listed(lambda graph: graph.tree(module, depth))


@router.get("/ops", response_model=answers.OpsAnswer)
def ops(asking: Asking, module: Within = "", reverse: bool = False) -> Response:
    """List ops in execution order, or reversed."""
    return asking.listed(lambda graph: graph.ops(module, reverse=reverse))


@router.get("/ops/{index}", response_model=answers.OpAnswer)
def op(
    request: Request,
    name: str,
    version: VersionPath,
    index: Annotated[int, Path(ge=-_LARGEST, le=_LARGEST)],
) -> Response:
    """Give one op, with its tensors and aten ops."""
    return _json(StoredVersion(request.app.state.store.db, name, version).graph().op(index))


@router.get("/costliest", response_model=answers.ModulesAnswer)
def costliest(asking: Asking, by: answers.Cost = "flops") -> Response:
    """List the layers that have any parameters, FLOPs or output bytes, the most first."""
    return asking.listed(lambda graph: graph.costliest(by))


@router.get("/findings", response_model=answers.FindingsAnswer)
def findings(asking: Asking) -> Response:
    """List what never ran, gets no gradient, is thrown away, is tied or cannot be seen."""
    return asking.listed(StoredGraph.findings)
