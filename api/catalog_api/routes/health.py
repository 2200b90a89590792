"""Health, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client.exposition import choose_encoder

from catalog.errors import Unavailable
from catalog.protocol.registry import Answer
from catalog_api.deps import StoreDep, UpkeepDep
from catalog_api.readiness import check_services

router = APIRouter(tags=["operations"])


class Health(Answer):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def get_health() -> Health:
    """Say that this process answers, whatever the state of the other services."""
    return Health()


@router.get("/ready")
def get_readiness(request: Request, store: StoreDep, upkeep: UpkeepDep) -> Health:
    """Say that Neo4j, Redis and the file store answer, or name those that do not."""
    services = check_services(store, request.app.state.broker)
    if down := [service for service, healthy in services.items() if not healthy]:
        raise Unavailable(f"Not available: {', '.join(down)}. `catalog status` says more.")
    if not upkeep.prepared.is_set():
        raise Unavailable("The database is being prepared. Try again shortly.")
    return Health()


@router.get("/metrics", response_class=Response)
def get_metrics(request: Request) -> Response:
    """Give metrics in Prometheus's format."""
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.state.metrics.registry), media_type=media_type)
