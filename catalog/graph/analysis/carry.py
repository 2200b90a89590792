"""The one routine that carries sources through the ops outside the chosen units."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U", bound=Hashable)


def carry(
    sources: Sequence[Sequence[int]],
    gives: Callable[[int, T], T | None],
    nothing: T,
    *,
    entering: Mapping[int, T] | None = None,
    order: Iterable[int] | None = None,
    merge: Callable[[T, T], T] = or_,
) -> Iterator[tuple[int, T]]:
    """Yield each node with what arrives at it: the merge of what its `sources` hand on.

    A node hands on `gives(node, arriving)`. Where that is None, the node is outside the chosen
    units and hands on what arrived. `entering` arrives from outside the graph, as an input does.

    `order` lists sources before their readers, and may leave nodes out. Pass successors and a
    descending order to go against the flow. Values are shared, so `merge` must not change them.
    """
    handed_on: dict[int, T] = {}
    for node in range(len(sources)) if order is None else order:
        parts = [handed_on[source] for source in sources[node] if source in handed_on]
        if entering and node in entering:
            parts.append(entering[node])
        arriving = reduce(merge, parts) if parts else nothing
        given = gives(node, arriving)
        if value := (arriving if given is None else given):
            handed_on[node] = value
        yield node, arriving


def nearest_units(
    sources: Sequence[Sequence[int]],
    units: Sequence[U | None],
    *,
    entering: Mapping[int, frozenset[U]] | None = None,
    order: Iterable[int] | None = None,
) -> Iterator[tuple[int, frozenset[U]]]:
    """Yield each node with the units that feed it, seeing through nodes whose unit is None."""

    def own(node: int, _: frozenset[U]) -> frozenset[U] | None:
        unit = units[node]
        return None if unit is None else frozenset((unit,))

    return carry(sources, own, frozenset(), entering=entering, order=order)
