"""Runs a traced model again on other inputs, within a time budget, and leaves it as it was."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from catalog.graph.document import Verdict
from catalog.graph.graph import Graph
from catalog.settings.sources import SourceSettings
from catalog.tracer.assemble import Declared, assemble
from catalog.tracer.checks import sums
from catalog.tracer.checks.inputs import Batch
from catalog.tracer.checks.sums import Sums
from catalog.tracer.containers import labelled_tensors, replace_tensors
from catalog.tracer.session import ModelCall, Session

# A parameter that is no larger hides what lies behind it, as LayerScale's 1e-6 does.
_NEARLY_ZERO = 1e-4
Outputs = dict[str, Sums]


class Untested(Exception):
    """Gives the reason for which an experiment shows nothing."""


class _OutOfTime(BaseException):
    """Ends a run from within. A model's own `except Exception` does not catch it."""


@contextmanager
def inconclusive_on_error(what: str) -> Iterator[None]:
    try:
        yield
    except Untested:
        raise
    except _OutOfTime:
        raise Untested("The checks ran out of time. Raise CATALOG_CHECK_SECONDS.") from None
    except Exception as error:  # The model's own, on inputs that it was not made for.
        if is_out_of_memory(error):
            raise Untested("The checks ran out of memory.") from None
        raise Untested(f"{what} with {type(error).__name__}.") from None


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(re.search("(out of|allocate) memory", str(error)))


@contextmanager
def in_eval_mode(model: nn.Module) -> Iterator[None]:
    """Set the flags alone: a model's own `train` may do more, such as merge LoRA weights."""
    training = [module for module in model.modules() if getattr(module, "training", False)]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def ready_for_experiments(model: nn.Module) -> Iterator[None]:
    """Switch to eval mode, and fill weights at zero. Their own memory is never written."""
    generator = torch.Generator().manual_seed(0)

    def swap(weight: Tensor, data: Tensor) -> None:
        with torch.inference_mode(weight.is_inference()):
            weight.data = data.clone() if data.is_inference() != weight.is_inference() else data

    with in_eval_mode(model), ExitStack() as stack:
        for name, weight in model.named_parameters():
            is_plain = type(weight) is nn.Parameter and weight.layout is torch.strided
            if not is_plain or name.endswith("bias") or weight.dtype.itemsize == 1:
                continue
            if weight.is_floating_point() and weight.numel() and _is_nearly_zero(weight.detach()):
                filled = torch.rand(weight.shape, generator=generator, device="cpu")
                fan_in = weight[0].numel() if weight.dim() > 1 else 0
                filled = (2 * filled - 1) / fan_in**0.5 if fan_in else 0.25 + filled / 2
                stack.callback(swap, weight, weight.data)
                swap(weight, filled.to(weight))
        yield


def _is_nearly_zero(weight: Tensor) -> bool:
    return float(weight.min()) >= -_NEARLY_ZERO and float(weight.max()) <= _NEARLY_ZERO


class Runner:
    """Runs the model on other inputs, each time from the same state and random numbers."""

    def __init__(self, graph: Graph, call: ModelCall) -> None:
        self._graph, self._call = graph, call
        self.example: Batch = dict(labelled_tensors(call.named))
        self._deadline = time.monotonic() + SourceSettings.load().check_seconds

    def outputs(self, inputs: Batch) -> Outputs:
        return self._run(inputs, lambda tensor: None)[1]

    def traced(self, inputs: Batch) -> tuple[Graph, Outputs]:
        """Also return the run's graph, which keeps the sums of every tensor."""
        session, outputs = self._run(inputs, sums.sums_of)
        return assemble(session, Declared()), outputs

    def non_finite(self) -> Verdict:
        if any("pad" in label and mask.all() for label, mask in self.example.items()):
            raise Untested("The example's mask marks every position as padding.")
        graph, outputs = self.traced({})
        if found := sums.start_of_non_finite(graph):
            output, at = found
            what = "NaN" if outputs[output].has_nan else "an infinity"
            return self.verdict_at(graph, at, f"The {output_name(output)} has {what}.")
        if any(each.has_nan for each in outputs.values()):
            raise Untested("An output has NaN that comes from an input, or from outside torch.")
        if not any(each.has_infinity for each in outputs.values()):
            raise Untested("A second run of the example did not repeat its NaN or infinity.")
        return Verdict(True)

    def verdict_at(self, run: Graph, at: int, reason: str) -> Verdict:
        """Blame an op of another run, by its place in the traced graph."""
        op, key = run.ops[at], list(sums.op_keys(run.document))[at]
        places = {each: index for index, each in enumerate(sums.op_keys(self._graph.document))}
        module = op.module if op.module in self._graph.structure.modules else ""
        return Verdict(False, reason, places.get(key), op.name, module, op.source)

    def _run(self, inputs: Batch, summarize: Callable[[Tensor], Any]) -> tuple[Session, Outputs]:
        call = self._call
        results: list[tuple[str, Sums | None]] = []
        new = {
            id(self.example[label]): tensor.detach().requires_grad_(
                self.example[label].requires_grad
            )
            for label, tensor in inputs.items()
        }
        args, kwargs, named = replace_tensors(
            (call.args, call.kwargs, call.named), lambda tensor: new.get(id(tensor), tensor)
        )
        if any(id(tensor) in new for _, tensor in labelled_tensors(named)):
            raise Untested("The inputs are in an object that cannot be copied. Pass a dict.")

        def keep(tensor: Tensor) -> Any:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            return summarize(tensor)

        def run(*args: Any, **kwargs: Any) -> Any:
            result = call.run(*args, **kwargs)
            # Summed at once: an output may lie in an input's memory, which is put back.
            results.extend((label, sums.sums_of(each)) for label, each in labelled_tensors(result))
            return result

        session = Session(call.root, backward=False, keep=keep)
        try:
            with torch.set_grad_enabled(any(op.differentiates for op in self._graph.ops)):
                session.run(ModelCall(call.root, call.owner, run, args, kwargs, named))
        finally:
            if session.snapshot:  # What it cached may come from filled weights, or another size.
                session.snapshot.restore_attributes()
        return session, {label or "0": found for label, found in results if found}


def output_name(label: str) -> str:
    return "output" if label == "0" else f"output {label}"
