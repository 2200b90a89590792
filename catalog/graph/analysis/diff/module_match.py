"""Finds each module's counterpart in another version, under whatever name."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from fnmatch import fnmatchcase

from catalog.graph.analysis.diff.alignment import align
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.format import canonical
from catalog.graph.format.canonical import is_torch_quantized


class ComparedGraph:
    """One of the two graphs of a diff: its module tree, with a description of each subtree."""

    def __init__(self, index: GraphIndex, numbers: dict[Hashable, int]) -> None:
        self.index = index
        self.document = document = index.document
        # The modules that the caller left out, with their descendants and counterparts.
        self.ignored: set[str] = set()
        self.children: dict[str, list[str]] = {module.path: [] for module in document.modules}
        for module in document.modules[1:]:
            self.children[index.parent(module.path)].append(module.path)
        self.own_ops: dict[str, list[int]] = {path: [] for path in self.children}
        self.first_op: dict[str, int] = {}
        self.copies = canonical.copies(document)
        for at, op in enumerate(document.ops):
            if not canonical.only_moves(op, self.copies):
                self.own_ops[op.module].append(at)
                if len(self.own_ops[op.module]) == 1:
                    for path in index.scope(op.module):
                        self.first_op.setdefault(path, at)

        # Five keys for matching a subtree, from strictest to loosest: weights' shapes, settings and
        # ops; shapes and settings; shapes; the module's type; and None, which matches anything.
        # The first three are numbered, so that a deep tree's are as quick to compare as a leaf's.
        self.keys: dict[str, tuple[Hashable, ...]] = {}
        for module in reversed(document.modules):
            shapes = [(key, index.tensors[name].shape) for key, name in sorted(module.owns.items())]
            form = (module.type, repr(shapes))
            lasting = canonical.settings(module)
            settings = (form, json.dumps(lasting, sort_keys=True))
            names = (canonical.op_name(document.ops[at]) for at in self.own_ops[module.path])
            below = [(index.own_name(path), self.keys[path]) for path in self.children[module.path]]
            described = (
                (own, tuple((name, keys[level]) for name, keys in below))
                for level, own in enumerate(((settings, tuple(names)), settings, form))
            )
            exact = [numbers.setdefault(description, len(numbers)) for description in described]
            self.keys[module.path] = (*exact, module.type, None)

    def is_numbered(self, path: str) -> bool:
        return self.index.own_name(path).isdecimal()

    def child_names(self, path: str) -> list[str]:
        return [self.index.own_name(child) for child in self.children[path]]

    def subtree(self, path: str) -> Iterator[str]:
        """Yield a module and its descendants, parents first."""
        pending = [path]
        for below in pending:  # Grows as it goes.
            pending += self.children[below]
            yield below

    def contents(self, path: str) -> Counter[tuple[Hashable, ...]]:
        """Count a subtree's modules by type and by relative path, whatever their numbers."""
        index, depth = self.index, self.index.depth(path)
        return Counter(
            (
                index.modules[below].type,
                *(
                    self.is_numbered(p) or index.own_name(p)
                    for p in index.scope(below)[depth + 1 :]
                ),
            )
            for below in self.subtree(path)
        )


# The cost of each of `ComparedGraph.keys`: under 2, which is one removed and one added.
# All are exact in binary.
_COSTS = (0, 0.25, 0.5, 1, 1.5)

# Describes a module, given the paired layer that ran last before it. None pairs with nothing.
_Key = Callable[[ComparedGraph, str, str | None], Hashable | None]


