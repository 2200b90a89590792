"""The Cypher that follows values or gradients. `catalog.graph.analysis.flow` defines the answers.

A walk starts at a Module and ends in `DISTINCT` or `min(length(walk))`, with its other end free.
Neo4j then runs it as one breadth-first search that meets each op once. Any other form lists
paths, and each residual block doubles those.

An op's `scope` holds the `index` of each module around it, from the root down, and `layer` that
of its layer, if it is in one. So its unit at a depth is `coalesce(scope[depth], layer)`.
"""

from functools import cache

from catalog.projection.questions.fragments import (
    ABOUT_GRAPH,
    GRAPH,
    MODULE_FIELDS,
    PAGE,
    TENSOR_FIELDS,
    each_module,
    module_named,
    module_numbered,
)
from catalog.projection.schema import FORWARD, Pass

# Only its first line names `$graph`, so that a version's lookup can take that line's place.
_ASKED = f"""\
{GRAPH}
{module_named("asked", "$of", "g.id")}
WITH g, asked, coalesce($depth, CASE WHEN NOT asked.is_layer THEN asked.depth END) AS depth"""
_UNIT = """CASE WHEN asked.index IN op.scope THEN asked.index
    ELSE coalesce(op.scope[depth], op.layer) END"""
_INPUTS = f"""COLLECT {{
    UNWIND walked AS ops UNWIND ops AS op
    MATCH (op)<-[:INPUT_TO {{used: true}}]-(t) WHERE t.role = 'input'
    WITH DISTINCT t ORDER BY t.index
    RETURN t {{{TENSOR_FIELDS}}}
  }}"""


class _Direction:
    """The patterns for walking one pass with the flow, or against it."""

    def __init__(self, names: Pass, *, backwards: bool) -> None:
        self.steps = (
            f"<-[:{names.enters}|{names.feeds}*]-"
            if backwards
            else f"-[:{names.exits}|{names.feeds}*]->"
        )
        # The node that a step leaves, and the one that it comes to.
        self.left, self.met = (
            ("endNode(step)", "startNode(step)")
            if backwards
            else ("startNode(step)", "endNode(step)")
        )
        # Modules feed each other too, by the same type of relationship.
        self.stays_on_ops = f"{self.met}:{names.label}"
        self.inputs = _INPUTS if backwards and names is FORWARD else "[]"
        self.loop = f"{names.loop}_{'source' if backwards else 'target'}"


def _each_step(*conditions: str) -> str:
    return "all(step IN relationships(walk) WHERE " + "\n    AND ".join(conditions) + ")"


def _about(names: Pass) -> str:
    return ABOUT_GRAPH if names is FORWARD else f"{ABOUT_GRAPH}, g.has_backward AS has_backward"


@cache
def neighbours(names: Pass, *, backwards: bool) -> str:
    """Feeders or consumers: the walk goes on only from ops that are in no other unit."""
    out, back = _Direction(names, backwards=backwards), _Direction(names, backwards=not backwards)
    goes_on = (
        f"(asked.index IN {out.left}.scope\n"
        f"      OR coalesce({out.left}.scope[depth], {out.left}.layer) IS NULL)"
    )
    in_unit = f"""CASE WHEN asked.index IN {back.met}.scope THEN asked.index
        ELSE coalesce({back.met}.scope[depth], {back.met}.layer) END = m.index"""
    name = "op.name" if names is FORWARD else "head([(op)-[:GRAD_OF]->(made) | made.name])"
    return f"""\
{_ASKED}
CALL (asked, depth) {{
  MATCH walk = (asked){out.steps}(op)
  WHERE {_each_step(out.stays_on_ops, goes_on)}
  WITH DISTINCT op
  WITH {_UNIT} AS unit,
    collect(op) AS ops, min(op.index) AS first
  // A layer that feeds itself stores its place among its own neighbours.
  WITH unit, ops, CASE WHEN unit <> asked.index THEN first
    WHEN unit = asked.index AND depth IS NULL THEN asked.{out.loop} END AS first
  ORDER BY first
  RETURN collect(CASE WHEN first IS NOT NULL THEN unit END) AS units,
    collect(CASE WHEN unit IS NULL OR unit = asked.index THEN ops END) AS walked,
    coalesce(head(collect(CASE WHEN unit IS NULL THEN ops END)), []) AS between
}}
CALL (asked, depth, units, between) {{
  UNWIND units AS unit WITH * {PAGE}
  {module_numbered("m", "unit", "asked.graph")}
  CALL (asked, depth, between, m) {{
    WITH * WHERE between <> []
    MATCH walk = (m){back.steps}(op)
    WHERE all(step IN relationships(walk) WHERE CASE WHEN {back.left} = m
      THEN {in_unit}
      ELSE {back.met} IN between END)
    WITH DISTINCT op WHERE op IN between
    WITH {name} AS name, op.index AS index
    WITH name, min(index) AS first ORDER BY first
    RETURN collect(name) AS through
  }}
  RETURN collect(m {{{MODULE_FIELDS}, through}}) AS items
}}
RETURN items,
  {out.inputs} AS inputs,
  {_about(names)}"""


