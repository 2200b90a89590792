"""The Celery worker. It runs one job at a time on one device, and requeues lost jobs."""

import logging
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from celery import signals

from catalog.errors import CatalogError
from catalog.jobs import attempts, background, routing
from catalog.jobs.broker import TASK, Broker, dispatch, resend_overdue
from catalog.protocol.jobs import Worker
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

    @contextmanager
    def listed(self) -> Iterator[None]:
        """Be among the live workers, and look for jobs that others have lost."""
        seconds = min(_TICK_SECONDS, self._settings.job_lease_seconds / 5)
        heartbeat = background.repeat(self._announce, seconds, self._stopping)
        background.repeat(self._recover_jobs, seconds, self._stopping)
        try:
            yield
        finally:
            self._stopping.set()
            heartbeat.join(_TICK_SECONDS)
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
        if not background.wait_for_services(partial(migrations.migrate, store), stopping):
            return
        slot = Slot(store, broker, sandbox, queue, stopping)
        worker = slot.worker.model_dump(mode="json", exclude={"job", "started_at"})
        logger.info("worker ready", extra=worker)
        if sandbox.level == "none":
            logger.warning("submitted code is not isolated here", extra={"reason": sandbox.detail})
        with slot.listed():
            _consume(broker, slot, stopping)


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
