"""The one rule for which dimensions of a model's inputs are its batch and its length.

The batch is the first or second dimension: the first of those that no op mixes and along which no
weight lies, and otherwise the first. Inputs that disagree on its size have no batch. The length is
the other dimension, for tokens or a causal model. What the user named overrules both.
"""

from collections.abc import Mapping

from catalog.graph.axes.algebra import ONE, Axis, Dim, leaves, meets, size_of
from catalog.graph.axes.layer_rules import LAYER_RULES
from catalog.graph.axes.propagation import Dims, Propagation
from catalog.graph.axes.shape_rules import SHAPE_RULES
from catalog.graph.document import Document, Tensor

RULES = SHAPE_RULES | LAYER_RULES

# For each input tensor by its name, some of its dimensions.
InputDims = dict[str, list[int]]


class Layout:
    """The axes of every tensor, given which of the inputs' dimensions are the batch."""

    def __init__(
        self, document: Document, tensors: Mapping[str, Tensor], batch_dims: InputDims
    ) -> None:
        self._tensors = tensors
        self.inputs = _inputs(document)
        self.batch_dims = {name: dims for name, dims in batch_dims.items() if dims}
        self.length_dims = dict(document.length_dims or {})
        if document.length_dims is None and self.batch_dims:
            self.length_dims = self._find_length(is_causal=bool(document.causal))
        dims = {
            tensor.name: [ONE if size == 1 else (Axis(size or 0),) for size in tensor.shape]
            for tensor in self.inputs
        }
        self.batch = self._share_axis(dims, self.batch_dims)
        self.length = self._share_axis(dims, self.length_dims)
        if self.batch and size_of(self.batch) == 1 and document.batch_dims is None:
            # A 1 in another input may be the batch too. The ops will say.
            ((leading, (position,)),) = self.batch_dims.items()
            for name, own in dims.items():
                for at in {0, position} if name != leading else ():
                    if own[at : at + 1] == [ONE]:
                        own[at] = (Axis(1),)
        self.axes = Propagation(document, tensors, dims, RULES)
        self.axes.run()

    def _find_length(self, *, is_causal: bool) -> InputDims:
        name, (position, *_) = next(iter(self.batch_dims.items()))
        batch, at = self._tensors[name].shape[position], 0 if position == 1 else 1
        fitting = [t for t in self.inputs if len(t.shape) > 1 and t.shape[1 - at] == batch]
        found = [t for t in fitting if _is_tokens(t) and t.shape[at] != 1]
        if not found and is_causal:
            found = fitting[:1]
        return {t.name: [at] for t in found if t.shape[at] == found[0].shape[at]}

    def _share_axis(self, dims: dict[str, Dims], chosen: InputDims) -> Dim:
        places = [(dims[name], at) for name in chosen if name in dims for at in chosen[name]]
        if not places:
            return ONE
        sizes = [size_of(own[at]) for own, at in places]
        shared = (Axis(sizes[0], varies=True),)
        for (own, at), size in zip(places, sizes, strict=True):
            if size == sizes[0]:
                own[at] = shared
        return shared

    def has_weight(self, dim: Dim) -> bool:
        return meets(dim, self.axes.weighted)

    def is_separate(self, dim: Dim) -> bool:
        """Say whether no op is known to mix a dimension, and no weight lies along it."""
        return not self.has_weight(dim) and not meets(dim, self.axes.mixed)

    def add_joined_length(self) -> None:
        for tensor in self.inputs:
            if self.length and (places := self._places(tensor, self.length)):
                self.length_dims.setdefault(tensor.name, places)

    def add_other_batches(self) -> bool:
        """Find the batch in the other inputs. Return False if one disagrees on its size."""
        ((position,),) = self.batch_dims.values()
        given = [self.axes.dims[tensor.name] for tensor in self.inputs]
        others = [dim for dims in given for at, dim in enumerate(dims) if at != position]
        for tensor in self.inputs:
            if places := self._places(tensor, self.batch):
                self.batch_dims[tensor.name] = places
                continue
            for dim in self.axes.dims[tensor.name][position : position + 1]:
                # A square mask, or a list of positions, has the axis of a sequence and no batch.
                if self.has_weight(dim) or meets(dim, others):
                    continue
                if size_of(dim) == size_of(self.batch):  # As the second of two towers has.
                    self.batch_dims[tensor.name] = [position]
                elif size_of(dim) != 1:
                    return False
        return True

    def _places(self, tensor: Tensor, dim: Dim) -> list[int]:
        own = self.axes.dims[tensor.name]
        return [at for at, other in enumerate(own) if leaves(other) == leaves(dim)]


def find_layout(document: Document, tensors: Mapping[str, Tensor]) -> Layout:
    leading = next((tensor for tensor in _inputs(document) if tensor.shape), None)
    if document.batch_dims is not None or leading is None:
        layout = Layout(document, tensors, document.batch_dims or {})
    else:
        layout = _first_or_second(document, tensors, leading)
        if layout.has_weight(layout.batch) or not layout.add_other_batches():
            layout = Layout(document, tensors, {})
    if document.length_dims is None:
        layout.add_joined_length()
    return layout


def _first_or_second(document: Document, tensors: Mapping[str, Tensor], leading: Tensor) -> Layout:
    first = Layout(document, tensors, {leading.name: [0]})
    # One sample is the usual example, and a weight on the first makes it channels.
    if len(leading.shape) < 2 or leading.shape[0] == 1 or first.has_weight(first.batch):
        return first
    candidate = first.axes.dims[leading.name][1]
    if first.is_separate(first.batch) or not first.is_separate(candidate):
        return first
    second = Layout(document, tensors, {leading.name: [1]})
    unknown = [dim for dims in second.axes.unknown.values() for dim in dims]
    return (
        second if second.is_separate(second.batch) and not meets(second.batch, unknown) else first
    )


def _inputs(document: Document) -> list[Tensor]:
    return [t for t in document.tensors if t.role == "input" and None not in t.shape]


def _is_tokens(tensor: Tensor) -> bool:
    return tensor.dtype in ("int32", "int64") and len(tensor.shape) == 2
