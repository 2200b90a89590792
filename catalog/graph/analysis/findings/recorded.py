"""Findings that the document states outright: tied weights, blind spots, unregistered modules."""

from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case, UniqueNames
from catalog.graph.analysis.findings.liveness import Liveness
from catalog.graph.formatting import counted, module_name, some


def tied_weights(liveness: Liveness) -> Iterator[Case]:
    index, modules = liveness.index, liveness.document.modules
    owners: dict[str, list[str]] = {}
    for module in modules:
        for attribute, name in module.owns.items():
            if index.tensors[name].role == "parameter":
                owners.setdefault(name, []).append(f"{module.path}.{attribute}".lstrip("."))
    sources = {
        name: op.source for op in liveness.document.ops for name in op.used if name in owners
    }
    for name, names in owners.items():
        if len(names) > 1:
            text = f"{some(names)} are one and the same parameter."
            yield Case(index.parent(names[-1]), sources.get(name), text, names, "note")
    for module in modules:
        # The children of a shared module have other names too, which say nothing new.
        above = index.modules[index.parent(module.path)].path
        aliases = [
            alias
            for alias in module.aliases
            if (index.modules[index.parent(alias)].path, index.own_name(alias))
            != (above, index.own_name(module.path))
        ]
        if aliases and module.params:
            names = [module.path, *aliases]
            text = f"{some(names)} are one and the same {module.type}, and so share weights."
            first = next((sources[name] for name in module.owns.values() if name in sources), None)
            yield Case(module.path, first or module.source, text, names, "note")


_BLIND = {
    "escape": "A value leaves torch",
    "untracked_write": "A tensor is written from outside torch",
    "unseen_call": "Work happens out of the trace's sight",
}


def blind_spots(liveness: Liveness) -> Iterator[Case]:
    unique = UniqueNames()
    for spot in liveness.document.blind_spots:
        place = module_name(spot.module)
        detail = f" ({spot.detail})" if spot.detail else ""
        text = f"{_BLIND[spot.kind]} in {place}{detail}, so edges may be missing."
        name = unique(f"{place}/{spot.kind}/{spot.detail}")
        yield Case(spot.module, spot.source, text, [name], "note")


def unregistered_modules(liveness: Liveness) -> Iterator[Case]:
    unique = UniqueNames()
    groups: dict[tuple[str, str, str | None], list[int]] = {}
    for module in liveness.document.unregistered or ():
        if module.trainable_params:
            key = module.module, module.type, module.source
            groups.setdefault(key, []).append(module.trainable_params)
    for (path, kind, source), sizes in groups.items():
        text = (
            f"{counted(len(sizes), f'unregistered {kind} module')} ran in {module_name(path)}, so "
            f"an optimizer and a checkpoint miss {counted(sum(sizes), 'trainable parameter')}. "
            "Keep each module as an attribute, or in a ModuleList or ModuleDict."
        )
        yield Case(path, source, text, [unique(f"{module_name(path)}/{kind}") for _ in sizes])
