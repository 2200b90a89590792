"""What a MODEL argument stands for: a stored version, or a graph or profile that is at hand."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, TypeVar

from catalog.client.connection import route
from catalog.errors import InvalidDocument, InvalidInput, NotFound
from catalog.names import check_model_name, parse_reference

if TYPE_CHECKING:
    from catalog.graph.graph import Graph
    from catalog.graph.profiles.profile import Profile


Model: TypeAlias = "str | os.PathLike[str] | Graph | Profile"
T = TypeVar("T")


def is_saved(model: object) -> TypeGuard[str | os.PathLike[str]]:
    """No model's name ends in ".json", so such a name is always a file's."""
    if isinstance(model, str):
        return model.lower().endswith(".json")
    return isinstance(model, os.PathLike)


def is_stored(model: object) -> TypeGuard[str]:
    return isinstance(model, str) and not is_saved(model)


def local_graph(model: Model) -> "Graph | None":
    """Return the graph if it is at hand, and None if only a server has it."""
    return None if is_stored(model) else load_graph(model)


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
    return _read_saved(model, _graph_in)


def _graph_in(data: bytes) -> "Graph":
    from catalog.graph.graph import Graph

    try:
        return Graph.from_json(data)
    except InvalidDocument:
        from catalog.graph.profiles import codec

        if not codec.is_profile(data):
            raise
        return Graph.from_json(bytes(codec.decode(data).graph))


def _read_saved(file: str | os.PathLike[str], parse: Callable[[bytes], T]) -> T:
    path = Path(file).expanduser()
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
    if not is_stored(model):
        raise InvalidInput("This needs a model that is in the catalog. Publish the graph first.")
    return model


def version_route(model: object, *rest: object) -> str:
    name, version = parse_reference(check_stored(model))
    return model_route(name, "versions", version, *rest)


def names_a_version(model: str) -> bool:
    return ":" in model or "@" in model


def sidecar_of(graph_file: Path) -> Path:
    """`model.json` has its profile in `model.profile.json`."""
    return graph_file.with_name(f"{graph_file.stem}.profile.json")


def find_profile(model: object) -> "Profile | None":
    """Return the profile of a model that is not in a catalog, if it has one."""
    from catalog.graph.profiles import codec
    from catalog.graph.profiles.profile import Profile

    if isinstance(model, Profile):
        return model
    if not is_saved(model):
        return None
    path = Path(model).expanduser()
    if _read_saved(path, codec.is_profile):
        return _read_saved(path, Profile.from_json)
    if not sidecar_of(path).exists():
        return None
    found = _read_saved(sidecar_of(path), Profile.from_json)
    # One that is left over from an earlier trace says nothing about this graph.
    return found if found.graph.id == load_graph(path).id else None


def local_profile(model: object, device: str | None = None) -> "Profile | None":
    """Return the profile if the model is at hand, and None if only a server has it."""
    from catalog.graph.profiles.profile import choose_device

    if is_stored(model):
        return None
    if found := find_profile(model):
        choose_device([(found.device, found.document.device)], device, "This model")
        return found
    if not isinstance(model, str | os.PathLike):
        raise InvalidInput(
            f"A {type(model).__name__} has no profile. Give what `catalog.profile` returns."
        )
    raise NotFound(
        f"{model} has no profile of its graph in {sidecar_of(Path(model))}. Make one with "
        f"`catalog trace SOURCE --profile -o {model}`."
    )


def profile_to_publish(
    model: object, graph: "Graph", wanted: "bool | Profile | None"
) -> "Profile | None":
    """Return what was given; or with True, the model's own; or the model, if it is a profile."""
    from catalog.graph.format.equivalence import same_graph
    from catalog.graph.profiles import codec
    from catalog.graph.profiles.profile import Profile

    if wanted is None:
        is_file = is_saved(model) and _read_saved(model, codec.is_profile)
        wanted = is_file or isinstance(model, Profile)
    if isinstance(wanted, bool):
        return local_profile(model) if wanted else None
    if not isinstance(wanted, Profile):
        raise InvalidInput("`profile` takes True, or what `catalog.profile` returns.")
    if wanted.graph is not graph and not same_graph(graph.document, wanted.graph.document):
        raise InvalidInput("This profile is of another graph. Publish `profile.graph` with it.")
    return wanted
