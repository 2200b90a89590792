"""Turns a finished session into a graph: orders, numbers and names all that it recorded."""

from typing import NamedTuple

from catalog.graph import document as doc
from catalog.graph.format.validation import validate
from catalog.graph.graph import Graph
from catalog.tracer._torch import DisableTorchFunction
from catalog.tracer.assemble import blind_spots as spots
from catalog.tracer.assemble.backward import backward_graph
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.environment import traced_with
from catalog.tracer.assemble.lineage import Lineage
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.ops import add_totals, describe_op, settle_reads
from catalog.tracer.assemble.ordering import ordered_calls, ordered_ops
from catalog.tracer.assemble.outputs import named_outputs
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.assemble.unwatched import sort_unwatched
from catalog.tracer.assemble.volatile import mark_sizes_read, mark_volatile
from catalog.tracer.session import Session


class Declared(NamedTuple):
    """What the user said of the model. Dimensions are by the label of their input."""

    batch_dims: dict[str, list[int]] | None = None
    length_dims: dict[str, list[int]] | None = None
    causal: bool | None = None


def assemble(session: Session, declared: Declared) -> Graph:
    with DisableTorchFunction():
        return _assemble(session, declared)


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

    lineage = Lineage(records, call_tree, tensors)
    copies, unregistered = sort_unwatched(session, tree, call_tree, lineage)
    candidates = state.candidates + copies
    if state.ran_elsewhere:
        candidates += spots.reads_from_other_threads(records, tensors)
    blind_spots = [
        *spots.unseen_modules(session, tree, call_tree),
        *spots.blind_spots(candidates, records, call_tree, lineage),
    ]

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
        blind_spots=spots.in_order(blind_spots),
        backward=backward,
        calls=call_tree.records(tensors),
        named_outputs=outputs,
        unregistered=unregistered,
        batch_dims=by_tensor(declared.batch_dims),
        length_dims=by_tensor(declared.length_dims),
        causal=declared.causal,
    )
    validate(document)
    kept = {t.name: value.kept for value, t in tensors.by_value.items() if value.kept is not None}
    graph = Graph(document, kept)
    graph.traced_with = traced_with(session, tree)
    return graph
