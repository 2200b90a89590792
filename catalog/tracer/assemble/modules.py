"""A model's modules as the document lists them: names, settings, weights and totals."""

import math
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache, lru_cache
from inspect import isfunction
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import parametrize

from catalog.graph.document import Module
from catalog.redaction import HIDDEN, is_secret_name, looks_like_setting
from catalog.tracer import _torch
from catalog.tracer._torch import MODULE_ATTRIBUTES, packed_dtype, parameters_of
from catalog.tracer.containers import attributes_of, inner_tensors
from catalog.tracer.plain_values import MAX_DEPTH, MAX_ITEMS, OMIT, plain
from catalog.tracer.restore.modules import ModuleState, own_class
from catalog.tracer.roots import Holder
from catalog.tracer.source_lines import forward_line

# Part of the document format. Of a larger buffer, only this many evenly spaced values are summed.
CHECKSUM_VALUES = 65_536

_STORED_AS = {
    torch.qint8: torch.int8,
    torch.quint8: torch.uint8,
    torch.qint32: torch.int32,
}


class Weight(NamedTuple):
    # Its first name.
    name: str
    tensor: Tensor
    is_parameter: bool
    # Whether checkpoints hold it.
    is_saved: bool = True


class _ClassInfo(NamedTuple):
    """What is the same for every module of one class."""

    name: str
    bases: tuple[str, ...]
    lookalikes: tuple[str, ...]
    source: str | None
    is_scripted: bool
    is_sequence: bool
    is_graph_module: bool
    # Diffusers keeps its configuration behind a property.
    has_config_property: bool
    # Torch's quantized layers have methods that return their weights, in place of parameters.
    weight_accessors: tuple[str, ...]


_NOT_SETTINGS = MODULE_ATTRIBUTES | {"forward", "device", "name_or_path", "device_ids"}
# They say who saved a configuration and from where, and not what the model is.
_NOT_CONFIG = _NOT_SETTINGS | {"transformers_version", "peft_version", "base_model_name_or_path"}
_CONFIG_ATTRIBUTES = ("config", "cfg")
_AS_THEY_ARE = (bool, type(None))
_NUMBERS = (int, float)


class ModuleTree:
    def __init__(self, root: nn.Module, before: dict[int, ModuleState]) -> None:
        self._before = before
        # By the id of the module, and of the weight.
        self.entries: dict[int, Module] = {}
        self.weights: dict[int, Weight] = {}
        self.by_name: dict[str, Module] = {}
        self.parents: dict[str, str] = {}
        # The names of the children of a Sequential or a ModuleList, which run in order.
        self.in_sequence: set[str] = set()
        # Those that are exported programs with their layers flattened away.
        self.flattened: list[Module] = []
        # The parameters in and below each module: id to size and trainable size.
        self._sizes: dict[int, dict[int, tuple[int, int]]] = {}
        self._visit(root, "", False, None, set())

    def _visit(
        self, module: nn.Module, path: str, inlined: bool, outer_config: Any, above: set[int]
    ) -> None:
        key, info = id(module), _class_info(type(module))  # type: ignore[arg-type]
        prefix = f"{path}." if path else ""
        config = _config_object(module, info)
        is_first = key not in self.entries
        if is_first:
            entry = self.entries[key] = self._describe(module, info, path, inlined)
            if config is not None and config is not outer_config:
                entry.config = dict(config_fields(config))
            packed = dict(packed_weights(module)) if info.weight_accessors else {}
            self._add_weights(entry, module, packed, prefix)
            is_flat = info.is_graph_module and _is_flat_export(module)
            if is_flat:
                self.flattened.append(entry)
            inlined = inlined or bool(packed) or is_flat or info.is_scripted
        else:
            self.entries[key].aliases.append(path)
        entry = self.by_name[path] = self.entries[key]
        sizes = self._sizes[key]
        if children := _torch.children_of(module):
            above.add(key)
            is_parametrized = "parametrizations" in children and parametrize.is_parametrized(module)
            config = outer_config if config is None else config
            for name, child in children.items():
                if child is not None and id(child) not in above:
                    self.parents[prefix + name] = path
                    if info.is_sequence:
                        self.in_sequence.add(prefix + name)
                    hidden = inlined or (is_parametrized and name == "parametrizations")
                    self._visit(child, prefix + name, hidden, config, above)
                    sizes.update(self._sizes[id(child)])
            above.remove(key)
        if is_first and sizes:
            entry.params, entry.trainable_params = map(sum, zip(*sizes.values(), strict=True))

    def _describe(self, module: nn.Module, info: _ClassInfo, path: str, inlined: bool) -> Module:
        settings, volatile = settings_of(module)
        held = self._before.get(id(module))
        if held is not None and held.changed:
            changed = {n for n in held.changed if n[:1] != "_"} - {"training", "forward"}
            volatile = sorted(changed.union(volatile))
        return Module(
            path,
            getattr(module, "original_name", info.name) if info.is_scripted else info.name,
            bases=list(info.bases),
            lookalikes=list(info.lookalikes),
            settings=settings,
            inlined=inlined,
            source=info.source,
            volatile=volatile,
        )

    def _add_weights(
        self, entry: Module, module: nn.Module, packed: dict[str, Tensor], prefix: str
    ) -> None:
        sizes = self._sizes[id(module)] = {}
        held = self._before.get(id(module))
        for table, earlier, is_parameter in (
            (_torch.parameters_of(module), held.parameters if held else {}, True),
            (packed, {}, True),
            (_torch.buffers_of(module), held.buffers if held else {}, False),
        ):
            for name, now in table.items():
                # A weight that was replaced during the run goes by what it was at the start.
                tensor = earlier.get(name)
                if tensor is None or is_lazy(tensor):
                    tensor = now
                    if tensor is None or is_lazy(tensor):
                        continue
                is_saved = is_parameter or name not in _torch.unsaved_buffers(module)
                weight = Weight(prefix + name, tensor, is_parameter, is_saved)
                entry.owns[name] = self.weights.setdefault(id(tensor), weight).name
                if is_parameter:
                    shape = unpacked_shape(tensor)
                    size = math.prod(shape) if shape else tensor.numel()
                    sizes[id(tensor)] = (size, size if tensor.requires_grad else 0)


