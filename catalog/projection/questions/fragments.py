"""Pieces that the queries share.

Each lookup names its index. Neo4j's statistics cover all graphs at once, or none when it has just
been set up, and must not talk it into a scan.
"""

from catalog.graph.figures import TOTALS
from catalog.projection.schema import LAYOUT

GRAPH = "MATCH (g:Graph {id: $graph}) USING INDEX SEEK g:Graph(id)"
# A graph whose nodes an earlier release made gives no row, and is answered from its document.
CURRENT_GRAPH = f"{GRAPH}\nWHERE g.layout = {LAYOUT}"
# Ends the RETURN of every query: no answer goes without the graph's blind spots.
ABOUT_GRAPH = "g.blind_spots AS blind_spots"

CLASS_FIELDS = ".type, .is_layer, .params, .trainable_params, .source"
MODULE_FIELDS = f".path, .calls, {CLASS_FIELDS},\n      {', '.join(f'.{n}' for n in TOTALS)}"
TENSOR_FIELDS = ".name, .shape, .dtype, .role, .label"
PAGE = "SKIP $skip LIMIT $limit"


def module_named(variable: str, path: str, graph: str = "$graph") -> str:
    return (
        f"MATCH ({variable}:Module {{graph: {graph}, path: {path}}}) "
        f"USING INDEX SEEK {variable}:Module(graph, path)"
    )


def numbered(label: str, variable: str, index: str, graph: str = "$graph") -> str:
    return (
        f"MATCH ({variable}:{label} {{graph: {graph}, index: {index}}}) "
        f"USING INDEX SEEK {variable}:{label}(graph, index)"
    )


def each(label: str, variable: str, graph: str = "$graph") -> str:
    return (
        f"MATCH ({variable}:{label} {{graph: {graph}}}) USING INDEX SEEK {variable}:{label}(graph)"
    )
