"""Puts a model back as it was before a trace. Data is copied only just before it is written."""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from catalog.tracer.memory import Memory, geometry_of


class Held(NamedTuple):
    """What a module held."""

    module: nn.Module
    attributes: dict[str, Any]
    parameters: dict[str, nn.Parameter | None]
    buffers: dict[str, Tensor | None]
    children: int


class Snapshot:
    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self.held = {
            id(module): Held(
                module,
                vars(module).copy(),
                dict(module._parameters.items()),
                dict(module._buffers.items()),
                len(module._modules),
            )
            for module in modules
        }
        self._grads: dict[int, tuple[Tensor, Tensor | None]] = {}
        # A tensor, and either its old contents or the memory that it used to show.
        self._undo: list[tuple[Tensor, Tensor, bool]] = []
        self._saved: set[tuple[Memory, object]] = set()
        self._generators: dict[int, tuple[torch.Generator, Tensor]] = {}

    def before_write(self, tensor: Tensor, memory: Memory) -> None:
        key = (memory, geometry_of(tensor))
        if key not in self._saved and not (tensor.is_meta or _is_freed(tensor)):
            self._saved.add(key)
            alias = tensor.detach()
            self._undo.append((alias, alias.clone(), False))

    def before_rebind(self, tensor: Tensor) -> None:
        self._undo.append((tensor, tensor.detach(), True))

    def before_draw(self, generator: torch.Generator) -> None:
        # The dispatcher may hand over a new Python object for the same generator each time.
        key = generator._cdata  # type: ignore[attr-defined]
        if key not in self._generators:
            self._generators[key] = (generator, generator.get_state())

    def before_backward(self, others: Iterable[Tensor]) -> None:
        parameters = (p for held in self.held.values() for p in held.parameters.values())
        for tensor in (*parameters, *others):
            if tensor is not None and tensor.is_leaf:
                self._grads.setdefault(id(tensor), (tensor, tensor.grad))

    def restore(self) -> None:
        for held in self.held.values():
            if is_fully_sharded(held.module):
                # It tracks which parameters are in place, so it must put them back itself.
                held.module.reshard()  # type: ignore[operator]
        for tensor, old, rebound in reversed(self._undo):
            with torch.inference_mode(tensor.is_inference()), torch.no_grad():
                if rebound:
                    tensor.data = old
                elif not _is_freed(tensor):
                    tensor.data.copy_(old)
        for generator, state in self._generators.values():
            generator.set_state(state)
        for tensor, grad in self._grads.values():
            tensor.grad = grad
        for held in self.held.values():
            _restore_module(held)


def is_fully_sharded(module: nn.Module) -> bool:
    """Say whether `fully_shard` swaps whole parameters in for the module's shards as it runs."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return isinstance(module, getattr(fsdp, "FSDPModule", ()))


def _is_freed(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and tensor.untyped_storage().nbytes() == 0


def _restore_module(held: Held) -> None:
    module = held.module
    if "training" in held.attributes:
        vars(module)["training"] = held.attributes["training"]
    # A parameter that was None has been initialised, and stays so.
    replaced = [
        (table, name, old)
        for table, before in (
            (module._parameters, held.parameters),
            (module._buffers, held.buffers),
        )
        for name, old in before.items()
        if name in table and table[name] is not old
        if (before is held.buffers if old is None else not nn.parameter.is_lazy(old))
    ]
    for table, name, old in replaced:
        table[name] = old  # type: ignore[assignment]
    # Plain attributes often describe a buffer, as a cached length does, so they go back with it.
    if replaced and len(module._modules) == held.children:
        attributes = vars(module)
        attributes.update({k: v for k, v in held.attributes.items() if k in attributes})
