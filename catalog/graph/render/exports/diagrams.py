"""Graphviz DOT and Mermaid, with containers as nested boxes."""

import re

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import (
    blind_spot_text,
    counted,
    module_name,
    printable,
    symbolic_text,
)
from catalog.graph.render.exports.units import Grouping, Node, UnitGraph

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
    level = 1
    for event, name in graph.nested():
        level -= event == "close"
        if event == "open":
            cluster = _dot_id(f"cluster_{name}")
            line = f"subgraph {cluster} {{ label={_dot_label([_title(structure, name)])};"
        elif event == "node":
            node = graph.nodes[name]
            style = f", {warning}" if node.blind_spots else ""
            line = f"{_dot_id(name)} [label={_dot_label(_caption(node))}{style}];"
        else:
            line = "}"
        lines.append("  " * level + line)
        level += event == "open"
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
    level = 1
    for event, name in graph.nested():
        level -= event == "close"
        if event == "open":
            line = f"subgraph g{len(lines)}[{mermaid_label([_title(structure, name)])}]"
        elif event == "node":
            node = graph.nodes[name]
            style = ":::blind" if node.blind_spots else ""
            line = f"{ids[name]}({mermaid_label(_caption(node))}){style}"
        else:
            line = "end"
        lines.append("  " * level + line)
        level += event == "open"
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
