"""One attempt at a job: claim it, stage its files, trace, write the graph, end it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from catalog.errors import Busy, CatalogError, Conflict, DiskFull, TraceError, Unavailable
from catalog.jobs import attempts, profiling
from catalog.jobs.attempts import Claim
from catalog.projection import write_graph
from catalog.registry import profiles
from catalog.registry.collector import collect_graph
from catalog.retry import retry
from catalog.sources.request import TraceRequest
from catalog.storage.leases import lease
from catalog.storage.store import Store
from catalog_workers import placement, staging
from catalog_workers.fetch import fetch
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.formatting import strip_controls
from catalog_workers.progress import Progress
from catalog_workers.sandbox import Sandbox

T = TypeVar("T")

logger = logging.getLogger(__name__)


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
                return self._end(
                    "failed", partial(attempts.fail, db, claim, strip_controls(str(error)))
                )
            except Exception as error:
                logger.exception("job broke the worker", extra={"job": claim.job})
                cause = getattr(error, "strerror", None) or type(error).__name__
                message = f"The worker could not do the job ({cause}). Its own log says more."
                return self._end("failed", partial(attempts.fail, db, claim, message))
            finally:
                self._sandbox.workspace.clear()

    def _trace(self) -> placement.TraceResult:
        request = TraceRequest.model_validate_json(self._claim.request)
        workspace = self._sandbox.workspace

        download = partial(fetch, settings=self._settings, should_stop=self._progress.should_stop)

        def stage_files() -> Path | None:
            workspace.clear()
            return staging.stage_files(
                self._store.files, request, self._claim.upload, workspace.job, download
            )

        folder = self._retry(stage_files)

        def run(request: TraceRequest, device: str) -> placement.TraceResult:
            return placement.trace(self._sandbox, request, device, folder, self._progress)

        if self._claim.kind == "profile":
            result = run(request, self._claim.needs.device)
            self._retry(partial(profiling.check_result, self._store, self._claim.job, result.graph))
            return result
        # The profile has a runner of its own, so that its failure costs no version.
        plain = request.model_copy(update={"profile": False, "autocast": None})
        result = run(plain, self._claim.needs.device)
        if request.profile:
            try:
                profiled = run(request, result.environment.device or "auto")
                profiles.check_belongs(profiled.graph, result.graph)
                return result._replace(profile=profiled.profile)
            except (TraceError, Conflict) as error:
                self._progress.on_output(f"\n{error}\n".encode())
                self._progress.on_note("The version has no profile. The job's log says why.")
        return result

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
            logger.warning("waiting", extra={"job": self._claim.job, "reason": str(error)})

        return retry(
            work, (Unavailable, Busy), first_delay=1, max_delay=2, before_retry=before_retry
        )
