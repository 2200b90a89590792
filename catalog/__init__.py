"""Trace PyTorch models exactly, and ask what feeds what across all of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from catalog.client import Client
    from catalog.comparison import compare
    from catalog.errors import CatalogError
    from catalog.graph.graph import Graph
    from catalog.graph.profiles.profile import Profile
    from catalog.profiling.api import profile
    from catalog.tracer.api import record, trace

__all__ = ["CatalogError", "Client", "Graph", "Profile", "compare", "profile", "record", "trace"]

# Loaded on first use, so that `import catalog` stays quick and never loads torch.
_HOMES = {
    "CatalogError": "catalog.errors",
    "Client": "catalog.client",
    "Graph": "catalog.graph.graph",
    "Profile": "catalog.graph.profiles.profile",
    "compare": "catalog.comparison",
    "profile": "catalog.profiling.api",
    "record": "catalog.tracer.api",
    "trace": "catalog.tracer.api",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("torch-catalog")
    if name == "testing":
        return import_module("catalog.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'catalog' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
