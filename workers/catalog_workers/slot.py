"""A worker runs one job at a time on one device, and requeues jobs that other workers lost."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from catalog.errors import CatalogError
from catalog.jobs import attempts, presence
from catalog.jobs.broker import Broker
from catalog.jobs.dispatch import dispatch, resend_overdue
from catalog.protocol.jobs import Worker
from catalog.storage.store import Store
from catalog_workers.attempt import Attempt
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.sandbox import Sandbox

_TICK_SECONDS = 2
_DISCONNECTED = (0.0, float("-inf"))

logger = logging.getLogger(__name__)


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
            presence.leave(self._store.db, self.worker)

    def take(self, job: str) -> None:
        """Run the job that a message names. A dropped message is sent again later."""
        if self._stopping.is_set():
            return
        try:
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
            presence.announce(self._store.db, self.worker, self._settings.job_lease_seconds)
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
