"""What derives from a document's ops: op edges, and the unit that each op counts in."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from catalog.errors import InvalidInput, unknown
from catalog.graph.document import Backward, Document, Module, Tensor

Types = str | type | Iterable[str | type]
# For each op, the path of its unit, or None for an op outside every unit.
Units = Sequence[str | None]


def depth_of(path: str) -> int:
    return path.count(".") + 1 if path else 0


def check_depth(depth: int | None, below: str = "the root") -> None:
    if depth is not None and depth < 0:
        raise InvalidInput(f"Depth counts levels below {below}, so it cannot be {depth}.")


def check_units(depth: int | None, types: Types | None) -> None:
    if depth is not None and types is not None:
        raise InvalidInput("Give depth or types, not both.")
    check_depth(depth)


def no_backward_pass() -> InvalidInput:
    return InvalidInput(
        "This graph has no backward pass. Trace it with backward=True, outside inference mode."
    )


class GraphIndex:
    """Lookups over one document, each built on first use."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._scopes: dict[str, tuple[str, ...]] = {}

    @cached_property
    def modules(self) -> dict[str, Module]:
        """Each module, by every one of its names."""
        return {name: m for m in self.document.modules for name in (m.path, *m.aliases)}

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.document.tensors}

    @cached_property
    def producers(self) -> dict[str, int]:
        """The op that made each tensor. Inputs and weights have none."""
        return {name: index for index, op in enumerate(self.document.ops) for name in op.outputs}

    @cached_property
    def predecessors(self) -> list[list[int]]:
        """For each op, the ops whose results it read."""
        producers = self.producers
        return [
            list({producers[name]: None for name in op.used if name in producers})
            for op in self.document.ops
        ]

    @cached_property
    def successors(self) -> list[list[int]]:
        """For each op, the ops that read its results."""
        return reverse(self.predecessors)

    @cached_property
    def scopes(self) -> list[tuple[str, ...]]:
        """For each op, the modules that hold it, from the root down: item `d` is at depth `d`."""
        return [self.scope(op.via or op.module) for op in self.document.ops]

    def scope(self, name: str) -> tuple[str, ...]:
        """Return the first name of each module on the way from the root to `name`."""
        if name not in self._scopes:
            above = self.scope(self.parent(name)) if name else ()
            self._scopes[name] = (*above, self.modules[name].path)
        return self._scopes[name]

    def parent(self, name: str) -> str:
        """Return the longest dotted prefix that names a module: a child's name may hold dots."""
        parent = name.rpartition(".")[0]
        while parent and parent not in self.modules:
            parent = parent.rpartition(".")[0]
        return parent

    def own_name(self, name: str) -> str:
        """Return the name under which its parent holds a module or a weight."""
        parent = self.parent(name)
        return name[len(parent) + 1 :] if parent else name

    def depth(self, name: str) -> int:
        """Count the levels between the root and a module's name."""
        return len(self.scope(name)) - 1

    def backward(self) -> Backward:
        if self.document.backward is None:
            raise no_backward_pass()
        return self.document.backward

    def module(self, name: str) -> Module:
        """Return the module that answers to `name`, or raise with the nearest names."""
        if not isinstance(name, str):
            raise InvalidInput(
                f"Name a module by its path in named_modules(), not by a {type(name).__name__}."
            )
        if name not in self.modules:
            raise unknown("layer", name, self.modules)
        return self.modules[name]

    def units(self, depth: int | None = None, types: Types | None = None) -> Units:
        """Assign ops to layers, to modules at `depth`, or to the outermost modules of `types`."""
        check_units(depth, types)
        if types is not None:
            chosen = self._of_types(types)
            return [next((path for path in scope if path in chosen), None) for scope in self.scopes]
        modules = self.modules
        layers = [op.module if modules[op.module].is_layer else None for op in self.document.ops]
        if depth is None:
            return layers
        return [
            scope[depth] if depth < len(scope) else layer
            for scope, layer in zip(self.scopes, layers, strict=True)
        ]

    def _of_types(self, types: Types) -> set[str]:
        kinds = [types] if isinstance(types, str | type) else list(types)
        return {m.path for m in self.document.modules if any(_is_a(m, kind) for kind in kinds)}


def _is_a(module: Module, kind: str | type) -> bool:
    """Match a name as it is, and a class by its whole ancestry: PEFT's `Linear` is not torch's."""
    names = {module.type, *module.bases}
    if isinstance(kind, str):
        return kind in names
    if kind.__module__.startswith("torch.nn.") and kind.__name__ in module.lookalikes:
        return False
    ancestry = {base.__name__ for base in kind.__mro__} - {"Module", "object"}
    return ancestry <= names or (kind.__name__ == module.type and "ScriptModule" in names)


def reverse(neighbours: Sequence[Sequence[int]]) -> list[list[int]]:
    """Turn every edge of an adjacency list around."""
    turned: list[list[int]] = [[] for _ in neighbours]
    for node, others in enumerate(neighbours):
        for other in others:
            turned[other].append(node)
    return turned
