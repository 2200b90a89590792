"""What an exported program says about the model that it was made from."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils._pytree import TreeSpec, tree_map_only

from catalog.errors import InvalidInput
from catalog.graph.document import Mode
from catalog.sources.input_specs import Inputs, TensorSpec

# The path that Dynamo gave to a model whose own class is one of torch's.
_WRAPPED_ROOT = "L['fn']"
_MODE_ARGUMENTS = ("train", "training")
# What batch norm becomes in eval mode, once a program has been decomposed.
_EVAL_OPS = (torch.ops.aten._native_batch_norm_legit_no_training.default,)


class Frame(NamedTuple):
    """One call of a module."""

    # Differs between two calls of one module.
    key: str
    path: str


Stack = tuple[Frame, ...]


class Program:
    def __init__(self, exported: ExportedProgram) -> None:
        self.exported = exported
        self.signature = exported.module_call_graph[0].signature
        self.nodes = list(_all_nodes(exported.graph_module))
        # The qualified class name of each module that ran an op.
        self.classes: dict[str, str] = {
            path: class_name for node in self.nodes for path, class_name in _stack(node).values()
        }
        if _WRAPPED_ROOT in self.classes:
            raise InvalidInput(
                "The program has lost its modules' names, as a strict export of a bare Sequential "
                "does in torch 2.6. Export it again with strict=False."
            )
        self._stacks = {node: _frames(node) for node in self.nodes}
        # The ops that each module ran itself.
        self.own_nodes: dict[str, list[fx.Node]] = {}
        for node, stack in self._stacks.items():
            if stack is not None:
                self.own_nodes.setdefault(stack[-1].path if stack else "", []).append(node)
        self.mode = _mode(self.nodes)
        specs = exported.graph_signature.input_specs
        self.placeholders = dict(
            zip(exported.graph.find_nodes(op="placeholder"), specs, strict=True)
        )
        self.user_inputs = [
            node for node, spec in self.placeholders.items() if spec.kind == InputKind.USER_INPUT
        ]

    def stacks_of(self, nodes: list[fx.Node]) -> dict[fx.Node, Stack]:
        """Return the module calls that each of a graph's nodes runs in.

        A node with none of its own gets those that its neighbours share. Between an op of
        `block.conv` and one of `block.norm`, the reading of a size runs in `block`.
        """
        stacks = {node: self._stacks[node] or () for node in nodes}
        placed = [at for at, node in enumerate(nodes) if self._stacks[node] is not None]
        for before, after in pairwise(placed):
            for node in nodes[before + 1 : after]:
                stacks[node] = _shared(stacks[nodes[before]], stacks[nodes[after]])
        return stacks

    def example_inputs(self) -> Inputs:
        """Those that it was exported with or, if they were left out, ones of their shapes."""
        if self.exported.example_inputs:
            args, kwargs = self.exported.example_inputs
            return Inputs(*tree_map_only(Tensor, _example_of, (tuple(args), dict(kwargs))))
        values = [_spec_of(node.meta.get("val")) for node in self.user_inputs]
        return Inputs(*unflatten(self.exported.call_spec.in_spec, iter(values)))

    def check_inputs(self, values: list[Any]) -> None:
        """Refuse inputs that the ops were not recorded for: they may give a wrong graph."""
        for node, value in zip(self.user_inputs, values, strict=True):
            wanted = node.meta.get("val")
            if isinstance(wanted, Tensor):
                fits = isinstance(value, Tensor) and value.dim() == wanted.dim()
                fits = fits and all(map(self._allows, wanted.shape, value.shape))
            else:
                fits = isinstance(wanted, torch.SymInt) or value == wanted
            if not fits:
                sizes = getattr(wanted, "shape", None)
                shown = repr(wanted) if sizes is None else "x".join(map(self._describe, sizes))
                raise InvalidInput(
                    f"The program was exported for {node.name}={shown}, and takes no other. Leave "
                    "the inputs out, or export it again with dynamic_shapes."
                )

    def _allows(self, wanted: int | torch.SymInt, size: int) -> bool:
        if isinstance(wanted, int):
            return size == wanted
        allowed = self.exported.range_constraints.get(wanted.node.expr)
        # Export assumes that a dynamic size is at least 2, and torch itself then lets 1 pass.
        return allowed is None or (
            (allowed.lower <= 2 or size >= allowed.lower) and bool(size <= allowed.upper)
        )

    def _describe(self, size: int | torch.SymInt) -> str:
        if isinstance(size, int):
            return str(size)
        allowed = self.exported.range_constraints.get(size.node.expr)
        return f"({allowed.lower} to {allowed.upper})".replace("int_oo", "any") if allowed else "?"


def unflatten(spec: TreeSpec, leaves: Iterator[Any]) -> Any:
    """Rebuild a nested value, with a dict in place of any class that has named fields."""
    if spec.is_leaf():
        return next(leaves)
    children = [unflatten(child, leaves) for child in _children(spec)]
    names = _field_names(spec)
    return tuple(children) if names is None else dict(zip(names, children, strict=True))


def flatten(spec: TreeSpec, value: Any) -> list[Any]:
    """The inverse of `unflatten`. Raises LookupError or TypeError for a value of another form."""
    if spec.is_leaf():
        return [value]
    children = _children(spec)
    keys = _field_names(spec) if isinstance(value, dict) else range(len(children))
    if isinstance(value, Tensor) or len(value) != len(children):
        raise LookupError
    pairs = zip(children, keys or (), strict=True)
    return [leaf for child, key in pairs for leaf in flatten(child, value[key])]


def is_parametrization(path: str) -> bool:
    """Such a module computes a weight, and the tracer counts that as its owner's ops."""
    return "parametrizations" in path.split(".")


