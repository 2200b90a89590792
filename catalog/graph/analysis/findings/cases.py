"""The places where a check failed, and how they are grouped into findings."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from catalog.graph.answers import Finding, FindingKind, Severity
from catalog.graph.formatting import counted, module_name, some


class Case(NamedTuple):
    """One place where a check failed."""

    module: str
    source: str | None
    message: str
    names: list[str]
    severity: Severity = "error"
    op: int | None = None


class UniqueNames:
    """Numbers a name from its second use on, for things that have no path of their own."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}/{self._uses[name]}"


def report(kind: FindingKind, cases: Iterable[Case]) -> list[Finding]:
    """Make one finding of the cases that the same line causes in block after block."""
    groups: dict[tuple[str | None, ...], list[Case]] = {}
    for case in cases:
        pattern = (re.sub(r"(?<![^._])\d+(?![^./])", "*", name) for name in case.names)
        groups.setdefault((case.source, case.severity, *pattern), []).append(case)
    found: list[Finding] = []
    for first, *rest in groups.values():
        message = first.message
        if rest:
            places = some([module_name(case.module) for case in rest], 2)
            message += f" The same holds in {counted(len(rest), 'more place')}: {places}."
        names = list(dict.fromkeys(name for case in (first, *rest) for name in case.names))
        found.append(
            {
                "key": f"{kind}:{names[0]}",
                "kind": kind,
                "severity": first.severity,
                "module": first.module,
                "op": first.op,
                "source": first.source,
                "message": message,
                "names": names,
            }
        )
    return found
