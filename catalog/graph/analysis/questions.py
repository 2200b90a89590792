"""Questions about one graph, answered in memory with the bodies that HTTP gives."""

from collections.abc import Iterable, Sequence
from typing import get_args

from catalog.errors import InvalidInput, NotFound
from catalog.graph.analysis import items
from catalog.graph.analysis.flow import Flow, Question
from catalog.graph.analysis.index import GraphIndex, Units, check_depth, depth_of
from catalog.graph.answers import (
    Cost,
    ModulesAnswer,
    OpAnswer,
    OpsAnswer,
    RelatedAnswer,
    TensorItem,
    TreeAnswer,
)


def related(
    flow: Flow, question: Question, name: str, depth: int | None, *, grad: bool
) -> RelatedAnswer:
    _check_choice("question", question, get_args(Question))
    structure = flow.structure
    paths = flow.ask(question, name, depth)
    module = structure.module(name)
    units = flow.units_for(name, depth)
    backwards = question in ("feeders", "upstream")
    direct = question in ("feeders", "consumers")
    step = flow.sources if backwards else flow.targets

    own = [node for node, unit in enumerate(units) if unit == module.path]
    walked = _walk(own, step, units if direct else None)
    through = _through(flow, units, own, walked, backwards) if direct else {}
    return {
        "items": [
            {**items.module_item(structure.modules[path]), "through": through.get(path, [])}
            for path in paths
        ],
        "inputs": _inputs_read(structure, [*own, *walked]) if backwards and not grad else [],
        **items.listing(structure.document),
    }


def modules_answer(structure: GraphIndex, paths: Iterable[str]) -> ModulesAnswer:
    return {
        "items": [items.module_item(structure.modules[path]) for path in paths],
        **items.listing(structure.document),
    }


def tree(structure: GraphIndex, name: str, depth: int | None) -> TreeAnswer:
    top = structure.module(name).path
    check_depth(depth, "the module")
    return {
        "items": [
            {
                **items.module_item(module),
                "depth": depth_of(module.path),
                "aliases": list(module.aliases),
                "settings": dict(module.settings),
            }
            for module in structure.document.modules
            if top in structure.scope(module.path)
            and (depth is None or depth_of(module.path) - depth_of(top) <= depth)
        ],
        **items.listing(structure.document),
    }


def list_ops(structure: GraphIndex, name: str, *, reverse: bool) -> OpsAnswer:
    path = structure.module(name).path
    found = [
        items.op_item(index, op, structure.tensors)
        for index, op in enumerate(structure.document.ops)
        if path in structure.scopes[index]
    ]
    return {"items": found[::-1] if reverse else found, **items.listing(structure.document)}


def one_op(structure: GraphIndex, index: int) -> OpAnswer:
    ops, tensors = structure.document.ops, structure.tensors
    if not 0 <= index < len(ops):
        raise NotFound(f"There is no op {index}. This graph has {len(ops)}, numbered from 0.")
    op = ops[index]
    return {
        "op": items.op_item(index, op, tensors),
        "inputs": [items.tensor_item(tensors[name]) for name in op.inputs],
        "outputs": [items.tensor_item(tensors[name]) for name in op.outputs],
        "feeders": sorted(structure.predecessors[index]),
        "consumers": sorted(structure.successors[index]),
        "blind_spots": items.blind_spot_items(structure.document),
        "cypher": None,
    }


def costliest(structure: GraphIndex, by: Cost, limit: int | None) -> ModulesAnswer:
    _check_choice("cost", by, get_args(Cost))
    if limit is not None and limit < 1:
        raise InvalidInput(f"The limit must be at least 1, not {limit}.")
    layers = [m for m in structure.document.modules if m.is_layer and getattr(m, by)]
    layers.sort(key=lambda layer: -getattr(layer, by))
    return modules_answer(structure, (layer.path for layer in layers[:limit]))


def _check_choice(kind: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise InvalidInput(f"There is no {kind} {given!r}. Use one of: {', '.join(choices)}.")


def _walk(starts: list[int], step: Sequence[Sequence[int]], stops: Units | None) -> set[int]:
    """Return the nodes that can be reached, entering none that has a unit in `stops`."""
    reached: set[int] = set()
    pending = list(starts)
    while pending:
        for node in step[pending.pop()]:
            if node not in reached and (stops is None or stops[node] is None):
                reached.add(node)
                pending.append(node)
    return reached


def _through(
    flow: Flow, units: Units, own: list[int], between: set[int], backwards: bool
) -> dict[str, list[str]]:
    """For each neighbouring unit, name the ops on every route between it and `own`."""
    step = flow.sources if backwards else flow.targets
    ops = flow.structure.document.ops
    # Each name with the first node that has it, as met on the way out from `own`.
    passed: dict[int, dict[str, int]] = {node: {} for node in between}
    found: dict[str, dict[str, int]] = {}
    for node in [*own, *sorted(between, reverse=backwards)]:
        names = passed.pop(node, {})
        if node in between and (op := flow.ops[node]) is not None:
            _keep_first(names, {ops[op].name: node})
        for other in step[node]:
            unit = units[other]
            _keep_first(passed[other] if unit is None else found.setdefault(unit, {}), names)
    return {unit: sorted(names, key=names.__getitem__) for unit, names in found.items()}


def _keep_first(names: dict[str, int], more: dict[str, int]) -> None:
    for name, node in more.items():
        names[name] = min(node, names.get(name, node))


def _inputs_read(structure: GraphIndex, indexes: list[int]) -> list[TensorItem]:
    read = {name for index in indexes for name in structure.document.ops[index].used}
    return [item for item in items.input_items(structure.document) if item["name"] in read]
