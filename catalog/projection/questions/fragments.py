"""Pieces that the queries share.

Each lookup names its index. Neo4j's statistics cover all graphs at once, or none when it has just
been set up, and must not talk it into a scan.
"""

GRAPH = "MATCH (g:Graph {id: $graph}) USING INDEX SEEK g:Graph(id)"
# Ends the RETURN of every query: no answer goes without the graph's blind spots.
ABOUT_GRAPH = "g.blind_spots AS blind_spots"

MODULE_FIELDS = (
    ".path, .type, .is_layer, .calls, .params, .trainable_params, .flops,\n"
    "      .uncounted_ops, .output_bytes, .source"
)
TENSOR_FIELDS = ".name, .shape, .dtype, .role, .label"
PAGE = "SKIP $skip LIMIT $limit"


def module_named(variable: str, path: str, graph: str = "$graph") -> str:
    return (
        f"MATCH ({variable}:Module {{graph: {graph}, path: {path}}}) "
        f"USING INDEX SEEK {variable}:Module(graph, path)"
    )


def module_numbered(variable: str, index: str, graph: str = "$graph") -> str:
    return (
        f"MATCH ({variable}:Module {{graph: {graph}, index: {index}}}) "
        f"USING INDEX SEEK {variable}:Module(graph, index)"
    )


def each_module(variable: str) -> str:
    return f"MATCH ({variable}:Module {{graph: $graph}}) USING INDEX SEEK {variable}:Module(graph)"
