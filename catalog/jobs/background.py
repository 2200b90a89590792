"""Background work of the API and the workers. It outlasts an outage of Neo4j or Redis."""

import logging
import threading
import time
from collections.abc import Callable

from catalog.errors import Busy, CatalogError, Unavailable

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25


def wait_for_services(work: Callable[[], None], stopping: threading.Event) -> bool:
    """Try `work` until it succeeds, so services can start in any order. False if stopped first."""
    logged = None
    while not stopping.is_set():
        try:
            work()
            return True
        except (Unavailable, Busy) as error:
            if str(error) != logged:
                logged = str(error)
                logger.warning("waiting to start", extra={"reason": logged})
            time.sleep(_RETRY_SECONDS)
    return False


def repeat(
    task: Callable[[], object],
    seconds: float,
    stopping: threading.Event,
    after: threading.Event | None = None,
) -> threading.Thread:
    """Start a thread that waits for `after`, and then does `task` with `seconds` in between."""

    def run() -> None:
        if after:
            after.wait()
        failure = None
        while not stopping.is_set():
            failure = attempt(task, already_logged=failure)
            stopping.wait(seconds)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def attempt(task: Callable[[], object], already_logged: str | None = None) -> str | None:
    """Do a task that can be put off. If it fails, log why, and return that."""
    try:
        task()
    except CatalogError as error:
        if str(error) != already_logged:
            logger.warning("background task put off", extra={"reason": str(error)})
        return str(error)
    except Exception:
        logger.exception("background task failed")
    return None
