"""A file of the findings that a team has accepted.

It lists what each finding covers, by name and never by line. So moved code changes nothing, and
an accepted finding that spreads to another layer is new again.
"""

from collections.abc import Iterable, Set
from pathlib import Path
from typing import Literal

import msgspec

from catalog.errors import InvalidInput, NotFound
from catalog.graph.answers import Finding, FindingKind
from catalog.graph.document import FORMAT as GRAPH_FORMAT
from catalog.textfiles import read_text

# The kinds that each version added. An earlier baseline does not judge them.
KINDS_ADDED_IN = {
    2: {"unregistered_module"},
    3: {"batch_leak", "future_leak", "padding_leak", "non_finite", "dropout_in_eval"}
    | {"scrambled_reshape", "accidental_broadcast", "double_softmax"},
}


class _Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["torch-catalog-baseline"]
    version: Literal[1, 2, 3]
    accepted: dict[FindingKind, list[str]]


def read_baseline(path: str | Path) -> set[str]:
    """Return the accepted entries as `kind:name`, and each kind that it does not judge."""
    try:
        baseline = msgspec.json.decode(read_text(Path(path)), type=_Baseline)
    except NotFound as error:
        raise NotFound(f"{error} Write it with `catalog check --write-baseline`.") from None
    except msgspec.MsgspecError as error:
        raise InvalidInput(
            f"{path} is not a baseline: {error}. Write one with `catalog check --write-baseline`."
        ) from None
    entries = {f"{kind}:{name}" for kind, names in baseline.accepted.items() for name in names}
    return entries.union(
        *(kinds for since, kinds in KINDS_ADDED_IN.items() if since > baseline.version)
    )


def write_baseline(path: str | Path, findings: Iterable[Finding]) -> None:
    """Accept exactly these findings: sorted, one name a line, so that changes review well."""
    names: dict[FindingKind, set[str]] = {}
    for finding in findings:
        names.setdefault(finding["kind"], set()).update(finding["names"])
    accepted = {kind: sorted(names[kind]) for kind in sorted(names)}
    text = msgspec.json.encode(_Baseline("torch-catalog-baseline", 3, accepted))
    try:
        if Path(path).is_file() and f'"{GRAPH_FORMAT}"' in read_text(Path(path)):
            raise InvalidInput(f"That would replace the saved graph {path}. Name another file.")
        Path(path).write_bytes(msgspec.json.format(text) + b"\n")
    except OSError as error:
        raise InvalidInput(f"The baseline {path} cannot be written: {error.strerror}.") from None


def unaccepted(findings: Iterable[Finding], accepted: Set[str]) -> list[Finding]:
    """Return the errors that cover anything the baseline does not."""
    errors = (finding for finding in findings if finding["severity"] == "error")
    return [error for error in errors if not is_accepted(error, accepted)]


def is_accepted(finding: Finding, accepted: Set[str]) -> bool:
    return finding["kind"] in accepted or _entries(finding) <= accepted


def unjudged(findings: Iterable[Finding], accepted: Set[str]) -> list[Finding]:
    """Return the findings of kinds that are newer than the baseline."""
    return [finding for finding in findings if finding["kind"] in accepted]


def stale(findings: Iterable[Finding], accepted: Set[str]) -> list[str]:
    """Return the entries that no finding needs any more."""
    return sorted(set(accepted).difference(*KINDS_ADDED_IN.values(), *map(_entries, findings)))


def _entries(finding: Finding) -> set[str]:
    return {f"{finding['kind']}:{name}" for name in finding["names"]}
