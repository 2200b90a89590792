"""Runs a model whose weights are on the meta device as if it were on the CPU.

A value that depends on no weight, such as a mask or a position, is computed for real, so the model
can branch on it. Any other is *unknown*: a meta tensor, or a real one that an unknown value was
written into. The two kinds mix in every op, and both claim to be on the CPU, so the model takes the
path of a real run.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from catalog.tracer._torch import (
    buffers_of,
    device_constructors,
    parameters_of,
    tree_leaves,
    tree_map_only,
)
from catalog.tracer.weightless.kernels import META, KernelMode, Kernels, needs_weights

CPU = torch.device("cpu")

_ANSWERS: dict[Any, Any] = {
    Tensor.device.__get__: CPU,
    Tensor.is_cpu.__get__: True,  # type: ignore[attr-defined]
}
_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]
# These read memory without telling the dispatcher.
_READERS = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__}
_FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
_FACTORIES = {
    *device_constructors(),
    *(getattr(torch, f"{name}_like") for name in ("empty", "zeros", "ones", "full")),
    *(getattr(torch, f"{name}_like") for name in ("rand", "randn", "randint")),
    *(getattr(Tensor, f"new_{name}") for name in ("empty", "zeros", "ones", "full", "tensor")),
}
# These check devices or values in C++, before any op reaches the dispatcher.
_ONE_DEVICE = {
    *(torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu),
    *(functional.scaled_dot_product_attention, functional.one_hot),
}


class Weightless:
    """Enter it beneath any other mode, and again in each thread that takes part.

    With `building`, uninitialised and random tensors are taken for weights, and get no memory.
    """

    def __init__(self, *, building: bool = False) -> None:
        self._kernels = Kernels(building=building)
        self._entered: dict[int, list[ExitStack]] = {}

    def __enter__(self) -> Self:
        modes = ExitStack()
        modes.enter_context(KernelMode(self._kernels))
        modes.enter_context(CallMode(self._kernels))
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
                if isinstance(tensor, nn.Parameter) or self._kernels.is_unknown(tensor):
                    if tensor not in moved:
                        moved[tensor] = _on_meta(tensor)
                    setattr(module, name, moved[tensor])


def _on_meta(tensor: Tensor) -> Tensor:
    moved = tensor.detach().to("meta")
    if isinstance(tensor, nn.Parameter):
        moved = moved.as_subclass(type(tensor)).requires_grad_(tensor.requires_grad)
    vars(moved).update(vars(tensor))
    return moved


class CallMode(TorchFunctionMode):
    """Makes meta tensors look, to Python code, as if they were on the CPU."""

    def __init__(self, kernels: Kernels) -> None:
        super().__init__()
        self._is_unknown = kernels.is_unknown

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _ANSWERS:
            return _ANSWERS[func]
        if func in _MOVES:
            return _MOVES[func](*args, **kwargs)
        if func in _READERS and self._is_unknown(args[0]):
            raise needs_weights(func.__name__.strip("_"))
        if func == _SET_DATA and args[0].is_meta != args[1].is_meta:
            return self._set_data(*args)
        if func in _ONE_DEVICE and self._has_unknown((args, kwargs)):
            args, kwargs = tree_map_only(Tensor, self._beside_unknown, (args, kwargs))
        elif func in _FROM_DATA:
            kwargs = {**kwargs, "device": self._device_for_data(func, args, kwargs)}
        elif (func in _FACTORIES and "out" not in kwargs) or kwargs.get("device") is not None:
            kwargs = {**kwargs, "device": CPU}
        return func(*args, **kwargs)

    def _has_unknown(self, values: Any) -> bool:
        leaves = tree_leaves(values)
        return any(isinstance(leaf, Tensor) and self._is_unknown(leaf) for leaf in leaves)

    def _beside_unknown(self, tensor: Tensor) -> Tensor:
        # The batch sizes of a packed sequence are read, and must stay.
        moves = tensor.is_floating_point() or self._is_unknown(tensor)
        return tensor.to(META) if moves else tensor

    def _device_for_data(self, func: Any, args: Any, kwargs: Any) -> torch.device:
        given = args[1:] if func is Tensor.new_tensor else args
        data = given[0] if given else kwargs.get("data", kwargs.get("obj"))
        if isinstance(data, Tensor):
            return data.device
        if self._has_unknown(data):
            raise needs_weights("a list of numbers")
        return CPU

    def _set_data(self, target: Tensor, value: Tensor) -> None:
        """A tensor cannot change device in place, so the value is copied to the target's."""
        if target.is_meta:
            target.data = value.to(META)
            return
        # Made from a storage so that it is real at any size. It is never touched, so takes nothing.
        memory = torch.UntypedStorage(value.numel() * value.element_size())
        blank = torch.empty(0, dtype=value.dtype, device=CPU).set_(memory).view(value.shape)
        target.data = blank.copy_(value.detach())


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Keep the conversion and drop the move, which on the CPU would return the tensor itself."""
    options: dict[str, Any] = {
        key: kwargs[key] for key in ("copy", "memory_format") if key in kwargs
    }
    flags = [value for value in args if isinstance(value, bool)]
    if flags[1:]:
        options["copy"] = flags[1]
    for value in (*args, *kwargs.values()):
        if isinstance(value, Tensor | torch.dtype):
            options["dtype"] = value.dtype if isinstance(value, Tensor) else value
    return tensor.to(**options)


def _type(tensor: Tensor, dtype: Any = None, non_blocking: bool = False) -> Tensor | str:
    sample = torch.empty(0, dtype=tensor.dtype, device=CPU)
    return sample.type() if dtype is None else tensor.to(sample.type(dtype).dtype)


_MOVES: dict[Any, Callable[..., Any]] = {
    Tensor.to: _to,
    Tensor.cpu: _to,
    Tensor.cuda: _to,
    Tensor.type_as: _to,
    Tensor.type: _type,
}
