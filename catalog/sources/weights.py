"""Loads a state dict into a model, without running anything that the file names."""

import pickle
import re
import warnings
import zipfile
from collections import Counter, OrderedDict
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
    """Load the checkpoint's state dict with torch's own loader, or name the keys that do not fit.

    For a model with `fc.weight`, a Lightning checkpoint with `model._orig_mod.fc.weight` and
    `loss.weight` gives the first, and a warning that lists the second.
    """
    own = model.state_dict(keep_vars=True)
    names = {_uncompiled(key): key for key in own}
    matches = [(*_best_prefix(state, names), state) for state in _state_dicts(checkpoint)]
    if not matches:
        raise InvalidInput("The weights file holds no state dict: no mapping of names to tensors.")
    prefix, _, saved = max(matches, key=lambda match: match[1])
    state: Any = _renamed(saved, prefix, names)
    # The versions of the modules that were saved, which load hooks go by.
    state._metadata = _renamed(getattr(saved, "_metadata", {}), prefix, {})
    missing, extra, resized = _load(model, state, own)
    misfits = [key for key in extra if _is_misfit(key, state.get(key), model)]
    lists = {
        "Missing from the file": missing,
        "Not in the model": extra if missing or misfits else [],
        "Of another shape": resized,
    }
    if faults := [f"{title}: {some(keys, _KEYS_SHOWN)}." for title, keys in lists.items() if keys]:
        raise InvalidInput(
            f"The weights do not fit this {type(model).__name__}. {' '.join(faults)} "
            "Check the source and its arguments."
        )
    if unused := [key for key in saved if not _uncompiled(key).startswith(prefix)] + extra:
        warnings.warn(f"Not used from the weights file: {some(unused, _KEYS_SHOWN)}.", stacklevel=1)


def _load(
    model: nn.Module, state: Mapping[str, Any], own: Mapping[str, Any]
) -> tuple[list[str], list[str], list[str]]:
    """Return the keys that the file lacks, that the model lacks, and that have another shape."""
    resized = []
    try:
        with warnings.catch_warnings():
            # A weightless model has nowhere to put them, so for it the check is all.
            warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
            missing, extra = model.load_state_dict(state, strict=False)
    except RuntimeError:
        resized = [
            f"{key} ({_shape(state[key])} in the file, {_shape(tensor)} in the model)"
            for key, tensor in own.items()
            if key in state and not nn.parameter.is_lazy(tensor)
            if _shape(state[key]) != _shape(tensor)
        ]
        if not resized:
            raise
        missing = [key for key in own if key not in state]
        extra = [key for key in state if key not in own]
    # safetensors keeps one name of a tied weight, and old checkpoints lack batch norm's counter.
    loaded = {id(own[key]) for key in state.keys() & own.keys()}
    missing = [key for key in missing if id(own.get(key)) not in loaded]
    return [key for key in missing if not key.endswith("num_batches_tracked")], extra, resized


def _is_misfit(key: str, value: Any, model: nn.Module) -> bool:
    """Whether an extra key shows that another model was saved, as ResNet-34's do in ResNet-18.

    A part that the model lacks altogether, such as a loss, does not. Nor does a table of indexes.
    """
    if not (isinstance(value, Tensor) and value.is_floating_point()):
        return False
    top = key.partition(".")[0]
    return top.isdecimal() or hasattr(model, top)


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


def _best_prefix(state: Mapping[str, Any], own: Mapping[str, str]) -> tuple[str, int]:
    """DDP and Lightning put a wrapper's attribute before the keys. Returns how many match, too."""
    counts = Counter({"": 0})
    for key in map(_uncompiled, state):
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        counts.update(key[:start] for start in starts if key[start:] in own)
    return counts.most_common(1)[0]


def _renamed(
    state: Mapping[str, Any], prefix: str, own: Mapping[str, str]
) -> OrderedDict[str, Any]:
    found: OrderedDict[str, Any] = OrderedDict()
    for key, value in state.items():
        if (path := _uncompiled(f"{key}.")).startswith(prefix):
            name = path.removeprefix(prefix)[:-1]
            found[own.get(name, name)] = value
    return found


def _uncompiled(key: str) -> str:
    """torch.compile puts this in the keys of whichever module it wraps."""
    return key.replace("_orig_mod.", "")


def _shape(value: object) -> str:
    return "x".join(map(str, value.shape)) or "()" if isinstance(value, Tensor) else "no tensor"
