"""The graph that views are taken from: ops in order, each inside its calls, and their edges."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from catalog.graph.analysis.blind_spots import blind_ops
from catalog.graph.analysis.carry import nearest_units
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Shape, ViewChange
from catalog.graph.document import Op, Output, Tensor
from catalog.graph.formatting import some
from catalog.graph.render.view.frames import Frame, op_frames


@dataclass(eq=False)
class DiagramOp:
    id: str
    index: int
    op: Op
    # The module calls around it, outermost first and without the root.
    frames: tuple[Frame, ...]
    # For each tensor that it made: its shape, and the index of the last op that reads it.
    results: list[tuple[Shape, int]]
    blind_spots: int = 0
    change: ViewChange | None = None
    # In a backward diagram, its autograd nodes.
    grad_names: list[str] = field(default_factory=list)

    @property
    def shape(self) -> Shape | None:
        return self.results[0][0] if self.results else None


class Port(NamedTuple):
    """A model input or output."""

    id: str
    kind: Literal["input", "output"]
    label: str
    # What a question calls it, where the graph records that.
    name: str | None
    tensor: Tensor
    change: ViewChange | None = None


class Edge(NamedTuple):
    source: str
    target: str
    shape: Shape | None


@dataclass
class DiagramGraph:
    index: GraphIndex
    ops: list[DiagramOp]
    ports: list[Port]
    edges: list[Edge]
    is_backward: bool = False
    # The rest is for a comparison. These are the first version's edges, between the same ids.
    former_edges: list[Edge] | None = None
    # The ops and ports at which the diff lists a change of edges.
    rewired: set[str] = field(default_factory=set)
    # The modules that hold a change with no op to show for it.
    changed_inside: set[str] = field(default_factory=set)
    # The second version's path for each module that both have.
    counterparts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def op_id(index: int) -> str:
    return f"op:{index}"


def forward(index: GraphIndex) -> DiagramGraph:
    inputs, outputs = _input_ports(index), _output_ports(index)
    producers = {name: op_id(at) for name, at in index.producers.items()}
    producers.update({port.tensor.name: port.id for port in inputs})

    def edges_to(target: str, names: list[str]) -> Iterator[Edge]:
        return (Edge(producers[n], target, index.tensors[n].shape) for n in names if n in producers)

    ops = index.document.ops
    edges = [edge for at, op in enumerate(ops) for edge in edges_to(op_id(at), op.used)]
    for port, output in zip(outputs, _outputs(index), strict=True):
        edges += edges_to(port.id, [output.tensor, *output.reads])
    return DiagramGraph(index, _ops(index), [*inputs, *outputs], edges, notes=_merged_calls(index))


def backward(index: GraphIndex) -> DiagramGraph:
    """Link ops as autograd's nodes are linked."""
    flow, nodes = Flow.backward(index), index.backward().ops
    ops, inputs, outputs = _ops(index), _input_ports(index), _output_ports(index)
    edges = []
    owners = [None if node.op is None else op_id(node.op) for node in nodes]
    for at, arriving in nearest_units(flow.sources, owners):
        node, givers = nodes[at], sorted(arriving)
        if node.op is not None:
            op = ops[node.op]
            op.grad_names.append(node.name)
            edges += [Edge(giver, op.id, op.shape) for giver in givers if giver != op.id]
            givers = [op.id]
        for port in inputs:
            if port.tensor.name in node.leaves:
                edges += [Edge(giver, port.id, port.tensor.shape) for giver in givers]
    for port in outputs:
        if (last := _differentiated_producer(index, ops, port.tensor.name)) is not None:
            edges.append(Edge(port.id, op_id(last), port.tensor.shape))
    linked = {end for edge in edges for end in (edge.source, edge.target)}
    ports = [port for port in (*inputs, *outputs) if port.id in linked]
    note = (
        "What no gradient passes through is not drawn. "
        "Shapes, FLOPs and activations are the forward pass's."
    )
    if not any(op.grad_names for op in ops):
        note = "No output of this run has a gradient."
    return DiagramGraph(
        index, ops, ports, edges, is_backward=True, notes=[note, *_merged_calls(index)]
    )


def _merged_calls(index: GraphIndex) -> list[str]:
    """Version 1 does not say where one call of a container ends and the next begins."""
    modules = index.document.modules[1:] if index.document.calls is None else []
    repeated = [module.path for module in modules if module.calls > 1 and not module.is_layer]
    if not repeated:
        return []
    return [f"Calls of {some(repeated)} may share a box. A new trace tells them apart."]


def _differentiated_producer(index: GraphIndex, ops: list[DiagramOp], tensor: str) -> int | None:
    """A layer that hands back its input makes a tensor and no autograd node, so look past it."""
    at = index.producers.get(tensor)
    while at is not None and not ops[at].grad_names:
        op = ops[at].op
        is_passed_on = op.name != "detach" and not op.output_bytes and index.predecessors[at]
        at = index.predecessors[at][0] if is_passed_on else None
    return at


def _ops(index: GraphIndex) -> list[DiagramOp]:
    document = index.document
    last_read = {name: at for at, op in enumerate(document.ops) for name in op.used}
    last_read.update(dict.fromkeys((*document.outputs, *document.output_reads), len(document.ops)))
    blind = blind_ops(index)
    return [
        DiagramOp(
            op_id(at),
            at,
            op,
            frames,
            [(index.tensors[name].shape, last_read.get(name, at)) for name in op.outputs],
            int(at in blind),
        )
        for at, (op, frames) in enumerate(zip(document.ops, op_frames(index), strict=True))
    ]


def _input_ports(index: GraphIndex) -> list[Port]:
    tensors = [tensor for tensor in index.document.tensors if tensor.role == "input"]
    return [
        Port(
            f"input:{place}",
            "input",
            tensor.label or ("input" if len(tensors) == 1 else f"input {place}"),
            tensor.label and f"input:{tensor.label}",
            tensor,
        )
        for place, tensor in enumerate(tensors)
    ]


def _outputs(index: GraphIndex) -> list[Output]:
    document = index.document
    if document.named_outputs is not None:
        return document.named_outputs
    # Version 1 does not say which output each piece was written into.
    pieces = [name for name in document.output_reads if name not in document.outputs]
    return [
        Output(str(place), name, [] if place else pieces)
        for place, name in enumerate(document.outputs)
    ]


def _output_ports(index: GraphIndex) -> list[Port]:
    outputs = _outputs(index)
    is_named = index.document.named_outputs is not None

    def label(name: str) -> str:
        if not name[:1].isdecimal():
            return name
        return "output" if len(outputs) == 1 else f"output {name}"

    return [
        Port(
            f"output:{place}",
            "output",
            label(output.name),
            f"output:{output.name}" if is_named else None,
            index.tensors[output.tensor],
        )
        for place, output in enumerate(outputs)
    ]
