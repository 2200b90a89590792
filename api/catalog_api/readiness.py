"""Whether the services that the API depends on answer."""

from collections.abc import Callable

from catalog.errors import Unavailable
from catalog.jobs.broker import Broker
from catalog.storage.store import Store


def check_services(store: Store, broker: Broker) -> dict[str, bool]:
    return {
        "neo4j": _answers(lambda: store.db.read("MATCH (s:Schema) RETURN s.version")),
        "redis": _answers(broker.check),
        "files": _answers(store.files.check),
    }


def _answers(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except Unavailable:
        return False
    return True
