"""Weights that have several names."""

from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case
from catalog.graph.analysis.findings.run import Run
from catalog.graph.formatting import some


def tied_weights(run: Run) -> Iterator[Case]:
    index, modules = run.index, run.document.modules
    owners: dict[str, list[str]] = {}
    for module in modules:
        for attribute, name in module.owns.items():
            if index.tensors[name].role == "parameter":
                owners.setdefault(name, []).append(f"{module.path}.{attribute}".lstrip("."))
    sources = {name: op.source for op in run.document.ops for name in op.used if name in owners}
    for name, names in owners.items():
        if len(names) > 1:
            text = f"{some(names)} are one and the same parameter."
            yield Case(index.parent(names[-1]), sources.get(name), text, names)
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
            yield Case(module.path, first or module.source, text, names)
