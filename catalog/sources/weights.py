"""Loads a state dict into a model, without running anything that the file names."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from catalog.errors import InvalidInput
from catalog.graph.formatting import some
from catalog.sources import model_files

_KEYS_SHOWN = 8


class _Ignored:
    """Stands for the objects that checkpoints hold beside the weights, such as a Namespace."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_checkpoint(path: Path) -> Any:
    with model_files.opened(path) as file:
        found = model_files.check_weights(file, path.name)
    try:
        if found == "safetensors":
            return safetensors.torch.load_file(path)
        is_zip = zipfile.is_zipfile(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
        with torch.serialization.safe_globals([(_Ignored, name) for name in names]):
            return torch.load(path, "cpu", weights_only=True, mmap=is_zip)
    except pickle.UnpicklingError:
        raise InvalidInput(
            f"{path.name!r} holds objects that cannot be loaded safely. Save the weights alone, "
            "with torch.save(model.state_dict(), path)."
        ) from None
    except (safetensors.SafetensorError, RuntimeError, EOFError) as error:
        raise model_files.damaged(path.name, str(error).partition(". ")[0]) from None


def load_weights(model: nn.Module, checkpoint: Any) -> None:
    """Copy in the checkpoint's state dict, or name the keys that do not fit."""
    own = model.state_dict(keep_vars=True)
    candidates = [
        _without_prefix(state, prefix)
        for state in _state_dicts(checkpoint)
        for prefix in _prefixes(state, own)
    ]
    if not candidates:
        raise InvalidInput("The weights file holds no state dict: no mapping of names to tensors.")
    state = max(candidates, key=lambda candidate: len(candidate.keys() & own.keys()))
    if faults := _mismatches(state, own):
        raise InvalidInput(
            f"The weights do not fit this {type(model).__name__}. {' '.join(faults)} "
            "Check the source and its arguments."
        )
    # A weightless model has nowhere to put them, so for it the check is all.
    if not any(parameter.is_meta for parameter in model.parameters()):
        model.load_state_dict(state, strict=False)


def _state_dicts(checkpoint: Any) -> list[Mapping[str, Any]]:
    """The checkpoint itself, or its entries, as under "state_dict" or "model"."""
    if not isinstance(checkpoint, Mapping):
        return []
    return [
        state
        for state in (checkpoint, *checkpoint.values())
        if isinstance(state, Mapping)
        and all(isinstance(key, str) for key in state)
        and any(isinstance(value, Tensor) for value in state.values())
    ]


def _prefixes(state: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    """DDP, torch.compile and Lightning each put the wrapper's attribute before every key."""
    ending = f".{next(iter(own), '')}"
    return ["", *(key[: 1 - len(ending)] for key in state if key.endswith(ending))]


def _without_prefix(state: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in state.items()}


def _mismatches(state: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    # safetensors keeps one name of a tied weight, and old checkpoints lack batch norm's counter.
    loaded = {id(own[key]) for key in state.keys() & own.keys()}
    missing = [
        key
        for key, tensor in own.items()
        if id(tensor) not in loaded and not key.endswith("num_batches_tracked")
    ]
    resized = [
        f"{key} ({_shape(state[key])} in the file, {_shape(tensor)} in the model)"
        for key, tensor in own.items()
        if key in state
        and not nn.parameter.is_lazy(tensor)
        and _shape(state[key]) != _shape(tensor)
    ]
    lists = {
        "Missing from the file": missing,
        "Not in the model": [key for key in state if key not in own],
        "Of another shape": resized,
    }
    return [f"{title}: {some(keys, _KEYS_SHOWN)}." for title, keys in lists.items() if keys]


def _shape(value: object) -> str:
    return "x".join(map(str, value.shape)) or "()" if isinstance(value, Tensor) else "no tensor"
