"""The table of questions about one graph, which `Graph.ask` and the server both read."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from catalog.errors import InvalidInput, unknown
from catalog.graph.analysis import dimensions, listings, walks
from catalog.graph.analysis.cuts import cuts
from catalog.graph.analysis.findings import findings
from catalog.graph.analysis.index import GraphIndex


class Question(NamedTuple):
    # Takes a GraphIndex and the question's arguments, and returns the body that HTTP gives.
    function: Callable[..., Any]
    # Whether the server answers in Cypher. Otherwise it calls `function` on the document.
    in_cypher: bool = False
    # Arguments for which there is no short query: with one of them, the document answers.
    except_with: tuple[str, ...] = ()

    def has_query(self, arguments: Mapping[str, Any]) -> bool:
        return self.in_cypher and all(arguments.get(name) is None for name in self.except_with)


_UNITS = ("depth", "types")
QUESTIONS = {
    "feeders": Question(partial(walks.related, "feeders"), in_cypher=True, except_with=_UNITS),
    "consumers": Question(partial(walks.related, "consumers"), in_cypher=True, except_with=_UNITS),
    "upstream": Question(partial(walks.related, "upstream"), in_cypher=True, except_with=_UNITS),
    "downstream": Question(
        partial(walks.related, "downstream"), in_cypher=True, except_with=_UNITS
    ),
    "tree": Question(listings.tree, in_cypher=True),
    "ops": Question(listings.ops, in_cypher=True),
    "path": Question(walks.path),
    "edges": Question(walks.edges),
    "op": Question(listings.op),
    "costliest": Question(listings.costliest),
    "shape": Question(dimensions.shape),
    "coupled": Question(dimensions.coupled),
    "channel_groups": Question(dimensions.channel_groups),
    "cuts": Question(cuts),
    "findings": Question(findings),
}


def bind(name: str, values: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """Return every argument of a question by name, given some by position and some by name."""
    if name not in QUESTIONS:
        raise unknown("question", name, QUESTIONS, f"There are: {', '.join(QUESTIONS)}.")
    signature = inspect.signature(partial(QUESTIONS[name].function, None))
    try:
        bound = signature.bind(*values, **named)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "nothing"
        raise InvalidInput(f"{name} takes {takes}: {error}.") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def answer(
    index: GraphIndex, name: str, arguments: Mapping[str, Any], limit: int | None = None
) -> Any:
    """Answer in memory, with at most `limit` items."""
    if limit is not None and limit < 1:
        raise InvalidInput(f"The limit must be at least 1, not {limit}.")
    body = QUESTIONS[name].function(index, **arguments)
    if limit is not None and "items" in body:
        body["items"] = body["items"][:limit]
    return body
