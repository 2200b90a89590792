"""What is worth a look in one run of a model. One cause is one finding, however much it touches."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from catalog.graph.analysis import items
from catalog.graph.analysis.findings import gradients, idle, recorded, ties, unused
from catalog.graph.analysis.findings.cases import Case, report
from catalog.graph.analysis.findings.run import Run
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Finding, FindingKind, FindingsAnswer


class Check(NamedTuple):
    """One kind of finding."""

    cases: Callable[[Run], Iterable[Case]]
    # Each returns a sentence for `unchecked`, or None: why it cannot run, and what it cannot judge.
    skipped: Callable[[Run], str | None] = lambda run: None
    caveat: Callable[[Run], str | None] = lambda run: None


# In the order of an answer's items.
CHECKS: dict[FindingKind, Check] = {
    "never_ran": Check(idle.never_ran),
    "unused_result": Check(unused.unused_results, unused.skipped),
    "no_gradient": Check(gradients.no_gradient, gradients.skipped, gradients.caveat),
    "unregistered_module": Check(recorded.unregistered_modules),
    "tied_weights": Check(ties.tied_weights),
    "blind_spot": Check(recorded.blind_spots),
}


def findings(index: GraphIndex) -> FindingsAnswer:
    run, document = Run(index), index.document
    notes = (note(run) for check in CHECKS.values() for note in (check.skipped, check.caveat))
    return {
        "items": [finding for some in findings_by_kind(run).values() for finding in some],
        "mode": document.mode,
        "inputs": items.input_items(document),
        "unchecked": list(filter(None, notes)),
        **items.listing(document),
    }


def findings_by_kind(run: Run) -> dict[FindingKind, list[Finding]]:
    """Return the findings of each check that could run."""
    return {
        kind: report(kind, check.cases(run))
        for kind, check in CHECKS.items()
        if not check.skipped(run)
    }