def _is_flat_export(module: Any) -> bool:
    return any(
        isinstance(node.target, _torch.OpOverload) and len(node.meta.get("nn_module_stack", ())) > 1
        for node in module.graph.nodes
    )


@lru_cache(maxsize=1024)
def _class_info(kind: type) -> _ClassInfo:
    kind = own_class(kind)
    bases = [base.__name__ for base in kind.__mro__[1:] if base not in (Holder, nn.Module, object)]
    lookalikes = [
        name
        for name in dict.fromkeys([kind.__name__, *bases])
        if isinstance(namesake := getattr(nn, name, None), type) and not issubclass(kind, namesake)
    ]
    is_quantized = any(base.__module__.startswith("torch.ao.nn.") for base in kind.__mro__)
    accessors = ("weight", "bias", "get_weight", "get_bias") if is_quantized else ()
    return _ClassInfo(
        name=kind.__name__,
        bases=tuple(dict.fromkeys(bases)),
        lookalikes=tuple(lookalikes),
        source=forward_line(kind),
        is_scripted=issubclass(kind, torch.jit.ScriptModule),
        is_sequence=issubclass(kind, nn.Sequential | nn.ModuleList),
        is_graph_module=issubclass(kind, torch.fx.GraphModule),
        has_config_property=isinstance(getattr(kind, "config", None), property),
        weight_accessors=tuple(name for name in accessors if isfunction(getattr(kind, name, None))),
    )


def packed_weights(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Yield the weights of one of torch's quantized layers, which are not among its parameters."""
    for accessor in _class_info(type(module)).weight_accessors:  # type: ignore[arg-type]
        found = getattr(module, accessor)()
        for name, tensor in found.items() if isinstance(found, dict) else [(accessor, found)]:
            if isinstance(tensor, Tensor):
                # Half-precision weights are unpacked as float32.
                is_half = packed_dtype(module) is torch.float16 and tensor.dim() > 1
                yield name, tensor.detach().half() if is_half else tensor.detach()


def stored_dtype(weight: Tensor) -> str:
    """Name the type that a weight's values are kept in, which a quantized subclass hides."""
    if unpacked_shape(weight):
        return "uint4"
    if isinstance(named := getattr(weight, "stored_dtype", None), str):
        return named
    while inner := inner_tensors(weight):
        weight = max(inner, key=Tensor.numel)
    return dtype_name(_STORED_AS.get(weight.dtype, weight.dtype))


def unpacked_shape(weight: Tensor) -> Sequence[int] | None:
    """bitsandbytes keeps a matrix of 4-bit values as one column of bytes."""
    return getattr(getattr(weight, "quant_state", None), "shape", None)


@cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def checksum(buffer: Tensor) -> list[float] | None:
    """Return sums that change with a buffer's values and their order, but hardly with rounding."""
    is_plain = buffer.layout is torch.strided and not (buffer.is_quantized or buffer.is_nested)
    if buffer.is_meta or not is_plain or inner_tensors(buffer):
        return None
    flat = buffer.detach().resolve_conj().flatten()
    # An odd stride, so that the sample is not one column of a matrix.
    sample = flat[:: len(flat) // CHECKSUM_VALUES | 1].cpu()
    numbers = (
        (torch.view_as_real(sample).flatten() if sample.is_complex() else sample).double().numpy()
    )
    finite = np.isfinite(numbers)
    numbers = np.where(finite, numbers, 0.0)
    # Signed sums could cancel, and leave little but rounding errors.
    parts = (numbers.clip(min=0), -numbers.clip(max=0), ~finite)
    places = 1.0 + np.arange(len(numbers)) % 251
    sums = [float((part * places).sum()) + 0.0 for part in parts]
    return sums if np.isfinite(sums).all() else None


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
        elif type(held) in _NUMBERS:
            found[name] = plain(held)
        elif is_secret_name(name, held) or (value := plain(held)) is HIDDEN:
            secrets.append(name)
        elif value is not OMIT:
            found[name] = value
    parameters = parameters_of(module)
    if "bias" in parameters:
        found["bias"] = parameters["bias"] is not None
    return found, secrets


def _config_object(module: nn.Module, info: _ClassInfo) -> Any:
    """Return the object in which a module keeps its configuration, or None."""
    attributes = vars(module)
    for name in _CONFIG_ATTRIBUTES:
        if name in attributes:
            return attributes[name]
    return getattr(module, "config", None) if info.has_config_property else None


def config_fields(config: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield a configuration's plain fields. Those of a nested one have dotted names."""
    fields = attributes_of(config)
    if isinstance(config, Mapping):
        fields = [(key, held) for key, held in config.items() if looks_like_setting(str(key))]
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
        # Any other is data, such as the names of labels.
        return len(value) <= MAX_ITEMS and all(looks_like_setting(str(key)) for key in value)
    is_record = is_dataclass(value) or isinstance(value, SimpleNamespace | Namespace)
    return not isinstance(value, type) and (is_record or hasattr(value, "to_dict"))
