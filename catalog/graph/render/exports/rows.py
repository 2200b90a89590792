"""A graph as rows in execution order, for the text and SVG drawings.

Each call of a unit is a row, so a reused layer makes no cycle. So is each functional op where
values meet: a residual stream is then one line, not an edge from every block to every later one.
"""

from dataclasses import dataclass

from catalog.graph.analysis.blind_spots import blind_ops, blind_spot_counts
from catalog.graph.analysis.index import GraphIndex, Types
from catalog.graph.formatting import module_name, printable, shape_text
from catalog.graph.render.exports.units import visits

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


def rows_of(structure: GraphIndex, depth: int | None, types: Types | None) -> list[Row]:
    document, tensors = structure.document, structure.tensors
    spots = blind_spot_counts(structure)
    blind = blind_ops(structure)
    rows: list[Row] = []
    # For each tensor, the one row whose value it carries.
    carried: dict[str, int] = {}
    for tensor in document.tensors:
        if tensor.role == "input":
            carried[tensor.name] = len(rows)
            name = printable(tensor.label or tensor.name)
            rows.append(Row(name, "input", shape_text(tensor.shape), []))

    for unit, indexes in visits(structure, structure.units(depth, types)):
        ops = [document.ops[index] for index in indexes]
        sources = sorted({carried[name] for op in ops for name in op.used if name in carried})
        made = [name for op in ops for name in op.outputs]
        results = [op.outputs[0] for op in ops if op.outputs]
        shape = shape_text(tensors[results[-1]].shape) if results else ""
        scope = structure.scopes[indexes[0]]
        if unit is not None:
            name, kind = printable(module_name(unit)), printable(structure.modules[unit].type)
            around = scope[1 : scope.index(unit)]
            rows.append(Row(name, kind, shape, sources, around, True, spots[unit] > 0))
        else:
            is_blind = indexes[0] in blind
            if not is_blind and (len(sources) < 2 or not made):
                carried.update({name: source for name in made for source in sources})
                continue
            name = f"{printable(ops[0].name)}()"
            rows.append(Row(name, "", shape, sources, scope[1:], is_blind=is_blind))
        carried.update(dict.fromkeys(made, len(rows) - 1))

    if document.outputs:
        rows.append(_output_row(structure, carried))
    return rows


def _output_row(structure: GraphIndex, carried: dict[str, int]) -> Row:
    document = structure.document
    first, *others = document.outputs
    shape = shape_text(structure.tensors[first].shape)
    returned = (*document.outputs, *document.output_reads)
    sources = sorted({carried[name] for name in returned if name in carried})
    if len(sources) > _MAX_OUTPUT_EDGES and others and first in carried:
        return Row("output", f"{len(others)} more not drawn", shape, [carried[first]])
    return Row("output", "", f"{len(others) + 1} tensors" if others else shape, sources)


def last_readers(rows: list[Row]) -> dict[int, int]:
    """For each row that feeds any, the last row that it feeds."""
    return {source: number for number, row in enumerate(rows) for source in row.sources}
