"""What each input of the example is, and other inputs of its kind."""

import re
from dataclasses import dataclass, field

import torch
from torch import Tensor

from catalog.graph.analysis import effects
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Op

# Input tensors by their labels.
Batch = dict[str, Tensor]

_PADDING_MASK = re.compile(
    r"(?!global_|cross_)(?P<owner>.*?)((attention|attn|(key_)?padding|pad)_mask)"
    r"|(?P<side>.*\.|)((src|source|input|seq|text|tokens?)_)?mask"
)
# Inputs whose values describe the others, and would no longer fit them if they were drawn anew.
_DESCRIBES = re.compile(
    r"mask|position|(^|[._])(pos|len|lens|lengths?|offsets?|sizes?|shapes?|grid|types?|idx|index|indices)($|[._])"
)
_COPIES = {"to", "long", "int", "type_as", "clone", "contiguous", "reshape", "flatten", "getitem"}
_COPIES |= {"cat", "stack", "pad", "where", "masked_fill", "masked_fill_", "clamp", "setitem"}
LOSS = re.compile("loss|entropy")
_DECODER = re.compile("decoder|tgt|trg")
_INDEXES = re.compile(r"index_|scatter|gather")
# Low ids are ordinary in most tables, and some have special ranges at their end.
_MOST_TOKENS = 1000


@dataclass
class Input:
    example: Tensor
    batch_dims: list[int]
    length_dims: list[int]
    # For integers: the values that may be drawn, and those that the model looks for and that stay.
    choices: list[int] = field(default_factory=list)
    special: list[int] = field(default_factory=list)
    can_vary: bool = False

    @property
    def length(self) -> int:
        return self.example.shape[self.length_dims[0]] if self.length_dims else 0

    def resized(self, tensor: Tensor, batch: int | None, shorter: bool = False) -> Tensor:
        sizes = dict.fromkeys(self.batch_dims, batch) if batch else {}
        if shorter:
            sizes |= dict.fromkeys(self.length_dims, other_length(self.length))
        for dim, size in sizes.items():
            rows = torch.arange(size, device=tensor.device) % tensor.shape[dim]
            tensor = tensor.index_select(dim, rows)
        return tensor

    def drawn(self, like: Tensor, generator: torch.Generator, is_change: bool) -> Tensor:
        """Draw values in the example's range. A change also has another mean and other extremes."""
        share = torch.rand(like.shape, generator=generator, dtype=torch.float64, device="cpu")
        if like.is_floating_point():
            low, high = float(self.example.min()), float(self.example.max())
            if low == high:
                low, high = (low / 2, low) if low else (0, 1)
            share = 0.001 + 0.998 * share if is_change else 0.1 + 0.6 * share
            return (low + share * (high - low)).to(like)
        # The two sets have no value in common, so every token changes.
        choices = torch.tensor(self.choices[is_change::2], device="cpu")
        drawn = choices[(share * len(choices)).long()].to(like)
        special = torch.tensor(self.special, device=like.device, dtype=torch.int64)
        return like.where(torch.isin(like, special), drawn)


def other_length(length: int) -> int:
    """Choose a length whose ratio to the example's neither is nor cancels the batches' 3 to 2."""
    return {1: 2, 2: 4, 3: 4}.get(length, length - 1)


