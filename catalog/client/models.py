"""What a MODEL argument stands for: a stored version, a saved graph or a `Graph`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from catalog.client.connection import route
from catalog.errors import InvalidDocument, InvalidInput, NotFound
from catalog.names import check_model_name, parse_reference

if TYPE_CHECKING:
    from catalog.graph.graph import Graph
    from catalog.graph.profiles.profile import Profile

Model: TypeAlias = "str | os.PathLike[str] | Graph | Profile"
T = TypeVar("T")


def is_saved(model: object) -> bool:
    """No model's name ends in ".json", so such a name is always a file's."""
    if isinstance(model, str):
        return model.lower().endswith(".json")
    return isinstance(model, os.PathLike)


def local_graph(model: Model) -> "Graph | None":
    """Return the graph if it is at hand, and None if only a server has it."""
    return None if isinstance(model, str) and not is_saved(model) else load_graph(model)


def load_graph(model: Model) -> "Graph":
    from catalog.graph.graph import Graph

    if isinstance(model, Graph):
        return model
    if isinstance(graph := getattr(model, "graph", None), Graph):  # A profile.
        return graph
    if not isinstance(model, str | os.PathLike):
        raise InvalidInput(
            f"A {type(model).__name__} is not a graph. Give a model's name, a saved graph's path, "
            "or what `catalog.trace(model, args)` returns."
        )
    return read_saved(Path(model).expanduser(), _graph_in)


def _graph_in(data: bytes) -> "Graph":
    from catalog.graph.graph import Graph

    try:
        return Graph.from_json(data)
    except InvalidDocument:
        from catalog.graph.profiles import codec

        if not codec.is_profile(data):
            raise
        return Graph.from_json(bytes(codec.decode(data).graph))


def read_saved(path: Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(path.read_bytes())
    except FileNotFoundError:
        raise NotFound(
            f"There is no file {path}. Save a graph with `catalog trace SOURCE -o FILE.json`."
        ) from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except InvalidDocument as error:
        raise InvalidDocument(f"{path}: {error}") from None


def model_route(name: str, *rest: object) -> str:
    if ":" in name or "@" in name:
        raise InvalidInput(f"This takes a model's name alone, with no version, not {name!r}.")
    return route("models", check_model_name(name), *rest)


def check_stored(model: object) -> str:
    if not isinstance(model, str) or is_saved(model):
        raise InvalidInput("This needs a model that is in the catalog. Publish the graph first.")
    return model


def version_route(model: object, *rest: object) -> str:
    name, version = parse_reference(check_stored(model))
    return model_route(name, "versions", version, *rest)


def names_a_version(model: str) -> bool:
    return ":" in model or "@" in model
