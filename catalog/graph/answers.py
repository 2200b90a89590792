"""The shape of each answer. A `Graph`, the client and HTTP all give these same plain dicts."""

from typing import TYPE_CHECKING, Any, Literal, NotRequired

# Before Python 3.12, pydantic reads only this TypedDict.
from typing_extensions import TypedDict

from catalog.graph.document import Invariant, Mode, Property, Role
from catalog.graph.figures import COSTS, FIGURES, TOTALS

Shape = list[int | None]
# Each size is a number, an expression such as "batch*length", or None where it is not known.
SymbolicShape = list[int | str | None]
By = Literal["module", "call"]
ExportFormat = Literal[
    "json",
    "layers",
    "networkx",
    "graphml",
    "dot",
    "mermaid",
    "model-explorer",
    "text",
    "svg",
    "html",
]
FindingKind = Literal[
    "batch_leak",
    "future_leak",
    "padding_leak",
    "non_finite",
    "dropout_in_eval",
    "scrambled_reshape",
    "accidental_broadcast",
    "double_softmax",
    "never_ran",
    "no_gradient",
    "unused_result",
    "tied_weights",
    "blind_spot",
    "unregistered_module",
]
Severity = Literal["error", "note"]

# These come from the table of figures, which a type checker cannot run.
if TYPE_CHECKING:
    Cost = str

    class _Totals(TypedDict):
        flops: int
        uncounted_ops: int
        output_bytes: int

    class _OpFigures(TypedDict):
        flops: int | None
        output_bytes: int

else:
    Cost = Literal[COSTS]
    _Totals = TypedDict("_Totals", dict.fromkeys(TOTALS, int))
    _OpFigures = TypedDict(
        "_OpFigures", {f.name: int if f.is_known else int | None for f in FIGURES}
    )


class BlindSpotItem(TypedDict):
    """A place where the trace could not follow a value."""

    kind: Literal["escape", "untracked_write", "unseen_call"]
    module: str
    source: str | None
    detail: str


class TensorItem(TypedDict):
    """One value. `label` is a model input's place in the arguments."""

    name: str
    shape: Shape
    # Only an op's own tensors have this.
    symbolic_shape: NotRequired[SymbolicShape]
    dtype: str
    role: Role
    label: str | None


class ModuleItem(_Totals):
    """A module, with totals that include its descendants."""

    path: str
    type: str
    is_layer: bool
    calls: int
    params: int
    trainable_params: int
    source: str | None


class OutputItem(TypedDict):
    """A tensor that the model returned. `name` is its place in what was returned."""

    name: str
    tensor: str


class RelatedItem(ModuleItem):
    """A module, or by call a call: `path` is then the call's name, and the totals are its own.

    `call_names` are the calls that count, and `call_ops` the first and last op of each. `through`
    names the ops between a feeder or consumer and what was asked about, each once, in execution
    order. It is empty for upstream and downstream.
    """

    module: str
    call_names: list[str]
    call_ops: list[list[int]]
    through: list[str]


class UnitItem(ModuleItem):
    """On a path, the same as a RelatedItem. An input or an output at its end has no `module`."""

    module: NotRequired[str | None]
    call_names: NotRequired[list[str]]
    call_ops: NotRequired[list[list[int]]]


class TreeItem(ModuleItem):
    """A module in the tree. The root's depth is 0, and `shape` is that of its first result."""

    depth: int
    aliases: list[str]
    settings: dict[str, Any]
    shape: Shape | None
    symbolic_shape: SymbolicShape | None


class OpItem(_OpFigures):
    """One torch call. `shapes` are those of `outputs`. Null stands for what is unknown."""

    index: int
    name: str
    module: str
    call: int
    call_name: str | None
    inputs: list[str]
    outputs: list[str]
    shapes: list[Shape]
    symbolic_shapes: list[SymbolicShape]
    arguments: dict[str, Any]
    all_arguments: dict[str, Any] | None
    aten: list[str]
    source: str | None


class Answer(TypedDict):
    """`blind_spots` are the whole graph's. `cypher` is null when no database answered."""

    blind_spots: list[BlindSpotItem]
    cypher: str | None
    # Beside a query: what to send with it to `POST /cypher`.
    parameters: NotRequired[dict[str, Any]]


class Listing(Answer):
    """`next` is the cursor of the next page, or null on the last."""

    next: str | None


