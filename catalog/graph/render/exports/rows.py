"""A graph as rows in execution order, for the text and SVG drawings.

Each call of a unit is a row, so a reused layer makes no cycle. So is each functional op where
values meet: a residual stream is then one line, not an edge from every block to every later one.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from catalog.graph.analysis.flow import Flow, group
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.items import blind_ops
from catalog.graph.formatting import module_name, printable, symbolic_text
from catalog.graph.render.exports.units import Grouping, path_of, unit_blind_spots, visits

# A returned cache would run a line from every block to the last row.
_MAX_OUTPUT_EDGES = 6


@dataclass(frozen=True)
class Row:
    name: str
    type: str
    shape: str
    # The rows that feed it.
    sources: list[int]
    # The containers around it, below the root.
    scope: tuple[str, ...] = ()
    is_unit: bool = False
    is_blind: bool = False


def rows_of(structure: GraphIndex, grouping: Grouping) -> list[Row]:
    document, tensors, flow = structure.document, structure.tensors, Flow.forward(structure)
    units = structure.op_units(*grouping)
    spots, blind = unit_blind_spots(structure, units), blind_ops(structure)
    runs = visits(structure, units)
    inputs = {
        name: number
        for number, name in enumerate(t.name for t in document.tensors if t.role == "input")
    }
    rows = [
        Row(printable(tensors[name].label or name), "input", _shape(structure, name), [])
        for name in inputs
    ]
    # For each node and each input, the rows whose values it hands on.
    handed: list[set[int]] = []
    nodes, of_op = structure.nodes, group(enumerate(structure.nodes.ops))

    def arriving(sources: Iterable[int], names: Iterable[str]) -> set[int]:
        earlier = (row for node in sources if node < len(handed) for row in handed[node])
        return {*earlier, *(inputs[name] for name in names if name in inputs)}

    def held_by(names: list[str]) -> list[int]:
        return sorted(arriving((n for name in names for n in nodes.makers.get(name, ())), names))

    for unit, indexes in runs:
        own = [node for index in indexes for node in of_op.get(index, ())]
        arrived = [arriving(nodes.sources[node], nodes.reads[node]) for node in own]
        ops = [document.ops[index] for index in indexes]
        results = [op.outputs[0] for op in ops if op.outputs]
        shape = _shape(structure, results[-1]) if results else ""
        scope, feeders = structure.scopes[indexes[0]], sorted(set().union(*arrived))
        if unit is not None:
            path = path_of(structure, unit)
            name, kind = module_name(flow.name(unit)), structure.modules[path].type
            is_call = isinstance(unit, int)
            around = structure.names_along(path)[1:-1] if is_call else scope[1 : scope.index(path)]
            is_blind = spots.get(unit, 0) > 0
            rows.append(
                Row(printable(name), printable(kind), shape, feeders, around, True, is_blind)
            )
        # Values do not meet in an op of several nodes: each range stays apart for a later slice.
        elif (is_blind := indexes[0] in blind) or (len(feeders) > 1 and results and len(own) == 1):
            name = f"{printable(ops[0].name)}()"
            if grouping.by == "call":
                scope = structure.names_along(ops[0].via or ops[0].module)
            rows.append(Row(name, "", shape, feeders, scope[1:], is_blind=is_blind))
        else:
            handed += arrived
            continue
        handed += [{len(rows) - 1}] * len(own)

    if document.outputs:
        every = held_by([*document.outputs, *document.output_reads])
        rows.append(_output_row(structure, held_by(document.outputs[:1]), every))
    return rows


def _shape(structure: GraphIndex, tensor: str) -> str:
    return symbolic_text(structure.symbolic_shape(tensor), structure.tensors[tensor].shape)


def _output_row(structure: GraphIndex, first: list[int], every: list[int]) -> Row:
    name, *others = structure.document.outputs
    shape = _shape(structure, name)
    if len(every) > _MAX_OUTPUT_EDGES and others and first:
        return Row("output", f"{len(others)} more not drawn", shape, first)
    return Row("output", "", f"{len(others) + 1} tensors" if others else shape, every)


def last_readers(rows: list[Row]) -> dict[int, int]:
    """For each row that feeds any, the last row that it feeds."""
    return {source: number for number, row in enumerate(rows) for source in row.sources}
