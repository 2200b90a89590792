"""What changed between two graphs.

Modules are paired first, then the ops of each pair. What follows from a listed change, such as
every shape after a wider layer, is not listed again.
"""

from collections.abc import Iterable, Mapping

from catalog.graph.analysis import items
from catalog.graph.analysis.diff import module_changes
from catalog.graph.analysis.diff.budgets import check_budgets
from catalog.graph.analysis.diff.module_match import ModuleMatch, ignore_modules
from catalog.graph.analysis.diff.op_changes import OpChanges, rewired
from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.analysis.diff.review import review
from catalog.graph.analysis.diff.run_changes import (
    changed_findings,
    first_difference,
    run_changes,
    totals,
    totals_of_identical,
)
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Diff, Total
from catalog.graph.format.equivalence import Comparison


def compare_graphs(
    first: GraphIndex,
    second: GraphIndex,
    ignore: str | Iterable[str] = (),
    limits: Mapping[str, str] | None = None,
) -> tuple[Diff, OpMatch | None]:
    """Return the diff, and the pairing behind it unless the graphs are the same."""
    patterns = [ignore] if isinstance(ignore, str) else list(ignore)
    comparison = Comparison(first.document, second.document)
    if comparison.same_graph():
        figures = totals_of_identical(first.document, second.document)
        return _without_changes(first, second, figures, limits), None

    a = first if comparison.first is first.document else GraphIndex(comparison.first)
    b = second if comparison.second is second.document else GraphIndex(comparison.second)
    match = OpMatch(ModuleMatch(a, b), comparison)
    ignored = ignore_modules(match.modules, patterns)
    body = _without_changes(first, second, totals(match), limits)
    body["ignored"] = ignored
    if not _list_changes(body, match):
        match.a.ignored, match.b.ignored = set(), set()
        if ignored and _list_changes(body.copy(), match):
            return body, None
        body["run"].append(first_difference(comparison.first, comparison.second))
    body["identical"] = False
    body["findings"] = changed_findings(match)
    body["review"] = review(body, match)
    return body, match


def _list_changes(body: Diff, match: OpMatch) -> bool:
    """Fill the lists of changes, and say whether any has an entry."""
    body["added"] = module_changes.blocks(match.modules, match.b)
    body["removed"] = module_changes.blocks(match.modules, match.a)
    body["changed"] = module_changes.changed(match)
    body["renamed"] = module_changes.renamed(match.modules)
    body["rewired"] = rewired(match)
    body["ops"] = list(OpChanges(match, body["changed"]))
    body["run"] = list(run_changes(match))
    return any(body[k] for k in ("added", "removed", "changed", "renamed", "rewired", "ops", "run"))


def _without_changes(
    first: GraphIndex,
    second: GraphIndex,
    figures: dict[str, Total],
    limits: Mapping[str, str] | None,
) -> Diff:
    spots = items.blind_spot_items(second.document)
    spots += [spot for spot in items.blind_spot_items(first.document) if spot not in spots]
    return {
        "identical": True,
        "params": figures["params"],
        "trainable_params": figures["trainable_params"],
        "flops": figures["flops"],
        "uncounted_ops": figures["uncounted_ops"],
        "budgets": check_budgets(figures, limits or {}),
        "findings": {"new": [], "mended": []},
        "review": [],
        "added": [],
        "removed": [],
        "changed": [],
        "renamed": [],
        "rewired": [],
        "ops": [],
        "run": [],
        "ignored": [],
        "blind_spots": spots,
    }
