"""A worker: one device, one job at a time, and a share in keeping every job moving."""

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
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.lifecycle import Attempt
from catalog_workers.sandbox import Sandbox

_TICK_SECONDS = 2
_NO_CONTACT = (0.0, float("-inf"))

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
        self._in_hand: str | None = None
        self._idle_since = time.monotonic()
        self._last_sent = 0
        # The start of this worker's unbroken contact with Neo4j, and its latest moment.
        self._contact = _NO_CONTACT
        self._threads = [
            threading.Thread(target=self._repeat, args=(chore,), daemon=True)
            for chore in (self._announce, self._sweep)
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
        """Answer a message. One that is dropped here is sent again by a sweep."""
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
        self._in_hand, self._last_sent, started = job, claim.sent, time.monotonic()
        logger.info("job started", extra={"job": job, "attempt": claim.attempt})
        try:
            outcome = Attempt(self._store, self._sandbox, claim, self._stopping).run()
        finally:
            self._idle_since, self._in_hand = time.monotonic(), None
        seconds = round(time.monotonic() - started, 3)
        logger.info("job ended", extra={"job": job, "outcome": outcome, "seconds": seconds})
        if outcome in ("lost", "stopped"):
            dispatch(self._store.db, self._broker, job)
        if not self._stopping.is_set():
            with suppress(RunnerLost, Stopped):  # The next job tries again, and reports it.
                self._sandbox.warm(self._stopping.is_set)

    def _repeat(self, chore: Callable[[], None]) -> None:
        complaint = None
        while not self._stopping.is_set():
            try:
                chore()
                complaint = None
            except CatalogError as error:
                if complaint != str(error):
                    logger.warning("waiting", extra={"reason": (complaint := str(error))})
            except Exception:
                logger.exception("chore failed")
            self._stopping.wait(min(_TICK_SECONDS, self._settings.job_lease_seconds / 5))

    def _announce(self) -> None:
        try:
            presence.announce(self._store.db, self.worker, self._settings.job_lease_seconds)
        except CatalogError:
            self._contact = _NO_CONTACT
            raise
        now, (since, latest) = time.monotonic(), self._contact
        self._contact = (since if now - latest < self._settings.job_lease_seconds / 2 else now, now)

    def _leases_mean_something(self) -> bool:
        """While Neo4j is away every lease runs out. Their holders get time to renew them."""
        (since, latest), half = self._contact, self._settings.job_lease_seconds / 2
        return latest - since > half and time.monotonic() - latest < half

    def _sweep(self) -> None:
        db = self._store.db
        if self._leases_mean_something():
            for job in attempts.recover_expired(db, self._settings.job_attempts, self._in_hand):
                logger.warning("job recovered from a silent worker", extra={"job": job})
                dispatch(db, self._broker, job)
        idle = not self._in_hand and time.monotonic() - self._idle_since > _TICK_SECONDS
        if jobs := resend_overdue(db, self._broker, self.worker, None if idle else self._last_sent):
            logger.info("jobs sent again", extra={"count": len(jobs)})
