"""The checks, for a user's own tests."""

import os
from collections.abc import Mapping
from typing import Any

from catalog.graph.format.baseline import read_baseline, unaccepted
from catalog.graph.graph import Graph
from catalog.graph.render.review import finding_text
from catalog.tracer.api import trace


def assert_sound(
    model: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    baseline: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Graph:
    """Raise AssertionError for each error that `catalog check` would fail on.

    `options` are those of `catalog.trace`, such as `causal=True`. Returns the graph, whose
    `invariants` say what held and what could not be tested.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    accepted = set() if baseline is None else read_baseline(os.fspath(baseline))
    graph = trace(model, args, kwargs, check=True, **options)
    if errors := unaccepted(graph.findings()["items"], accepted):
        raise AssertionError("\n".join(map(finding_text, errors)))
    return graph
