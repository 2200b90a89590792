"""The nodes and relationships of one graph, declared once for writing and removal."""

from typing import NamedTuple

from catalog.graph.figures import FIGURES, TOTALS

# The version of the code that makes projections: nodes, findings, summaries and fingerprints. It
# is stamped on each Graph node, and a graph with a lower one is rebuilt from its document.
LAYOUT = 2

# Each label's properties besides `graph`, in the order of a row's values.
NODES: dict[str, tuple[str, ...]] = {
    "Op": (
        *("index", "name", "module", "call", "aten", "source", "arguments", "all_arguments"),
        *(*(figure.name for figure in FIGURES), "scope", "layer", "stack"),
    ),
    "GradOp": ("index", "name", "scope", "layer", "stack"),
    "Tensor": ("index", "name", "shape", "dtype", "role", "label", "trainable", "gradient"),
    "Call": (
        *("index", "name", "path", "number", "parent", "depth", "first_op", "last_op", *TOTALS),
        *("is_layer", "scope"),
    ),
    "Port": ("index", "name", "kind", "place", "tensor", "only_steers"),
    "Usage": ("kind", "name", "count", "layers", "places"),
    "Summary": ("version", "vector", "links", "containers", "findings"),
    "Module": (
        *("index", "path", "type", "bases", "aliases", "depth", "is_layer", "calls", "params"),
        *("trainable_params", *TOTALS, "source", "settings", "first_op", "last_op"),
    ),
}
# A row of this label ends with a map of properties whose names vary.
OPEN_LABEL = "Module"

# A relationship's start label, type and end label.
Link = tuple[str, str, str]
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
    ("Module", "FEEDS", "Module"): (),
    ("Op", "ENTERS", "Module"): (),
    ("Module", "EXITS", "Op"): (),
    ("GradOp", "GRAD_OF", "Op"): (),
    ("GradOp", "GRAD_FEEDS", "Tensor"): (),
    ("GradOp", "GRAD_FEEDS", "GradOp"): (),
    ("Module", "GRAD_FEEDS", "Module"): (),
    ("GradOp", "GRAD_ENTERS", "Module"): (),
    ("Module", "GRAD_EXITS", "GradOp"): (),
    ("Op", "ENTERS", "Port"): (),
    ("Port", "EXITS", "Op"): (),
    ("GradOp", "GRAD_ENTERS", "Port"): (),
    ("Port", "GRAD_EXITS", "GradOp"): (),
}


class Pass(NamedTuple):
    """The label and the relationship types of the forward pass, or of the backward one.

    `enters` and `exits` are private. They join a module or a port to the nodes where values come
    into it and leave it, so that one breadth-first walk from there covers any of its calls.
    """

    label: str
    feeds: str
    enters: str
    exits: str
    # Starts the names of the Module properties that place a layer among its own neighbours.
    loop: str


FORWARD = Pass("Op", "FEEDS", "ENTERS", "EXITS", "loop")
BACKWARD = Pass("GradOp", "GRAD_FEEDS", "GRAD_ENTERS", "GRAD_EXITS", "grad_loop")

# The one label of a node that no one should see yet.
DRAFT = "Draft"
