"""Limits on building, tracing and profiling a model."""

from pydantic import Field, PositiveFloat, PositiveInt

from catalog.settings.base import Section


class ProfileSettings(Section):
    """Profiles"""

    profile_runs: int = Field(7, ge=3)
    """How many times each pass is timed, after a run to warm up."""
    profile_pass_seconds: PositiveFloat = 30
    """Timing of a pass stops early after this long, once it has three runs."""
    profile_batch: PositiveInt = 4096
    """The largest batch of a profile's ladder."""
    profile_length: PositiveInt = 131072
    """The largest length of a profile's ladder."""
    profile_tolerance: PositiveFloat = 0.02
    """How far off a tensor's size may be, as a share, where a profile interpolates it."""
    gpu_reserve_bytes: int = Field(2**30, ge=0)
    """What `--fits` leaves free on a GPU for the CUDA context and libraries' workspaces."""
    gpu_reserve_share: float = Field(0.05, ge=0, lt=1)
    """The share of a GPU's memory that `--fits` also leaves free, for fragmentation."""
    profile_timeline_points: PositiveInt = 240
    """The most points in the memory timeline of an answer."""
    profile_cache_size: PositiveInt = 8
    """How many of the profiles that were last asked about the API keeps in memory."""


class SourceSettings(Section):
    """Model sources and weightless tracing"""

    max_input_bytes: PositiveInt = 4 * 2**30
    """The most memory that one example input, made from a shape, may take."""
    weightless_value_bytes: PositiveInt = 32 * 2**20
    """A weightless trace computes tensors that depend on no weight, such as masks, up to this
    size each. A branch on a larger one is an error."""
    check_seconds: PositiveFloat = 120
    """How long the checks of one model may take. What is left by then is not tested."""
    restore_array_bytes: PositiveInt = 256 * 2**20
    """`trace` copies each numpy array that a model or its inputs hold, up to this size, to put it
    back afterwards. A write to a larger one stays."""
