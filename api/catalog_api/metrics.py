"""Prometheus metrics: this process's requests, and the state of the whole catalog."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from catalog.errors import Unavailable
from catalog.store.records import Status
from catalog.store.store import Store
from catalog_api.readiness import check_services

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_TOTALS = """
RETURN COUNT { (:Model) } AS models, COUNT { (:Graph) } AS graphs, COLLECT {
    MATCH (v:Version) WITH v.status AS status, count(*) AS count RETURN [status, count]
} AS versions
"""


class Metrics:
    def __init__(self, store: Store) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_CatalogState(store))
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

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up = GaugeMetricFamily("catalog_service_up", "1 if it answers.", labels=["service"])
        for service, healthy in check_services(self._store).items():
            up.add_metric([service], healthy)
        yield up
        try:
            totals = self._store.db.read(_TOTALS)[0]
        except Unavailable:
            return
        yield GaugeMetricFamily("catalog_models", "Models.", totals["models"])
        yield GaugeMetricFamily("catalog_graphs", "Distinct graphs.", totals["graphs"])
        versions = GaugeMetricFamily("catalog_versions", "Versions.", labels=["status"])
        counts = dict(totals["versions"])
        for status in get_args(Status):
            versions.add_metric([status], counts.get(status, 0))
        yield versions
