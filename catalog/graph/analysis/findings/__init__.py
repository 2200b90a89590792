"""What is worth a look in one run of a model. One cause is one finding, however much it touches."""

from collections.abc import Callable, Iterable
from functools import partial

from catalog.graph.analysis import items
from catalog.graph.analysis.findings import behaviour, recorded, unused
from catalog.graph.analysis.findings.cases import Case, report
from catalog.graph.analysis.findings.liveness import Liveness
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Finding, FindingKind, FindingsAnswer
from catalog.graph.document import Property, Verdict
from catalog.graph.formatting import some

# The kinds that experiments find, with the property that each breaks.
TESTED: dict[FindingKind, Property] = {
    "batch_leak": "batch",
    "future_leak": "causal",
    "padding_leak": "padding",
    "non_finite": "finite",
}
_NOT_CHECKED = Verdict(reason="The model was traced without checks.")

# In the order of an answer's errors, and then of its notes.
CHECKS: dict[FindingKind, Callable[[Liveness], Iterable[Case]]] = {
    **{kind: partial(behaviour.broken, name) for kind, name in TESTED.items()},
    "dropout_in_eval": behaviour.dropout_in_eval,
    "scrambled_reshape": behaviour.scrambled_reshape,
    "accidental_broadcast": behaviour.accidental_broadcast,
    "double_softmax": behaviour.double_softmax,
    "never_ran": unused.never_ran,
    "unused_result": unused.unused_results,
    "no_gradient": unused.no_gradient,
    "unregistered_module": recorded.unregistered_modules,
    "tied_weights": recorded.tied_weights,
    "blind_spot": recorded.blind_spots,
}


def findings(index: GraphIndex) -> FindingsAnswer:
    liveness, document = Liveness(index), index.document
    unchecked = list(_skipped(liveness).values())
    if document.backward and document.backward.hidden:
        unchecked.append(
            f"Whether {some(document.backward.hidden)} get a gradient is up to the backward method "
            "of a custom autograd function, or to FSDP, and neither is traced."
        )
    if document.invariants["batch"] and document.batch_dims is None:
        guessed = [name for name, dims in index.axes.batch_dims.items() if dims == [1]]
        if guessed:
            label = index.tensors[guessed[0]].label or guessed[0]
            unchecked.append(
                f"The model mixes along dimension 0 of {label}, so dimension 1 was taken for the "
                f"batch. If it is not sequence-first, check with --batch-dims {label}=0."
            )
    found = [finding for each in findings_by_kind(liveness).values() for finding in each]
    verdicts = {name: (document.checks or {}).get(name, _NOT_CHECKED) for name in TESTED.values()}
    return {
        "items": sorted(found, key=lambda finding: finding["severity"] != "error"),
        "invariants": document.invariants,
        "untested": {name: each.reason for name, each in verdicts.items() if each.held is None},
        "mode": document.mode,
        "inputs": items.input_items(document),
        "unchecked": unchecked,
        **items.listing(document),
    }


def findings_by_kind(liveness: Liveness) -> dict[FindingKind, list[Finding]]:
    """Return the findings of each check that could run."""
    skipped = _skipped(liveness)
    return {
        kind: report(kind, check(liveness)) for kind, check in CHECKS.items() if kind not in skipped
    }


def _skipped(liveness: Liveness) -> dict[FindingKind, str]:
    """Return each check that cannot run, with the reason."""
    reasons: dict[FindingKind, str] = {}
    if not liveness.document.outputs:
        reasons["unused_result"] = "Unused results were not checked: the run returned no tensor."
    if liveness.why_no_gradients:
        reasons["no_gradient"] = f"Gradients were not checked: {liveness.why_no_gradients}"
    return reasons
