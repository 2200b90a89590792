"""The rules of the layers that group or resample: convolutions, pools, attention, recurrences."""

from collections.abc import Callable

from catalog.graph.axes.algebra import ONE, Dim, size_of
from catalog.graph.axes.operands import NoRule, Operands
from catalog.graph.axes.propagation import Dims, Propagation, Rule
from catalog.graph.axes.sizes import Size, add, floor_divide, multiply


def _windows(axes: Propagation, source: Dim, size: int, reach: int, step: int, pad: int) -> Dim:
    """Return the places of a window that spans `reach` entries, with `pad` added in all."""
    if step > 1 or pad != reach - 1:
        return axes.resized(source, size, lambda n: floor_divide(add(n, pad - reach + step), step))
    if reach > 1:
        axes.rearrange(source)
    return source


def _spread(step: int, added: int) -> Callable[[Size], Size]:
    return lambda size: add(multiply(size, step), added)


def _convolution(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    source, (first, second, *kernel), *bias = given
    count, groups = len(kernel), op.argument("groups", 1)
    is_transposed = "transpose" in op.name or op.argument("transposed", False)
    # A weight is (out, in / groups, ...), and a transposed one (in, out / groups, ...).
    group, _ = axes.split(first, groups)
    both = [(*group, *second), first]
    reads, channels = both[::-1] if is_transposed else both
    axes.unify(source[-count - 1], reads)
    axes.weighted.append(source[-count - 1] if len(source) == count + 1 else ONE)
    for (dim,) in bias:
        axes.unify(channels, dim)
    axes.fix(*kernel)
    places = []
    for dim, size, extent, step, pad, dilation in zip(
        source[-count:],
        op.result_shapes[0][-count:],
        kernel,
        op.per_dimension("stride", count, 1),
        op.per_dimension("padding", count, 0),
        op.per_dimension("dilation", count, 1),
        strict=True,
    ):
        reach = dilation * (size_of(extent) - 1) + 1
        if is_transposed:
            places.append(axes.resized(dim, size, _spread(step, size - step * size_of(dim))))
        else:
            added = {"same": reach - 1, "valid": 0}.get(pad, 2 * pad)
            places.append(_windows(axes, dim, size, reach, step, added))
    return [[*source[: -count - 1], channels, *places]]


def _spatial_count(op: Operands) -> int:
    return int(next(character for character in op.name if character.isdigit()))


def _pool(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (source,), count = given, _spatial_count(op)
    kernel = op.per_dimension("kernel_size", count)
    places = []
    for dim, size, extent, step, pad, dilation in zip(
        source[-count:],
        op.result_shapes[0][-count:],
        kernel,
        op.per_dimension("stride", count, []) or kernel,
        op.per_dimension("padding", count, 0),
        op.per_dimension("dilation", count, 1),
        strict=True,
    ):
        rounding = step - 1 if op.argument("ceil_mode", False) else 0
        # A kernel of the whole length is a global pool, and a last window may start in padding.
        if (size == 1 and extent == size_of(dim)) or (rounding and pad):
            places.append(axes.resized(dim, size))
        else:
            reach = dilation * (extent - 1) + 1
            places.append(_windows(axes, dim, size, reach, step, 2 * pad + rounding))
    return [[*source[:-count], *places]] * len(op.outputs)


def _resample(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    source, shape = given[0], op.result_shapes[0]
    count = len(shape) - 2 if op.name == "interpolate" else _spatial_count(op)
    scales = op.per_dimension("scale_factor", count, None)
    places = [
        axes.resized(dim, size, _spread(int(scale), 0) if scale and scale % 1 == 0 else None)
        for dim, size, scale in zip(source[-count:], shape[-count:], scales, strict=True)
    ]
    axes.fix(*(dim for indices in given[1:] for dim in indices))
    return [[*source[:-count], *places]] * len(op.outputs)


def _unfold(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (source,), shape = given, op.result_shapes[0]
    if len(shape) > len(source):  # The tensor's method, which slides along one dimension.
        (at,) = op.dims("dimension")
        places = _windows(axes, source[at], shape[at], shape[-1], op.argument("step"), 0)
        return [[*source[:at], places, *source[at + 1 :], axes.resized(source[at], shape[-1])]]
    *batch, channels, height, width = source
    kernel = axes.resized(ONE, shape[-2] // size_of(channels))
    return [[*batch, (*channels, *kernel), axes.resized((*height, *width), shape[-1])]]


def _fold(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    ((*batch, patches, places),), shape = given, op.result_shapes[0]
    channels, kernel = axes.split(patches, shape[-3])
    axes.fix(kernel)
    return [[*batch, channels, *(axes.resized(places, size) for size in shape[-2:])]]


def _pixel_shuffle(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    ((*batch, channels, height, width),), factor = given, op.argument("upscale_factor")
    kept, down, across = axes.regroup([channels], [op.result_shapes[0][-3], factor, factor])
    return [[*batch, kept, (*height, *down), (*width, *across)]]


def _pixel_unshuffle(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    ((*batch, channels, height, width),), shape = given, op.result_shapes[0]
    (rows, down), (columns, across) = axes.split(height, shape[-2]), axes.split(width, shape[-1])
    axes.constant += [down, across]
    return [[*batch, (*channels, *down, *across), rows, columns]]


def _channel_shuffle(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    ((batch, channels, *places),) = given
    groups, members = axes.split(channels, op.argument("groups"))
    return [[batch, (*members, *groups), *places]]


def _group_norm(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    source, *weights = given
    for (dim,) in weights:
        axes.unify(source[1], dim)
    _, members = axes.split(source[1], op.argument("num_groups"))
    axes.mixed += [members, *source[2:]]
    return [source]


def _glu(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (source,), (at,) = given, op.dims(default=-1)
    halves, half = axes.split(source[at], 2)
    axes.fix(halves)
    axes.constant.append(halves)
    return [[*source[:at], half, *source[at + 1 :]]]


def _attention(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    (*batch, rows, width), keys, values, *mask = given
    names = op.inputs
    axes.unify(width, keys[-1])
    axes.unify(keys[-2], values[-2])
    for back in range(1, len(batch) + 1):
        shared = axes.join([(keys[-2 - back], names[1]), (values[-2 - back], names[2])], True)
        ours = batch[-back]
        if back == 1 and 1 < size_of(shared) < size_of(ours):
            ours, _ = axes.split(ours, size_of(shared))  # Several query heads share a key head.
            axes.unify(ours, shared)
        else:
            batch[-back] = axes.join([(ours, names[0]), (shared, names[1])], True)
    for dims in mask:
        for ours, theirs in zip([keys[-2], rows, *batch[::-1]], reversed(dims), strict=False):
            axes.join([(ours, names[0]), (theirs, names[3])])
    if op.argument("is_causal", False):
        axes.fix(rows, keys[-2])
    axes.mixed.append(keys[-2])
    return [[*batch, rows, values[-1]]]


def _multi_head_attention(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    """The tensors are: query, key, value; the weights that were given; masks; separate weights."""
    query, key, value, *rest = given
    (rows, *batch, _), columns = query, key[0]
    heads, width = axes.split(axes.constant_dim(op.shapes[0][-1]), op.argument("num_heads"))
    inner = (*heads, *width)
    packed = (*axes.resized(ONE, 3), *inner)

    def take(*expected: Dim, at: int = 0) -> None:
        for ours, theirs in zip(expected, rest.pop(at), strict=True):
            if size_of(ours) != size_of(theirs):
                raise NoRule
            axes.unify(ours, theirs)

    for other in (key, value):
        for ours, theirs in zip([columns, *batch], other[:-1], strict=True):
            axes.unify(ours, theirs)
    if op.argument("use_separate_proj_weight", False):
        for source in (value, key, query):
            take(inner, source[-1], at=-1)
    else:
        axes.unify(query[-1], key[-1])
        axes.unify(query[-1], value[-1])
        take(packed, query[-1])
    if op.argument("attn_mask", None):
        each = [(*sum(batch, ONE), *heads)] if len(rest[-1]) == 3 else []
        take(*each, rows, columns, at=-1)
    if op.argument("key_padding_mask", None):
        take(*batch, columns, at=-1)
    if len(rest[0]) == 1:
        take(packed)
    while len(rest[0]) == 3:
        take(ONE, ONE, inner)
    channels = rest[0][0]
    take(channels, inner)
    if rest:
        take(channels)
    if rest:
        raise NoRule
    axes.mixed.append(columns)
    if op.argument("is_causal", False):
        axes.fix(rows, columns)
    results = [[rows, *batch, channels]]
    for shape in op.result_shapes[1:]:
        if shape[-1] != size_of(columns):  # It has added keys of its own.
            columns = axes.resized(columns, shape[-1], _spread(1, shape[-1] - size_of(columns)))
        results.append([*batch, *[heads][: len(shape) - len(batch) - 2], rows, columns])
    return results


def _cell_weights(axes: Propagation, weights: list[Dims], reads: Dim, states: Dims) -> None:
    """Join one cell's weights: w_ih, w_hh, then its biases and projection if it has them."""
    output, hidden = states[0], states[-1]
    gates = (*axes.resized(ONE, size_of(weights[0][0]) // size_of(hidden)), *hidden)
    expected = [[gates, reads], [gates, output]]
    expected += [[gates] if len(dims) == 1 else [output, hidden] for dims in weights[2:]]
    for ours, theirs in zip(expected, weights, strict=True):
        for dim, other in zip(ours, theirs, strict=True):
            axes.unify(dim, other)
    if len(weights) % 2 == 0:
        axes.unify(output, hidden)


def _cell(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    count = len(op.outputs)
    (*batch, reads), states, weights = given[0], given[1 : 1 + count], given[1 + count :]
    for state in states:
        for ours, theirs in zip(batch, state[:-1], strict=True):
            axes.unify(ours, theirs)
    _cell_weights(axes, weights, reads, [state[-1] for state in states])
    return [[*batch, weights[1][1]]] * count


def _recurrence(axes: Propagation, op: Operands, given: list[Dims]) -> list[Dims]:
    count = len(op.outputs) - 1
    (*rows, reads), states, weights = given[0], given[1 : 1 + count], given[1 + count :]
    steps, batch = rows[::-1] if op.argument("batch_first") else rows
    cells = op.shapes[1][0]
    stacked = axes.resized(ONE, cells)
    for state in states:
        axes.unify(stacked, state[0])
        axes.unify(batch, state[1])
    axes.rearrange(steps)
    directions = axes.resized(ONE, cells // op.argument("num_layers"))
    written = (*directions, *states[0][2])
    each = len(weights) // cells
    for cell in range(cells):
        own = weights[cell * each : (cell + 1) * each]
        source = reads if cell < size_of(directions) else written
        _cell_weights(axes, own, source, [state[2] for state in states])
    return [[*rows, written], *([stacked, batch, state[2]] for state in states)]


def _in_each_rank(names: str) -> str:
    return " ".join(name.replace("#", rank) for name in names.split() for rank in "123")


_NAMES: dict[Rule, str] = {
    _convolution: _in_each_rank("conv#d conv_transpose#d convolution"),
    _pool: _in_each_rank("max_pool#d max_pool#d_with_indices avg_pool#d lp_pool#d"),
    _resample: _in_each_rank(
        "interpolate adaptive_avg_pool#d adaptive_max_pool#d adaptive_max_pool#d_with_indices "
        "upsample_nearest#d upsample_linear1d upsample_bilinear2d upsample_bicubic2d "
        "upsample_trilinear3d"
    ),
    _unfold: "unfold im2col",
    _fold: "fold col2im",
    _pixel_shuffle: "pixel_shuffle",
    _pixel_unshuffle: "pixel_unshuffle",
    _channel_shuffle: "channel_shuffle",
    _group_norm: "group_norm",
    _glu: "glu",
    _attention: "scaled_dot_product_attention",
    _multi_head_attention: "multi_head_attention_forward",
    _cell: "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
    _recurrence: "lstm gru rnn_tanh rnn_relu",
}
LAYER_RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}
