"""Limits on building a model and tracing it without weights."""

from pydantic import PositiveInt

from catalog.settings.base import Section


class SourceSettings(Section):
    """Model sources and weightless tracing"""

    max_input_bytes: PositiveInt = 4 * 2**30
    """The most memory that one example input, made from a shape, may take."""
    weightless_value_bytes: PositiveInt = 32 * 2**20
    """A weightless trace computes tensors that depend on no weight, such as masks, up to this
    size each. A branch on a larger one is an error."""
    restore_array_bytes: PositiveInt = 256 * 2**20
    """`trace` copies each numpy array that a model or its inputs hold, up to this size, to put it
    back afterwards. A write to a larger one stays."""
