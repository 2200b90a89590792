"""The modules that were added, removed, renamed or changed."""

from collections.abc import Iterator
from typing import Any

from catalog.graph.analysis.diff.modules import ModuleMatch, Side
from catalog.graph.answers import Block, Change, ChangedModule, RenamedModule
from catalog.graph.formatting import last_name, parent_of


def blocks(match: ModuleMatch, side: Side) -> list[Block]:
    """Return the outermost modules that only `side` has, less what merely moved into them."""
    lone = dict.fromkeys(match.unpaired(side))
    modules = side.structure.modules
    found: list[Block] = []
    for path in lone:
        if parent_of(path) in lone:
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
    found: list[RenamedModule] = []
    # The entry that each module would extend, by its parent, its number and its former number.
    runs: dict[tuple[str, int, int], RenamedModule] = {}
    for new in match.b.children:
        old = match.back.get(new)
        if not old:
            continue
        same_parent = match.pairs.get(parent_of(old)) == parent_of(new)
        if same_parent and last_name(old) == last_name(new):
            continue
        kind = match.b.structure.modules[new].type
        fresh: RenamedModule = {"path": new, "before": old, "type": kind, "count": 0}
        entry = fresh
        if is_renumbered(match, old):
            number, former = int(last_name(new)), int(last_name(old))
            entry = runs.get((parent_of(new), number, former), fresh)
            runs[parent_of(new), number + 1, former + 1] = entry
        entry["count"] += 1
        if entry is fresh:
            found.append(entry)
    return found


def is_renumbered(match: ModuleMatch, old: str) -> bool:
    new = match.pairs[old]
    is_numbered = last_name(old).isdecimal() and last_name(new).isdecimal()
    return is_numbered and match.pairs.get(parent_of(old)) == parent_of(new)


def changed(match: ModuleMatch) -> list[ChangedModule]:
    owners = _first_owners(match.a), _first_owners(match.b)
    sweeping = {what: dict(_sweeping(match, what)) for what in ("dtype", "trainable")}
    found: list[ChangedModule] = []
    for new in match.b.children:
        if new not in match.back:
            continue
        old = match.back[new]
        scope = match.b.structure.scope(new)
        changes = [covered[new] for covered in sweeping.values() if new in covered]
        skipped = {what for what in sweeping if not sweeping[what].keys().isdisjoint(scope)}
        if old in match.replaced:
            own = list(_replacement(match, old, new))
        else:
            own = [*_settings(match, old, new), *_weights(match, old, new, owners, skipped)]
        if own and match.b.structure.modules[new].is_layer:
            own += _differing("result.shape", _result(match.a, old), _result(match.b, new))
        if changes := own + changes:
            kind = match.b.structure.modules[new].type
            found.append({"path": new, "type": kind, "changes": changes})
    return found


def _differing(what: str, before: Any, after: Any) -> list[Change]:
    return [] if before == after else [{"what": what, "before": before, "after": after}]


def _replacement(match: ModuleMatch, old: str, new: str) -> Iterator[Change]:
    before, after = match.a.structure.modules[old], match.b.structure.modules[new]
    yield from _differing("type", before.type, after.type)
    held = [last_name(p) for p in match.a.children[old]], [*map(last_name, match.b.children[new])]
    yield from _differing("children", *held)
    yield from _differing("params", before.params, after.params)


def _settings(match: ModuleMatch, old: str, new: str) -> Iterator[Change]:
    before, after = match.a.structure.modules[old], match.b.structure.modules[new]
    yield from _differing("type", before.type, after.type)
    # A block that knows its own number, as in `layer_idx`, is no more changed than renumbered.
    steps = set(zip(old.split("."), new.split("."), strict=False))
    for key in dict.fromkeys([*before.settings, *after.settings]):
        values = before.settings.get(key), after.settings.get(key)
        is_position = ("idx" in key or "index" in key) and tuple(map(str, values)) in steps
        if not is_position:
            yield from _differing(key, *values)
    if len(before.aliases) != len(after.aliases):
        above = match.a.structure.modules[parent_of(old)], match.b.structure.modules[parent_of(new)]
        if len(above[0].aliases) == len(above[1].aliases):
            yield from _differing("aliases", before.aliases, after.aliases)


def _weights(
    match: ModuleMatch,
    old: str,
    new: str,
    owners: tuple[dict[str, tuple[str, str]], dict[str, tuple[str, str]]],
    skipped: set[str],
) -> Iterator[Change]:
    a, b = match.a.structure, match.b.structure
    first, second = a.modules[old].owns, b.modules[new].owns
    for key in dict.fromkeys([*first, *second]):
        before = a.tensors[first[key]] if key in first else None
        after = b.tensors[second[key]] if key in second else None
        yield from _differing(f"{key}.shape", before and before.shape, after and after.shape)
        if before is None or after is None:
            continue
        for what in ("dtype", "trainable", "role"):
            if what not in skipped:
                yield from _differing(f"{key}.{what}", getattr(before, what), getattr(after, what))
        (path, attribute), owner = owners[0][before.name], owners[1][after.name]
        if (match.pairs.get(path), attribute) != owner:
            was = None if (path, attribute) == (old, key) else before.name
            yield from _differing(
                f"{key}.tied_to", was, None if owner == (new, key) else after.name
            )


def _first_owners(side: Side) -> dict[str, tuple[str, str]]:
    modules = reversed(side.structure.document.modules)
    return {name: (m.path, key) for m in modules for key, name in reversed(m.owns.items())}


def _sweeping(match: ModuleMatch, what: str) -> Iterator[tuple[str, Change]]:
    """Yield each outermost container whose parameters all changed alike, as when it is frozen."""
    a, b = match.a.structure, match.b.structure
    seen: dict[str, set[tuple[Any, Any]]] = {}
    for old, new in match.pairs.items():
        for key in a.modules[old].owns.keys() & b.modules[new].owns.keys():
            before = a.tensors[a.modules[old].owns[key]]
            after = b.tensors[b.modules[new].owns[key]]
            values = getattr(before, what), getattr(after, what)
            if before.role == "parameter" or values[0] != values[1]:
                for path in b.scope(new):
                    seen.setdefault(path, set()).add(values)
    for path, (values, *others) in seen.items():
        if not others and (not path or len(seen[parent_of(path)]) > 1):
            for change in _differing(f"weights.{what}", *values):
                yield path, change


def _result(side: Side, path: str) -> list[int | None] | None:
    ops = side.structure.document.ops
    made = [ops[index].outputs[0] for index in side.own_ops[path] if ops[index].outputs]
    return side.structure.tensors[made[-1]].shape if made else None
