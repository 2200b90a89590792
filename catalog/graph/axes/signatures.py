"""The ops that an einsum-like signature describes: which dimensions of their tensors are one.

`linear` is "...i,oi,o->...o", and `softmax(dim=1)` is "ab->ab" with b mixed.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from catalog.graph.axes.operands import NoRule, Operands, Shape

# Dimensions with one label are one axis, or one of them is broadcast. None is a size of 1.
Labels = Sequence[Hashable]


class Signature(NamedTuple):
    inputs: Sequence[Labels]
    outputs: Sequence[Labels]
    # An entry of a result depends on the other entries along these. A label that no output has
    # is mixed too.
    mixed: Collection[Hashable] = ()
    # Their entries cannot change places: the result depends on their order.
    ordered: Collection[Hashable] = ()
    # These are never broadcast, so they are equal also where they are 1 in the example.
    exact: Collection[Hashable] = ()


def _trailing(shape: Shape, rank: int) -> range:
    """Label a shape as broadcasting lines it up with one of `rank` dimensions."""
    if len(shape) > rank:
        raise NoRule
    return range(rank - len(shape), rank)


def _pointwise(op: Operands) -> Signature:
    rank = max(map(len, op.shapes))
    return Signature([_trailing(shape, rank) for shape in op.shapes], [range(rank)])


def _first_only(op: Operands) -> Signature:
    """`x.to(y)`: the other tensor lends only its dtype."""
    labels = range(len(op.shapes[0]))
    return Signature([labels], [labels])


def _where(op: Operands) -> Signature:
    if len(op.inputs) == 1 and op.argument("other", None) is None:
        raise NoRule  # It is `nonzero`.
    return _pointwise(op)


def _broadcast_tensors(op: Operands) -> Signature:
    signature = _pointwise(op)
    return signature._replace(outputs=[*signature.outputs] * len(op.inputs))


def _along(op: Operands) -> Signature:
    """`softmax`: it mixes entries, and treats them all alike."""
    return _first_only(op)._replace(mixed=op.dims())


def _in_order_along(op: Operands) -> Signature:
    labels = range(len(op.shapes[0]))
    name = "dims" if op.name in ("flip", "roll") else "dim"
    dims = op.dims(name, -1 if "sort" in op.name else [*labels]) or [*labels]
    return Signature([labels], [labels] * len(op.outputs), dims, dims)


def _triangle(op: Operands) -> Signature:
    signature = _first_only(op)
    return signature._replace(ordered=signature.inputs[0][-2:])


def _reduction(op: Operands) -> Signature:
    (shape,) = op.shapes
    labels = range(len(shape))
    dims = op.dims(default=[*labels]) or labels
    if len(op.result_shapes[0]) == len(shape):
        result = [None if at in dims else at for at in labels]
    else:
        result = [at for at in labels if at not in dims]
    # Whether the indices that `max` also returns are used is for the caller to see.
    return Signature([labels], [result] * len(op.outputs), ordered=dims if "arg" in op.name else ())


def _max(op: Operands) -> Signature:
    return _pointwise(op) if len(op.inputs) == 2 else _reduction(op)


def _pairwise_reduction(op: Operands) -> Signature:
    signature = _pointwise(op)
    (labels,) = signature.outputs
    (dim,) = op.dims(default=1 if op.name == "cosine_similarity" else -1, rank=len(labels))
    return signature._replace(outputs=[[at for at in labels if at != dim]])


def _resized_along(op: Operands) -> Signature:
    """`topk`: another number of entries along one dimension."""
    labels = range(len(op.shapes[0]))
    (dim,) = op.dims(default=-1)
    result = ["new" if at == dim else at for at in labels]
    given = [labels, *([(at, "edge") if at == dim else at for at in labels] for _ in op.inputs[1:])]
    return Signature(given, [result] * len(op.outputs), ordered=[dim, "new"])


def _permute(op: Operands) -> Signature:
    order = [*range(len(op.shapes[0]))]
    if op.name == "permute":
        order = op.dims("dims")
    elif op.name in ("movedim", "moveaxis"):
        moved = dict(zip(op.dims("destination"), op.dims("source"), strict=True))
        others = iter(at for at in range(len(order)) if at not in moved.values())
        order = [moved[at] if at in moved else next(others) for at in order]
    elif op.name in ("t", "T", "H"):
        order.reverse()
    else:
        first, second = -2, -1
        if op.name not in ("mT", "mH", "adjoint"):
            word = "axis" if op.name == "swapaxes" else "dim"
            (first,), (second,) = op.dims(f"{word}0"), op.dims(f"{word}1")
        order[first], order[second] = order[second], order[first]
    return Signature([range(len(order))], [order])


def _unsqueeze(op: Operands) -> Signature:
    labels = range(len(op.shapes[0]))
    (dim,) = op.dims(rank=len(labels) + 1)
    return Signature([labels], [[*labels[:dim], None, *labels[dim:]]])


def _linear(op: Operands) -> Signature:
    rows = range(len(op.shapes[0]) - 1)
    inputs = [[*rows, "in"], ["out", "in"], ["out"]]
    return Signature(inputs[: len(op.inputs)], [[*rows, "out"]], exact=["in"])


def _bilinear(op: Operands) -> Signature:
    rows = range(len(op.shapes[0]) - 1)
    inputs = [[*rows, "a"], [*rows, "b"], ["out", "a", "b"], ["out"]]
    return Signature(inputs[: len(op.inputs)], [[*rows, "out"]], exact=rows)


def _matmul(op: Operands) -> Signature:
    """Also `addmm` and its like, whose first tensor is added to the product."""
    *added, left, right = op.shapes
    if len(added) != ("add" in op.name):
        raise NoRule
    rank = max(len(left), len(right), 2) - 2
    row, column = (["row"] if len(left) > 1 else []), (["column"] if len(right) > 1 else [])
    result = [*range(rank), *row, *column]
    inputs = [
        *(result[len(result) - len(shape) :] for shape in added),
        [*_trailing(left[:-2], rank), *row, "inner"],
        [*_trailing(right[:-2], rank), "inner", *column],
    ]
    return Signature(inputs, [result], exact=["inner", 0] if op.name == "bmm" else ["inner"])


def _grouped_matmul(op: Operands) -> Signature:
    """Experts: the rows are sorted by expert, and offsets say where each one's end."""
    inputs = [["row", "in"], ["expert", "in", "out"], ["expert"]]
    return Signature(inputs, [["row", "out"]], ordered=["row", "expert"])


