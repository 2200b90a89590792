"""A running job's lease, stage and log, kept up to date from a thread of their own."""

import codecs
import logging
import threading
from typing import Self

from catalog.errors import CatalogError
from catalog.jobs import attempts
from catalog.protocol.jobs import Stage
from catalog.settings.worker import WorkerSettings
from catalog.storage.database import Database
from catalog_workers.formatting import format_bytes, strip_controls

_HEARTBEAT_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Progress:
    """The observer of one attempt. An outage of Neo4j neither stops the job nor loses its log."""

    def __init__(
        self,
        db: Database,
        claim: attempts.Claim,
        settings: WorkerSettings,
        stopping: threading.Event,
    ) -> None:
        self._db = db
        self._claim = claim
        self._settings = settings
        self._stopping = stopping
        self._stage: Stage = "preparing"
        self._notes = list(claim.notes)
        self._log = _Log(settings.job_log_bytes)
        self._saved = 0
        self._saving = threading.Lock()
        self._lease_lost = False
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._heartbeat, name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def on_output(self, data: bytes) -> None:
        self._log.add(data)

    def on_stage(self, stage: Stage) -> None:
        self._stage = stage

    def on_note(self, note: str) -> None:
        self._notes = [*self._notes, note]

    def should_stop(self) -> bool:
        return self._lease_lost or self._stopping.is_set()

    def save_all(self) -> bool:
        """Record everything, now that nothing more will be printed. False if the job is lost."""
        self._log.close()
        self._save()
        return not self._lease_lost

    def _heartbeat(self) -> None:
        while not self._done.wait(_HEARTBEAT_SECONDS):
            try:
                self._save()
            except CatalogError:
                continue
            except Exception:  # If this thread ended, a healthy job would be run twice.
                logger.exception("lease not renewed", extra={"job": self._claim.job})

    def _save(self) -> None:
        with self._saving:
            text = self._log.text[self._saved :]
            if not attempts.renew(
                self._db,
                self._claim,
                self._settings.job_lease_seconds,
                self._stage,
                self._notes,
                self._claim.logged + self._saved,
                text,
            ):
                self._lease_lost = True
            self._saved += len(text)


class _Log:
    """The start of the output as it comes, and on closing its end, where a crash would show."""

    def __init__(self, limit: int) -> None:
        self.text = ""
        self._tail_bytes = max(limit // 4, 1)
        self._head_bytes_left = limit - self._tail_bytes
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tail = b""
        self._overflow = 0

    def add(self, data: bytes) -> None:
        head, rest = data[: self._head_bytes_left], data[self._head_bytes_left :]
        self._head_bytes_left -= len(head)
        self.text += strip_controls(self._decoder.decode(head))
        self._tail = (self._tail + rest)[-self._tail_bytes :]
        self._overflow += len(rest)

    def close(self) -> None:
        if dropped := self._overflow - len(self._tail):
            self.text += f"\n[{format_bytes(dropped)} left out: CATALOG_JOB_LOG_BYTES]\n"
        self.text += strip_controls(self._decoder.decode(self._tail, final=True))
        self._tail, self._overflow = b"", 0
