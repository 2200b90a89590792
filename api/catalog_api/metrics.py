"""Prometheus metrics: this process's requests, and the state of the whole catalog."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from catalog.errors import Unavailable
from catalog.jobs.broker import Broker
from catalog.jobs.reading import workload
from catalog.projection.rebuild import count_stale
from catalog.protocol.registry import Status
from catalog.storage.store import Store
from catalog_api.readiness import service_faults

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_TOTALS = """
RETURN COUNT { (:Model) } AS models, COUNT { (:Graph) } AS graphs, COLLECT {
    MATCH (v:Version) WITH v.status AS status, count(*) AS count RETURN [status, count]
} AS versions
"""


class Metrics:
    def __init__(self, store: Store, broker: Broker) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_CatalogState(store, broker))
        self._requests = Counter(
            "catalog_http_requests",
            "HTTP requests answered.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self._seconds = Histogram(
            "catalog_http_request_seconds",
            "Time taken to answer.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=self.registry,
        )

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)


class _CatalogState(Collector):
    """Read at each scrape, so every API process reports the same."""

    def __init__(self, store: Store, broker: Broker) -> None:
        self._store = store
        self._broker = broker

    def collect(self) -> Iterator[GaugeMetricFamily]:
        faults = service_faults(self._store, self._broker)
        up = {service: fault is None for service, fault in faults.items()}
        yield _gauge("catalog_service_up", "1 if the service answers and has room.", "service", up)
        with suppress(OSError):
            free = {service: disk.free_bytes() for service, disk in self._store.disks().items()}
            yield _gauge("catalog_disk_free_bytes", "Free space on its disk.", "service", free)
        try:
            totals, work = self._store.db.read(_TOTALS)[0], workload(self._store.db)
            stale = count_stale(self._store.db)
        except Unavailable:
            return
        yield GaugeMetricFamily("catalog_models", "Models.", totals["models"])
        yield GaugeMetricFamily("catalog_graphs", "Distinct graphs.", totals["graphs"])
        yield GaugeMetricFamily("catalog_stale_graphs", "Graphs yet to be reindexed.", stale)
        versions = dict.fromkeys(get_args(Status), 0) | dict(totals["versions"])
        yield _gauge("catalog_versions", "Versions.", "status", versions)
        jobs = {"queued": work.queued, "running": work.running}
        yield _gauge("catalog_jobs", "Unfinished jobs.", "status", jobs)
        kinds = [worker.device.partition(":")[0] for worker in work.items]
        workers = {kind: kinds.count(kind) for kind in ("cpu", *kinds)}
        yield _gauge("catalog_workers", "Live workers.", "device", workers)


def _gauge(name: str, help: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, help, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
