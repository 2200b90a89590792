"""What is worth a look in one run of a model. One cause is one finding, however much it touches."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from catalog.graph.analysis import items
from catalog.graph.analysis.findings import behaviour, recorded, unused
from catalog.graph.analysis.findings.cases import Case, report
from catalog.graph.analysis.findings.liveness import Liveness
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Finding, FindingKind, FindingsAnswer
from catalog.graph.document import Property, Verdict


class Check(NamedTuple):
    """One kind of finding."""

    cases: Callable[[Liveness], Iterable[Case]]
    # Each returns a sentence for `unchecked`, or None: why it cannot run, and what it cannot judge.
    skipped: Callable[[Liveness], str | None] = lambda liveness: None
    caveat: Callable[[Liveness], str | None] = lambda liveness: None


# The kinds that experiments find, with the property that each breaks.
TESTED: dict[FindingKind, Property] = {
    "batch_leak": "batch",
    "future_leak": "causal",
    "padding_leak": "padding",
    "non_finite": "finite",
}
_NOT_CHECKED = Verdict(reason="The model was traced without checks.")

# In the order of an answer's errors, and then of its notes.
CHECKS: dict[FindingKind, Check] = {
    **{kind: Check(partial(behaviour.broken, name)) for kind, name in TESTED.items()},
    "dropout_in_eval": Check(behaviour.dropout_in_eval),
    "scrambled_reshape": Check(behaviour.scrambled_reshape),
    "accidental_broadcast": Check(behaviour.accidental_broadcast),
    "double_softmax": Check(behaviour.double_softmax),
    "never_ran": Check(unused.never_ran),
    "unused_result": Check(unused.unused_results, unused.why_results_unchecked),
    "no_gradient": Check(
        unused.no_gradient, unused.why_gradients_unchecked, unused.hidden_gradients
    ),
    "unregistered_module": Check(recorded.unregistered_modules),
    "tied_weights": Check(recorded.tied_weights),
    "blind_spot": Check(recorded.blind_spots),
}


def findings(index: GraphIndex) -> FindingsAnswer:
    liveness, document = Liveness(index), index.document
    notes = (note(liveness) for check in CHECKS.values() for note in (check.skipped, check.caveat))
    found = [finding for some in findings_by_kind(liveness).values() for finding in some]
    verdicts = {name: (document.checks or {}).get(name, _NOT_CHECKED) for name in TESTED.values()}
    return {
        "items": sorted(found, key=lambda finding: finding["severity"] != "error"),
        "invariants": document.invariants,
        "untested": {name: each.reason for name, each in verdicts.items() if each.held is None},
        "mode": document.mode,
        "inputs": items.input_items(document),
        "unchecked": list(filter(None, notes)),
        **items.listing(document),
    }


def findings_by_kind(liveness: Liveness) -> dict[FindingKind, list[Finding]]:
    """Return the findings of each check that could run."""
    return {
        kind: report(kind, check.cases(liveness))
        for kind, check in CHECKS.items()
        if not check.skipped(liveness)
    }
