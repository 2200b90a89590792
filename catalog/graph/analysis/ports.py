"""A model's inputs and outputs, under the names by which questions ask about them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from catalog.graph.document import Document, Output, Tensor


@dataclass
class Port:
    """`input:NAME` or `output:NAME`. A group, such as `input:batch`, holds all below it."""

    kind: Literal["input", "output"]
    name: str
    # The tensor itself, or None for a group.
    tensor: str | None = None
    # The tensors whose values it holds.
    values: list[str] = field(default_factory=list)


def find_ports(document: Document) -> dict[str, Port]:
    """Return each input, output and group of them, by its full name."""
    ports: dict[str, Port] = {}

    def add(kind: Literal["input", "output"], name: str, tensor: str, values: list[str]) -> None:
        for place in _prefixes(name):
            port = ports.setdefault(f"{kind}:{place}", Port(kind, place))
            port.values += values
        port.tensor = tensor

    for tensor in document.tensors:
        if tensor.role == "input":
            add("input", tensor.label or tensor.name, tensor.name, [tensor.name])
    for output in _outputs(document):
        add("output", output.name, output.tensor, output.reads)
    return ports


def steering_inputs(document: Document) -> list[Tensor] | None:
    """Return the inputs whose values went to Python and into no result. None is unknown."""
    if any(op.escapes is None for op in document.ops):
        return None
    layers = {module.path for module in document.modules if module.is_layer}
    escaped: set[str] = set()
    results = set(document.output_reads)
    for op in reversed(document.ops):
        if op.escapes or not escaped.isdisjoint(op.outputs):
            escaped.update(op.used)
        # Where nothing was returned, whatever a layer computes is a result.
        if not results.isdisjoint(op.outputs) or (not document.outputs and op.module in layers):
            results.update(op.used)
    steering = escaped - results
    return [t for t in document.tensors if t.role == "input" and t.name in steering]


def _outputs(document: Document) -> list[Output]:
    """Number the outputs of a version 1 document, unless it is unclear what each one holds."""
    if document.named_outputs is not None:
        return document.named_outputs
    if len(document.outputs) == 1:
        return [Output("0", document.outputs[0], document.output_reads)]
    if set(document.output_reads) != set(document.outputs):
        return []
    return [Output(str(place), name, [name]) for place, name in enumerate(document.outputs)]


def _prefixes(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[: end + 1]) for end in range(len(parts)))
