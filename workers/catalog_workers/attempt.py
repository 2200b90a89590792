"""One attempt at a job: claim it, stage its files, trace, write the graph, end it."""

import codecs
import logging
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from catalog.errors import Busy, CatalogError, Conflict, DiskFull, TraceError, Unavailable
from catalog.graph.formatting import bytes_text
from catalog.jobs import attempts, background, profiling
from catalog.jobs.attempts import Claim
from catalog.jobs.submission import read_request, require_arguments
from catalog.projection import write_graph
from catalog.protocol.jobs import Stage
from catalog.redaction import HIDDEN, mask, secrets_in
from catalog.registry import profiles
from catalog.registry.collector import collect_graph
from catalog.retry import retry
from catalog.settings.worker import WorkerSettings
from catalog.sources.request import TraceRequest
from catalog.storage.database import Database
from catalog.storage.leases import lease
from catalog.storage.store import Store
from catalog_workers import placement, staging
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.runner.protocol import strip_controls
from catalog_workers.sandbox import Sandbox
from catalog_workers.staging import fetch

_HEARTBEAT_SECONDS = 0.5

T = TypeVar("T")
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
        self.stage: Stage = "preparing"
        # What holds the job up, if anything does.
        self.waiting: str | None = None
        self._notes = list(claim.notes)
        self._log = _Log(settings.job_log_bytes)
        self._secrets: list[str] = []
        self._saved = 0
        self._saving = threading.Lock()
        self._lease_lost = False
        self._done = threading.Event()

    def __enter__(self) -> Self:
        background.repeat(self._save, _HEARTBEAT_SECONDS, self._done)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def hide(self, secrets: list[str]) -> None:
        """Keep these out of the log, and out of `public` messages."""
        self._secrets = secrets
        self._log.secrets = [secret.encode(errors="replace") for secret in secrets]

    def public(self, message: str) -> str:
        return mask(strip_controls(message), self._secrets)

    def on_output(self, data: bytes) -> None:
        self._log.add(data)

    def on_stage(self, stage: Stage) -> None:
        self.stage = stage

    def on_note(self, note: str) -> None:
        self._notes = [*self._notes, note]

    def should_stop(self) -> bool:
        return self._lease_lost or self._stopping.is_set()

    def save_all(self) -> bool:
        """Record everything, now that nothing more will be printed. False if the job is lost."""
        self._log.close()
        self._save()
        return not self._lease_lost

    def _save(self) -> None:
        with self._saving:
            text = self._log.text[self._saved :]
            if not attempts.renew(
                self._db,
                self._claim,
                self._settings.job_lease_seconds,
                {"stage": self.stage, "notes": self._notes, "waiting": self.waiting},
                self._claim.logged + self._saved,
                text,
            ):
                self._lease_lost = True
            self._saved += len(text)


