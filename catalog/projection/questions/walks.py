"""The Cypher that follows values or gradients. `catalog.graph.analysis.walks` defines the answers.

A walk starts at a Module or a Port and ends in `DISTINCT` or `min(length(walk))`, with its other
end free. Neo4j then runs it as one breadth-first search that meets each op once. Any other form
lists paths, and each residual block doubles those.
"""

from functools import cache

from catalog.graph.answers import By
from catalog.projection.questions.fragments import (
    ABOUT_GRAPH,
    CURRENT_GRAPH,
    PAGE,
    TENSOR_FIELDS,
    each,
)
from catalog.projection.questions.units import End, Grouping, Kind, find_unit, item
from catalog.projection.schema import FORWARD, Pass


class _Direction:
    """The patterns for walking one pass with the flow, or against it."""

    def __init__(self, names: Pass, *, backwards: bool) -> None:
        self.steps = (
            f"<-[:{names.enters}|{names.feeds}*]-"
            if backwards
            else f"-[:{names.exits}|{names.feeds}*]->"
        )
        self.step = f"<-[:{names.feeds}]-" if backwards else f"-[:{names.feeds}]->"
        # The node that a step leaves, and the one that it comes to.
        self.left, self.met = (
            ("endNode(step)", "startNode(step)")
            if backwards
            else ("startNode(step)", "endNode(step)")
        )
        self.label = names.label
        self.loop = f"{names.loop}_{'source' if backwards else 'target'}"

    def walk(self, start: str, begins: str, goes_on: str) -> str:
        """Match `op`. The first step must meet `begins`, and each later one `goes_on`."""
        # Modules feed each other too, by the same type of relationship.
        return f"""MATCH walk = ({start}){self.steps}(op)
  WHERE all(step IN relationships(walk) WHERE {self.met}:{self.label}
    AND CASE WHEN {self.left} = {start} THEN {begins}
      ELSE {goes_on} END)"""


@cache
def related(
    names: Pass, kind: Kind, grouping: Grouping, *, backwards: bool, is_direct: bool
) -> str:
    """Only its first line names `$graph`, so that a version's lookup can take that line's place."""
    out, back = _Direction(names, backwards=backwards), _Direction(names, backwards=not backwards)
    asked, by = End("asked", "of", kind), grouping.by
    is_alike = kind == ("calls" if by == "call" else "module")

    def unit(op: str) -> str:
        own = asked.unit(op) if is_alike else "-1"
        return f"CASE WHEN {asked.holds(op)} THEN {own}\n    ELSE {grouping.unit(op)} END"

    def goes_on(op: str) -> str:
        return f"({asked.holds(op)} OR {grouping.unit(op)} IS NULL)" if is_direct else "true"

    # Where an asked module or call is in its own answer, and with which calls.
    first, stacks = "CASE WHEN NOT is_own THEN first END", "stacks"
    reached, counts = "", f"NOT {asked.holds('op')}"
    if is_alike and by == "call":
        first, reached = "first", "\n  WITH collect(op) AS reached UNWIND reached AS op"
        counts += f""" OR (size($options.of_calls) > 1 AND EXISTS {{
      MATCH (op){back.step}(other:{names.label})
      WHERE other IN reached AND {goes_on("other")}
        AND coalesce({unit("other")}, -1) <> {asked.unit("op")} }})"""
    elif is_alike and is_direct and not grouping.has_types:
        first = f"CASE WHEN NOT is_own THEN first WHEN depth IS NULL THEN asked.{out.loop} END"
        stacks = f"CASE WHEN is_own THEN [c IN asked.{out.loop}_calls | [c]] ELSE stacks END"
    level = "coalesce($options.depth, CASE WHEN NOT asked.is_layer THEN asked.depth END)"
    name = "op.name" if names is FORWARD else "head([(op)-[:GRAD_OF]->(made) | made.name])"
    through = f"""
  CALL (*) {{
    WITH * WHERE between <> []
    {back.walk("m", f"{unit(back.met)} = unit", f"{back.met} IN between")}
    WITH DISTINCT op WHERE op IN between
    WITH {name} AS name, op.index AS index
    WITH name, min(index) AS first ORDER BY first
    RETURN collect(name) AS through
  }}"""
    return f"""\
{CURRENT_GRAPH}
{asked.match()}
WITH g, asked, {level if kind == "module" else "$options.depth"} AS depth{grouping.prelude()}
CALL (*) {{
  {out.walk("asked", "true" if kind == "port" else asked.holds(out.met), goes_on(out.left))}
  WITH DISTINCT op{reached}
  WITH {unit("op")} AS unit, {asked.holds("op")} AS is_own,
    collect(op) AS ops, collect(DISTINCT op.stack) AS stacks,
    min(CASE WHEN {counts} THEN op.index END) AS first
  WITH unit, is_own, ops, {stacks} AS stacks,
    {first} AS first
  ORDER BY first
  RETURN collect(CASE WHEN unit IS NOT NULL AND first IS NOT NULL THEN [unit, stacks] END) AS units,
    collect({"CASE WHEN unit IS NULL OR is_own THEN ops END" if is_direct else "ops"}) AS walked,
    coalesce(head(collect(CASE WHEN unit IS NULL THEN ops END)), []) AS between
}}
CALL (*) {{
  UNWIND units AS found WITH *, found[0] AS unit, found[1] AS stacks {PAGE}
  {find_unit(by, "unit")}{through if is_direct else ""}
  {item(by, ", through" if is_direct else ", through: []")}
  RETURN collect(item) AS items
}}
RETURN items,
  {_inputs(kind) if names is FORWARD and backwards else "[]"} AS inputs,
  {_outputs(kind) if names is FORWARD and not backwards else "[]"} AS outputs,
  g.steering_inputs AS steering_inputs, {_about(names)}"""


