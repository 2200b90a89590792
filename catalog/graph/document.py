"""The graph document: the one value that crosses every boundary.

It holds nothing that varies between runs, such as times, devices or absolute paths. Modules are
referred to by first name, tensors by name, and ops and calls by position.

A field marked "since 2" or "since 3" is None in a document of an earlier version, which did not
record it. None means unknown, and never empty or zero.
"""

from typing import Any, Literal, get_args

import msgspec

FORMAT = "torch-catalog-graph"
VERSION = 3

Role = Literal["input", "parameter", "buffer", "constant", "activation", "output"]
Mode = Literal["train", "eval"]
# What `check=True` tests: three invariants, and that the outputs have no NaN or infinity.
Invariant = Literal["batch", "causal", "padding"]
Property = Literal[Invariant, "finite"]
# What an earlier tracer recorded only in part, or by other rules:
# - "arguments": only those that were written out, with the inputs in the order of the call;
# - "inputs" and "outputs": not the tensors inside some kinds of object;
# - "packed_weights": no weights for torch's quantized layers;
# - "quantized_dtypes": the float dtype that a quantized tensor subclass declares;
# - "flops", "blind_spots" and "gradients": fewer formulas, other causes, and no returned loss.
Gap = Literal[
    "arguments",
    "inputs",
    "outputs",
    "packed_weights",
    "quantized_dtypes",
    "flops",
    "blind_spots",
    "gradients",
]

# The names of the arguments that count dimensions, where -1 is another spelling of the last.
DIMENSIONS = frozenset(
    {"dim", "dims", "dim0", "dim1", "dim2", "start_dim", "end_dim", "dimension"}
    | {"axis", "axis0", "axis1", "source", "destination"}
)


class _Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Module(_Record):
    """A named module. The root, whose path is "", comes first, and parents precede children."""

    path: str
    type: str
    # Names of its other classes, nearest first, without Module and object.
    bases: list[str] = []
    # Those of its class names that torch.nn has too, for a class that this is not.
    lookalikes: list[str] = []
    # Its other names.
    aliases: list[str] = []
    # Constructor-like attributes, as JSON values.
    settings: dict[str, Any] = {}
    # Its own parameters and buffers: attribute name to tensor name.
    owns: dict[str, str] = {}
    calls: int = 0
    is_layer: bool = False
    # Its calls cannot be seen, and its work shows as its owner's ops: a parametrization, or a
    # child of a scripted module.
    inlined: bool = False
    # Totals include descendants, and count a tied parameter once.
    params: int = 0
    trainable_params: int = 0
    flops: int = 0
    # How many of the ops in `flops` have an unknown count, and so add nothing to it.
    uncounted_ops: int = 0
    output_bytes: int = 0
    # Where its class's forward is defined.
    source: str | None = None
    # Since 2. The fields of its `config` object, unless its parent holds the same object.
    config: dict[str, Any] | None = {}
    # Since 2. Names of settings that say nothing about the model's structure: those that the run
    # changed, such as a step counter, and credentials, whose values are left out.
    volatile: list[str] | None = []


class Tensor(_Record):
    """One value. An in-place write makes a new one."""

    name: str
    # None for a dimension that has no one size, as in a nested tensor.
    shape: list[int | None]
    dtype: str
    role: Role
    # For a model input, where it was in the arguments: "x", "batch.ids".
    label: str | None = None
    # For a parameter, whether it requires a gradient.
    trainable: bool = False
    # Since 2. For a buffer that checkpoints leave out, and so comes from the configuration: sums
    # over its values. None for any other tensor, and where the values are unknown or were written.
    checksum: list[float] | None = None
    # Since 2. The dimensions whose length data decided, as a mask decides how many rows are left.
    dynamic_dims: list[int] | None = []


class Op(_Record):
    """One torch call, as its author wrote it."""

    name: str
    # The innermost named module that was running, and which of its calls this was.
    module: str
    call: int = 0
    # The tensors that it was handed, in argument order, and those that it made.
    inputs: list[str] = []
    outputs: list[str] = []
    # The tensors whose values it read, where they differ from `inputs`: an argument may lend only
    # its shape, and a buffer may hold the results of several writes. Use `used`.
    reads: list[str] | None = None
    # The arguments that were written out and are not tensors, as JSON values, by name or else by
    # position ("1").
    arguments: dict[str, Any] = {}
    aten: list[str] = []
    # None where the count is unknown. A backward pass is in `backward_flops`.
    flops: int | None = 0
    # Bytes of the tensors that it made. A view takes none.
    output_bytes: int = 0
    source: str | None = None
    # The alias by which a shared module was reached, which decides the containers that this op
    # counts in.
    via: str | None = None
    # Since 2. Every argument that is not a tensor or None, under its own name, with defaults filled
    # in and dimensions counted from the front. An optional tensor that was given is "tensor".
    all_arguments: dict[str, Any] | None = {}
    # Since 2. Positions in `inputs`, in the order of the op's signature. None where they are in it
    # already, as they are unless tensors were passed by keyword.
    input_order: list[int] | None = None
    # Since 2. Keys of `arguments` and `all_arguments` whose values vary from run to run: a number
    # that came out of a tensor, or a counter.
    volatile: list[str] | None = []
    # Since 2. Its outputs that are views, and those that it wrote in place, each with the earlier
    # tensor whose memory it shares.
    views: dict[str, str] | None = {}
    writes: dict[str, str] | None = {}
    # Since 2. Whether it handed values to Python, as `item` does, or the size of its result
    # where data decided that. Not every escape is a blind spot.
    escapes: bool | None = False
    # Since 2. False where the model's code, or a `record` block, had switched gradients off. In a
    # document with no backward graph they may have been off throughout.
    grad_enabled: bool | None = True
    # Since 2. Whether it ran a backward pass, as `backward` and `autograd.grad` do, and that
    # pass's FLOPs. They are in no module's `flops`, and None also where the count is unknown.
    differentiates: bool | None = False
    backward_flops: int | None = 0
    # The subscript of `getitem` or `setitem`, with one item for each part that was written:
    # `x[0, 1:, None, ..., mask, [2, 3]]` is `[0, [1, None, None], None, "...", "tensor", "list"]`.
    # A bool is itself, and an array is a "list". Each "tensor", which can also be a bound of a
    # slice, is the next of `inputs` after the first. None for other ops, and where it is unknown.
    index: list[bool | int | list[int | str | None] | str | None] | None = None
    # Since 3. How many levels of `vmap` it ran under. Its tensors have the shapes of the whole
    # batch, while its arguments count the dimensions of one sample.
    vmap_levels: int | None = 0

    @property
    def used(self) -> list[str]:
        """The tensors whose values it read. The ops that made them feed this one."""
        return self.inputs if self.reads is None else self.reads


