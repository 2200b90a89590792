"""Makes every tensor of a weightless run look, to Python code, as if it were on the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from catalog.tracer._torch import device_constructors, tree_leaves, tree_map_only
from catalog.tracer.weightless.kernels import Unknowns, needs_weights
from catalog.tracer.weightless.shapes import META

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


class CallMode(TorchFunctionMode):
    def __init__(self, unknowns: Unknowns) -> None:
        super().__init__()
        self._unknowns = unknowns

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _ANSWERS:
            return _ANSWERS[func]
        if func in _MOVES:
            return _MOVES[func](*args, **kwargs)
        if func in _READERS and args[0] in self._unknowns:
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
        return any(isinstance(leaf, Tensor) and leaf in self._unknowns for leaf in leaves)

    def _beside_unknown(self, tensor: Tensor) -> Tensor:
        # The batch sizes of a packed sequence are read, and must stay.
        moves = tensor.is_floating_point() or tensor in self._unknowns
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
