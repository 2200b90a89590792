"""Sends the deliveries that are due, signed as the Standard Webhooks specification describes.

Every API process runs one sender. Each webhook with work has a thread of its own, so a receiver
that hangs holds up only itself.
"""

import base64
import hmac
import logging
import random
import ssl
import threading
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache, partial
from importlib.metadata import version
from typing import NamedTuple

import anyio
import httpx

from catalog.errors import Damaged, NotFound
from catalog.jobs import background
from catalog.projection.pool import DocumentPool
from catalog.protocol.access import Delivery
from catalog.registry import deliveries, webhooks
from catalog.registry.webhooks import Endpoint
from catalog.settings.api import WebhookSettings
from catalog.storage.database import Record
from catalog.storage.store import Store
from catalog_api import webhook_bodies


class Outcome(NamedTuple):
    status: int | None
    # None for a success. It is stored where readers can see it, so it never quotes the receiver
    # or a library's message, which may hold the address.
    error: str | None
    retry_after: float = 0


logger = logging.getLogger(__name__)

_PRUNE_SECONDS = 3600
_GONE = 410
_TOO_MANY_REQUESTS = 429


class Sender:
    def __init__(
        self,
        store: Store,
        pool: DocumentPool,
        settings: WebhookSettings,
        public_url: str,
        stopping: threading.Event,
    ) -> None:
        self._store = store
        self._pool = pool
        self.settings = settings
        self._public_url = public_url
        self._claim_seconds = 2 * settings.webhook_timeout_seconds
        self._stopping = stopping
        self._threads: dict[str, threading.Thread] = {}

    def start(self, prepared: threading.Event) -> None:
        settings = self.settings
        prune = partial(deliveries.delete_old, self._store.db, settings.webhook_kept_days)
        background.repeat(prune, _PRUNE_SECONDS, self._stopping, after=prepared)
        background.repeat(self._poll, settings.webhook_poll_seconds, self._stopping, after=prepared)

    def test(self, webhook_id: str, actor: str) -> Delivery:
        """Send a test now, once, and say how it went."""
        hook = webhooks.find(self._store.db, webhook_id)
        claimed = deliveries.claim_test(self._store.db, webhook_id, actor, self._claim_seconds)
        if delivery := self._attempt(hook, claimed):
            return delivery
        raise NotFound("The webhook was deleted during the test.")

    def _poll(self) -> None:
        self._threads = {key: thread for key, thread in self._threads.items() if thread.is_alive()}
        for key in set(deliveries.webhooks_due(self._store.db)) - self._threads.keys():
            # Whatever was claimed comes due again, so a failure here only delays it.
            drain = partial(background.attempt, partial(self._drain, key))
            self._threads[key] = threading.Thread(target=drain, daemon=True)
            self._threads[key].start()

    def _drain(self, webhook_id: str) -> None:
        db = self._store.db
        while not self._stopping.is_set():
            try:
                hook = webhooks.find(db, webhook_id)
            except NotFound:  # A change that was committed while the webhook was deleted.
                deliveries.delete_all(db, webhook_id)
                return
            if not (claimed := deliveries.claim(db, webhook_id, self._claim_seconds)):
                return
            self._attempt(hook, claimed)

    def _attempt(self, hook: Record, delivery: Record) -> Delivery | None:
        outcome = self._send(hook, delivery)
        if outcome.error:
            fields = {"webhook": hook["id"], "delivery": delivery["id"], "reason": outcome.error}
            logger.warning("a delivery failed", extra=fields)
        self._obey(hook["id"], outcome)
        pause = self._pause(delivery, outcome)
        return deliveries.finish(
            self._store.db, delivery["id"], outcome.status, outcome.error, pause
        )

    def _obey(self, webhook_id: str, outcome: Outcome) -> None:
        """A receiver that asks for a rest, or is gone, means all of its deliveries."""
        db, pauses = self._store.db, self.settings.webhook_retry_seconds
        if outcome.status == _GONE:
            webhooks.set_paused(db, webhook_id, "receiver", "The receiver answered 410 Gone.")
        elif outcome.retry_after or outcome.status == _TOO_MANY_REQUESTS:
            deliveries.hold(db, webhook_id, min(outcome.retry_after or pauses[0], max(pauses)))

    def _send(self, hook: Record, delivery: Record) -> Outcome:
        store, settings = self._store, self.settings
        try:
            endpoint = webhooks.endpoint(store, hook)
        except (NotFound, Damaged):
            return Outcome(None, "The file store has lost this webhook's address and secret.")
        # Kept from the first attempt, so that every attempt says the same.
        if (body := delivery.get("body")) is None:
            lines = settings.webhook_diff_lines
            body = webhook_bodies.render(
                store, self._pool, delivery, hook["format"], self._public_url, lines
            )
            deliveries.keep_body(store.db, delivery["id"], body)
        return post(endpoint, delivery["id"], body, settings.webhook_timeout_seconds)

    def _pause(self, delivery: Record, outcome: Outcome) -> float | None:
        """Return the time to the next attempt, or None to give up."""
        pauses, attempts = self.settings.webhook_retry_seconds, int(delivery["attempts"])
        if delivery["action"] == "test" or outcome.status == _GONE or attempts > len(pauses):
            return None
        # Jitter spreads out the retries of deliveries that failed together.
        pause = pauses[attempts - 1] * random.uniform(1, 1.2)
        return max(pause, min(outcome.retry_after, max(pauses)))


def post(endpoint: Endpoint, delivery_id: str, body: str, timeout: float) -> Outcome:
    try:
        response = anyio.run(_post, endpoint, delivery_id, body.encode(), timeout)
    except (TimeoutError, httpx.TimeoutException):
        return Outcome(None, f"No answer within {timeout:g} s.")
    except (httpx.ConnectError, httpx.ProxyError) as error:
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        return Outcome(None, "Untrusted certificate." if is_untrusted else "Could not connect.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        return Outcome(None, f"The request failed ({type(error).__name__}).")
    status = response.status_code
    if response.is_success:
        return Outcome(status, None)
    if response.is_redirect:
        return Outcome(status, f"Answered {status}. Redirects are not followed.")
    return Outcome(status, f"Answered {status}.", _seconds(response.headers.get("retry-after", "")))


def _seconds(retry_after: str) -> float:
    """Read "120" or "Fri, 20 Mar 2026 09:30:00 GMT". Anything else asks for no wait."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        until = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return max(until.replace(tzinfo=until.tzinfo or UTC).timestamp() - time.time(), 0)


async def _post(endpoint: Endpoint, delivery_id: str, body: bytes, limit: float) -> httpx.Response:
    timestamp = str(int(time.time()))
    key = base64.b64decode(endpoint.secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "user-agent": f"torch-catalog/{version('torch-catalog')}",
        "webhook-id": delivery_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    client = httpx.AsyncClient(verify=_certificates(), timeout=limit, follow_redirects=False)
    # httpx's own timeout starts again with every byte that arrives. The body is never read.
    with anyio.fail_after(limit):
        async with client, client.stream("POST", endpoint.url, content=body, headers=headers) as it:
            return it


@cache
def _certificates() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    context.load_default_certs()  # An organisation's own authority is in the system's store.
    return context
