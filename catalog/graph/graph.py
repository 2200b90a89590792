"""The public face of a graph document. The diff and the exports are imported on first use."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from catalog.errors import InvalidInput, NotFound, unknown
from catalog.graph import answers
from catalog.graph.analysis import dimensions, listings, questions, walks
from catalog.graph.analysis.cuts import CutsAnswer, cuts
from catalog.graph.analysis.flow import Flow, Relation
from catalog.graph.analysis.index import GraphIndex, Types, type_list
from catalog.graph.analysis.stages import Balance, Measurements, StagesAnswer, stages
from catalog.graph.answers import By
from catalog.graph.document import BlindSpot, Document, GradOp, Invariant, Module, Op, Tensor
from catalog.graph.format import canonical, codec

if TYPE_CHECKING:
    import networkx


class Graph:
    """What fed what in one run of a model. Made by `catalog.trace`, `record` or `from_json`."""

    def __init__(self, document: Document, values: Mapping[str, Any] | None = None) -> None:
        self.document = document
        self.structure = GraphIndex(document)
        # What `keep=` asked for, by tensor name.
        self.kept = values or {}
        self._stored: bytes | None = None
        # The device and library versions, which only the process that traced it knows.
        self.traced_with: dict[str, Any] | None = None

    @classmethod
    def from_json(cls, text: str | bytes) -> "Graph":
        """Read and validate a graph document."""
        return cls(codec.decode(text))

    @classmethod
    def _from_stored(cls, data: bytes, graph_id: str) -> "Graph":
        """Read the bytes that were stored under an id, and keep them as they are."""
        graph = cls(codec.decode_stored(data, graph_id))
        graph._stored = data
        return graph

    def to_json(self) -> str:
        """Return the graph document. The same run always gives the same text."""
        return (self._stored or codec.encode(self.document)).decode()

    @cached_property
    def id(self) -> str:
        """The hash of the document, which is `$graph` in Cypher."""
        return codec.graph_id(self._stored or codec.encode(self.document))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the structure alone."""
        return canonical.fingerprint(self.document)

    @property
    def modules(self) -> list[Module]:
        """Every named module, the root first."""
        return self.document.modules

    @property
    def ops(self) -> list[Op]:
        """Every op, in execution order."""
        return self.document.ops

    @property
    def grad_ops(self) -> list[GradOp]:
        """Autograd's nodes in the order that they would run. `.op` is an index into `ops`."""
        return self.structure.backward().ops

    @property
    def tensors(self) -> list[Tensor]:
        return self.document.tensors

    @property
    def blind_spots(self) -> list[BlindSpot]:
        """Where the trace could not follow a value. With none, the graph is exact."""
        return self.document.blind_spots

    @property
    def invariants(self) -> dict[Invariant, bool | None]:
        """Whether "batch", "causal" and "padding" held under `check=True`. None is not tested."""
        return self.document.invariants

    def value(self, name: str) -> Any:
        """Return a tensor that was kept by `keep=`, as it was before any later in-place write."""
        if name in self.kept:
            return self.kept[name]
        names = [tensor.name for tensor in self.tensors]
        if name not in names:
            raise unknown("tensor", name, names)
        raise NotFound(
            f"The data of {name!r} was not kept. Trace with keep=True, or with its module's path "
            "in keep=."
        )

    def ask(self, question: str, /, *values: Any, limit: int | None = None, **named: Any) -> Any:
        """Answer any question in the table by its name, with the body that HTTP gives."""
        arguments = questions.bind(question, values, named)
        return questions.answer(self.structure, question, arguments, limit)

    def edges(
        self, depth: int | None = None, types: Types | None = None, *, by: By = "module"
    ) -> set[tuple[str, str]]:
        """Return (source, target) for layers, modules at `depth` or the outermost of `types`.

        With `by="call"`, each call of those is a unit, and the edges have no cycles.
        """
        return Flow.forward(self.structure).edges(depth, types, by)

    def grad_edges(
        self, depth: int | None = None, types: Types | None = None, *, by: By = "module"
    ) -> set[tuple[str, str]]:
        """Return the same for gradients, which flow from source to target."""
        return Flow.backward(self.structure).edges(depth, types, by)

    def feeders(
        self,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Types | None = None,
        by: By = "module",
    ) -> list[str]:
        """Return what feeds `layer` directly; with `grad`, what hands it gradients."""
        return walks.Walk(self.structure, "feeders", layer, depth, types, by, grad).names()

    def consumers(
        self,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Types | None = None,
        by: By = "module",
    ) -> list[str]:
        """Return what `layer` feeds directly."""
        return walks.Walk(self.structure, "consumers", layer, depth, types, by, grad).names()

    def upstream(
        self,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Types | None = None,
        by: By = "module",
    ) -> list[str]:
        """Return all that `layer` depends on."""
        return walks.Walk(self.structure, "upstream", layer, depth, types, by, grad).names()

    def downstream(
        self,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Types | None = None,
        by: By = "module",
    ) -> list[str]:
        """Return all that depends on `layer`."""
        return walks.Walk(self.structure, "downstream", layer, depth, types, by, grad).names()

    def path(self, a: str, b: str, *, grad: bool = False, by: By = "module") -> list[str]:
        """Return the layers on a shortest route from `a` to `b`, ends included, or []."""
        return [item["path"] for item in self.route(a, b, grad=grad, by=by)["items"]]

    def related(
        self,
        question: Relation,
        layer: str,
        depth: int | None = None,
        *,
        grad: bool = False,
        types: Types | None = None,
        by: By = "module",
    ) -> answers.RelatedAnswer:
        """Answer "feeders", "consumers", "upstream" or "downstream" in full, as HTTP does."""
        return walks.related(question, self.structure, layer, depth, types, by, grad)

    def route(
        self, a: str, b: str, *, grad: bool = False, by: By = "module"
    ) -> answers.ModulesAnswer:
        """Answer `path` in full, as HTTP does."""
        return walks.path(self.structure, a, b, by, grad)

    def tree(self, module: str = "", depth: int | None = None) -> answers.TreeAnswer:
        """Return `module` and all below it, or only `depth` levels of that, with totals."""
        return listings.tree(self.structure, module, depth)

    def list_ops(self, module: str = "", *, reverse: bool = False) -> answers.OpsAnswer:
        """Return the ops that ran inside `module`, in execution order or reversed."""
        return listings.ops(self.structure, module, reverse)

    def op(self, index: int) -> answers.OpAnswer:
        """Return one op with its tensors, its aten ops and its neighbours."""
        return listings.op(self.structure, index)

    def costliest(
        self, by: answers.Cost = "flops", limit: int | None = None
    ) -> answers.ModulesAnswer:
        """Return the layers that have any "params", "flops" or "output_bytes", most first."""
        return cast(answers.ModulesAnswer, self.ask("costliest", by, limit=limit))

    def shape(self, name: str) -> answers.SymbolicShape:
        """Return a tensor's shape, or a layer's or call's first result's: `["batch", 64]`."""
        return dimensions.shape(self.structure, name)["symbolic_shape"]

    def coupled(self, layer: str, channels: Iterable[int]) -> answers.CoupledAnswer:
        """Return each slice of a parameter or buffer that must go with these output channels."""
        return dimensions.coupled(self.structure, layer, channels)

    def channel_groups(self, layer: str | None = None) -> answers.ChannelGroupsAnswer:
        """Return each set of layers whose channels go together, or those of one layer's result."""
        return dimensions.channel_groups(self.structure, layer)

    def cuts(self, max_tensors: int | None = None) -> CutsAnswer:
        """Return the places between modules that few tensors cross, with those tensors."""
        return cuts(self.structure, max_tensors)

    def stages(
        self,
        count: int,
        by: Balance = "params",
        profile: Measurements | None = None,
        *,
        batch: int | None = None,
        length: int | None = None,
    ) -> StagesAnswer:
        """Balance pipeline stages by "params" or "flops", or a profile's "memory" or "seconds"."""
        return stages(self.structure, count, by, profile, batch, length)

    def findings(self) -> answers.FindingsAnswer:
        """Return this run's errors and notes, with its invariants."""
        return cast(answers.FindingsAnswer, self.ask("findings"))

    def diff(
        self,
        other: "Graph",
        *,
        ignore: str | Iterable[str] = (),
        max: Mapping[str, str] | None = None,
    ) -> answers.Diff:
        """Return what changed from this graph to `other`, outside the modules that match `ignore`.

        `max` limits how far totals may grow, as in `{"flops": "+5%"}`. See the answer's `budgets`.
        """
        from catalog.graph.analysis.diff import compare_graphs

        if not isinstance(other, Graph):
            raise InvalidInput(
                f"A {type(other).__name__} is not a Graph. For a stored model or a file, use "
                "catalog.Client().diff(graph, model)."
            )
        return compare_graphs(self.structure, other.structure, ignore, max)[0]

    def export(
        self,
        format: answers.ExportFormat,
        depth: int | None = None,
        types: Types | None = None,
        *,
        by: By = "module",
        title: str | None = None,
    ) -> str:
        """Return the text of a file for another tool.

        `depth`, `types` and `by` choose the nodes, and `title` heads an HTML file.
        """
        from catalog.graph.render.exports import export

        return export(self.structure, format, depth, types, by, title)

    def to_networkx(
        self, depth: int | None = None, types: Types | None = None, *, by: By = "module"
    ) -> "networkx.DiGraph[str]":
        """Return `edges(depth, types)` as a graph whose nodes are module paths, with details."""
        from catalog.graph.render.exports.graph_files import to_networkx
        from catalog.graph.render.exports.units import Grouping

        return to_networkx(self.structure, Grouping(depth, type_list(types), by))

    def __repr__(self) -> str:
        root = self.modules[0]
        layers = sum(module.is_layer for module in self.modules)
        return (
            f"<Graph of {root.type}: {layers} layers, {len(self.ops)} ops, "
            f"{len(self.blind_spots)} blind spots>"
        )

    def _repr_html_(self) -> str | None:
        from catalog.graph.render.exports.html import write_frame

        return write_frame(self.structure, repr(self))

    def _repr_svg_(self) -> str:
        from catalog.graph.render.exports.drawings import write_to_fit

        return write_to_fit(self.structure)
