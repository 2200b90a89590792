"""The edges that only one version has.

They are taken between ops, not layers: a Llama block that loses its residual loses an op edge or
two, and a layer edge from every earlier block to every later one.
"""

from collections.abc import Hashable, Iterator
from typing import Literal

from catalog.graph.analysis.diff.modules import Side
from catalog.graph.analysis.diff.ops import OpMatch, describe_op, describe_tensor
from catalog.graph.answers import RewiredEdge

_OUTPUT = -1


def rewired(match: OpMatch) -> list[RewiredEdge]:
    a, b = _Wiring(match, match.modules.a), _Wiring(match, match.modules.b)
    edges = [*a.missing_from(b, "removed"), *b.missing_from(a, "added")]
    return list({tuple(edge.values()): edge for edge in edges}.values())


class _Wiring:
    """One version's edges between the ops, inputs and weights that both versions have."""

    def __init__(self, match: OpMatch, side: Side) -> None:
        modules = match.modules
        self._structure = side.structure
        is_first = side is modules.a
        # Each is known by what the second version calls it.
        olds, news = modules.a.structure.document.ops, modules.b.structure.document.ops
        self._ops = {
            (old if is_first else new): new
            for old, new in match.pairs.items()
            # Dropout, or a cast, may make a tensor in one version and hand one on in the other.
            if bool(olds[old].outputs) == bool(news[new].outputs)
        }
        self._leaves: dict[str, Hashable] = {
            (old if is_first else new): new for old, new in match.inputs.items()
        }
        for old, new in modules.pairs.items():
            before = modules.a.structure.modules[old].owns
            after = modules.b.structure.modules[new].owns
            for key in before.keys() & after.keys():
                self._leaves.setdefault((before if is_first else after)[key], (new, key))
        self._lone_modules = set(modules.unpaired(side))
        # For each source, a tensor that it gives.
        self._tensors: dict[Hashable, str] = {}
        self.direct = self._sources(through_lone_modules=False)
        self.possible = self._sources(through_lone_modules=True)

    def missing_from(
        self, other: "_Wiring", change: Literal["added", "removed"]
    ) -> Iterator[RewiredEdge]:
        """An edge that an added block now stands in is no news, so it is not missing."""
        own = {shared: index for index, shared in self._ops.items()}
        for target, sources in self.direct.items():
            names = (self._tensors[source] for source in sources - other.possible[target])
            for name in sorted(names):
                source = describe_tensor(self._structure, name)
                end = "output" if target == _OUTPUT else describe_op(self._structure, own[target])
                yield {"change": change, "source": source, "target": end}

    def _sources(self, *, through_lone_modules: bool) -> dict[int, set[Hashable]]:
        """For each shared op, what feeds it when this version's own ops are seen through."""
        structure, document = self._structure, self._structure.document
        carried: dict[str, set[Hashable]] = {name: {key} for name, key in self._leaves.items()}
        self._tensors.update({key: name for name, key in self._leaves.items()})
        found: dict[int, set[Hashable]] = {}
        for index, op in enumerate(document.ops):
            # A layer's use of its own weights changes only with its settings or the mode.
            weights = set(structure.modules[op.module].owns.values())
            if op.module in self._lone_modules or structure.modules[op.module].is_layer:
                used = [name for name in op.used if name not in weights]
            else:
                used = op.used
            arriving = set().union(*(carried.get(name, ()) for name in used))
            if index in self._ops:
                shared = self._ops[index]
                found[shared] = arriving
                arriving = {shared}
                if op.outputs:
                    self._tensors[shared] = op.outputs[0]
            elif op.module in self._lone_modules and not through_lone_modules:
                arriving = set()
            carried.update(dict.fromkeys(op.outputs, arriving))
        returned = (*document.outputs, *document.output_reads)
        found[_OUTPUT] = set().union(*(carried.get(name, ()) for name in returned))
        return found
