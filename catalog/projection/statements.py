"""The Cypher that creates a graph's nodes and relationships, made from the schema.

Rows travel inside the map `$batch`, because Neo4j plans again for each size of a list parameter.
"""

from catalog.projection.schema import DRAFT, LINKS, NODES, OPEN_LABEL, Link

OWN_NODES = "MATCH (n:{label} {{graph: $graph}}) USING INDEX SEEK n:{label}(graph) "

_CREATE_GRAPH = """\
CREATE (g:Graph {id: $graph, graph: $graph, created_at: datetime()})-[:ROOT]->(root)
SET g += $batch.properties"""


def _create_node(label: str, visible_as: str) -> str:
    values = "".join(f", {name}: row[{at}]" for at, name in enumerate(NODES[label]))
    rest = " SET n += last(row)" if label == OPEN_LABEL else ""
    return f"CREATE (n:{visible_as} {{graph: $graph{values}}}){rest}"


def _create_link(link: Link) -> str:
    values = ", ".join(f"{name}: row[{at}]" for at, name in enumerate(LINKS[link], start=2))
    return f"CREATE (a)-[:{link[1]} {{{values}}}]->(b)"


# Each label's nodes are collected, so a relationship finds its ends by position, with no lookup.
WHOLE = "\n".join(
    [
        *(
            f"CALL () {{ UNWIND $batch.{label} AS row {_create_node(label, label)} "
            f"RETURN collect(n) AS {label} }}"
            for label in NODES
        ),
        *(
            f"CALL (*) {{ UNWIND $batch.links[{number}] AS row "
            f"WITH row, {link[0]}[row[0]] AS a, {link[2]}[row[1]] AS b {_create_link(link)} }}"
            for number, link in enumerate(LINKS)
        ),
        "WITH Module[0] AS root",
        _CREATE_GRAPH,
    ]
)

# A graph in several transactions goes by Neo4j's ids: numbers are quicker than element ids.
DRAFT_NODES = {
    label: f"UNWIND $batch.rows AS row {_create_node(label, DRAFT)} RETURN collect(id(n)) AS ids"
    for label in NODES
}
DRAFT_LINKS = {
    link: "UNWIND $batch.rows AS row MATCH (a) WHERE id(a) = row[0] "
    f"WITH row, a MATCH (b) WHERE id(b) = row[1] {_create_link(link)}"
    for link in LINKS
}
REVEAL = {
    label: f"UNWIND $batch.ids AS id MATCH (n) WHERE id(n) = id REMOVE n:{DRAFT} SET n:{label}"
    for label in NODES
}
HIDE = {
    label: f"UNWIND $batch.ids AS id MATCH (n) WHERE id(n) = id REMOVE n:{label} SET n:{DRAFT}"
    for label in NODES
}
FINISH = f"MATCH (root) WHERE id(root) = $batch.root\n{_CREATE_GRAPH}"
