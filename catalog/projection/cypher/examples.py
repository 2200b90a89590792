"""Queries to start from. docs/cypher.md shows the same ones, and the tests run them."""

from textwrap import dedent
from typing import Any

from catalog.protocol.search import Display, Example


def _example(title: str, query: str, display: Display = "table", **parameters: Any) -> Example:
    return Example(
        title=title,
        query=dedent(query).strip(),
        parameters=parameters,
        needs_model="$graph" in query,
        display=display,
    )


EXAMPLES = [
    _example(
        "What feeds a layer",
        """
        MATCH (f:Module)-[:FEEDS]->(:Module {graph: $graph, path: $layer})
        RETURN f.path AS feeder, f.type AS type
        """,
        layer="layer2.1.bn1",
    ),
    _example(
        "The first layers, as a graph",
        """
        MATCH edge = (source:Module {graph: $graph})-[:FEEDS]->(:Module)
        RETURN edge ORDER BY source.index LIMIT 25
        """,
        "graph",
    ),
    _example(
        "Every op upstream of a layer",
        """
        MATCH (:Module {graph: $graph, path: $layer})<-[:IN_MODULE]-(:Op)<-[:FEEDS*]-(op)
        WITH DISTINCT op
        RETURN op.index AS index, op.name AS op, op.module AS module ORDER BY index
        """,
        layer="layer1.0.conv2",
    ),
    _example(
        "FLOPs by layer type",
        """
        MATCH (m:Module {graph: $graph, is_layer: true})
        RETURN m.type AS type, sum(m.flops) AS flops ORDER BY flops DESC
        """,
        "chart",
    ),
    _example(
        "Ops outside every layer, and their source lines",
        """
        MATCH (op:Op {graph: $graph})-[:IN_MODULE]->(:Module {is_layer: false})
        RETURN op.name AS op, op.source AS source, count(*) AS times ORDER BY times DESC
        """,
    ),
    _example(
        "The largest activations",
        """
        MATCH (op:Op {graph: $graph})-[:PRODUCES]->(t:Tensor)
        RETURN op.module AS module, op.name AS op, t.shape AS shape, op.output_bytes AS bytes
        ORDER BY bytes DESC LIMIT 10
        """,
    ),
    _example(
        "Layers that are called more than once",
        """
        MATCH (m:Module {graph: $graph, is_layer: true}) WHERE m.calls > 1
        RETURN m.path AS layer, m.calls AS calls ORDER BY m.index
        """,
    ),
    _example(
        "Parameters that get no gradient",
        """
        MATCH (m:Module)-[owns:OWNS]->(t:Tensor {graph: $graph, gradient: 'unreached'})
        RETURN m.path AS module, owns.name AS parameter, t.shape AS shape ORDER BY t.index
        """,
    ),
    _example(
        "Weights that modules share",
        """
        MATCH (m:Module)-[:OWNS]->(t:Tensor {graph: $graph, role: 'parameter'})
        WITH t, collect(m.path) AS owners WHERE size(owners) > 1
        RETURN t.name AS weight, owners
        """,
    ),
    _example(
        "The backward nodes of a layer",
        """
        MATCH (node:GradOp)-[:GRAD_OF]->(:Op)-[:IN_MODULE]->(:Module {graph: $graph, path: $layer})
        RETURN node.name AS node, [(node)-[:GRAD_FEEDS]->(t:Tensor) | t.name] AS parameters
        """,
        layer="layer2.1.bn1",
    ),
    _example(
        "Models with a given kernel size",
        """
        MATCH (model:Model)-[:LATEST]->(:Version)-[:HAS_GRAPH]->(g:Graph)
        MATCH (m:Module {graph: g.id, type: 'Conv2d', cfg_kernel_size: $size})
        RETURN model.name AS model, collect(m.path) AS layers ORDER BY model
        """,
        size=[7, 7],
    ),
    _example(
        "Parameters by team",
        """
        MATCH (m:Model)-[:LATEST]->(:Version)-[:HAS_GRAPH]->(g:Graph)
        RETURN coalesce(m.team, 'no team') AS team, sum(g.params) AS params ORDER BY params DESC
        """,
        "chart",
    ),
    _example(
        "Versions with the same structure",
        """
        MATCH (m:Model)-[:HAS_VERSION]->(v:Version)-[:HAS_GRAPH]->(g:Graph)
        WITH g.fingerprint AS fingerprint, collect(m.name + ':' + v.number) AS versions
        WHERE size(versions) > 1
        RETURN versions
        """,
    ),
]
