"""Leaves modules out of a diff, by pattern."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from catalog.graph.analysis.diff.module_match import ModuleMatch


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
