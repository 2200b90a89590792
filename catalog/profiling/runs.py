"""Runs one pass, or one optimizer update, and returns the memory that it took."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from catalog.graph.profiles.document import Optimizer, OptimizerBytes, Size
from catalog.profiling.allocations import AllocationMode, Block
from catalog.profiling.fakes import FakeKernels
from catalog.profiling.places import wrap_forwards
from catalog.profiling.stand_ins import standing_in
from catalog.profiling.subject import Subject, gradients_only_on
from catalog.tracer.containers import labelled_tensors, replace_tensors

_OPTIMIZERS: dict[Optimizer, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


@dataclass(frozen=True)
class Setup:
    """How a pass is run."""

    backward: bool
    # The mode of the model.
    training: bool
    # Without this, the run uses real tensors.
    fakes: FakeKernels | None


@dataclass
class Run:
    size: Size
    blocks: list[Block]
    is_value_dependent: bool
    # The parameters that got a gradient, on the meta device.
    trained: list[Tensor] = field(default_factory=list)


def run_pass(subject: Subject, setup: Setup, size: Size) -> Run:
    fakes = setup.fakes
    arguments = subject.inputs.at(size)
    lent: AbstractContextManager[list[Tensor]] = subject.with_real_weights()
    if fakes is not None:
        lent = standing_in(subject.model, fakes.stand_in)
        arguments = replace_tensors(arguments, lambda t: fakes.fake(t) if t.is_meta else t)
    inputs = [tensor for _, tensor in labelled_tensors(arguments)]
    mode = AllocationMode(subject.device, subject.op_table, fakes)
    with lent as weights, _no_collection(), torch.set_grad_enabled(setup.backward):
        subject.set_mode(setup.training)
        wrap_forwards(subject.model, subject.document, mode.in_module)
        mode.hold(weights, "weights")
        mode.hold(inputs, "inputs")
        with mode:
            if setup.backward:
                loss = subject.loss(arguments)
                mode.begin_backward()
                with gradients_only_on([*weights, *inputs], loss):
                    loss.backward()
            else:
                subject.forward(arguments)
        trained = [w for w in weights if w.requires_grad and w.grad is not None]
        mode.mark((w.grad for w in trained if w.grad is not None), "gradients")
        blocks = mode.finish()
    if mode.has_packed_weights:
        blocks[0].bytes += subject.packed_bytes
    shapes = [torch.empty(w.shape, dtype=w.dtype, device="meta") for w in trained]
    return Run(size, blocks, mode.is_value_dependent, shapes)


def optimizer_bytes(subject: Subject, trained: list[Tensor]) -> dict[Optimizer, OptimizerBytes]:
    """Run each optimizer's first update on fakes. Its memory is the same at any input size."""
    fakes = FakeKernels(subject.device, has_weights=False)
    parameters = [nn.Parameter(fakes.fake(tensor)) for tensor in trained]
    for parameter in parameters:
        parameter.grad = torch.empty_like(parameter)
    found = {}
    for name, make in _OPTIMIZERS.items():
        mode = AllocationMode(subject.device, subject.op_table, fakes)
        if parameters:
            # This is torch's own choice for real tensors.
            optimizer = make(parameters, lr=0.1, foreach=subject.device.type == "cuda")
            with _no_collection(), mode:
                optimizer.step()
        blocks = mode.finish()
        state = sum(block.bytes for block in blocks[2:] if block.freed is None)
        found[name] = OptimizerBytes(state, peak_of(blocks, skip=2) - state)
    return found


def peak_of(blocks: list[Block], skip: int = 1) -> int:
    """Return the most that is live at once, without the first blocks: by default, the weights."""
    freed = [0] * (len(blocks) + 1)
    live = peak = 0
    for position, block in enumerate(blocks[skip:], skip):
        live += block.bytes - freed[position]
        peak = max(peak, live)
        if block.freed is not None:
            freed[block.freed] += block.bytes
    return peak


@contextmanager
def _no_collection() -> Iterator[None]:
    """The collector would free cycles at a different point of each run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
