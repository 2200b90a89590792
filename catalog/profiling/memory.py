"""The memory of inference or of a training step: on blanks if the model allows, else for real."""

import gc
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from catalog.graph.analysis.cuts import tensor_bytes
from catalog.graph.profiles.document import Pass, Size, Weight
from catalog.profiling import _torch
from catalog.profiling.allocations import AllocationMode
from catalog.profiling.devices import CPU_SCRATCH, NESTED_SCRATCH, ScratchTable
from catalog.profiling.inputs import ExampleInputs
from catalog.profiling.ladder import Ladder, Limits, PassRun
from catalog.profiling.model import ProfiledModel, gradients_only_on, reason_of
from catalog.profiling.stand_ins import Blanks
from catalog.settings.sources import ProfileSettings
from catalog.tracer.containers import labelled_tensors
from catalog.tracer.weightless.kernels import Kernels

# These hand a whole tensor to Python, and no dispatch mode sees them.
_READERS = {"tolist", "numpy", "array"}
# The names under which models return what they keep for the next token.
_CACHES = ("past_key_values", "cache_params", "mems", "past_buckets_states", "state")
# A ladder with real weights goes up to this batch, or to where a run would make this many bytes.
_REAL_BATCH, _REAL_BYTES = 64, 2**28


class PassSetup(NamedTuple):
    """How a pass is run."""

    inputs: ExampleInputs
    backward: bool
    # The mode of the model.
    training: bool
    # Without these, the run uses real tensors.
    kernels: Kernels | None


@dataclass
class PassMemory:
    # Both are None where the pass could not be run, and `failure` says why.
    setup: PassSetup | None = None
    ladder: Ladder | None = None
    failure: str | None = None
    notes: list[str] = field(default_factory=list)

    def figures(self) -> Pass:
        if self.setup is None or self.ladder is None:
            return Pass(reason=self.failure)
        figures = self.ladder.result()
        figures.assumptions = dict(self.setup.inputs.call.assumptions)
        return figures


def measure_memory(
    profiled: ProfiledModel, inputs: ExampleInputs, train: bool, size: Size | None = None
) -> PassMemory:
    """Run a pass once, at `size` or the example's. Its ladder can then climb from there."""
    failures: dict[bool, str] = {}
    for setup, at in _attempts(profiled, inputs, train, size):
        try:
            example = _run_pass(profiled, setup, at)
        except Exception as error:
            failures[setup.training] = reason_of(error)
            continue
        notes = inputs.notes()
        if setup.training != train:
            notes.append(
                f"{'A training step' if train else 'Inference'} is counted in "
                f"{'eval' if train else 'train'} mode, since with these inputs the model fails in "
                f"the other ({failures[train]})."
            )
        ladder = Ladder(partial(_run_pass, profiled, setup), example, _limits(setup, example))
        reads_values = any(op.name in _READERS for op in profiled.document.ops)
        if setup.kernels is None and (example.is_value_dependent or reads_values):
            # Larger inputs repeat the example, so they would agree where other data would not.
            ladder.end("the sizes of its tensors depend on the values in them")
        elif at == Size():
            ladder.end(inputs.why_no_batch())
        return PassMemory(setup, ladder, notes=notes)
    return PassMemory(failure=failures[train])


def weights_of(profiled: ProfiledModel, training: PassMemory) -> list[Weight]:
    trained = training.ladder.example.trained if training.ladder else set()
    owned = [
        (position, parameter)
        for position, module in profiled.modules.items()
        for parameter in module.parameters(recurse=False)
        if not nn.parameter.is_lazy(parameter)
    ]
    owners = Counter(id(parameter) for _, parameter in owned)
    weights = {}
    for position, parameter in owned:
        size = parameter.numel() * parameter.element_size()
        if not (profiled.sharded and hasattr(parameter, "placements")):
            # A quantized weight is as large as its parts, and a slice is smaller than its storage.
            size = min(size, sum(storage.nbytes() for storage in _torch.storages(parameter)))
        weights[id(parameter)] = Weight(
            position if owners[id(parameter)] == 1 else 0,
            len(parameter) if parameter.dim() else 1,
            size // parameter.element_size(),
            size,
            id(parameter) in trained,
        )
    return list(weights.values())


def _attempts(
    profiled: ProfiledModel, inputs: ExampleInputs, train: bool, size: Size | None
) -> Iterator[tuple[PassSetup, Size]]:
    example = inputs.size
    sizes = [size or example]
    if size is None and train and example.batch == 1:  # A batch norm cannot train on one sample.
        sizes.append(Size(2, example.length))
    blanks = Kernels(profiled.device)
    # At a size that the user asked for, the other mode would hide that the model refuses it.
    modes = [train] if size not in (None, example) else [train, profiled.model.training]
    for training in dict.fromkeys(modes):
        for kernels in (
            (blanks, None) if profiled.has_weights and not profiled.sharded else (blanks,)
        ):
            for at in sizes:
                yield PassSetup(inputs, train, training, kernels), at


