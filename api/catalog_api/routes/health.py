"""Health, readiness and metrics."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from prometheus_client.exposition import choose_encoder

from catalog.errors import Unavailable
from catalog.protocol.registry import Answer
from catalog_api.deps import StoreDep, UpkeepDep
from catalog_api.monitoring import service_faults

router = APIRouter(tags=["operations"])


class Health(Answer):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def get_health() -> Health:
    """Say that this process answers, whatever the state of the other services."""
    return Health()


@router.get("/ready")
def get_readiness(
    request: Request,
    store: StoreDep,
    upkeep: UpkeepDep,
    writes: Annotated[bool, Query(description="False accepts a full disk, as reads do.")] = True,
) -> Health:
    """Say that Neo4j, Redis and the file store work, or what is wrong with those that do not."""
    faults = service_faults(store, request.app.state.broker, writes=writes)
    if down := {service: fault for service, fault in faults.items() if fault}:
        raise Unavailable(f"Not available: {', '.join(down)}. {' '.join(down.values())}")
    if not upkeep.warmed_up.is_set():
        raise Unavailable("The database is being prepared. Try again shortly.")
    return Health()


@router.get("/metrics", response_class=Response)
def get_metrics(request: Request) -> Response:
    """Give metrics in Prometheus's format."""
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.state.metrics.registry), media_type=media_type)
