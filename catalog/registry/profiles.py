"""A version's profiles, one for each kind of device: a file, and a node with its totals."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from typing import Any, cast

from catalog.errors import Conflict, Damaged, Forbidden, InvalidDocument, NotFound
from catalog.graph.format.equivalence import same_graph
from catalog.graph.graph import Graph
from catalog.graph.profiles.answers import ProfileSummary
from catalog.graph.profiles.profile import Profile, choose_device
from catalog.projection.documents import load_graph
from catalog.protocol.registry import Identity, Metadata
from catalog.registry import access, history
from catalog.registry.lifecycle import check_may_add
from catalog.registry.lookup import Resolved, find_version, lock_model, model_properties
from catalog.settings.sources import ProfileSettings
from catalog.storage.database import Reads, Record, Transaction
from catalog.storage.files import digest_of
from catalog.storage.leases import lease
from catalog.storage.store import Store

_OF_VERSION = "MATCH (:Version {model: $model, number: $version})-[:HAS_PROFILE]->(p)"
_LIST = f"""
{_OF_VERSION}
RETURN p {{.*, created_at: toString(p.created_at)}} AS profile
ORDER BY p.device_type = 'cuda' DESC, p.device_type, p.created_at DESC
"""
_SET = """
MATCH (v:Version {model: $model, number: $version})
MERGE (v)-[:HAS_PROFILE]->(p:Profile {device: $properties.device})
SET p = $properties, p.model = $model, p.version = $version, p.created_at = datetime()
"""
_AUTHOR = f"{_OF_VERSION} WHERE p.device = $device RETURN p.created_by AS author"
_DELETE = f"{_OF_VERSION} WHERE p.device = $device DETACH DELETE p"


class StoredProfile(ProfileSummary):
    """A profile's totals, and who added it when."""

    model: str
    version: int
    created_by: str
    created_at: str


def list_profiles(db: Reads, version: Resolved) -> list[StoredProfile]:
    return [_public(node) for node in _nodes(db, version)]


def load_profile(store: Store, version: Resolved, device: str | None = None) -> Profile:
    return _recent()(store, _node(store.db, version, device)["file"])


def read_profiles(store: Store, version: Resolved, *, required: bool) -> list[bytes]:
    """Unless they are `required`, leave out damaged ones. `catalog verify` reports those."""
    found = []
    for node in _nodes(store.db, version):
        with nullcontext() if required else suppress(Damaged):
            found.append(_read(store, node["file"]))
    return found


def read_profile(store: Store, version: Resolved, device: str | None) -> bytes:
    """Return the bytes that were stored."""
    return _read(store, _node(store.db, version, device)["file"])


def add_profile(store: Store, version: Resolved, actor: Identity, document: bytes) -> StoredProfile:
    """Give a version a profile, in place of any that it has for that kind of device."""

    def add(tx: Transaction) -> StoredProfile:
        model = lock_model(tx, version.model)
        check_may_add(actor, model, Metadata())
        manages = access.manages(actor, model)
        attach(tx, version.model, version.version, properties, actor.name, may_replace=manages)
        return _public(_node(tx, version, profile.device))

    check_may_add(actor, model_properties(store.db, version.model), Metadata())
    profile = Profile.from_json(document)
    check_belongs(profile.graph, load_graph(store, version.graph))
    with stored(store, profile) as properties:
        return store.db.transaction(add)


def delete_profile(tx: Transaction, version: Resolved, device: str, actor: Identity) -> None:
    """Its file goes when the collector next finds it unused."""
    model, node = lock_model(tx, version.model), _node(tx, version, device)
    # Whoever added a profile may delete it, for as long as they may add one.
    if node.get("created_by") == actor.name:
        access.require_contributor(actor, model)
    else:
        access.require_manager(actor, model, "delete the profiles of")
    kind = node["device"]
    about: dict[str, Any] = {"model": version.model, "version": version.version}
    tx.run(_DELETE, device=kind, **about)
    history.record(tx, "profile-deleted", actor.name, changes={"device": (kind, None)}, **about)


def check_belongs(profiled: Graph, graph: Graph) -> None:
    """A graph from another device or release need not be the same byte for byte."""
    if profiled.id != graph.id and not same_graph(graph.document, profiled.document):
        raise Conflict(
            "This profile is of another graph than the version's: the model, its mode or its "
            "inputs differ. Publish or submit it as a new version."
        )


@contextmanager
def stored(store: Store, profile: Profile) -> Iterator[Record]:
    """Store a profile's file, and yield its node's properties. Commit `attach` in the block."""
    data, summary = profile.to_json().encode(), profile.summary()
    if any(isinstance(total, int) and total >= 2**63 for total in summary.values()):
        raise InvalidDocument("This is not a profile: its totals are beyond any machine.")
    with lease(store, digest_of(io.BytesIO(data))):
        yield {**summary, "file": store.files.put(data)}


def attach(
    tx: Transaction, model: str, number: int, properties: Record, actor: str, *, may_replace: bool
) -> None:
    """The caller has locked the model. Without `may_replace`, another's profile stays."""
    find_version(tx, model, number, "v.number")  # It may have been deleted meanwhile.
    for row in tx.run(_AUTHOR, model=model, version=number, device=properties["device"]):
        if not may_replace and row["author"] != actor:
            raise Forbidden(
                f"{model}:{number} has a profile for {properties['device']} from "
                f"{row['author']!r}. Only they, the model's owners or an admin can replace it."
            )
    tx.run(_SET, model=model, version=number, properties={**properties, "created_by": actor})
    changes = {"device": (None, properties["device"])}
    history.record(tx, "profile-added", actor, model=model, version=number, changes=changes)


def _nodes(db: Reads, version: Resolved) -> list[Record]:
    return [row["profile"] for row in db.read(_LIST, model=version.model, version=version.version)]


def _node(db: Reads, version: Resolved, device: str | None) -> Record:
    nodes, name = _nodes(db, version), f"{version.model}:{version.version}"
    if not nodes:
        raise NotFound(
            f"{name} has no profile. Add one with `catalog profile {name}`, or publish the model "
            "with --profile."
        )
    return nodes[choose_device([(n["device"], n["device_type"]) for n in nodes], device, name)]


def _public(node: Record) -> StoredProfile:
    # Neo4j keeps no property that is null.
    return cast(StoredProfile, {key: node.get(key) for key in StoredProfile.__annotations__})


def _read(store: Store, digest: str) -> bytes:
    try:
        return store.files.get(digest)
    except NotFound:
        raise Damaged(
            f"The file store has lost the profile {digest}. Profile the version again, or run "
            "`catalog verify --from BACKUP` on the server."
        ) from None


@cache
def _recent() -> Callable[[Store, str], Profile]:
    @lru_cache(ProfileSettings.load().profile_cache_size)
    def load(store: Store, digest: str) -> Profile:
        return Profile.from_json(_read(store, digest))

    return load
