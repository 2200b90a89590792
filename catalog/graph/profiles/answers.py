"""The shapes of a profile's answers, the same from a `Profile`, the client and HTTP."""

from typing import Literal

from typing_extensions import TypedDict

from catalog.graph.profiles.document import Dimension, Optimizer

Phase = Literal["forward", "backward", "optimizer"]
Basis = Literal["measured", "interpolated", "extrapolated", "upper_bound"]


class MemoryParts(TypedDict):
    """Bytes in use at one moment. `weights` include buffers.

    `sharding_buffers` are the whole weights and gradients that `fully_shard` holds for a while.
    """

    weights: int
    kv_cache: int
    gradients: int
    optimizer_state: int
    saved_activations: int
    temporaries: int
    sharding_buffers: int
    inputs: int


class MemoryPoint(TypedDict):
    """A moment of a step: just after `kernel` made its result, for `op` of `module`.

    In the backward phase, `op` is the forward op whose gradient is being computed.
    """

    phase: Phase
    module: str
    op: int | None
    kernel: str
    bytes: int
    parts: MemoryParts


class SavedItem(TypedDict):
    """The bytes that a module's ops made and that are kept for the backward pass."""

    path: str
    type: str
    is_layer: bool
    saved_bytes: int


class Fit(TypedDict):
    """Whether the peak and the reserve are within `bytes`, and the largest batch known to be.

    `max_batch` is 0 if none is, and null where the profile knows only one batch.
    """

    bytes: int
    fits: bool
    max_batch: int | None


class Advice(TypedDict):
    """Options of `catalog memory` that would make a step fit, and its peak with them."""

    options: str
    peak_bytes: int


class MeasuredSize(TypedDict):
    batch: int | None
    length: int | None


class MemoryAnswer(TypedDict):
    """The memory of inference or of one training step, on each GPU, at one size.

    `basis` says how the figure is known: this size ran, lies between sizes that ran, is past the
    last batch of a model that is linear in the batch, or takes at most this much. `scaled` is false
    at the profile's own size. `scales` are the dimensions that can be changed, `measured_sizes`
    those that ran, and `holds` says so in words. `measured_bytes` is the allocator's own peak with
    no optimizer, where this size ran with real weights. `reserve_bytes` are what `fit` leaves free
    on a GPU. Each point of `timeline` is the highest of a stretch of the step. `modules` are those
    that save anything, descendants included.
    """

    device: str
    train: bool
    optimizer: Optimizer | None
    gpus: int
    batch: int | None
    length: int | None
    peak_bytes: int
    peak: MemoryPoint
    basis: Basis
    scaled: bool
    scales: list[Dimension]
    measured_sizes: list[MeasuredSize]
    holds: str
    measured_bytes: int | None
    assumptions: dict[str, str]
    fit: Fit | None
    reserve_bytes: int
    advice: list[Advice]
    timeline: list[MemoryPoint]
    modules: list[SavedItem]
    notes: list[str]


class Seconds(TypedDict):
    """Sums of each op's median, and of its lower and upper quartile."""

    median: float
    low: float
    high: float


class ModuleCost(TypedDict):
    """A module's figures at the example's size, descendants included. Null is not measured."""

    path: str
    type: str
    is_layer: bool
    forward: Seconds | None
    backward: Seconds | None
    saved_bytes: int | None


class OpCost(TypedDict):
    """An op's figures at the example's size. Null is not measured."""

    index: int
    name: str
    module: str
    forward: Seconds | None
    backward: Seconds | None
    saved_bytes: int | None


class NodeCost(TypedDict):
    """The figures of a view's node at the example's size. Null is not measured."""

    forward_seconds: float | None
    backward_seconds: float | None
    saved_bytes: int | None


class ViewCosts(TypedDict):
    """Figures by node id. `nodes` is empty if the profile's ops are not the graph's one for one."""

    nodes: dict[str, NodeCost]


class ProfileSummary(TypedDict):
    """A profile's totals at the example's size. Null is not measured.

    `device` is its kind: "cpu", "meta" or a GPU's name. `training_bytes` are with AdamW.
    """

    device: str
    device_type: Literal["cpu", "cuda", "meta"]
    torch_version: str
    threads: int
    autocast: str | None
    batch: int | None
    length: int | None
    inference_bytes: int | None
    training_bytes: int | None
    saved_bytes: int | None
    forward_seconds: float | None
    backward_seconds: float | None


class CostsAnswer(TypedDict):
    """Time and saved memory of each module that ran, and of each op.

    `unwatched_forward` and `unwatched_backward` are whole passes by the clock, with no profiler.
    """

    summary: ProfileSummary
    unwatched_forward: Seconds | None
    unwatched_backward: Seconds | None
    modules: list[ModuleCost]
    ops: list[OpCost]
    notes: list[str]
