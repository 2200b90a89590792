"""Redis, through Celery. A message is a job's id, and one that is lost is sent again."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import redis
from celery import Celery
from kombu.exceptions import KombuError
from redis.connection import parse_url

from catalog.errors import InvalidInput, NotFound, Unavailable
from catalog.jobs.reading import QUEUE, job_row, requirements_of
from catalog.jobs.routing import live_workers, requirements_met_by, routes_of
from catalog.protocol.jobs import Worker
from catalog.settings.connections import ConnectionSettings, StoreSettings
from catalog.storage.database import Database

_CERT_REQS = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}
# Time for a message to get from a commit to a worker's claim.
_DELIVERY_MILLISECONDS = 3000
_OVERDUE = f"""
MATCH (j:Job {{status: 'queued'}})
WHERE [{QUEUE}, j.device, j.needs_isolation] IN $needs
    AND j.sent < coalesce($before, timestamp()) - $delivery
RETURN j {{.id, .device, .needs_isolation, queue: {QUEUE}}} AS job ORDER BY j.position LIMIT 1000
"""
_SENT = "MATCH (j:Job) WHERE j.id IN $ids SET j.sent = timestamp()"
logger = logging.getLogger(__name__)
TASK = "catalog.trace.v1"


class RedisAddress:
    """A `redis://`, `rediss://` or `unix://` URL. TLS checks the certificate and the host name."""

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = dict(parse_url(url))
        except ValueError:  # Its text may quote the password.
            raise InvalidInput(
                "CATALOG_REDIS_URL should be like redis://:password@host:6379, the same with "
                "rediss:// for TLS, or unix:///path/to/redis.sock"
            ) from None
        self._tls = {name: value for name, value in self._options.items() if name[:4] == "ssl_"}
        if self._options.get("connection_class") is redis.SSLConnection:
            mode = self._tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
            if mode not in _CERT_REQS:
                raise InvalidInput("ssl_cert_reqs in CATALOG_REDIS_URL must be required or none.")
            self._tls["ssl_cert_reqs"] = _CERT_REQS[mode]
            self._tls["ssl_check_hostname"] = mode != "none" and self._tls.get(
                "ssl_check_hostname", True
            )
        elif self._tls:
            raise InvalidInput("CATALOG_REDIS_URL has ssl_ options, so it must start rediss://.")

    def pool(self, **timeouts: Any) -> redis.ConnectionPool:
        return redis.ConnectionPool(**(timeouts | self._options | self._tls))

    def celery_settings(self) -> dict[str, Any]:
        options, db = self._options, self._options.get("db", 0)
        login = ":".join(quote(options.get(key, ""), safe="") for key in ("username", "password"))
        if "path" in options:
            url = f"redis+socket://{login}@{quote(options['path'])}?virtual_host={db}"
        else:
            host = options.get("host", "localhost")
            host = f"[{host}]" if ":" in host else host
            url = f"redis://{login}@{host}:{options.get('port', 6379)}/{db}"
        return {"broker_read_url": url, "broker_write_url": url, "broker_use_ssl": self._tls}


class Broker:
    """Safe to share between threads. It connects on first use."""

    def __init__(self, connection: ConnectionSettings | None = None) -> None:
        url = (connection or ConnectionSettings.load()).redis_url.get_secret_value()
        if not url:
            raise InvalidInput("No Redis is set. Run `catalog up`, or set CATALOG_REDIS_URL.")
        seconds = StoreSettings.load().connect_timeout_seconds
        timeouts = {"socket_connect_timeout": seconds, "socket_timeout": 2 * seconds}
        address = RedisAddress(url)
        self._redis = redis.Redis(connection_pool=address.pool(**timeouts))
        self.app = Celery("catalog", set_as_current=False)
        self.app.conf.update(
            **address.celery_settings(),
            broker_transport_options={**timeouts, "socket_keepalive": True, "max_retries": 0},
            accept_content=["json"],
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        )

    def check(self) -> None:
        """Raise Unavailable unless Redis answers."""
        with _outages():
            try:
                self._redis.ping()
            except redis.ConnectionError:  # A pooled connection may date from before a restart.
                self._redis.ping()

    def send(self, job: str, route: str) -> None:
        with _outages():
            self.app.send_task(TASK, [job], queue=route)

    def close(self) -> None:
        self._redis.connection_pool.disconnect()
        self.app.close()


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (KombuError, redis.RedisError, OSError) as error:
        raise Unavailable(
            "Redis is not available. Try again shortly; `catalog status` shows the services."
        ) from error


def dispatch(db: Database, broker: Broker, job: str) -> None:
    """Send a job's message if it is queued. If that fails, a worker will find it overdue."""
    try:
        row = job_row(db, job)
        if row["status"] == "queued":
            broker.send(job, requirements_of(row).route(live_workers(db)))
    except (Unavailable, NotFound) as error:
        logger.warning("job not sent", extra={"job": job, "reason": str(error)})


def resend_overdue(db: Database, broker: Broker, worker: Worker, before: int | None) -> list[str]:
    """Send again what should have reached `worker` by now, and return those ids.

    For an idle worker that is every queued job that it could take. For a busy one it is those
    sent `before` the job that it has, so a long queue is not sent over and over.
    """
    workers, routes = live_workers(db), routes_of(worker)
    wanted = [
        list(needs) for needs in requirements_met_by(worker) if needs.route(workers) in routes
    ]
    rows = db.read(_OVERDUE, needs=wanted, before=before, delivery=_DELIVERY_MILLISECONDS)
    for row in rows:
        broker.send(row["job"]["id"], requirements_of(row["job"]).route(workers))
    ids = [row["job"]["id"] for row in rows]
    if ids:
        db.write(_SENT, ids=ids)
    return ids
