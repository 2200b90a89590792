"""A model's modules as the document lists them: names, settings, weights and totals."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from catalog.graph.document import Module
from catalog.tracer.plain_values import settings_of
from catalog.tracer.snapshot import Held
from catalog.tracer.source_lines import forward_line


class Tree:
    def __init__(self, root: nn.Module, before: dict[int, Held]) -> None:
        self._before = before
        self.entries: dict[int, Module] = {}
        self.by_name: dict[str, Module] = {}
        # Each weight's id, with its first name, the tensor, and whether it is a parameter.
        self.weights: dict[int, tuple[str, Tensor, bool]] = {}
        # The parameters in and below each module: id to size and trainable size.
        self._sizes: dict[int, dict[int, tuple[int, int]]] = {}
        self._visit(root, "", False, set())

    def route(self, entry: Module, caller: str) -> str:
        """Return the name by which the module at `caller` reaches a shared module."""
        if caller and entry.aliases:
            for name in (entry.path, *entry.aliases):
                if name.startswith(f"{caller}."):
                    return name
        return entry.path

    def holders(self, name: str) -> Iterator[Module]:
        """Yield the module called `name` and each one above it."""
        while name:
            yield self.by_name[name]
            name = name.rpartition(".")[0]
        yield self.by_name[""]

    def _visit(self, module: nn.Module, path: str, inlined: bool, above: set[int]) -> None:
        key = id(module)
        prefix = f"{path}." if path else ""
        is_first = key not in self.entries
        if is_first:
            self.entries[key] = self._describe(module, path, prefix, inlined)
        else:
            self.entries[key].aliases.append(path)
        entry = self.by_name[path] = self.entries[key]
        sizes = self._sizes[key]
        if module._modules:
            above.add(key)
            inlined = inlined or isinstance(module, torch.jit.ScriptModule)
            is_parametrized = parametrize.is_parametrized(module)
            for name, child in module._modules.items():
                if child is not None and id(child) not in above:
                    hides = is_parametrized and name == "parametrizations"
                    self._visit(child, prefix + name, inlined or hides, above)
                    sizes.update(self._sizes[id(child)])
            above.remove(key)
        if is_first and sizes:
            entry.params, entry.trainable_params = map(sum, zip(*sizes.values(), strict=True))

    def _describe(self, module: nn.Module, path: str, prefix: str, inlined: bool) -> Module:
        cls: Any = type(module)
        kind, bases, lookalikes = _class_names(cls)
        if isinstance(module, torch.jit.ScriptModule):
            kind = getattr(module, "original_name", kind)
        owns = {}
        sizes = self._sizes[id(module)] = {}
        held = self._before.get(id(module))
        for table, is_parameter in ((module._parameters, True), (module._buffers, False)):
            earlier = {} if held is None else held.parameters if is_parameter else held.buffers
            for name, now in table.items():
                # A weight that was replaced during the run goes by what it was at the start.
                tensor = earlier.get(name)
                if tensor is None or nn.parameter.is_lazy(tensor):
                    tensor = now
                if tensor is None or nn.parameter.is_lazy(tensor):
                    continue
                weight = self.weights.setdefault(id(tensor), (prefix + name, tensor, is_parameter))
                owns[name] = weight[0]
                if is_parameter:
                    size = tensor.numel()
                    sizes[id(tensor)] = (size, size if tensor.requires_grad else 0)
        return Module(
            path,
            kind,
            bases=list(bases),
            lookalikes=list(lookalikes),
            settings=settings_of(module),
            owns=owns,
            inlined=inlined,
            source=forward_line(cls),
        )


@lru_cache(maxsize=1024)
def _class_names(kind: type) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    bases = [base.__name__ for base in kind.__mro__[1:] if base not in (nn.Module, object)]
    names = dict.fromkeys([kind.__name__, *bases])
    lookalikes = [
        name
        for name in names
        if isinstance(namesake := getattr(nn, name, None), type) and not issubclass(kind, namesake)
    ]
    return kind.__name__, tuple(dict.fromkeys(bases)), tuple(lookalikes)
