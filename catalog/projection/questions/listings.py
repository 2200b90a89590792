"""The Cypher that lists a graph's modules and ops."""

from functools import cache

from catalog.graph.answers import Cost
from catalog.projection.questions.fragments import (
    ABOUT_GRAPH,
    GRAPH,
    MODULE_FIELDS,
    PAGE,
    TENSOR_FIELDS,
    each_module,
    module_named,
)

_INPUTS = "MATCH (op)<-[r:INPUT_TO]-(t) WHERE r.position IS NOT NULL"
_OUTPUTS = "MATCH (op)-[r:PRODUCES]->(t)"
_OP = f"""op {{.index, .name, .module, .call, .arguments, .aten, .flops, .output_bytes, .source,
      inputs: COLLECT {{ {_INPUTS}
        RETURN t.name ORDER BY r.position }},
      outputs: COLLECT {{ {_OUTPUTS} RETURN t.name ORDER BY r.position }},
      shapes: COLLECT {{ {_OUTPUTS} RETURN t.shape ORDER BY r.position }}}}"""

TREE = f"""\
{GRAPH}
{module_named("top", "$module")}
RETURN COLLECT {{
    MATCH (top)-[:HAS_CHILD*0..]->(m)
    WITH DISTINCT m WHERE $depth IS NULL OR m.depth - top.depth <= $depth
    WITH m ORDER BY m.index {PAGE}
    RETURN m {{{MODULE_FIELDS}, .depth, .aliases, .settings}}
  }} AS items,
  {ABOUT_GRAPH}"""

ONE_OP = f"""\
{GRAPH}
MATCH (op:Op {{graph: $graph, index: $index}}) USING INDEX SEEK op:Op(graph, index)
RETURN {_OP} AS op,
  COLLECT {{ {_INPUTS}
    RETURN t {{{TENSOR_FIELDS}}} ORDER BY r.position }} AS inputs,
  COLLECT {{ {_OUTPUTS}
    RETURN t {{{TENSOR_FIELDS}}} ORDER BY r.position }} AS outputs,
  COLLECT {{ MATCH (op)<-[:FEEDS]-(other) RETURN other.index ORDER BY other.index }} AS feeders,
  COLLECT {{ MATCH (op)-[:FEEDS]->(other) RETURN other.index ORDER BY other.index }} AS consumers,
  {ABOUT_GRAPH}"""


@cache
def ops(*, reverse: bool) -> str:
    order = "op.graph DESC, op.index DESC" if reverse else "op.graph, op.index"
    return f"""\
{GRAPH}
{module_named("m", "$module")}
RETURN COLLECT {{
    MATCH (op:Op {{graph: $graph}}) USING INDEX SEEK op:Op(graph, index)
    WHERE m.first_op <= op.index <= m.last_op AND m.index IN op.scope
    WITH op ORDER BY {order} {PAGE}
    RETURN {_OP}
  }} AS items,
  {ABOUT_GRAPH}"""


@cache
def costliest(by: Cost) -> str:
    return f"""\
{GRAPH}
RETURN COLLECT {{
    {each_module("m")}
    WHERE m.is_layer AND m.{by} > 0
    WITH m ORDER BY m.{by} DESC, m.index {PAGE}
    RETURN m {{{MODULE_FIELDS}}}
  }} AS items,
  {ABOUT_GRAPH}"""


FINDINGS = """\
MATCH (s:Summary {graph: $graph}) USING INDEX SEEK s:Summary(graph)
RETURN s.findings AS findings"""
