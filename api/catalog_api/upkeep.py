"""The API's background work: prepare the database, then rebuild stale graphs and collect garbage.

The server listens meanwhile, and answers 503, so services can start in any order.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from catalog.errors import CatalogError, Unavailable
from catalog.home import catalog_home
from catalog.jobs import background
from catalog.jobs.routing import live_workers
from catalog.projection.stored import ask_any_layer, plan_questions
from catalog.projection.write import plan_write
from catalog.registry import collector, tokens
from catalog.registry.lookup import resolve
from catalog.registry.reindex import reindex
from catalog.settings.api import ApiSettings
from catalog.storage import migrations
from catalog.storage.store import Store

logger = logging.getLogger(__name__)

_WORKERS_SECONDS = 60
_FIRST_QUESTIONS_SECONDS = 2
# How many graphs a delete request removes before it answers. The next round takes the rest.
_RELEASED_AT_ONCE = 5
_ANY_VERSION = "MATCH (:Model)-[:LATEST]->(v) RETURN v.model AS model, v.number AS number LIMIT 1"


def warm_up(store: Store) -> None:
    """Run each kind of query that a question needs: for its token, its version and its answer."""
    tokens.authenticate(store.db, "", session=False)
    ask_any_layer(store)
    for version in store.db.read(_ANY_VERSION):
        resolve(store.db, version["model"])
        resolve(store.db, version["model"], version["number"])


class Upkeep:
    def __init__(self, store: Store, settings: ApiSettings) -> None:
        self._store = store
        self._admin_secret = settings.admin_token.get_secret_value().strip()
        if self._admin_secret:
            tokens.check_admin_secret(self._admin_secret)
        self.stopping = threading.Event()
        self._reported: set[str] = set()
        self.prepared = threading.Event()
        self._wants_warm_up = settings.warm_up
        self.warmed_up = threading.Event()
        self.failed = False

    def start(self, on_failure: Callable[[], None]) -> None:
        """`on_failure` is called if this release cannot serve this database."""
        threading.Thread(target=self._run, args=(on_failure,), name="upkeep", daemon=True).start()

    def release(self, graphs: list[str]) -> None:
        """Remove graphs whose versions were just deleted, unless other versions have them."""
        with suppress(Unavailable):  # The deletion itself is committed.
            for graph in graphs[:_RELEASED_AT_ONCE]:
                collector.collect_graph(self._store, graph)

    def _run(self, on_failure: Callable[[], None]) -> None:
        try:
            if not background.wait_for_services(self._prepare, self.stopping):
                return
        except Exception as error:
            self.failed = True
            logger.error("%s", error, exc_info=not isinstance(error, CatalogError))
            on_failure()
            return
        store, settings = self._store, self._store.settings
        if self._wants_warm_up:
            background.attempt(partial(warm_up, store))
        self.warmed_up.set()
        # Whoever waited for the start goes first.
        if self._wants_warm_up and not self.stopping.wait(_FIRST_QUESTIONS_SECONDS):
            background.attempt(partial(plan_questions, store))
            background.attempt(partial(plan_write, store))
        for chore, seconds in (
            (self._reindex, settings.reindex_seconds),
            (self._report_outdated_workers, _WORKERS_SECONDS),
            (collector.collect_graphs, settings.collect_graphs_seconds),
            (collector.collect_files, settings.collect_files_seconds),
        ):
            background.repeat(partial(chore, store), seconds, self.stopping)

    def _reindex(self, store: Store) -> None:
        started = time.monotonic()
        for outcome in reindex(store):
            if outcome.error is None:
                logger.info("reindexed a graph", extra=outcome._asdict())
            elif outcome.error not in self._reported:
                self._reported.add(outcome.error)
                logger.warning("cannot reindex a graph", extra=outcome._asdict())
            # Resting as long as it worked leaves most of the process, and of Neo4j, to questions.
            if self.stopping.wait(time.monotonic() - started):
                return
            started = time.monotonic()

    def _report_outdated_workers(self, store: Store) -> None:
        for worker in live_workers(store.db):
            if worker.outdated and worker.id not in self._reported:
                self._reported.add(worker.id)
                fields = worker.model_dump(include={"host", "pid", "queue"})
                logger.warning("a worker needs upgrading, and gets no jobs", extra=fields)

    def _prepare(self) -> None:
        migrations.migrate(self._store)
        if self._admin_secret:
            tokens.ensure_admin(self._store.db, self._admin_secret, _deployment())
        self.prepared.set()
        logger.info("ready")


def _deployment() -> str:
    """Local stacks that share a database each have their own admin token. Replicas share one."""
    home = catalog_home()
    return f"{socket.gethostname()}:{home}" if (home / "token").exists() else "environment"