class RelatedAnswer(Listing):
    """Feeders, consumers, upstream or downstream, in execution order.

    `inputs` are the model inputs that reach the module: for feeders those with no unit in
    between, and for upstream all of them. `outputs` are likewise for consumers and downstream.
    Gradients have neither. `steering_inputs` are the graph's inputs whose values only went to
    Python. `unknown` says what an older document did not record, and `warnings` names the `types`
    that no module has.
    """

    items: list[RelatedItem]
    inputs: list[TensorItem]
    outputs: list[OutputItem]
    steering_inputs: list[TensorItem] | None
    unknown: list[str]
    warnings: list[str]


class ModulesAnswer(Listing):
    """The layers on a path, in order; or the costliest layers, ties in the tree's order.

    `uncounted_layers` are all whose cost is partly unknown, and so may rank higher than they do.
    """

    items: list[UnitItem]
    unknown: NotRequired[list[str]]
    uncounted_layers: NotRequired[list[str]]


class EdgeItem(TypedDict):
    source: str
    target: str


class EdgesAnswer(Listing):
    """Edges between units, sorted by source and then target."""

    items: list[EdgeItem]
    unknown: list[str]
    warnings: list[str]


class TreeAnswer(Listing):
    """Modules in the order of `named_modules()`: parents first."""

    items: list[TreeItem]


class OpsAnswer(Listing):
    """Ops in execution order, or reversed."""

    items: list[OpItem]


class OpAnswer(Answer):
    """One op with its tensors, and the indexes of the ops that feed it and that it feeds."""

    op: OpItem
    inputs: list[TensorItem]
    outputs: list[TensorItem]
    feeders: list[int]
    consumers: list[int]


class ShapeAnswer(Answer):
    """A tensor's sizes in the example, and at any batch and length. `unknown` explains a null."""

    tensor: str
    shape: Shape
    symbolic_shape: SymbolicShape
    unknown: list[str]


class WeightSlice(TypedDict):
    """Some indices, sorted, along one dimension of a parameter or a buffer."""

    tensor: str
    dim: int
    indices: list[int]


class CoupledAnswer(Listing):
    """The slices that must go with some channels. If they cannot go, `fixed` says why."""

    items: list[WeightSlice]
    fixed: str | None


class ChannelGroup(TypedDict):
    """The modules whose weights share `size` units, each a channel or a whole head.

    Unit `i` holds output channel `start + i * step` of `layer`.
    """

    layers: list[str]
    size: int
    layer: str
    start: int
    step: int


class ChannelGroupsAnswer(Listing):
    items: list[ChannelGroup]


class Finding(TypedDict):
    """Something to look at. `key` names it in a baseline, and holds no line number.

    `names` are the modules, parameters or ops that it covers, and `op` is the index of the op at
    fault, if there is one. Only an error fails `catalog check`.
    """

    key: str
    kind: FindingKind
    severity: Severity
    module: str
    op: int | None
    source: str | None
    message: str
    names: list[str]


class FindingsAnswer(Listing):
    """Findings, errors first. They hold for this `mode` and these `inputs`.

    Each of `invariants` held (true), is broken (false) or was not tested (null). `untested` gives
    the reason for each null, and `unchecked` says which other findings could not be looked for.
    """

    items: list[Finding]
    mode: Mode
    inputs: list[TensorItem]
    invariants: dict[Invariant, bool | None]
    untested: dict[Property, str]
    unchecked: list[str]


class Change(TypedDict):
    """One property that differs, such as `out_features` or `weight.shape`."""

    what: str
    before: Any
    after: Any
    # For an op's argument: its name alone.
    name: NotRequired[str]


class Block(TypedDict):
    """A module that only one version has. Its descendants are not listed again."""

    path: str
    type: str
    params: int
    flops: int


class ChangedModule(TypedDict):
    """A module whose type, settings or weights differ. `path` is its name in the second version."""

    path: str
    type: str
    changes: list[Change]


class RenamedModule(TypedDict):
    """A module, with all that it holds, under a new name.

    `count` is above 1 where its next siblings were renumbered along with it.
    """

    path: str
    before: str
    type: str
    count: int


class RewiredEdge(TypedDict):
    """An edge between layers, ops or inputs of both versions that only one version has.

    `module` and `index` place the target op in the second version. The output has no index.
    """

    change: Literal["added", "removed"]
    source: str
    target: str
    module: str
    index: int | None


class ChangedOp(TypedDict):
    """A functional op. `index` and `module` are the second version's, unless it was removed."""

    change: Literal["added", "removed", "changed"]
    name: str
    module: str
    index: int
    source: str | None
    changes: list[Change]