def _inputs(kind: Kind) -> str:
    found = "UNWIND walked AS ops UNWIND ops AS op MATCH (op)<-[:INPUT_TO {used: true}]-(t)"
    if kind == "port":
        # An input may be returned with no op in between.
        found = """UNWIND walked + [[asked]] AS ops UNWIND ops AS op
    MATCH (op)-[r:INPUT_TO|HOLDS]-(t) WHERE r.used OR op.kind = 'output' WITH t"""
    return f"""COLLECT {{
    {found} WHERE t.role = 'input'
    WITH DISTINCT t ORDER BY t.index
    RETURN t {{{TENSOR_FIELDS}}}
  }}"""


def _outputs(kind: Kind) -> str:
    found = "UNWIND walked AS ops UNWIND ops AS op MATCH (op)-[:ENTERS]->(p)"
    if kind == "port":
        found = """UNWIND walked + [[asked]] AS ops UNWIND ops AS op
    UNWIND [(op)-[:ENTERS]->(made) | made]
      + [(op)-[:HOLDS]->()<-[:HOLDS]-(same) WHERE op.kind = 'input' | same] AS p WITH p"""
    return f"""COLLECT {{
    {found} WHERE p.kind = 'output' AND p.tensor IS NOT NULL
    WITH DISTINCT p ORDER BY p.index
    RETURN {{name: p.place, tensor: p.tensor}}
  }}"""


