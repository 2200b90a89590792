"""The public face of a graph document."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from catalog.errors import NotFound, unknown
from catalog.graph import codec
from catalog.graph.document import BlindSpot, Document, Module, Op, Tensor
from catalog.graph.flow import Flow
from catalog.graph.structure import Structure, Types


class Graph:
    """What fed what in one run of a model. Made by `catalog.trace`, `record` or `from_json`."""

    def __init__(self, document: Document, values: Mapping[str, Any] | None = None) -> None:
        self._document = document
        self._structure = Structure(document)
        self._values = values or {}

    @classmethod
    def from_json(cls, text: str | bytes) -> "Graph":
        """Read and validate a graph document."""
        return cls(codec.decode(text))

    def to_json(self) -> str:
        """Return the graph document. The same run always gives the same text."""
        return codec.encode(self._document).decode()

    @cached_property
    def id(self) -> str:
        """The hash of the document, which is `$graph` in Cypher."""
        return codec.graph_id(self._document)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the structure alone."""
        return codec.fingerprint(self._document)

    @property
    def modules(self) -> list[Module]:
        """Every named module, the root first."""
        return self._document.modules

    @property
    def ops(self) -> list[Op]:
        """Every op, in execution order."""
        return self._document.ops

    @property
    def tensors(self) -> list[Tensor]:
        return self._document.tensors

    @property
    def blind_spots(self) -> list[BlindSpot]:
        """Where the trace could not follow a value. With none, the graph is exact."""
        return self._document.blind_spots

    def value(self, name: str) -> Any:
        """Return a tensor that was kept by `keep=`, as it was before any later in-place write."""
        if name in self._values:
            return self._values[name]
        names = [tensor.name for tensor in self.tensors]
        if name not in names:
            raise unknown("tensor", name, names)
        raise NotFound(
            f"The data of {name!r} was not kept. Trace with keep=True, or with its module's path "
            "in keep=."
        )

    def edges(self, depth: int | None = None, types: Types | None = None) -> set[tuple[str, str]]:
        """Return (source, target) for layers, modules at `depth` or the outermost of `types`."""
        return self._forward.edges(depth, types)

    def grad_edges(
        self, depth: int | None = None, types: Types | None = None
    ) -> set[tuple[str, str]]:
        """Return the same for gradients, which flow from source to target."""
        return self._backward.edges(depth, types)

    def feeders(self, layer: str, depth: int | None = None, *, grad: bool = False) -> list[str]:
        """Return what feeds `layer` directly; with `grad`, what hands it gradients."""
        return self._flow(grad).ask("feeders", layer, depth)

    def consumers(self, layer: str, depth: int | None = None, *, grad: bool = False) -> list[str]:
        """Return what `layer` feeds directly."""
        return self._flow(grad).ask("consumers", layer, depth)

    def upstream(self, layer: str, depth: int | None = None, *, grad: bool = False) -> list[str]:
        """Return all that `layer` depends on."""
        return self._flow(grad).ask("upstream", layer, depth)

    def downstream(self, layer: str, depth: int | None = None, *, grad: bool = False) -> list[str]:
        """Return all that depends on `layer`."""
        return self._flow(grad).ask("downstream", layer, depth)

    def path(self, a: str, b: str, *, grad: bool = False) -> list[str]:
        """Return the layers on a shortest route from `a` to `b`, ends included, or []."""
        return self._flow(grad).path(a, b)

    @cached_property
    def _forward(self) -> Flow:
        return Flow.forward(self._structure)

    @cached_property
    def _backward(self) -> Flow:
        return Flow.backward(self._structure)

    def _flow(self, grad: bool) -> Flow:
        return self._backward if grad else self._forward
