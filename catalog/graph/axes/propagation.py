"""One pass over the ops, which gives each dimension of each tensor its axes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property

from catalog.graph.axes.algebra import ONE, Algebra, Axis, Dim, leaves, size_of, varies
from catalog.graph.axes.operands import MISFIT, NoRule, Operands, Shape
from catalog.graph.axes.signatures import POINTWISE, SIGNATURES, Signature
from catalog.graph.axes.sizes import Size
from catalog.graph.document import Document, Tensor

Dims = list[Dim]
# Returns the dimensions of each result of an op, given those of each input.
Rule = Callable[["Propagation", Operands, list[Dims]], list[Dims]]
# With one tensor, these leave every dimension as it is. They are a third of a model's ops.
_UNARY = POINTWISE | {f"{name}_" for name in POINTWISE} | {"to"}


class Propagation(Algebra):
    """`dims` holds the result. The other fields are what the rules noted on the way."""

    def __init__(
        self,
        document: Document,
        tensors: Mapping[str, Tensor],
        inputs: dict[str, Dims],
        rules: Mapping[str, Rule],
    ) -> None:
        super().__init__()
        self.document, self.tensors, self._rules = document, tensors, rules
        self.dims = dict(inputs)
        # Whether a 1 in the model's code may really be the batch or the length.
        self.has_unit = any(
            axis.size == 1 for dims in inputs.values() for dim in dims for axis in dim
        )
        # The tensors whose values depend on an input's.
        self.activations = set(inputs)
        # Dimensions along which an op made one entry depend on another.
        self.mixed: Dims = []
        # Dimensions of weights, and those with a size that is written in the model's code.
        self.weighted: Dims = []
        self.constant: Dims = []
        # A dimension, another, and how the size of the first follows from that of the second.
        self.derived: list[tuple[Dim, Dim, Callable[[Size], Size | None]]] = []
        # Axes with a size that was given as a Python number.
        self.written: list[Axis] = []
        # The ops without a rule, each with its tensors' dimensions.
        self.unknown: dict[int, Dims] = {}
        # The views that had to split an axis.
        self.splitting_views: list[int] = []
        # The sizes of the batches and lengths that Python code has looped over.
        self.looped: set[int] = set()
        # The dimensions of the tensors in each memory, by shape. None where two differ.
        self._aliases: dict[tuple[str, tuple[int | None, ...]], Dims | None] = {}

    def run(self) -> None:
        for tensor in self.document.tensors:
            if tensor.role in ("parameter", "buffer"):
                self.dims[tensor.name] = [(Axis(n or 0),) if n != 1 else ONE for n in tensor.shape]
                self.weighted += self.dims[tensor.name]
        for at, op in enumerate(self.document.ops):
            self.op = at
            if op.name in _UNARY and len(op.inputs) == len(op.outputs) == 1:
                self._copy(op.inputs[0], op.outputs[0])
            elif op.outputs or op.escapes is not False:
                self._apply(Operands(op, self.tensors))
            if not self.activations.isdisjoint(op.used):
                self.activations.update(op.outputs)
            if op.views or op.writes:
                self._follow_memory({**(op.views or {}), **(op.writes or {})})

    def dims_of(self, name: str) -> Dims:
        if name not in self.dims:  # A constant, whose values are not known.
            self.dims[name] = self.new_dims([size or 0 for size in self.tensors[name].shape])
            self.fix(*self.dims[name])
        return self.dims[name]

    def describe(self, at: int) -> str:
        op = self.document.ops[at]
        return f"{op.name} (op {at}{f', at {op.source}' if op.source else ''})"

    def _copy(self, source: str, result: str) -> None:
        if self.tensors[source].shape == self.tensors[result].shape:
            self.dims[result] = self.dims_of(source)
        else:
            self._apply(Operands(self.document.ops[self.op], self.tensors))

    def _apply(self, op: Operands) -> None:
        given = [self.dims_of(name) for name in op.inputs]
        try:
            op.check()
            if rule := self._rules.get(op.name):
                results = rule(self, op, given) if op.outputs else []
            else:
                describe = SIGNATURES[op.name]
                results = self.apply_signature(describe(op), op, given) if op.outputs else []
            if [[size_of(dim) for dim in dims] for dims in results] != op.result_shapes:
                raise NoRule
        except MISFIT:
            results = [
                [(Axis(size or 0, is_free=True),) for size in shape] for shape in op.result_shapes
            ]
            self.unknown[self.op] = [dim for dims in given + results for dim in dims]
            self.fix(*self.unknown[self.op])
        self.dims.update(zip(op.outputs, results, strict=True))

    def _follow_memory(self, bases: dict[str, str]) -> None:
        """Give the values that a write made of other tensors the axes of their earlier values."""
        for name, base in bases.items():
            self._aliases.setdefault((base, tuple(self.tensors[base].shape)), self.dims_of(base))
            key = (base, tuple(self.tensors[name].shape))
            if name in self.dims:
                if self._aliases.setdefault(key, self.dims[name]) != self.dims[name]:
                    self._aliases[key] = None
            elif (dims := self._aliases.get(key)) is not None:
                self.dims[name] = dims
            else:
                self.dims[name] = [(Axis(n or 0, is_free=True),) for n in key[1]]
                self.fix(*self.dims[name], *self.dims[base])

    @cached_property
    def _used(self) -> set[str]:
        return {name for op in self.document.ops for name in op.inputs} | {*self.document.outputs}

    def apply_signature(self, signature: Signature, op: Operands, given: list[Dims]) -> list[Dims]:
        labelled: dict[Hashable, list[tuple[Dim, str]]] = {}
        for labels, dims, name in zip(signature.inputs, given, op.inputs, strict=False):
            for label, dim in zip(labels, dims, strict=True):
                labelled.setdefault(label, []).append((dim, name))
        axes = {
            label: found[0][0] if len(found) == 1 else self.join(found, label in signature.exact)
            for label, found in labelled.items()
        }
        axes[None] = ONE
        kept = {label for labels in signature.outputs for label in labels}
        reduced = [dim for label, dim in axes.items() if label not in kept]
        if op.name in ("max", "min", "median") and not self._used.isdisjoint(op.outputs[1:]):
            self.fix(*reduced)
        # A loss and a batch norm mix the samples on purpose, so they do not hide the batch.
        if op.name != "batch_norm" and any(signature.outputs):
            self.mixed += reduced + [axes[label] for label in signature.mixed]
        for labels, shape in zip(signature.outputs, op.result_shapes, strict=True):
            for label, size in zip(labels, shape, strict=True):
                if label not in axes:
                    axes[label] = self.resized(tuple(a for dim in reduced for a in dim), size)
        self.fix(*(axes[label] for label in signature.ordered))
        return [[axes[label] for label in labels] for labels in signature.outputs]

    def join(self, operands: Sequence[tuple[Dim, str]], is_exact: bool = False) -> Dim:
        """Return the dimension to which these broadcast. Each comes with its tensor's name.

        Where all are 1 in the example, only some are known to be the batch: `zeros(1, 8)` may
        have been `zeros(batch, 8)` or not.
        """
        if len(operands) == 2 and operands[0][0] == operands[1][0]:
            return operands[0][0]
        larger = [dim for dim, _ in operands if size_of(dim) != 1]
        units = [(dim, name) for dim, name in operands if dim]
        if not larger and units:
            larger = [
                dim
                for dim, name in units
                if is_exact or name in self.activations or not leaves(dim)[0].is_free
            ]
            if not larger:
                is_one = all(dim == units[0][0] for dim, _ in units)
                return units[0][0] if is_one else (Axis(1, is_free=True),)
        for dim in larger[1:]:
            if size_of(dim) != size_of(larger[0]):
                raise NoRule
            self.unify(larger[0], dim)
        return larger[0] if larger else ONE

    def new_dim(self, size: int) -> Dim:
        """Return a dimension whose size the model's code gave as a number, as to `zeros`."""
        if size == 1 and not self.has_unit:
            return ONE
        self.written.append(Axis(size, is_free=True))
        return (self.written[-1],)

    def new_dims(self, shape: Shape) -> Dims:
        return [self.new_dim(size) for size in shape]

    def constant_dim(self, size: int) -> Dim:
        """Return a dimension that has this size for every input, such as a kernel's."""
        dim = ONE if size == 1 else (Axis(size),)
        self.constant.append(dim)
        return dim

    def resized(
        self, source: Dim, size: int, formula: Callable[[Size], Size | None] | None = None
    ) -> Dim:
        """Return the dimension that takes the place of one whose entries an op has rearranged.

        It is constant if the source is. Otherwise `formula` gives its size, or a later op does.
        """
        is_varying = varies(source)
        if size == 1 and not (is_varying and (formula or size_of(source) == 1)):
            dim = ONE
        else:
            is_free = (is_varying and not formula) or any(a.is_free for a in leaves(source))
            dim = (Axis(size, varies=is_varying, is_free=is_free),)
            self.follows.append((dim, source))
            if formula and formula(size_of(source)) == size:
                self.derived.append((dim, source, formula))
        self.rearrange(source)
        self.fix(dim)
        return dim

    def rearrange(self, *dims: Dim) -> None:
        self.fix(*dims)
        self.mixed += dims
