"""Finds each op's counterpart in another version."""

import json
from collections.abc import Hashable

from catalog.graph.analysis.diff.alignment import Keys, align
from catalog.graph.analysis.diff.module_match import ComparedGraph, ModuleMatch
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Tensor
from catalog.graph.format import canonical
from catalog.graph.format.equivalence import Comparison
from catalog.graph.formatting import module_name

# For two ops of one name that agree in: sources and arguments; sources; last source; arguments;
# nothing else. Sources tell which of a block's two `add`s is the one that was dropped.
_COSTS = (0, 0.25, 0.5, 0.75, 1)


class OpMatch:
    """`pairs` maps the first version's op indexes to the second's, and `back` the other way.

    `inputs` and `weights` map the first version's tensor names to the second's.
    """

    def __init__(self, modules: ModuleMatch, comparison: Comparison) -> None:
        self.modules, self.comparison = modules, comparison
        self.a, self.b = a, b = modules.a, modules.b
        self.pairs: dict[int, int] = {}
        self.weights: dict[str, str] = {}
        for old, new in modules.pairs.items():
            before, after = a.index.modules[old].owns, b.index.modules[new].owns
            for key in before.keys() & after.keys():
                self.weights.setdefault(before[key], after[key])
            if old not in modules.replaced:
                self._pair(a.own_ops[old], b.own_ops[new])
        self.back = {new: old for old, new in self.pairs.items()}
        self.a_inputs, self.b_inputs = _inputs_of(a), _inputs_of(b)
        self.inputs = _paired_inputs(self.a_inputs, self.b_inputs)

    def origin(self, side: ComparedGraph, name: str) -> tuple[Hashable, int] | None:
        """Return what made a tensor, as the second version calls it, and which result it is."""
        index, is_first = side.index, side is self.a
        name = side.copies.get(name, name)
        if name in index.producers:
            at = index.producers[name]
            paired = self.pairs.get(at) if is_first else at if at in self.back else None
            return None if paired is None else (paired, side.document.ops[at].outputs.index(name))
        if index.tensors[name].role == "constant":
            return "constant", 0
        return (self.inputs.get(name) or self.weights.get(name) if is_first else name), 0

    def _pair(self, olds: list[int], news: list[int]) -> None:
        first = [self._keys(self.a, at) for at in olds]
        second = [self._keys(self.b, at) for at in news]
        aligned = dict(align(first, second, _COSTS))
        # What is left on both sides, and the same in every way, has only changed places.
        waiting: dict[Hashable, list[int]] = {}
        for column in sorted(set(range(len(news))) - set(aligned.values()), reverse=True):
            waiting.setdefault(second[column][0], []).append(column)
        for row, keys in enumerate(first):
            if row not in aligned and waiting.get(keys[0]):
                aligned[row] = waiting[keys[0]].pop()
        self.pairs.update({olds[row]: news[column] for row, column in aligned.items()})

    def _keys(self, side: ComparedGraph, at: int) -> Keys:
        ops, producers = side.document.ops, side.index.producers
        op, name = ops[at], canonical.op_name(ops[at])
        read = {producers.get(side.copies.get(tensor, tensor), -1) for tensor in op.used} - {-1}
        paths = self.modules.pairs if side is self.a else {}
        sources = tuple(
            (paths.get(ops[maker].module, ops[maker].module), canonical.op_name(ops[maker]))
            for maker in sorted(read)
        )
        recorded = self.comparison.recorded_arguments(op)
        plain = canonical.without(
            canonical.arguments(op, recorded, side.index.tensors), op.volatile
        )
        arguments = json.dumps(plain, sort_keys=True)
        return (
            (name, sources, arguments),
            (name, sources),
            (name, sources[-1:]),
            (name, arguments),
            name,
        )


def _inputs_of(side: ComparedGraph) -> list[Tensor]:
    return [tensor for tensor in side.document.tensors if tensor.role == "input"]


def _paired_inputs(a: list[Tensor], b: list[Tensor]) -> dict[str, str]:
    """Pair model inputs by label, and the rest by position."""
    news = {tensor.label: tensor.name for tensor in b if tensor.label}
    pairs = {t.name: news.pop(t.label) for t in a if t.label and t.label in news}
    taken = set(pairs.values())
    rest = (
        [tensor.name for tensor in a if tensor.name not in pairs],
        [tensor.name for tensor in b if tensor.name not in taken],
    )
    return pairs | dict(zip(*rest, strict=False))


def describe_tensor(index: GraphIndex, name: str) -> str:
    if name not in index.producers:
        tensor = index.tensors[name]
        return f"input {tensor.label or name}" if tensor.role == "input" else name
    at = index.producers[name]
    outputs = index.document.ops[at].outputs
    part = f"[{outputs.index(name)}]" if len(outputs) > 1 else ""
    return describe_op(index, at) + part


def describe_op(index: GraphIndex, at: int) -> str:
    """Name an op by its layer, or else by itself and its module."""
    op = index.document.ops[at]
    if op.module and index.modules[op.module].is_layer:
        return op.module
    return f"{op.name} in {module_name(op.module)}"