def _solve(op: Operands) -> Signature:
    rank = max(map(len, op.shapes)) - 2
    left, right = (_trailing(shape[:-2], rank) for shape in op.shapes)
    if not op.argument("left", True):
        raise NoRule
    inputs = [[*left, "row", "row"], [*right, "row", "column"]]
    return Signature(inputs, [[*range(rank), "row", "column"]], ["row"], ["row"])


def _histogram(op: Operands) -> Signature:
    return Signature([range(len(op.shapes[0]))], [["bin"]], ordered=["bin"])


def _outer(op: Operands) -> Signature:
    return Signature([[0], [1]], [[0, 1]])


def _meshgrid(op: Operands) -> Signature:
    order = [*range(len(op.inputs))]
    if op.argument("indexing", "ij") == "xy":
        order[:2] = order[1::-1]
    return Signature([[at] for at in range(len(order))], [order] * len(order))


def _einsum(op: Operands) -> Signature:
    left, arrow, right = op.argument("equation").replace(" ", "").partition("->")
    terms = left.split(",")
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    spares = [
        len(s) - len(term.replace("...", "")) for term, s in zip(terms, op.shapes, strict=True)
    ]
    rank = max(spares)

    def labels(term: str, spare: int) -> Labels:
        before, dots, after = term.partition("...")
        return [*before, *(range(rank - spare, rank) if dots else ()), *after]

    inputs = [labels(term, spare) for term, spare in zip(terms, spares, strict=True)]
    diagonals = [label for term in inputs for label in term if term.count(label) > 1]
    return Signature(inputs, [labels(right, rank)], mixed=diagonals)


def _cdist(op: Operands) -> Signature:
    left, right = op.shapes
    rank = max(len(left), len(right)) - 2
    inputs = [[*_trailing(s[:-2], rank), name, "inner"] for s, name in ((left, "a"), (right, "b"))]
    return Signature(inputs, [[*range(rank), "a", "b"]])


def _embedding(op: Operands) -> Signature:
    at = 0 if op.tensors[op.inputs[0]].dtype.startswith("int") else 1
    labels = range(len(op.shapes[at]))
    inputs: list[Labels] = [labels, ["row", "width"]]
    return Signature(inputs[::-1] if at else inputs, [[*labels, "width"]], ordered=["row"])


