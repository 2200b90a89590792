"""Questions that list a graph's modules and ops."""

from collections.abc import Iterable
from typing import cast

from catalog.errors import InvalidInput, NotFound
from catalog.graph.analysis import items
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex, check_choice, check_depth
from catalog.graph.analysis.selection import select
from catalog.graph.answers import Cost, ModulesAnswer, OpAnswer, OpsAnswer, TreeAnswer, TreeItem
from catalog.graph.document import Module
from catalog.graph.figures import COSTS, SUMMED


def tree(index: GraphIndex, module: str = "", depth: int | None = None) -> TreeAnswer:
    check_depth(depth, "the module")
    asked = select(index, module)
    if asked.kind == "port":
        raise InvalidInput(f"{asked.path} holds no modules. Ask for its upstream or downstream.")
    top = asked.path
    members = [
        member
        for member in index.document.modules
        if top in index.scope(member.path)
        and (depth is None or index.depth(member.path) - index.depth(top) <= depth)
    ]
    return {"items": [_tree_item(index, m) for m in members], **items.listing(index.document)}


def _tree_item(index: GraphIndex, module: Module) -> TreeItem:
    shape, symbolic_shape = items.result_shapes(index, module)
    return {
        **items.module_item(index, module),
        "depth": index.depth(module.path),
        "aliases": list(module.aliases),
        "settings": dict(module.settings),
        "shape": shape,
        "symbolic_shape": symbolic_shape,
    }


def ops(index: GraphIndex, module: str = "", reverse: bool = False) -> OpsAnswer:
    asked = select(index, module)
    positions: Iterable[int]
    if asked.kind == "port":
        flow = Flow.forward(index)
        ops = {flow.ops[node] for node in flow.nodes_at(index.ports[asked.path])}
        positions = sorted(op for op in ops if op is not None)
    elif asked.kind == "calls":
        positions = (at for at, stack in enumerate(index.calls.stacks) if asked.calls[0] in stack)
    else:
        positions = (at for at, scope in enumerate(index.scopes) if asked.path in scope)
    found = [items.op_item(index, position) for position in positions]
    return {"items": found[::-1] if reverse else found, **items.listing(index.document)}


def op(graph: GraphIndex, index: int) -> OpAnswer:
    count = len(graph.document.ops)
    if not 0 <= index < count:
        raise NotFound(f"There is no op {index}. This graph has {count}, numbered from 0.")
    sources = Flow.forward(graph).op_sources
    body = op_with_tensors(graph, index) | {
        "feeders": sources[index],
        "consumers": [at for at, feeders in enumerate(sources) if index in feeders],
        "blind_spots": items.blind_spot_items(graph.document),
        "cypher": None,
    }
    return cast(OpAnswer, body)


def op_with_tensors(index: GraphIndex, position: int) -> dict[str, object]:
    def tensor(name: str) -> dict[str, object]:
        symbolic_shape = list(index.symbolic_shape(name))
        return {**items.tensor_item(index.tensors[name]), "symbolic_shape": symbolic_shape}

    found = index.document.ops[position]
    return {
        "op": items.op_item(index, position),
        "inputs": [tensor(name) for name in found.inputs],
        "outputs": [tensor(name) for name in found.outputs],
    }


def costliest(index: GraphIndex, by: Cost = "flops") -> ModulesAnswer:
    check_choice("cost", by, COSTS)
    unknown = SUMMED[by].unknown if by in SUMMED else None
    costs, partial = {}, []
    for layer in index.document.modules:
        totals = {"params": layer.params, **index.module_totals[layer.path]}
        is_partial = unknown is not None and totals[unknown] > 0
        if layer.is_layer and (totals[by] or is_partial):
            costs[layer.path] = totals[by]
            if is_partial:
                partial.append(layer.path)
    ranked = sorted(costs, key=lambda path: -costs[path])
    found = [items.module_item(index, index.modules[path]) for path in ranked]
    body = {"items": found, "uncounted_layers": partial, **items.listing(index.document)}
    return cast(ModulesAnswer, body)
