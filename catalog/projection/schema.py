"""The nodes and relationships of one graph, declared once for writing and removal."""

from collections.abc import Mapping
from typing import Any

import msgspec

from catalog.graph.answers import Shape, SymbolicShape
from catalog.graph.figures import FIGURES, TOTALS

# The version of the code that makes projections: nodes, findings, summaries and fingerprints. It
# is stamped on each Graph node, and a graph with a lower one is rebuilt from its document.
LAYOUT = 3

# Each label's properties besides `graph`, in the order of a row's values.
NODES: dict[str, tuple[str, ...]] = {
    "Op": (
        *("index", "name", "module", "call", "aten", "source", "arguments", "all_arguments"),
        *(*(figure.name for figure in FIGURES), "scope", "stack"),
    ),
    "GradOp": ("index", "name"),
    "Tensor": (
        "index",
        "name",
        "shape",
        "symbolic_shape",
        "dtype",
        "role",
        "label",
        "trainable",
        "gradient",
    ),
    "Call": (
        *("index", "name", "path", "number", "parent", "depth", "first_op", "last_op", *TOTALS),
        *("inputs", "outputs"),
    ),
    "Port": ("index", "name", "kind", "tensor", "only_steers"),
    "Usage": ("kind", "name", "count", "places", "layers", "aten"),
    "Summary": ("version", "vector", "paths", "links", "containers"),
    "Module": (
        *("index", "path", "type", "bases", "aliases", "depth", "is_layer", "calls", "params"),
        *("trainable_params", *TOTALS, "source", "settings", "first_op", "last_op"),
        *("inputs", "outputs", "shape", "symbolic_shape"),
    ),
}
# A row of this label ends with a map of properties whose names vary.
OPEN_LABEL = "Module"

# A relationship's start label, type and end label.
Link = tuple[str, str, str]
_BETWEEN_MODULES = ("through", "source_step", "target_step", "source_calls", "target_calls")
# Each kind of relationship's properties, in the order of a row's values after its two ends.
LINKS: dict[Link, tuple[str, ...]] = {
    ("Module", "HAS_CHILD", "Module"): (),
    ("Module", "HAS_CALL", "Call"): (),
    ("Port", "HOLDS", "Tensor"): (),
    ("Module", "OWNS", "Tensor"): ("name",),
    ("Op", "IN_MODULE", "Module"): (),
    ("Op", "PRODUCES", "Tensor"): ("position",),
    ("Tensor", "INPUT_TO", "Op"): ("position", "used"),
    ("Op", "FEEDS", "Op"): (),
    ("GradOp", "GRAD_OF", "Op"): (),
    ("GradOp", "GRAD_FEEDS", "Tensor"): (),
    ("GradOp", "GRAD_FEEDS", "GradOp"): (),
    ("Module", "FEEDS", "Module"): _BETWEEN_MODULES,
    ("Module", "GRAD_FEEDS", "Module"): _BETWEEN_MODULES,
    ("Module", "CONTAINER_FEEDS", "Module"): _BETWEEN_MODULES,
    ("Module", "CONTAINER_GRAD_FEEDS", "Module"): _BETWEEN_MODULES,
    ("Call", "FEEDS", "Call"): ("through",),
    ("Call", "GRAD_FEEDS", "Call"): ("through",),
}

# The one label of a node that no one should see yet.
DRAFT = "Draft"

SETTING_PREFIX = "cfg_"
# Stands for a dimension with no one size: a stored list cannot hold null.
RAGGED = -1


def own_nodes(label: str) -> str:
    """Return the clause that binds `n` to each node of `$graph` that has a label."""
    match = f"MATCH (n:{label} {{graph: $graph}}) USING INDEX SEEK n:{label}"
    if label == "Usage":  # It is private, so it has only the index that a search needs.
        return f"{match}(graph, kind, name) WHERE n.kind IS NOT NULL AND n.name IS NOT NULL "
    return f"{match}(graph) "


def json_text(value: Any) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def setting_property(value: Any) -> Any:
    """A property holds only a scalar or a list of one kind, so anything else becomes JSON text."""
    if isinstance(value, list | tuple):
        kinds = {type(item) for item in value}
        uniform = len(kinds) <= 1 and kinds <= {bool, int, float, str}
        return list(value) if uniform else json_text(value)
    return json_text(value) if isinstance(value, dict) else value


def stored_shapes(
    shape: Shape | None, symbolic: SymbolicShape | None
) -> tuple[list[int], list[str]] | tuple[None, None]:
    if shape is None or symbolic is None:
        return None, None
    sizes = [RAGGED if size is None else size for size in shape]
    return sizes, ["?" if size is None else str(size) for size in symbolic]


def read_shapes(node: Mapping[str, Any]) -> tuple[Shape | None, SymbolicShape | None]:
    if node["shape"] is None:
        return None, None
    return [None if size == RAGGED else size for size in node["shape"]], [
        None if size == "?" else int(size) if size.isdecimal() else size
        for size in node["symbolic_shape"]
    ]