def _embedding_bag(op: Operands) -> Signature:
    if len(op.shapes[0]) == 2:
        inputs = [["bag", "id"], ["row", "width"], ["bag", "id"]]
    else:
        is_closed = op.argument("include_last_offset", False)
        inputs = [["id"], ["row", "width"], ["offset" if is_closed else "bag"], ["id"]]
    return Signature(inputs[: len(op.inputs)], [["bag", "width"]], ordered=["row", "id"])


def _one_hot(op: Operands) -> Signature:
    labels = range(len(op.shapes[0]))
    return Signature([labels], [[*labels, "class"]], ordered=["class"])


def _channel_wise(op: Operands) -> Signature:
    """Each tensor after the first has one entry for each channel."""
    labels = range(len(op.shapes[0]))
    inputs = [labels, *([1] for _ in op.inputs[1:])]
    if op.name == "instance_norm":
        return Signature(inputs, [labels], mixed=labels[2:])
    if op.name == "batch_norm" and op.argument("training", False):
        return Signature(inputs, [labels], mixed=[0, *labels[2:]])
    return Signature(inputs, [labels])


def _layer_norm(op: Operands) -> Signature:
    count = len(op.per_dimension("normalized_shape", 1))
    signature = _pointwise(op)
    return signature._replace(mixed=signature.outputs[0][-count:])


def _weight_norm(op: Operands) -> Signature:
    signature = _pointwise(op)
    return signature._replace(mixed=signature.outputs[0])


def _local_response_norm(op: Operands) -> Signature:
    return _first_only(op)._replace(mixed=[1], ordered=[1])


def _index_labels(op: Operands, dim: int) -> tuple[list[Labels], list[Hashable]]:
    """Label the tensors of `gather` or `scatter`. An index may be shorter than what it indexes."""
    target = op.shapes[0]
    inputs: list[Labels] = [range(len(target))]
    ordered: list[Hashable] = [dim]
    for shape in op.shapes[1:]:
        labels = [
            at if at != dim and size == target[at] else (at, size) for at, size in enumerate(shape)
        ]
        inputs.append(labels)
        ordered += [at for at, label in enumerate(labels) if at != label]
    if len(op.shapes) == 3 and op.shapes[1] != op.shapes[2]:
        ordered += [*inputs[1], *inputs[2]]
    return inputs, ordered


def _gather(op: Operands) -> Signature:
    inputs, ordered = _index_labels(op, *op.dims())
    return Signature(inputs, [inputs[1]], ordered=ordered, exact=inputs[0])


def _take_along(op: Operands) -> Signature:
    (dim,) = op.dims()
    labels = range(len(op.shapes[0]))
    result = ["index" if at == dim else at for at in labels]
    return Signature([labels, result], [result], ordered=[dim])


def _scatter(op: Operands) -> Signature:
    inputs, ordered = _index_labels(op, *op.dims())
    return Signature(inputs, [inputs[0]], ordered, ordered)


def _index_select(op: Operands) -> Signature:
    (dim,) = op.dims()
    labels = range(len(op.shapes[0]))
    result = ["index" if at == dim else at for at in labels]
    return Signature([labels, ["index"][: len(op.shapes[1])]], [result], ordered=[dim])


def _index_write(op: Operands) -> Signature:
    """`index_add(x, dim, index, source)`."""
    (dim,) = op.dims()
    labels = range(len(op.shapes[0]))
    source = ["index" if at == dim else at for at in labels] if op.name != "index_fill" else []
    inputs = [labels, ["index"][: len(op.shapes[1])], source]
    return Signature(inputs[: len(op.inputs)], [labels], [dim], [dim], labels)


def _rewrites(op: Operands) -> Signature:
    """The result has the first tensor's shape, and its entries come from anywhere."""
    inputs = [[(at, dim) for dim in range(len(shape))] for at, shape in enumerate(op.shapes)]
    every = [label for labels in inputs for label in labels]
    return Signature(inputs, [inputs[0]], every, every)


def _grid_sample(op: Operands) -> Signature:
    source = [("in", at) for at in range(len(op.shapes[0]) - 2)]
    grid = range(len(source))
    inputs = [["batch", "channel", *source], ["batch", *grid, "xy"]]
    return Signature(inputs, [["batch", "channel", *grid]], (), [*source, "xy"], ["batch"])


def _pointwise_loss(op: Operands) -> Signature:
    signature = _pointwise(op)
    return signature if op.result_shapes[0] else signature._replace(outputs=[[]])


