"""A built model, and the inputs to call it with."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from catalog.errors import InvalidInput, TooLarge, unknown
from catalog.graph.document import Document, Mode
from catalog.settings.sources import SourceSettings
from catalog.sources.input_specs import MAX_NESTING, Inputs, TensorSpec


@dataclass(frozen=True)
class Example:
    model: nn.Module
    # The source's own inputs, as tensors or specs. They are asked for only when the user gave none,
    # and after the model's mode is set.
    inputs: Callable[[], Inputs] = lambda: Inputs((), {})
    # Adds to the traced document what the source knows, and the running model does not show.
    annotate: Callable[[Document], None] | None = None
    # Quantizes the model in place, once it has its weights or has lost them.
    quantize: Callable[[], None] = lambda: None
    # The commit of the hub's repository that it came from.
    revision: str | None = None
    # The mode that is fixed in an exported program's ops.
    fixed_mode: Mode | None = None


def example_batch(model: nn.Module) -> int:
    """In training, batch norm refuses a single value per channel."""
    return 2 if model.training else 1


def bind(inputs: Inputs, method: Callable[..., Any]) -> Inputs:
    """Fit what the user typed to the method's parameters, or say what does not fit."""
    try:
        signature = inspect.signature(method)
    except (TypeError, ValueError):
        return inputs
    formals = signature.parameters
    args, kwargs = inputs
    # A lone JSON object is the keyword arguments, if it names nothing else.
    lone = args[0] if len(args) == 1 else None
    if isinstance(lone, dict) and lone and set(lone) <= set(formals):
        args, kwargs = (), lone | kwargs
    if not any(formal.kind is formal.VAR_KEYWORD for formal in formals.values()):
        for name in sorted(kwargs.keys() - formals.keys()):
            hint = f"The model takes {', '.join(formals) or 'nothing'}."
            raise InvalidInput(str(unknown("input", name, formals, hint)))
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidInput(
            f"The model takes ({', '.join(formals)}), and the inputs do not fit: {error}. Give "
            "each as in --input 1x3x224x224, or return (model, args, kwargs) from a factory."
        ) from None
    names = [
        name for name, formal in formals.items() if formal.kind <= formal.POSITIONAL_OR_KEYWORD
    ]
    return Inputs(
        tuple(_typed(value, "".join(names[at : at + 1])) for at, value in enumerate(args)),
        {name: _typed(value, name) for name, value in kwargs.items()},
    )


def _typed(value: Any, name: str) -> Any:
    """Where no dtype is given, let the usual names of token inputs decide it."""
    if isinstance(value, dict):
        return {key: _typed(item, key) for key, item in value.items()}
    is_tokens = name.endswith(("_ids", "attention_mask")) or name in ("ids", "tokens")
    if isinstance(value, TensorSpec) and value.dtype is None and is_tokens:
        return TensorSpec(value.shape, "int64")
    return value


def materialize(inputs: Inputs, model: nn.Module) -> Inputs:
    """Make a tensor for each spec, in the model's own float type unless it names another."""
    like = next((w for w in model.parameters() if w.is_floating_point()), torch.empty(0))
    device = "cpu" if like.is_meta else like.device
    limit = SourceSettings.load().max_input_bytes

    def make(spec: TensorSpec) -> Tensor:
        dtype = getattr(torch, spec.dtype) if spec.dtype else like.dtype
        if math.prod(spec.shape) * dtype.itemsize > limit:
            raise TooLarge(
                f"The input {spec} would take over {limit:,} bytes. Use a smaller batch, or raise "
                "CATALOG_MAX_INPUT_BYTES."
            )
        if dtype.is_floating_point or dtype.is_complex:
            # From 0 to 1 suits images, probabilities and logarithms alike.
            return torch.rand(spec.shape, dtype=dtype).to(device)
        # One is a valid token, class, length and mask.
        return torch.ones(spec.shape, dtype=dtype, device=device)

    return Inputs(*tree_map_only(TensorSpec, make, tuple(inputs)))


def describe(value: Any, depth: int = 0) -> Any:
    """Replace tensors by their specs, and objects that JSON cannot hold by their class's name."""
    if isinstance(value, Tensor) and not value.is_nested:
        return TensorSpec(tuple(value.shape), str(value.dtype).removeprefix("torch."))
    if isinstance(value, Mapping) and depth < MAX_NESTING:
        return {str(key): describe(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < MAX_NESTING:
        return [describe(item, depth + 1) for item in value]
    is_plain = value is None or isinstance(value, int | float | str)
    return value if is_plain else f"<{type(value).__name__}>"
