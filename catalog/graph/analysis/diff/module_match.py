"""Finds each module's counterpart in another version, under whatever name."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator

from catalog.graph.analysis.diff.alignment import align
from catalog.graph.analysis.diff.side import Side
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.format.canonical import is_torch_quantized

# For each of `Side.keys`. All are under 2, which is one removed and one added, and exact in binary.
_COSTS = (0, 0.25, 0.5, 1, 1.5)

# Describes a module, given the paired layer that ran last before it. None pairs with nothing.
_Key = Callable[[Side, str, str | None], Hashable | None]


class ModuleMatch:
    """`pairs` maps the first version's paths to the second's, and `back` the other way.

    A root has no counterpart where it wraps the other version's whole model.
    """

    def __init__(self, first: GraphIndex, second: GraphIndex) -> None:
        numbers: dict[Hashable, int] = {}
        self.a, self.b = Side(first, numbers), Side(second, numbers)
        self.pairs: dict[str, str] = {}
        self.back: dict[str, str] = {}
        # Pairs, by first path, where one thing took another's place: their insides do not compare.
        self.replaced: set[str] = set()
        self._pair("", "")
        for key in (_equal_container, _container_with_like_children, _equal_layer_in_place):
            self._pair_moved(key)
        # Three layers that became one, as Q, K and V do when fused, are no rename.
        self._pair_moved(_same_type_in_place, one_to_one=True)

    def unpaired(self, side: Side) -> Iterator[str]:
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

    def _has_place(self, path: str, side: Side) -> bool:
        parent = side.index.parent(path)
        return not parent or parent in (self.pairs if side is self.a else self.back)

    def _left_over(self, side: Side, key: _Key) -> dict[Hashable, list[str]]:
        """Group unpaired modules by key, in running order: containers before their contents."""
        paths = sorted(self.unpaired(side), key=lambda path: side.first_op.get(path, -1))
        places = self._places(side) if paths else []
        groups: dict[Hashable, list[str]] = defaultdict(list)
        for path in paths:
            place = places[side.first_op[path]] if path in side.first_op else None
            if (found := key(side, path, place)) is not None:
                groups[found].append(path)
        return groups

    def _places(self, side: Side) -> list[str | None]:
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


def _equal_container(side: Side, path: str, place: str | None) -> Hashable | None:
    return side.keys[path][1] if side.children[path] else None


def _container_with_like_children(side: Side, path: str, place: str | None) -> Hashable | None:
    names = tuple(side.child_names(path))
    return None if all(map(str.isdecimal, names)) else (side.index.modules[path].type, names)


def _equal_layer_in_place(side: Side, path: str, place: str | None) -> Hashable | None:
    return None if side.children[path] else (side.keys[path][1], place)


def _same_type_in_place(side: Side, path: str, place: str | None) -> Hashable | None:
    return (side.index.modules[path].type, place) if path in side.first_op else None


def _wrapped(inner: Side, path: str, outer: Side, wrapper: str) -> str | None:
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
