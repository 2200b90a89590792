"""Completes the trace of a program with what its stand-in modules cannot show."""

import re
import sys
from pathlib import PurePosixPath

from torch import fx, nn

from catalog.graph.document import BlindSpot, Document, Module, Op
from catalog.sources.exported.interpreter import LINE_FILE
from catalog.sources.exported.program import Program, is_parametrization
from catalog.sources.exported.settings import settings_of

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
        module.settings = settings_of(known, program.own_nodes.get(module.path, []))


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
