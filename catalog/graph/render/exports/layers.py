"""JSON that lists each layer call and each functional op, with its tensors by name."""

import json
from typing import Any

from catalog.graph.analysis import items
from catalog.graph.analysis.flow import Flow, Unit
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.render.exports.units import Grouping, path_of, visits

_WEIGHTS = ("parameter", "buffer")


def write(structure: GraphIndex, grouping: Grouping) -> str:
    document = structure.document
    runs = visits(structure, structure.op_units(*grouping))
    # The tensors that are seen from outside the call that made them.
    shared = {*document.outputs, *document.output_reads}
    taken = [_taken(structure, indexes) for _, indexes in runs]
    shared.update(*taken)
    nodes = [
        _node(structure, unit, indexes, names, shared)
        for (unit, indexes), names in zip(runs, taken, strict=True)
    ]
    listed = shared.union(*(node["outputs"] for node in nodes))
    data = {
        "format": "torch-catalog-layers",
        "version": 1,
        "inputs": [item["name"] for item in items.input_items(document)],
        "outputs": document.outputs,
        "names": {name: port.tensor for name, port in structure.ports.items() if port.tensor},
        "nodes": nodes,
        "tensors": {
            tensor.name: {"shape": tensor.shape, "dtype": tensor.dtype, "role": tensor.role}
            for tensor in document.tensors
            if tensor.name in listed or tensor.role == "input"
        },
        "modules": [
            {"path": m.path, "type": m.type, "parent": structure.parent(m.path) if m.path else None}
            for m in document.modules
        ],
        "blind_spots": items.blind_spot_items(document),
    }
    return json.dumps(data, indent=2) + "\n"


def _taken(structure: GraphIndex, indexes: list[int]) -> list[str]:
    """Return the tensors from elsewhere whose values these ops read, in argument order."""
    ops = [structure.document.ops[index] for index in indexes]
    made = {name for op in ops for name in op.outputs}
    return list(dict.fromkeys(name for op in ops for name in op.used if name not in made))


def _node(
    structure: GraphIndex, unit: Unit | None, indexes: list[int], taken: list[str], shared: set[str]
) -> dict[str, Any]:
    ops = [structure.document.ops[index] for index in indexes]
    node: dict[str, Any]
    if unit is None:
        node = {"kind": "op", "name": ops[0].name, "module": ops[0].module}
        outputs = ops[0].outputs
    else:
        name, path = Flow.forward(structure).name(unit), path_of(structure, unit)
        kind, parent = structure.modules[path].type, structure.parent(path)
        node = {"kind": "layer", "name": name, "type": kind, "module": parent}
        made = [name for op in ops for name in op.outputs]
        outputs = [name for name in made if name in shared] or ops[-1].outputs
    return {
        **node,
        "inputs": [name for name in taken if structure.tensors[name].role not in _WEIGHTS],
        "outputs": outputs,
        "weights": [name for name in taken if structure.tensors[name].role in _WEIGHTS],
    }
