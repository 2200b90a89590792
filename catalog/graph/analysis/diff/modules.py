"""Finds each module's counterpart in another version, under whatever name."""

import json
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator

from catalog.graph.analysis.diff.alignment import align
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import last_name, parent_of

# For two numbered siblings that agree in: everything; all but ops; all but settings; type; nothing.
# Each is under 2, which is one removed and one added. All are exact in binary, so ties are ties.
_COSTS = (0, 0.25, 0.5, 1, 1.5)


class Side:
    """One version's module tree, with a description of each subtree."""

    def __init__(self, structure: GraphIndex, numbers: dict[Hashable, int]) -> None:
        self.structure = structure
        document = structure.document
        self.children: dict[str, list[str]] = {module.path: [] for module in document.modules}
        for module in document.modules[1:]:
            self.children[parent_of(module.path)].append(module.path)
        self.own_ops: dict[str, list[int]] = {path: [] for path in self.children}
        self.first_op: dict[str, int] = {}
        for index, op in enumerate(document.ops):
            self.own_ops[op.module].append(index)
            if len(self.own_ops[op.module]) == 1:
                for path in structure.scope(op.module):
                    self.first_op.setdefault(path, index)

        # Descriptions are numbered, so that a deep tree's are as quick to compare as a leaf's.
        self.keys: dict[str, tuple[Hashable, ...]] = {}
        for module in reversed(document.modules):
            shapes = [(key, structure.tensors[name].shape) for key, name in module.owns.items()]
            form = (module.type, repr(shapes))
            settings = (form, json.dumps(module.settings, sort_keys=True))
            ops = (settings, tuple(document.ops[i].name for i in self.own_ops[module.path]))
            below = [(last_name(path), self.keys[path]) for path in self.children[module.path]]
            described = (
                (own, tuple((name, keys[level]) for name, keys in below))
                for level, own in enumerate((ops, settings, form))
            )
            exact = [numbers.setdefault(description, len(numbers)) for description in described]
            self.keys[module.path] = (*exact, module.type, None)


class ModuleMatch:
    """`pairs` maps the first version's paths to the second's, and `back` the other way."""

    def __init__(self, first: GraphIndex, second: GraphIndex) -> None:
        numbers: dict[Hashable, int] = {}
        self.a, self.b = Side(first, numbers), Side(second, numbers)
        self.pairs: dict[str, str] = {}
        self.back: dict[str, str] = {}
        # Pairs, by first path, where one thing took another's place: their insides do not compare.
        self.replaced: set[str] = set()
        self._pair("", "")
        self._find_moved(containers=True, exactly=True)
        self._find_moved(containers=True, exactly=False)
        self._find_moved(containers=False, exactly=True)

    def unpaired(self, side: Side) -> Iterator[str]:
        """Yield the modules without a counterpart, but for the insides of a replaced one."""
        paired = self.pairs if side is self.a else self.back
        replaced = self.replaced_in(side)
        for path in side.children:
            if path not in paired and replaced.isdisjoint(side.structure.scope(path)):
                yield path

    def replaced_in(self, side: Side) -> set[str]:
        return self.replaced if side is self.a else {self.pairs[path] for path in self.replaced}

    def _pair(self, old: str, new: str) -> None:
        self.pairs[old], self.back[new] = new, old
        if self._is_replaced(old, new):
            self.replaced.add(old)
            return
        olds = [path for path in self.a.children[old] if path not in self.pairs]
        news = {last_name(path): path for path in self.b.children[new] if path not in self.back}
        for path in olds:
            if not _is_numbered(path) and last_name(path) in news:
                self._pair(path, news[last_name(path)])
        rows, columns = list(filter(_is_numbered, olds)), list(filter(_is_numbered, news.values()))
        keys = [self.a.keys[path] for path in rows], [self.b.keys[path] for path in columns]
        for row, column in align(*keys, _COSTS):
            self._pair(rows[row], columns[column])

    def _is_replaced(self, old: str, new: str) -> bool:
        before, after = self.a.structure.modules[old], self.b.structure.modules[new]
        is_leaf = (not self.a.children[old], not self.b.children[new])
        if all(is_leaf):
            return before.type != after.type
        if not any(is_leaf) or not old:
            return False
        # PEFT's wrapper has the class name of the layer that it wraps, and none of its weights.
        return before.type != after.type or bool(before.owns) != bool(after.owns)

    def _find_moved(self, *, containers: bool, exactly: bool) -> None:
        """Pair what is left over and alike. A leaf must also run in the same place."""

        def candidates(side: Side) -> Iterator[tuple[Hashable, str]]:
            paths = [p for p in self.unpaired(side) if bool(side.children[p]) == containers]
            if not paths:
                return
            places = {} if containers else self._places(side)
            for path in sorted(
                paths, key=lambda path: side.first_op.get(path, -1) * (not containers)
            ):
                names = tuple(map(last_name, side.children[path]))
                if exactly:
                    yield (side.keys[path][1], places.get(side.first_op.get(path, -1))), path
                elif not all(map(_is_numbered, names)):
                    yield (side.structure.modules[path].type, names), path

        # That a removed block and an added one both hold a ReLU is no move: one of the two
        # parents must have a counterpart. So the second version's are also kept apart by that.
        waiting: dict[tuple[Hashable, bool], deque[str]] = defaultdict(deque)
        for key, new in candidates(self.b):
            waiting[key, True].append(new)
            if parent_of(new) in self.back:
                waiting[key, False].append(new)
        for key, old in list(candidates(self.a)):
            queue = waiting[key, parent_of(old) in self.pairs]
            while queue and queue[0] in self.back:
                queue.popleft()
            if queue and old not in self.pairs:
                self._pair(old, queue.popleft())

    def _places(self, side: Side) -> dict[int, str | None]:
        """For each op, the paired layer that last ran before it, by its second name."""
        places: dict[int, str | None] = {}
        last = None
        for index, op in enumerate(side.structure.document.ops):
            places[index] = last
            if not side.children[op.module]:
                if side is self.a:
                    last = self.pairs.get(op.module, last)
                elif op.module in self.back:
                    last = op.module
        return places


def _is_numbered(path: str) -> bool:
    return last_name(path).isdecimal()