def _class_loss(op: Operands) -> Signature:
    scores, target, *weight = op.shapes
    labels = range(len(scores))
    classes = min(1, len(scores) - 1)
    rows = [at for at in labels if at != classes]
    inputs = [labels, labels if target == scores else rows, *([classes] for _ in weight)]
    return Signature(inputs, [rows if op.result_shapes[0] else []], (), [classes], rows)


_POINTWISE = """
    abs absolute acos acosh add addcdiv addcmul alias alpha_dropout and angle asin asinh atan atan2
    atanh bernoulli bfloat16 bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor bool byte ceil celu char clamp clamp_max clamp_min clip clone
    complex conj contiguous copy copysign cos cosh cpu cuda data deg2rad dequantize detach digamma
    div divide double dropout dropout1d dropout2d dropout3d elu eq erf erfc erfinv exp exp2 expm1
    exponential fake_quantize_per_tensor_affine feature_alpha_dropout feature_dropout fill float
    float_power floor floor_divide floordiv fmax fmin fmod frac ge gelu greater greater_equal gt
    half hardshrink hardsigmoid hardswish hardtanh heaviside hypot identity imag int invert isclose
    isfinite isinf isnan isneginf isposinf ldexp le leaky_relu lerp less less_equal lgamma log log10
    log1p log2 log_sigmoid logaddexp logical_and logical_not logical_or logical_xor logit logsigmoid
    long lshift lt masked_fill maximum minimum mish mod mul multiply nan_to_num ne neg negative
    normal not_equal or polar pos positive pow quantize_per_tensor rad2deg rand_like randint_like
    randn_like rdiv real reciprocal relu relu6 remainder rfloordiv rmod round rpow rrelu rshift
    rsqrt rsub rtruediv selu sgn short sigmoid sign signbit silu sin sinc sinh softplus softshrink
    softsign special_erf special_expit special_expm1 special_log1p sqrt square sub subtract tan tanh
    tanhshrink threshold to_copy true_divide truediv trunc type uniform xlogy xor zero
    empty_like full_like ones_like zeros_like
"""
_REDUCTIONS = """
    all amax amin aminmax any argmax argmin count_nonzero linalg_norm linalg_vector_norm logsumexp
    mean median nanmean nansum norm prod std std_mean sum var var_mean
"""
POINTWISE_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits huber_loss kl_div l1_loss mse_loss
    poisson_nll_loss smooth_l1_loss soft_margin_loss
"""

_NAMES: dict[Callable[[Operands], Signature], str] = {
    _pointwise: _POINTWISE,
    _first_only: "to type_as",
    _where: "where",
    _broadcast_tensors: "broadcast_tensors",
    _along: "softmax log_softmax softmin gumbel_softmax normalize",
    _in_order_along: "cumsum cumprod cummax cummin logcumsumexp flip roll sort argsort",
    _triangle: "tril triu",
    _reduction: _REDUCTIONS,
    _max: "max min",
    _pairwise_reduction: "cosine_similarity linalg_vecdot",
    _resized_along: "topk multinomial diff",
    _permute: "permute transpose swapaxes swapdims movedim moveaxis t T H mT mH adjoint",
    _unsqueeze: "unsqueeze",
    _linear: "linear",
    _bilinear: "bilinear",
    _matmul: "matmul linalg_matmul mm bmm mv dot addmm baddbmm addmv",
    _grouped_matmul: "grouped_mm",
    _solve: "linalg_solve_triangular linalg_solve",
    _histogram: "histc",
    _outer: "outer ger",
    _meshgrid: "meshgrid",
    _einsum: "einsum",
    _cdist: "cdist",
    _embedding: "embedding",
    _embedding_bag: "embedding_bag",
    _one_hot: "one_hot",
    _channel_wise: "batch_norm instance_norm prelu",
    _layer_norm: "layer_norm rms_norm",
    _weight_norm: "weight_norm",
    _local_response_norm: "local_response_norm",
    _gather: "gather",
    _take_along: "take_along_dim",
    _scatter: "scatter scatter_add scatter_reduce",
    _index_select: "index_select",
    _index_write: "index_add index_copy index_fill index_reduce",
    _rewrites: "masked_scatter index_put isin bucketize fill_diagonal",
    _grid_sample: "grid_sample",
    _pointwise_loss: POINTWISE_LOSSES,
    _class_loss: "cross_entropy cross_entropy_loss nll_loss",
}
SIGNATURES = {name: rule for rule, names in _NAMES.items() for name in names.split()}
POINTWISE = frozenset(_POINTWISE.split())
