"""The public schema, as the dashboard's console and docs/cypher.md show it."""

from textwrap import dedent
from typing import Any

from catalog.projection.schema import LINKS, NODES
from catalog.protocol.search import Display, Example, Guide, LabelGuide, RelationshipGuide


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
        MATCH (f:Module)-[e:FEEDS]->(:Module {graph: $graph, path: $layer})
        RETURN f.path AS feeder, f.type AS type, e.through AS through ORDER BY f.first_op
        """,
        layer="layer2.1.bn1",
    ),
    _example(
        "What feeds a container",
        """
        MATCH (f:Module)-[:CONTAINER_FEEDS]->(:Module {graph: $graph, path: $block})
        RETURN f.path AS feeder
        """,
        block="layer2.1",
    ),
    _example(
        "Every call upstream of a call",
        """
        MATCH (:Call {graph: $graph, name: $call})<-[:FEEDS*]-(c)
        WITH DISTINCT c
        RETURN c.name AS call ORDER BY c.index
        """,
        call="layer1.0.relu#1",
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


_LABELS = {
    "Model": ("A name in the catalog", "name description tags owner team archived created_at"),
    "Version": (
        "One numbered version of a model",
        "model number status tags git_commit weights_uri parent mode inputs device created_at",
    ),
    "Profile": (
        "A version's memory and time on one kind of device, at its example's size",
        "model version device device_type autocast batch length inference_bytes training_bytes "
        "saved_bytes forward_seconds backward_seconds",
    ),
    "Graph": (
        "A traced run, shared by equal versions",
        "id fingerprint type mode params trainable_params flops layers ops has_backward findings "
        "errors held_invariants broken_invariants blind_spots left_out",
    ),
}
# Each has `graph`, and all the properties that the projection writes.
_GRAPH_LABELS = {
    "Module": "A named module, with totals that include its descendants",
    "Op": "One torch call",
    "Call": "One run of a module, with totals that include the calls that it made",
    "Port": "A model input or output, or a group of them",
    "Tensor": "One value",
    "GradOp": "One autograd node",
}
_RELATIONSHIPS = [
    ("Model", "HAS_VERSION", "Version", "Each of its versions"),
    ("Model", "LATEST", "Version", "The highest ready version"),
    ("Model", "CURRENT", "Version", "The highest ready version that is not archived"),
    ("Version", "DERIVED_FROM", "Version", "Its parent, while that exists"),
    ("Version", "HAS_GRAPH", "Graph", "Once the version is ready"),
    ("Version", "HAS_PROFILE", "Profile", "One for each kind of device"),
    ("Graph", "ROOT", "Module", "The module whose path is empty"),
    ("Module", "HAS_CHILD", "Module", "The module tree"),
    ("Module", "FEEDS", "Module", "Between layers: values flow this way"),
    ("Module", "GRAD_FEEDS", "Module", "Between layers: gradients flow this way"),
    ("Module", "CONTAINER_FEEDS", "Module", "Values, between a container and its neighbours"),
    ("Module", "CONTAINER_GRAD_FEEDS", "Module", "The same for gradients"),
    ("Call", "FEEDS", "Call", "Between calls of layers: values flow this way"),
    ("Call", "GRAD_FEEDS", "Call", "Between calls of layers: gradients flow this way"),
    ("Module", "OWNS", "Tensor", "A parameter or buffer, by its attribute's name"),
    ("Module", "HAS_CALL", "Call", "Each of its calls, through any of its names"),
    ("Port", "HOLDS", "Tensor", "Each tensor whose values are in it"),
    ("Op", "IN_MODULE", "Module", "The innermost module that was running"),
    ("Op", "FEEDS", "Op", "The second read what the first made"),
    ("Op", "PRODUCES", "Tensor", "Each result"),
    ("Tensor", "INPUT_TO", "Op", "Each argument, and each other tensor whose values it read"),
    ("GradOp", "GRAD_OF", "Op", "The op that made this node"),
    ("GradOp", "GRAD_FEEDS", "GradOp", "Gradients flow this way"),
    ("GradOp", "GRAD_FEEDS", "Tensor", "A parameter, or an input, that gets the gradient"),
]

GUIDE = Guide(
    labels=[
        LabelGuide(label=label, description=description, properties=properties.split())
        for label, (description, properties) in _LABELS.items()
    ]
    + [
        LabelGuide(label=label, description=description, properties=["graph", *NODES[label]])
        for label, description in _GRAPH_LABELS.items()
    ],
    relationships=[
        RelationshipGuide(
            start=start,
            type=kind,
            end=end,
            description=description,
            properties=list(LINKS.get((start, kind, end), ())),
        )
        for start, kind, end, description in _RELATIONSHIPS
    ],
    examples=EXAMPLES,
)
