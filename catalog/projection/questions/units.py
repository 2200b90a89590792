"""Cypher for a question's subject and its units. `catalog.graph.analysis.walks` defines both.

An op's `scope` holds the `index` of each module around it, from the root down, `layer` that of its
layer, if it is in one, and `stack` that of each call that was running.
"""

from typing import Literal, NamedTuple

from catalog.graph.analysis.items import port_item
from catalog.graph.answers import By
from catalog.graph.figures import TOTALS
from catalog.projection.questions.fragments import (
    CLASS_FIELDS,
    MODULE_FIELDS,
    each,
    module_named,
    numbered,
)
from catalog.projection.values import json_text

Kind = Literal["module", "calls", "port"]


class End(NamedTuple):
    """A subject. Walks start at `variable`: its Module, or its Port."""

    variable: str
    parameter: str
    kind: Kind

    def match(self) -> str:
        if self.kind != "port":
            return module_named(self.variable, f"${self.parameter}", "g.id")
        return (
            f"{each('Port', self.variable, 'g.id')}\nWHERE {self.variable}.name = ${self.parameter}"
        )

    def holds(self, op: str) -> str:
        if self.kind == "calls":
            return f"any(c IN {op}.stack WHERE c IN $options.{self.parameter}_calls)"
        return f"{self.variable}.index IN {op}.scope" if self.kind == "module" else "false"

    def unit(self, op: str) -> str:
        """The index of the module or the call, for an op that it holds."""
        if self.kind == "calls":
            return f"head([c IN {op}.stack WHERE c IN $options.{self.parameter}_calls])"
        return f"{self.variable}.index"

    def port_items(self) -> str:
        """A list of the item that stands for it in a path, if it is a port."""
        if self.kind != "port":
            return "[]"
        fields = {name: json_text(value) for name, value in port_item("").items()}
        fields |= {"path": f"{self.variable}.name", "type": f"{self.variable}.kind"}
        return "[{" + ", ".join(f"{name}: {value}" for name, value in fields.items()) + "}]"


class Grouping(NamedTuple):
    """Layers, modules at `depth` or the outermost of `$options.types`; or the calls of those."""

    by: By = "module"
    has_types: bool = False

    def prelude(self) -> str:
        """Follows a clause that binds `g` and `depth`, and binds `chosen` where that is needed."""
        text = ""
        if self.has_types:
            text = f"""
WITH *, COLLECT {{
  {each("Module", "m", "g.id")}
  RETURN any(name IN $options.types WHERE name = m.type OR name IN m.bases) ORDER BY m.index
}} AS {"chosen" if self.by == "module" else "of_types"}"""
        if self.by == "call":
            deep_enough = "c.is_layer OR coalesce(c.depth >= depth, false)"
            text += f"""
WITH *, COLLECT {{
  {each("Call", "c", "g.id")}
  RETURN {"of_types[last(c.scope)]" if self.has_types else deep_enough} ORDER BY c.index
}} AS chosen"""
        return text

    def unit(self, op: str) -> str:
        if self.by == "call":
            return f"head([c IN {op}.stack WHERE chosen[c]])"
        if self.has_types:
            return f"head([s IN {op}.scope WHERE chosen[s]])"
        return f"coalesce({op}.scope[depth], {op}.layer)"


def find_unit(by: By, index: str, variable: str = "m") -> str:
    """Bind `variable` to a unit's Module, and by call `{variable}_call` to its Call."""
    if by == "module":
        return numbered("Module", variable, index, "g.id")
    call = f"{variable}_call"
    return f"{numbered('Call', call, index, 'g.id')}\n  MATCH ({variable})-[:HAS_CALL]->({call})"


def item(by: By, more: str = "") -> str:
    """Bind `item`, after `find_unit`. By module, `stacks` are those of the ops that count."""
    if by == "call":
        totals = ", ".join(f"{name}: m_call.{name}" for name in TOTALS)
        return f"""WITH *, m {{path: m_call.name, calls: 1, {CLASS_FIELDS},
      {totals}, module: m.path,
      call_names: [m_call.name], call_ops: [[m_call.first_op, m_call.last_op]]{more}}} AS item"""
    return f"""CALL (g, m, stacks) {{
    UNWIND stacks AS stack UNWIND stack AS number
    {numbered("Call", "c", "number", "g.id")}
    WHERE m.index IN c.scope
    WITH stack, c ORDER BY c.index
    WITH stack, head(collect(c)) AS c
    WITH DISTINCT c ORDER BY c.index
    RETURN collect(c.name) AS call_names, collect([c.first_op, c.last_op]) AS call_ops
  }}
  WITH *, m {{{MODULE_FIELDS}, module: m.path, call_names, call_ops{more}}} AS item"""
