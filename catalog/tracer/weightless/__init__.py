"""Runs a model whose weights are on the meta device as if it were on the CPU.

A value that depends on no weight, such as a mask or a position, is computed for real, so the model
can branch on it. Any other is *unknown*: a meta tensor, or a real one that an unknown value was
written into. The two kinds mix in every op, and both claim to be on the CPU, so the model takes the
path of a real run.
"""

import threading
from contextlib import ExitStack
from typing import Self

from torch import Tensor, nn

from catalog.settings.sources import SourceSettings
from catalog.tracer._torch import buffers_of, parameters_of
from catalog.tracer.weightless.calls import CallMode
from catalog.tracer.weightless.kernels import KernelMode, Unknowns


class Weightless:
    """Enter it beneath any other mode, and again in each thread that takes part.

    With `building`, uninitialised and random tensors are taken for weights, and get no memory.
    """

    def __init__(self, *, building: bool = False) -> None:
        self._unknowns = Unknowns()
        self._building = building
        self._value_bytes = SourceSettings.load().weightless_value_bytes
        self._entered: dict[int, list[ExitStack]] = {}

    def __enter__(self) -> Self:
        modes = ExitStack()
        modes.enter_context(KernelMode(self._unknowns, self._value_bytes, self._building))
        modes.enter_context(CallMode(self._unknowns))
        self._entered.setdefault(threading.get_ident(), []).append(modes)
        return self

    def __exit__(self, *error: object) -> None:
        self._entered[threading.get_ident()].pop().close()

    def strip(self, model: nn.Module) -> None:
        """After building, move to the meta device the parameters that were small enough to be made.

        `Module.to` would untie tied weights, and lose the buffers that are known.
        """
        moved: dict[Tensor, Tensor] = {}
        for module in model.modules():
            for name, tensor in [*parameters_of(module).items(), *buffers_of(module).items()]:
                if tensor is None or nn.parameter.is_lazy(tensor) or tensor.is_meta:
                    continue
                if isinstance(tensor, nn.Parameter) or tensor in self._unknowns:
                    if tensor not in moved:
                        moved[tensor] = _on_meta(tensor)
                    setattr(module, name, moved[tensor])


def _on_meta(tensor: Tensor) -> Tensor:
    moved = tensor.detach().to("meta")
    if isinstance(tensor, nn.Parameter):
        moved = moved.as_subclass(type(tensor)).requires_grad_(tensor.requires_grad)
    vars(moved).update(vars(tensor))
    return moved