@cache
def reachable(names: Pass, *, backwards: bool) -> str:
    """Upstream or downstream."""
    out = _Direction(names, backwards=backwards)
    return f"""\
{_ASKED}
CALL (asked, depth) {{
  MATCH walk = (asked){out.steps}(op)
  WHERE {_each_step(out.stays_on_ops)}
  WITH DISTINCT op
  WITH {_UNIT} AS unit,
    collect(op) AS ops, min(op.index) AS first
  ORDER BY first
  RETURN collect(CASE WHEN unit <> asked.index THEN unit END) AS units, collect(ops) AS walked
}}
RETURN COLLECT {{
    UNWIND units AS unit WITH * {PAGE}
    {module_numbered("m", "unit", "asked.graph")}
    RETURN m {{{MODULE_FIELDS}, through: []}}
  }} AS items,
  {out.inputs} AS inputs,
  {_about(names)}"""


@cache
def path(names: Pass) -> str:
    """Measure each op's distance to `b`, then go from `a` to the earliest nearer op each time."""
    back = _Direction(names, backwards=True)

    def end(op: str) -> str:
        return f"last([m IN {op}.scope WHERE m IN [a.index, b.index]])"

    leaves_b = f"({back.left} <> b OR {end(back.met)} = b.index)"
    stops_at_a = f"coalesce({end(back.left)} <> a.index, true)"
    return f"""\
{GRAPH}
{module_named("a", "$a")}
{module_named("b", "$b")}
CALL (a, b) {{
  MATCH walk = (b){back.steps}(op)
  WHERE {_each_step(back.stays_on_ops, leaves_b, stops_at_a)}
  WITH op, min(length(walk)) AS distance
  ORDER BY distance, op.index
  WITH distance, collect(op) AS level,
    head(collect(CASE WHEN {end("op")} = a.index THEN op END)) AS start
  ORDER BY distance
  RETURN collect(level) AS levels,
    head(collect(CASE WHEN start IS NOT NULL THEN {{op: start, distance: distance}} END)) AS nearest
}}
WITH g, a, b, nearest.op AS start, reverse(levels[..coalesce(nearest.distance - 1, 0)]) AS levels
WITH g, a, b, reduce(route = [start], level IN levels |
  route + [at IN [last(route)] | head([op IN level WHERE (at)-[:{names.feeds}]->(op)])]) AS route
// A walk from `b` starts at its border, so it misses a step straight from an `a` inside it.
WITH g, CASE WHEN a <> b AND EXISTS {{
    MATCH (a)-[:{names.exits}]->(source)-[:{names.feeds}]->(target)
    WHERE {end("source")} = a.index
      AND {end("target")} = b.index
  }} THEN [a.index, b.index]
  ELSE [unit IN [op IN route | coalesce({end("op")}, op.layer)]
    WHERE unit IS NOT NULL] END AS units
RETURN COLLECT {{
    UNWIND [i IN range(0, size(units) - 1) WHERE i = 0 OR units[i] <> units[i - 1]] AS i
    WITH units[i] AS unit {PAGE}
    {module_numbered("m", "unit")}
    RETURN m {{{MODULE_FIELDS}}}
  }} AS items,
  {_about(names)}"""


@cache
def layer_edges(names: Pass) -> str:
    return f"""\
{GRAPH}
RETURN COLLECT {{
    {each_module("source")}
    WITH source MATCH (source)-[:{names.feeds}]->(target)
    WITH source.path AS source, target.path AS target ORDER BY source, target {PAGE}
    RETURN {{source: source, target: target}}
  }} AS items,
  {_about(names)}"""


@cache
def unit_edges(names: Pass, *, by_type: bool) -> str:
    """Edges between the modules at `$depth`, or between the outermost ones of `$types`."""
    back = _Direction(names, backwards=True)
    chosen = f"""
WITH g, COLLECT {{
  {each_module("m")}
  WHERE any(name IN $types WHERE name = m.type OR name IN m.bases)
  RETURN m.index
}} AS chosen"""

    def unit(op: str) -> str:
        if by_type:
            return f"head([m IN {op}.scope WHERE m IN chosen])"
        return f"coalesce({op}.scope[$depth], {op}.layer)"

    goes_on = f"""CASE WHEN {back.left} = target
      THEN {unit(back.met)} = target.index
      ELSE coalesce({unit(back.left)} = target.index, true) END"""
    return f"""\
{GRAPH}{chosen if by_type else ""}
RETURN COLLECT {{
    {each_module("target")}
    WITH target MATCH walk = (target){back.steps}(op)
    WHERE {_each_step(back.stays_on_ops, goes_on)}
    WITH DISTINCT target, op
    WITH DISTINCT target, {unit("op")} AS unit WHERE unit <> target.index
    {module_numbered("source", "unit")}
    WITH source.path AS source, target.path AS target ORDER BY source, target {PAGE}
    RETURN {{source: source, target: target}}
  }} AS items,
  {_about(names)}"""
