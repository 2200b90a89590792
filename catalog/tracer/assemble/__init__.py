"""Turns a finished session into a graph: orders, numbers and names all that it recorded."""

import sys
from typing import Any, NamedTuple

from catalog.graph import document as doc
from catalog.graph.format.validation import validate_limits
from catalog.graph.graph import Graph
from catalog.tracer._torch import DisableTorchFunction
from catalog.tracer.assemble.backward import backward_graph
from catalog.tracer.assemble.blind_spots import find_blind_spots
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.ops import (
    add_totals,
    describe_op,
    mark_sizes_read,
    mark_volatile,
    ordered_calls,
    ordered_ops,
    settle_reads,
)
from catalog.tracer.assemble.tensors import TensorTable, named_outputs
from catalog.tracer.restore.modules import own_class
from catalog.tracer.roots import Holder
from catalog.tracer.session import Session


class Declared(NamedTuple):
    """What the user said of the model. Dimensions are by the label of their input."""

    batch_dims: dict[str, list[int]] | None = None
    length_dims: dict[str, list[int]] | None = None
    causal: bool | None = None


def assemble(session: Session, declared: Declared) -> Graph:
    """Return the session's graph, and use up its records."""
    with DisableTorchFunction():
        graph = _assemble(session, declared)
    session.free_records()
    return graph


def _assemble(session: Session, declared: Declared) -> Graph:
    state = session.state
    records, calls = ordered_ops(session.recorders()), ordered_calls(session.recorders())
    tree = ModuleTree(session.model, session.before)
    call_tree = CallTree(state.outermost, calls, tree)
    tensors = TensorTable(session, tree, records)

    results = [output.value for output in session.outputs]
    sources = [source for output in session.outputs for source in output.sources]
    settle_reads(records, calls, call_tree, results + sources)
    mark_sizes_read(state.candidates, state.dynamic_sizes)
    ops = [describe_op(record, call_tree, tensors) for record in records]
    for value, size in state.dynamic_sizes.items():
        tensors.get(value).dynamic_dims = sorted(size.dims)
    mark_volatile(records, ops, session.before)
    add_totals(ops, tree)

    for tensor in map(tensors.get, results):
        if tensor.role == "activation":
            tensor.role = "output"
    output_reads = tensors.sorted_names(set(sources))
    outputs = [
        doc.Output(name, tensors.get(output.value).name, tensors.sorted_names(set(output.sources)))
        for name, output in named_outputs(session.outputs, state.only_watches).items()
    ]
    backward = backward_graph(session, records, tree, tensors)
    blind_spots, unregistered = find_blind_spots(session, records, tree, call_tree, tensors)

    def by_tensor(dims: dict[str, list[int]] | None) -> dict[str, list[int]] | None:
        return dims and {tensors.get(session.labelled[k]).name: v for k, v in dims.items()}

    document = doc.Document(
        format=doc.FORMAT,
        version=doc.VERSION,
        mode="train" if session.model.training else "eval",
        modules=list(tree.entries.values()),
        tensors=list(tensors.by_value.values()),
        ops=ops,
        outputs=list(dict.fromkeys(tensors.names(results))),
        output_reads=output_reads,
        blind_spots=blind_spots,
        backward=backward,
        calls=call_tree.records(tensors),
        named_outputs=outputs,
        unregistered=unregistered,
        batch_dims=by_tensor(declared.batch_dims),
        length_dims=by_tensor(declared.length_dims),
        causal=declared.causal,
    )
    validate_limits(document)
    kept = {t.name: value.kept for value, t in tensors.by_value.items() if value.kept is not None}
    graph = Graph(document, kept)
    graph.traced_with = traced_with(session, tree)
    return graph


def traced_with(session: Session, tree: ModuleTree) -> dict[str, Any]:
    """Return the device of the weights, and the version of each package that defines a module."""
    tensors = [weight.tensor for weight in tree.weights.values()]
    tensors = tensors or [tensor for tensor, _ in session.state.values.external.values()]
    device = "meta" if session.is_weightless else str(tensors[0].device) if tensors else "cpu"
    kinds: set[Any] = set(map(type, session.state.modules.values()))
    classes = [own_class(kind) for kind in kinds if not issubclass(kind, Holder)]
    packages = {"torch"} | {kind.__module__.partition(".")[0] for kind in classes}
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    return {
        "device": device,
        "libraries": {name: str(versions[name]) for name in sorted(packages) if versions[name]},
    }
