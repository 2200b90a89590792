"""Changes to the run as a whole: its mode, inputs, outputs and gradients."""

from collections.abc import Iterator
from itertools import zip_longest

from catalog.graph.analysis.diff.module_changes import differing
from catalog.graph.analysis.diff.op_changes import reordered
from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.answers import Change
from catalog.graph.document import Document, Tensor
from catalog.graph.format import canonical
from catalog.graph.formatting import module_name, shape_text

# The parameters in `before` have gained a gradient, and those in `after` have lost theirs.
NO_GRADIENT = "without a gradient"


def run_changes(match: OpMatch) -> Iterator[Change]:
    a, b = match.a.document, match.b.document
    yield from differing("mode", a.mode, b.mode)
    yield from _inputs(match)
    if len(a.outputs) != len(b.outputs):
        yield from differing("number of outputs", len(a.outputs), len(b.outputs))
    else:
        yield from differing("output names", *match.facts.output_names())
        yield from reordered(match, "outputs", a.outputs, b.outputs)
    yield from _gradients(match)


def _inputs(match: OpMatch) -> Iterator[Change]:
    def form(tensor: Tensor | None) -> str | None:
        return None if tensor is None else f"{shape_text(tensor.shape)} {tensor.dtype}"

    later = {tensor.name: tensor for tensor in match.b_inputs}
    pairs: list[tuple[Tensor | None, Tensor | None]] = [
        (tensor, later.pop(match.inputs.get(tensor.name, ""), None)) for tensor in match.a_inputs
    ]
    for before, after in pairs + [(None, tensor) for tensor in later.values()]:
        if named := after or before:
            yield from differing(f"input {named.label or named.name}", form(before), form(after))


def _gradients(match: OpMatch) -> list[Change]:
    """Compare the parameters that are trainable in both versions. Freezing is listed elsewhere."""
    a, b = match.a.index, match.b.index
    first, second = match.facts.unreached()
    ignored = {name for path in match.b.ignored for name in b.modules[path].owns.values()}
    pairs = [
        (tensor.name, new)
        for tensor in a.document.tensors
        if (new := match.weights.get(tensor.name)) and new not in ignored
        if tensor.trainable and b.tensors[new].trainable
    ]
    gained = [new for old, new in pairs if old in first and new not in second]
    lost = [new for old, new in pairs if old not in first and new in second]
    return differing(NO_GRADIENT, gained, lost)


def first_difference(a: Document, b: Document) -> Change:
    """Name what differs when no list has an entry: mostly, the order of things."""

    def listed(document: Document) -> dict[str, list[str]]:
        ops = canonical.skeleton(document).ops
        names = [f"{canonical.op_name(op)} in {module_name(op.module)}" for op in ops]
        return {
            "order of modules": [module.path for module in document.modules],
            "order of ops": names,
            "order of inputs": [t.label or t.name for t in document.tensors if t.role == "input"],
            "first differing module": [
                f"{module_name(m.path)} {m.aliases} {m.settings} {m.owns}" for m in document.modules
            ],
            "first differing tensor": [
                f"{t.name}: {shape_text(t.shape)} {t.dtype} {t.role}" + " trainable" * t.trainable
                for t in document.tensors
            ],
            "first differing op": [
                f"{name}, call {op.call}: {op.inputs} {op.arguments} reads {op.used}, "
                f"makes {op.outputs}"
                for name, op in zip(names, ops, strict=True)
            ],
            "outputs": document.outputs,
        }

    second = listed(b)
    for what, lines in listed(a).items():
        for before, after in zip_longest(lines, second[what]):
            if before != after:
                return {"what": what, "before": before, "after": after}
    return {"what": "structure", "before": "one that the diff cannot place", "after": "another"}
