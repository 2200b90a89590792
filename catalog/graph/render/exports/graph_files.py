"""`Graph.edges()` in other tools' formats: networkx, Graphviz DOT, Mermaid and GraphML."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from catalog.graph.analysis import items
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.items import blind_spot_counts
from catalog.graph.figures import TOTALS
from catalog.graph.formatting import (
    blind_spot_text,
    counted,
    module_name,
    printable,
    shape_text,
    symbolic_text,
)
from catalog.graph.render.exports.units import Grouping, Node, UnitGraph

if TYPE_CHECKING:
    import networkx


def to_networkx(structure: GraphIndex, grouping: Grouping) -> "networkx.DiGraph[str]":
    """Containers are not nodes: each node has its `parent`, and the graph the whole tree."""
    import networkx

    units = UnitGraph(structure, grouping)
    document = structure.document
    graph: networkx.DiGraph[str] = networkx.DiGraph(
        name=document.modules[0].type,
        modules={module.path: module.type for module in document.modules},
        blind_spots=items.blind_spot_items(document),
    )
    for name, node in units.nodes.items():
        graph.add_node(
            name,
            **node.item,
            parent=structure.parent(node.path) if node.path else None,
            settings=dict(node.module.settings),
            shape=None if node.shape is None else list(node.shape),
            symbolic_shape=None if node.symbolic_shape is None else list(node.symbolic_shape),
            blind_spots=node.blind_spots,
        )
    graph.add_edges_from(units.edges)
    return graph


def write_networkx(structure: GraphIndex, grouping: Grouping) -> str:
    import networkx

    data = networkx.node_link_data(to_networkx(structure, grouping), edges="edges")
    return json.dumps(data, indent=2) + "\n"


_WARNING_FILL, _WARNING_LINE = "#fef3c7", "#d97706"


def write_dot(structure: GraphIndex, grouping: Grouping) -> str:
    graph = UnitGraph(structure, grouping)
    warning = f'fillcolor="{_WARNING_FILL}", color="{_WARNING_LINE}"'
    lines = [
        f"digraph {_dot_id(structure.modules[''].type)} {{",
        '  graph [fontname="Helvetica", fontsize=11, labeljust=l, style=rounded, color="#94a3b8"];',
        '  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled",'
        ' fillcolor="#eef2ff", color="#6366f1"];',
        '  edge [color="#475569", arrowsize=0.7];',
    ]
    for event, name, level in graph.nested():
        if event == "open":
            cluster = _dot_id(f"cluster_{name}")
            line = f"subgraph {cluster} {{ label={_dot_label([_title(structure, name)])};"
        elif event == "node":
            node = graph.nodes[name]
            style = f", {warning}" if node.blind_spots else ""
            line = f"{_dot_id(name)} [label={_dot_label(_caption(node))}{style}];"
        else:
            line = "}"
        lines.append("  " * (level + 1) + line)
    lines += [f"  {_dot_id(source)} -> {_dot_id(target)};" for source, target in graph.edges]
    if notes := _notes(structure):
        # No module's path starts with a dot.
        lines.append(
            f'  ".notes" [shape=note, style=filled, {warning}, label={_dot_label(notes)}];'
        )
    return "\n".join([*lines, "}\n"])


def write_mermaid(structure: GraphIndex, grouping: Grouping) -> str:
    graph = UnitGraph(structure, grouping)
    ids = {path: f"n{number}" for number, path in enumerate(graph.nodes)}
    lines = ["flowchart TD"]
    for event, name, level in graph.nested():
        if event == "open":
            line = f"subgraph g{len(lines)}[{mermaid_label([_title(structure, name)])}]"
        elif event == "node":
            node = graph.nodes[name]
            style = ":::blind" if node.blind_spots else ""
            line = f"{ids[name]}({mermaid_label(_caption(node))}){style}"
        else:
            line = "end"
        lines.append("  " * (level + 1) + line)
    lines += [f"  {ids[source]} --> {ids[target]}" for source, target in graph.edges]
    if notes := _notes(structure):
        lines.append(f"  notes[{mermaid_label(notes)}]:::blind")
        lines.append(f"  classDef blind fill:{_WARNING_FILL},stroke:{_WARNING_LINE},color:#000")
    return "\n".join([*lines, ""])


def _title(structure: GraphIndex, name: str) -> str:
    return f"{structure.own_name(name)}: {structure.modules[name].type}"


def _caption(node: Node) -> list[str]:
    shape = symbolic_text(node.symbolic_shape, node.shape)
    lines = [module_name(node.name), f"{node.module.type} {shape}".strip()]
    return [*lines, counted(node.blind_spots, "blind spot")] if node.blind_spots else lines


def _notes(structure: GraphIndex) -> list[str]:
    return [blind_spot_text(spot) for spot in structure.document.blind_spots]


def _dot_id(name: str) -> str:
    return '"' + printable(name.replace("\\", "\\\\")).replace('"', '\\"') + '"'


def _dot_label(lines: list[str]) -> str:
    # Graphviz reads both backslash escapes and HTML entities in a label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


def mermaid_label(lines: list[str]) -> str:
    # Labels are read as Markdown and HTML, so all but the plainest characters become entities.
    unsafe = re.compile(r"[^\w .,()×/]|(?<![^\W_])_|_(?![^\W_])")
    escaped = (unsafe.sub(lambda match: f"#{ord(match[0])};", printable(line)) for line in lines)
    return '"' + "<br>".join(escaped) + '"'


_KEYS = {
    "string": ("label", "path", "parent", "type", "source", "shape", "symbolic_shape"),
    "long": ("params", "trainable_params", *TOTALS, "calls", "blind_spots"),
}


def write_graphml(structure: GraphIndex, grouping: Grouping) -> str:
    """Containers are nested graphs, which networkx's own writer cannot make."""
    units = UnitGraph(structure, grouping)
    spots = blind_spot_counts(structure)
    root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for kind, names in _KEYS.items():
        for name in names:
            _declare(root, name, kind, "node")
    _declare(root, "notes", "string", "graph")
    top = SubElement(root, "graph", edgedefault="directed")
    if notes := "; ".join(_notes(structure)):
        SubElement(top, "data", key="notes").text = printable(notes)

    graphs, opened = [top], set()
    for event, name, _ in units.nested():
        if event == "close":
            graphs.pop()
        elif name not in opened:
            node = SubElement(graphs[-1], "node", id=_id(name))
            unit = units.nodes.get(name)
            module = unit.module if unit else structure.modules[name]
            details = {
                **(unit.item if unit else items.module_item(structure, module)),
                "label": module_name(name),
                "parent": structure.parent(unit.path if unit else name),
                "shape": shape_text(unit.shape) if unit else None,
                "symbolic_shape": shape_text(unit.symbolic_shape) if unit else None,
                "blind_spots": unit.blind_spots if unit else spots[module.path],
            }
            _describe(node, details)
            if event == "open":
                # The mark by which yEd and networkx know to read what is inside.
                node.set("yfiles.foldertype", "group")
                graphs.append(SubElement(node, "graph", edgedefault="directed"))
                opened.add(name)
    for source, target in units.edges:
        SubElement(top, "edge", source=_id(source), target=_id(target))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _id(path: str) -> str:
    return printable(module_name(path).replace("\\", "\\\\"))


def _declare(root: Element, name: str, kind: str, owner: str) -> None:
    SubElement(root, "key", {"id": name, "for": owner, "attr.name": name, "attr.type": kind})


def _describe(node: Element, details: Mapping[str, object]) -> None:
    for names in _KEYS.values():
        for name in names:
            if details[name] not in (None, ""):
                SubElement(node, "data", key=name).text = printable(str(details[name]))
