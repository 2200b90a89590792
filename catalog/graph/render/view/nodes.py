"""A part of an outline, or a model input or output, as a node of a view."""

from collections import Counter

from catalog.graph.answers import Shape, ViewNode
from catalog.graph.formatting import some
from catalog.graph.render.view.outline import Part
from catalog.graph.render.view.scene import End


def end_node(end: End) -> ViewNode:
    node = _blank(end.id, end.label, None)
    node["kind"], node["type"], node["repeat"] = end.kind, end.tensor.dtype, end.repeat
    node["shape"] = end.tensor.shape if end.repeat == 1 else None
    return node


def rest_node(parent: Part | None, count: int) -> ViewNode:
    """Stand in for what is over the limit, so that edges to it are still drawn."""
    parent_id = parent.id if parent else None
    node = _blank(f"rest:{parent_id or ''}", f"{count:,} more, not drawn", parent_id)
    node["repeat"] = count
    return node


def part_node(part: Part, parent: Part | None, is_open: bool, spots: Counter[str]) -> ViewNode:
    """`spots` counts the blind spots in each module."""
    node = _blank(part.id, part.label, parent.id if parent else None)
    steps = part.steps
    node["kind"], node["repeat"], node["change"] = part.kind, part.repeat, part.change
    node["open"], node["expandable"] = is_open, bool(part.children)
    node["flops"] = sum(step.op.flops or 0 for step in steps)
    node["output_bytes"] = sum(step.op.output_bytes for step in steps)
    node["shape"] = _last_shape(part)
    node["blind_spots"] = sum(step.blind_spots for step in steps)
    if part.box:
        module = part.box.module
        node["path"], node["type"], node["is_layer"] = module.path, module.type, module.is_layer
        node["settings"], node["source"] = module.settings, module.source
        node["params"], node["call"] = module.params, part.visit
        node["blind_spots"] = spots[module.path] if part.change != "removed" else 0
    elif part.kind == "run":
        modules = {p.box.module.path: p.box.module for p in part.children if p.box}
        first = next(iter(modules.values()))
        node["members"], node["path"], node["source"] = list(modules), first.path, first.source
        node["type"] = " + ".join(dict.fromkeys(module.type for module in modules.values()))
        node["params"] = sum(module.params for module in modules.values())
    elif part.kind == "ops":
        node["path"] = steps[0].op.module
        node["type"] = some(list(dict.fromkeys(step.op.name for step in steps)), 2)
    else:
        (step,) = steps
        node["path"], node["op"], node["source"] = step.op.module, step.index, step.op.source
        node["type"] = ", ".join(dict.fromkeys(step.grad_names)) or step.op.name
        node["settings"] = step.op.arguments
    return node


def _last_shape(part: Part) -> Shape | None:
    made = [step for step in part.steps if step.shape is not None]
    present = [step for step in made if step.change != "removed"] or made
    return present[-1].shape if present else None


def _blank(id: str, label: str, parent: str | None) -> ViewNode:
    return {
        "id": id,
        "kind": "ops",
        "parent": parent,
        "label": label,
        "type": "",
        "path": "",
        "open": False,
        "expandable": False,
        "is_layer": False,
        "repeat": 1,
        "members": [],
        "call": None,
        "op": None,
        "shape": None,
        "settings": {},
        "params": 0,
        "flops": 0,
        "output_bytes": 0,
        "source": None,
        "blind_spots": 0,
        "change": None,
    }
