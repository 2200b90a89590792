"""What is wrong, if anything, with each service that the API depends on."""

from collections.abc import Callable
from functools import partial

from catalog.errors import CatalogError, Unavailable
from catalog.jobs.broker import Broker
from catalog.storage.store import Store

_HAS_GRAPHS = "RETURN EXISTS { (:Graph) } AS found"


def service_faults(store: Store, broker: Broker, *, writes: bool = True) -> dict[str, str | None]:
    """Without `writes`, it is enough that a service answers."""
    neo4j = _fault(partial(_check_neo4j, store, writes))
    return {
        "neo4j": neo4j,
        "redis": _fault(broker.check),
        "files": _fault(partial(_check_files, store, writes, ask_neo4j=neo4j is None)),
    }


def _check_neo4j(store: Store, writes: bool) -> None:
    if writes and store.db.disk:
        store.db.disk.require_room()
    store.db.read("MATCH (s:Schema) RETURN s.version")


def _check_files(store: Store, writes: bool, *, ask_neo4j: bool) -> None:
    store.files.check()
    if not writes:
        return
    store.files.check_writable()
    if ask_neo4j:
        store.require_own_files()
    # A new catalog has no folder either, until its first file.
    disk = store.files.disk
    if disk and not disk.path.exists() and ask_neo4j and store.db.read(_HAS_GRAPHS)[0]["found"]:
        raise Unavailable(
            "The file store's folder is missing, though the catalog has graphs. Check "
            "CATALOG_FILES_URL, and that its disk is mounted."
        )


def _fault(check: Callable[[], None]) -> str | None:
    try:
        check()
    except CatalogError as error:
        return str(error)
    return None
