"""What each dimension of each tensor means, derived from the document with no torch.

    Axes ─ batch ─ propagation ─ signatures, shape_rules, layer_rules ─ algebra
      ├ sizes      each axis's size, in `batch` and `length`
      ├ channels   the slices of weights that go together
      └ mistakes   scrambled views and accidental broadcasts

An op with no rule makes new axes of unknown size, and fixes the order of all that it touches.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

from catalog.graph.answers import SymbolicShape
from catalog.graph.axes.algebra import Axis, meets, size_of, within
from catalog.graph.axes.batch import find_layout
from catalog.graph.axes.channels import Channels
from catalog.graph.axes.mistakes import Mistake, accidental_broadcasts, scrambled_views
from catalog.graph.axes.sizes import Size, Sizes, batch_degree, multiply, variable
from catalog.graph.document import Document, Tensor


class Axes:
    def __init__(self, document: Document, tensors: Mapping[str, Tensor]) -> None:
        self._document, self._tensors = document, tensors
        self._layout = find_layout(document, tensors)
        self._axes = self._layout.axes
        # For each input tensor by its name, the dimensions that are the batch, and the length.
        self.batch_dims, self.length_dims = self._layout.batch_dims, self._layout.length_dims
        self.describe = self._axes.describe

    def shape(self, tensor: str) -> SymbolicShape:
        return [s if s is None or isinstance(s, int) else str(s) for s in self._sizes_of(tensor)]

    def unknown_ops(self, tensor: str) -> list[int]:
        """Return the ops without a rule that left sizes of a tensor unknown."""
        pairs = zip(self._axes.dims_of(tensor), self._sizes_of(tensor), strict=True)
        seen: set[Axis] = set()
        unknown = tuple(axis for dim, size in pairs if size is None for axis in within(dim, seen))
        return [op for op, dims in self._axes.unknown.items() if unknown and meets(unknown, dims)]

    def is_linear_in_batch(self) -> bool:
        """Say whether every tensor is known to grow no faster than the batch."""
        for name in (name for op in self._document.ops for name in op.outputs):
            count: Size = 1
            for size in self._sizes_of(name):
                if size is None:
                    return False
                count = multiply(count, size)
            if batch_degree(count) > 1:
                return False
        return bool(self.batch_dims)

    @cached_property
    def channels(self) -> Channels:
        return Channels(self._axes)

    @cached_property
    def scrambled(self) -> list[Mistake]:
        """The views that cut across axes where a transpose was meant."""
        return scrambled_views(self._axes)

    @cached_property
    def broadcasts(self) -> list[Mistake]:
        """The ops that broadcast a column against a row of the same samples."""
        return accidental_broadcasts(self._axes, self._sizes_of)

    def _sizes_of(self, name: str) -> list[Size | None]:
        tensor = self._tensors[name]
        if self.batch_dims or self.length_dims:
            pairs = zip(self._axes.dims_of(name), tensor.shape, strict=True)
            return [None if size is None else self._sizes.of(dim) for dim, size in pairs]
        dynamic = tensor.dynamic_dims or ()
        return [None if at in dynamic else size for at, size in enumerate(tensor.shape)]

    @cached_property
    def _sizes(self) -> Sizes:
        """Solve from the surest facts to the least sure, as the first answer for an axis stands."""
        axes, sizes = self._axes, Sizes()
        for name, chosen in (("batch", self.batch_dims), ("length", self.length_dims)):
            for tensor, places in chosen.items():
                for at in places:
                    sizes.set(axes.dims_of(tensor)[at], variable(name))
        for dim in axes.weighted + axes.constant:
            sizes.set_constant(dim)
        for a, b in axes.equal:
            sizes.set_derived(a, b, lambda size: size)
            sizes.set_derived(b, a, lambda size: size)
        for dim, source, formula in axes.derived:
            sizes.set_derived(dim, source, formula)
        for total, parts in axes.sums:
            sizes.set_sum(total, parts)
        sizes.solve()
        for dim in (dim for given in self._layout.inputs for dim in axes.dims[given.name]):
            sizes.set_constant(dim)
        sizes.solve()
        for dim, source in axes.follows:
            sizes.set_derived(dim, source, _if_constant(size_of(dim)))
            sizes.solve()
        # With no length, a number in the model's code is constant unless the batch divides it.
        for axis in () if self.length_dims else axes.written:
            if axis.size % size_of(self._layout.batch) and sizes.of((axis,)) is None:
                sizes.set_constant((axis,))
                sizes.solve()
        return sizes


def _if_constant(size: int) -> Callable[[Size], Size | None]:
    return lambda source: size if isinstance(source, int) else None