def subgraphs(node: fx.Node) -> list[fx.GraphModule]:
    """The bodies of an op such as `cond`, or of a `no_grad` block."""
    owner = node.graph.owning_module
    named = (getattr(owner, str(n.target)) for n in node.all_input_nodes if n.op == "get_attr")
    return [body for body in named if isinstance(body, fx.GraphModule)]


def named_arguments(node: fx.Node) -> dict[str, Any]:
    """An aten op's arguments by name, with defaults filled in."""
    schema = getattr(node.target, "_schema", None)
    formals = schema.arguments if schema else []
    defaults = {formal.name: formal.default_value for formal in formals}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def _children(spec: TreeSpec) -> list[TreeSpec]:
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)


def _field_names(spec: TreeSpec) -> list[Any] | None:
    names = getattr(spec.context, "_fields", spec.context)
    if not isinstance(names, list | tuple):
        return None
    # A dataclass lists its fields that have values, and then those that are None.
    return list(names[0] if names and isinstance(names[0], list) else names)


def _all_nodes(module: fx.GraphModule) -> Iterator[fx.Node]:
    for node in module.graph.nodes:
        if node.op == "call_function":
            yield node
            for body in subgraphs(node):
                yield from _all_nodes(body)


def _stack(node: fx.Node) -> dict[str, tuple[str, str]]:
    # Nodes that export adds itself have a placeholder, which is not a class name.
    stack = node.meta.get("nn_module_stack") or {}
    return {key: entry for key, entry in stack.items() if "." in entry[1]}


def _frames(node: fx.Node) -> Stack | None:
    """The calls below the root that a node ran in. None if it may as well run in any."""
    stack = _stack(node)
    value = node.meta.get("val")
    is_size = isinstance(value, torch.SymInt | torch.SymBool | torch.SymFloat)
    if not stack or (is_size and not node.meta.get("unbacked_bindings")):
        return None
    frames = tuple(Frame(key, path) for key, (path, _) in stack.items() if path)
    frames = tuple(frame for frame in frames if not is_parametrization(frame.path))
    for inner in (n for body in subgraphs(node) for n in _all_nodes(body)):
        if (other := _frames(inner)) is not None:
            frames = _shared(frames, other)
    return frames


def _shared(a: Stack, b: Stack) -> Stack:
    """Return the outer calls that two stacks have in common."""
    while a != b[: len(a)]:
        a = a[:-1]
    return a


def _mode(nodes: list[fx.Node]) -> Mode | None:
    """None if no op depends on the mode."""
    flags = [False for node in nodes if node.target in _EVAL_OPS]
    for arguments in map(named_arguments, nodes):
        flags += [arguments[key] for key in _MODE_ARGUMENTS if isinstance(arguments.get(key), bool)]
    return ("train" if any(flags) else "eval") if flags else None


def _spec_of(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    shape = tuple(
        size if isinstance(size, int) else int(size.node.hint or 2) for size in value.shape
    )
    return TensorSpec(shape, str(value.dtype).removeprefix("torch."))


def _example_of(tensor: Tensor) -> Any:
    return _spec_of(tensor) if tensor.is_meta else tensor
