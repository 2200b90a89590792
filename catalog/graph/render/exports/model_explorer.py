"""The JSON that Google's Model Explorer opens: every op, in the namespace of its module."""

import json
from collections.abc import Mapping
from typing import Any

from catalog.graph.analysis.blind_spots import blind_ops
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Tensor
from catalog.graph.figures import op_figures
from catalog.graph.formatting import blind_spot_text, printable

_WARNING = {"backgroundColor": "#fef3c7", "borderColor": "#d97706"}


def write(structure: GraphIndex) -> str:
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
            "outputsMetadata": _outputs([tensor]),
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
                "outputsMetadata": _outputs([structure.tensors[name] for name in op.outputs]),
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


def _outputs(tensors: list[Tensor]) -> list[dict[str, Any]]:
    return [
        {
            "id": str(port),
            "attrs": _attributes({"tensor_name": t.name, "shape": t.shape, "dtype": t.dtype}),
        }
        for port, t in enumerate(tensors)
    ]


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items()}


def _attributes(values: Mapping[str, Any]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in _texts(values).items()]
