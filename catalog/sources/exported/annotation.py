"""Completes the trace of a program with what its stand-in modules cannot show."""

import inspect
import re
import sys
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from torch import fx, nn

from catalog.graph.document import BlindSpot, Document, Module, Op
from catalog.sources.exported.interpreter import LINE_FILE
from catalog.sources.exported.program import Program, is_parametrization, named_arguments

Shape = list[int]
Settings = dict[str, Any]


_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_REMOVED = "export kept no op of it, nor its class: it did nothing, or did not run"
_MERGED = "export kept its ops but not its calls, so they count as its caller's"


def annotate(program: Program, document: Document) -> None:
    for module in document.modules:
        _describe(module, program)
    located: list[Op | BlindSpot] = [*document.ops, *document.blind_spots]
    for record in located:
        file, _, line = (record.source or "").rpartition(":")
        record.source = _source(program.nodes[int(line) - 1]) if file == LINE_FILE else None
    document.blind_spots += _lost_modules(document)


def _describe(module: Module, program: Program) -> None:
    module.source, module.lookalikes, module.settings, module.config = None, [], {}, None
    home, _, name = program.classes.get(module.path, "").rpartition(".")
    # Only torch's own classes are looked up, so that the graph is the same on any machine.
    known = getattr(sys.modules.get(home), name, None) if home.startswith("torch.nn.") else None
    if isinstance(known, type) and issubclass(known, nn.Module):
        bases = (base.__name__ for base in known.__mro__[1:] if base not in (nn.Module, object))
        module.bases = list(dict.fromkeys(bases))
        module.settings = _settings_of(known, program.own_nodes.get(module.path, []))


def _source(node: fx.Node) -> str | None:
    """The innermost line outside torch, as the tracer gives it, without the exporter's folders."""
    lines = []
    for file, line in _FRAME.findall(node.meta.get("stack_trace") or ""):
        path = file.replace("\\", "/")
        _, installed, inside = path.rpartition("-packages/")
        lines.append(f"{inside if installed else PurePosixPath(path).name}:{line}")
    own = [line for line in lines if not line.startswith("torch/")]
    return (own or lines)[-1] if lines else None


def _lost_modules(document: Document) -> list[BlindSpot]:
    """Mark the modules that may have run in the original model, but that no op is listed under."""
    used = {name for op in document.ops for name in op.inputs}
    parents = {module.path.rpartition(".")[0] for module in document.modules}
    spots = []
    for module in document.modules:
        module.inlined = is_parametrization(module.path)
        if module.calls or module.inlined or module.path in parents:
            continue
        # One whose weights nothing read did not run, which the findings say.
        if not module.owns or not used.isdisjoint(module.owns.values()):
            module.inlined = True
            detail = _MERGED if module.owns else _REMOVED
            spots.append(BlindSpot("unseen_call", module.path, None, detail))
    return spots


def _convolution(weight: Shape, arguments: Settings, transposed: bool) -> Settings:
    channels = [weight[1] * arguments["groups"], weight[0]]
    inputs, outputs = reversed(channels) if transposed else channels
    return {"in_channels": inputs, "out_channels": outputs, "kernel_size": weight[2:]}


_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
# The settings that the shape of `weight` shows.
_FROM_WEIGHT: dict[tuple[type, ...], Callable[[Shape, Settings], Settings]] = {
    (nn.Linear,): lambda weight, _: {"out_features": weight[0], "in_features": weight[1]},
    (nn.Embedding,): lambda weight, _: {"num_embeddings": weight[0], "embedding_dim": weight[1]},
    (nn.GroupNorm,): lambda weight, _: {"num_channels": weight[0], "affine": True},
    (nn.LayerNorm,): lambda weight, _: {"elementwise_affine": True},
    _BATCH_NORMS: lambda weight, _: {"num_features": weight[0], "affine": True},
    _CONVOLUTIONS: lambda weight, arguments: _convolution(weight, arguments, False),
    _TRANSPOSED: lambda weight, arguments: _convolution(weight, arguments, True),
}
_SQUARE_POOLS = (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d, nn.AvgPool2d, nn.AvgPool3d)


def _settings_of(layer: type[nn.Module], nodes: list[fx.Node]) -> Settings:
    """Return what the ops show. A setting that they do not show is left out."""
    formals = inspect.signature(layer.__init__).parameters
    main = [node for node in nodes if "weight" in named_arguments(node)] or nodes
    # Several different ops, as attention runs, share argument names that mean different things.
    kinds = {(node.target, named_arguments(node).get("weight")) for node in main}
    if len(kinds) != 1 or not hasattr(main[0].target, "_schema"):
        return {}
    arguments = named_arguments(main[0])
    found = {
        name: list(value) if isinstance(value, list) else value
        for name, value in arguments.items()
        if name in formals and _is_plain(value)
    }
    if "bias" in formals and "bias" in arguments:
        found["bias"] = arguments["bias"] is not None
    if "inplace" in formals:
        found["inplace"] = main[0].target._schema.is_mutable
    if found.get("padding_idx") == -1:
        found["padding_idx"] = None
    if isinstance(weight := arguments.get("weight"), fx.Node):
        shape = list(weight.meta["val"].shape)
        for layers, read in _FROM_WEIGHT.items():
            if issubclass(layer, layers):
                found |= read(shape, arguments)
    if issubclass(layer, _SQUARE_POOLS):
        # These keep the one number that they were usually given, and pass it on as a list.
        found |= {k: v[0] for k, v in found.items() if isinstance(v, list) and len(set(v)) == 1}
    return dict(sorted(found.items()))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(type(item) is int for item in value)
    return isinstance(value, int | str) or (isinstance(value, float) and abs(value) < float("inf"))
