"""The functional ops that were added, removed or given other arguments, and the edges between."""

from collections.abc import Hashable, Iterator
from typing import Literal

from catalog.graph.analysis.diff.module_changes import differing
from catalog.graph.analysis.diff.module_match import ComparedGraph
from catalog.graph.analysis.diff.op_match import OpMatch, describe_op, describe_tensor
from catalog.graph.analysis.diff.sizes import ChangedSizes
from catalog.graph.analysis.flow import nearest_units
from catalog.graph.answers import Change, ChangedModule, ChangedOp, RewiredEdge
from catalog.graph.document import Op, Tensor
from catalog.graph.format import canonical

# Stands for any op of a module that only one version has, where it is not seen through.
_BLOCKED = -1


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
        self._sizes = ChangedSizes(match)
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
        match, comparison = self._match, self._match.comparison
        taken = _tensors(match.a, before.inputs), _tensors(match.b, after.inputs)
        self._sizes.add(*taken)
        forms = [sorted(_forms(tensors)) for tensors in taken]
        is_fed_alike = not self._inputs_differ and forms[0] == forms[1]
        arguments = comparison.arguments(before, after)
        for key, (was, now) in arguments.items():
            follows = (
                (self._modes_differ and key in ("training", "train", "dropout_p"))
                or (isinstance(was, str) and isinstance(now, str) and (was, now) in self._casts)
                or (not is_fed_alike and self._sizes.explain(before, after, key, was, now))
            )
            if not follows:
                yield {"what": f"argument {key}", "before": was, "after": now, "name": key}
        if is_fed_alike and not arguments and not comparison.has_varying_size(before, after):
            made = _tensors(match.a, before.outputs), _tensors(match.b, after.outputs)
            for number, (first, second) in enumerate(zip(*made, strict=False)):
                name = f"result {number}" if number else "result"
                yield from differing(f"{name}.shape", first.shape, second.shape)
                if (first.dtype, second.dtype) not in self._casts:
                    yield from differing(f"{name}.dtype", first.dtype, second.dtype)
        is_listed = not self._switched.isdisjoint(match.b.index.scope(after.module))
        if not is_listed and comparison.is_differentiated(before, after):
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


def _listed(side: ComparedGraph) -> Iterator[tuple[int, Op]]:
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


def _tensors(side: ComparedGraph, names: list[str]) -> list[Tensor]:
    return [side.index.tensors[name] for name in names]


def _forms(tensors: list[Tensor]) -> list[str]:
    return [f"{tensor.shape} {tensor.dtype}" for tensor in tensors]


def rewired(match: OpMatch) -> list[RewiredEdge]:
    """Return the edges that only one version has.

    They are taken between ops, not layers: a Llama block that loses its residual loses an op edge
    or two, and a layer edge from every earlier block to every later one.
    """
    found: dict[tuple[str, str, str], RewiredEdge] = {}
    for _, edge in rewired_by_source(match):
        found.setdefault((edge["change"], edge["source"], edge["target"]), edge)
    return list(found.values())


def rewired_by_source(match: OpMatch) -> list[tuple[Hashable, RewiredEdge]]:
    """Give each such edge with its source in the second version: an op's index or a tensor."""
    a, b = _Wiring(match, match.a), _Wiring(match, match.b)
    return [*a.missing_from(b, "removed"), *b.missing_from(a, "added")]


class _Wiring:
    """One version's edges between the ops, inputs and weights that both versions have.

    Each of those goes by its index or name in the second version, and the output by None.
    """

    def __init__(self, match: OpMatch, side: ComparedGraph) -> None:
        self._side, self._second = side, match.b.document.ops
        is_first = side is match.a
        self._ops = {
            (old if is_first else new): new
            for old, new in match.pairs.items()
            # Dropout, or a cast, may make a tensor in one version and hand one on in the other.
            if bool(match.a.document.ops[old].outputs) == bool(self._second[new].outputs)
        }
        leaves = match.inputs | match.weights
        self._leaves = {(old if is_first else new): new for old, new in leaves.items()}
        self._lone_modules = set(match.modules.unpaired(side))
        # For each source, a tensor that it gives.
        self._tensors: dict[Hashable, str] = {key: name for name, key in self._leaves.items()}
        for at, shared in self._ops.items():
            self._tensors.update((shared, name) for name in side.document.ops[at].outputs[:1])
        self.direct = self._sources(through_lone_modules=False)
        self.possible = self._sources(through_lone_modules=True)

    def missing_from(
        self, other: "_Wiring", change: Literal["added", "removed"]
    ) -> Iterator[tuple[Hashable, RewiredEdge]]:
        """An edge that now passes through an added block is not missing."""
        index, ignored = self._side.index, self._side.ignored
        own = {shared: at for at, shared in self._ops.items()}
        for target, sources in self.direct.items():
            for source in sorted(sources - other.possible[target], key=self._tensors.__getitem__):
                name = self._tensors[source]
                ends = index.producers.get(name), None if target is None else own[target]
                if any(at is not None and index.document.ops[at].module in ignored for at in ends):
                    continue
                edge: RewiredEdge = {
                    "change": change,
                    "source": describe_tensor(index, name),
                    "target": "output" if target is None else describe_op(index, own[target]),
                    "module": "" if target is None else self._second[target].module,
                    "index": target,
                }
                yield source, edge

    def _sources(self, *, through_lone_modules: bool) -> dict[int | None, frozenset[Hashable]]:
        """For each shared op, what feeds it when this version's own ops are seen through.

        Say that `b(a(x))` became `b(new(a(x)) * 2)`, where `new` is a layer. In the second version
        nothing shared feeds `b`, since `new` is in the way. With `through_lone_modules`, `a` does.
        So the first version's edge from `a` to `b` is not missing, and the second has no new one.
        """
        index, document = self._side.index, self._side.document
        shared = self._ops
        paired_calls = {(document.ops[at].module, document.ops[at].call) for at in shared}

        def is_lone(op: Op) -> bool:
            """A layer's extra call, as in a longer loop, is in the way as a new layer is."""
            is_layer = index.modules[op.module].is_layer
            is_lone_call = is_layer and bool(op.module) and (op.module, op.call) not in paired_calls
            return is_lone_call or op.module in self._lone_modules

        units: list[Hashable | None] = [
            shared.get(at, _BLOCKED if not through_lone_modules and is_lone(op) else None)
            for at, op in enumerate(document.ops)
        ]
        reads = [self._reads(op) for op in document.ops]
        # One more node stands for the output.
        reads.append([*document.outputs, *document.output_reads])
        sources = [[index.producers[n] for n in names if n in index.producers] for names in reads]
        entering: dict[int, frozenset[Hashable]] = {
            at: frozenset(self._leaves[name] for name in names if name in self._leaves)
            for at, names in enumerate(reads)
        }
        return {
            shared.get(at): arriving - {_BLOCKED}
            for at, arriving in nearest_units(sources, [*units, None], entering=entering)
            if at in shared or at == len(document.ops)
        }

    def _reads(self, op: Op) -> list[str]:
        """Leave out a layer's own weights, whose use changes only with its settings or the mode."""
        module = self._side.index.modules[op.module]
        if module.is_layer or op.module in self._lone_modules:
            return [name for name in op.used if name not in module.owns.values()]
        return op.used