def real_length(length: int) -> int:
    """Return how many positions stay real when an experiment pads a sequence."""
    return length - max(length // 3, 1)


@dataclass
class Mask:
    """A padding mask, with the inputs that lie under it."""

    label: str
    covers: list[str]
    # The value that marks a real position, and whether that is more than a guess.
    real: bool
    is_certain: bool
    # Where the example has its padding, if it has any: "left" or "right".
    side: str | None


class Inputs:
    """Reads from the traced graph how the model uses each input."""

    def __init__(self, index: GraphIndex, example: Batch) -> None:
        self._index = index
        self._activations = effects.activation_ops(index)
        self._generator = torch.Generator().manual_seed(0)
        axes = index.axes
        self.by_label: dict[str, Input] = {}
        # Whether an input picks rows of an activation, as a graph's edges do.
        self.indexes_rows = False
        # Whether the model finds padding or other places by their tokens, whatever a mask says.
        self.searches_tokens = False
        for tensor in index.document.tensors:
            if tensor.role == "input" and tensor.label in example:
                each = self.by_label[tensor.label] = Input(
                    example[tensor.label].detach(),
                    list(axes.batch_dims.get(tensor.name, ())),
                    list(axes.length_dims.get(tensor.name, ())),
                )
                self._read_uses(tensor.name, tensor.label, each)
                # A decoder's input has a length of its own, which may not be its source's.
                is_sequence = each.example.dim() == (2 if each.choices else 3)
                if (
                    axes.length_dims
                    and each.can_vary
                    and is_sequence
                    and _DECODER.search(tensor.label)
                ):
                    each.length_dims = each.length_dims or [1 - d for d in each.batch_dims if d < 2]
        self.masks = [mask for label in self.by_label if (mask := self._mask(label))]

    def first(self, batch: int | None) -> Batch:
        """Return inputs whose samples and positions all differ, with no padding."""
        found = {}
        for label, each in self.by_label.items():
            tensor = each.example
            for mask in self.masks:
                if label == mask.label:
                    tensor = torch.full_like(tensor, mask.real)
                elif label in mask.covers and mask.side and each.choices:
                    # The token that pads is often special, and would never change.
                    is_real = self.by_label[mask.label].example.bool() == mask.real
                    if is_real.shape == tensor.shape:
                        tensor = tensor.where(is_real, each.choices[0])
            tensor = each.resized(tensor, batch)
            found[label] = each.drawn(tensor, self._generator, False) if each.can_vary else tensor
        return found

    def changed(self, inputs: Batch, dims: dict[str, int], unchanged: dict[int, Tensor]) -> Batch:
        """Draw anew, along each input's dimension in `dims`, all but the unchanged indexes."""
        found = dict(inputs)
        for label, dim in dims.items():
            old = inputs[label]
            new = self.by_label[label].drawn(old, self._generator, True)
            found[label] = old.where(along(unchanged[old.shape[dim]], old, dim), new)
        return found

    def without_padding(self, padded: Batch) -> Batch | None:
        """Cut off what the masks mark on the right. Give None if real values would go too."""
        lengths = {self.by_label[mask.label].length for mask in self.masks}
        covered = {label for mask in self.masks for label in mask.covers}
        found = dict(padded)
        for label, each in self.by_label.items():
            if each.length in lengths:
                if each.can_vary and label not in covered:
                    return None
                for dim in each.length_dims:
                    found[label] = found[label].narrow(dim, 0, real_length(each.length)).clone()
        return found

    def sequences(self) -> dict[str, int]:
        """Choose the inputs whose later positions must not matter: a decoder's, not its source."""
        found = {k: each for k, each in self.by_label.items() if each.can_vary and each.length_dims}
        chosen = (
            [label for label in found if _DECODER.search(label)]
            or [k for k in found if not re.search("src|source|encoder|memory|context", k)]
            or list(found)
        )
        return {
            label: found[label].length_dims[0]
            for label in chosen
            if found[label].length == found[chosen[-1]].length
        }

    def swap_length_and_channels(self) -> bool:
        """Try a series as (batch, channels, length), which a convolution takes, or go back."""
        series = [
            each
            for each in self.by_label.values()
            if each.example.dim() == 3 and each.batch_dims == [0] and each.length_dims in ([1], [2])
        ]
        if self.masks or self._index.document.length_dims is not None:
            return False
        for each in series:
            each.length_dims = [3 - each.length_dims[0]]
        return bool(series)

    def masked_outputs(self) -> set[str] | None:
        """Return the outputs that a mask reaches other than as lengths, or None if it is unread."""
        document, labels = self._index.document, {mask.label for mask in self.masks}
        reached = {tensor.name for tensor in document.tensors if tensor.label in labels}
        if all(reached.isdisjoint(op.used) for op in document.ops):
            return None
        for at, op in enumerate(document.ops):
            if not reached.isdisjoint(op.used) and (op.name != "sum" or at in self._activations):
                reached.update(op.outputs)
        return {output.name for output in document.named_outputs or () if output.tensor in reached}

    def _read_uses(self, name: str, label: str, each: Input) -> None:
        example = each.example
        if example.layout is not torch.strided or example.is_nested or not example.numel():
            return
        describes = _DESCRIBES.search(label.lower())
        if example.is_floating_point():
            each.can_vary = not describes and bool(example.isfinite().all())
        if example.is_floating_point() or example.is_complex() or example.dtype is torch.bool:
            return
        low, high = int(example.min()), int(example.max())
        copies, tables, searches = {name}, [], []
        for op in self._index.document.ops:
            if copies.isdisjoint(op.inputs):
                continue
            if rows := self._table_rows(op, copies):
                tables.append(rows)
            elif self._picks_rows(op, copies):
                self.indexes_rows = True
            elif op.name in ("eq", "ne", "argmax"):
                searches.append(op)
            elif (op.name in _COPIES or not effects.computes(op)) and self._is_integer(op):
                copies.update(op.outputs)
        if describes:
            return
        wanted = [(op.all_arguments or {}).get("other", high) for op in searches]
        special = [value for value in wanted if type(value) is int]
        self.searches_tokens |= bool(tables) and self._steers(searches)
        if tables:
            ends_at_largest = high > 2 and any(op.name == "argmax" for op in searches)
            values = range(min(*tables, high if ends_at_largest else _MOST_TOKENS, _MOST_TOKENS))
        elif example.dtype is torch.uint8 and example.dim() > 2:
            values = range(256)
        else:
            is_data = example.dim() > 1 and high > 1
            values = range(max(low, 0), min(high + 1, max(low, 0) + _MOST_TOKENS) if is_data else 0)
        each.choices = [value for value in values if value not in special]
        # An example that is all ones says nothing of where special tokens go.
        each.special = special if low < high else []
        each.can_vary = len(each.choices) > 1

    def _is_integer(self, op: Op) -> bool:
        return all("int" in self._index.tensors[name].dtype for name in op.outputs)

    def _table_rows(self, op: Op, copies: set[str]) -> int | None:
        """Return the size of the table in which an op looks up the input's values."""
        if op.name == "one_hot":
            return max((op.all_arguments or {}).get("num_classes", 0), 0)
        others = [self._index.tensors[name] for name in op.inputs if name not in copies]
        if others and others[0].shape:
            is_lookup = op.name == "getitem" and others[0].role in ("parameter", "buffer")
            if is_lookup or op.name in ("embedding", "embedding_bag"):
                return others[0].shape[0]
        return None

    def _picks_rows(self, op: Op, copies: set[str]) -> bool:
        source = self._index.tensors[op.inputs[0]]
        if op.name == "getitem":
            is_data = (
                source.role == "input"
                or self._index.producers.get(source.name) in self._activations
            )
            is_first = op.index and op.index[0] == "tensor" and op.inputs[1] in copies
            return bool(is_first and is_data and source.name not in copies)
        dim = (op.all_arguments or {}).get("dim")
        return bool(_INDEXES.search(op.name)) and dim == 0 and source.role != "parameter"

    def _steers(self, searches: list[Op]) -> bool:
        """Say whether what a search found masks or picks activations. Position ids do neither."""
        found = {name for op in searches for name in op.outputs}
        for at, op in enumerate(self._index.document.ops):
            if not found.isdisjoint(op.used) and op.name != "embedding":
                if at in self._activations:
                    return True
                found.update(op.outputs)
        return False

    def _mask(self, label: str) -> Mask | None:
        each, name = self.by_label[label], _PADDING_MASK.fullmatch(label)
        # Behind `forward(*args)`, as in a wrapper, a mask is known only by its place.
        is_second = label == "args.1" and len(self.by_label) == 2 and not each.can_vary
        if is_second and not any(LOSS.search(op.name) for op in self._index.document.ops):
            name = _PADDING_MASK.fullmatch("mask")
        if not name or each.example.dim() != 2 or len(each.batch_dims) != 1:
            return None
        rows = each.example.movedim(each.batch_dims[0], 0)
        # A mask of floats that is added to the scores has no ones.
        if not ((rows == 0) | (rows == 1)).all() or (rows.is_floating_point() and not rows.any()):
            return None
        rows = rows.bool()
        covers = self._under(name["owner"] or name["side"] or "", rows.shape[1])
        if not covers or rows.shape[1] < 2 or (rows.diff().sum(1) > 1).any():
            return None
        full = rows[(rows == rows[:, :1]).all(1)]
        marks_padding, marks_real = label.endswith("_padding_mask"), "attention" in label
        if rows.all():  # As `--input` makes every mask.
            real = not marks_padding
        elif len(full):
            real = bool(full[0, 0])
        else:
            real = marks_real or (not marks_padding and bool(rows[0, 0]))
        is_certain = marks_real or "key_padding" in label or (len(full) > 0 and not rows.all())
        ends = {"left": rows[:, 0], "right": rows[:, -1]}
        side = None if len(full) == len(rows) else next(s for s in ends if (ends[s] != real).any())
        for covered in (each, *map(self.by_label.__getitem__, covers)):
            covered.length_dims = covered.length_dims or [1 - covered.batch_dims[0]]
        return Mask(label, covers, real, is_certain, side)

    def _under(self, owner: str, length: int) -> list[str]:
        """Find the inputs that a mask is for: `decoder_input_ids` for `decoder_attention_mask`."""
        fitting = [
            label
            for label, each in self.by_label.items()
            if each.can_vary and each.batch_dims in ([0], [1])
            if each.example.dim() in ((3,) if each.example.is_floating_point() else (2, 3))
            if each.example.shape[1 - each.batch_dims[0]] == length
        ]
        own = [label for label in fitting if label.startswith(owner.rstrip("_"))]
        if owner and not own and len(fitting) > 1:
            return []
        own = own or fitting
        main = [label for label in own if label.removeprefix(owner).startswith("input")]
        if main or len(own) == 1:
            return main or own
        data = [label for label in own if not re.search("label|target", label)]
        return data if len(data) == 1 else []


def along(values: Tensor, tensor: Tensor, dim: int) -> Tensor:
    """Shape a vector so that it lies along one dimension of a tensor."""
    return values.to(tensor.device).view([-1 if d == dim else 1 for d in range(tensor.dim())])
