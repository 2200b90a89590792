"""The table of per-op figures. Answers, Neo4j, exports and the CLI get their fields from it."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from catalog.graph.document import Op, Tensor


class Figure(NamedTuple):
    name: str
    label: str
    unit: Literal["count", "bytes"]
    # An op's value, given the graph's tensors by name. None is unknown.
    of: Callable[[Op, Mapping[str, Tensor]], int | None]
    # Whether modules and calls have its total, by which `costliest` can rank them.
    is_summed: bool = True
    # Where an op's value can be unknown: the total that counts such ops.
    unknown: str | None = None

    @property
    def is_known(self) -> bool:
        """Whether every op has a value. A total would hide one that does not."""
        return self.is_summed and self.unknown is None


FIGURES = (
    Figure("flops", "FLOPs", "count", lambda op, _: op.flops, unknown="uncounted_ops"),
    Figure("output_bytes", "Output bytes", "bytes", lambda op, _: op.output_bytes),
    Figure("backward_flops", "Backward FLOPs", "count", lambda op, _: op.backward_flops, False),
)

SUMMED = {figure.name: figure for figure in FIGURES if figure.is_summed}
# The fields that a module or a call has besides its parameter counts.
TOTALS = tuple(name for f in SUMMED.values() for name in (f.name, f.unknown) if name)
COSTS = ("params", *SUMMED)
# What `costliest` can rank by where there is a profile.
MEASURES = ("seconds", "backward_seconds", "saved_bytes")


def op_figures(op: Op, tensors: Mapping[str, Tensor]) -> dict[str, int | None]:
    return {figure.name: figure.of(op, tensors) for figure in FIGURES}


def add_op(totals: dict[str, int], op: Op, tensors: Mapping[str, Tensor]) -> None:
    """Add an op's figures to `totals`, whose keys are TOTALS."""
    for figure in SUMMED.values():
        if (value := figure.of(op, tensors)) is not None:
            totals[figure.name] += value
        elif figure.unknown:
            totals[figure.unknown] += 1
