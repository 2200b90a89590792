"""The model to profile, and how one pass of it is run."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from catalog.errors import TraceError
from catalog.graph.analysis.cuts.places import tensor_bytes
from catalog.graph.document import Document
from catalog.profiling.inputs import Arguments, ExampleInputs
from catalog.profiling.places import OpTable
from catalog.profiling.stand_ins import standing_in
from catalog.tracer.containers import labelled_tensors


@dataclass
class Subject:
    model: nn.Module
    function: Callable[..., Any]
    inputs: ExampleInputs
    document: Document
    autocast: torch.dtype | None
    # For a model without weights this is the CPU.
    device: torch.device
    has_weights: bool

    @cached_property
    def op_table(self) -> OpTable:
        return OpTable(self.document)

    @cached_property
    def packed_bytes(self) -> int:
        """Quantized layers keep their weights in a form that is no tensor. The graph has them."""
        plain = dict(self.model.named_parameters(remove_duplicate=False))
        weights = (tensor for tensor in self.document.tensors if tensor.role == "parameter")
        return sum(tensor_bytes(weight) or 0 for weight in weights if weight.name not in plain)

    def set_mode(self, training: bool) -> None:
        """A model that is in that mode already stays as it is, with any norms that it froze."""
        if self.model.training != training:
            self.model.train(training)

    def forward(self, arguments: Arguments) -> Any:
        if self.autocast is None:
            return self.function(*arguments[0], **arguments[1])
        with torch.autocast(self.device.type, self.autocast):
            return self.function(*arguments[0], **arguments[1])

    def loss(self, arguments: Arguments) -> Tensor:
        """Run forward, and drop the outputs as a training loop does once it has its loss."""
        result = self.forward(arguments)
        named = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
        outputs = [t for _, t in labelled_tensors(result if named is None else named)]
        losses = [_as_loss(output) for output in outputs if output.requires_grad]
        if not losses:
            raise TraceError("no output depends on a parameter that requires a gradient")
        return sum(losses[1:], losses[0])

    @contextmanager
    def with_real_weights(self) -> Iterator[list[Tensor]]:
        """Run on the weights' own memory, with copies of all that a run may write."""
        written = {name for op in self.document.ops for name in (op.writes or {}).values()}
        copied = {id(p) for name, p in self.model.named_parameters() if name in written}

        def alias(tensor: Tensor) -> Tensor:
            is_shared = isinstance(tensor, nn.Parameter) and id(tensor) not in copied
            return tensor.detach() if is_shared else tensor.detach().clone()

        with standing_in(self.model, alias) as weights:
            yield weights


def _as_loss(output: Tensor) -> Tensor:
    # A sum's gradient is one number, expanded. A real loss's takes as much memory as the output.
    if not output.is_leaf:
        output.register_hook(lambda gradient: gradient.contiguous())
    return (output.abs() if output.is_complex() else output).sum()


@contextmanager
def gradients_only_on(ours: list[Tensor], loss: Tensor) -> Iterator[None]:
    """Around a backward pass: leave no gradient on any other tensor, such as one in a global."""
    known = set(map(id, ours))
    with ExitStack() as undo:
        for leaf in _leaves(loss):
            if id(leaf) not in known:
                undo.callback(setattr, leaf, "grad", leaf.grad)
                leaf.grad = None
        yield


def _leaves(loss: Tensor) -> list[Tensor]:
    nodes: list[Any] = [loss.grad_fn]
    seen = set(nodes)
    for node in nodes:
        fresh = {after for after, _ in node.next_functions if after is not None} - seen
        seen |= fresh
        nodes += fresh
    return [node.variable for node in nodes if hasattr(node, "variable")]


@contextmanager
def eagerly() -> Iterator[None]:
    """Run compiled and scripted code op by op, as the graph has it."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.jit.optimized_execution(False))
        yield


@contextmanager
def layer_by_layer() -> Iterator[None]:
    """In inference, `nn.Transformer`'s layers would each be one op, with all its work unseen."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def reason_of(error: Exception) -> str:
    """Return the first line of an error, to be quoted in a sentence."""
    line = next(iter(str(error).strip().splitlines()), "")[:200].rstrip(".")
    return line if isinstance(error, TraceError) else f"{type(error).__name__}: {line}"
