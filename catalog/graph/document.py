"""The graph document: the one value that crosses every boundary.

It holds nothing that varies between runs, such as times, devices or absolute paths. Modules are
referred to by first name, tensors by name and ops by position.
"""

from typing import Any, Literal

import msgspec

FORMAT = "torch-catalog-graph"
VERSION = 1

Role = Literal["input", "parameter", "buffer", "constant", "activation", "output"]
Mode = Literal["train", "eval"]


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
    # The arguments that are not tensors, as JSON values, by name or else by position ("1").
    arguments: dict[str, Any] = {}
    aten: list[str] = []
    # None for a kernel that cannot be seen into.
    flops: int | None = 0
    # Bytes of the tensors that it made. A view takes none.
    output_bytes: int = 0
    source: str | None = None
    # The alias by which a shared module was reached, which decides the containers that this op
    # counts in.
    via: str | None = None

    @property
    def used(self) -> list[str]:
        """The tensors whose values it read. The ops that made them feed this one."""
        return self.inputs if self.reads is None else self.reads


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


class BlindSpot(_Record):
    """A place where the trace could not follow a value."""

    kind: Literal["escape", "untracked_write", "unseen_call"]
    module: str
    source: str | None = None
    # What happened, in a few words: "item", "data_ptr".
    detail: str = ""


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
