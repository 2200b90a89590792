"""A module's settings and configuration, as JSON values."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from torch import nn

from catalog.tracer._torch import MODULE_ATTRIBUTES, parameters_of
from catalog.tracer.containers import attributes_of
from catalog.tracer.credentials import is_secret_name, is_secret_text
from catalog.tracer.plain_values import MAX_DEPTH, MAX_ITEMS, MAX_TEXT, OMIT, plain

_NOT_SETTINGS = MODULE_ATTRIBUTES | {"forward", "device", "name_or_path", "device_ids"}
# They say who saved a configuration and from where, and not what the model is.
_NOT_CONFIG = _NOT_SETTINGS | {"transformers_version", "peft_version", "base_model_name_or_path"}
_CONFIG_ATTRIBUTES = ("config", "cfg")
_AS_THEY_ARE = (bool, type(None))
_NUMBERS = (int, float)


def settings_of(module: nn.Module) -> tuple[dict[str, Any], list[str]]:
    """Return a module's public attributes that are plain values, and the names of its secrets."""
    attributes = vars(module)
    found, secrets = {}, []
    for name in sorted(attributes.keys() - _NOT_SETTINGS):
        if name[:1] in ("_", ""):
            continue
        held = attributes[name]
        if type(held) in _AS_THEY_ARE:
            found[name] = held
        elif type(held) not in _NUMBERS and is_secret_name(name, held):
            secrets.append(name)
        elif (value := plain(held)) is not OMIT:
            found[name] = value
        elif isinstance(held, str) and len(held) <= MAX_TEXT and is_secret_text(held):
            secrets.append(name)
    parameters = parameters_of(module)
    if "bias" in parameters:
        found["bias"] = parameters["bias"] is not None
    return found, secrets


def config_object(module: nn.Module) -> Any:
    """Return the object in which a module keeps its configuration, or None."""
    attributes = vars(module)
    for name in _CONFIG_ATTRIBUTES:
        if name in attributes:
            return attributes[name]
    return getattr(module, "config", None) if _has_config_property(type(module)) else None  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _has_config_property(kind: type) -> bool:
    """Diffusers has one."""
    return isinstance(getattr(kind, "config", None), property)


def config_fields(config: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield a configuration's plain fields. Those of a nested one have dotted names."""
    fields = config.items() if isinstance(config, Mapping) else attributes_of(config)
    for key, held in fields:
        name = str(key)
        if name[:1] in ("_", "") or name in _NOT_CONFIG or is_secret_name(name, held):
            continue
        if depth < MAX_DEPTH and _is_nested_config(held):
            yield from config_fields(held, f"{prefix}{name}.", depth + 1)
        elif (value := plain(held)) is not OMIT:
            yield prefix + name, value


def _is_nested_config(value: Any) -> bool:
    if isinstance(value, Mapping):
        return len(value) <= MAX_ITEMS  # A longer one is data, such as the names of labels.
    is_record = is_dataclass(value) or isinstance(value, SimpleNamespace | Namespace)
    return not isinstance(value, type) and (is_record or hasattr(value, "to_dict"))
