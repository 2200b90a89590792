"""The graph that views are taken from: ops in order, each inside its calls, and their edges."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, NamedTuple

from catalog.graph.analysis import ports
from catalog.graph.analysis.calls import Stack
from catalog.graph.analysis.flow import Flow, Unit, nearest_units
from catalog.graph.analysis.index import GraphIndex, reverse
from catalog.graph.analysis.items import blind_ops
from catalog.graph.answers import Shape, SymbolicShape, ViewChange
from catalog.graph.document import Module, Op, Output, Tensor
from catalog.graph.formatting import some


class Shapes(NamedTuple):
    """A tensor's sizes in the example, and in terms of `batch` and `length`."""

    example: Shape
    symbolic: SymbolicShape


def _shapes(index: GraphIndex, tensor: str) -> Shapes:
    return Shapes(index.tensors[tensor].shape, index.symbolic_shape(tensor))


class Result(NamedTuple):
    shape: Shapes
    # The index of the op that made it, or -1.
    made_by: int


class Frame(NamedTuple):
    """A module around an op. Ops of one call have the same first two fields."""

    # The name through which the module was reached.
    key: str
    # Which of its calls this is. None for a container that is not called, such as a list, and for
    # any container of a version 1 graph.
    call: int | None
    label: str
    module: Module
    # What a question calls this call, and the first tensor that it returned, where recorded.
    name: str | None = None
    result: Result | None = None
    change: ViewChange | None = None


def uncalled_frames(index: GraphIndex, name: str) -> tuple[Frame, ...]:
    """Return a frame for each module from below the root down to `name`, with no call."""
    if not name:
        return ()
    own = Frame(name, None, index.own_name(name), index.modules[name])
    return (*uncalled_frames(index, index.parent(name)), own)


def op_frames(index: GraphIndex) -> Iterator[tuple[Frame, ...]]:
    """Yield the frames of each op."""

    @cache
    def frames(name: str, number: int, stack: Stack) -> tuple[Frame, ...]:
        calls = [index.calls.calls[at] for at in stack]
        names = {call.path: call.name for call in calls}
        found = [f._replace(name=names.get(f.key)) for f in uncalled_frames(index, name)]
        if found and found[-1].module.is_layer:
            found[-1] = found[-1]._replace(call=number)
        running = {call.module.path: call.recorded for call in calls if call.recorded}
        for depth, frame in enumerate(found):
            if call := running.get(frame.module.path):
                result = _result(index, next(iter(call.outputs.values()), None))
                found[depth] = frame._replace(call=call.number, result=result)
        return tuple(found)

    ops = zip(index.document.ops, index.calls.stacks, strict=True)
    return (frames(op.via or op.module, op.call, stack) for op, stack in ops)


def _result(index: GraphIndex, tensor: str | None) -> Result | None:
    return Result(_shapes(index, tensor), index.producers.get(tensor, -1)) if tensor else None


@dataclass(eq=False)
class DiagramOp:
    id: str
    index: int
    op: Op
    # The module calls around it, outermost first and without the root.
    frames: tuple[Frame, ...]
    # For each tensor that it made: its shape, and the index of the last op that reads it.
    results: list[tuple[Shapes, int]]
    blind_spots: int = 0
    change: ViewChange | None = None
    # In a backward diagram, its autograd nodes.
    grad_names: list[str] = field(default_factory=list)

    @property
    def shape(self) -> Shapes | None:
        return self.results[0][0] if self.results else None


class Port(NamedTuple):
    """A model input or output."""

    id: str
    kind: Literal["input", "output"]
    label: str
    # What a question calls it, where the graph records that.
    name: str | None
    tensor: Tensor
    shape: Shapes
    change: ViewChange | None = None


class Edge(NamedTuple):
    source: str
    target: str
    shape: Shapes | None


@dataclass
class Routes:
    """A `Flow` with a node for each input and output too, in the order that values go."""

    flow: Flow
    # How many ports come before the flow's own nodes.
    offset: int
    # For each node: the id of its op or port, if it has one, and the nodes that feed it.
    ends: list[str | None]
    sources: list[list[int]]

    @cached_property
    def targets(self) -> list[list[int]]:
        return reverse(self.sources)

    def units(self, depth: int | None) -> list[Unit | None]:
        """Return the call at which a question by call stops in each node. A port is its own."""
        calls = self.flow.units(depth, by="call")
        return [*self.ends[: self.offset], *calls, *self.ends[self.offset + len(calls) :]]


