"""What an op does to its tensors. For version 1, views and writes are inferred."""

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Op

_FLOATS = ("float", "bfloat", "complex")


def writes(op: Op) -> dict[str, str]:
    """Map each output that was written in place to the earlier tensor in that memory."""
    if op.writes is not None:
        return op.writes
    in_place = op.name.endswith("_") or op.name in ("setitem", "set_data")
    return dict.fromkeys(op.outputs, op.inputs[0]) if in_place and op.inputs else {}


def views(op: Op) -> dict[str, str]:
    """Map each output that is a view to the tensor that it is a view of."""
    if op.views is not None:
        return op.views
    is_view = op.inputs and not op.output_bytes and not writes(op)
    return dict.fromkeys(op.outputs, op.inputs[0]) if is_view else {}


def computes(op: Op) -> bool:
    """Say whether an op makes new values, and not only views."""
    if op.views is None:
        return op.output_bytes > 0 or op.name.endswith("_")
    return any(name not in op.views for name in op.outputs)


def activation_ops(index: GraphIndex) -> set[int]:
    """Return the ops whose result is a float that depends on a parameter or a float input.

    The others make masks, positions and indexes.
    """
    tensors = index.tensors
    activations = {
        name
        for name, tensor in tensors.items()
        if tensor.role == "parameter"
        or (tensor.role == "input" and tensor.dtype.startswith(_FLOATS))
    }
    found = set()
    for position, op in enumerate(index.document.ops):
        made = [name for name in op.outputs if tensors[name].dtype.startswith(_FLOATS)]
        if made and not activations.isdisjoint(op.used):
            found.add(position)
            activations.update(made)
    return found
