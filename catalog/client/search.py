"""Questions about the whole catalog, and raw Cypher."""

from collections.abc import Mapping
from typing import Any

from catalog.client.connection import Body, Connected, route
from catalog.client.models import check_stored, version_route
from catalog.client.queries import type_names

Parameters = Mapping[str, Any] | None


class Search(Connected):
    def search(self, q: str | None = None, *, limit: int | None = None, **filters: Any) -> Body:
        """Models, and the places in them, that fit every filter of `GET /search`."""
        if types := filters.get("type"):
            filters["type"] = type_names(types)
        return self._connection.pages("/search", q=q, limit=limit, **filters)

    def similar(self, model: str, limit: int = 10) -> Body:
        """The models most like this one by structure, the nearest first."""
        return self._connection.pages(version_route(model, "similar"), limit=limit)

    def totals(self, period: str | None = None) -> Body:
        """Totals of the catalog, by team, and by "day", "week", "month" or "year"."""
        return self._connection.get("/overview", period=period)

    def cypher(self, query: str, parameters: Parameters = None, model: str | None = None) -> Body:
        """Run a query that only reads. `model` binds `$graph`."""
        body = {"query": query, **_arguments(parameters, model)}
        return self._connection.call("POST", "/cypher", json=body)

    def schema(self) -> Body:
        """The labels and relationships to write Cypher against, and queries to start from."""
        return self._connection.get("/cypher/schema")

    def queries(self) -> Body:
        """The saved queries."""
        return self._connection.pages("/queries")

    def query(self, name: str) -> Body:
        """One saved query."""
        return self._connection.get(route("queries", name))

    def save_query(
        self,
        name: str,
        query: str,
        parameters: Parameters = None,
        model: str | None = None,
        **details: Any,
    ) -> Body:
        """Save or replace a query. `details` are `description`, `display` and `pinned`."""
        body = {"query": query, **_arguments(parameters, model), **details}
        return self._connection.call("PUT", route("queries", name), json=body)

    def update_query(self, name: str, **details: Any) -> Body:
        """Change a saved query's `description`, `display` or `pinned`."""
        return self._connection.call("PATCH", route("queries", name), json=details)

    def run_query(self, name: str, parameters: Parameters = None, model: str | None = None) -> Body:
        """Run a saved query, with these in place of the values that it was saved with."""
        body = _arguments(parameters, model)
        return self._connection.call("POST", route("queries", name, "run"), json=body)

    def delete_query(self, name: str) -> None:
        """Delete a saved query."""
        self._connection.call("DELETE", route("queries", name))


def _arguments(parameters: Parameters, model: str | None) -> Body:
    bound = {} if model is None else {"model": check_stored(model)}
    return {"parameters": dict(parameters or {}), **bound}
