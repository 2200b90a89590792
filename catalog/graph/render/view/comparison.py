"""Two versions as one diagram: the second, with what only the first has put back in its place.

Every mark comes from the diff's own lists, so the picture and the list cannot disagree.
"""

from dataclasses import replace

from catalog.graph.analysis.diff import compare_graphs
from catalog.graph.analysis.diff.module_changes import is_renumbered
from catalog.graph.analysis.diff.op_changes import rewired_by_source
from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Diff, ViewChange
from catalog.graph.render.view.diagram import (
    DiagramGraph,
    DiagramOp,
    Edge,
    Frame,
    Port,
    forward,
    op_id,
    uncalled_frames,
)


def comparison(first: GraphIndex, second: GraphIndex) -> DiagramGraph:
    diagram = forward(second)
    body, match = compare_graphs(first, second)
    if match is None:
        return diagram
    former = forward(first)
    diagram.counterparts = match.modules.pairs
    marks = _module_marks(body, match, second)
    _mark_ops(diagram, body, match, marks)
    ids = _restore_ports(diagram, former, match) | _restore_ops(diagram, former, body, match, marks)
    diagram.former_edges = _renamed_edges(former.edges, ids)
    _mark_edges(diagram, match)
    # A module that ran no op is not drawn, so those around it are marked.
    holders = [second.scope(path)[:-1] for path in marks]
    for block in body["removed"]:
        paired = [path for path in first.scope(block["path"]) if path in match.modules.pairs]
        holders += [second.scope(match.modules.pairs[path]) for path in paired[-1:]]
    diagram.changed_inside = {path for scope in holders for path in scope}
    if marks.get("") == "changed":
        diagram.notes.append("The model itself has changed too, and has no box of its own.")
    return diagram


def _module_marks(body: Diff, match: OpMatch, second: GraphIndex) -> dict[str, ViewChange]:
    marks: dict[str, ViewChange] = {
        entry["path"]: "renamed"
        for entry in body["renamed"]
        if not is_renumbered(match.modules, entry["before"])
    }
    # Freezing, casting and no_grad are listed once, on the outermost module that they cover.
    with_weights, with_all = set(), set()
    for entry in body["changed"]:
        marks[entry["path"]] = "changed"
        for change in entry["changes"]:
            if change["what"].startswith("weights."):
                with_weights.add(entry["path"])
            elif change["what"] == "grad_enabled":
                with_all.add(entry["path"])
    for module in second.document.modules:
        scope = second.scope(module.path)
        if module.path not in match.modules.back:
            marks[module.path] = "added"
        elif with_all.intersection(scope) or (module.params and with_weights.intersection(scope)):
            marks[module.path] = "changed"
    return marks


def _mark_ops(
    diagram: DiagramGraph, body: Diff, match: OpMatch, marks: dict[str, ViewChange]
) -> None:
    listed = {e["index"]: e["change"] for e in body["ops"] if e["change"] != "removed"}
    rewired = {edge["index"] for edge in body["rewired"]}
    for op in diagram.ops:
        frames = op.frames = _with_marks(op.frames, marks)
        if op.index in listed:
            op.change = listed[op.index]
        elif op.index not in match.back and frames and frames[-1].change == "added":
            op.change = "added"
        elif op.index in rewired:
            op.change = "inside"


def _renamed_edges(edges: list[Edge], ids: dict[str, str]) -> list[Edge]:
    """Give the first version's edges their new ids, passing over the ops that are not drawn."""
    passed: dict[str, list[str]] = {}
    renamed = []
    for source, target, shape in edges:
        sources = [ids[source]] if source in ids else passed.get(source, [])
        if target in ids:
            renamed += [Edge(each, ids[target], shape) for each in sources]
        else:
            passed[target] = list(dict.fromkeys([*passed.get(target, []), *sources]))
    return renamed


def _mark_edges(diagram: DiagramGraph, match: OpMatch) -> None:
    """Mark the edges that the diff lists, and those of what only one version has.

    An edge that a new block interrupts is no change, and nor is one that closes over a removed op.
    """
    inputs = {p.tensor.name: p.id for p in diagram.ports[::-1] if p.kind == "input"}
    outputs = [port.id for port in diagram.ports if port.kind == "output"]
    listed = {
        (edge["change"], op_id(source) if isinstance(source, int) else inputs.get(str(source)), end)
        for source, edge in rewired_by_source(match)
        for end in (outputs if edge["index"] is None else [op_id(edge["index"])])
    }
    ends: list[DiagramOp | Port] = [*diagram.ops, *diagram.ports]
    lone = {end.id for end in ends if end.change in ("added", "removed")}
    # A new op that only moves values, such as `contiguous`, is not listed. Its edges stand for
    # those that pass through it.
    moves = {op.id for op in diagram.ops if op.index not in match.back and op.id not in lone}
    gaining = {end for change, _, end in listed if change == "added"}
    diagram.added_edges = [
        edge
        for edge in diagram.edges
        if not lone.isdisjoint(edge[:2])
        or ("added", *edge[:2]) in listed
        or (edge.source in moves and edge.target in gaining)
    ]
    diagram.removed_edges = [
        edge
        for edge in diagram.former_edges
        if not lone.isdisjoint(edge[:2]) or ("removed", *edge[:2]) in listed
    ]