@cache
def path(names: Pass, a_kind: Kind, b_kind: Kind, by: By) -> str:
    """Measure each op's distance to `b`, then go from `a` to the earliest nearer op each time."""
    back, grouping = _Direction(names, backwards=True), Grouping(by)
    a, b = End("a", "a", a_kind), End("b", "b", b_kind)

    def holds(end: End, op: str) -> str:
        """An op that both ends hold is the inner one's."""
        if a_kind == b_kind == "module":
            return f"last([s IN {op}.scope WHERE s IN [a.index, b.index]]) = {end.variable}.index"
        other = b if end is a else a
        return f"({end.holds(op)} AND ($options.{end.parameter}_is_inner OR NOT {other.holds(op)}))"

    def signed(index: str, is_call: bool) -> str:
        return f"-1 - {index}" if is_call else index

    unit = f"""CASE WHEN {holds(a, "op")} THEN {signed(a.unit("op"), a_kind == "calls")}
    WHEN {holds(b, "op")} THEN {signed(b.unit("op"), b_kind == "calls")}
    ELSE {signed(grouping.unit("op"), by == "call")} END"""
    begins = "true" if b_kind == "port" else f"coalesce({holds(b, back.met)}, false)"
    is_start = f"EXISTS {{ (a)-[:{names.exits}]->(op) }}" if a_kind == "port" else holds(a, "op")
    # A walk from `b` starts at its border, so it misses a step straight from an `a` inside it.
    one_step = f"""
WITH g, a, b, chosen, coalesce(head(COLLECT {{
    MATCH (a)-[:{names.exits}]->(source)-[:{names.feeds}]->(target)
    WHERE {holds(a, "source")} AND NOT {holds(b, "source")}
      AND {holds(b, "target")}
      AND (size(route) <> 2 OR [source.index, target.index] < [route[0].index, route[1].index])
    RETURN [source, target] ORDER BY source.index, target.index
  }}), route) AS route"""
    found = f"{find_unit('module', 'unit')}\n  {item('module')}"
    if by == "call" or "calls" in (a_kind, b_kind):
        found = f"""CALL (g, unit, stacks) {{
  WITH * WHERE unit >= 0 {found} RETURN item
  UNION ALL
  WITH * WHERE unit < 0 {find_unit("call", "-1 - unit")}
  {item("call")} RETURN item
  }}"""
    is_joined = "route <> []"
    if a_kind == b_kind == "port" and names is FORWARD:
        is_joined += (
            " OR EXISTS { (a {kind: 'input'})-[:HOLDS]->()<-[:HOLDS]-(b {kind: 'output'}) }"
        )
    return f"""\
{CURRENT_GRAPH}
{a.match()}
{b.match()}
WITH g, a, b, null AS {"depth" if by == "call" else "depth, null AS chosen"}{grouping.prelude()}
CALL (a, b) {{
  {back.walk("b", begins, f"NOT coalesce({holds(a, back.left)}, false)")}
  WITH op, min(length(walk)) AS distance
  ORDER BY distance, op.index
  WITH distance, collect(op) AS level, head(collect(CASE WHEN {is_start} THEN op END)) AS start
  ORDER BY distance
  RETURN collect(level) AS levels,
    head(collect(CASE WHEN start IS NOT NULL THEN {{op: start, distance: distance}} END)) AS nearest
}}
WITH g, a, b, chosen, [op IN [nearest.op] WHERE op IS NOT NULL] AS start,
  reverse(levels[..coalesce(nearest.distance - 1, 0)]) AS levels
WITH g, a, b, chosen, reduce(route = start, level IN levels |
  route + [at IN [last(route)] | head([op IN level WHERE (at)-[:{names.feeds}]->(op)])]) AS route\
{"" if "port" in (a_kind, b_kind) else one_step}
WITH *, null AS depth
WITH g, a, b, {is_joined} AS is_joined, [visit IN [op IN route | [{unit}, op.stack]]
  WHERE visit[0] IS NOT NULL] AS visits
WITH *, [i IN range(0, size(visits))
  WHERE i IN [0, size(visits)] OR visits[i][0] <> visits[i - 1][0]] AS starts
CALL (g, visits, starts) {{
  UNWIND range(0, size(starts) - 2) AS i
  WITH i, visits[starts[i]][0] AS unit, [v IN visits[starts[i]..starts[i + 1]] | v[1]] AS stacks
  {found}
  WITH item ORDER BY i
  RETURN collect(item) AS items
}}
RETURN CASE WHEN is_joined THEN ({a.port_items()} + items + {b.port_items()})[$skip..][..$limit]
    ELSE [] END AS items,
  {_about(names)}"""


@cache
def layer_edges(names: Pass) -> str:
    return f"""\
{CURRENT_GRAPH}
RETURN COLLECT {{
    {each("Module", "source")}
    WITH source MATCH (source)-[:{names.feeds}]->(target)
    WITH source.path AS source, target.path AS target ORDER BY source, target {PAGE}
    RETURN {{source: source, target: target}}
  }} AS items,
  {_about(names)}"""


@cache
def unit_edges(names: Pass, grouping: Grouping) -> str:
    """Edges between any other units: a walk back from each, through ops outside all of them."""
    back, unit = _Direction(names, backwards=True), grouping.unit
    targets, target, name = each("Module", "m"), "m", "source.path AS source, target.path AS target"
    if grouping.by == "call":
        targets = (
            f"{each('Call', 'call')}\n    WHERE chosen[call.index] MATCH (m)-[:HAS_CALL]->(call)"
        )
        target, name = "call", "source_call.name AS source, target.name AS target"
    goes_on = f"coalesce({unit(back.left)} = target.index, true)"
    return f"""\
{CURRENT_GRAPH}
WITH g, $options.depth AS depth{grouping.prelude()}
RETURN COLLECT {{
    {targets}
    WITH m, {target} AS target
    {back.walk("m", f"{unit(back.met)} = target.index", goes_on)}
    WITH DISTINCT target, op
    WITH DISTINCT target, {unit("op")} AS unit WHERE unit <> target.index
    {find_unit(grouping.by, "unit", "source")}
    WITH {name} ORDER BY source, target {PAGE}
    RETURN {{source: source, target: target}}
  }} AS items,
  {_about(names)}"""


def _about(names: Pass) -> str:
    about = f"g.unknown AS unknown, {ABOUT_GRAPH}"
    return about if names is FORWARD else f"{about}, g.has_backward AS has_backward"
