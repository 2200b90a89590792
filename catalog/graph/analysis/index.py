"""What derives from a document: the module tree, op edges, calls, and each op's unit."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import get_args

from catalog.errors import InvalidInput, unknown
from catalog.graph.analysis.calls import CallIndex
from catalog.graph.analysis.ports import Port, find_ports, steering_inputs
from catalog.graph.answers import By, SymbolicShape
from catalog.graph.axes import Axes
from catalog.graph.axes.ranges import Nodes, forward_nodes
from catalog.graph.document import Backward, Document, Module, Tensor
from catalog.graph.figures import TOTALS, add_op

Types = str | type | Iterable[str | type]
# For each op, the path of its unit, or None for an op outside every unit.
Units = Sequence[str | None]

_VERSION_1 = (
    "This graph has format version 1, which did not record the names of outputs, the calls of a "
    "container that ran more than once, or which inputs only steered Python. Outputs are numbered "
    "in order, and such a container's members stand for it. Trace the model again to know more."
)


def check_depth(depth: int | None, below: str = "the root") -> None:
    if depth is not None and depth < 0:
        raise InvalidInput(f"Depth counts levels below {below}, so it cannot be {depth}.")


def check_units(depth: int | None, types: Types | None, by: str = "module") -> None:
    if depth is not None and types is not None:
        raise InvalidInput("Give depth or types, not both.")
    check_depth(depth)
    check_choice("way to group ops", by, get_args(By))


def check_choice(kind: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise InvalidInput(f"There is no {kind} {given!r}. Use one of: {', '.join(choices)}.")


def check_name(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidInput(
            f"Name a module by its path in named_modules(), not by a {type(name).__name__}."
        )
    return name


def type_list(types: Types | None) -> list[str | type] | None:
    """Return `types` in a form that can be read twice."""
    if types is None:
        return None
    return [types] if isinstance(types, str | type) else list(types)


class GraphIndex:
    """Lookups over one document, each built on first use."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._scopes: dict[str, tuple[str, ...]] = {}
        self._symbolic_shapes: dict[str, SymbolicShape] = {}
        self._names_along: dict[str, tuple[str, ...]] = {}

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
    def grad_predecessors(self) -> list[list[int]]:
        """For each autograd node, the nodes that hand it gradients."""
        return reverse([node.feeds for node in self.backward().ops])

    @cached_property
    def nodes(self) -> Nodes:
        """The forward pass by value: an op is several nodes where its result's ranges differ."""
        return forward_nodes(self.document, self.tensors)

    @cached_property
    def node_targets(self) -> list[list[int]]:
        return reverse(self.nodes.sources)

    @cached_property
    def scopes(self) -> list[tuple[str, ...]]:
        """For each op, the modules that hold it, from the root down: item `d` is at depth `d`."""
        return [self.scope(op.via or op.module) for op in self.document.ops]

    @cached_property
    def calls(self) -> CallIndex:
        return CallIndex(self.document, self.modules, self.names_along)

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.document, self.tensors)

    @cached_property
    def ports(self) -> dict[str, Port]:
        return find_ports(self.document)

    @cached_property
    def steering_inputs(self) -> list[Tensor] | None:
        return steering_inputs(self.document)

    @cached_property
    def module_totals(self) -> dict[str, dict[str, int]]:
        """Each module's figures. Those that the document does not hold are summed from its ops."""
        modules = self.document.modules
        held = [name for name in TOTALS if name in Module.__struct_fields__]
        totals = {module.path: dict.fromkeys(TOTALS, 0) for module in modules}
        if len(held) < len(TOTALS):
            for op, scope in zip(self.document.ops, self.scopes, strict=True):
                for path in scope:
                    add_op(totals[path], op, self.tensors)
        for module in modules:
            totals[module.path] |= {name: getattr(module, name) for name in held}
        return totals

    @cached_property
    def call_totals(self) -> list[dict[str, int]]:
        """Each call's figures, with those of the calls that it made."""
        calls = self.calls.calls
        totals = [dict.fromkeys(TOTALS, 0) for _ in calls]
        for op, stack in zip(self.document.ops, self.calls.stacks, strict=True):
            if stack:
                add_op(totals[stack[-1]], op, self.tensors)
        for call, own in zip(reversed(calls), reversed(totals), strict=True):
            for caller in call.stack[-2:-1]:
                for name, value in own.items():
                    totals[caller][name] += value
        return totals

    def symbolic_shape(self, tensor: str) -> SymbolicShape:
        if tensor not in self._symbolic_shapes:
            self._symbolic_shapes[tensor] = self.axes.shape(tensor)
        return self._symbolic_shapes[tensor]

    def first_result(self, position: int) -> str | None:
        """Return the first tensor that a call returned, or None if none is known."""
        call = self.calls.calls[position]
        if call.recorded is not None:
            return next(iter(call.recorded.outputs.values()), None)
        # A version 1 document has no results of calls. A layer's last op makes its own.
        if call.module.is_layer and call.last_op is not None:
            return next(iter(self.document.ops[call.last_op].outputs), None)
        return None

    def module_result(self, module: Module) -> str | None:
        """Return the first tensor that a module's first call returned."""
        by_path = self.calls.by_path
        firsts = [by_path[name][0] for name in (module.path, *module.aliases) if name in by_path]
        return self.first_result(min(firsts)) if firsts else None

    def names_along(self, name: str) -> tuple[str, ...]:
        """Return the names on the way from the root to `name`, which may be aliases."""
        if name not in self._names_along:
            above = self.names_along(self.parent(name)) if name else ()
            self._names_along[name] = (*above, name)
        return self._names_along[name]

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
            raise InvalidInput(
                "This graph has no backward pass. Trace it with backward=True, outside inference "
                "mode."
            )
        return self.document.backward

    def module(self, name: str) -> Module:
        """Return the module that answers to `name`, or raise with the nearest names."""
        if check_name(name) not in self.modules:
            raise unknown("layer", name, self.modules)
        return self.modules[name]

    def unknowns(self) -> list[str]:
        """Say what an older document cannot tell about calls, inputs and outputs."""
        return [_VERSION_1] if "outputs" in self.document.gaps else []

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

    def call_units(self, depth: int | None = None, types: Types | None = None) -> list[int | None]:
        """Assign each op to its outermost call that is a layer's, `depth` deep, or of `types`."""
        check_units(depth, types)
        calls = self.calls.calls
        if types is not None:
            paths = self._of_types(types)
            chosen = [call.module.path in paths for call in calls]
        else:
            chosen = [
                call.module.is_layer or (depth is not None and self.depth(call.path) >= depth)
                for call in calls
            ]
        units = [next((c for c in call.stack if chosen[c]), None) for call in calls]
        return [units[stack[-1]] if stack else None for stack in self.calls.stacks]

    def op_units(
        self, depth: int | None = None, types: Types | None = None, by: By = "module"
    ) -> list[str | int | None]:
        """Return each op's module by its path, or its call by its position."""
        check_units(depth, types, by)
        return list(self.call_units(depth, types) if by == "call" else self.units(depth, types))

    def call_within(self, op: int, path: str) -> int | None:
        """Return an op's outermost call that is of the module `path`, or of one inside it."""
        calls = self.calls.calls
        return next((c for c in self.calls.stacks[op] if path in self.scope(calls[c].path)), None)

    def absent_types(self, types: Types | None) -> list[str]:
        """Name each class that no module has, with the nearest: it may be misspelt."""
        kinds = [
            kind if isinstance(kind, str) else kind.__name__ for kind in type_list(types) or ()
        ]
        modules = self.document.modules if kinds else []
        present = sorted({name for m in modules for name in (m.type, *m.bases)})
        return [str(unknown("module of the type", k, present)) for k in kinds if k not in present]

    def _of_types(self, types: Types) -> set[str]:
        kinds = type_list(types) or []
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
