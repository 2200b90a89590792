"""Lends a model other weights for a run, and then puts it back as it was."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

from catalog.profiling._torch import weight_tables
from catalog.tracer.restore import Snapshot
from catalog.tracer.restore.modules import ModuleState

_CONTAINERS = (list, dict, set, deque)


@contextmanager
def standing_in(model: nn.Module, make: Callable[[Tensor], Tensor]) -> Iterator[list[Tensor]]:
    """Replace each tensor that the model holds by `make(tensor)`, and yield the replacements.

    Gradients, running averages and caches then go to the replacements, and are dropped with them.
    Tied weights stay tied.
    """
    made: dict[int, Tensor] = {}
    replacements: set[int] = set()
    seen: set[int] = set()

    def replace(tensor: Tensor) -> Tensor:
        if id(tensor) not in made:
            made[id(tensor)] = _like(tensor, make(tensor))
        return made[id(tensor)]

    def visit(value: Any) -> None:
        if id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, nn.Module):
            visit(vars(value))
            for table in weight_tables(value):
                visit_items(table, list(table.items()))
            for child in value.children():
                visit(child)
        elif isinstance(value, _CONTAINERS):
            undo.callback(_refill, value, value.copy())
            if isinstance(value, dict | list):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                visit_items(value, list(items))

    def visit_items(container: Any, items: list[tuple[Any, Any]]) -> None:
        for key, item in items:
            if not isinstance(item, Tensor):
                if isinstance(item, (nn.Module, *_CONTAINERS)):
                    visit(item)
            elif not nn.parameter.is_lazy(item) and id(item) not in replacements:
                undo.callback(container.__setitem__, key, item)
                container[key] = replace(item)
                replacements.add(id(container[key]))

    with ExitStack() as undo:
        # For what other objects hold, such as a cache.
        undo.callback(Snapshot(map(ModuleState, model.modules()), ()).restore)
        visit(model)
        yield list(made.values())


def _like(original: Tensor, made: Tensor) -> Tensor:
    if isinstance(original, nn.Parameter):
        made = nn.Parameter(made, original.requires_grad)
    elif original.requires_grad and original.is_leaf:
        made.requires_grad_()
    for name, value in vars(original).items():
        vars(made).setdefault(name, value)
    return made


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)
