"""The functional ops that were added, removed or given other arguments."""

from collections.abc import Iterator
from typing import Literal

from catalog.graph.analysis.diff.module_changes import differing
from catalog.graph.analysis.diff.op_match import OpMatch, describe_tensor
from catalog.graph.analysis.diff.side import Side
from catalog.graph.analysis.diff.sizes import ChangedSizes
from catalog.graph.answers import Change, ChangedModule, ChangedOp
from catalog.graph.document import Op, Tensor
from catalog.graph.format import canonical


class OpChanges:
    """Leaves out what follows from the mode, the inputs or the `changed` modules."""

    def __init__(self, match: OpMatch, changed: list[ChangedModule]) -> None:
        self._match = match
        a, b = match.a, match.b
        self._modes_differ = a.document.mode != b.document.mode
        changes = [(entry["path"], change) for entry in changed for change in entry["changes"]]
        self._casts = {
            (c["before"], c["after"]) for _, c in changes if c["what"].endswith(".dtype")
        }
        self._switched = {path for path, change in changes if change["what"] == "grad_enabled"}
        paths = {path for path, _ in changes}
        # The ops of torch's own layers follow from their settings and the mode.
        self._explained = {
            module.path
            for module in b.document.modules
            if module.is_layer
            and (module.source or "").startswith("torch/")
            and (module.path in paths or self._modes_differ)
        }
        inputs = _tensors(a, list(match.inputs)), _tensors(b, list(match.inputs.values()))
        self._inputs_differ = _forms(inputs[0]) != _forms(inputs[1])
        self._casts.update((x.dtype, y.dtype) for x, y in zip(*inputs, strict=True))
        self._sizes = ChangedSizes()
        self._sizes.add(*inputs)

    def __iter__(self) -> Iterator[ChangedOp]:
        match, modules = self._match, self._match.modules
        # An unpaired root is no added block, so its own ops are listed.
        compared = {"": None} | {
            old: new for old, new in modules.pairs.items() if old not in modules.replaced
        }
        olds = {old for old, new in compared.items() if new not in self._explained}
        news = ({""} | set(compared.values())) - self._explained
        if "" in modules.replaced:
            olds, news = set(), set()
        for at, op in _listed(match.a):
            if op.module in olds and at not in match.pairs:
                yield _entry("removed", at, op, [])
        for at, op in _listed(match.b):
            if at not in match.back:
                if op.module in news:
                    yield _entry("added", at, op, [])
                continue
            before = match.a.document.ops[match.back[at]]
            if op.module in news and (changes := list(self._changes(before, op))):
                yield _entry("changed", at, op, changes)
            self._sizes.add(_tensors(match.a, before.outputs), _tensors(match.b, op.outputs))

    def _changes(self, before: Op, after: Op) -> Iterator[Change]:
        match, facts = self._match, self._match.facts
        taken = _tensors(match.a, before.inputs), _tensors(match.b, after.inputs)
        self._sizes.add(*taken)
        is_fed_alike = not self._inputs_differ and sorted(_forms(taken[0])) == sorted(
            _forms(taken[1])
        )
        arguments = facts.arguments(before, after)
        for key, (was, now) in arguments.items():
            follows = (
                (self._modes_differ and key in ("training", "train", "dropout_p"))
                or (isinstance(was, str) and isinstance(now, str) and (was, now) in self._casts)
                or (
                    not is_fed_alike
                    and self._sizes.explain(canonical.op_name(after), key, was, now)
                )
            )
            if not follows:
                place = _written_position(before, after) if len(arguments) == 1 else None
                change: Change = {"what": f"argument {place or key}", "before": was, "after": now}
                yield change | {"name": key}
        if is_fed_alike and not arguments and not facts.has_varying_size(before, after):
            made = _tensors(match.a, before.outputs), _tensors(match.b, after.outputs)
            for number, (first, second) in enumerate(zip(*made, strict=False)):
                name = f"result {number}" if number else "result"
                yield from differing(f"{name}.shape", first.shape, second.shape)
                if (first.dtype, second.dtype) not in self._casts:
                    yield from differing(f"{name}.dtype", first.dtype, second.dtype)
        is_listed = not self._switched.isdisjoint(match.b.index.scope(after.module))
        if not is_listed and facts.is_differentiated(before, after):
            yield from differing("grad_enabled", before.grad_enabled, after.grad_enabled)
        yield from reordered(
            match, "inputs", before.inputs, after.inputs, canonical.is_commutative(after)
        )


def reordered(
    match: OpMatch, what: str, before: list[str], after: list[str], any_order: bool = False
) -> list[Change]:
    """Catch `b - a` for `a - b`, and another part of a `chunk`: neither changes any edge."""
    first = [match.origin(match.a, name) for name in before]
    second = [match.origin(match.b, name) for name in after]
    if None in first or None in second or first == second or (any_order and first[::-1] == second):
        return []
    if {origin[0] for origin in first if origin} != {origin[0] for origin in second if origin}:
        return []
    was = [describe_tensor(match.a.index, name) for name in before]
    return [
        {"what": what, "before": was, "after": [describe_tensor(match.b.index, n) for n in after]}
    ]


def _listed(side: Side) -> Iterator[tuple[int, Op]]:
    for at, op in enumerate(side.document.ops):
        if op.module not in side.ignored and not canonical.only_moves(op, side.copies):
            yield at, op


def _entry(
    change: Literal["added", "removed", "changed"], index: int, op: Op, changes: list[Change]
) -> ChangedOp:
    return {
        "change": change,
        "name": op.name,
        "module": op.module,
        "index": index,
        "source": op.source,
        "changes": changes,
    }


def _written_position(before: Op, after: Op) -> str | None:
    """Return the first differing argument that `Op.arguments` knows only by its position."""
    shared = (key for key in before.arguments if key.isdecimal() and key in after.arguments)
    return next((key for key in shared if before.arguments[key] != after.arguments[key]), None)


def _tensors(side: Side, names: list[str]) -> list[Tensor]:
    return [side.index.tensors[name] for name in names]


def _forms(tensors: list[Tensor]) -> list[str]:
    return [f"{tensor.shape} {tensor.dtype}" for tensor in tensors]
