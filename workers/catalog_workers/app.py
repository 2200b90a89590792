"""The Celery worker around a slot."""

import logging
import signal
import threading
from contextlib import suppress

from celery import signals

from catalog.errors import Busy, Unavailable
from catalog.jobs.broker import TASK, Broker
from catalog.jobs.routing import routes_of
from catalog.retry import retry
from catalog.settings.worker import WorkerSettings
from catalog.storage import migrations
from catalog.storage.store import Store
from catalog_workers.forkserver import Stopped
from catalog_workers.sandbox import Sandbox
from catalog_workers.slot import Slot

logger = logging.getLogger("catalog_workers")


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
        queues=routes_of(slot.worker),
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    if not stopping.is_set():
        worker.start()
