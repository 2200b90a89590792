"""The smallest honest account of what changed between two graphs.

Modules are paired first, then the ops of each pair. What follows from a listed change, such as
every shape after a wider layer, is not listed again.
"""

from collections.abc import Iterator
from itertools import zip_longest

from catalog.graph.analysis import items
from catalog.graph.analysis.diff import module_changes
from catalog.graph.analysis.diff.modules import ModuleMatch
from catalog.graph.analysis.diff.op_changes import Causes, changed_ops
from catalog.graph.analysis.diff.ops import OpMatch, describe_tensor, place_of
from catalog.graph.analysis.diff.wiring import rewired
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Change, ChangedModule, Diff, Total
from catalog.graph.document import Document, Tensor
from catalog.graph.format.fingerprint import fingerprint
from catalog.graph.formatting import module_name, shape_text


def diff(first: GraphIndex, second: GraphIndex) -> Diff:
    if fingerprint(first.document) == fingerprint(second.document):
        return _unchanged(first.document, second.document)
    return diff_of(OpMatch(ModuleMatch(first, second)))


def diff_of(match: OpMatch) -> Diff:
    """Describe a match of two graphs whose fingerprints differ."""
    modules = match.modules
    a, b = modules.a.structure.document, modules.b.structure.document
    body = _unchanged(a, b)
    inputs = list(_input_changes(match))
    changed = module_changes.changed(modules)
    changes = (change for entry in changed for change in entry["changes"])
    casts = {(str(c["before"]), str(c["after"])) for c in changes if c["what"].endswith(".dtype")}
    body["identical"] = False
    body["added"] = module_changes.blocks(modules, modules.b)
    body["removed"] = module_changes.blocks(modules, modules.a)
    body["changed"] = changed
    body["renamed"] = module_changes.renamed(modules)
    body["rewired"] = rewired(match)
    body["ops"] = list(
        changed_ops(match, Causes(_explained(modules, changed), bool(inputs), casts))
    )
    body["run"] = [*inputs, *_output_changes(match)]
    if a.mode != b.mode:
        body["run"].insert(0, {"what": "mode", "before": a.mode, "after": b.mode})
    if not any(
        isinstance(part, list) and part for key, part in body.items() if key != "blind_spots"
    ):
        body["run"].append(_first_difference(a, b))
    return body


def _unchanged(a: Document, b: Document) -> Diff:
    def total(before: int, after: int) -> Total:
        return {"before": before, "after": after, "change": after - before}

    spots = items.blind_spot_items(b)
    return {
        "identical": True,
        "added": [],
        "removed": [],
        "changed": [],
        "renamed": [],
        "rewired": [],
        "ops": [],
        "run": [],
        "params": total(a.modules[0].params, b.modules[0].params),
        "flops": total(a.modules[0].flops, b.modules[0].flops),
        "blind_spots": spots + [spot for spot in items.blind_spot_items(a) if spot not in spots],
    }


def _explained(modules: ModuleMatch, changed: list[ChangedModule]) -> set[str]:
    """Return torch's own layers whose settings or mode changed: their ops follow from those."""
    a, b = modules.a.structure.document, modules.b.structure.document
    paths = {entry["path"] for entry in changed}
    return {
        module.path
        for module in b.modules
        if module.is_layer
        and (module.source or "").startswith("torch/")
        and (module.path in paths or a.mode != b.mode)
    }


def _input_changes(match: OpMatch) -> Iterator[Change]:
    def form(tensor: Tensor | None) -> str | None:
        return None if tensor is None else f"{shape_text(tensor.shape)} {tensor.dtype}"

    later = {tensor.name: tensor for tensor in match.b_inputs}
    pairs: list[tuple[Tensor | None, Tensor | None]] = [
        (tensor, later.pop(match.inputs.get(tensor.name, ""), None)) for tensor in match.a_inputs
    ]
    for before, after in pairs + [(None, tensor) for tensor in later.values()]:
        if form(before) != form(after) and (named := after or before):
            what = f"input {named.label or named.name}"
            yield {"what": what, "before": form(before), "after": form(after)}


def _output_changes(match: OpMatch) -> Iterator[Change]:
    sides = match.modules.a, match.modules.b
    names = [side.structure.document.outputs for side in sides]
    if len(names[0]) != len(names[1]):
        yield {"what": "number of outputs", "before": len(names[0]), "after": len(names[1])}
        return
    first, second = (
        [place_of(match, side, name) for name in own]
        for side, own in zip(sides, names, strict=True)
    )
    makers = [{place[0] for place in places if place} for places in (first, second)]
    if first != second and None not in first + second and makers[0] == makers[1]:
        before, after = (
            [describe_tensor(side.structure, name) for name in own]
            for side, own in zip(sides, names, strict=True)
        )
        yield {"what": "outputs", "before": before, "after": after}


def _first_difference(a: Document, b: Document) -> Change:
    """Name what moved the fingerprint when nothing else has: mostly, the order of things."""

    def listed(document: Document) -> dict[str, list[str]]:
        ops = [f"{op.name} in {module_name(op.module)}" for op in document.ops]
        return {
            "order of modules": [module.path for module in document.modules],
            "order of ops": ops,
            "first differing tensor": [
                f"{t.name}: {shape_text(t.shape)} {t.dtype} {t.role}" + " trainable" * t.trainable
                for t in document.tensors
            ],
            "first differing op": [
                f"{name}, call {op.call}: {op.inputs} {op.arguments} reads {op.used}, "
                f"makes {op.outputs}"
                for name, op in zip(ops, document.ops, strict=True)
            ],
            "first differing module": [
                f"{module_name(m.path)} {m.aliases} {m.settings} {m.owns}" for m in document.modules
            ],
            "outputs": document.outputs,
        }

    second = listed(b)
    for what, lines in listed(a).items():
        for before, after in zip_longest(lines, second[what]):
            if before != after:
                return {"what": what, "before": before, "after": after}
    return {"what": "fingerprint", "before": fingerprint(a), "after": fingerprint(b)}
