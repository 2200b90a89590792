"""One of the two graphs of a diff: its module tree, with a description of each subtree."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.format import canonical


class Side:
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

        # For each subtree: all of it; without ops; without settings too; its type; nothing.
        # Descriptions are numbered, so that a deep tree's are as quick to compare as a leaf's.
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
