"""A version's profiles, and the questions that they answer."""

from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from typing_extensions import TypedDict

from catalog.graph.analysis.stages import Balance, StagesAnswer
from catalog.graph.profiles.answers import CostsAnswer, MemoryAnswer, ViewCosts
from catalog.graph.profiles.profile import costs_of_view
from catalog.jobs.profiling import ProfileRequest, has_source, queue_profile
from catalog.projection import from_document
from catalog.projection.documents import load_graph
from catalog.protocol.jobs import Submitted
from catalog.registry import profiles
from catalog.registry.profiles import StoredProfile
from catalog_api.auth import PREFIX
from catalog_api.deps import (
    BrokerDep,
    Documents,
    KnownFilters,
    ResolvedGraph,
    SettingsDep,
    StoreDep,
    Submitter,
)
from catalog_api.limits import check_nesting, read_body
from catalog_api.routes.documents import Opened, Reveal, answer_from
from catalog_api.routes.jobs import MustIsolate

router = APIRouter(prefix="/models/{name}/versions/{version}", tags=["profiles"])

Device = Annotated[
    str | None,
    Query(description="`cpu`, `cuda`, `meta` or part of a GPU's name. By default a GPU's."),
]
_DOCUMENT: dict[str, Any] = {"content": {"application/json": {"schema": {"type": "object"}}}}


class StoredProfiles(TypedDict):
    """The first is the one that answers when no device is named: a GPU's, else the CPU's."""

    items: list[StoredProfile]
    next: None
    # Whether a worker can make another, which takes a version that was submitted.
    has_source: bool


@router.get("/profiles")
def list_profiles(store: StoreDep, resolved: ResolvedGraph) -> StoredProfiles:
    """List a version's profiles, one for each kind of device."""
    return {
        "items": profiles.list_profiles(store.db, resolved),
        "next": None,
        "has_source": has_source(store.db, resolved),
    }


@router.post(
    "/profiles", status_code=201, openapi_extra={"requestBody": {"required": True, **_DOCUMENT}}
)
async def add_profile(
    request: Request,
    actor: Submitter,
    store: StoreDep,
    pool: Documents,
    settings: SettingsDep,
    resolved: ResolvedGraph,
) -> StoredProfile:
    """Add a profile from `Profile.to_json()`. It replaces one for the same kind of device."""
    body = await read_body(request, settings.publish_bytes, "CATALOG_PUBLISH_BYTES")

    def add() -> StoredProfile:
        check_nesting(body, settings.json_nesting)
        added = pool.write(profiles.add_profile, resolved, actor, body)
        store.db.catch_up()
        return added

    return await to_thread.run_sync(add, limiter=request.app.state.publish_slots)


@router.post("/profiles/jobs", status_code=202)
def profile_version(
    wanted: ProfileRequest,
    actor: Submitter,
    store: StoreDep,
    broker: BrokerDep,
    resolved: ResolvedGraph,
    must_isolate: MustIsolate,
    response: Response,
) -> Submitted:
    """Queue a job that profiles a submitted version."""
    queued = queue_profile(store, broker, resolved, wanted, actor, must_isolate=must_isolate)
    response.headers["Location"] = f"{PREFIX}/jobs/{queued.job}"
    return queued


@router.get("/profile", response_class=Response, responses={200: _DOCUMENT})
def get_profile(store: StoreDep, resolved: ResolvedGraph, device: Device = None) -> Response:
    """Give a profile's document, for `Profile.from_json`."""
    return Response(profiles.read_profile(store, resolved, device), media_type="application/json")


@router.delete("/profile", status_code=204)
def delete_profile(
    actor: Submitter,
    store: StoreDep,
    resolved: ResolvedGraph,
    device: Annotated[str, Query(min_length=1)],
) -> None:
    """Delete the profile for one kind of device."""
    store.db.transaction(lambda tx: profiles.delete_profile(tx, resolved, device, actor))


@router.get("/memory", dependencies=[KnownFilters])
def memory(
    store: StoreDep,
    resolved: ResolvedGraph,
    batch: int | None = None,
    length: int | None = None,
    train: bool = False,
    optimizer: Literal["adamw", "adamw_fused", "adamw_8bit", "sgd", "none"] = "adamw",
    fits: Annotated[str | None, Query(description="An amount such as `24GiB`.")] = None,
    gpus: Annotated[int | None, Query(description="The peak on each, under `fully_shard`.")] = None,
    device: Device = None,
) -> MemoryAnswer:
    """Give the peak memory of inference or of a training step, by default at the example's size."""
    chosen = None if optimizer == "none" else optimizer
    profile = profiles.load_profile(store, resolved, device)
    return profile.memory(batch, length, train, chosen, fits=fits, gpus=gpus)


@router.get("/costs")
def costs(store: StoreDep, resolved: ResolvedGraph, device: Device = None) -> CostsAnswer:
    """Give the time and the saved memory of each module, and of each of the version's ops."""
    profile = profiles.load_profile(store, resolved, device)
    answer = profile.costs()
    if not profile.has_ops_of(load_graph(store, resolved.graph).structure):
        answer["ops"] = []
        answer["notes"].append("The profile's ops are not this version's one for one.")
    return answer


@router.get("/view/costs", response_model=ViewCosts)
def view_costs(
    store: StoreDep,
    pool: Documents,
    resolved: ResolvedGraph,
    opened: Opened = None,
    reveal: Reveal = None,
    grad: bool = False,
    device: Device = None,
) -> Response:
    """Give the time and the saved memory of each node of that view."""
    options = profiles.read_profile(store, resolved, device), opened or [], reveal, grad
    return answer_from(pool, costs_of_view, [resolved.graph], *options)


@router.get("/stages")
def stages(
    store: StoreDep,
    pool: Documents,
    resolved: ResolvedGraph,
    count: Annotated[int, Query(ge=1)],
    by: Balance = "params",
    batch: int | None = None,
    length: int | None = None,
    device: Device = None,
) -> StagesAnswer:
    """Split a version into balanced pipeline stages. `memory` and `seconds` need a profile."""
    profile = None if by in ("params", "flops") else profiles.read_profile(store, resolved, device)
    return pool.run(from_document.stages, [resolved.graph], profile, count, by, batch, length)
