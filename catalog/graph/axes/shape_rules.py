"""The rules of the ops that make tensors or move entries: views, indexing, joins and repeats."""

from itertools import pairwise

from catalog.graph.axes.algebra import ONE, Axis, Dim, leaves, size_of, varies
from catalog.graph.axes.operands import (
    CATS,
    SELECTS,
    SPLITS,
    VIEWS,
    Lookup,
    NoRule,
    Operands,
    Pick,
    Range,
    Selection,
    selections,
)
from catalog.graph.axes.propagation import Dims, Propagation, Rule
from catalog.graph.axes.sizes import Size, add, floor_divide, offset, variable


def _filled(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    return [axes.new_dims(op.result_shapes[0])]


def _numbered(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    """`arange`: each entry has a value of its own."""
    if op.name in ("tensor", "as_tensor", "asarray") and given:
        return [given[0]] if len(given) == 1 else []
    dims = axes.new_dims(op.result_shapes[0])
    axes.fix(*dims)
    return [dims]


def _view(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    dims, shape = given[0], op.result_shapes[0]
    if 0 in shape or op.tensors[op.inputs[0]].dtype != op.tensors[op.outputs[0]].dtype:
        raise NoRule
    if op.name == "flatten" and dims:
        (start,), (end,) = op.dims("start_dim", 0), op.dims("end_dim", -1)
        return [[*dims[:start], sum(dims[start : end + 1], ONE), *dims[end + 1 :]]]
    start, stop = 0, len(dims)
    if op.name == "unflatten":
        (start,) = op.dims()
        stop = start + 1
        shape = shape[start : len(shape) - len(dims) + stop]
    sizes = op.listed()
    before = leaves(axis for dim in dims[start:stop] for axis in dim)
    if len(sizes) == len(shape) and -1 in sizes:
        new = axes.regroup(dims[start:stop], shape, sizes.index(-1))
    else:
        new = axes.regroup(dims[start:stop], shape)
    if leaves(axis for dim in new for axis in dim) != before:
        axes.splitting_views.append(axes.op)
        axes.mixed += [dim for dim in dims[start:stop] if leaves(dim)[:1] and _is_cut(dim, new)]
    if axes.has_unit and all(axis.size > 1 for axis in before):
        _add_hidden_units(new)
    if len(given) == 2:
        for dim, other in zip(new, given[1], strict=True):
            axes.equal.append((dim, other))
    return [[*dims[:start], *new, *dims[stop:]]]


def _is_cut(dim: Dim, result: Dims) -> bool:
    ours = set(leaves(dim))
    return not any(ours.issubset(leaves(other)) for other in result)


def _add_hidden_units(dims: Dims) -> None:
    """An axis of unknown origin may hold a batch of 1, which the 1 beside it then takes."""
    for at, (dim, after) in enumerate(pairwise(dims)):
        if dim == ONE and after and (axis := leaves(after)[0]).is_free and not axis.parts:
            unit, rest = axis.like(1), axis.like(axis.size)
            axis.factors = (unit, rest)
            dims[at : at + 2] = (unit,), (rest, *leaves(after)[2:])
            return


def _squeeze(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (dims,) = given
    if op.argument("dim", None) is None:
        if any(dim and size_of(dim) == 1 for dim in dims):
            raise NoRule  # Its result has another rank at another batch.
        return [[dim for dim in dims if dim]]
    named = op.dims()
    return [[dim for at, dim in enumerate(dims) if at not in named or size_of(dim) != 1]]


def _may_gain_batch(dims: Dims) -> bool:
    """A count of 1 in the model's code may be the batch, unless the tensor has that already."""
    return not any(varies(dim) and size_of(dim) == 1 for dim in dims)


def _expand(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    shape = op.result_shapes[0]
    dims = [ONE] * (len(shape) - len(given[0])) + given[0]
    sizes = op.argument("size", shape) if op.name == "expand" else shape
    for at, size in enumerate(shape):
        if len(given) == 2:
            axes.join([(dims[at], op.inputs[0]), (given[1][at], op.inputs[1])])
            dims[at] = given[1][at]
        elif size != size_of(dims[at]):
            if varies(dims[at]):
                raise NoRule  # That 1 was not the batch, which a view has put elsewhere.
            dims[at] = axes.new_dim(size)
        elif dims[at] == ONE and sizes[at] == 1 and at < 2 and _may_gain_batch(given[0]):
            dims[at] = axes.new_dim(1)
    return [dims]


def _repeat(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    shape = op.result_shapes[0]
    dims = [ONE] * (len(shape) - len(given[0])) + given[0]
    for at, size in enumerate(shape):
        count = size // size_of(dims[at])
        if count > 1 or (_may_gain_batch(given[0]) and (at == 0 or (at == 1 and dims[at] == ONE))):
            dims[at] = (*axes.new_dim(count), *dims[at])
    return [dims]


def _repeat_interleave(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (dims,), (dim,) = given, op.dims()
    count = op.argument("repeats")
    copies = axes.new_dim(count) if count > 1 else ONE
    return [[*dims[:dim], (*dims[dim], *copies), *dims[dim + 1 :]]]


def _cat(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    shape, at = op.result_shapes[0], op.joined_dim()
    # An empty cache is a tensor of shape (0,), whatever it is joined with.
    operands = [
        (dims, name)
        for dims, name, own in zip(given, op.inputs, op.shapes, strict=True)
        if own != [0]
    ]
    if op.name == "stack":
        operands = [([*dims[:at], ONE, *dims[at:]], name) for dims, name in operands]
    result = []
    for place in range(len(shape)):
        column = [(dims[place], name) for dims, name in operands]
        if place != at:
            result.append(axes.join(column, is_exact=True))
            continue
        parts = [dim for dim, _ in column if size_of(dim)]
        # What a Python loop over the batch or the length collected has no one number of parts.
        if not parts or any(
            len(parts) in (size - 1, size, size + 1) or shape[at] == size for size in axes.looped
        ):
            result.append(_collected(axes, parts, shape[at]))
        else:
            result.append(axes.concat(parts))
    return [result]


def _collected(axes: Propagation, parts: Dims, size: int) -> Dim:
    axis = Axis(size, is_free=True)
    is_structured = len(parts) > 1 and size > len(parts)
    if is_structured:
        axis.parts = parts
    else:
        axes.fix((axis,), *parts)
    return (axis,)


def _select(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    chosen = selections(op)
    if op.name not in SPLITS:
        return [
            _selected(axes, op, given, selection, shape)
            for selection, shape in zip(chosen, op.result_shapes, strict=True)
        ]
    (dims,), (at,) = given, op.dims(default=0)
    source, sizes = dims[at], [shape[at] for shape in op.result_shapes]
    bounds = sorted({0, *(item.stop for s in chosen if isinstance(item := s[at], Range))})
    if varies(source) and isinstance(op.argument("split_size", None), int):
        axes.looped.add(size_of(source))
    pieces = axes.cut(source, bounds) if all(sizes) else None
    if pieces is None or (len(sizes) == 1 and size_of(source) in axes.looped):
        pieces = [axes.resized(source, size) for size in sizes]
    elif not op.op.volatile:
        axes.follows += [(piece, source) for piece in pieces]
    if not varies(source):
        _keep_even(axes, op, pieces)
    return [[*dims[:at], piece, *dims[at + 1 :]] for piece in pieces]


def _keep_even(axes: Propagation, op: Operands, pieces: Dims) -> None:
    """Couple the pieces of a split by one number, whose bounds move unless each loses as many.

    In `chunk(2)` of 8 channels, channel 1 goes with channel 5.
    """
    if op.name == "split_with_sizes" or op.listed():
        return
    if size_of(pieces[0]) != size_of(pieces[-1]):
        axes.fix(*pieces)
        return
    for piece in pieces[1:]:
        axes.unify(pieces[0], piece)


def _selected(
    axes: Propagation, op: Operands, given: list[Dims], selection: Selection, shape: list[int]
) -> Dims:
    source = given[0]
    result: Dims = []
    lookups: list[Lookup] = []
    places = set()
    for item in selection:
        if item is None:
            result.append(ONE)
        elif isinstance(item, Range):
            result.append(_sliced(axes, op, source[item.dim], item))
        elif isinstance(item, Pick):
            axes.rearrange(source[item.dim])
            is_loop = op.name == "unbind" or item.entry not in (0, op.shapes[0][item.dim] - 1)
            if (is_loop or op.shapes[0][item.dim] <= 2) and varies(source[item.dim]):
                axes.looped.add(size_of(source[item.dim]))
        else:
            axes.rearrange(*(source[dim] for dim in item.dims))
            lookups.append(item)
            places.add(len(result))
    if lookups:
        # The indexes' dimensions take the place of those indexed, or come first if these are apart.
        at = places.pop() if len(places) == 1 else 0
        sizes = shape[at : at + len(shape) - len(result)]
        result[at:at] = _looked_up(axes, op, given, lookups, sizes)
    return result


def _looked_up(
    axes: Propagation, op: Operands, given: list[Dims], lookups: list[Lookup], sizes: list[int]
) -> Dims:
    operands = [item.operand for item in lookups if item.operand is not None]
    if masks := [at for at in operands if op.is_mask(at)]:
        axes.rearrange(*(dim for at in operands for dim in given[at]))
        return [(Axis(size, is_free=True),) for size in sizes or [0] * len(masks[:1])]
    if len(operands) < len(lookups):
        axes.rearrange(*(dim for at in operands for dim in given[at]))
        return [axes.resized(given[0][lookups[0].dims[0]], size) for size in sizes or [0]]
    return [
        axes.join([(given[at][dim], op.inputs[at]) for at in operands if len(given[at]) >= -dim])
        for dim in range(-max(len(given[at]) for at in operands), 0)
    ]


def _sliced(axes: Propagation, op: Operands, source: Dim, item: Range) -> Dim:
    total, size = size_of(source), len(range(item.start, item.stop, item.step))
    start, stop = item.written or (None, None)
    if op.op.volatile and (item.written or size != total):  # A bound came out of a tensor.
        axes.rearrange(source)
        return (Axis(size, is_free=True),)
    if size == total:
        limit = max(stop or 0, -(start or 0))
        if limit <= total or not varies(source):
            return source
        return axes.resized(source, size, lambda n: _at_most(n, limit))
    piece = None
    if item.step == 1 and size:
        bounds = sorted({0, item.start, item.stop, total})
        pieces = axes.cut(source, bounds)
        piece = pieces and pieces[bounds.index(item.start)]
    elif size * item.step == total and not varies(source):
        piece, within_step = axes.split(source, size)
        axes.fix(within_step)
    if not isinstance(piece, tuple):
        if varies(source) and size == 1 and 0 < item.start < total - 1:
            axes.looped.add(total)
        if size == 1 or (start or 0) < 0 or (stop or 0) > 0 or item.written == (None, None):
            return axes.resized(source, size)
        removed = total - (item.stop - item.start)
        return axes.resized(source, size, lambda n: _shortened(n, total, removed, item.step))
    # `table[:length]` is cut at a number that says nothing of where it came from.
    if op.inputs[0] in axes.activations or item.step > 1:
        axes.follows.append((piece, source))
    else:
        axes.written += leaves(piece)
    return piece


def _at_most(size: Size, limit: int) -> Size:
    return min(size, limit) if isinstance(size, int) else variable(f"min({size},{limit})")


def _shortened(size: Size, example: int, removed: int, step: int) -> Size | None:
    """`x[1:]` and `x[:-padding]` remove the same number at any length, but `x[half:]` does not."""
    if isinstance(size, int) or offset(size) >= removed or removed <= min(2, (example - 1) // 3):
        return floor_divide(add(size, step - 1 - removed), step)
    return None


def _setitem(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (selection,) = selections(op)
    target = _selected(axes, op, given, selection, [])
    indexes = sum(isinstance(item, Lookup) and item.operand is not None for item in selection)
    for value in given[1 + indexes :]:
        for ours, theirs in zip(reversed(target), reversed(value), strict=False):
            if size_of(ours) == size_of(theirs):
                # A batch that is written into a dimension is that dimension.
                axes.join([(ours, op.inputs[-1]), (theirs, op.inputs[-1])])
            else:
                axes.fix(theirs)
    return [given[0]]


def _pad(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    dims, amounts = list(given[0]), op.argument("pad")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    for back, (left, right) in enumerate(pairs, 1):
        # Padding at the end alone is mostly up to a multiple, and so differs with the length.
        # That is also what the outermost pair is for when it adds nothing.
        if left or right or (back == len(pairs) and varies(dims[-back])):
            size = op.result_shapes[0][-back]
            is_steady = left > 0 and right >= 0 and left < size_of(dims[-back]) - 1
            formula = (lambda n, added=left + right: add(n, added)) if is_steady else None
            dims[-back] = axes.resized(dims[-back], size, formula)
    return [dims]


def _as_complex(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    axes.fix(given[0][-1])
    return [given[0][:-1]]


def _as_real(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    return [[*given[0], axes.resized(ONE, 2)]]


_NAMES: dict[Rule, str] = {
    _filled: "zeros ones empty full rand randn randint scalar_tensor new_zeros new_ones new_empty "
    "new_full",
    _numbered: "arange linspace logspace eye randperm tensor as_tensor asarray new_tensor",
    _view: " ".join(VIEWS),
    _squeeze: "squeeze",
    _expand: "expand expand_as broadcast_to",
    _repeat: "repeat tile",
    _repeat_interleave: "repeat_interleave",
    _cat: " ".join(CATS),
    _select: " ".join(SELECTS),
    _setitem: "setitem",
    _pad: "pad constant_pad_nd",
    _as_complex: "view_as_complex",
    _as_real: "view_as_real",
}
SHAPE_RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}
