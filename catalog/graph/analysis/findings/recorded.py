"""Findings that the tracer recorded outright."""

from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case, UniqueNames
from catalog.graph.analysis.findings.run import Run
from catalog.graph.formatting import counted, module_name

_BLIND = {
    "escape": "A value leaves torch",
    "untracked_write": "A tensor is written from outside torch",
    "unseen_call": "Work happens out of the trace's sight",
}


def blind_spots(run: Run) -> Iterator[Case]:
    unique = UniqueNames()
    for spot in run.document.blind_spots:
        place = module_name(spot.module)
        detail = f" ({spot.detail})" if spot.detail else ""
        text = f"{_BLIND[spot.kind]} in {place}{detail}, so edges may be missing."
        yield Case(spot.module, spot.source, text, [unique(f"{place}/{spot.kind}/{spot.detail}")])


def unregistered_modules(run: Run) -> Iterator[Case]:
    unique = UniqueNames()
    groups: dict[tuple[str, str, str | None], list[int]] = {}
    for module in run.document.unregistered or ():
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
