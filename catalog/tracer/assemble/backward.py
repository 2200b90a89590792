"""The document's backward graph, and the parameters that it does not reach."""

from torch import Tensor

from catalog.graph import document as doc
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.records import OpRecord, OutputRecord, Value
from catalog.tracer.session import Session

# The name by which a model that computes its own loss returns it.
LOSS = "loss"


def backward_graph(
    session: Session, ops: list[OpRecord], tree: ModuleTree, tensors: TensorTable
) -> doc.Backward | None:
    autograd = session.state.autograd
    if autograd is None:
        return None
    index_of = {op: index for index, op in enumerate(ops)}

    def name_of(leaf: Tensor | Value) -> str:
        if isinstance(leaf, Value):
            return tensors.get(leaf).name
        weight = tree.weights.get(id(leaf))
        return weight.name if weight else tensors.get(session.state.values.initial(leaf)).name

    def read(starts: list[OutputRecord]) -> tuple[list[doc.GradOp], set[str]]:
        nodes = autograd.read([start.node for start in starts if start.node], index_of, name_of)
        reached = {name for node in nodes for name in node.leaves}
        return nodes, reached.union(tensors.names(start.value for start in starts))

    nodes, reached = read(session.state.losses or session.outputs)
    losses = [output for output in session.outputs if output.name == LOSS]
    is_judged_by_loss = bool(losses) and session.model.training and not session.state.losses
    if is_judged_by_loss:
        _, reached = read(losses)
    missed = [t.name for t in tensors.by_value.values() if t.trainable and t.name not in reached]
    hidden = set()
    if missed:
        hidden = {*tensors.sorted_names(_read_inside(autograd.custom_functions, ops))}
    return doc.Backward(
        nodes,
        unreached=[name for name in missed if name not in hidden],
        hidden=[name for name in missed if name in hidden],
        loss=LOSS if is_judged_by_loss else None,
    )


def _read_inside(custom_functions: set[OpRecord], ops: list[OpRecord]) -> set[Value]:
    """Return the values read inside custom functions, given the last op of each."""
    inside = set(custom_functions)
    read: set[Value] = set()
    for op in reversed(ops):
        if op in inside:
            read |= op.reads
            inside.update(v.op for v in op.reads if v.op and v.op.in_custom_function)
    return read
