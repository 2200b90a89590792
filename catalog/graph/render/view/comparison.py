"""Two versions as one scene: the second, with what only the first has put back in its place."""

from dataclasses import replace

from catalog.graph.analysis.diff import compare_graphs
from catalog.graph.analysis.diff.module_changes import is_renumbered
from catalog.graph.analysis.diff.op_match import describe_op
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import ViewChange
from catalog.graph.render.view.scene import Box, Link, Scene, Step, forward, op_id


def merged(first: GraphIndex, second: GraphIndex) -> Scene:
    scene = forward(second)
    body, match = compare_graphs(first, second)
    if match is None:
        return scene
    modules = match.modules
    marks: dict[str, ViewChange] = {
        entry["path"]: "renamed"
        for entry in body["renamed"]
        if not is_renumbered(modules, entry["before"])
    }
    marks.update({entry["path"]: "changed" for entry in body["changed"]})
    marks.update({path: "added" for path in modules.b.children if path not in modules.back})
    changed_ops = {entry["index"] for entry in body["ops"] if entry["change"] == "changed"}
    for step in scene.steps:
        step.boxes = tuple(box._replace(change=marks.get(box.module.path)) for box in step.boxes)
        if step.index not in match.back:
            step.change = "added"
        elif step.index in changed_ops:
            step.change = "changed"

    def as_second(boxes: tuple[Box, ...]) -> tuple[Box, ...]:
        """Put a first version's op inside the counterpart of its innermost paired module."""
        kept = max(
            (n + 1 for n, b in enumerate(boxes) if b.module.path in modules.pairs), default=0
        )
        scope = second.scope(modules.pairs[boxes[kept - 1].module.path])[1:] if kept else ()
        return (
            *(Box(path, second.modules[path], marks.get(path)) for path in scope),
            # No path starts with a dot, so these keys are no module's of the second version.
            *(Box(f".{box.key}", box.module, "removed") for box in boxes[kept:]),
        )

    former = forward(first)
    ids = {op_id(old): op_id(new) for old, new in match.pairs.items()}
    removed: dict[int, list[Step]] = {}
    after = -1
    for step in former.steps:
        if step.index in match.pairs:
            after = match.pairs[step.index]
        else:
            ids[step.id] = f"former-{step.id}"
            gone = replace(step, id=ids[step.id], boxes=as_second(step.boxes), change="removed")
            removed.setdefault(after, []).append(gone)
    scene.steps = [
        *removed.get(-1, []),
        *(each for step in scene.steps for each in (step, *removed.get(step.index, []))),
    ]
    present = {end.id for end in scene.ends}
    scene.ends += [end for end in former.ends if end.id not in present]
    scene.former_links = [
        Link(ids.get(link.source, link.source), ids.get(link.target, link.target), link.shape)
        for link in former.links
    ]
    scene.changed_inside = {above for path in marks for above in second.scope(path)[:-1]}
    for block in body["removed"]:
        holder = next((p for p in first.scope(block["path"])[::-1] if p in modules.pairs), "")
        scene.changed_inside.update(second.scope(modules.pairs.get(holder, "")))
    _mark_rewired(scene, {edge["target"] for edge in body["rewired"]}, second)
    return scene


def _mark_rewired(scene: Scene, targets: set[str], structure: GraphIndex) -> None:
    """Mark the modules around the end of each rewired edge, which may be all that changed."""
    for step in scene.steps:
        if step.change is None and describe_op(structure, step.index) in targets:
            scene.changed_inside.update(box.module.path for box in step.boxes[:-1])
            if step.boxes and not step.boxes[-1].module.is_layer:
                scene.changed_inside.add(step.boxes[-1].module.path)
