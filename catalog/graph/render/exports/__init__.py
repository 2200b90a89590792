"""A graph as a file for another tool. Each writer is loaded on first use."""

from importlib import import_module
from typing import NamedTuple

from catalog.errors import InvalidInput, unknown
from catalog.graph.analysis.index import GraphIndex, Types
from catalog.graph.format import codec
from catalog.graph.render.exports.units import settled


class Format(NamedTuple):
    media_type: str
    suffix: str
    # `module:function` in this package.
    writer: str
    # Whether `depth` and `types` choose its nodes. The others always hold every op.
    has_units: bool = True


FORMATS = {
    "json": Format("application/json", ".json", ":_document", has_units=False),
    "layers": Format("application/json", ".layers.json", "layers:write"),
    "networkx": Format("application/json", ".networkx.json", "networks:write"),
    "graphml": Format("application/graphml+xml", ".graphml", "graphml:write"),
    "dot": Format("text/vnd.graphviz", ".dot", "diagrams:write_dot"),
    "mermaid": Format("text/plain", ".mmd", "diagrams:write_mermaid"),
    "model-explorer": Format(
        "application/json", ".explorer.json", "model_explorer:write", has_units=False
    ),
    "text": Format("text/plain", ".txt", "text:write"),
    "svg": Format("image/svg+xml", ".svg", "svg:write"),
}


def format_of(file_name: str) -> str:
    """Return the format that a file's name stands for."""
    fitting = [name for name, each in FORMATS.items() if file_name.lower().endswith(each.suffix)]
    return max(fitting, key=lambda name: len(FORMATS[name].suffix), default="json")


def export(structure: GraphIndex, name: str, depth: int | None, types: Types | None) -> str:
    if name not in FORMATS:
        raise InvalidInput(f"There is no format {name!r}. Use one of: {', '.join(FORMATS)}.")
    chosen = FORMATS[name]
    if not chosen.has_units and (depth is not None or types is not None):
        raise InvalidInput(f"The {name} format holds every op. Leave out depth and types.")
    types = settled(types)
    if types and not any(unit is not None for unit in structure.units(depth, types)):
        ran = {module.type for module in structure.document.modules if module.calls}
        names = (kind if isinstance(kind, str) else kind.__name__ for kind in types)
        raise unknown("running layer of the type", ", ".join(names), sorted(ran))
    module, _, function = chosen.writer.partition(":")
    writer = getattr(import_module(f".{module}", __name__), function)
    text: str = writer(structure, depth, types) if chosen.has_units else writer(structure)
    return text


def _document(structure: GraphIndex) -> str:
    return codec.encode(structure.document).decode()
