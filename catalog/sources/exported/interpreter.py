"""Runs a program's ops, each inside calls of the modules that it was exported from.

`torch.export.unflatten` does the like, but renames the later calls of a module and loses classes.
"""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import groupby, repeat
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._higher_order_ops.wrap import wrap_with_autocast, wrap_with_set_grad_enabled
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves

from catalog.errors import InvalidInput
from catalog.sources.exported.program import Frame, Program, Stack, flatten, unflatten
from catalog.tracer.recorder import current

# Op N seems to the tracer to be on line N + 1 of this file, which `annotation` then looks up.
LINE_FILE = "<exported>"

_aten, _higher_order = torch.ops.aten, torch.ops.higher_order
# Checks that export added, and that the model never made.
_CHECKS = {
    getattr(_aten, name).default
    for name in ("_assert_tensor_metadata", "_assert_scalar", "sym_constrain_range_for_size")
}


class Interpreter:
    def __init__(self, program: Program, root: nn.Module) -> None:
        self._program = program
        self._root = root
        self._modules = dict(root.named_modules())
        self._lines = {node: line for line, node in enumerate(program.nodes, 1)}
        self._values: dict[fx.Node, Any] = {}
        self._stacks: dict[fx.Node, Stack] = {}
        self._last_uses = _last_uses(program)
        self._device = torch.device("cpu")
        self._next_body: Callable[..., Any] = tuple
        args, self._keywords = unflatten(program.exported.call_spec.in_spec, repeat(None))
        self._signature = _signature(program, len(args), list(self._keywords))

    def install(self) -> None:
        """Give every module its `forward`."""

        def run_root(*args: Any, **kwargs: Any) -> Any:
            return self._run_root(args, kwargs)

        def run_call(*inputs: Any) -> Any:
            return self._next_body(*inputs)

        run_root.__signature__ = self._signature  # type: ignore[attr-defined]
        for module in self._modules.values():
            module.forward = run_root if module is self._root else run_call

    def _run_root(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        program, exported = self._program, self._program.exported
        given = list(self._signature.bind(*args, **kwargs).arguments.items())
        positional = len(given) - len(self._keywords)
        nested = (tuple(value for _, value in given[:positional]), dict(given[positional:]))
        try:
            inputs = flatten(exported.call_spec.in_spec, nested)
        except (LookupError, TypeError, ValueError):
            raise InvalidInput(
                "The inputs are not nested as they were for the export. Leave them out."
            ) from None
        program.check_inputs(inputs)
        remaining = iter(inputs)
        values = [
            next(remaining) if spec.kind == InputKind.USER_INPUT else self._weight(spec.target)
            for spec in program.placeholders.values()
        ]
        devices = (value.device for value in values if isinstance(value, Tensor))
        self._device = next((d for d in devices if d.type == "cuda"), torch.device("cpu"))
        try:
            results = self._run_graph(exported.graph_module, 0, *values)
        finally:
            self._values.clear()
        specs = exported.graph_signature.output_specs
        returned = (
            result
            for result, spec in zip(results, specs, strict=True)
            if spec.kind == OutputKind.USER_OUTPUT
        )
        return unflatten(exported.call_spec.out_spec, returned)

    def _weight(self, name: str | None) -> Any:
        if name is None:  # A token, which only orders ops with side effects.
            return torch.empty(0)
        owner, _, attribute = name.rpartition(".")
        return getattr(self._modules[owner], attribute)

    def _run_graph(self, module: fx.GraphModule, depth: int, *inputs: Any) -> Any:
        graph = module.graph
        self._values.update(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in graph.find_nodes(op="get_attr"):
            self._values[node] = getattr(module, str(node.target))
        nodes = [n for n in graph.nodes if n.op == "call_function" and n.target not in _CHECKS]
        self._stacks |= self._program.stacks_of(nodes)
        self._run_nodes(nodes, depth)
        return self._resolve(graph.find_nodes(op="output")[0].args[0])

    def _run_nodes(self, nodes: list[fx.Node], depth: int) -> None:
        """Run nodes that are all inside the same `depth` module calls."""

        def frame_of(node: fx.Node) -> Frame | None:
            stack = self._stacks[node]
            return stack[depth] if len(stack) > depth else None

        for frame, group in groupby(nodes, frame_of):
            if frame:
                self._run_call(self._modules[frame.path], list(group), depth + 1)
                continue
            for node in group:
                self._values[node] = self._run_op(node, depth)
                if current.recorder is None:
                    for finished in self._last_uses.get(node, ()):
                        self._values.pop(finished, None)

    def _run_call(self, module: nn.Module, nodes: list[fx.Node], depth: int) -> None:
        """Call `module`, with a body that runs `nodes`."""
        if current.recorder is None:
            # Only a trace needs a call's inputs and results. Holding them would add to a profile.
            self._next_body = partial(self._run_nodes, nodes, depth)
            module()
            return
        inside = set(nodes)
        read = dict.fromkeys(n for node in nodes for n in node.all_input_nodes)
        inputs = [n for n in read if n not in inside and self._is_activation(n)]
        outputs = [
            node
            for node in nodes
            if any(user not in inside and user.target not in _CHECKS for user in node.users)
        ]
        # A result that nothing uses is still the layer's result.
        outputs = outputs or nodes[-1:]
        unneeded = inside.difference(outputs)

        def body(*_: Any) -> Any:
            self._run_nodes(nodes, depth)
            # Where an op such as `to` returned its input as it was, export has the input's later
            # readers read that op. They do not read this layer.
            given = {id(self._values[node]) for node in read if node not in inside}
            outputs[:] = [n for n in outputs if id(self._values[n]) not in given] or outputs
            results = tuple(self._values[node] for node in outputs)
            return results[0] if len(results) == 1 else results

        self._next_body = body
        results = module(*(self._values[node] for node in inputs))
        self._values.update(zip(outputs, [results] if len(outputs) == 1 else results, strict=True))
        for node in unneeded:
            self._values.pop(node, None)

    def _is_activation(self, node: fx.Node) -> bool:
        spec = self._program.placeholders.get(node)
        is_weight = spec is not None and spec.kind != InputKind.USER_INPUT
        leaves = tree_leaves(self._values[node])
        return not is_weight and any(isinstance(leaf, Tensor) for leaf in leaves)

    def _run_op(self, node: fx.Node, depth: int) -> Any:
        args, kwargs = self._resolve(node.args), self._resolve(node.kwargs)
        if node.target is wrap_with_set_grad_enabled:
            with torch.set_grad_enabled(args[0]):
                return self._run_graph(args[1], depth, *args[2:])
        if node.target is wrap_with_autocast:
            with torch.autocast(self._device.type, *args[1:4]):
                return self._run_graph(args[4], depth, *args[5:])
        at_line = FunctionType(
            _apply.__code__.replace(co_filename=LINE_FILE, co_firstlineno=self._lines[node]), {}
        )
        if node.target is _higher_order.cond:
            branch = args[1] if at_line(bool, args[:1], {}) else args[2]
            return self._run_graph(branch, depth, *args[3])
        if node.target is _aten.sym_size.int:
            return args[0].shape[args[1]]
        return at_line(node.target, args, kwargs)

    def _resolve(self, arguments: Any) -> Any:
        def value_of(argument: Any) -> Any:
            if isinstance(argument, fx.Node):
                return self._values[argument]
            return self._device if isinstance(argument, torch.device) else argument

        return map_aggregate(arguments, value_of)


def _signature(program: Program, positional: int, keywords: list[str]) -> inspect.Signature:
    """The names of the original arguments, by which inputs are labelled."""
    saved = getattr(program.signature, "forward_arg_names", None) or []
    names = [name for name in saved if name not in keywords][:positional]
    names += [f"args_{position}" for position in range(len(names), positional)]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in (*names, *keywords)])


def _last_uses(program: Program) -> dict[fx.Node, list[fx.Node]]:
    """Return, for each op, the values that nothing needs after it."""
    last: dict[fx.Node, fx.Node] = {}
    for node in program.nodes:
        if node.target not in _CHECKS:
            last |= dict.fromkeys((node, *node.all_input_nodes), node)
    found: dict[fx.Node, list[fx.Node]] = {}
    for value, node in last.items():
        if all(user.op != "output" for user in value.users):
            found.setdefault(node, []).append(value)
    return found


# On one line, so that the call is on its code's first line.
_apply = lambda function, args, kwargs: function(*args, **kwargs)  # noqa: E731
