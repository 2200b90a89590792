"""What a view is cut from: ops in order, each inside its modules, and the links between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from catalog.graph.analysis.blind_spots import blind_ops
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Shape, ViewChange
from catalog.graph.document import Module, Op, Tensor

# Beyond this many inputs or outputs, as with a cache, all but the first few are one node.
_MAX_ENDS = 6


class Box(NamedTuple):
    """A module under one of its names. `key` is that name, unless only a first version has it."""

    key: str
    module: Module
    change: ViewChange | None = None


@dataclass
class Step:
    id: str
    index: int
    op: Op
    shape: Shape | None
    # The modules around it, below the root.
    boxes: tuple[Box, ...]
    blind_spots: int = 0
    change: ViewChange | None = None
    # In a backward scene, its autograd nodes.
    grad_names: list[str] = field(default_factory=list)


class End(NamedTuple):
    """A model input or output, or `repeat` of them."""

    id: str
    kind: Literal["input", "output"]
    label: str
    tensor: Tensor
    repeat: int = 1


class Link(NamedTuple):
    source: str
    target: str
    shape: Shape | None


@dataclass
class Scene:
    structure: GraphIndex
    steps: list[Step]
    ends: list[End]
    links: list[Link]
    # In a comparison, the first version's links, between the same ids.
    former_links: list[Link] | None = None
    # In a comparison, the modules that hold a change with no op to show for it.
    changed_inside: set[str] = field(default_factory=set)
    is_backward: bool = False


def forward(structure: GraphIndex) -> Scene:
    document = structure.document
    ends, end_of = _ends(structure)
    makers = {name: op_id(index) for name, index in structure.producers.items()}
    makers.update(end_of["input"])

    def links_to(target: str, names: list[str]) -> Iterator[Link]:
        return (Link(makers[n], target, structure.tensors[n].shape) for n in names if n in makers)

    links = [link for i, op in enumerate(document.ops) for link in links_to(op_id(i), op.used)]
    for name, target in end_of["output"].items():
        links += links_to(target, [name])
    if document.outputs:
        # What was written into an output, piece by piece.
        pieces = [name for name in document.output_reads if name not in end_of["output"]]
        links += links_to(end_of["output"][document.outputs[0]], pieces)
    return Scene(structure, _steps(structure), ends, links)


def backward(structure: GraphIndex) -> Scene:
    """Link ops as autograd's nodes are linked, leaving out the ops that have none."""
    flow = Flow.backward(structure)
    assert structure.document.backward is not None
    nodes = structure.document.backward.ops
    steps = _steps(structure)
    ends, end_of = _ends(structure)
    links = []
    # For each node, the ids whose gradients it hands on: its op's, or those that reach it.
    givers: list[set[str]] = []
    for node, sources in zip(nodes, flow.sources, strict=True):
        arriving = set().union(*(givers[source] for source in sources))
        if node.op is not None:
            step = steps[node.op]
            step.grad_names.append(node.name)
            links += [Link(giver, step.id, step.shape) for giver in sorted(arriving - {step.id})]
            arriving = {step.id}
        givers.append(arriving)
        for name in end_of["input"].keys() & node.leaves:
            shape = structure.tensors[name].shape
            links += [Link(giver, end_of["input"][name], shape) for giver in sorted(arriving)]
    for name, source in end_of["output"].items():
        index = structure.producers.get(name)
        # A layer that hands back its input makes a tensor, and no autograd node.
        while index is not None and not steps[index].grad_names:
            op = steps[index].op
            is_passed_on = (
                op.name != "detach" and not op.output_bytes and structure.predecessors[index]
            )
            index = structure.predecessors[index][0] if is_passed_on else None
        if index is not None:
            links.append(Link(source, op_id(index), structure.tensors[name].shape))
    linked = {end for link in links for end in (link.source, link.target)}
    return Scene(
        structure,
        [step for step in steps if step.grad_names or step.blind_spots],
        [end for end in ends if end.id in linked],
        links,
        is_backward=True,
    )


def op_id(index: int) -> str:
    return f"op:{index}"


def _steps(structure: GraphIndex) -> list[Step]:
    chains: dict[str, tuple[Box, ...]] = {"": ()}

    def boxes(name: str) -> tuple[Box, ...]:
        if name not in chains:
            chains[name] = (*boxes(name.rpartition(".")[0]), Box(name, structure.modules[name]))
        return chains[name]

    steps = [
        Step(
            op_id(index),
            index,
            op,
            structure.tensors[op.outputs[0]].shape if op.outputs else None,
            boxes(op.via or op.module),
        )
        for index, op in enumerate(structure.document.ops)
    ]
    for index in blind_ops(structure):
        steps[index].blind_spots = 1
    return steps


def _ends(structure: GraphIndex) -> tuple[list[End], dict[str, dict[str, str]]]:
    """Return the nodes for inputs and outputs, and for each kind, each tensor's node."""
    document = structure.document
    tensors: dict[Literal["input", "output"], list[Tensor]] = {
        "input": [tensor for tensor in document.tensors if tensor.role == "input"],
        "output": [structure.tensors[name] for name in document.outputs],
    }
    ends: list[End] = []
    end_of: dict[str, dict[str, str]] = {"input": {}, "output": {}}
    for kind, listed in tensors.items():
        alone = len(listed) if len(listed) <= _MAX_ENDS else 3 if kind == "input" else 1
        for place, tensor in enumerate(listed):
            if place < alone:
                label = kind if len(listed) == 1 else f"{kind} {place}"
                label = tensor.label or label if kind == "input" else label
                ends.append(End(f"{kind}:{place}", kind, label, tensor))
            elif place == alone:
                rest = len(listed) - alone
                ends.append(End(f"{kind}:more", kind, f"{rest} more {kind}s", tensor, rest))
            end_of[kind][tensor.name] = ends[-1].id
    return ends, end_of
