"""A model's modules as the document lists them: names, settings, weights and totals."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import parametrize

from catalog.graph.document import Module
from catalog.tracer import _torch
from catalog.tracer.assemble.settings import config_fields, config_object, settings_of
from catalog.tracer.assemble.weights import Weight, packed_weights
from catalog.tracer.restore.modules import ModuleState
from catalog.tracer.roots import Holder
from catalog.tracer.source_lines import forward_line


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

    def ancestors(self, name: str) -> Iterator[Module]:
        """Yield the module called `name` and each one above it."""
        while name:
            yield self.by_name[name]
            name = self.parents[name]
        yield self.by_name[""]

    def _visit(
        self, module: nn.Module, path: str, inlined: bool, outer_config: Any, above: set[int]
    ) -> None:
        key = id(module)
        prefix = f"{path}." if path else ""
        config = config_object(module)
        is_first = key not in self.entries
        if is_first:
            entry = self.entries[key] = self._describe(module, path, inlined)
            if config is not None and config is not outer_config:
                entry.config = dict(config_fields(config))
            hides_children = self._add_weights(entry, module, prefix)
            if _is_flat_export(module):
                self.flattened.append(entry)
                hides_children = True
            inlined = inlined or hides_children or isinstance(module, torch.jit.ScriptModule)
        else:
            self.entries[key].aliases.append(path)
        entry = self.by_name[path] = self.entries[key]
        sizes = self._sizes[key]
        if children := _torch.children_of(module):
            above.add(key)
            is_parametrized = parametrize.is_parametrized(module)
            is_sequence = isinstance(module, nn.Sequential | nn.ModuleList)
            config = outer_config if config is None else config
            for name, child in children.items():
                if child is not None and id(child) not in above:
                    self.parents[prefix + name] = path
                    if is_sequence:
                        self.in_sequence.add(prefix + name)
                    hidden = inlined or (is_parametrized and name == "parametrizations")
                    self._visit(child, prefix + name, hidden, config, above)
                    sizes.update(self._sizes[id(child)])
            above.remove(key)
        if is_first and sizes:
            entry.params, entry.trainable_params = map(sum, zip(*sizes.values(), strict=True))

    def _describe(self, module: nn.Module, path: str, inlined: bool) -> Module:
        cls: Any = type(module)
        kind, bases, lookalikes = _class_names(cls)
        if isinstance(module, torch.jit.ScriptModule):
            kind = getattr(module, "original_name", kind)
        settings, volatile = settings_of(module)
        held = self._before.get(id(module))
        if held is not None and held.changed:
            volatile += [
                n for n in held.changed if n[:1] != "_" and n not in ("training", "forward")
            ]
        return Module(
            path,
            kind,
            bases=list(bases),
            lookalikes=list(lookalikes),
            settings=settings,
            inlined=inlined,
            source=forward_line(cls),
            volatile=sorted(set(volatile)),
        )

    def _add_weights(self, entry: Module, module: nn.Module, prefix: str) -> bool:
        """List a module's own weights, and say whether they are packed in its children."""
        sizes = self._sizes[id(module)] = {}
        held = self._before.get(id(module))
        packed = dict(packed_weights(module))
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
                    size = tensor.numel()
                    sizes[id(tensor)] = (size, size if tensor.requires_grad else 0)
        return bool(packed)


def _is_flat_export(module: nn.Module) -> bool:
    return isinstance(module, torch.fx.GraphModule) and any(
        isinstance(node.target, _torch.OpOverload) and len(node.meta.get("nn_module_stack", ())) > 1
        for node in module.graph.nodes
    )


@lru_cache(maxsize=1024)
def _class_names(kind: type) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    bases = [base.__name__ for base in kind.__mro__[1:] if base not in (Holder, nn.Module, object)]
    names = dict.fromkeys([kind.__name__, *bases])
    lookalikes = [
        name
        for name in names
        if isinstance(namesake := getattr(nn, name, None), type) and not issubclass(kind, namesake)
    ]
    return kind.__name__, tuple(dict.fromkeys(bases)), tuple(lookalikes)
