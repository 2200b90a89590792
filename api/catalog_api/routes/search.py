"""Questions about the whole catalog."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from catalog.errors import InvalidInput
from catalog.graph.document import Invariant
from catalog.graph.profiles.memory import check_question, parse_bytes
from catalog.projection.search import search as searching
from catalog.projection.search.overview import Overviews
from catalog.projection.search.search import Search, Sort, similar_models
from catalog.protocol.search import Overview, Period, SearchAnswer, SimilarModel
from catalog_api.deps import KnownFilters, Page, ResolvedGraph, Size, StoreDep
from catalog_api.paging import Count, Integer, Paged, encode_cursor

router = APIRouter(tags=["catalog"])

_MOST_VALUES = 20


def _several(description: str, alias: str | None = None) -> object:
    return Query(alias=alias, max_length=_MOST_VALUES, description=f"{description} Repeatable.")


@router.get("/search", dependencies=[KnownFilters])
def search(
    request: Request,
    store: StoreDep,
    page: Page,
    q: Annotated[str | None, Query(description="Text in the name or description.")] = None,
    tag: Annotated[list[str] | None, _several("A tag of the model or version.")] = None,
    owner: str | None = None,
    team: str | None = None,
    no_team: Annotated[bool, Query(description="Only models without a team.")] = False,
    min_params: Size = None,
    max_params: Size = None,
    fits: Annotated[
        str | None, Query(description="`24GiB`: a profile's peak and reserve are within.")
    ] = None,
    train: Annotated[bool, Query(description="With `fits`: a training step with AdamW.")] = False,
    batch: Annotated[int | None, Query(description="With `fits`. Else the example's.")] = None,
    length: Annotated[int | None, Query(description="With `fits`, for models with one.")] = None,
    types: Annotated[list[str] | None, _several("A module's class or base class.", "type")] = None,
    setting: Annotated[list[str] | None, _several("`name=value` or `name`, in a `type`.")] = None,
    op: Annotated[list[str] | None, _several("An op, or a fused op that holds it.")] = None,
    op_outside: Annotated[
        list[str] | None, Query(description="Models that run any op but these. Commas join them.")
    ] = None,
    dtype: Annotated[list[str] | None, _several("The dtype of a weight, input or result.")] = None,
    chain: Annotated[
        str | None, Query(description="`Conv2d -> ReLU`, `matmul -> softmax`. `*` is any one op.")
    ] = None,
    holds: Annotated[list[Invariant] | None, _several("An invariant that held.")] = None,
    broken: Annotated[list[Invariant] | None, _several("An invariant that is broken.")] = None,
    all_versions: Annotated[bool, Query(description="Not only each model's newest.")] = False,
    archived: Annotated[bool, Query(description="Include archived ones.")] = False,
    sort: Sort = "name",
    desc: bool = False,
    places: Annotated[int, Query(ge=0, le=10_000, description="The most for each model.")] = 10,
) -> SearchAnswer:
    """Find the models that fit every filter, and the places in them."""
    check_question(batch, length)
    if (batch or length) and not fits:
        raise InvalidInput("`batch` and `length` go with `fits`.")
    wanted = Search(
        q=q,
        tags=_filled(tag),
        owner=owner,
        team=team,
        no_team=no_team,
        min_params=min_params,
        max_params=max_params,
        fits=parse_bytes(fits) if fits else None,
        train=train,
        batch=batch,
        length=length,
        types=_filled(types),
        settings=_filled(setting),
        ops=_filled(op),
        ops_outside=_filled([name for names in op_outside or () for name in names.split(",")]),
        dtypes=_filled(dtype),
        chain=chain,
        holds=holds or [],
        broken=broken or [],
        all_versions=all_versions,
        archived=archived,
        sort=sort,
        descending=desc,
        places=places,
    )
    after = page.after(tuple[str, str, Count] if sort == "name" else tuple[Integer, str, Count])
    seconds = request.app.state.search_settings.search_seconds
    items, last = searching.search(store, wanted, after, page.limit, seconds)
    return SearchAnswer(
        items=items,
        next=None if last is None else encode_cursor(last),
        incomplete=last is not None and len(items) < page.limit,
        hint=None if items or last or after else searching.hint(store.db, wanted),
    )


@router.get("/models/{name}/versions/{version}/similar")
def similar(store: StoreDep, resolved: ResolvedGraph, page: Page) -> Paged[SimilarModel]:
    """List the other models, those most like this version in structure first."""
    rows = similar_models(store.db, resolved.model, resolved.graph, page.offset, page.limit + 1)
    return page.cut(rows)


@router.get("/overview")
def overview(request: Request, period: Period = "day") -> Overview:
    """Give totals: in all, by team, by `period` and by layer type."""
    overviews: Overviews = request.app.state.overviews
    return overviews.get(period)


def _filled(values: list[str] | None) -> list[str]:
    """Drop repeats, and what an empty field of a form sends."""
    return list(dict.fromkeys(value.strip() for value in values or [] if value.strip()))
