"""Every node that a view could show, as a tree. It is built once for a scene."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from catalog.graph.answers import ViewChange
from catalog.graph.formatting import last_name
from catalog.graph.render.view.scene import Box, Scene, Step

# A module that the run comes back to is drawn once for each visit, so that the drawing has no
# cycle. Beyond this many it is a loop, and is drawn once.
MAX_VISITS = 8


@dataclass(eq=False)
class Part:
    """A visit to a module, an op, or a group of siblings."""

    id: str
    kind: Literal["module", "run", "ops", "op"]
    label: str
    steps: list[Step]
    box: Box | None = None
    children: list["Part"] = field(default_factory=list)
    # For a module that is drawn more than once, which visit this is.
    visit: int | None = None
    repeat: int = 1
    change: ViewChange | None = None
    # Equal for parts that do the same work on the same shapes.
    pattern: int = -1


class Outline:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._patterns: dict[Hashable, int] = {}
        self._visits: Counter[str] = Counter()
        # Each module's parts, by path, in execution order.
        self.modules: dict[str, list[Part]] = {}
        self.parents: dict[Part, Part] = {}
        self.top = self._parts([step for step in scene.steps if _is_drawn(step)], 0)
        for parts in self.modules.values():
            for number, part in enumerate(parts if len(parts) > 1 else ()):
                part.visit = number

    def _parts(self, steps: list[Step], level: int, prefix: str = "") -> list[Part]:
        """Return what lies `level` modules below the root, for these steps of one module."""

        def place(step: Step) -> Hashable:
            if len(step.boxes) <= level:
                return step.id
            box = step.boxes[level]
            return box.key, step.op.call if box.module.is_layer else 0

        runs = [list(run) for _, run in groupby(steps, place)]
        visits = Counter(run[0].boxes[level].key for run in runs if len(run[0].boxes) > level)
        loops: dict[str, list[Step]] = {}
        kept = []
        for run in runs:
            box = run[0].boxes[level] if len(run[0].boxes) > level else None
            if box is None or visits[box.key] <= MAX_VISITS or not box.module.calls:
                kept.append(run)
            elif box.key in loops:
                loops[box.key] += run
            else:
                loops[box.key] = run
                kept.append(run)
        # A list that is walked in step with other work, as a U-Net's are, is no one place in the
        # flow. Its members are drawn in its stead, unless that would unroll a long loop.
        entered: dict[str, Counter[str]] = {}
        for run in kept:
            if len(run[0].boxes) > level + 1 and not run[0].boxes[level].module.calls:
                members = {step.boxes[level + 1].key for step in run if len(step.boxes) > level + 1}
                entered.setdefault(run[0].boxes[level].key, Counter()).update(members)
        parts: list[Part] = []
        for run in kept:
            if len(run[0].boxes) <= level:
                parts.append(self._op(run[0]))
                continue
            box = run[0].boxes[level]
            label = prefix + last_name(box.key)
            if box.key not in entered or visits[box.key] == 1:
                parts.append(self._module(box, label, run, level))
            elif max(entered[box.key].values()) <= MAX_VISITS:
                parts += self._parts(run, level + 1, f"{label}.")
            elif box.key not in loops:
                loops[box.key] = [s for s in steps if s.boxes[level : level + 1] == (box,)]
                parts.append(self._module(box, label, loops[box.key], level))
        return parts

    def _module(self, box: Box, label: str, steps: list[Step], level: int) -> Part:
        number = self._visits[box.key]
        self._visits[box.key] += 1
        part = Part(f"module{number or ''}:{box.key}", "module", label, steps, box)
        if box.change != "removed":
            self.modules.setdefault(box.module.path, []).append(part)
        part.children = self._parts(steps, level + 1)
        self.parents.update(dict.fromkeys(part.children, part))
        holds_change = box.module.path in self.scene.changed_inside or any(
            child.change for child in part.children
        )
        part.change = box.change or ("inside" if holds_change else None)
        inside = tuple(child.pattern for child in part.children)
        name = re.sub(r"\d+", "", label)
        part.pattern = self._number((name, box.module.type, box.module.params, part.change, inside))
        return part

    def _op(self, step: Step) -> Part:
        op = step.op
        pattern = (op.name, repr((op.arguments, step.shape)), step.change, step.blind_spots)
        return Part(
            step.id, "op", op.name, [step], change=step.change, pattern=self._number(pattern)
        )

    def _number(self, pattern: Hashable) -> int:
        return self._patterns.setdefault(pattern, len(self._patterns))


def _is_drawn(step: Step) -> bool:
    """An op that makes nothing, such as a cast to the same dtype, would be a dead end."""
    is_layer = bool(step.boxes) and step.boxes[-1].module.is_layer
    has_news = step.blind_spots or step.change or step.grad_names
    return bool(step.op.outputs or has_news or (is_layer and step.op.used))
