"""The modules that were added, removed, renamed or changed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from catalog.graph.analysis.diff.module_match import ComparedGraph, ModuleMatch
from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.answers import Block, Change, ChangedModule, RenamedModule
from catalog.graph.format.canonical import is_torch_quantized
from catalog.graph.format.equivalence import values_differ

# For each weight, the first module and attribute that hold it.
_Owners = dict[str, tuple[str, str]]


def differing(what: str, before: Any, after: Any) -> list[Change]:
    return [] if before == after else [{"what": what, "before": before, "after": after}]


def blocks(match: ModuleMatch, side: ComparedGraph) -> list[Block]:
    """Return the outermost modules that only `side` has, less what merely moved into them."""
    lone = dict.fromkeys(match.unpaired(side))
    modules = side.index.modules
    found: list[Block] = []
    for path in lone:
        if side.index.parent(path) in lone or path in side.ignored:
            continue
        params, flops = modules[path].params, modules[path].flops
        pending = list(side.children[path])
        for below in pending:  # Grows as it goes.
            if below in lone:
                pending += side.children[below]
            else:
                params, flops = params - modules[below].params, flops - modules[below].flops
        kind = modules[path].type
        found.append({"path": path, "type": kind, "params": max(params, 0), "flops": max(flops, 0)})
    return found


def renamed(match: ModuleMatch) -> list[RenamedModule]:
    a, b = match.a.index, match.b.index
    found: list[RenamedModule] = []
    # The entry that each module would extend, by its parent, its number and its former number.
    runs: dict[tuple[str, int, int], RenamedModule] = {}
    for new in match.b.children:
        old = match.back.get(new, new)
        if old == new or new in match.b.ignored:
            continue
        parent = b.parent(new)
        if match.pairs.get(a.parent(old)) == parent and a.own_name(old) == b.own_name(new):
            continue
        fresh: RenamedModule = {"path": new, "before": old, "type": b.modules[new].type, "count": 0}
        entry = fresh
        if is_renumbered(match, old):
            number, former = int(b.own_name(new)), int(a.own_name(old))
            entry = runs.get((parent, number, former), fresh)
            runs[parent, number + 1, former + 1] = entry
        entry["count"] += 1
        if entry is fresh:
            found.append(entry)
    return found


def is_renumbered(match: ModuleMatch, old: str) -> bool:
    a, b, new = match.a, match.b, match.pairs[old]
    same_parent = match.pairs.get(a.index.parent(old)) == b.index.parent(new)
    return same_parent and a.is_numbered(old) and b.is_numbered(new)


def changed(match: OpMatch) -> list[ChangedModule]:
    a, b = match.a, match.b
    owners = _first_owners(a), _first_owners(b)
    throughout = {
        "dtype": _throughout(match, "weights.dtype", _weight_values(match, "dtype")),
        "trainable": _throughout(match, "weights.trainable", _weight_values(match, "trainable")),
        "grad_enabled": _throughout(match, "grad_enabled", _gradient_modes(match)),
    }
    found: list[ChangedModule] = []
    for new in b.children:
        if new not in match.modules.back or new in b.ignored:
            continue
        old = match.modules.back[new]
        scope = b.index.scope(new)
        covered = {what for what, paths in throughout.items() if not paths.keys().isdisjoint(scope)}
        if old in match.modules.replaced:
            own = list(_replacement(match, old, new, covered))
        else:
            own = [*_settings(match, old, new), *_weights(match, old, new, owners, covered)]
        if own and b.index.modules[new].is_layer:
            shapes = _result_shape(a, old), _result_shape(b, new)
            own += differing("result.shape", *shapes) if None not in shapes else []
        if changes := own + [paths[new] for paths in throughout.values() if new in paths]:
            found.append({"path": new, "type": b.index.modules[new].type, "changes": changes})
    return found


def _replacement(match: OpMatch, old: str, new: str, covered: set[str]) -> Iterator[Change]:
    before, after = match.a.index.modules[old], match.b.index.modules[new]
    yield from differing("type", before.type, after.type)
    dtypes = _main_dtype(match.a, old), _main_dtype(match.b, new)
    if all(dtypes) and "dtype" not in covered:
        yield from differing("weights.dtype", *dtypes)
    for key, values in match.comparison.settings(before, after).items():
        if key in before.settings and key in after.settings:
            yield from differing(key, *values)
    yield from differing("params", before.params, after.params)
    # That a quantized layer packs its weights, and cannot train them, is no news.
    if is_torch_quantized(before) == is_torch_quantized(after):
        if (before.params, after.params) != (before.trainable_params, after.trainable_params):
            yield from differing(
                "trainable_params", before.trainable_params, after.trainable_params
            )
        yield from differing("children", match.a.child_names(old), match.b.child_names(new))


def _main_dtype(side: ComparedGraph, path: str) -> str | None:
    """Return the dtype of most of the parameters in and below a module."""
    sizes: Counter[str] = Counter()
    for below in side.subtree(path):
        for name in side.index.modules[below].owns.values():
            if (tensor := side.index.tensors[name]).role == "parameter":
                sizes[tensor.dtype] += math.prod(filter(None, tensor.shape))
    return max(sizes, key=sizes.__getitem__, default=None)


def _settings(match: OpMatch, old: str, new: str) -> Iterator[Change]:
    a, b = match.a.index.modules, match.b.index.modules
    before, after = a[old], b[new]
    yield from differing("type", before.type, after.type)
    # A block that knows its own number, as in `layer_idx`, is no more changed than renumbered.
    steps = set(zip(old.split(".")[::-1], new.split(".")[::-1], strict=False))
    for key, (was, now) in match.comparison.settings(before, after).items():
        if not (("idx" in key or "index" in key) and (str(was), str(now)) in steps):
            yield from differing(key, was, now)
    parents = a[match.a.index.parent(old)], b[match.b.index.parent(new)]
    if len(before.aliases) != len(after.aliases) and len(parents[0].aliases) == len(
        parents[1].aliases
    ):
        yield from differing("aliases", before.aliases, after.aliases)


def _weights(
    match: OpMatch, old: str, new: str, owners: tuple[_Owners, _Owners], covered: set[str]
) -> Iterator[Change]:
    a, b = match.a.index, match.b.index
    first, second = a.modules[old].owns, b.modules[new].owns
    for key in {**first, **second}:
        before = a.tensors[first[key]] if key in first else None
        after = b.tensors[second[key]] if key in second else None
        yield from differing(f"{key}.shape", before and before.shape, after and after.shape)
        if before is None or after is None:
            continue
        for what in ("dtype", "trainable", "role"):
            if what not in covered:
                yield from differing(f"{key}.{what}", getattr(before, what), getattr(after, what))
        if values_differ(before, after):
            yield from differing(f"{key}.checksum", before.checksum, after.checksum)
        (path, attribute), owner = owners[0][before.name], owners[1][after.name]
        if (match.modules.pairs.get(path), attribute) != owner:
            was = None if (path, attribute) == (old, key) else before.name
            yield from differing(f"{key}.tied_to", was, None if owner == (new, key) else after.name)


def _first_owners(side: ComparedGraph) -> _Owners:
    modules = reversed(side.document.modules)
    return {name: (m.path, key) for m in modules for key, name in reversed(m.owns.items())}


def _throughout(
    match: OpMatch, what: str, values: Iterable[tuple[str, tuple[Any, Any]]]
) -> dict[str, Change]:
    """Find each outermost module in which all `values` changed alike, as when it is frozen."""
    b = match.b
    seen: dict[str, set[tuple[Any, Any]]] = {}
    for new, pair in values:
        for path in b.index.scope(new) if new not in b.ignored else ():
            seen.setdefault(path, set()).add(pair)
    alike = {path for path, pairs in seen.items() if len(pairs) == 1 and path in match.modules.back}
    return {
        path: change
        for path in alike
        if alike.isdisjoint(b.index.scope(path)[:-1])
        for change in differing(what, *next(iter(seen[path])))
    }


def _weight_values(match: OpMatch, what: str) -> Iterator[tuple[str, tuple[Any, Any]]]:
    a, b = match.a.index, match.b.index
    for old, new in match.modules.pairs.items():
        first, second = a.modules[old].owns, b.modules[new].owns
        for key in first.keys() & second.keys():
            before, after = a.tensors[first[key]], b.tensors[second[key]]
            values = getattr(before, what), getattr(after, what)
            if before.role == "parameter" or values[0] != values[1]:
                yield new, values


def _gradient_modes(match: OpMatch) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for old, new in match.pairs.items():
        before, after = match.a.document.ops[old], match.b.document.ops[new]
        if match.comparison.is_differentiated(before, after):
            yield after.module, (before.grad_enabled, after.grad_enabled)


def _result_shape(side: ComparedGraph, path: str) -> list[int | None] | None:
    ops = side.document.ops
    made = [ops[at].outputs[0] for at in side.own_ops[path] if ops[at].outputs]
    return side.index.tensors[made[-1]].shape if made else None
