"""A document's records as they appear in answers."""

from collections.abc import Mapping

from catalog.graph.answers import BlindSpotItem, Listing, ModuleItem, OpItem, TensorItem
from catalog.graph.document import Document, Module, Op, Tensor


def blind_spot_items(document: Document) -> list[BlindSpotItem]:
    return [
        {"kind": spot.kind, "module": spot.module, "source": spot.source, "detail": spot.detail}
        for spot in document.blind_spots
    ]


def listing(document: Document) -> Listing:
    """Return what every list has besides its items. In memory there is one page and no query."""
    return {"next": None, "blind_spots": blind_spot_items(document), "cypher": None}


def module_item(module: Module) -> ModuleItem:
    return {
        "path": module.path,
        "type": module.type,
        "is_layer": module.is_layer,
        "calls": module.calls,
        "params": module.params,
        "trainable_params": module.trainable_params,
        "flops": module.flops,
        "uncounted_ops": module.uncounted_ops,
        "output_bytes": module.output_bytes,
        "source": module.source,
    }


def tensor_item(tensor: Tensor) -> TensorItem:
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype,
        "role": tensor.role,
        "label": tensor.label,
    }


def input_items(document: Document) -> list[TensorItem]:
    return [tensor_item(tensor) for tensor in document.tensors if tensor.role == "input"]


def op_item(index: int, op: Op, tensors: Mapping[str, Tensor]) -> OpItem:
    return {
        "index": index,
        "name": op.name,
        "module": op.module,
        "call": op.call,
        "inputs": list(op.inputs),
        "outputs": list(op.outputs),
        "shapes": [list(tensors[name].shape) for name in op.outputs],
        "arguments": dict(op.arguments),
        "aten": list(op.aten),
        "flops": op.flops,
        "output_bytes": op.output_bytes,
        "source": op.source,
    }
