"""How far a total may grow, as in `--max flops=+5%`."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from catalog.errors import InvalidInput
from catalog.graph.answers import Budget, Total


class Figure(NamedTuple):
    """A total that a diff reports and that a budget can limit."""

    label: str
    # What each suffix of an amount multiplies it by, in lower case.
    units: Mapping[str, float]


_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_MICROSECONDS = {"": 1, "us": 1, "ms": 10**3, "s": 10**6}
# These come from profiles, and not from the graphs.
MEASURED = {
    "memory": Figure("Inference memory (bytes)", _BYTES),
    "training_memory": Figure("Training memory (bytes)", _BYTES),
    "time": Figure("Forward time (µs)", _MICROSECONDS),
    "backward_time": Figure("Backward time (µs)", _MICROSECONDS),
}
# By the name that `--max` takes, which is also the key of its `Total` in a diff.
BUDGETS: dict[str, Figure] = {
    "params": Figure("Parameters", _COUNTS),
    "trainable_params": Figure("Trainable parameters", _COUNTS),
    "flops": Figure("FLOPs", _COUNTS),
    **MEASURED,
}
_LIMIT = re.compile(r"([+-]?\d{1,30}(?:\.\d{1,30})?) ?(%|[a-z]*)", re.ASCII)


def read_limits(texts: Iterable[str]) -> dict[str, str]:
    """Read limits that are written as `flops=+5%`, one a text or separated by commas."""
    limits: dict[str, str] = {}
    for text in (part for each in texts for part in re.split(r",(?=[^,]*=)", each)):
        name, equals, limit = (part.strip() for part in text.partition("="))
        if not equals or name in limits:
            raise InvalidInput(f"Give each budget once, in the form flops=+5%, and not {text!r}.")
        limits[name] = limit
    return limits


def check_budgets(totals: Mapping[str, Total], limits: Mapping[str, str]) -> list[Budget]:
    """Judge each total by its limit: the most that it may grow, as a share or as an amount."""
    found: list[Budget] = []
    for name, limit in limits.items():
        if name not in BUDGETS:
            raise InvalidInput(f"There is no budget for {name!r}. Use one of {', '.join(BUDGETS)}.")
        if name not in totals:
            raise InvalidInput(f"The budget for {name} needs that figure of both versions.")
        before, units = totals[name]["before"], BUDGETS[name].units
        written = _LIMIT.fullmatch(str(limit).strip().lower())
        if not written or written[2] not in ("%", *units):
            raise InvalidInput(
                f"The budget for {name} is how much it may grow, such as +5% or 0, not {limit!r}."
            )
        unit = Fraction(before) / 100 if written[2] == "%" else Fraction(units[written[2]])
        allowed = before + math.floor(Fraction(written[1]) * unit)
        exceeded = totals[name]["after"] > allowed
        found.append(
            {"figure": name, "limit": str(limit).strip(), "allowed": allowed, "exceeded": exceeded}
        )
    return found
