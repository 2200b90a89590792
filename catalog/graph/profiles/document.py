"""The profile document: memory and times of one graph on one kind of device.

Modules and ops are referred to by their positions in the graph document that it carries.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

FORMAT = "torch-catalog-profile"
VERSION = 2

Part = Literal[
    "weights",
    "kv_cache",
    "inputs",
    "gradients",
    "saved_activations",
    "temporaries",
    "sharding_buffers",
]
Dimension = Literal["batch", "length"]
Optimizer = Literal["adamw", "adamw_fused", "adamw_8bit", "sgd"]

Count = Annotated[int, Meta(ge=0, le=2**60)]
_Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_Coefficient = Annotated[float, Meta(ge=-1e18, le=1e18)]
# For batch B and length L, each term's powers of B and L: 1, B, L, BL, L², BL², B², B²L and B²L².
POWERS = ((0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 0), (2, 1), (2, 2))
# The coefficients of those terms. Those left off are 0.
Polynomial = Annotated[list[_Coefficient], Meta(max_length=len(POWERS))]
# The lower quartile, the median and the upper quartile.
Quartiles = tuple[_Seconds, _Seconds, _Seconds]


class Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Size(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, frozen=True):
    """The size of the inputs. None where they have no such dimension."""

    batch: Count | None = None
    length: Count | None = None

    def __str__(self) -> str:
        named = (("batch", self.batch), ("length", self.length))
        return ", ".join(f"{name} {n}" for name, n in named if n) or "the example's size"


class Allocation(Record, array_like=True):
    """One block of memory, and the aten op that asked for it."""

    module: Count
    # The forward op, also for a block of the backward pass. None for one that the graph lacks.
    op: Count | None
    kernel: str
    backward: bool
    part: Part
    # Index of the first allocation made after this one was freed. None if it stays.
    freed: Count | None
    # Index into a span's `bytes`.
    size: Count


class Span(Record):
    """The sizes from `low` to `high`, over which a pass runs the same ops.

    It is one rung of the ladder, or lies between rungs and agreed with a run inside it.
    """

    low: Size
    high: Size
    # Index into the pass's `timelines`.
    timeline: Count
    bytes: list[Polynomial]
    # The largest batch times length that ran, where that is less than `high`'s.
    tokens: Count | None = None
    # Whether it is linear in the batch, and reaches the ladder's last batch.
    is_open: bool = False


class Pass(Record):
    """The memory of inference, or of the forward and backward passes of a training step."""

    # Each lists every allocation in order. The first is the weights.
    timelines: list[list[Allocation]] = []
    # The first is the size that answers by default. There is none if the pass could not be run.
    spans: list[Span] = []
    # Every size that ran.
    rungs: list[Size] = []
    # Why it could not be run, or why its ladder ends early.
    reason: str | None = None
    # The allocator's own peak in the first span, with no optimizer. None with no real run.
    measured_bytes: Count | None = None
    # How the model was called, such as {"logits": "of the last position"}.
    assumptions: dict[str, str] = {}
    # Set where the model takes less than what ran, by an unknown amount.
    is_upper_bound: bool = False


class Weight(Record, array_like=True):
    """A parameter. Sharding and the optimizers' memory are worked out from these."""

    # Its owner, or 0 if it is tied.
    module: Count
    rows: Count
    count: Count
    bytes: Count
    # Whether a training step gave it a gradient.
    trained: bool


class Time(Record, array_like=True):
    """The time of one op, or with no `op`, the rest of a module's own time."""

    module: Count
    op: Count | None
    seconds: Quartiles


class Timing(Record):
    """The times of one pass at the example's size."""

    runs: Count
    times: list[Time]
    # The whole pass by the clock, with nothing watching it.
    unwatched: Quartiles


class Header(Record, kw_only=True):
    """The fields that every version has."""

    format: str
    version: int
    # The graph document, byte for byte.
    graph: msgspec.Raw
    # "meta" is a model without weights, whose memory is worked out for a GPU.
    device: Literal["cpu", "cuda", "meta"]
    # The kind of device: a GPU's name, and otherwise the same as `device`.
    device_name: Annotated[str, Meta(min_length=1, max_length=100)]
    torch_version: Annotated[str, Meta(max_length=100)]
    threads: Count
    example: Size
    autocast: Annotated[str, Meta(max_length=100)] | None = None
    # None where the pass was not timed.
    forward: Timing | None = None
    backward: Timing | None = None
    # What a reader must know about this model's figures.
    notes: list[str] = []


class ProfileDocument(Header, kw_only=True):
    inference: Pass
    training: Pass
    weights: list[Weight]
    # How many GPUs the model was sharded over already.
    gpus: Annotated[int, Meta(ge=1, le=2**20)] = 1
