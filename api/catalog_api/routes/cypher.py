"""Raw Cypher, and saved queries."""

from typing import Any

from fastapi import APIRouter, Response

from catalog.errors import InvalidQuery
from catalog.names import parse_reference
from catalog.projection.cypher.console import Console
from catalog.projection.cypher.guide import GUIDE
from catalog.protocol.search import (
    CypherRequest,
    CypherResult,
    Guide,
    QueryArguments,
    QueryChanges,
    QueryToSave,
    SavedQuery,
)
from catalog.registry import saved_queries as saved
from catalog.registry.lookup import resolve
from catalog.storage.store import Store
from catalog_api.conditions import Conditions, with_etag
from catalog_api.deps import ConsoleDep, Page, Reader, StoreDep, Submitter
from catalog_api.paging import Paged

router = APIRouter(tags=["cypher"])


@router.post("/cypher", response_model=CypherResult)
def run_cypher(body: CypherRequest, store: StoreDep, console: ConsoleDep) -> Response:
    """Run a query that only reads."""
    return _run(store, console, body.query, body.parameters, body.model)


@router.get("/cypher/schema")
async def cypher_schema() -> Guide:
    """Give the public labels and relationships, and queries to start from."""
    return GUIDE


@router.get("/queries")
def list_queries(
    store: StoreDep, page: Page, reader: Reader, pinned: bool | None = None, team: str | None = None
) -> Paged[SavedQuery]:
    """List saved queries by name."""
    found = saved.list_queries(store.db, reader, pinned, team, page.after(str), page.limit + 1)
    return page.cut(found, lambda query: query.name)


@router.get("/queries/{name}")
def get_query(name: str, reader: Reader, store: StoreDep, response: Response) -> SavedQuery:
    """Give one saved query."""
    return with_etag(response, saved.get_query(store.db, name, reader))


@router.put("/queries/{name}")
def save_query(
    name: str,
    body: QueryToSave,
    actor: Submitter,
    store: StoreDep,
    console: ConsoleDep,
    conditions: Conditions,
    response: Response,
) -> SavedQuery:
    """Save a query for the token's team, or replace one. It must parse, and only read."""
    saved.check_name(name)
    model = saved.used_model(body.query, body.model)
    console.check(body.query, _bound(store, body.parameters, model))
    query = store.db.transaction(
        lambda tx: saved.save_query(tx, name, actor, body, conditions.check)
    )
    return with_etag(response, query)


@router.patch("/queries/{name}")
def change_query(
    name: str,
    changes: QueryChanges,
    actor: Submitter,
    store: StoreDep,
    conditions: Conditions,
    response: Response,
) -> SavedQuery:
    """Pin or unpin a saved query, or change its description or display."""
    query = store.db.transaction(
        lambda tx: saved.change_query(tx, name, actor, changes, conditions.check)
    )
    return with_etag(response, query)


@router.delete("/queries/{name}", status_code=204)
def delete_query(name: str, actor: Submitter, store: StoreDep, conditions: Conditions) -> None:
    """Delete a saved query."""
    store.db.transaction(lambda tx: saved.delete_query(tx, name, actor, conditions.check))


@router.post("/queries/{name}/run", response_model=CypherResult)
def run_query(
    name: str,
    reader: Reader,
    store: StoreDep,
    console: ConsoleDep,
    given: QueryArguments | None = None,
) -> Response:
    """Run a saved query, with other parameters or another model if they are given."""
    query, given = saved.get_query(store.db, name, reader), given or QueryArguments()
    parameters = query.parameters | given.parameters
    return _run(store, console, query.query, parameters, given.model or query.model)


def _run(
    store: Store, console: Console, query: str, parameters: dict[str, Any], model: str | None
) -> Response:
    bound = _bound(store, parameters, model)
    try:
        return Response(console.run(query, bound), media_type="application/json")
    except InvalidQuery as error:
        lacks_graph = "$graph" in query and "graph" not in bound
        if lacks_graph and str(error).startswith("Expected parameter"):
            raise InvalidQuery(f"{error}. Name a model, and its graph becomes $graph.") from None
        raise


def _bound(store: Store, parameters: dict[str, Any], model: str | None) -> dict[str, Any]:
    if not model:
        return parameters
    return parameters | {"graph": resolve(store.db, *parse_reference(model)).graph}