@dataclass
class DiagramGraph:
    index: GraphIndex
    ops: list[DiagramOp]
    ports: list[Port]
    edges: list[Edge]
    routes: Routes
    is_backward: bool = False
    # The rest is for a comparison. These are the first version's edges, between the same ids.
    former_edges: list[Edge] = field(default_factory=list)
    # Those of `edges`, and those of `former_edges`, that are marked as changes.
    added_edges: list[Edge] = field(default_factory=list)
    removed_edges: list[Edge] = field(default_factory=list)
    # The modules that hold a change with no op to show for it.
    changed_inside: set[str] = field(default_factory=set)
    # The second version's path for each module that both have.
    counterparts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def op_id(index: int) -> str:
    return f"op:{index}"


def forward(index: GraphIndex) -> DiagramGraph:
    flow, nodes = Flow.forward(index), index.nodes
    inputs, outputs = _input_ports(index), _output_ports(index)
    given = {port.tensor.name: place for place, port in enumerate(inputs)}
    ends: list[str | None] = [port.id for port in inputs]
    ends += [*map(op_id, nodes.ops), *(port.id for port in outputs)]
    reads = [*nodes.reads, *([output.tensor, *output.reads] for output in _outputs(index))]
    sources: list[list[int]] = [[] for _ in inputs]
    edges = []
    for node, names in enumerate(reads):
        sources.append([])
        for name in names:
            makers = nodes.makers.get(name, [])
            # A node reads only some ranges of a tensor, and an output all of it.
            if len(makers) > 1 and node < len(nodes.ops):
                makers = sorted(set(makers).intersection(nodes.sources[node]))
            found = [given[name]] if name in given else [len(inputs) + at for at in makers]
            sources[-1] += found
            if found:
                pair = str(ends[found[0]]), str(ends[len(inputs) + node])
                edges.append(Edge(*pair, _shapes(index, name)))
    routes = Routes(flow, len(inputs), ends, sources)
    notes = _merged_calls(index)
    return DiagramGraph(index, _ops(index), [*inputs, *outputs], edges, routes, notes=notes)


def backward(index: GraphIndex) -> DiagramGraph:
    """Link ops as autograd's nodes are linked."""
    flow, ops = Flow.backward(index), _ops(index)
    inputs, outputs = _input_ports(index), _output_ports(index)
    for node in index.backward().ops:
        if node.op is not None:
            ops[node.op].grad_names.append(node.name)
    ends: list[str | None] = [port.id for port in outputs]
    ends += [*(None if op is None else op_id(op) for op in flow.ops), *(p.id for p in inputs)]

    def nodes_at(port: Port) -> list[int]:
        whole = ports.Port(port.kind, port.label, values=[port.tensor.name])
        return [len(outputs) + node for node in flow.nodes_at(whole)]

    sources: list[list[int]] = [[] for _ in outputs]
    sources += [[len(outputs) + source for source in some] for some in flow.sources]
    sources += map(nodes_at, inputs)
    for place, port in enumerate(outputs):
        for at in nodes_at(port):
            sources[at].append(place)
    shapes = {op.id: op.shape for op in ops} | {p.id: p.shape for p in (*inputs, *outputs)}
    starts = {port.id for port in outputs}
    edges = [
        Edge(giver, end, shapes[giver if giver in starts else end])
        for at, arriving in nearest_units(sources, ends)
        if (end := ends[at])
        for giver in sorted(arriving - {end})
    ]
    linked = {end for edge in edges for end in (edge.source, edge.target)}
    note = (
        "What no gradient passes through is not drawn. "
        "Shapes, FLOPs and activations are the forward pass's."
    )
    if not any(op.grad_names for op in ops):
        note = "No output of this run has a gradient."
    return DiagramGraph(
        index,
        ops,
        [port for port in (*inputs, *outputs) if port.id in linked],
        edges,
        Routes(flow, len(outputs), ends, sources),
        is_backward=True,
        notes=[note, *_merged_calls(index)],
    )


def _merged_calls(index: GraphIndex) -> list[str]:
    """Version 1 does not say where one call of a container ends and the next begins."""
    modules = index.document.modules[1:] if index.document.calls is None else []
    repeated = [module.path for module in modules if module.calls > 1 and not module.is_layer]
    if not repeated:
        return []
    return [f"Calls of {some(repeated)} may share a box. A new trace tells them apart."]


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
            [(_shapes(index, name), last_read.get(name, at)) for name in op.outputs],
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
            _shapes(index, tensor.name),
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
            _shapes(index, output.tensor),
        )
        for place, output in enumerate(outputs)
    ]
