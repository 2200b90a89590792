"""A lock across processes, for work that spans transactions. It ends when its holder dies.

Whoever writes a graph or a file holds its lease until something refers to it, and the collector
holds it while it deletes. So nothing is deleted between being written and being used.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from neo4j.exceptions import ClientError

from catalog.errors import Busy, CatalogError
from catalog.store.store import Store

# The first SET takes the node's write lock, so the test that follows sees the newest holder.
_TAKE = """
MERGE (lease:Lease {key: $key})
SET lease.locked = true
WITH lease WHERE lease.until IS NULL OR lease.until < timestamp() OR lease.holder = $holder
SET lease.holder = $holder, lease.until = timestamp() + $milliseconds
RETURN true AS taken
"""
_MINE = """
MATCH (lease:Lease {key: $key})
SET lease.locked = true
WITH lease WHERE lease.holder = $holder
"""
_RENEW = _MINE + "SET lease.until = timestamp() + $milliseconds"
_RELEASE = _MINE + "DELETE lease"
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


def delete_expired(store: Store) -> None:
    """Remove the leases of holders that died."""
    if store.db.read(f"{_EXPIRED} RETURN lease.key LIMIT 1"):
        store.db.write(
            f"{_EXPIRED} SET lease.locked = true "
            "WITH lease WHERE lease.until < timestamp() DELETE lease"
        )


class _Claim:
    def __init__(self, store: Store, key: str) -> None:
        self._db = store.db
        self._seconds = store.settings.lease_seconds
        self._parameters = {
            "key": key,
            "holder": uuid.uuid4().hex,
            "milliseconds": int(self._seconds * 1000),
        }

    def take(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        pause = 0.01
        while not self._run(_TAKE):
            if time.monotonic() >= deadline:
                raise Busy("Another process is writing or deleting the same data. Try again.")
            time.sleep(pause)
            pause = min(pause * 1.5, 0.25)

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(self._seconds / 4):
            with suppress(CatalogError):
                self._run(_RENEW)

    def release(self) -> None:
        with suppress(CatalogError):  # It then runs out by itself.
            self._run(_RELEASE)

    def _run(self, query: str) -> bool:
        try:
            return bool(self._db.write(query, **self._parameters))
        except ClientError as error:
            # The node was released while this statement waited for its lock.
            if error.code != "Neo.ClientError.Statement.EntityNotFound":
                raise
            return False
