"""The public schema, as the dashboard's console and docs/cypher.md show it."""

from catalog.projection.cypher.examples import EXAMPLES
from catalog.projection.schema import LINKS
from catalog.protocol.search import Guide, LabelGuide, RelationshipGuide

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
    "Module": (
        "A named module, with totals that include its descendants",
        "graph index path type bases aliases depth is_layer calls params trainable_params flops "
        "uncounted_ops output_bytes source settings first_op last_op inputs outputs",
    ),
    "Op": (
        "One torch call",
        "graph index name module call aten flops output_bytes backward_flops source arguments "
        "all_arguments scope stack",
    ),
    "Call": (
        "One run of a module, with totals that include the calls that it made",
        "graph index name path number parent depth first_op last_op flops uncounted_ops "
        "output_bytes inputs outputs",
    ),
    "Port": (
        "A model input or output, or a group of them",
        "graph index name kind tensor only_steers",
    ),
    "Tensor": ("One value", "graph index name shape dtype role label trainable gradient"),
    "GradOp": ("One autograd node", "graph index name"),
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
