"""The Cypher that lists a graph's modules and ops."""

from functools import cache

from catalog.graph.figures import FIGURES, SUMMED
from catalog.projection.questions.fragments import (
    ABOUT_GRAPH,
    CURRENT_GRAPH,
    MODULE_FIELDS,
    PAGE,
    TENSOR_FIELDS,
    each,
    module_named,
    numbered,
)
from catalog.projection.questions.units import End, Kind

_INPUTS = "MATCH (op)<-[r:INPUT_TO]-(t) WHERE r.position IS NOT NULL"
_OUTPUTS = "MATCH (op)-[r:PRODUCES]->(t)"
_OP = f"""op {{.index, .name, .module, .call, .arguments, .all_arguments, .aten, .source,
      {", ".join(f".{figure.name}" for figure in FIGURES)},
      call_name: head(COLLECT {{ {numbered("Call", "c", "last(op.stack)")}
        RETURN c.name }}),
      inputs: COLLECT {{ {_INPUTS}
        RETURN t.name ORDER BY r.position }},
      outputs: COLLECT {{ {_OUTPUTS} RETURN t.name ORDER BY r.position }},
      shapes: COLLECT {{ {_OUTPUTS} RETURN t.shape ORDER BY r.position }}}}"""

TREE = f"""\
{CURRENT_GRAPH}
{module_named("top", "$module")}
RETURN COLLECT {{
    MATCH (top)-[:HAS_CHILD*0..]->(m)
    WITH DISTINCT m WHERE $depth IS NULL OR m.depth - top.depth <= $depth
    WITH m ORDER BY m.index {PAGE}
    RETURN m {{{MODULE_FIELDS}, .depth, .aliases, .settings}}
  }} AS items,
  {ABOUT_GRAPH}"""

ONE_OP = f"""\
{CURRENT_GRAPH}
{numbered("Op", "op", "$index")}
RETURN {_OP} AS op,
  COLLECT {{ {_INPUTS}
    RETURN t {{{TENSOR_FIELDS}}} ORDER BY r.position }} AS inputs,
  COLLECT {{ {_OUTPUTS}
    RETURN t {{{TENSOR_FIELDS}}} ORDER BY r.position }} AS outputs,
  COLLECT {{ MATCH (op)<-[:FEEDS]-(other) RETURN other.index ORDER BY other.index }} AS feeders,
  COLLECT {{ MATCH (op)-[:FEEDS]->(other) RETURN other.index ORDER BY other.index }} AS consumers,
  {ABOUT_GRAPH}"""

FINDINGS = f"""\
{CURRENT_GRAPH}
{each("Summary", "s")}
RETURN s.findings AS findings"""


@cache
def ops(kind: Kind, *, reverse: bool) -> str:
    order = "op.graph DESC, op.index DESC" if reverse else "op.graph, op.index"
    asked = End("m", "module", kind)
    span = "m" if kind == "module" else "span"
    found = f"""MATCH (op:Op {{graph: $graph}}) USING INDEX SEEK op:Op(graph, index)
    WHERE {span}.first_op <= op.index <= {span}.last_op AND {asked.holds("op")}"""
    if kind == "calls":
        found = f"{numbered('Call', span, '$options.module_calls[0]')}\n    {found}"
    elif kind == "port":
        found = "MATCH (m)-[:ENTERS|EXITS]-(op)"
    return f"""\
{CURRENT_GRAPH}
{asked.match()}
RETURN COLLECT {{
    {found}
    WITH op ORDER BY {order} {PAGE}
    RETURN {_OP}
  }} AS items,
  {ABOUT_GRAPH}"""


@cache
def costliest(by: str) -> str:
    unknown = SUMMED[by].unknown if by in SUMMED else None
    is_partial = f"m.{unknown} > 0" if unknown else "false"
    return f"""\
{CURRENT_GRAPH}
WITH g, COLLECT {{
  {each("Module", "m")}
  WHERE m.is_layer AND (m.{by} > 0 OR {is_partial})
  RETURN m ORDER BY m.index
}} AS layers
RETURN COLLECT {{
    UNWIND layers AS m
    WITH m ORDER BY m.{by} DESC, m.index {PAGE}
    RETURN m {{{MODULE_FIELDS}}}
  }} AS items,
  [m IN layers WHERE {is_partial} | m.path] AS uncounted_layers,
  {ABOUT_GRAPH}"""
