"""Turns a graph into the rows of its nodes and relationships."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.items import blind_spot_items, steering_items
from catalog.graph.analysis.summary import SUMMARY_VERSION, summarize
from catalog.graph.document import Backward
from catalog.graph.figures import op_figures
from catalog.graph.format.validation import MAX_NAME_LENGTH
from catalog.graph.graph import Graph
from catalog.projection.schema import BACKWARD, FORWARD, LAYOUT, LINKS, NODES, Link, Pass
from catalog.projection.search.chains import class_names, op_names, summarize_links
from catalog.projection.search.settings import modules_by_term
from catalog.projection.values import SETTING_PREFIX, json_text, setting_property, stored_shape

Row = Sequence[Any]


class Rows:
    """`nodes` follow `schema.NODES`. A row of `links` starts with the positions of its ends."""

    def __init__(self, graph: Graph) -> None:
        self._structure = structure = graph.structure
        self._document = document = graph.document
        self._modules = {module.path: index for index, module in enumerate(document.modules)}
        self._tensors = {tensor.name: index for index, tensor in enumerate(document.tensors)}
        self._layers = structure.units()
        self._scopes = [[self._modules[path] for path in scope] for scope in structure.scopes]
        self._open_properties: list[dict[str, Any]] = [
            {SETTING_PREFIX + key: setting_property(value) for key, value in m.settings.items()}
            for m in document.modules
        ]

        self.nodes: dict[str, list[Row]] = {label: [] for label in NODES}
        self.links: dict[Link, list[Row]] = {link: [] for link in LINKS}
        self._add_ops()
        self._add_tensors()
        self._add_calls()
        self._add_ports()
        edges = self._add_flow(Flow.forward(structure), FORWARD)
        if document.backward is not None:
            self._add_backward(document.backward)
        self._add_modules()
        self.nodes["Usage"] = list(self._usage())

        summary, findings, root = summarize(document), graph.findings(), document.modules[0]
        self.nodes["Summary"] = [
            (
                *(SUMMARY_VERSION, summary.vector),
                *(*summarize_links(structure, edges), json_text(findings)),
            )
        ]
        self.graph = {
            "layout": LAYOUT,
            "fingerprint": graph.fingerprint,
            "type": root.type,
            "mode": document.mode,
            "params": root.params,
            "trainable_params": root.trainable_params,
            "flops": root.flops,
            "layers": sum(module.is_layer for module in document.modules),
            "ops": len(document.ops),
            "has_backward": document.backward is not None,
            "findings": len(findings["items"]),
            "blind_spots": json_text(blind_spot_items(document)),
            "steering_inputs": json_text(steering_items(structure)),
            "unknown": structure.unknowns(),
        }

    def whole(self) -> dict[str, Any]:
        """Return the `$batch` of `statements.WHOLE`."""
        return {**self.nodes, "links": list(self.links.values()), "properties": self.graph}

    def __len__(self) -> int:
        return sum(map(len, (*self.nodes.values(), *self.links.values())))

    def _place(self, op: int | None) -> tuple[list[int], int | None, Sequence[int]]:
        """Return the `scope`, `layer` and `stack` of a node that belongs to a forward op."""
        if op is None:
            return [], None, []
        layer, stack = self._layers[op], self._structure.calls.stacks[op]
        return self._scopes[op], None if layer is None else self._modules[layer], stack

    def _add_ops(self) -> None:
        ops, tensors = self._document.ops, self._structure.tensors
        self.nodes["Op"] = [
            (
                *(index, op.name, op.module, op.call, op.aten, op.source, json_text(op.arguments)),
                None if op.all_arguments is None else json_text(op.all_arguments),
                *(*op_figures(op, tensors).values(), *self._place(index)),
            )
            for index, op in enumerate(ops)
        ]
        self.links["Op", "IN_MODULE", "Module"] = [
            (index, self._modules[op.module]) for index, op in enumerate(ops)
        ]

    def _add_tensors(self) -> None:
        document, tensors = self._document, self._tensors
        gradients = _gradients(document.backward)
        self.nodes["Tensor"] = [
            (
                *(index, t.name, stored_shape(t.shape), t.dtype, t.role, t.label),
                *(t.trainable if t.role == "parameter" else None, gradients.get(t.name)),
            )
            for index, t in enumerate(document.tensors)
        ]
        taken, made = self.links["Tensor", "INPUT_TO", "Op"], self.links["Op", "PRODUCES", "Tensor"]
        for index, op in enumerate(document.ops):
            used = dict.fromkeys(op.used)
            taken += [(tensors[t], index, at, t in used) for at, t in enumerate(op.inputs)]
            if op.reads is not None:
                handed = set(op.inputs)
                taken += [(tensors[t], index, None, True) for t in used if t not in handed]
            made += [(index, tensors[t], at) for at, t in enumerate(op.outputs)]

    def _add_backward(self, backward: Backward) -> None:
        nodes = list(enumerate(backward.ops))
        self.nodes["GradOp"] = [(index, node.name, *self._place(node.op)) for index, node in nodes]
        self.links["GradOp", "GRAD_OF", "Op"] = [
            (index, node.op) for index, node in nodes if node.op is not None
        ]
        self.links["GradOp", "GRAD_FEEDS", "Tensor"] = [
            (index, self._tensors[name])
            for index, node in nodes
            for name in dict.fromkeys(node.leaves)
        ]
        self._add_flow(Flow.backward(self._structure), BACKWARD)

    def _add_flow(self, flow: Flow, names: Pass) -> set[tuple[str, str]]:
        """Add the relationships of one pass, and return its layer edges."""
        label, modules, edges = names.label, self._modules, flow.edges()
        self.links[label, names.feeds, label] = [
            (source, target)
            for source, targets in enumerate(flow.targets)
            for target in dict.fromkeys(targets)
        ]
        self.links["Module", names.feeds, "Module"] = [
            (modules[source], modules[target]) for source, target in sorted(edges)
        ]
        # The nodes next to the ports where this pass starts, and where it ends.
        first: set[int] = set()
        last: set[int] = set()
        for index, port in enumerate(self._structure.ports.values()):
            nodes = flow.nodes_at(port)
            if flow.starts_at(port):
                self.links["Port", names.exits, label] += [(index, node) for node in nodes]
            else:
                self.links[label, names.enters, "Port"] += [(node, index) for node in nodes]
            (first if flow.starts_at(port) else last).update(nodes)
        self.links[label, names.enters, "Module"] = list(self._borders(flow, flow.sources, first))
        self.links["Module", names.exits, label] = [
            (module, node) for node, module in self._borders(flow, flow.targets, last)
        ]
        for path, sides in flow.loops().items():
            for side, nodes in zip(("source", "target"), sides, strict=True):
                self._open_properties[modules[path]] |= {
                    f"{names.loop}_{side}": min(nodes),
                    f"{names.loop}_{side}_calls": flow.calls_of(path, nodes),
                }
        return edges

    def _borders(
        self, flow: Flow, neighbours: Sequence[Sequence[int]], outermost: set[int]
    ) -> Iterator[tuple[int, int]]:
        """Pair each node with the modules around it that one of its neighbours is not in.

        A node with no neighbours, or in `outermost`, is on the border of all of them. A shared
        module counts as another one in each container and in each call, and a node is always on
        the border of its innermost module if a neighbour's is a different one.
        """
        calls = self._structure.calls
        scopes = [[] if op is None else self._scopes[op] for op in flow.ops]
        stacks = [() if op is None else calls.stacks[op] for op in flow.ops]
        called = [self._modules[call.module.path] for call in calls.calls]
        for node, (scope, stack, others) in enumerate(zip(scopes, stacks, neighbours, strict=True)):
            is_inner = others and node not in outermost
            modules, running = (len(scope), len(stack)) if is_inner else (0, 0)
            for other in others:
                if scopes[other] != scope:
                    modules = min(modules, len(scope) - 1, _common_length(scope, scopes[other]))
                if stacks[other] != stack:
                    running = min(running, _common_length(stack, stacks[other]))
            left = (*scope[modules:], *(called[call] for call in stack[running:]))
            yield from ((node, module) for module in dict.fromkeys(left))

    def _add_calls(self) -> None:
        structure, modules = self._structure, self._modules
        calls = list(enumerate(structure.calls.calls))
        self.nodes["Call"] = [
            (
                *(index, c.name, c.path, c.number, c.stack[-2] if c.stack[:-1] else None),
                *(structure.depth(c.path), c.first_op, c.last_op),
                *(*structure.call_totals[index].values(), c.module.is_layer),
                [modules[path] for path in structure.scope(c.path)],
            )
            for index, c in calls
        ]
        self.links["Module", "HAS_CALL", "Call"] = [(modules[c.module.path], i) for i, c in calls]

    def _add_ports(self) -> None:
        steering = self._structure.steering_inputs
        names = {tensor.name for tensor in steering or ()}
        for index, (name, port) in enumerate(self._structure.ports.items()):
            is_known = steering is not None and port.kind == "input"
            only_steers = names.issuperset(port.values) if is_known else None
            self.nodes["Port"].append((index, name, port.kind, port.name, port.tensor, only_steers))
            self.links["Port", "HOLDS", "Tensor"] += [
                (index, self._tensors[value]) for value in dict.fromkeys(port.values)
            ]

    def _add_modules(self) -> None:
        structure, modules = self._structure, self._document.modules
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for index, scope in enumerate(self._scopes):
            for module in scope:
                first.setdefault(module, index)
                last[module] = index
        self.nodes["Module"] = [
            (
                *(index, m.path, m.type, m.bases, m.aliases, structure.depth(m.path), m.is_layer),
                *(m.calls, m.params, m.trainable_params, *structure.module_totals[m.path].values()),
                *(m.source, json_text(m.settings), first.get(index), last.get(index)),
                self._open_properties[index],
            )
            for index, m in enumerate(modules)
        ]
        self.links["Module", "HAS_CHILD", "Module"] = [
            (self._modules[structure.parent(module.path)], index)
            for index, module in enumerate(modules)
            if module.path
        ]
        self.links["Module", "OWNS", "Tensor"] = [
            (index, self._tensors[tensor], name)
            for index, module in enumerate(modules)
            for name, tensor in module.owns.items()
        ]

    def _usage(self) -> Iterator[Row]:
        """List where each class, op and setting is used, so that a search need not look."""
        classes: dict[str, list[str]] = defaultdict(list)
        layers: dict[str, int] = defaultdict(int)
        for module in self._document.modules:
            layers[module.type] += module.is_layer
            for name in sorted(class_names(module)):
                classes[name].append(module.path)
        ops: dict[str, list[int]] = defaultdict(list)
        for index, op in enumerate(self._document.ops):
            for name in op_names(op.name).union(*map(op_names, op.aten)):
                ops[name].append(index)
        for name, paths in classes.items():
            if len(name) <= MAX_NAME_LENGTH:  # A base's name is not limited, and an index's key is.
                yield "type", name, len(paths), layers[name], paths
        for name, indexes in ops.items():
            yield "op", name, len(indexes), None, indexes
        for term, paths in modules_by_term(self._document.modules).items():
            yield "setting", term, len(paths), None, paths


def _gradients(backward: Backward | None) -> dict[str, str]:
    if backward is None:
        return {}
    reached = {name: "reached" for node in backward.ops for name in node.leaves}
    hidden = dict.fromkeys(backward.hidden, "hidden")
    return hidden | reached | dict.fromkeys(backward.unreached, "unreached")


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = 0
    for a, b in zip(first, second, strict=False):
        if a != b:
            break
        length += 1
    return length
