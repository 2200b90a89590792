"""Questions about one or two graphs. A server answers for stored ones, and memory for the rest."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from catalog.client.connection import Body
from catalog.client.models import Model, local_graph, version_route
from catalog.client.profiles import Profiles

if TYPE_CHECKING:
    from catalog.graph.analysis.flow import Question
    from catalog.graph.answers import Cost, ExportFormat
    from catalog.graph.graph import Graph


class Queries(Profiles):
    def graph(self, model: Model) -> "Graph":
        """Return the whole graph of a stored version or a saved file."""
        from catalog.graph.graph import Graph

        return local_graph(model) or Graph.from_json(self.export(model))

    def feeders(
        self, model: Model, layer: str, depth: int | None = None, *, grad: bool = False
    ) -> Body:
        """What feeds `layer` directly, through which ops; with `grad`, what hands it gradients."""
        return self._related("feeders", model, layer, depth, grad)

    def consumers(
        self, model: Model, layer: str, depth: int | None = None, *, grad: bool = False
    ) -> Body:
        """What `layer` feeds directly."""
        return self._related("consumers", model, layer, depth, grad)

    def upstream(
        self, model: Model, layer: str, depth: int | None = None, *, grad: bool = False
    ) -> Body:
        """All that `layer` depends on."""
        return self._related("upstream", model, layer, depth, grad)

    def downstream(
        self, model: Model, layer: str, depth: int | None = None, *, grad: bool = False
    ) -> Body:
        """All that depends on `layer`."""
        return self._related("downstream", model, layer, depth, grad)

    def path(self, model: Model, a: str, b: str, *, grad: bool = False) -> Body:
        """The layers on a shortest route from `a` to `b`, ends included."""
        if graph := local_graph(model):
            return _body(graph.route(a, b, grad=grad))
        return self._ask(model, "path", a=a, b=b, grad=grad)

    def edges(
        self,
        model: Model,
        depth: int | None = None,
        types: Iterable[str | type] | None = None,
        *,
        grad: bool = False,
    ) -> Body:
        """Every edge between layers, modules at `depth` or the outermost modules of `types`."""
        names = type_names(types)
        if graph := local_graph(model):
            from catalog.graph.analysis.items import listing

            found = (graph.grad_edges if grad else graph.edges)(depth, names)
            items = [{"source": source, "target": target} for source, target in sorted(found)]
            return {"items": items, **listing(graph.document)}
        return self._ask(model, "edges", depth=depth, types=names, grad=grad)

    def tree(self, model: Model, module: str = "", depth: int | None = None) -> Body:
        """`module` and all below it, or only `depth` levels of that, with totals."""
        if graph := local_graph(model):
            return _body(graph.tree(module, depth))
        return self._ask(model, "tree", module=module, depth=depth)

    def ops(self, model: Model, module: str = "", *, reverse: bool = False) -> Body:
        """The ops that ran inside `module`, in execution order or reversed."""
        if graph := local_graph(model):
            return _body(graph.list_ops(module, reverse=reverse))
        return self._ask(model, "ops", module=module, reverse=reverse)

    def op(self, model: Model, index: int) -> Body:
        """One op with its tensors, its aten ops and its neighbours."""
        if graph := local_graph(model):
            return _body(graph.op(index))
        return self._connection.get(version_route(model, "ops", index))

    def costliest(self, model: Model, by: "Cost" = "flops", limit: int | None = None) -> Body:
        """The layers with the most "params", "flops" or "output_bytes"."""
        if graph := local_graph(model):
            return _body(graph.costliest(by, limit))
        return self._ask(model, "costliest", by=by, limit=limit)

    def findings(self, model: Model) -> Body:
        """What never ran, gets no gradient, is thrown away, is tied or cannot be seen."""
        if graph := local_graph(model):
            return _body(graph.findings())
        return self._ask(model, "findings")

    def check(self, model: Model, baseline: str | os.PathLike[str] | None = None) -> Body:
        """`findings`, with those `unaccepted` by a baseline file, and its `stale` entries."""
        from catalog.graph.format.baseline import read_baseline, stale, unaccepted, unjudged

        accepted = set() if baseline is None else read_baseline(os.fspath(baseline))
        body = self.findings(model)
        found = body["items"]
        return body | {
            "unaccepted": unaccepted(found, accepted),
            "stale": stale(found, accepted),
            "unjudged": unjudged(found, accepted),
        }

    def diff(
        self,
        a: Model,
        b: Model,
        *,
        ignore: str | Iterable[str] = (),
        max: Mapping[str, str] | None = None,
    ) -> Body:
        """What changed from `a` to `b`, as `Graph.diff`. A local graph is never sent anywhere."""
        patterns = [ignore] if isinstance(ignore, str) else list(ignore)
        first, second = local_graph(a), local_graph(b)
        if first or second:
            from catalog.graph.profiles.comparison import diff_with_profiles

            graphs = first or self.graph(a), second or self.graph(b)
            return _body(diff_with_profiles(graphs, self._profiles_of(a, b), patterns, max))
        limits = [f"{name}={limit}" for name, limit in (max or {}).items()]
        return self._connection.get("/diff", a=a, b=b, ignore=patterns, max=limits)

    def export(
        self,
        model: Model,
        format: "ExportFormat" = "json",
        depth: int | None = None,
        types: Iterable[str | type] | None = None,
    ) -> str:
        """The graph as text in another tool's format, or drawn as "text" or "svg"."""
        from catalog.graph.document import VERSION

        names = type_names(types)
        if graph := local_graph(model):
            return graph.export(format, depth, names)
        query = {"format": format, "depth": depth, "types": names, "document_version": VERSION}
        return self._connection.send("GET", version_route(model, "export"), query=query).text

    def _related(
        self, question: "Question", model: Model, layer: str, depth: int | None, grad: bool
    ) -> Body:
        if graph := local_graph(model):
            return _body(graph.related(question, layer, depth, grad=grad))
        return self._ask(model, question, of=layer, depth=depth, grad=grad)

    def _ask(self, model: Model, question: str, limit: int | None = None, **query: Any) -> Body:
        first = self._connection.page(version_route(model, question), limit=limit, **query)
        if not first["next"] or len(first["items"]) == limit:
            return first
        # `latest` or an alias may move between two pages, which would mix two graphs.
        version = self._connection.get(version_route(model))
        route = version_route(f"{version['model']}:{version['number']}", question)
        return self._connection.pages(route, limit=limit, **query)


def type_names(types: Iterable[str | type] | None) -> list[str] | None:
    if types is None:
        return None
    kinds = [types] if isinstance(types, str | type) else types
    return [kind if isinstance(kind, str) else kind.__name__ for kind in kinds]


def _body(answer: Any) -> Body:
    return cast(Body, answer)