class Call(_Record):
    """One run of a named module, containers included. Its own ops have its module and number."""

    module: str
    # Which of that module's calls this was, from 0.
    number: int = 0
    # The call that made it. None for an outermost one.
    parent: int | None = None
    # The alias through which a shared module was reached, where that is not its first name.
    via: str | None = None
    # The tensors that it took and gave, by their places: "x", "batch.ids"; "0", "logits".
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    # Its arguments that are plain values, by name.
    arguments: dict[str, Any] = {}


class Output(_Record):
    """A tensor that the model returned."""

    # Its place in what was returned: "logits", "0", "hidden_states.1". A bare tensor is "0".
    name: str
    tensor: str
    # The tensors whose values are in it.
    reads: list[str] = []


class Unregistered(_Record):
    """A module with weights that ran, but that `named_modules()` does not list."""

    type: str
    # The named module in which it ran, and where.
    module: str
    source: str | None = None
    params: int = 0
    trainable_params: int = 0


class GradOp(_Record):
    """One autograd node. Gradients flow from earlier nodes in the list to later ones."""

    name: str
    # The forward op that made it, if one was seen.
    op: int | None = None
    # Positions of the nodes, and names of the leaf tensors, that receive its gradients.
    feeds: list[int] = []
    leaves: list[str] = []


class Backward(_Record):
    """The backward graph, from every differentiable output."""

    ops: list[GradOp] = []
    # Trainable parameters that get no gradient.
    unreached: list[str] = []
    # Trainable parameters that were used inside a custom autograd function or sharded by FSDP,
    # which may reach them in a way that the graph does not show.
    hidden: list[str] = []
    # Since 2. The output that `unreached` is judged by, where the model returned its own loss.
    loss: str | None = None


class BlindSpot(_Record):
    """A place where the trace could not follow a value."""

    kind: Literal["escape", "untracked_write", "unseen_call"]
    module: str
    source: str | None = None
    # What happened, in a few words: "item", "data_ptr".
    detail: str = ""


class Verdict(_Record):
    """What the experiments showed of one property."""

    # None where it was not tested, or the result was inconclusive.
    held: bool | None = None
    # Why it was not tested, or what depends on what.
    reason: str = ""
    # The op at fault. It has no index if the traced run, unlike the experiments, did not run it.
    op: int | None = None
    op_name: str = ""
    module: str = ""
    source: str | None = None


class Document(_Record):
    """A traced run of a model."""

    format: str
    version: int
    mode: Mode
    modules: list[Module]
    tensors: list[Tensor]
    # In execution order: an op reads only what earlier ops made.
    ops: list[Op]
    # The tensors that the model returned, and all those whose values are in them.
    outputs: list[str] = []
    output_reads: list[str] = []
    blind_spots: list[BlindSpot] = []
    # None when the backward graph was not asked for.
    backward: Backward | None = None
    # Since 2. In the order in which they began.
    calls: list[Call] | None = None
    # Since 2. A tensor that was returned twice is listed under both names.
    named_outputs: list[Output] | None = None
    # Since 2.
    unregistered: list[Unregistered] | None = None
    # Since 3. The dimensions that the user named as the batch and as the length, counted from the
    # front, by the input tensor's name. None where they named none, and empty for "there is none".
    batch_dims: dict[str, list[int]] | None = None
    length_dims: dict[str, list[int]] | None = None
    # Since 3. Whether the user said that no position may depend on a later one.
    causal: bool | None = None
    # Since 3. None where it was traced without `check=True`.
    checks: dict[Property, Verdict] | None = None
    # Set by the reader of an older version, and never stored.
    gaps: frozenset[Gap] = frozenset()

    @property
    def invariants(self) -> dict[Invariant, bool | None]:
        """Whether each invariant held. None stands for not tested."""
        checks = self.checks or {}
        return {name: checks.get(name, Verdict()).held for name in get_args(Invariant)}
