"""The shapes of the answers about cuts and stages."""

from typing import Literal

from typing_extensions import TypedDict

from catalog.graph.answers import Listing, TensorItem

# "time" is another name for "seconds".
Balance = Literal["params", "flops", "memory", "seconds", "time"]


class CrossingTensor(TensorItem):
    """A tensor that is there before a cut and needed after it.

    An `auxiliary` one depends on no parameter and no floating-point input: a mask, or positions.
    `bytes` is null where its shape is not known.
    """

    bytes: int | None
    auxiliary: bool


class CutItem(TypedDict):
    """The place just before op `op`, where the module `after` has ended or `before` begins.

    `bytes` is null where that of a tensor is.
    """

    op: int
    after: str | None
    before: str | None
    tensors: list[CrossingTensor]
    bytes: int | None


class CutsAnswer(Listing):
    """Cuts in execution order, each crossed by at most `max_tensors` that are not auxiliary."""

    items: list[CutItem]
    max_tensors: int


class StageItem(TypedDict):
    """The ops from `first_op` to `last_op`. `cost` is in the unit that was balanced.

    `begins` is its first module, or "" for the first stage. `receives` are the tensors that cross
    into it, those that only pass through included.
    """

    begins: str
    first_op: int
    last_op: int
    cost: float
    params: int
    flops: int
    receives: list[CrossingTensor]
    bytes: int | None


class SharedWeight(TypedDict):
    """A parameter that several stages use. Each needs a copy, and the gradients add up."""

    name: str
    stages: list[int]


class StagesAnswer(Listing):
    """`split_points` are the modules before which to split, as `SplitPoint.BEGINNING` does.

    `batch` and `length` are the size at which a profile's costs were taken. The tensors that cross
    have the example's size.
    """

    items: list[StageItem]
    by: Balance
    batch: int | None
    length: int | None
    split_points: list[str]
    shared_weights: list[SharedWeight]
    notes: list[str]
