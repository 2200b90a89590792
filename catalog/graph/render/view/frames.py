"""The module calls that each op ran inside."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from catalog.graph.analysis.calls import Stack
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Shape, ViewChange
from catalog.graph.document import Call, Module


class Result(NamedTuple):
    shape: Shape
    # The index of the op that made it, or -1.
    made_by: int


class Frame(NamedTuple):
    """A module around an op. Ops of one call have the same first two fields."""

    # The name through which the module was reached.
    key: str
    # Which of its calls this is. None for a container that is not called, such as a list, and for
    # any container of a version 1 graph.
    call: int | None
    label: str
    module: Module
    # What a question calls this call, and the first tensor that it returned, where recorded.
    name: str | None = None
    result: Result | None = None
    change: ViewChange | None = None


def uncalled_frames(index: GraphIndex, name: str) -> tuple[Frame, ...]:
    """Return a frame for each module from below the root down to `name`, with no call."""
    if not name:
        return ()
    own = Frame(name, None, index.own_name(name), index.modules[name])
    return (*uncalled_frames(index, index.parent(name)), own)


def op_frames(index: GraphIndex) -> Iterator[tuple[Frame, ...]]:
    """Yield the frames of each op."""
    calls = index.document.calls or []
    positions = {(call.module, call.number): at for at, call in enumerate(calls)}
    named = index.calls

    @cache
    def frames(name: str, number: int, stack: Stack) -> tuple[Frame, ...]:
        names = {named.calls[at].path: named.calls[at].name for at in stack}
        found = [f._replace(name=names.get(f.key)) for f in uncalled_frames(index, name)]
        if found and found[-1].module.is_layer:
            found[-1] = found[-1]._replace(call=number)
        at = positions.get((index.modules[name].path, number))
        running: dict[str, Call] = {}
        while at is not None:
            running.setdefault(calls[at].module, calls[at])
            at = calls[at].parent
        for depth, frame in enumerate(found):
            if call := running.get(frame.module.path):
                found[depth] = frame._replace(call=call.number, result=_result(index, call))
        return tuple(found)

    ops = zip(index.document.ops, named.stacks, strict=True)
    return (frames(op.via or op.module, op.call, stack) for op, stack in ops)


def _result(index: GraphIndex, call: Call) -> Result | None:
    for name in call.outputs.values():
        return Result(index.tensors[name].shape, index.producers.get(name, -1))
    return None
