"""What operators see: each service's faults, metrics, and a log line for every request."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from catalog.errors import CatalogError, Unavailable
from catalog.jobs.broker import Broker
from catalog.jobs.reading import workload
from catalog.projection.rebuild import count_stale
from catalog.protocol.registry import Status
from catalog.storage.store import Store
from catalog_api.auth import PREFIX, is_api
from catalog_api.problems import problem

_HAS_GRAPHS = "RETURN EXISTS { (:Graph) } AS found"


def service_faults(store: Store, broker: Broker, *, writes: bool = True) -> dict[str, str | None]:
    """Without `writes`, it is enough that a service answers."""
    neo4j = _fault(partial(_check_neo4j, store, writes))
    return {
        "neo4j": neo4j,
        "redis": _fault(broker.check),
        "files": _fault(partial(_check_files, store, writes, ask_neo4j=neo4j is None)),
    }


def _check_neo4j(store: Store, writes: bool) -> None:
    if writes and store.db.disk:
        store.db.disk.require_room()
    store.db.read("MATCH (s:Schema) RETURN s.version")


def _check_files(store: Store, writes: bool, *, ask_neo4j: bool) -> None:
    store.files.check()
    if not writes:
        return
    store.files.check_writable()
    if ask_neo4j:
        store.require_own_files()
    # A new catalog has no folder either, until its first file.
    disk = store.files.disk
    if disk and not disk.path.exists() and ask_neo4j and store.db.read(_HAS_GRAPHS)[0]["found"]:
        raise Unavailable(
            "The file store's folder is missing, though the catalog has graphs. Check "
            "CATALOG_FILES_URL, and that its disk is mounted."
        )


def _fault(check: Callable[[], None]) -> str | None:
    try:
        check()
    except CatalogError as error:
        return str(error)
    return None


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
        kinds = [worker.device.partition(":")[0] for worker in work.items if not worker.outdated]
        workers = {kind: kinds.count(kind) for kind in ("cpu", *kinds)}
        yield _gauge("catalog_workers", "Live workers.", "device", workers)


def _gauge(name: str, help: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, help, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


logger = logging.getLogger("catalog_api.requests")

_PROBES = (f"{PREFIX}/health", f"{PREFIX}/ready", f"{PREFIX}/metrics")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_EVERY_RESPONSE = [(b"x-content-type-options", b"nosniff")]
# An export holds users' text, and must never run as a page.
_API_RESPONSE = [
    *_EVERY_RESPONSE,
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
]


class Observation:
    """Gives every request an id, safe headers, a log line and metrics, and never a bare 500."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, request_id, status = time.perf_counter(), secrets.token_hex(8), 0
        added = _API_RESPONSE if is_api(scope["path"]) else _EVERY_RESPONSE

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                own = message.get("headers", ())
                message["headers"] = [*own, *added, (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except Exception:
            logger.exception("request failed", extra={"request": request_id})
            if status:
                raise
            detail = f"The server hit a bug. Its log has the details under request {request_id}."
            await problem(500, "error", detail)(scope, receive, send_marked)
        finally:
            self._report(scope, request_id, status, time.perf_counter() - started)

    def _report(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        # Labels come from fixed sets, so that no client can grow the metrics without bound.
        route = getattr(scope.get("route"), "path", "other").removeprefix(PREFIX)
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.count_request(method, route, status, seconds)
        holder = scope.get("holder")
        fields = {
            "request": request_id,
            "method": method,
            "path": scope["path"][:500],
            "status": status,
            "ms": round(seconds * 1000, 1),
            "actor": holder and holder.me.name,
        }
        logger.log(
            logging.DEBUG if scope["path"] in _PROBES else logging.INFO, "request", extra=fields
        )
