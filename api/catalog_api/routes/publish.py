"""Publishing a graph. The server runs no code for it, and trusts nothing in it."""

from typing import Any

import msgspec
from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from catalog.errors import InvalidInput
from catalog.names import check_model_name
from catalog.registry.publishing import Publication, Published, publish_document
from catalog.settings.api import ApiSettings
from catalog_api.deps import Documents, IdempotencyKey, SettingsDep, StoreDep, Submitter
from catalog_api.limits import check_nesting, parse_json, read_body, too_large
from catalog_api.problems import invalid

router = APIRouter(tags=["registry"])


class PublishBody(Publication):
    """Describes the body. It is read by hand, to keep the graph out of pydantic's slower parser."""

    graph: dict[str, Any]
    """A graph document, from `catalog trace` or `Graph.to_json()`."""


_SCHEMA = PublishBody.model_json_schema(ref_template="#/components/schemas/{model}")
_BODY = {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}


@router.post(
    "/models/{name}/publish",
    status_code=201,
    responses={200: {"model": Published, "description": "The version was there already."}},
    openapi_extra={"requestBody": _BODY},
)
async def publish_version(
    name: str,
    request: Request,
    response: Response,
    actor: Submitter,
    store: StoreDep,
    pool: Documents,
    settings: SettingsDep,
    key: IdempotencyKey = None,
) -> Published:
    """Add a version from a graph that was traced elsewhere."""
    check_model_name(name)
    body = await read_body(request, settings.publish_bytes, "CATALOG_PUBLISH_BYTES")

    def publish() -> Published:
        published = pool.write(publish_document, name, actor, *_parse(body, settings), key)
        store.db.catch_up()
        return published

    published = await to_thread.run_sync(publish, limiter=request.app.state.publish_slots)
    if not published.created:
        response.status_code = 200
    return published


def _parse(body: bytes, settings: ApiSettings) -> tuple[bytes, Publication]:
    check_nesting(body, settings.json_nesting)
    fields = parse_json(body, dict[str, msgspec.Raw])
    document = fields.pop("graph", None)
    if document is None:
        raise InvalidInput('The request has no graph. Send {"graph": <a graph document>}.')
    if len(body) - len(document) > settings.request_bytes:
        raise too_large("Apart from its graph, the request", settings.request_bytes)
    try:
        publication = Publication.model_validate(
            {field: parse_json(value, Any) for field, value in fields.items()}
        )
    except ValidationError as error:
        raise invalid(error.errors()) from None
    return bytes(document), publication
