"""Totals over the whole catalog."""

import threading
import time
from collections import Counter

from catalog.projection.search.filters import UNCOUNTED_OPS
from catalog.protocol.search import Overview, Period, TeamTotals, Totals
from catalog.settings.queries import SearchSettings
from catalog.storage.database import Reads

_CURRENT = "MATCH (m:Model)-[:CURRENT]->(v) WHERE NOT m.archived"
# Sums are floats, since those of 64-bit FLOP counts can overflow.
_TEAMS = """
MATCH (m:Model) WHERE NOT m.archived
OPTIONAL MATCH (m)-[:CURRENT]->()-[:HAS_GRAPH]->(g)
RETURN m.team AS team, count(*) AS models, sum(COUNT { (m)-[:HAS_VERSION]->() }) AS versions,
  sum(toFloat(m.params)) AS params, sum(toFloat(m.flops)) AS flops, sum(g.findings) AS findings
ORDER BY models DESC, team
"""
_ADDED = """
MATCH (m:Model) WHERE NOT m.archived
UNWIND [[m.created_at, 1, 0]] + [(m)-[:HAS_VERSION]->(v) | [v.created_at, 0, 1]] AS added
WITH date.truncate($period, datetime({datetime: added[0], timezone: 'UTC'})) AS start, added
WITH start, sum(added[1]) AS new_models, sum(added[2]) AS new_versions
RETURN toString(start) AS start, new_models, new_versions ORDER BY start
"""
_POINTS = f"""
{_CURRENT}
WITH m, v ORDER BY m.updated_at DESC LIMIT $limit
RETURN m.name AS model, m.current AS version, m.team AS team, m.params AS params, m.flops AS flops,
  {UNCOUNTED_OPS} AS uncounted_ops
"""
_LAYER_TYPES = f"""
{_CURRENT}
WITH v.graph AS graph, count(*) AS models
MATCH (u:Usage {{graph: graph, kind: 'type'}}) USING INDEX SEEK u:Usage(graph, kind, name)
WHERE u.name IS NOT NULL AND u.layers > 0
RETURN u.name AS type, sum(models) AS models, sum(u.layers * models) AS layers
ORDER BY models DESC, layers DESC, type LIMIT $limit
"""
_FINDINGS = f"""
{_CURRENT}
WITH m, v MATCH (v)-[:HAS_GRAPH]->(g) WHERE g.findings > 0
RETURN m.name AS model, v.number AS version, g.findings AS count
ORDER BY count DESC, model LIMIT $limit
"""
# Every change to a model adds to its history, and Neo4j keeps this count ready.
_CHANGES = "MATCH (event:Event) RETURN count(event) AS changes"


class Overviews:
    """Keeps an overview until anything in the catalog changes."""

    def __init__(self, db: Reads, settings: SearchSettings) -> None:
        self._db = db
        self._settings = settings
        self._kept: dict[Period, tuple[int, float, Overview]] = {}
        self._lock = threading.Lock()

    def get(self, period: Period) -> Overview:
        changes = self._db.read(_CHANGES)[0]["changes"]
        with self._lock:
            seen, until, overview = self._kept.get(period, (None, 0, None))
            if overview is None or seen != changes or time.monotonic() > until:
                overview = self._compute(period)
                until = time.monotonic() + self._settings.overview_seconds
                self._kept[period] = changes, until, overview
            return overview

    def _compute(self, period: Period) -> Overview:
        read, rows = self._db.read, self._settings.overview_rows
        teams = [
            TeamTotals(**row | {"params": round(row["params"]), "flops": round(row["flops"])})
            for row in read(_TEAMS)
        ]
        totals = {name: sum(getattr(team, name) for team in teams) for name in Totals.model_fields}
        so_far: Counter[str] = Counter()
        over_time = []
        for row in read(_ADDED, period=period):
            so_far.update(models=row["new_models"], versions=row["new_versions"])
            over_time.append({**row, **so_far})
        return Overview.model_validate(
            {
                "totals": totals,
                "teams": teams,
                "over_time": over_time,
                "points": read(_POINTS, limit=self._settings.overview_points),
                "layer_types": read(_LAYER_TYPES, limit=rows),
                "findings": read(_FINDINGS, limit=rows),
            }
        )
