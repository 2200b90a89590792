"""Changes to the run as a whole: its totals, findings, mode, inputs, outputs and gradients."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from catalog.graph.analysis.diff.module_changes import differing
from catalog.graph.analysis.diff.module_match import ComparedGraph
from catalog.graph.analysis.diff.op_changes import reordered
from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.analysis.findings import TESTED, findings_by_kind
from catalog.graph.analysis.findings.liveness import Liveness
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Change, ChangedFindings, Finding, FindingKind, Total
from catalog.graph.document import Document, Op, Tensor, Verdict
from catalog.graph.format import canonical
from catalog.graph.format.canonical import is_torch_quantized
from catalog.graph.formatting import module_name, shape_text

FIGURES = ("params", "trainable_params", "flops", "uncounted_ops")


def totals_of_identical(first: Document, second: Document) -> dict[str, Total]:
    """Give both the totals of the graph that counts more, so that an upgrade is no change."""
    best = max(
        second, first, key=lambda each: ("flops" not in each.gaps, -each.modules[0].uncounted_ops)
    )
    values = {name: getattr(best.modules[0], name) for name in FIGURES}
    return {name: _total(value, value) for name, value in values.items()}


def totals(match: OpMatch) -> dict[str, Total]:
    """Total each version without its ignored modules, counting an unchanged op alike in both."""
    a, b = match.a, match.b
    sums = _sums(a), _sums(b)
    if "packed_weights" in a.document.gaps ^ b.document.gaps:
        older = int("packed_weights" in b.document.gaps)
        for paths in match.modules.pairs.items():
            modules = a.index.modules[paths[0]], b.index.modules[paths[1]]
            if (
                all(m.is_layer and is_torch_quantized(m) for m in modules)
                and paths[0] not in a.ignored
            ):
                sums[older]["params"] += modules[1 - older].params - modules[older].params
    for old, new in match.pairs.items():
        ops = a.document.ops[old], b.document.ops[new]
        ranks = [
            (op.flops is not None, "flops" not in s.document.gaps)
            for op, s in zip(ops, (a, b), strict=True)
        ]
        if ops[0].flops == ops[1].flops or ranks[0] == ranks[1] or ops[1].module in b.ignored:
            continue
        if _shapes(a, ops[0]) == _shapes(b, ops[1]) and not match.comparison.arguments(*ops):
            worse = ranks.index(min(ranks))
            sums[worse].subtract(_cost(ops[worse]))
            sums[worse].update(_cost(ops[1 - worse]))
    return {name: _total(sums[0][name], sums[1][name]) for name in FIGURES}


def changed_findings(match: OpMatch) -> ChangedFindings:
    """Compare the kinds that both runs were checked for. A finding follows a renamed module."""
    first, second = (_findings(side.index, match) for side in (match.a, match.b))
    kinds = [kind for kind in second if kind in first]

    def only(
        side: ComparedGraph, paths: dict[str, str], own: list[Finding], other: list[Finding]
    ) -> list[Finding]:
        known = {(finding["kind"], name) for finding in other for name in finding["names"]}
        return [
            finding
            for finding in own
            if finding["module"] not in side.ignored
            if any(
                (finding["kind"], _renamed(name, paths)) not in known for name in finding["names"]
            )
        ]

    old, new = ([finding for kind in kinds for finding in each[kind]] for each in (first, second))
    return {
        "new": only(match.b, match.modules.back, new, old),
        "mended": only(match.a, match.modules.pairs, old, new),
    }


def _findings(index: GraphIndex, match: OpMatch) -> dict[FindingKind, list[Finding]]:
    found = findings_by_kind(Liveness(index))
    for kind, name in TESTED.items():
        if (index.document.checks or {}).get(name, Verdict()).held is None:
            del found[kind]
    gaps = match.a.document.gaps ^ match.b.document.gaps
    if "blind_spots" in gaps:
        del found["blind_spot"], found["unregistered_module"]
    if "gradients" in gaps and index.document.backward and index.document.backward.loss:
        found.pop("no_gradient", None)
    return found


def _renamed(name: str, paths: dict[str, str]) -> str:
    """Rename the module in a finding's name, such as `head.weight` or `head/clamp`."""
    if name.startswith(f"{module_name('')}/"):
        return module_name(paths.get("", "")) + name.removeprefix(module_name(""))
    for end in reversed([found.start() for found in re.finditer(r"[./]|$", name)]):
        if name[:end] in paths:
            start = paths[name[:end]]
            return (
                module_name(start) + name[end:]
                if name[end:].startswith("/")
                else (start + name[end:]).lstrip(".")
            )
    return f"{paths.get('', '')}.{name}".lstrip(".")


def _sums(side: ComparedGraph) -> Counter[str]:
    root, modules = side.document.modules[0], side.document.modules
    sums = Counter({name: getattr(root, name) for name in FIGURES})
    if not side.ignored:
        return sums
    kept = {name for m in modules if m.path not in side.ignored for name in m.owns.values()}
    for tensor in side.document.tensors:
        if tensor.role == "parameter" and tensor.name not in kept:
            size = math.prod(extent or 0 for extent in tensor.shape)
            sums.subtract({"params": size, "trainable_params": size * tensor.trainable})
    for op in side.document.ops:
        if op.module in side.ignored:
            sums.subtract(_cost(op))
    return sums


def _cost(op: Op) -> dict[str, int]:
    return {"flops": op.flops or 0, "uncounted_ops": op.flops is None}


def _shapes(side: ComparedGraph, op: Op) -> list[list[int | None]]:
    return [side.index.tensors[name].shape for name in (*op.inputs, *op.outputs)]


def _total(before: int, after: int) -> Total:
    return {"before": before, "after": after, "change": after - before}


# The parameters in `before` have gained a gradient, and those in `after` have lost theirs.
NO_GRADIENT = "without a gradient"
_VERDICTS = {True: "held", False: "broken"}


def run_changes(match: OpMatch) -> Iterator[Change]:
    a, b = match.a.document, match.b.document
    for name, (before, after) in match.comparison.invariants().items():
        yield from differing(f"{name} invariant", _VERDICTS[before], _VERDICTS[after])
    yield from differing("mode", a.mode, b.mode)
    yield from _inputs(match)
    if len(a.outputs) != len(b.outputs):
        yield from differing("number of outputs", len(a.outputs), len(b.outputs))
    else:
        yield from differing("output names", *match.comparison.output_names())
        yield from reordered(match, "outputs", a.outputs, b.outputs)
    for name, values in match.comparison.declared().items():
        yield from differing(name, *values)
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
    first, second = match.comparison.unreached()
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
