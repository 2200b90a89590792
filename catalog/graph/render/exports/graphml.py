"""GraphML with containers as nested graphs, which networkx's own writer cannot make."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from catalog.graph.analysis import items
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.items import blind_spot_counts
from catalog.graph.figures import TOTALS
from catalog.graph.formatting import blind_spot_text, module_name, printable, shape_text
from catalog.graph.render.exports.units import Grouping, UnitGraph

_KEYS = {
    "string": ("label", "path", "parent", "type", "source", "shape", "symbolic_shape"),
    "long": ("params", "trainable_params", *TOTALS, "calls", "blind_spots"),
}


def write_graphml(structure: GraphIndex, grouping: Grouping) -> str:
    units = UnitGraph(structure, grouping)
    spots = blind_spot_counts(structure)
    root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for kind, names in _KEYS.items():
        for name in names:
            _declare(root, name, kind, "node")
    _declare(root, "notes", "string", "graph")
    top = SubElement(root, "graph", edgedefault="directed")
    notes = "; ".join(map(blind_spot_text, structure.document.blind_spots))
    if notes:
        SubElement(top, "data", key="notes").text = printable(notes)

    graphs, opened = [top], set()
    for event, name in units.nested():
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
