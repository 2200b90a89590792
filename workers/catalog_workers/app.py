"""The Celery worker. It runs one job at a time on one device, and requeues lost jobs."""

import logging
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from celery import signals

from catalog.errors import Busy, CatalogError, Unavailable
from catalog.jobs import attempts, routing
from catalog.jobs.broker import TASK, Broker, dispatch, resend_overdue
from catalog.protocol.jobs import Worker
from catalog.retry import retry
from catalog.settings.worker import WorkerSettings
from catalog.storage import migrations
from catalog.storage.store import Store
from catalog_workers.attempt import Attempt
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.sandbox import Sandbox

_TICK_SECONDS = 2
_DISCONNECTED = (0.0, float("-inf"))
logger = logging.getLogger("catalog_workers")


class Slot:
    def __init__(
        self, store: Store, broker: Broker, sandbox: Sandbox, queue: str, stopping: threading.Event
    ) -> None:
        host = socket.gethostname()
        self.worker = Worker(
            id=f"{host}-{sandbox.device}-{uuid.uuid4().hex[:6]}",
            host=host,
            pid=os.getpid(),
            device=sandbox.device,
            device_name=sandbox.device_name,
            memory_bytes=sandbox.device_bytes,
            queue=queue,
            isolation=sandbox.level,
            isolation_detail=sandbox.detail,
            job=None,
            started_at=datetime.now(UTC),
        )
        self._store = store
        self._broker = broker
        self._sandbox = sandbox
        self._settings = sandbox.settings
        self._stopping = stopping
        self._current_job: str | None = None
        self._idle_since = time.monotonic()
        self._last_sent = 0
        # Times of the first and the latest heartbeat since Neo4j was last unreachable.
        self._connected = _DISCONNECTED
        self._threads = [
            threading.Thread(target=self._repeat, args=(task,), daemon=True)
            for task in (self._announce, self._recover_jobs)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._threads[0].join(_TICK_SECONDS)
        with suppress(CatalogError):
            routing.leave(self._store.db, self.worker)

    def take(self, job: str) -> None:
        """Run the job that a message names. A dropped message is sent again later."""
        if self._stopping.is_set():
            return
        try:
            migrations.require_catalog(self._store.db)  # It may have been upgraded since the start.
            claim = attempts.claim(
                self._store.db, job, self.worker, self._settings.job_lease_seconds
            )
        except CatalogError as error:
            logger.warning("job not claimed", extra={"job": job, "reason": str(error)})
            return
        if claim is None:
            return
        self._current_job, self._last_sent, started = job, claim.sent, time.monotonic()
        logger.info("job started", extra={"job": job, "attempt": claim.attempt})
        try:
            outcome = Attempt(self._store, self._sandbox, claim, self._stopping).run()
        finally:
            self._idle_since, self._current_job = time.monotonic(), None
        seconds = round(time.monotonic() - started, 3)
        logger.info("job ended", extra={"job": job, "outcome": outcome, "seconds": seconds})
        if outcome in ("lost", "stopped"):
            dispatch(self._store.db, self._broker, job)
        if not self._stopping.is_set():
            with suppress(RunnerLost, Stopped):  # The next job tries again, and reports it.
                self._sandbox.warm(self._stopping.is_set)

    def _repeat(self, task: Callable[[], None]) -> None:
        last_error = None
        while not self._stopping.is_set():
            try:
                task()
                last_error = None
            except CatalogError as error:
                if last_error != str(error):
                    logger.warning("waiting", extra={"reason": (last_error := str(error))})
            except Exception:
                logger.exception("background task failed")
            self._stopping.wait(min(_TICK_SECONDS, self._settings.job_lease_seconds / 5))

    def _announce(self) -> None:
        try:
            migrations.require_catalog(self._store.db)
            routing.announce(self._store.db, self.worker, self._settings.job_lease_seconds)
        except CatalogError:
            self._connected = _DISCONNECTED
            raise
        now, (since, latest) = time.monotonic(), self._connected
        self._connected = (
            since if now - latest < self._settings.job_lease_seconds / 2 else now,
            now,
        )

    def _may_expire_leases(self) -> bool:
        """While Neo4j is away every lease runs out. Their holders get time to renew them."""
        (since, latest), half = self._connected, self._settings.job_lease_seconds / 2
        return latest - since > half and time.monotonic() - latest < half

    def _recover_jobs(self) -> None:
        db = self._store.db
        if self._may_expire_leases():
            for job in attempts.recover_expired(db, self._settings.job_attempts, self._current_job):
                logger.warning("job recovered from a silent worker", extra={"job": job})
                dispatch(db, self._broker, job)
        idle = not self._current_job and time.monotonic() - self._idle_since > _TICK_SECONDS
        if jobs := resend_overdue(db, self._broker, self.worker, None if idle else self._last_sent):
            logger.info("jobs sent again", extra={"count": len(jobs)})


def serve(device: str, queue: str) -> None:
    """Take jobs until SIGTERM or SIGINT, then requeue the current one."""
    settings, broker, stopping = WorkerSettings.load(), Broker(), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):  # Until Celery sets its own.
        signal.signal(number, lambda *_: stopping.set())
    with (
        suppress(Stopped),
        Store.open() as store,
        Sandbox(device, settings, stopping.is_set) as sandbox,
    ):
        _wait_for_schema(store, stopping)
        slot = Slot(store, broker, sandbox, queue, stopping)
        worker = slot.worker.model_dump(mode="json", exclude={"job", "started_at"})
        logger.info("worker ready", extra=worker)
        if sandbox.level == "none":
            logger.warning("submitted code is not isolated here", extra={"reason": sandbox.detail})
        slot.start()
        try:
            _consume(broker, slot, stopping)
        finally:
            slot.stop()


def _wait_for_schema(store: Store, stopping: threading.Event) -> None:
    """The services may start in any order."""
    logged: set[str] = set()

    def before_retry(error: Exception) -> None:
        if stopping.is_set():
            raise Stopped
        if str(error) not in logged:
            logged.add(str(error))
            logger.warning("waiting to start", extra={"reason": str(error)})

    retry(lambda: migrations.migrate(store), (Unavailable, Busy), before_retry=before_retry)


def _consume(broker: Broker, slot: Slot, stopping: threading.Event) -> None:
    app = broker.app
    app.conf.update(
        worker_prefetch_multiplier=1,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        worker_enable_remote_control=False,
    )

    @app.task(name=TASK, shared=False)
    def trace(job: str) -> None:
        slot.take(job)

    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keep our log format.
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    logging.getLogger("celery").setLevel(logging.WARNING)
    # The solo pool runs a job in the main thread, which is what the fork server's life is tied to.
    worker = app.Worker(
        hostname=f"catalog@{slot.worker.id}",
        pool="solo",
        concurrency=1,
        queues=routing.routes_of(slot.worker),
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    if not stopping.is_set():
        worker.start()
