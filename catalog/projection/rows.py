"""Turns a graph into the rows of its nodes and relationships."""

from collections.abc import Callable, Sequence
from typing import Any

from catalog.graph.analysis.flow import Flow, Unit
from catalog.graph.analysis.items import (
    blind_spot_items,
    input_items,
    output_items,
    result_shapes,
    steering_items,
)
from catalog.graph.analysis.summary import SUMMARY_VERSION, summarize
from catalog.graph.document import Backward
from catalog.graph.figures import op_figures
from catalog.graph.graph import Graph
from catalog.projection import edges
from catalog.projection.schema import (
    LAYOUT,
    LINKS,
    NODES,
    SETTING_PREFIX,
    Link,
    json_text,
    setting_property,
    stored_shapes,
)
from catalog.projection.search.chains import summarize_links
from catalog.projection.search.usage import list_usage

Row = Sequence[Any]


class Rows:
    """`nodes` follow `schema.NODES`. A row of `links` starts with the positions of its ends."""

    def __init__(self, graph: Graph) -> None:
        self._structure = structure = graph.structure
        self._document = document = graph.document
        self._modules = {module.path: index for index, module in enumerate(document.modules)}
        self._tensors = {tensor.name: index for index, tensor in enumerate(document.tensors)}
        self._scopes = [[self._modules[path] for path in scope] for scope in structure.scopes]
        # The model inputs that feed each module or call directly, and the outputs that it feeds.
        self._inputs: dict[Unit, list[str]] = {}
        self._outputs: dict[Unit, list[str]] = {}
        # The kinds of relationship that give exact answers, and those that are too many to write.
        self._readable: list[str] = []
        self._left_out: list[str] = []
        self.nodes: dict[str, list[Row]] = {label: [] for label in NODES}
        self.links: dict[Link, list[Row]] = {link: [] for link in LINKS}
        self._add_ops()
        self._add_tensors()
        self._add_ports()
        flow = Flow.forward(structure)
        self.links["Op", "FEEDS", "Op"] = [
            (source, op) for op, sources in enumerate(flow.op_sources) for source in sources
        ]
        layer_pairs = self._add_edges(flow)
        if document.backward is not None:
            self._add_backward(document.backward)
        self._add_calls()
        self._add_modules()
        self.nodes["Usage"] = [tuple(usage) for usage in list_usage(document)]
        vector, paths = summarize(document).vector, json_text(list(self._modules))
        links, containers = summarize_links(flow, layer_pairs)
        self.nodes["Summary"] = [(SUMMARY_VERSION, vector, paths, links, containers)]

        root = document.modules[0]
        about = {
            "inputs": input_items(document),
            "outputs": output_items(structure),
            "steering_inputs": steering_items(structure),
            "unknown": structure.unknowns(),
        }
        findings = graph.findings()["items"]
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
            "findings": len(findings),
            "errors": sum(finding["severity"] == "error" for finding in findings),
            "held_invariants": [name for name, held in graph.invariants.items() if held],
            "broken_invariants": [name for name, held in graph.invariants.items() if held is False],
            "blind_spots": json_text(blind_spot_items(document)),
            "left_out": self._left_out,
            # The rest is private, for `catalog.projection.stored`.
            "readable": self._readable,
            "overlapping": sorted(set(edges.overlapping_modules(flow))),
            "about": json_text(about),
        }

    def whole(self) -> dict[str, Any]:
        """Return the `$batch` of `statements.WHOLE`."""
        return {**self.nodes, "links": list(self.links.values()), "properties": self.graph}

    def __len__(self) -> int:
        return sum(map(len, (*self.nodes.values(), *self.links.values())))

    def _add_ops(self) -> None:
        ops, tensors = self._document.ops, self._structure.tensors
        stacks = self._structure.calls.stacks
        self.nodes["Op"] = [
            (
                *(index, op.name, op.module, op.call, op.aten, op.source, json_text(op.arguments)),
                None if op.all_arguments is None else json_text(op.all_arguments),
                *(*op_figures(op, tensors).values(), self._scopes[index], stacks[index]),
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
                *(index, t.name, *stored_shapes(t.shape, self._structure.symbolic_shape(t.name))),
                *(t.dtype, t.role, t.label),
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
        self.nodes["GradOp"] = [(index, node.name) for index, node in nodes]
        self.links["GradOp", "GRAD_OF", "Op"] = [
            (index, node.op) for index, node in nodes if node.op is not None
        ]
        self.links["GradOp", "GRAD_FEEDS", "Tensor"] = [
            (index, self._tensors[name])
            for index, node in nodes
            for name in dict.fromkeys(node.leaves)
        ]
        self.links["GradOp", "GRAD_FEEDS", "GradOp"] = [
            (index, target) for index, node in nodes for target in dict.fromkeys(node.feeds)
        ]
        self._add_edges(Flow.backward(self._structure))

    def _add_edges(self, flow: Flow) -> set[tuple[str, str]]:
        """Add what feeds what in one pass, and return the pairs of layers."""
        feeds = "GRAD_FEEDS" if flow.is_backward else "FEEDS"
        self._add_container_edges(flow, f"CONTAINER_{feeds}")
        self._add_call_edges(flow, feeds)
        link = "Module", feeds, "Module"
        if (found := edges.layer_edges(flow)) is None:
            # Users' queries rely on these, so they are written even so, without their properties.
            pairs = flow.edges()
            self.links[link] = [(self._modules[a], self._modules[b]) for a, b in sorted(pairs)]
            self._left_out.append(f"{feeds}.through")
            return pairs
        self.links[link] = [self._module_edge(pair, edge) for pair, edge in found.items()]
        self._note_ports(flow, flow.units(), self._is_layer)
        self._note_readable("layers", flow)
        return {(str(source), str(target)) for source, target in found}

    def _add_container_edges(self, flow: Flow, kind: str) -> None:
        """At each depth, link every container with its neighbours: containers, or layers."""
        structure, rows = self._structure, []
        depths = {structure.depth(m.path) for m in self._document.modules if not m.is_layer}
        for depth in sorted(depths):
            units = flow.units(depth)
            if (found := edges.find_edges(flow, units)) is None:
                self._left_out.append(kind)
                return
            rows += [
                self._module_edge((a, b), edge)
                for (a, b), edge in found.items()
                if a != b and not (self._is_layer(a) and self._is_layer(b))
            ]
            self._note_ports(flow, units, lambda unit: not self._is_layer(unit))
            # Where each of these modules is one call, their edges answer by call too.
            if units == [c if c is None else flow.name(c) for c in flow.units(depth, by="call")]:
                self._note_readable(f"calls at depth {depth}", flow)
        self.links["Module", kind, "Module"] = rows
        self._note_readable("containers", flow)

    def _add_call_edges(self, flow: Flow, kind: str) -> None:
        units = flow.units(by="call")
        if (found := edges.find_edges(flow, units)) is None:
            self._left_out.append(f"Call.{kind}")
            return
        self.links["Call", kind, "Call"] = [
            (a, b, edge.through()) for (a, b), edge in found.items() if a != b
        ]
        self._note_ports(flow, units, lambda _: True)
        if edges.calls_are_plain(flow, units, found):
            self._note_readable("calls", flow)
            if edges.calls_can_be_walked(flow, units, found):
                self._note_readable("walks", flow)

    def _module_edge(self, pair: tuple[Unit, Unit], edge: edges.Edge) -> Row:
        source, target = edge.route.source, edge.target
        ends = self._modules[str(pair[0])], self._modules[str(pair[1])]
        return *ends, edge.through(), source.step, target.step, source.calls(), target.calls()

    def _note_ports(
        self, flow: Flow, units: Sequence[Unit | None], is_wanted: Callable[[Unit], bool]
    ) -> None:
        inputs, outputs = edges.port_neighbours(flow, units)
        self._inputs |= {unit: names for unit, names in inputs.items() if is_wanted(unit)}
        self._outputs |= {unit: names for unit, names in outputs.items() if is_wanted(unit)}

    def _note_readable(self, kind: str, flow: Flow) -> None:
        self._readable.append(f"{kind} grad" if flow.is_backward else kind)

    def _is_layer(self, unit: Unit) -> bool:
        return self._structure.modules[str(unit)].is_layer

    def _add_calls(self) -> None:
        structure, modules = self._structure, self._modules
        calls = list(enumerate(structure.calls.calls))
        self.nodes["Call"] = [
            (
                *(index, c.name, c.path, c.number, c.stack[-2] if c.stack[:-1] else None),
                *(structure.depth(c.path), c.first_op, c.last_op),
                *structure.call_totals[index].values(),
                *(self._inputs.get(index), self._outputs.get(index)),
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
            self.nodes["Port"].append((index, name, port.kind, port.tensor, only_steers))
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
                *(self._inputs.get(m.path), self._outputs.get(m.path)),
                *stored_shapes(*result_shapes(structure, m)),
                {SETTING_PREFIX + key: setting_property(v) for key, v in m.settings.items()},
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


def _gradients(backward: Backward | None) -> dict[str, str]:
    if backward is None:
        return {}
    reached = {name: "reached" for node in backward.ops for name in node.leaves}
    hidden = dict.fromkeys(backward.hidden, "hidden")
    return hidden | reached | dict.fromkeys(backward.unreached, "unreached")
