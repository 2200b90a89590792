"""Results that reach no output."""

import math
from collections.abc import Iterator

from catalog.graph.analysis.findings.cases import Case, UniqueNames, connected
from catalog.graph.analysis.findings.run import Run
from catalog.graph.formatting import module_name, some


def skipped(run: Run) -> str | None:
    if run.document.outputs:
        return None
    return "Unused results were not checked: the run returned no tensor."


def unused_results(run: Run) -> Iterator[Case]:
    index, document = run.index, run.document
    alive = {
        path
        for at, op in enumerate(document.ops)
        if op.outputs and at not in run.dead
        for path in index.scopes[at]
    }
    unreached = set(document.backward.unreached if document.backward else ())
    unique = UniqueNames()
    for group in connected(index, run.dead):
        # Name each op by the outermost module that is dead as a whole.
        wholes = [next((p for p in index.scopes[at][1:] if p not in alive), None) for at in group]
        names = list(dict.fromkeys(filter(None, wholes)))
        last = document.ops[group[-1]]
        module, subject = (names[0], some(names)) if names else (last.module, "")
        if not names:
            names = [unique(f"{module_name(last.module)}/{last.name}")]
            subject = f"{last.name} in {module_name(last.module)}"
        weights = unreached.intersection(name for at in group for name in document.ops[at].used)
        lost = sum(math.prod(filter(None, index.tensors[name].shape)) for name in weights)
        text = f"The result of {subject} reaches no output.{run.lost_gradients(lost)}"
        yield Case(module, last.source, text, names)
