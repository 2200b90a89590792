"""Totals over the whole catalog. Each model's share is kept, and read again when it changes."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from datetime import date, timedelta
from heapq import nlargest, nsmallest
from typing import NamedTuple

from catalog.projection.search.search import UNCOUNTED_OPS
from catalog.protocol.search import Overview, Period, Totals
from catalog.settings.queries import SearchSettings
from catalog.storage.database import Reads, Record

# Every change to a model adds to its history, and Neo4j keeps this count ready.
_CHANGES = "MATCH (event:Event) RETURN count(event) AS changes"
_MODELS = """
MATCH (m:Model) WHERE NOT m.archived {chosen}
OPTIONAL MATCH (m)-[:CURRENT]->(v)-[:HAS_GRAPH]->(g)
WITH m, v, g,
  m.name + ' ' + m.updated_at.epochMillis + ' ' + coalesce(g.layout + ' ' + g.findings, '') AS stamp
"""
# One list is far quicker to fetch than a record for each model.
_STAMPS = _MODELS.format(chosen="") + "RETURN collect(stamp) AS stamps"
_SHARES = f"""{_MODELS.format(chosen="AND m.name IN $names")}
RETURN stamp, m.name AS model, m.team AS team, v.number AS version,
  coalesce(m.params, 0) AS params, coalesce(m.flops, 0) AS flops,
  coalesce({UNCOUNTED_OPS}, 0) AS uncounted_ops,
  coalesce(g.errors, 0) AS findings, m.updated_at.epochMillis AS updated,
  m.updated_at.epochMillis < timestamp() - $settling AS is_settled,
  m.created_at.epochSeconds / 86400 AS created_day,
  [(m)-[:HAS_VERSION]->(each) | each.created_at.epochSeconds / 86400] AS version_days,
  COLLECT {{
    MATCH (u:Usage {{graph: v.graph, kind: 'type'}}) USING INDEX SEEK u:Usage(graph, kind, name)
    WHERE u.name IS NOT NULL RETURN [u.name, u.layers]
  }} AS layer_types
"""
# A change this recent may not have been seen whole, or another may share its millisecond.
_SETTLING_MILLISECONDS = 2000
_PERIOD_STARTS: dict[Period, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
    "year": lambda day: day.replace(month=1, day=1),
}
_EPOCH = date(1970, 1, 1)


class _Share(NamedTuple):
    """What one model adds. Its `stamp` starts with its name, and changes whenever the rest may."""

    stamp: str
    model: str
    team: str | None
    version: int | None
    params: int
    flops: int
    uncounted_ops: int
    findings: int
    updated: int
    is_settled: bool
    created_day: int
    version_days: list[int]
    layer_types: list[tuple[str, int]]


class Overviews:
    """Keeps an overview until anything in the catalog changes."""

    def __init__(self, db: Reads, settings: SearchSettings) -> None:
        self._db = db
        self._settings = settings
        self._kept: dict[Period, tuple[int, float, Overview]] = {}
        self._settled: dict[str, _Share] = {}
        self._lock = threading.Lock()

    def get(self, period: Period) -> Overview:
        changes = self._db.read(_CHANGES)[0]["changes"]
        with self._lock:
            seen, until, overview = self._kept.get(period, (None, 0, None))
            if overview is None or seen != changes or time.monotonic() > until:
                overview = _overview(self._shares(), period, self._settings)
                until = time.monotonic() + self._settings.overview_seconds
                self._kept[period] = changes, until, overview
            return overview

    def _shares(self) -> list[_Share]:
        stamps = self._db.read(_STAMPS)[0]["stamps"]
        shares = [self._settled[stamp] for stamp in stamps if stamp in self._settled]
        if names := [stamp.partition(" ")[0] for stamp in stamps if stamp not in self._settled]:
            found = self._db.read(_SHARES, names=names, settling=_SETTLING_MILLISECONDS)
            shares += {row["model"]: _Share(**row) for row in found}.values()
        self._settled = {share.stamp: share for share in shares if share.is_settled}
        return shares


def _overview(shares: list[_Share], period: Period, settings: SearchSettings) -> Overview:
    teams, rows = _teams(shares), settings.overview_rows
    ready = [share for share in shares if share.version is not None]
    points = nlargest(settings.overview_points, ready, lambda share: share.updated)
    found = nsmallest(rows, (s for s in ready if s.findings), lambda s: (-s.findings, s.model))
    return Overview.model_validate(
        {
            "totals": {name: sum(team[name] for team in teams) for name in Totals.model_fields},
            "teams": teams,
            "over_time": _over_time(shares, period),
            "points": points,
            "layer_types": _layer_types(ready)[:rows],
            "findings": [
                {"model": s.model, "version": s.version, "count": s.findings} for s in found
            ],
        },
        from_attributes=True,
    )


def _teams(shares: Collection[_Share]) -> list[Record]:
    by_team: dict[str | None, list[_Share]] = defaultdict(list)
    for share in shares:
        by_team[share.team].append(share)
    teams: list[Record] = [
        {
            "team": team,
            "models": len(own),
            "versions": sum(len(share.version_days) for share in own),
            "params": sum(share.params for share in own),
            "flops": sum(share.flops for share in own),
            "findings": sum(share.findings for share in own),
        }
        for team, own in by_team.items()
    ]
    return sorted(teams, key=lambda team: (-team["models"], team["team"] is None, team["team"]))


def _over_time(shares: Collection[_Share], period: Period) -> list[Record]:
    days = {
        "models": Counter(share.created_day for share in shares),
        "versions": Counter(day for share in shares for day in share.version_days),
    }
    added: dict[date, Counter[str]] = defaultdict(Counter)
    for kind, counts in days.items():
        for day, count in counts.items():
            added[_PERIOD_STARTS[period](_EPOCH + timedelta(day))][kind] += count
    so_far = Counter(dict.fromkeys(days, 0))
    periods = []
    for start, new in sorted(added.items()):
        so_far.update(new)
        periods.append({"start": start, **so_far, **{f"new_{kind}": new[kind] for kind in days}})
    return periods


def _layer_types(shares: Collection[_Share]) -> list[Record]:
    """A model counts if a search for the type finds it, as it does for a subclass."""
    counts: dict[str, list[int]] = defaultdict(list)
    for share in shares:
        for name, layers in share.layer_types:
            counts[name].append(layers)
    types: list[Record] = [
        {"type": name, "models": len(each), "layers": sum(each)}
        for name, each in counts.items()
        if any(each)
    ]
    return sorted(types, key=lambda row: (-row["models"], -row["layers"], row["type"]))
