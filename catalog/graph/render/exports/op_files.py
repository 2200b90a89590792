"""The JSON files that hold every op: a list of layer calls, and the one for Model Explorer."""

import json
from collections.abc import Mapping
from typing import Any

from catalog.graph.analysis import items
from catalog.graph.analysis.flow import Flow, Unit
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.items import blind_ops
from catalog.graph.figures import op_figures
from catalog.graph.formatting import blind_spot_text, printable, shape_text
from catalog.graph.render.exports.units import Grouping, path_of, visits

_WEIGHTS = ("parameter", "buffer")


def write_layers(structure: GraphIndex, grouping: Grouping) -> str:
    """List each layer call and each functional op, with its tensors by name."""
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
            tensor.name: {
                "shape": tensor.shape,
                "symbolic_shape": structure.symbolic_shape(tensor.name),
                "dtype": tensor.dtype,
                "role": tensor.role,
            }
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


_WARNING = {"backgroundColor": "#fef3c7", "borderColor": "#d97706"}


def write_model_explorer(structure: GraphIndex) -> str:
    """Write every op in the namespace of its module, for Google's Model Explorer."""
    document = structure.document
    inputs = [tensor for tensor in document.tensors if tensor.role == "input"]
    # For each tensor, the node and the port that give it.
    ports = {tensor.name: (f"input {tensor.name}", 0) for tensor in inputs}
    for index, op in enumerate(document.ops):
        ports.update({name: (str(index), port) for port, name in enumerate(op.outputs)})

    def incoming(names: list[str]) -> list[dict[str, str]]:
        return [
            {
                "sourceNodeId": ports[name][0],
                "sourceNodeOutputId": str(ports[name][1]),
                "targetNodeInputId": str(place),
            }
            for place, name in enumerate(names)
            if name in ports
        ]

    nodes: list[dict[str, Any]] = [
        {
            "id": ports[tensor.name][0],
            "label": printable(tensor.label or tensor.name),
            "namespace": "",
            "outputsMetadata": _outputs(structure, [tensor.name]),
        }
        for tensor in inputs
    ]
    spots = blind_ops(structure)
    for index, op in enumerate(document.ops):
        spot = spots.get(index)
        warning = {"blind spot": blind_spot_text(spot)} if spot else {}
        nodes.append(
            {
                "id": str(index),
                "label": printable(op.name),
                "namespace": _namespace(structure, op.via or op.module),
                "attrs": _attributes({**warning, **_details(index, structure)}),
                "incomingEdges": incoming(op.used),
                "outputsMetadata": _outputs(structure, op.outputs),
                **({"style": _WARNING} if spot else {}),
            }
        )
    if returned := list(dict.fromkeys(document.output_reads or document.outputs)):
        edges = incoming(returned)
        nodes.append({"id": "output", "label": "output", "namespace": "", "incomingEdges": edges})

    groups = {
        _namespace(structure, name): _texts(
            {"type": module.type, "params": module.params, **module.settings}
        )
        for name, module in structure.modules.items()
    }
    for number, spot in enumerate(document.blind_spots, 1):
        groups[""][f"blind spot {number}"] = blind_spot_text(spot)
    name = printable(document.modules[0].type)
    graph = {"id": name, "nodes": nodes, "groupNodeAttributes": groups}
    return json.dumps({"label": name, "graphs": [graph]}) + "\n"


def _namespace(structure: GraphIndex, name: str) -> str:
    # A slash separates levels there, so one inside a name becomes the look-alike U+2215.
    levels = map(structure.own_name, structure.names_along(name)[1:])
    return "/".join(printable(level).replace("/", "\u2215") for level in levels)


def _details(index: int, structure: GraphIndex) -> dict[str, Any]:
    op, calls = structure.document.ops[index], structure.calls
    weights = [n for n in op.used if structure.tensors[n].role in ("parameter", "buffer")]
    figures = op_figures(op, structure.tensors)
    return {
        "module": op.module,
        "call": calls.calls[stack[-1]].name if (stack := calls.stacks[index]) else None,
        "source": op.source,
        **{name: "unknown" if value is None else value for name, value in figures.items()},
        "aten": ", ".join(op.aten),
        **{name: structure.tensors[name].shape for name in weights},
        **{f"argument {key}": value for key, value in op.arguments.items()},
    }


def _outputs(structure: GraphIndex, names: list[str]) -> list[dict[str, Any]]:
    return [
        {
            "id": str(port),
            "attrs": _attributes(
                {
                    "tensor_name": t.name,
                    "shape": t.shape,
                    "symbolic_shape": shape_text(structure.symbolic_shape(t.name)),
                    "dtype": t.dtype,
                }
            ),
        }
        for port, t in enumerate(structure.tensors[name] for name in names)
    ]


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items()}


def _attributes(values: Mapping[str, Any]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in _texts(values).items()]
