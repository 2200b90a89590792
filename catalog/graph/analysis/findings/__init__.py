"""What is worth a look in one run of a model. One cause is one finding, however much it touches."""

from collections import Counter
from collections.abc import Iterator

from catalog.graph.analysis import items
from catalog.graph.analysis.findings.gradients import no_gradient, why_unchecked
from catalog.graph.analysis.findings.idle import idle_modules, never_ran
from catalog.graph.analysis.findings.reporting import Case, report
from catalog.graph.analysis.findings.unused import dead_ops, unused_results
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Finding, FindingsAnswer
from catalog.graph.formatting import last_name, module_name, parent_of, some

_BLIND = {
    "escape": "A value leaves torch",
    "untracked_write": "A tensor is written from outside torch",
    "unseen_call": "Work happens out of the trace's sight",
}


def findings(structure: GraphIndex) -> FindingsAnswer:
    document = structure.document
    unchecked = []
    idle = idle_modules(structure)
    found = never_ran(structure, idle)
    dead: set[int] = set()
    if document.outputs:
        dead = dead_ops(structure)
        found += unused_results(structure, dead)
    else:
        unchecked.append("Unused results were not checked: the run returned no tensor.")
    if reason := why_unchecked(document):
        unchecked.append(f"Gradients were not checked: {reason}")
    else:
        found += no_gradient(structure, idle, dead)
    if document.backward and document.backward.hidden:
        unchecked.append(
            f"Whether {some(document.backward.hidden)} get a gradient is up to the backward "
            "method of a custom autograd function, or to FSDP, and neither is traced."
        )
    found += report("tied_weights", _ties(structure))
    found += _blind_spots(structure)
    return {
        "items": found,
        "mode": document.mode,
        "inputs": items.input_items(document),
        "unchecked": unchecked,
        **items.listing(document),
    }


def _ties(structure: GraphIndex) -> Iterator[Case]:
    modules = structure.document.modules
    owners: dict[str, list[str]] = {}
    for module in modules:
        for attribute, name in module.owns.items():
            if structure.tensors[name].role == "parameter":
                owners.setdefault(name, []).append(f"{module.path}.{attribute}".lstrip("."))
    sources = {
        name: op.source for op in structure.document.ops for name in op.used if name in owners
    }
    for name, names in owners.items():
        if len(names) > 1:
            text = f"{some(names)} are one and the same parameter."
            yield Case(parent_of(names[-1]), sources.get(name), text, names)
    for module in modules:
        # The children of a shared module have other names too, which say nothing new.
        above = structure.modules[parent_of(module.path)].path
        aliases = [
            alias
            for alias in module.aliases
            if (structure.modules[parent_of(alias)].path, last_name(alias))
            != (above, last_name(module.path))
        ]
        if aliases and module.params:
            names = [module.path, *aliases]
            text = f"{some(names)} are one and the same {module.type}, and so share weights."
            first = next((sources[name] for name in module.owns.values() if name in sources), None)
            yield Case(module.path, first or module.source, text, names)


def _blind_spots(structure: GraphIndex) -> list[Finding]:
    seen: Counter[str] = Counter()
    cases = []
    for spot in structure.document.blind_spots:
        name = f"{module_name(spot.module)}/{spot.kind}/{spot.detail}"
        seen[name] += 1
        detail = f" ({spot.detail})" if spot.detail else ""
        text = (
            f"{_BLIND[spot.kind]} in {module_name(spot.module)}{detail}, so edges may be missing."
        )
        numbered = name if seen[name] == 1 else f"{name}/{seen[name]}"
        cases.append(Case(spot.module, spot.source, text, [numbered]))
    return report("blind_spot", cases)
