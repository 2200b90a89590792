"""The profile document: memory and times of one graph on one kind of device.

Modules and ops are referred to by their positions in the graph document that it carries.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

FORMAT = "torch-catalog-profile"
VERSION = 1

Part = Literal["weights", "inputs", "gradients", "saved_activations", "temporaries"]
Dimension = Literal["batch", "length"]
Optimizer = Literal["adamw", "sgd"]

_Count = Annotated[int, Meta(ge=0, le=2**60)]
_Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_Coefficient = Annotated[float, Meta(ge=-1e18, le=1e18)]
# The coefficients of 1, B, L, BL, L² and BL², for batch B and length L. Those left off are 0.
Polynomial = Annotated[list[_Coefficient], Meta(max_length=6)]
# The lower quartile, the median and the upper quartile.
Quartiles = tuple[_Seconds, _Seconds, _Seconds]


class _Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Size(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, frozen=True):
    """The size of the inputs. None where they have no such dimension."""

    batch: _Count | None = None
    length: _Count | None = None


class Allocation(_Record, array_like=True):
    """One block of memory, and the aten op that asked for it."""

    module: _Count
    # The forward op, also for a block of the backward pass. None for one that the graph lacks.
    op: _Count | None
    kernel: str
    backward: bool
    part: Part
    # The position of the first allocation that it does not live to see. None if it stays.
    freed: _Count | None
    # A position in the timeline's `bytes`.
    size: _Count


class Timeline(_Record):
    """Every allocation of a pass, in order. The first two are the weights and the inputs."""

    allocations: list[Allocation]
    bytes: list[Polynomial]


class Scaling(_Record):
    """A timeline for any size, fitted at small sizes and then compared with one more run."""

    dimensions: list[Dimension]
    timeline: Timeline
    checked_at: Size
    # How far the peak less the weights was off there, as a share.
    error: Annotated[float, Meta(ge=0, le=1e9)]


class Pass(_Record):
    """The memory of inference, or of the forward and backward passes of a training step."""

    # The size that ran, and what it took. Both are None where the pass could not be run.
    size: Size | None = None
    timeline: Timeline | None = None
    scaling: Scaling | None = None
    # Why it could not be run, or why it does not scale in every dimension.
    reason: str | None = None
    # The allocator's own peak at `size`, with no optimizer. None where no real run was made.
    measured_bytes: _Count | None = None


class OptimizerBytes(_Record):
    """What an optimizer keeps between steps, and the most that its update takes on top."""

    state: _Count
    temporaries: _Count


class Time(_Record, array_like=True):
    """The time of one op, or with no `op`, the rest of a module's own time."""

    module: _Count
    op: _Count | None
    seconds: Quartiles


class Timing(_Record):
    """The times of one pass at the example's size."""

    runs: _Count
    times: list[Time]
    # The whole pass by the clock, with nothing watching it.
    unwatched: Quartiles


class ProfileDocument(_Record):
    format: str
    version: int
    # The graph document, byte for byte.
    graph: msgspec.Raw
    # "meta" is a model without weights, whose memory is worked out as for the CPU.
    device: Literal["cpu", "cuda", "meta"]
    # The kind of device: a GPU's name, and otherwise the same as `device`.
    device_name: Annotated[str, Meta(min_length=1, max_length=100)]
    torch_version: Annotated[str, Meta(max_length=100)]
    threads: _Count
    example: Size
    inference: Pass
    training: Pass
    optimizers: dict[Optimizer, OptimizerBytes] = {}
    autocast: Annotated[str, Meta(max_length=100)] | None = None
    # None where the pass was not timed.
    forward: Timing | None = None
    backward: Timing | None = None
    # What a reader must know about this model's figures.
    notes: list[str] = []
