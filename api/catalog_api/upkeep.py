"""The API's background thread: prepare the database, then keep it tidy.

The server listens meanwhile, and answers 503, so services can start in any order.
"""

import logging
import threading
from collections.abc import Callable

from catalog.errors import Busy, CatalogError, Unavailable
from catalog.settings.api import ApiSettings
from catalog.store import schema, tokens
from catalog.store.store import Store

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25


class Upkeep:
    def __init__(self, store: Store, settings: ApiSettings, prepared: threading.Event) -> None:
        self._store = store
        self._admin_secret = settings.admin_token.get_secret_value().strip()
        if self._admin_secret:
            tokens.check_admin_secret(self._admin_secret)
        self._prepared = prepared
        self._stopping = threading.Event()
        self.failure: Exception | None = None

    def start(self, on_failure: Callable[[], None]) -> None:
        """`on_failure` is called if this release cannot serve this database."""
        threading.Thread(target=self._run, args=(on_failure,), name="upkeep", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, on_failure: Callable[[], None]) -> None:
        try:
            self._prepare()
        except Exception as error:
            self.failure = error
            logger.error("%s", error, exc_info=not isinstance(error, CatalogError))
            on_failure()
            return

    def _prepare(self) -> None:
        reported = ""
        while not self._stopping.is_set():
            try:
                schema.migrate(self._store)
                if self._admin_secret:
                    tokens.ensure_admin(self._store.db, self._admin_secret)
            except (Unavailable, Busy) as error:
                if str(error) != reported:
                    logger.warning("waiting to start: %s", reported := str(error))
                self._stopping.wait(_RETRY_SECONDS)
            else:
                self._prepared.set()
                logger.info("ready")
                return
