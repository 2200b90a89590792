"""The calls of a run, each named by the path through which it was reached."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from catalog.graph.document import Call, Document, Module

# Positions in `CallIndex.calls`, outermost first.
Stack = tuple[int, ...]
# A call before it is numbered: its path, and what tells it from that path's other calls.
_Key = tuple[str, Hashable]


@dataclass(slots=True)
class NamedCall:
    # `path`, followed by `#number` where that path ran more than once.
    name: str
    path: str
    number: int
    module: Module
    # The calls that were running, this one last.
    stack: Stack
    first_op: int | None = None
    last_op: int | None = None
    # None for a container that only counts as called, and in a version 1 document.
    recorded: Call | None = None


class CallIndex:
    """Calls nest, so no two of them feed each other.

    A container that is never called, such as a ModuleList, counts as one call if its ops ran
    without a break. So does any container of a version 1 document, which recorded only the calls
    of layers. Otherwise it has no call, and its members stand in its place.
    """

    def __init__(
        self,
        document: Document,
        modules: Mapping[str, Module],
        names_along: Callable[[str], tuple[str, ...]],
    ) -> None:
        self._document = document
        self._modules = modules
        self._names_along = names_along
        self.calls: list[NamedCall] = []
        self.by_path: dict[str, list[int]] = defaultdict(list)
        self._positions: dict[_Key, int] = {}
        self._implied = self._implied_calls()
        # For each op, the calls that were running.
        self.stacks = self._derived() if document.calls is None else self._recorded()
        for index, stack in enumerate(self.stacks):
            for position in stack:
                call = self.calls[position]
                call.last_op = index
                if call.first_op is None:
                    call.first_op = index
        for call in self.calls:
            if len(self.by_path[call.path]) > 1 or call.number:
                call.name = f"{call.path}#{call.number}"

    def _implied_calls(self) -> set[str]:
        """Return the names of the containers that count as one call."""
        stretches: Counter[str] = Counter()
        previous: tuple[str, ...] = ()
        for op in self._document.ops:
            names = self._names_along(op.via or op.module)
            if names is not previous:
                stretches.update(name for name in names if name not in previous)
                previous = names
        is_recorded = self._document.calls is not None
        return {
            name
            for name, count in stretches.items()
            if count == 1
            and not (module := self._modules[name]).is_layer
            and module.calls <= (0 if is_recorded else 1 + len(module.aliases))
        }

    def _recorded(self) -> list[Stack]:
        stacks: list[Stack] = []
        by_number: dict[tuple[str, int], Stack] = {}
        for call in self._document.calls or ():
            caller = () if call.parent is None else stacks[call.parent]
            stacks.append(self._enter(caller, call.via or call.module, call.number))
            by_number[call.module, call.number] = stacks[-1]
            self.calls[stacks[-1][-1]].recorded = call
        found: list[Stack] = []
        outermost = 0
        for op in self._document.ops:
            stack = by_number.get((op.module, op.call), ())
            # Ops that ran outside every call are listed under the root's first call.
            if not op.module and not op.call and stack and stack[0] < outermost:
                stack = ()
            outermost = max(outermost, *stack[:1], 0)
            found.append(stack)
        return found

    def _derived(self) -> list[Stack]:
        found = []
        for op in self._document.ops:
            module, path = self._modules[op.module], op.via or op.module
            if not module.is_layer:
                found.append(self._imply((), self._names_along(path)))
                continue
            found.append(self._enter((), path, op.call))
            if not module.aliases:  # The recorded number also counts calls that ran no op.
                self.calls[found[-1][-1]].number = op.call
        return found

    def _enter(self, caller: Stack, path: str, key: Hashable) -> Stack:
        if (path, key) not in self._positions:
            self._add(self._imply(caller, self._names_along(path)[:-1]), path, key)
        return self.calls[self._positions[path, key]].stack

    def _imply(self, stack: Stack, names: tuple[str, ...]) -> Stack:
        """Extend a stack by those of `names` that count as calls, where they began inside it."""
        for name in names:
            if name in self._implied:
                if (name, None) not in self._positions:
                    self._add(stack, name, None)
                inner = self.calls[self._positions[name, None]].stack
                if inner[:-1] == stack:
                    stack = inner
        return stack

    def _add(self, caller: Stack, path: str, key: Hashable) -> None:
        position = self._positions[path, key] = len(self.calls)
        number = len(self.by_path[path])
        self.by_path[path].append(position)
        self.calls.append(NamedCall(path, path, number, self._modules[path], (*caller, position)))
