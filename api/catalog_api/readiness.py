"""Whether the services that the API depends on answer."""

from collections.abc import Callable

import redis

from catalog.errors import CatalogError
from catalog.settings.connections import ConnectionSettings
from catalog.store.store import Store


def check_services(store: Store) -> dict[str, bool]:
    return {
        "neo4j": _answers(lambda: store.db.read("MATCH (s:Schema) RETURN s.version")),
        "redis": _answers(lambda: _ping_redis(store.settings.connect_timeout_seconds)),
        "files": _answers(store.files.check),
    }


def _ping_redis(timeout: float) -> None:
    url = ConnectionSettings.load().redis_url.get_secret_value()
    with redis.Redis.from_url(
        url, socket_connect_timeout=timeout, socket_timeout=timeout, retry=None
    ) as client:
        client.ping()


def _answers(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except (CatalogError, redis.RedisError, ValueError):
        return False
    return True
