"""Questions about one or two graphs. A server answers for stored ones, and memory for the rest."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from catalog.client.connection import Body
from catalog.client.models import Model, local_graph, version_route
from catalog.client.profiles import Profiles
from catalog.client.saved_profiles import local_profile
from catalog.graph.analysis import questions
from catalog.graph.figures import MEASURES

if TYPE_CHECKING:
    from catalog.graph.answers import By, Cost, ExportFormat
    from catalog.graph.graph import Graph


class Queries(Profiles):
    def graph(self, model: Model) -> "Graph":
        """Return the whole graph of a stored version or a saved file."""
        from catalog.graph.graph import Graph

        return local_graph(model) or Graph.from_json(self.export(model))

    def ask(
        self, model: Model, question: str, /, *values: Any, limit: int | None = None, **named: Any
    ) -> Body:
        """Answer any question in the table by its name, with all of its items or `limit`."""
        asked = questions.question(question)
        arguments = asked.bind(values, named)
        if "types" in arguments:
            arguments["types"] = type_names(arguments["types"])
        is_measured = question == "costliest" and arguments["by"] in MEASURES
        if is_measured and (profile := local_profile(model)):
            return profile.costliest(arguments["by"], limit)
        if graph := local_graph(model):
            return _body(asked.answer(graph.structure, arguments, limit))
        route = (asked.route or asked.name).format_map(arguments).split("/")
        query = {
            parameter.query or parameter.name: arguments[parameter.name]
            for parameter in asked.parameters
            if not asked.is_in_route(parameter)
        }
        questions.check_limit(limit)
        body = self._connection.get(version_route(model, *route), limit=limit, **query)
        if not body.get("next") or len(body["items"]) == limit:
            return body
        # `latest` or an alias may move between two pages, which would mix two graphs.
        version = self._connection.get(version_route(model))
        path = version_route(f"{version['model']}:{version['number']}", *route)
        body = self._connection.get(path, limit=limit, **query)
        while body["next"] and len(body["items"]) != limit:
            left = limit and limit - len(body["items"])
            page = self._connection.get(path, limit=left, cursor=body["next"], **query)
            body["items"] += page["items"]
            body["next"] = page["next"]
        return body

    def feeders(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return what feeds `layer` directly; with `grad`, what hands it gradients."""
        return self.ask(model, "feeders", layer, depth, types, by, grad)

    def consumers(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return what `layer` feeds directly."""
        return self.ask(model, "consumers", layer, depth, types, by, grad)

    def upstream(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return all that `layer` depends on."""
        return self.ask(model, "upstream", layer, depth, types, by, grad)

    def downstream(
        self,
        model: Model,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Iterable[str | type] | None = None,
        by: "By" = "module",
    ) -> Body:
        """Return all that depends on `layer`."""
        return self.ask(model, "downstream", layer, depth, types, by, grad)

    def path(
        self, model: Model, a: str, b: str, *, grad: bool = False, by: "By" = "module"
    ) -> Body:
        """The layers on a shortest route from `a` to `b`, ends included."""
        return self.ask(model, "path", a, b, by, grad)

    def edges(
        self,
        model: Model,
        depth: int | None = None,
        types: Iterable[str | type] | None = None,
        *,
        grad: bool = False,
        by: "By" = "module",
    ) -> Body:
        """Every edge between layers, modules at `depth` or the outermost modules of `types`."""
        return self.ask(model, "edges", depth, types, by, grad)

    def tree(self, model: Model, module: str = "", depth: int | None = None) -> Body:
        """`module` and all below it, or only `depth` levels of that, with totals."""
        return self.ask(model, "tree", module, depth)

    def ops(self, model: Model, module: str = "", *, reverse: bool = False) -> Body:
        """The ops that ran inside `module`, in execution order or reversed."""
        return self.ask(model, "ops", module, reverse)

    def op(self, model: Model, index: int) -> Body:
        """One op with its tensors, its aten ops and its neighbours."""
        return self.ask(model, "op", index)

    def costliest(self, model: Model, by: "Cost" = "flops", limit: int | None = None) -> Body:
        """The layers with the most "params", "flops" or "output_bytes", or "seconds" measured."""
        return self.ask(model, "costliest", by, limit=limit)

    def cuts(self, model: Model, max_tensors: int | None = None) -> Body:
        """The places between modules that few tensors cross, with those tensors."""
        return self.ask(model, "cuts", max_tensors)

    def findings(self, model: Model) -> Body:
        """What never ran, gets no gradient, is thrown away, is tied or cannot be seen."""
        return self.ask(model, "findings")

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
        *,
        by: "By" = "module",
    ) -> str:
        """The graph as text in another tool's format, or drawn as "text" or "svg"."""
        from catalog.graph.document import VERSION

        names = type_names(types)
        if graph := local_graph(model):
            return graph.export(format, depth, names, by=by)
        query: Body = {"format": format, "depth": depth, "types": names, "by": by}
        query["document_version"] = VERSION
        return self._connection.send("GET", version_route(model, "export"), query=query).text


questions.add_methods(Queries, leading=1)


def type_names(types: Iterable[str | type] | None) -> list[str] | None:
    if types is None:
        return None
    kinds = [types] if isinstance(types, str | type) else types
    return [kind if isinstance(kind, str) else kind.__name__ for kind in kinds]


def _body(answer: Any) -> Body:
    return cast(Body, answer)
