"""Accounts for what a torch function does without the dispatcher showing it."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from catalog.tracer.functions import Kind
from catalog.tracer.log import Leak, Step
from catalog.tracer.raw_writes import BlankWatch, CopyWatch, can_watch
from catalog.tracer.values import Values

if TYPE_CHECKING:
    from catalog.tracer.session import Session

_SIZE_DTYPES = (torch.int64, torch.int32)
_TORCH = ("torch.", "catalog.tracer.")


def prepare(session: Session, step: Step, kind: Kind, tensors: list[Tensor]) -> None:
    """Get ready for a function that may change things unseen."""
    if kind is Kind.DIFFERENTIATES:
        session.note_backward(tensors, step)
    elif kind is Kind.ASSIGNS and len(tensors) == 2:
        session.preserve(tensors[0], rebinds=True)
    elif kind in (Kind.SHARES, Kind.POINTER, Kind.STORAGE) and tensors:
        tensor = tensors[0]
        # Libraries check the addresses of weights often, and a copy of each would be costly.
        if can_watch(tensor) and not isinstance(tensor, nn.Parameter):
            session.preserve(tensor)
            session.values.current(tensor).memory.watch = CopyWatch(tensor, _raw_write(step))


def is_being_pickled() -> bool:
    """Say whether a storage is asked for by `torch.save` or `pickle`, which then read it unseen."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(_TORCH):
        if frame.f_code.co_name == "__reduce_ex__":
            return frame.f_back.f_globals.get("__name__") != "copy"
        frame = frame.f_back
    return False


def check_caller(session: Session, step: Step) -> None:
    """Report an op that runs in a `forward` which was reached without going through its module.

    A method that was bound before the trace, or `Class.forward(module, x)`, misses the wrapper.
    """
    call = step.call
    frame: FrameType | None = sys._getframe(3)
    while frame is not None:
        code = frame.f_code
        if code.co_name == "forward" and code.co_argcount:
            if frame.f_back is not None and frame.f_back.f_code.co_name == "run_call":
                return
            module = frame.f_locals.get(code.co_varnames[0])
            if module is call.module:
                return
            if id(module) in session.wrappers.modules:
                detail = f"the forward of a {type(module).__name__} was reached past its module"
                session.leaks.append(Leak("unseen_call", call, step.source, detail))
                return
        elif code.co_name in ("run_call", "run_model"):
            return
        frame = frame.f_back


def watch_blanks(values: Values, step: Step, results: list[Tensor]) -> None:
    """Watch what `empty` returned, since that is where an extension's kernel will write."""
    for tensor in results:
        memory = values.current(tensor).memory
        if memory.origin.step is step and can_watch(tensor):
            memory.watch = BlankWatch(tensor, _raw_write(step))


def note_leak(
    session: Session, kind: Literal["escape", "pointer"], step: Step, tensors: list[Tensor]
) -> None:
    """Note that the values in `tensors`, or their address, went to code outside torch."""
    values = session.values
    step.only_views = False
    for tensor in tensors:
        value = values.current(tensor)
        step.reads.update(values.sources(tensor, value))
        if kind == "escape":
            values.check(tensor, value.memory)
    session.leaks.append(Leak(kind, step.call, step.source, step.name, frozenset(step.reads)))


def place_result(values: Values, step: Step, result: Tensor, tensors: list[Tensor]) -> None:
    """Account for a result that no kernel returned: a rewrapped one, or one made unseen."""
    if values.made(result, step, tensors).anchor is None:
        _read_all(values, step, tensors)


def place_write(values: Values, step: Step, tensors: list[Tensor]) -> None:
    """Account for an in-place op that ran with the dispatcher hidden."""
    _read_all(values, step, tensors)
    values.write(tensors[0], step)


def place_reads(values: Values, step: Step, kind: Kind | None, tensors: list[Tensor]) -> None:
    """Note what C++ read in place: the items of a new tensor, or sizes such as split points."""
    if kind is Kind.READS_UNSEEN:
        for tensor in tensors[step.name.startswith("new") :]:
            values.read(tensor, step)
    elif kind is not Kind.BORROWS_SHAPE:
        for position, value in enumerate(step.inputs):
            if value.dtype in _SIZE_DTYPES and value not in step.reads:
                touched = {other.memory for other in (*step.reads, *step.outputs)}
                if value.memory not in touched:
                    values.read(tensors[position], step)


def _read_all(values: Values, step: Step, tensors: list[Tensor]) -> None:
    step.only_views = False
    for tensor in tensors:
        values.read(tensor, step)
    if tensors and not step.aten:
        step.flops = None


def _raw_write(step: Step) -> Leak:
    return Leak("untracked_write", step.call, step.source, step.name)
