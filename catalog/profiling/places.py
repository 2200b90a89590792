"""Says which module and which op of the graph each kernel of a later run belongs to."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, NamedTuple

from torch import nn

from catalog.graph.document import Document


class Place(NamedTuple):
    """Positions in the graph's modules and ops."""

    module: int
    op: int | None


class OpTable:
    """For each module and kernel, the op that ran it the first time, the second, and so on."""

    def __init__(self, document: Document) -> None:
        positions = {module.path: at for at, module in enumerate(document.modules)}
        self.ops: dict[tuple[int, str], list[int]] = defaultdict(list)
        for index, op in enumerate(document.ops):
            for name in op.aten:
                kernel = name.replace(".", "::") if "." in name else f"aten::{name}"
                self.ops[positions[op.module], kernel].append(index)


class OpMatcher:
    """Follows one run. A kernel that the graph lacks, such as dropout's in eval mode, has no op."""

    def __init__(self, table: OpTable) -> None:
        self._ops = table.ops
        self._seen: Counter[tuple[int, str]] = Counter()

    def match(self, module: int, kernel: str) -> int | None:
        key = (module, kernel)
        ops, count = self._ops.get(key, ()), self._seen[key]
        self._seen[key] += 1
        return ops[count] if count < len(ops) else None


def wrap_forwards(
    model: nn.Module, document: Document, around: Callable[[int], AbstractContextManager[Any]]
) -> None:
    """Run each module's `forward` inside `around(position)`. `standing_in` takes this off again.

    Hooks would miss a direct call of `forward`.
    """

    def wrapped(forward: Callable[..., Any], position: int) -> Callable[..., Any]:
        @wraps(forward)
        def run(*args: Any, **kwargs: Any) -> Any:
            with around(position):
                return forward(*args, **kwargs)

        return run

    # The graph's paths leave out the wrapper of a compiled child.
    named = {path.replace("._orig_mod", ""): module for path, module in model.named_modules()}
    for position, module in enumerate(document.modules):
        found = named.get(module.path)
        if position and found is not None and module.calls and not module.inlined:
            vars(found)["forward"] = wrapped(found.forward, position)
