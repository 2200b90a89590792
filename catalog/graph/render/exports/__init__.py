"""A graph as a file for another tool."""

from collections.abc import Callable
from typing import NamedTuple

from catalog.errors import InvalidInput, unknown
from catalog.graph.analysis.index import GraphIndex, Types, check_choice, check_units, type_list
from catalog.graph.answers import By
from catalog.graph.format import codec
from catalog.graph.render.exports import graph_files, op_files
from catalog.graph.render.exports.units import Grouping


class Format(NamedTuple):
    media_type: str
    suffix: str
    # A writer takes a Grouping too if `depth`, `types` and `by` choose its nodes. The others hold
    # every op and its call.
    write: Callable[..., str]
    has_units: bool = True
    # Whether it holds `Graph.edges()`, which can grow with the square of the units.
    has_edges: bool = False


def _document(structure: GraphIndex) -> str:
    return codec.encode(structure.document).decode()


# The drawings read settings, which take longer to import than other formats take to write.
def _text(structure: GraphIndex, grouping: Grouping) -> str:
    from catalog.graph.render.exports.drawings import write_text

    return write_text(structure, grouping)


def _svg(structure: GraphIndex, grouping: Grouping) -> str:
    from catalog.graph.render.exports.drawings import write_svg

    return write_svg(structure, grouping)


def _html(structure: GraphIndex, title: str | None = None) -> str:
    from catalog.graph.render.exports.html import write

    return write(structure, title)


FORMATS = {
    "json": Format("application/json", ".json", _document, has_units=False),
    "layers": Format("application/json", ".layers.json", op_files.write_layers),
    "networkx": Format(
        "application/json", ".networkx.json", graph_files.write_networkx, has_edges=True
    ),
    "graphml": Format(
        "application/graphml+xml", ".graphml", graph_files.write_graphml, has_edges=True
    ),
    "dot": Format("text/vnd.graphviz", ".dot", graph_files.write_dot, has_edges=True),
    "mermaid": Format("text/plain", ".mmd", graph_files.write_mermaid, has_edges=True),
    "model-explorer": Format(
        "application/json", ".explorer.json", op_files.write_model_explorer, has_units=False
    ),
    "text": Format("text/plain", ".txt", _text),
    "svg": Format("image/svg+xml", ".svg", _svg),
    "html": Format("text/html", ".html", _html, has_units=False),
}


def format_of(file_name: str) -> str:
    """Return the format that a file's name stands for."""
    fitting = [name for name, each in FORMATS.items() if file_name.lower().endswith(each.suffix)]
    return max(fitting, key=lambda name: len(FORMATS[name].suffix), default="json")


def export(
    structure: GraphIndex,
    name: str,
    depth: int | None,
    types: Types | None,
    by: By = "module",
    title: str | None = None,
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
    if name == "html":
        return _html(structure, title)
    return chosen.write(structure, grouping) if chosen.has_units else chosen.write(structure)