def _limits(setup: PassSetup, example: PassRun) -> Limits:
    settings, size = ProfileSettings.load(), example.size
    if setup.kernels is not None:
        # Token ids and their masks are computed, at 8 bytes each.
        batch, length = settings.profile_batch, settings.profile_length
        tokens = setup.kernels.value_bytes // 16
    else:
        # A real run past the model's last position would, on a GPU, end the process.
        each = sum(block.bytes for block in example.blocks if block.part != "weights")
        batch = min(_REAL_BATCH, (size.batch or 1) * _REAL_BYTES // max(each, 1))
        length, tokens = size.length or 0, batch * (size.length or 1)
    return Limits(batch, length, tokens, settings.profile_tolerance)


def _run_pass(
    profiled: ProfiledModel, setup: PassSetup, size: Size, max_ops: float = math.inf
) -> PassRun:
    kernels = setup.kernels
    arguments = setup.inputs.at(size, kernels)
    inputs = [tensor for _, tensor in labelled_tensors(arguments)]
    mode = AllocationMode(
        profiled.device,
        profiled.op_table,
        kernels,
        _scratch(profiled),
        as_on_gpu=not profiled.has_weights,
        max_ops=max_ops,
    )
    lent = _with_blanks(profiled, kernels) if kernels else profiled.with_real_weights()
    with no_collection(), lent as weights, torch.set_grad_enabled(setup.backward):
        profiled.set_mode(setup.training)
        profiled.wrap_forwards(mode.call_module)
        mode.hold(weights.values(), "weights")
        mode.hold(inputs, "inputs")
        # A weight that the model replaces must be free to go.
        trainable = {key: w for key, w in weights.items() if w.requires_grad and setup.backward}
        weights.clear()
        with mode.following():
            if setup.backward:
                loss = profiled.loss(arguments)
                mode.mark(profiled.stand_ins.held(), "weights")
                mode.begin_backward()
                with gradients_only_on([*trainable.values(), *inputs], loss):
                    _torch.backward(loss)
            else:
                result = profiled.forward(arguments)
                mode.mark(profiled.stand_ins.held(), "weights")
                mode.mark(_cache_in(result), "kv_cache")
        gradients = {key: w.grad for key, w in trainable.items() if w.grad is not None}
        mode.mark(gradients.values(), "gradients")
        blocks = mode.finish()
    if mode.has_packed_weights:
        blocks[0].bytes += _packed_bytes(profiled)
    return PassRun(size, blocks, mode.ops, set(gradients), mode.is_value_dependent)


@contextmanager
def _with_blanks(profiled: ProfiledModel, kernels: Kernels) -> Iterator[dict[int, Tensor]]:
    """A sharded model runs as a plain one, so that no other process has to take part."""
    blanks = Blanks(kernels, unshard=bool(profiled.sharded))
    with profiled.stand_ins.lent(blanks) as made:
        blanks.forget()
        for module in profiled.sharded:
            _torch.remove_sharding_hooks(module)
        for module in profiled.modules.values():
            # It would drop padding, and a batch may have none.
            if isinstance(module, nn.TransformerEncoder):
                vars(module)["use_nested_tensor"] = False
        yield made


def _scratch(profiled: ProfiledModel) -> ScratchTable:
    if profiled.device.type != "cpu" or not profiled.has_weights:
        return {}
    is_nested = any(vars(module).get("use_nested_tensor") for module in profiled.modules.values())
    return CPU_SCRATCH | NESTED_SCRATCH if is_nested else CPU_SCRATCH


def _cache_in(result: Any) -> list[Tensor]:
    get = result.get if isinstance(result, Mapping) else lambda name: getattr(result, name, None)
    return [tensor for _, tensor in labelled_tensors([get(name) for name in _CACHES])]


def _packed_bytes(profiled: ProfiledModel) -> int:
    """Quantized layers keep their weights in a form that is no tensor. The graph has them."""
    plain = dict(profiled.model.named_parameters(remove_duplicate=False))
    weights = (tensor for tensor in profiled.document.tensors if tensor.role == "parameter")
    return sum(tensor_bytes(weight) or 0 for weight in weights if weight.name not in plain)


@contextmanager
def no_collection() -> Iterator[None]:
    """The collector would free cycles at a different point of each run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