class Total(TypedDict):
    """A total of each version, and the second less the first."""

    before: int
    after: int
    change: int


class Budget(TypedDict):
    """A `limit` on a total's growth, and the largest total that it `allowed`."""

    figure: str
    limit: str
    allowed: int
    exceeded: bool


class ChangedFindings(TypedDict):
    """The second version's findings that the first lacks, and the other way round."""

    new: list[Finding]
    mended: list[Finding]


Sign = Literal["+", "-", "~", ">"]


class ChangeSite(TypedDict):
    """Where a change is: a module, or its `op`. If `removed`, these are the first version's."""

    path: str
    op: int | None
    removed: bool


class ReviewLine(TypedDict):
    """One change, or the same one in several `places`: added, removed, changed or renamed.

    A `*` in `subject` stands for the block `numbers`. `paths` are the modules that it concerns,
    and `sites` has an entry for each place.
    """

    sign: Sign
    subject: str
    detail: str
    places: int
    numbers: str | None
    paths: list[str]
    sites: list[ChangeSite]


class Diff(TypedDict):
    """What changed between two graphs, in the facts that both hold and outside `ignored` modules.

    `review` gives the seven lists after it by importance, with repeats folded. `run` holds changes
    to the invariants, the mode, the inputs, the outputs and what gets a gradient. With
    `uncounted_ops`, `flops` is partial.
    """

    identical: bool
    params: Total
    trainable_params: Total
    flops: Total
    uncounted_ops: Total
    # Where both have a profile: its device and size, peak bytes, and microseconds.
    profiled_on: NotRequired[str]
    memory: NotRequired[Total]
    training_memory: NotRequired[Total]
    time: NotRequired[Total]
    backward_time: NotRequired[Total]
    budgets: list[Budget]
    findings: ChangedFindings
    review: list[ReviewLine]
    added: list[Block]
    removed: list[Block]
    changed: list[ChangedModule]
    renamed: list[RenamedModule]
    rewired: list[RewiredEdge]
    ops: list[ChangedOp]
    run: list[Change]
    ignored: list[str]
    blind_spots: list[BlindSpotItem]


# `inside` marks what holds a change, and an op whose sources changed.
ViewChange = Literal["added", "removed", "changed", "renamed", "inside"]


class ViewNode(TypedDict):
    """Something to draw. Pass an expandable node's `id` in `open` to see the nodes inside it.

    A `run` stands for the `repeat` identical blocks in `members`, a `loop` for `repeat` steps that
    call the same `members`, and `ops` for `repeat` ops in a row. A module has a node for each
    `call`, and `name` is what a question calls that call, input or output. For an op, `path` is
    its module's and `settings` are its arguments. `shape` is that of the first result. `spans`
    are its ops, as first and last indexes, and `flops` leaves out `uncounted_ops` of them.
    """

    id: str
    kind: Literal["module", "run", "loop", "ops", "op", "input", "output"]
    parent: str | None
    label: str
    name: str | None
    type: str
    path: str
    open: bool
    expandable: bool
    is_layer: bool
    repeat: int
    members: list[str]
    call: int | None
    op: int | None
    spans: list[list[int]]
    shape: Shape | None
    symbolic_shape: SymbolicShape | None
    settings: dict[str, Any]
    params: int
    flops: int
    uncounted_ops: int
    output_bytes: int
    source: str | None
    blind_spots: int
    change: ViewChange | None


class ViewEdge(TypedDict):
    """An edge between nodes that are not open. A `skip` edge passes by a longer route."""

    source: str
    target: str
    shape: Shape | None
    symbolic_shape: SymbolicShape | None
    skip: bool
    change: Literal["added", "removed"] | None


LitRole = Literal["selected", "source", "target", "between"]


class LitEdge(TypedDict):
    """An edge of a view that leads to the selection from a `source`, or on to a `target`."""

    source: str
    target: str
    side: Literal["source", "target"]


class Lighting(TypedDict):
    """The nodes of a view, by id, and its edges, that a selection is related to."""

    nodes: dict[str, LitRole]
    edges: list[LitEdge]


class View(TypedDict):
    """One drawing: nodes in execution order, parents first.

    `open` holds the ids that were drawn open, with those that `reveal` added, and `selected` is the
    revealed module's node. `hidden` counts nodes over the limit, and `notes` says in words what is
    not drawn.
    """

    nodes: list[ViewNode]
    edges: list[ViewEdge]
    open: list[str]
    selected: str | None
    hidden: int
    notes: list[str]
    blind_spots: list[BlindSpotItem]