def _with_marks(frames: tuple[Frame, ...], marks: dict[str, ViewChange]) -> tuple[Frame, ...]:
    return tuple(frame._replace(change=marks.get(frame.module.path)) for frame in frames)


def _restore_ports(diagram: DiagramGraph, former: DiagramGraph, match: OpMatch) -> dict[str, str]:
    """Mark inputs and outputs, and add those that are gone. Return the former ones' new ids."""
    by_name = all(port.name for port in (*diagram.ports, *former.ports) if port.kind == "output")
    counts = {sum(port.kind == "output" for port in each.ports) for each in (diagram, former)}

    def key(port: Port, tensor: str | None) -> str | None:
        if port.kind == "input":
            return tensor
        return port.name if by_name and len(counts) > 1 else port.id

    olds = {key(port, match.inputs.get(port.tensor.name, port.id)): port for port in former.ports}
    ids, ports = {}, []
    for port in diagram.ports:
        change: ViewChange | None = "added"
        if old := olds.pop(key(port, port.tensor.name), None):
            ids[old.id] = port.id
            forms = {(tuple(each.tensor.shape), each.tensor.dtype) for each in (old, port)}
            change = "changed" if port.kind == "input" and len(forms) > 1 else None
        ports.append(port._replace(change=change))
    for old in olds.values():
        ids[old.id] = f"former-{old.id}"
        ports.append(old._replace(id=ids[old.id], change="removed"))
    diagram.ports = ports
    return ids


def _restore_ops(
    diagram: DiagramGraph,
    former: DiagramGraph,
    body: Diff,
    match: OpMatch,
    marks: dict[str, ViewChange],
) -> dict[str, str]:
    """Put the removed ops among the others. Return the id that each former op now has."""
    pairs, present = match.modules.pairs, diagram.ops
    listed = {entry["index"] for entry in body["ops"] if entry["change"] == "removed"}
    ids = {op_id(old): op_id(new) for old, new in match.pairs.items()}
    # For each call of the first version, the frames of its counterpart and the ops that it spans.
    calls: dict[tuple[str, int | None], tuple[tuple[Frame, ...], int, int]] = {}
    for old, new in sorted(match.pairs.items()):
        frames = present[new].frames
        paths = [frame.module.path for frame in frames]
        for frame in former.ops[old].frames:
            if (path := pairs.get(frame.module.path)) in paths:
                around = frames[: paths.index(path) + 1]
                around, start, end = calls.get(frame[:2], (around, new, new))
                calls[frame[:2]] = around, min(start, new), max(end, new)

    removed: dict[int, list[DiagramOp]] = {}
    after = -1
    for op in former.ops:
        if op.index in match.pairs:
            after = match.pairs[op.index]
            continue
        if op.index not in listed and (not op.frames or op.frames[-1].module.path in pairs):
            continue
        kept = max((n + 1 for n, f in enumerate(op.frames) if f.module.path in pairs), default=0)
        place = after
        if kept and (call := calls.get(op.frames[kept - 1][:2])):
            around, start, end = call
            place = min(max(after, start - 1), end)
        else:
            path = pairs.get(op.frames[kept - 1].module.path if kept else "", "")
            around = _frames_near(diagram.index, path, present[max(after, 0) : after + 2], marks)
        # No path starts with a dot, so these keys are no names of the second version.
        gone = (f._replace(key=f".{f.key}", change="removed") for f in op.frames[kept:])
        ids[op.id] = f"former-{op.id}"
        restored = replace(op, id=ids[op.id], frames=(*around, *gone), change="removed")
        removed.setdefault(_outside_calls(present, place, len(around)), []).append(restored)
    diagram.ops = [
        *removed.get(-1, []),
        *(each for op in present for each in (op, *removed.get(op.index, []))),
    ]
    return ids


def _frames_near(
    index: GraphIndex, path: str, neighbours: list[DiagramOp], marks: dict[str, ViewChange]
) -> tuple[Frame, ...]:
    """Return the frames down to a module, as those of a neighbouring op where it has them."""
    frames = _with_marks(uncalled_frames(index, path), marks)
    for depth in range(len(frames), 0, -1):
        for op in neighbours:
            if depth <= len(op.frames) and op.frames[depth - 1].key == frames[depth - 1].key:
                return (*op.frames[:depth], *frames[depth:])
    return frames


def _outside_calls(ops: list[DiagramOp], after: int, depth: int) -> int:
    """Move a place past the end of any call below `depth`, which an op there would cut in two."""
    while 0 <= after < len(ops) - 1:
        here, following = ([f[:2] for f in op.frames[: depth + 1]] for op in ops[after : after + 2])
        if len(here) <= depth or here != following:
            break
        after += 1
    return after
