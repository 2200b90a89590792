"""A route for each row in the table of questions."""

from contextlib import suppress
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response

from catalog.errors import Busy, InvalidInput, TooLarge
from catalog.graph.analysis.questions import (
    DEPTH,
    GRAD,
    QUESTIONS,
    REQUIRED,
    TYPES,
    Parameter,
    QuestionSpec,
    set_signature,
)
from catalog.graph.figures import MEASURES
from catalog.projection.pool import DocumentPool
from catalog.projection.questions import from_document
from catalog.projection.questions.names import StaleProjection
from catalog.projection.questions.stored import StoredGraph, Window
from catalog.registry.lookup import resolve
from catalog.registry.profiles import load_profile
from catalog.registry.questions import StoredVersion
from catalog.settings.api import ApiSettings
from catalog.storage.database import Record
from catalog_api import first_client
from catalog_api.deps import VersionPath
from catalog_api.paging import Paging, encode_cursor

router = APIRouter(prefix="/models/{name}/versions/{version}", tags=["questions"])

_LARGEST = 2**31
Depth = Annotated[int | None, Query(le=_LARGEST, description=DEPTH.help)]
Types = Annotated[list[str] | None, Query(description=TYPES.help)]
Grad = Annotated[bool, Query(description=GRAD.help)]
_Limit = Annotated[
    int | None, Query(ge=1, description="The most items to return; by default, all that fit.")
]
_Cursor = Annotated[str | None, Query(description="`next` from the page before.")]


def _annotation(parameter: Parameter, *, in_route: bool) -> Any:
    kind: Any = list[str] if parameter.kind is list else parameter.kind
    if parameter.choices:
        kind = Literal[parameter.choices]
    if in_route:
        return Annotated[kind, Path(ge=-_LARGEST, le=_LARGEST) if kind is int else Path()]
    largest = _LARGEST if kind is int else None
    query = Query(alias=parameter.query, description=parameter.help, le=largest)
    return Annotated[kind | None if parameter.default is None else kind, query]


def type_names(types: list[str] | None) -> list[str] | None:
    """Read `types=A&types=B` and `types=A,B` alike."""
    if types is None:
        return None
    names = [name.strip() for given in types for name in given.split(",")]
    if not all(names):
        raise InvalidInput("A name in types is empty. Write types=Conv2d,Linear.")
    return names


def _answer(
    question: QuestionSpec, state: Any, version: StoredVersion, page: Paging, arguments: Record
) -> Record:
    """Ask Neo4j where it has a query that is the quicker way, and otherwise the document."""
    method = question.function.partition(":")[2]
    if method == "costliest" and arguments["by"] in MEASURES:
        resolved = resolve(version.db, version.name, version.version)
        ranked: Record = load_profile(state.store, resolved).costliest(arguments["by"])
        ranked["items"], ranked["next"] = page.slice(ranked["items"])
        return ranked
    has_cypher = hasattr(StoredGraph, method)
    if has_cypher:
        # TooLarge and Busy: the walk does not fit in Neo4j's memory.
        with suppress(StaleProjection, TooLarge, Busy):
            if not _is_slow_in_cypher(question, state.settings, version, page, arguments):
                target = version if hasattr(version, method) else version.graph()
                answer: Record = getattr(target, method)(*question.leading, **arguments)
                if question.is_list:
                    answer["items"], answer["next"] = page.cut_at_offset(answer["items"])
                return answer
    graph = version.graph()
    documents: DocumentPool = state.documents
    body, items, has_more = documents.run(
        from_document.page, [graph.graph], question.name, arguments, page.offset, page.limit
    )
    if items is not None:
        body["items"] = msgspec.Raw(items)
        body["next"] = encode_cursor(page.offset + page.limit) if has_more else None
    if has_cypher:
        with suppress(StaleProjection):
            query = getattr(graph._replace(is_dry_run=True), method)(*question.leading, **arguments)
            body |= {name: query[name] for name in ("cypher", "parameters")}
    return body


def _is_slow_in_cypher(
    question: QuestionSpec,
    settings: ApiSettings,
    version: StoredVersion,
    page: Paging,
    arguments: Record,
) -> bool:
    # Neo4j would walk the graph again for each page, and for edges once for each unit.
    if question.name == "edges" or page.offset >= settings.max_page_size:
        return True
    # A walk from all of a layer's calls grows with the square of their number.
    by_call = arguments.get("by") == "call"
    return by_call and version.graph().names.op_count() > settings.cypher_call_ops


def _add_route(question: QuestionSpec) -> None:
    # These routes are the busiest, so each is one trip to a thread and has no dependencies.
    def endpoint(
        request: Request,
        name: str,
        version: str,
        limit: int | None = None,
        cursor: str | None = None,
        **arguments: Any,
    ) -> Response:
        state, settings = request.app.state, request.app.state.settings
        arguments |= {p.name: type_names(arguments[p.name]) for p in lists}
        most = settings.max_edges_page_size if question.name == "edges" else settings.max_page_size
        page = Paging(min(limit or most, most), cursor)
        stored = StoredVersion(state.store.db, name, version, Window(page.offset, page.limit + 1))
        body = _answer(question, state, stored, page, arguments)
        if question.name == "findings" and first_client.asks_for_findings(request):
            # Items from a document are already JSON.
            body = first_client.known_findings(msgspec.json.decode(msgspec.json.encode(body)))
        return Response(msgspec.json.encode(body), media_type="application/json")

    lists = [parameter for parameter in question.parameters if parameter.kind is list]
    fields: list[tuple[str, Any, Any]] = [("request", Request, REQUIRED), ("name", str, REQUIRED)]
    fields.append(("version", VersionPath, REQUIRED))
    for p in question.parameters:
        fields.append((p.name, _annotation(p, in_route=question.is_in_route(p)), p.default))
    if question.is_list:
        fields += [("limit", _Limit, None), ("cursor", _Cursor, None)]
    set_signature(endpoint, fields)
    router.add_api_route(
        f"/{question.route or question.name}",
        endpoint,
        name=question.name,
        description=question.help,
        response_model=get_type_hints(question.load())["return"],
    )


for _question in QUESTIONS.values():
    _add_route(_question)
