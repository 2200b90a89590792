"""The edges that only one version has.

They are taken between ops, not layers: a Llama block that loses its residual loses an op edge or
two, and a layer edge from every earlier block to every later one.
"""

from collections.abc import Hashable, Iterator
from typing import Literal

from catalog.graph.analysis.carry import nearest_units
from catalog.graph.analysis.diff.op_match import OpMatch, describe_op, describe_tensor
from catalog.graph.analysis.diff.side import Side
from catalog.graph.answers import RewiredEdge
from catalog.graph.document import Op

# Stands for any op of a module that only one version has, where it is not seen through.
_BLOCKED = -1


def rewired(match: OpMatch) -> list[RewiredEdge]:
    a, b = _Wiring(match, match.a), _Wiring(match, match.b)
    found: dict[tuple[str, str, str], RewiredEdge] = {}
    for edge in (*a.missing_from(b, "removed"), *b.missing_from(a, "added")):
        found.setdefault((edge["change"], edge["source"], edge["target"]), edge)
    return list(found.values())


class _Wiring:
    """One version's edges between the ops, inputs and weights that both versions have.

    Each of those goes by its index or name in the second version, and the output by None.
    """

    def __init__(self, match: OpMatch, side: Side) -> None:
        self._side, self._second = side, match.b.document.ops
        is_first = side is match.a
        self._ops = {
            (old if is_first else new): new
            for old, new in match.pairs.items()
            # Dropout, or a cast, may make a tensor in one version and hand one on in the other.
            if bool(match.a.document.ops[old].outputs) == bool(self._second[new].outputs)
        }
        leaves = match.inputs | match.weights
        self._leaves = {(old if is_first else new): new for old, new in leaves.items()}
        self._lone_modules = set(match.modules.unpaired(side))
        # For each source, a tensor that it gives.
        self._tensors: dict[Hashable, str] = {key: name for name, key in self._leaves.items()}
        for at, shared in self._ops.items():
            self._tensors.update((shared, name) for name in side.document.ops[at].outputs[:1])
        self.direct = self._sources(through_lone_modules=False)
        self.possible = self._sources(through_lone_modules=True)

    def missing_from(
        self, other: "_Wiring", change: Literal["added", "removed"]
    ) -> Iterator[RewiredEdge]:
        """An edge that now passes through an added block is not missing."""
        index, ignored = self._side.index, self._side.ignored
        own = {shared: at for at, shared in self._ops.items()}
        for target, sources in self.direct.items():
            for name in sorted(self._tensors[each] for each in sources - other.possible[target]):
                ends = index.producers.get(name), None if target is None else own[target]
                if all(at is None or index.document.ops[at].module not in ignored for at in ends):
                    yield {
                        "change": change,
                        "source": describe_tensor(index, name),
                        "target": "output" if target is None else describe_op(index, own[target]),
                        "module": "" if target is None else self._second[target].module,
                        "index": target,
                    }

    def _sources(self, *, through_lone_modules: bool) -> dict[int | None, frozenset[Hashable]]:
        """For each shared op, what feeds it when this version's own ops are seen through."""
        index, document = self._side.index, self._side.document
        shared = self._ops
        units: list[Hashable | None] = [
            shared.get(
                at,
                None if through_lone_modules or op.module not in self._lone_modules else _BLOCKED,
            )
            for at, op in enumerate(document.ops)
        ]
        reads = [self._reads(op) for op in document.ops]
        # One more node stands for the output.
        reads.append([*document.outputs, *document.output_reads])
        sources = [[index.producers[n] for n in names if n in index.producers] for names in reads]
        entering: dict[int, frozenset[Hashable]] = {
            at: frozenset(self._leaves[name] for name in names if name in self._leaves)
            for at, names in enumerate(reads)
        }
        return {
            shared.get(at): arriving - {_BLOCKED}
            for at, arriving in nearest_units(sources, [*units, None], entering=entering)
            if at in shared or at == len(document.ops)
        }

    def _reads(self, op: Op) -> list[str]:
        """Leave out a layer's own weights, whose use changes only with its settings or the mode."""
        module = self._side.index.modules[op.module]
        if module.is_layer or op.module in self._lone_modules:
            return [name for name in op.used if name not in module.owns.values()]
        return op.used