class _Log:
    """The start of the output as it comes, and on closing its end, where a crash would show."""

    def __init__(self, limit: int) -> None:
        self.text = ""
        # The longest comes first.
        self.secrets: list[bytes] = []
        self._held = b""
        self._tail_bytes = max(limit // 4, 1)
        self._head_bytes_left = limit - self._tail_bytes
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tail = b""
        self._overflow = 0

    def add(self, data: bytes) -> None:
        """The end of `data` may be the first part of a secret, so it waits for what follows.

        With the secret "sesame", "open ses" logs "ope" and holds back 5 bytes. Then "ame, please"
        logs "n <hidden>, p", and `close` logs "lease".
        """
        data = self._held + data
        for secret in self.secrets:
            data = data.replace(secret, HIDDEN.encode())
        cut = max(len(data) - len(self.secrets[0]) + 1, 0) if self.secrets else len(data)
        self._held = data[cut:]
        self._append(data[:cut])

    def _append(self, data: bytes) -> None:
        head, rest = data[: self._head_bytes_left], data[self._head_bytes_left :]
        self._head_bytes_left -= len(head)
        self.text += strip_controls(self._decoder.decode(head))
        self._tail = (self._tail + rest)[-self._tail_bytes :]
        self._overflow += len(rest)

    def close(self) -> None:
        self._append(self._held)
        self._held = b""
        if dropped := self._overflow - len(self._tail):
            self.text += f"\n[{bytes_text(dropped)} left out: CATALOG_JOB_LOG_BYTES]\n"
        self.text += strip_controls(self._decoder.decode(self._tail, final=True))
        self._tail, self._overflow = b"", 0


class Attempt:
    def __init__(
        self, store: Store, sandbox: Sandbox, claim: Claim, stopping: threading.Event
    ) -> None:
        self._store = store
        self._sandbox = sandbox
        self._claim = claim
        self._settings = sandbox.settings
        self._progress = Progress(store.db, claim, sandbox.settings, stopping)

    def run(self) -> str:
        """Run the job, and return the outcome for the worker's log."""
        db, claim = self._store.db, self._claim
        with self._progress:
            try:
                result = self._trace()
                self._progress.on_stage("writing")
                return "ready" if self._retry(partial(self._write, result)) else "lease lost"
            except Stopped:
                return self._end("stopped", partial(attempts.hand_back, db, claim))
            except RunnerLost as loss:
                max_attempts = self._settings.job_attempts
                return self._end("lost", partial(attempts.lose, db, claim, str(loss), max_attempts))
            except CatalogError as error:
                message = self._progress.public(str(error))
                return self._end("failed", partial(attempts.fail, db, claim, message))
            except Exception as error:
                logger.exception("job broke the worker", extra={"job": claim.job})
                cause = getattr(error, "strerror", None) or type(error).__name__
                message = f"The worker could not do the job ({cause}). Its own log says more."
                return self._end("failed", partial(attempts.fail, db, claim, message))
            finally:
                self._sandbox.workspace.clear()

    def _trace(self) -> placement.TraceResult:
        claim, workspace = self._claim, self._sandbox.workspace
        request = TraceRequest.checked(
            **self._retry(partial(read_request, self._store, claim.request, claim.arguments_file))
        )
        require_arguments(request)
        self._progress.hide(secrets_in(request.arguments))
        download = partial(fetch, settings=self._settings, should_stop=self._progress.should_stop)

        def stage_files() -> Path | None:
            workspace.clear()
            return staging.stage_files(self._store, request, claim.upload, workspace.job, download)

        folder = self._retry(stage_files)

        def run(device: str, **changes: object) -> placement.TraceResult:
            self._progress.on_stage("building")
            return placement.trace(
                self._sandbox,
                request.model_copy(update=changes),
                device,
                folder,
                self._progress,
                may_fall_back=lambda: self._progress.stage != "checking",
            )

        if claim.kind == "profile":
            result = run(claim.needs.device, check=False)
            self._retry(partial(profiling.check_result, self._store, claim.job, result.graph))
            return result

        def add_profile(result: placement.TraceResult) -> placement.TraceResult:
            profiled = run(result.environment.device or "auto", check=False)
            profiles.check_belongs(profiled.graph, result.graph)
            return result._replace(profile=profiled.profile)

        # If the runner fails in the checks, for whatever cause, the model is traced without them.
        trace = partial(run, claim.needs.device, profile=False, autocast=None)
        checked = self._optional("check", trace, only_in="checking") if request.check else None
        result = checked or trace(check=False)
        if request.profile:  # It has a runner of its own, and may fall back to a weightless one.
            return self._optional("profile", partial(add_profile, result)) or result
        return result

    def _optional(self, name: str, work: Callable[[], T], only_in: Stage | None = None) -> T | None:
        """Do work that the version can do without, and return None if it fails or is killed.

        Given `only_in`, a failure in any other stage is the job's own.
        """
        # The work may be what took the whole worker down, so the last attempt leaves it out.
        if 0 < self._claim.losses == self._settings.job_attempts - 1:
            reason = "The job was cut short before, so its last attempt only traced the model."
        else:
            try:
                return work()
            except (TraceError, Conflict, RunnerLost) as error:
                if only_in not in (None, self._progress.stage):
                    raise
                reason = str(error)
        self._progress.on_output(f"\n{reason}\n".encode())
        self._progress.on_note(f"The version has no {name}. The job's log says why.")
        return None

    def _write(self, result: placement.TraceResult) -> bool:
        if not self._progress.save_all():
            return False
        store, (graph, environment, profile) = self._store, result
        with profiles.stored(store, profile) if profile else nullcontext() as stored:
            succeed = partial(attempts.succeed, store.db, self._claim, graph, environment, stored)
            if self._claim.kind == "profile":
                return succeed()
            with lease(store, graph.id):
                write_graph(store, graph)
                if succeed():
                    return True
                collect_graph(store, graph.id)  # It stays if another version has it.
        return False

    def _end(self, outcome: str, record: Callable[[], None]) -> str:
        def save() -> None:
            self._progress.save_all()
            record()

        # If it cannot be recorded, the lease runs out and another attempt follows.
        with suppress(Stopped, RunnerLost):
            self._retry(save)
        return outcome

    def _retry(self, work: Callable[[], T]) -> T:
        """Wait out an outage, so that finished work is not done again."""

        deadline = time.monotonic() + self._settings.outage_seconds

        def before_retry(error: CatalogError) -> None:
            nonlocal deadline
            if self._progress.should_stop():
                raise Stopped from None
            if isinstance(error, DiskFull):  # Another attempt would fare no better.
                deadline = time.monotonic() + self._settings.outage_seconds
            elif time.monotonic() > deadline:
                raise RunnerLost(f"The worker gave up waiting ({error})") from None
            self._progress.waiting = self._progress.public(str(error))
            logger.warning("waiting", extra={"job": self._claim.job, "reason": str(error)})

        try:
            return retry(
                work, (Unavailable, Busy), first_delay=1, max_delay=2, before_retry=before_retry
            )
        finally:
            self._progress.waiting = None
