"""A graph as a file for another tool. Each writer is loaded on first use."""

from importlib import import_module
from typing import NamedTuple

from catalog.errors import InvalidInput, unknown
from catalog.graph.analysis.index import GraphIndex, Types, check_choice, check_units, type_list
from catalog.graph.answers import By
from catalog.graph.format import codec
from catalog.graph.render.exports.units import Grouping


class Format(NamedTuple):
    media_type: str
    suffix: str
    # `module:function` in this package.
    writer: str
    # Whether `depth`, `types` and `by` choose its nodes. The others hold every op and its call.
    has_units: bool = True
    # Whether it holds `Graph.edges()`, which can grow with the square of the units.
    has_edges: bool = False


FORMATS = {
    "json": Format("application/json", ".json", ":_document", has_units=False),
    "layers": Format("application/json", ".layers.json", "layers:write"),
    "networkx": Format("application/json", ".networkx.json", "networks:write", has_edges=True),
    "graphml": Format("application/graphml+xml", ".graphml", "graphml:write", has_edges=True),
    "dot": Format("text/vnd.graphviz", ".dot", "diagrams:write_dot", has_edges=True),
    "mermaid": Format("text/plain", ".mmd", "diagrams:write_mermaid", has_edges=True),
    "model-explorer": Format(
        "application/json", ".explorer.json", "model_explorer:write", has_units=False
    ),
    "text": Format("text/plain", ".txt", "text:write"),
    "svg": Format("image/svg+xml", ".svg", "svg:write"),
    "html": Format("text/html", ".html", "html:write", has_units=False),
}


def format_of(file_name: str) -> str:
    """Return the format that a file's name stands for."""
    fitting = [name for name, each in FORMATS.items() if file_name.lower().endswith(each.suffix)]
    return max(fitting, key=lambda name: len(FORMATS[name].suffix), default="json")


def export(
    structure: GraphIndex, name: str, depth: int | None, types: Types | None, by: By = "module"
) -> str:
    check_choice("format", name, list(FORMATS))
    chosen, grouping = FORMATS[name], Grouping(depth, type_list(types), by)
    check_units(*grouping)
    if not chosen.has_units and (depth is not None or types is not None):
        raise InvalidInput(f"The {name} format holds every op. Leave out depth and types.")
    if grouping.types and all(unit is None for unit in structure.units(None, grouping.types)):
        ran = {module.type for module in structure.document.modules if module.calls}
        names = (kind if isinstance(kind, str) else kind.__name__ for kind in grouping.types)
        raise unknown("running layer of the type", ", ".join(names), sorted(ran))
    module, _, function = chosen.writer.partition(":")
    writer = getattr(import_module(f".{module}", __name__), function)
    text: str = writer(structure, grouping) if chosen.has_units else writer(structure)
    return text


def _document(structure: GraphIndex) -> str:
    return codec.encode(structure.document).decode()
