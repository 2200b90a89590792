"""Memory and time in a diff, where both versions have a profile that can be compared."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from catalog.errors import InvalidInput
from catalog.graph.analysis.diff.budgets import MEASURED, check_budgets
from catalog.graph.answers import Diff, Total
from catalog.graph.graph import Graph
from catalog.graph.profiles.profile import Profile


def diff_with_profiles(
    graphs: tuple[Graph, Graph],
    profiles: tuple[Sequence[Profile], Sequence[Profile]],
    ignore: str | Iterable[str] = (),
    limits: Mapping[str, str] | None = None,
) -> Diff:
    """Diff two graphs, with the first two of their profiles that are of one kind of device."""
    measured = {name: limit for name, limit in (limits or {}).items() if name in MEASURED}
    others = {name: limit for name, limit in (limits or {}).items() if name not in MEASURED}
    body = graphs[0].diff(graphs[1], ignore=ignore, max=others)
    pairs = [(a, b) for a in profiles[0] for b in profiles[1] if _conditions(a) == _conditions(b)]
    totals = _totals(*pairs[0]) if pairs else {}
    for name in measured:
        if name not in totals:
            raise InvalidInput(
                f"The budget for {name} needs that figure of both versions: profiles of the same "
                "kind of device and autocast, and for time, of the same size and threads. Add "
                "--profile when you trace them."
            )
    if totals:
        before = pairs[0][0]
        body["profiled_on"] = f"{before.device}, at {before.document.example}"
        cast(dict[str, Any], body).update(totals)
        body["budgets"] += check_budgets(totals, measured)
    return body


def _conditions(profile: Profile) -> tuple[object, ...]:
    """Without weights, version 1 was for the CPU. And one call may have a loss, and one none."""
    document = profile.document
    has_loss = "loss" in document.training.assumptions
    return (
        profile.device,
        document.autocast,
        has_loss,
        profile.device == "meta" and document.version,
    )


def _totals(before: Profile, after: Profile) -> dict[str, Total]:
    """Both are taken at the first one's size. An unknown figure or a bound is left out."""
    both, size = (before, after), before.document.example
    figures: dict[str, list[int]] = {}
    for name, train in (("memory", False), ("training_memory", True)):
        with suppress(InvalidInput):
            answers = [p.memory(size.batch, size.length, train) for p in both]
            if all(answer["basis"] != "upper_bound" for answer in answers):
                figures[name] = [answer["peak_bytes"] for answer in answers]
    if (size, before.document.threads) == (after.document.example, after.document.threads):
        for name, backward in (("time", False), ("backward_time", True)):
            with suppress(InvalidInput):
                figures[name] = [round(p.seconds(backward=backward) * 1e6) for p in both]
    return {name: {"before": a, "after": b, "change": b - a} for name, (a, b) in figures.items()}
