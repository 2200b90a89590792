"""A lock across processes, for work that spans transactions. It ends when its holder dies.

Whoever writes a graph or a file holds its lease until something refers to it, and the collector
holds it while it deletes. So nothing is deleted between being written and being used.
"""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from neo4j.exceptions import ClientError

from catalog.errors import Busy, CatalogError
from catalog.retry import retry
from catalog.storage.database import Record, Transaction
from catalog.storage.store import Store

# A lease never changes hands: it is created or deleted. Neo4j lets a statement that waited for a
# node's lock go on after the node is deleted, so taking one over by SET could give it two holders.
_TAKE = """
MERGE (lease:Lease {key: $key})
ON CREATE SET lease.holder = $holder, lease.until = timestamp() + $milliseconds
RETURN lease.holder = $holder AS taken, lease.until < timestamp() AS expired
"""
_MINE = "MATCH (lease:Lease {key: $key, holder: $holder})"
_RENEW = f"{_MINE} SET lease.until = timestamp() + $milliseconds"
_RELEASE = f"{_MINE} DELETE lease"
_EXPIRED = "MATCH (lease:Lease) WHERE lease.until < timestamp()"


class _Held(threading.local):
    def __init__(self) -> None:
        self.keys: set[str] = set()


_held = _Held()


@contextmanager
def lease(store: Store, key: str, *, wait: bool = True) -> Iterator[None]:
    """Hold `key` alone, or raise Busy. A thread may nest leases of one key."""
    if key in _held.keys:
        yield
        return
    claim = _Claim(store, key)
    claim.take(store.settings.lease_wait_seconds if wait else 0)
    done = threading.Event()
    threading.Thread(target=claim.renew_until, args=(done,), daemon=True).start()
    _held.keys.add(key)
    try:
        yield
    finally:
        _held.keys.discard(key)
        done.set()
        claim.release()


def is_held(store: Store, key: str) -> bool:
    query = "MATCH (lease:Lease {key: $key}) WHERE lease.until >= timestamp() RETURN true AS held"
    return bool(store.db.read(query, key=key))


def delete_expired(store: Store) -> None:
    """Remove the leases of holders that died."""

    def delete(tx: Transaction) -> None:
        # Lock, and then look again: a holder may have been renewing its lease just then.
        if tx.run(f"{_EXPIRED} SET lease.locked = true RETURN true"):
            tx.run(f"{_EXPIRED} AND lease.locked DELETE lease")

    with _gone_meanwhile():
        store.db.transaction(delete)


@contextmanager
def _gone_meanwhile() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.code != "Neo.ClientError.Statement.EntityNotFound":
            raise


class _Claim:
    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._seconds = store.settings.lease_seconds
        self._parameters = {
            "key": key,
            "holder": uuid.uuid4().hex,
            "milliseconds": int(self._seconds * 1000),
        }

    def take(self, seconds: float) -> None:
        def take_once() -> None:
            if not self._try_to_take():
                raise Busy("Another process is writing or deleting the same data. Try again.")

        retry(take_once, Busy, seconds=seconds, max_delay=0.25)

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(self._seconds / 4):
            with suppress(CatalogError):
                self._run(_RENEW)

    def release(self) -> None:
        with suppress(CatalogError):  # It then runs out by itself.
            self._run(_RELEASE)

    def _try_to_take(self) -> bool:
        for row in self._run(_TAKE):
            if row["expired"]:
                delete_expired(self._store)
                return any(row["taken"] for row in self._run(_TAKE))
            return bool(row["taken"])
        return False

    def _run(self, query: str) -> list[Record]:
        with _gone_meanwhile():
            return self._store.db.write(query, **self._parameters)
        return []