class ModuleMatch:
    """`pairs` maps the first version's paths to the second's, and `back` the other way.

    A root has no counterpart where it wraps the other version's whole model.
    """

    def __init__(self, first: GraphIndex, second: GraphIndex) -> None:
        numbers: dict[Hashable, int] = {}
        self.a, self.b = ComparedGraph(first, numbers), ComparedGraph(second, numbers)
        self.pairs: dict[str, str] = {}
        self.back: dict[str, str] = {}
        # Pairs, by first path, where one thing took another's place: their insides do not compare.
        self.replaced: set[str] = set()
        self._pair("", "")
        for key in (_equal_container, _container_with_like_children, _equal_layer_in_place):
            self._pair_moved(key)
        # Three layers that became one, as Q, K and V do when fused, are no rename.
        self._pair_moved(_same_type_in_place, one_to_one=True)

    def unpaired(self, side: ComparedGraph) -> Iterator[str]:
        """Yield modules without a counterpart, but not the root or a replaced one's insides."""
        paired = self.pairs if side is self.a else self.back
        replaced = self.replaced if side is self.a else {self.pairs[p] for p in self.replaced}
        for path in side.children:
            if path and path not in paired and replaced.isdisjoint(side.index.scope(path)):
                yield path

    def _pair(self, old: str, new: str) -> None:
        if self.a.keys[old][2] != self.b.keys[new][2]:
            if (inner := _wrapped(self.a, old, self.b, new)) and inner not in self.back:
                new = inner
            elif (inner := _wrapped(self.b, new, self.a, old)) and inner not in self.pairs:
                old = inner
        self.pairs[old], self.back[new] = new, old
        if self._is_replaced(old, new):
            self.replaced.add(old)
            return
        a, b = self.a, self.b
        olds = [path for path in a.children[old] if path not in self.pairs]
        news = {b.index.own_name(path): path for path in b.children[new] if path not in self.back}
        for path in olds:
            if not a.is_numbered(path) and (name := a.index.own_name(path)) in news:
                self._pair(path, news[name])
        rows, columns = [*filter(a.is_numbered, olds)], [*filter(b.is_numbered, news.values())]
        keys = [self.a.keys[path] for path in rows], [self.b.keys[path] for path in columns]
        for row, column in align(*keys, _COSTS):
            self._pair(rows[row], columns[column])

    def _is_replaced(self, old: str, new: str) -> bool:
        before, after = self.a.index.modules[old], self.b.index.modules[new]
        if is_torch_quantized(before) != is_torch_quantized(after) and before.is_layer:
            return True
        is_leaf = (not self.a.children[old], not self.b.children[new])
        if all(is_leaf):
            return before.type != after.type
        if not any(is_leaf) or not old:
            return False
        # PEFT's wrapper has the class name of the layer that it wraps, and none of its weights.
        return before.type != after.type or bool(before.owns) != bool(after.owns)

    def _pair_moved(self, key: _Key, *, one_to_one: bool = False) -> None:
        """Pair the modules that are left over and have the same key."""
        olds, news = self._left_over(self.a, key), self._left_over(self.b, key)
        for shared, paths in olds.items():
            others = news.get(shared, [])
            if one_to_one and len(paths) != len(others):
                continue
            # That a removed block and an added one both hold a ReLU is no move: one of the two
            # parents must have a counterpart, and for a loose match both.
            anywhere, placed = deque(others), deque(p for p in others if self._has_place(p, self.b))
            for old in paths:
                has_place = self._has_place(old, self.a)
                queue = anywhere if has_place and not one_to_one else placed
                while queue and queue[0] in self.back:
                    queue.popleft()
                if queue and old not in self.pairs and (has_place or not one_to_one):
                    self._pair(old, queue.popleft())

    def _has_place(self, path: str, side: ComparedGraph) -> bool:
        parent = side.index.parent(path)
        return not parent or parent in (self.pairs if side is self.a else self.back)

    def _left_over(self, side: ComparedGraph, key: _Key) -> dict[Hashable, list[str]]:
        """Group unpaired modules by key, in running order: containers before their contents."""
        paths = sorted(self.unpaired(side), key=lambda path: side.first_op.get(path, -1))
        places = self._places(side) if paths else []
        groups: dict[Hashable, list[str]] = defaultdict(list)
        for path in paths:
            place = places[side.first_op[path]] if path in side.first_op else None
            if (found := key(side, path, place)) is not None:
                groups[found].append(path)
        return groups

    def _places(self, side: ComparedGraph) -> list[str | None]:
        """For each op, the paired layer that last ran before it, by its second name."""
        places: list[str | None] = []
        last = None
        for op in side.document.ops:
            places.append(last)
            if side.index.modules[op.module].is_layer:
                if side is self.a:
                    last = self.pairs.get(op.module, last)
                elif op.module in self.back:
                    last = op.module
        return places


def _equal_container(side: ComparedGraph, path: str, place: str | None) -> Hashable | None:
    return side.keys[path][1] if side.children[path] else None


def _container_with_like_children(
    side: ComparedGraph, path: str, place: str | None
) -> Hashable | None:
    names = tuple(side.child_names(path))
    return None if all(map(str.isdecimal, names)) else (side.index.modules[path].type, names)


def _equal_layer_in_place(side: ComparedGraph, path: str, place: str | None) -> Hashable | None:
    return None if side.children[path] else (side.keys[path][1], place)


def _same_type_in_place(side: ComparedGraph, path: str, place: str | None) -> Hashable | None:
    return (side.index.modules[path].type, place) if path in side.first_op else None


def _wrapped(inner: ComparedGraph, path: str, outer: ComparedGraph, wrapper: str) -> str | None:
    """Return the module below `wrapper` that is more like `path` than `wrapper` itself is."""
    # A wrapped layer, as under LoRA, reads better as one replaced layer.
    if path and not inner.children[path]:
        return None
    kind, wanted = inner.index.modules[path].type, inner.contents(path)
    direct = wanted & outer.contents(wrapper)
    best, least = None, max(direct.total(), wanted.total() // 2)
    if least == wanted.total():
        return None
    shares_children = any(len(key) == 2 for key in direct)
    for below in list(outer.subtree(wrapper))[1:]:
        if outer.index.modules[below].type == kind or not shares_children:
            shared = (wanted & outer.contents(below)).total()
            if shared > least:
                best, least = below, shared
    return best


def ignore_modules(match: ModuleMatch, patterns: Sequence[str]) -> list[str]:
    """Fill each side's `ignored`, and return the outermost modules that a pattern matched."""
    matched: dict[str, None] = {}
    for side in (match.a, match.b):
        for module in side.document.modules[1:]:
            if side.index.parent(module.path) in side.ignored:
                side.ignored.add(module.path)
            elif any(fnmatchcase(module.path, pattern) for pattern in patterns):
                side.ignored.add(module.path)
                matched[module.path] = None
    for old, new in match.pairs.items():
        if old in match.a.ignored or new in match.b.ignored:
            # A replaced module's insides have no counterparts of their own.
            is_replaced = old in match.replaced
            match.a.ignored.update(match.a.subtree(old) if is_replaced else [old])
            match.b.ignored.update(match.b.subtree(new) if is_replaced else [new])
    return list(matched)
