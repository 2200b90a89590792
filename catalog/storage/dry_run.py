"""A store on which real code runs, and has its statements planned, and changes nothing."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

import neo4j

from catalog.storage.database import Database, Record, Transaction, outages
from catalog.storage.files import Files
from catalog.storage.store import Store

T = TypeVar("T")


@contextmanager
def dry_run(store: Store) -> Iterator[Store]:
    """Yield a store whose statements share one transaction, which is rolled back."""
    files = Files(f"memory://{uuid.uuid4().hex}")
    with outages(), store.db.session() as session, session.begin_transaction() as tx:
        db = cast(Database, _Uncommitted(tx, store.db))
        yield replace(store, db=db, files=files, secrets=files)
        tx.rollback()


class _Uncommitted(Transaction):
    """Stands for the database and for each of its transactions."""

    disk = None

    def __init__(self, transaction: neo4j.Transaction, db: Database) -> None:
        super().__init__(transaction)
        self._db = db
        self._lock = threading.RLock()  # A lease is renewed from another thread.
        self._in_transaction = self._has_written = False

    def run(self, query: str, /, **parameters: Any) -> list[Record]:
        with self._lock:
            # Neo4j has one plan for a transaction that has written, as this one has, and another
            # for one that has not, as the caller's would not have.
            if not self._has_written:
                self._db.write(f"EXPLAIN {query}", **parameters)
            result = self._transaction.run(query, parameters)
            records = [dict(record.items()) for record in result]
            self._has_written = self._in_transaction and (
                self._has_written or result.consume().counters.contains_updates
            )
            return records

    read = write = run

    def transaction(self, work: Callable[[Transaction], T]) -> T:
        with self._lock:
            self._in_transaction = True
            try:
                return work(self)
            finally:
                self._in_transaction = self._has_written = False
