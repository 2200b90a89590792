"""A document's records as they appear in answers."""

from collections import Counter
from typing import Any, cast

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import (
    BlindSpotItem,
    Listing,
    ModuleItem,
    OpItem,
    OutputItem,
    RelatedItem,
    Shape,
    SymbolicShape,
    TensorItem,
    UnitItem,
)
from catalog.graph.document import BlindSpot, Document, Module, Tensor
from catalog.graph.figures import TOTALS, op_figures


def blind_spot_items(document: Document) -> list[BlindSpotItem]:
    return [
        {"kind": spot.kind, "module": spot.module, "source": spot.source, "detail": spot.detail}
        for spot in document.blind_spots
    ]


def listing(document: Document) -> Listing:
    """Return what every list has besides its items. In memory there is one page and no query."""
    return {"next": None, "blind_spots": blind_spot_items(document), "cypher": None}


def module_item(index: GraphIndex, module: Module) -> ModuleItem:
    return cast(ModuleItem, _module_fields(module, index.module_totals[module.path]))


def unit_item(index: GraphIndex, unit: str | int, calls: list[int]) -> UnitItem:
    """Describe a module by its path or a call by its position, with the calls that count."""
    if isinstance(unit, str):
        module = index.modules[unit]
        fields = _module_fields(module, index.module_totals[module.path])
    else:
        call = index.calls.calls[unit]
        module = call.module
        fields = _module_fields(module, index.call_totals[unit]) | {"path": call.name, "calls": 1}
    counted = [index.calls.calls[position] for position in calls]
    fields |= {
        "module": module.path,
        "call_names": [call.name for call in counted],
        "call_ops": [[call.first_op, call.last_op] for call in counted],
    }
    return cast(UnitItem, fields)


def related_item(
    index: GraphIndex, unit: str | int, calls: list[int], through: list[str]
) -> RelatedItem:
    return cast(RelatedItem, {**unit_item(index, unit, calls), "through": through})


def port_item(name: str) -> UnitItem:
    """Describe an input or an output at the end of a path."""
    fields = _module_fields(Module(name, name.partition(":")[0]), dict.fromkeys(TOTALS, 0))
    return cast(UnitItem, fields | {"module": None, "call_names": [], "call_ops": []})


def tensor_item(tensor: Tensor) -> TensorItem:
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype,
        "role": tensor.role,
        "label": tensor.label,
    }


def result_shapes(index: GraphIndex, module: Module) -> tuple[Shape | None, SymbolicShape | None]:
    """Return the shape of a module's first result: in the example, and in symbols."""
    if (tensor := index.module_result(module)) is None:
        return None, None
    return list(index.tensors[tensor].shape), list(index.symbolic_shape(tensor))


def input_items(document: Document) -> list[TensorItem]:
    return [tensor_item(tensor) for tensor in document.tensors if tensor.role == "input"]


def output_items(index: GraphIndex) -> list[OutputItem]:
    ports = index.ports.values()
    return [{"name": p.name, "tensor": p.tensor} for p in ports if p.kind == "output" and p.tensor]


def steering_items(index: GraphIndex) -> list[TensorItem] | None:
    steering = index.steering_inputs
    return None if steering is None else [tensor_item(tensor) for tensor in steering]


def op_item(index: GraphIndex, position: int) -> OpItem:
    op, stack = index.document.ops[position], index.calls.stacks[position]
    fields = {
        "index": position,
        "name": op.name,
        "module": op.module,
        "call": op.call,
        "call_name": index.calls.calls[stack[-1]].name if stack else None,
        "inputs": list(op.inputs),
        "outputs": list(op.outputs),
        "shapes": [list(index.tensors[name].shape) for name in op.outputs],
        "symbolic_shapes": [list(index.symbolic_shape(name)) for name in op.outputs],
        "arguments": dict(op.arguments),
        "all_arguments": None if op.all_arguments is None else dict(op.all_arguments),
        "aten": list(op.aten),
        **op_figures(op, index.tensors),
        "source": op.source,
    }
    return cast(OpItem, fields)


def _module_fields(module: Module, totals: dict[str, int]) -> dict[str, Any]:
    return {
        "path": module.path,
        "type": module.type,
        "is_layer": module.is_layer,
        "calls": module.calls,
        "params": module.params,
        "trainable_params": module.trainable_params,
        **totals,
        "source": module.source,
    }


def blind_spot_counts(structure: GraphIndex) -> Counter[str]:
    """Count the blind spots in each module, its descendants included."""
    spots = structure.document.blind_spots
    return Counter(path for spot in spots for path in structure.scope(spot.module))


def blind_ops(structure: GraphIndex) -> dict[int, BlindSpot]:
    """Return the ops to mark. A spot records its line, and a line may run several ops."""
    document = structure.document
    on_line: dict[tuple[str, str | None], list[int]] = {
        (spot.module, spot.source): [] for spot in document.blind_spots
    }
    for index, op in enumerate(document.ops if on_line else ()):
        on_line.get((op.module, op.source), []).append(index)
    marked = {}
    for spot in document.blind_spots:
        indexes = on_line[spot.module, spot.source]
        named = [index for index in indexes if document.ops[index].name == spot.detail]
        marked.update(dict.fromkeys(named or indexes[-1:], spot))
    return marked
