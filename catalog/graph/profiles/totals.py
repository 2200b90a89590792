"""Adds a profile's figures up by op and by module."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.profiles.answers import Seconds
from catalog.graph.profiles.document import Allocation, Quartiles, Time, Timing


class Totals:
    """One figure's sums. A module's includes its descendants'."""

    def __init__(
        self, structure: GraphIndex, entries: Iterable[tuple[Allocation | Time, float]]
    ) -> None:
        modules = structure.document.modules
        self._structure = structure
        self.ops: list[float] = [0] * len(structure.document.ops)
        self.modules: dict[str, float] = defaultdict(int)
        # What belongs to a module and to none of its ops, such as the time of its Python code.
        self._loose: dict[str, float] = defaultdict(int)
        for entry, amount in entries:
            if entry.op is None:
                scope = structure.scope(modules[entry.module].path)
                self._loose[scope[-1]] += amount
            else:
                scope = structure.scopes[entry.op]
                self.ops[entry.op] += amount
            for path in scope:
                self.modules[path] += amount

    def of_part(self, ops: Iterable[int], modules: Container[str]) -> float:
        """Return the figure of some ops, with their share of what is loose in and under `modules`.

        For all of a module's ops that is the module's own figure, and its calls' figures add up
        to that.
        """
        total = 0.0
        for op in ops:
            inside = dropwhile(lambda path: path not in modules, self._structure.scopes[op])
            total += self.ops[op] + sum(self._loose_per_op[path] for path in inside)
        return total

    @cached_property
    def _loose_per_op(self) -> dict[str, float]:
        counts = Counter(path for scope in self._structure.scopes for path in scope)
        return {path: self._loose.get(path, 0) / count for path, count in counts.items()}

    def spread_over_ops(self) -> list[float]:
        """Return each op's figure, with an even share of what its modules have besides."""
        return [self.of_part([op], {""}) for op in range(len(self.ops))]


class TimeTotals(NamedTuple):
    low: Totals
    median: Totals
    high: Totals

    @classmethod
    def of(cls, structure: GraphIndex, timing: Timing) -> "TimeTotals":
        return cls(
            *(Totals(structure, ((t, t.seconds[at]) for t in timing.times)) for at in range(3))
        )

    def of_module(self, path: str) -> Seconds:
        return seconds((self.low.modules[path], self.median.modules[path], self.high.modules[path]))

    def of_op(self, index: int) -> Seconds:
        return seconds((self.low.ops[index], self.median.ops[index], self.high.ops[index]))


def seconds(quartiles: Quartiles) -> Seconds:
    low, median, high = (round(value, 9) for value in quartiles)
    return {"median": median, "low": low, "high": high}
