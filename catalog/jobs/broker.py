"""Redis, through Celery. A message is a job's id, and one that is lost is sent again."""

from collections.abc import Iterator
from contextlib import contextmanager

import redis
from celery import Celery
from kombu.exceptions import KombuError

from catalog.errors import InvalidInput, Unavailable
from catalog.jobs.redis_url import RedisAddress
from catalog.settings.connections import ConnectionSettings, StoreSettings

TASK = "catalog.trace.v1"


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
