"""The model to profile, and how one pass of it is run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, update_wrapper
from typing import Any

import torch
from torch import Tensor, nn

from catalog.errors import TraceError
from catalog.graph.document import Document
from catalog.profiling.allocations import OpTable, op_table
from catalog.profiling.inputs import Arguments, ExampleInputs
from catalog.profiling.stand_ins import StandIns
from catalog.tracer._torch import is_compiler_loaded
from catalog.tracer.containers import labelled_tensors
from catalog.tracer.restore.modules import is_fully_sharded


@dataclass
class ProfiledModel:
    model: nn.Module
    function: Callable[..., Any]
    # As they were traced.
    inputs: ExampleInputs
    document: Document
    autocast: torch.dtype | None
    # A model without weights runs on blanks that claim to be on the CPU.
    device: torch.device
    has_weights: bool

    @cached_property
    def op_table(self) -> OpTable:
        return op_table(self.document)

    @cached_property
    def stand_ins(self) -> StandIns:
        return StandIns(self.model)

    @cached_property
    def modules(self) -> dict[int, nn.Module]:
        """The modules by position in the graph, which leaves out `torch.compile`'s wrappers."""
        named = {path.replace("._orig_mod", ""): m for path, m in self.model.named_modules()}
        return {at: named[m.path] for at, m in enumerate(self.document.modules) if m.path in named}

    @cached_property
    def sharded(self) -> list[nn.Module]:
        """The modules that `fully_shard` was applied to."""
        return list(filter(is_fully_sharded, self.modules.values()))

    def wrap_forwards(self, call: Callable[..., Any]) -> None:
        """While it has stand-ins, run each module as `call(position, forward, *args, **kwargs)`.

        Hooks would miss a direct call of `forward`.
        """
        for position, module in self.modules.items():
            traced = self.document.modules[position]
            if position and not traced.inlined:
                forward = module.forward
                vars(module)["forward"] = update_wrapper(partial(call, position, forward), forward)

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
    def with_real_weights(self) -> Iterator[dict[int, Tensor]]:
        """Run on the weights' own memory, with copies of all that a run may write."""
        written = {name for op in self.document.ops for name in (op.writes or {}).values()}
        copied = {id(p) for name, p in self.model.named_parameters() if name in written}
        if self.sharded:  # `fully_shard` puts its own weights back. `lent` restores the gradients.
            parameters = list(self.model.parameters())
            with self.stand_ins.lent(lambda t: t if isinstance(t, nn.Parameter) else t.clone()):
                for parameter in parameters:
                    parameter.grad = None
                yield {}
            return

        def alias(tensor: Tensor) -> Tensor:
            is_shared = isinstance(tensor, nn.Parameter) and id(tensor) not in copied
            return tensor.detach() if is_shared else tensor.detach().clone()

        with self.stand_ins.lent(alias) as made:
            yield made


def _as_loss(output: Tensor) -> Tensor:
    # A sum's gradient is one number, expanded. A real loss's takes as much memory as the output.
    if not output.is_leaf:
        output.register_hook(lambda gradient: gradient.contiguous())
    return (output.abs() if output.is_complex() else output).sum()


@contextmanager
def gradients_only_on(ours: Iterable[Tensor], loss: Tensor) -> Iterator[None]:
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
        if is_compiler_loaded():
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.jit.optimized_execution(False))
        yield


def reason_of(error: Exception) -> str:
    """Return the first line of an error, to be quoted in a sentence."""
    line = next(iter(str(error).strip().splitlines()), "")[:200].rstrip(".")
    return line if isinstance(error, TraceError) else f"{type(error).__name__}: {line}"
