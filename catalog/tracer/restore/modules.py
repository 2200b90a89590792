"""What one module held before a run, and how to put that back."""

import sys
from functools import lru_cache
from typing import Any

from torch import nn
from torch.nn.parameter import is_lazy

from catalog.tracer._torch import HOOK_TABLES, buffers_of, children_of, parameters_of
from catalog.tracer.restore.objects import same_items


class ModuleState:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.attributes = attributes = vars(module).copy()
        self.parameters: dict[str, Any] = dict(parameters_of(module).items())
        self.buffers: dict[str, Any] = dict(buffers_of(module).items())
        self.weights = [
            w for w in (*self.parameters.values(), *self.buffers.values()) if w is not None
        ]
        self._lazy = [*filter(is_lazy, self.weights)]
        self._children = dict(children_of(module).items())
        self._hooks = {name: dict(attributes[name]) for name in filter(attributes.get, HOOK_TABLES)}
        # The names of the attributes that the run changed, known once it has ended.
        self.changed: set[str] = set()
        # The numbers that those held before and after.
        self.changed_numbers: frozenset[float] = frozenset()

    def find_changes(self) -> None:
        now, before = vars(self.module), self.attributes
        if not same_items(now.values(), before.values()) and not self.was_initialised():
            names = now.keys() | before.keys()
            self.changed |= {name for name in names if not _same(now, before, name)}
            held = (state.get(name) for state in (before, now) for name in self.changed)
            self.changed_numbers = frozenset(
                n for n in held if isinstance(n, int | float) and not isinstance(n, bool)
            )

    def was_initialised(self) -> bool:
        """Say whether the run gave it weights or children, which it keeps."""
        parameters = parameters_of(self.module)
        return (
            len(children_of(self.module)) > len(self._children)
            or len(buffers_of(self.module)) > len(self.buffers)
            or not all(map(is_lazy, self._lazy))
            or any(
                new is not None and self.parameters.get(name) is None
                for name, new in parameters.items()
            )
        )

    def restore_weights(self) -> bool:
        """Put back replaced or removed parameters and buffers, and say whether there were any."""
        module = self.module
        if "training" in self.attributes:
            vars(module)["training"] = self.attributes["training"]
        replaced = [
            (table, name, old)
            for table, before in (
                (parameters_of(module), self.parameters),
                (buffers_of(module), self.buffers),
            )
            if before
            for name, old in before.items()
            # One that became a property, as in a parametrization, is left so.
            if (table[name] is not old if name in table else not hasattr(module, name))
            # A parameter that was None or lazy has been initialised, and stays so.
            if (before is self.buffers if old is None else not any(old is w for w in self._lazy))
        ]
        for table, name, old in replaced:
            table[name] = old
        return bool(replaced)

    def restore_attributes(self) -> None:
        """Put back plain attributes, and the hooks and children that may go with them."""
        children = children_of(self.module)
        if isinstance(children, dict) and not same_items(
            children.values(), self._children.values()
        ):
            children.clear()
            children.update(self._children)
        attributes = vars(self.module)
        for name in self.changed:
            if name in self.attributes:
                attributes[name] = self.attributes[name]
            else:
                attributes.pop(name, None)
        for name in HOOK_TABLES:
            hooks, before = attributes.get(name), self._hooks.get(name, {})
            if hooks is not None and hooks != before:
                hooks.clear()
                hooks.update(before)


def is_fully_sharded(module: nn.Module) -> bool:
    """Say whether `fully_shard` swaps whole parameters in for the module's shards as it runs."""
    return own_class(type(module)) is not type(module)  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def own_class(kind: type) -> type:
    """Return a module's class, given the subclass that `fully_shard` may have made of it."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return kind.__bases__[-1] if issubclass(kind, getattr(fsdp, "FSDPModule", ())) else kind


def _same(now: dict[str, Any], before: dict[str, Any], name: str) -> bool:
    if name not in now or name not in before:
        return False
    new, old = now[name], before[name]
    return new is old or (type(new) is type(old) and type(new) in (int, float, str) and new == old)
