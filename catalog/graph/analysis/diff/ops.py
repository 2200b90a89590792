"""Finds each op's counterpart in another version."""

import json
from collections.abc import Hashable

from catalog.graph.analysis.diff.alignment import Keys, align
from catalog.graph.analysis.diff.modules import ModuleMatch, Side
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Op, Tensor
from catalog.graph.formatting import module_name

# For two ops of one name that agree in: sources and arguments; sources; last source; arguments;
# nothing else. Sources tell which of a block's two `add`s is the one that was dropped.
_COSTS = (0, 0.25, 0.5, 0.75, 1)


class OpMatch:
    """`pairs` maps the first version's op indexes to the second's, and `back` the other way."""

    def __init__(self, modules: ModuleMatch) -> None:
        self.modules = modules
        self.pairs: dict[int, int] = {}
        a, b = modules.a, modules.b
        for old, new in modules.pairs.items():
            if old not in modules.replaced:
                self._pair(a.own_ops[old], b.own_ops[new])
        self.back = {new: old for old, new in self.pairs.items()}
        self.a_inputs, self.b_inputs = _inputs_of(a), _inputs_of(b)
        self.inputs = _paired_inputs(self.a_inputs, self.b_inputs)

    def _pair(self, olds: list[int], news: list[int]) -> None:
        first = [self._keys(self.modules.a, index) for index in olds]
        second = [self._keys(self.modules.b, index) for index in news]
        aligned = dict(align(first, second, _COSTS))
        # What is left on both sides, and the same in every way, has only changed places.
        waiting: dict[Hashable, list[int]] = {}
        for column in sorted(set(range(len(news))) - set(aligned.values()), reverse=True):
            waiting.setdefault(second[column][0], []).append(column)
        for row, keys in enumerate(first):
            if row not in aligned and waiting.get(keys[0]):
                aligned[row] = waiting[keys[0]].pop()
        self.pairs.update({olds[row]: news[column] for row, column in aligned.items()})

    def _keys(self, side: Side, index: int) -> Keys:
        op = self._op(side, index)
        makers = [self._op(side, source) for source in sorted(side.structure.predecessors[index])]
        names = self.modules.pairs if side is self.modules.a else {}
        sources = tuple((names.get(maker.module, maker.module), maker.name) for maker in makers)
        arguments = json.dumps(op.arguments, sort_keys=True)
        return (
            (op.name, sources, arguments),
            (op.name, sources),
            (op.name, sources[-1:]),
            (op.name, arguments),
            op.name,
        )

    @staticmethod
    def _op(side: Side, index: int) -> Op:
        return side.structure.document.ops[index]


def _inputs_of(side: Side) -> list[Tensor]:
    return [tensor for tensor in side.structure.document.tensors if tensor.role == "input"]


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


def place_of(match: OpMatch, side: Side, name: str) -> tuple[Hashable, int] | None:
    """Return what made a tensor, as the second version calls it, and which result it is."""
    structure = side.structure
    is_first = side is match.modules.a
    if name in structure.producers:
        index = structure.producers[name]
        paired = match.pairs.get(index) if is_first else index if index in match.back else None
        result = structure.document.ops[index].outputs.index(name)
        return None if paired is None else (paired, result)
    role = structure.tensors[name].role
    if role == "input":
        return (match.inputs.get(name) if is_first else name), 0
    return role, 0


def describe_tensor(structure: GraphIndex, name: str) -> str:
    if name not in structure.producers:
        tensor = structure.tensors[name]
        return f"input {tensor.label or name}" if tensor.role == "input" else name
    index = structure.producers[name]
    outputs = structure.document.ops[index].outputs
    part = f"[{outputs.index(name)}]" if len(outputs) > 1 else ""
    return describe_op(structure, index) + part


def describe_op(structure: GraphIndex, index: int) -> str:
    """Name an op by its layer, or else by itself and its module."""
    op = structure.document.ops[index]
    if op.module and structure.modules[op.module].is_layer:
        return op.module
    return f"{op.name} in {module_name(op.module)}"
