"""Profiles that are at hand: a `Profile`, its file, or the file beside a saved graph."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from catalog.client.models import is_saved, load_graph, read_saved
from catalog.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from catalog.graph.graph import Graph
    from catalog.graph.profiles.profile import Profile


def sidecar_of(graph_file: Path) -> Path:
    """`model.json` has its profile in `model.profile.json`."""
    return graph_file.with_name(f"{graph_file.stem}.profile.json")


def find_profile(model: object) -> "Profile | None":
    """Return the profile of a model that is not in a catalog, if it has one."""
    from catalog.graph.profiles import codec
    from catalog.graph.profiles.profile import Profile

    if isinstance(model, Profile):
        return model
    if not (isinstance(model, str | os.PathLike) and is_saved(model)):
        return None
    path = Path(model).expanduser()
    if read_saved(path, codec.is_profile):
        return read_saved(path, Profile.from_json)
    if not sidecar_of(path).exists():
        return None
    found = read_saved(sidecar_of(path), Profile.from_json)
    # One that is left over from an earlier trace says nothing about this graph.
    return found if found.graph.id == load_graph(path).id else None


def local_profile(model: object, device: str | None = None) -> "Profile | None":
    """Return the profile if the model is at hand, and None if only a server has it."""
    from catalog.graph.profiles.selection import choose_device

    if isinstance(model, str) and not is_saved(model):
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
    from catalog.graph.profiles.profile import Profile

    if wanted is None:
        return model if isinstance(model, Profile) else None
    if isinstance(wanted, bool):
        return local_profile(model) if wanted else None
    if not isinstance(wanted, Profile):
        raise InvalidInput("`profile` takes True, or what `catalog.profile` returns.")
    if wanted.graph is not graph and not same_graph(graph.document, wanted.graph.document):
        raise InvalidInput("This profile is of another graph. Publish `profile.graph` with it.")
    return wanted
