"""What routes ask for. Those that do no I/O are `async`, which saves a hop to a thread."""

from typing import Annotated, Any

from fastapi import Depends, Header, Path, Query, Request
from fastapi.dependencies.utils import get_flat_params

from catalog.errors import InvalidInput, unknown
from catalog.jobs.broker import Broker
from catalog.projection.cypher.console import Console
from catalog.projection.pool import DocumentPool
from catalog.protocol.registry import AccessRole, Identity
from catalog.registry.access import require_role
from catalog.registry.lookup import Resolved, resolve
from catalog.settings.api import ApiSettings
from catalog.settings.worker import UploadSettings
from catalog.storage.store import Store
from catalog_api.auth import holder_of
from catalog_api.paging import Paging
from catalog_api.upkeep import Upkeep
from catalog_api.webhook_sender import Sender


def _shared(name: str) -> Any:
    """Return the dependency on something that `create_app` put in `app.state`."""

    async def get(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get)


async def _reader(request: Request) -> Identity:
    return holder_of(request).me


async def _submitter(request: Request) -> Identity:
    return _writer(request, "submitter")


async def _admin(request: Request) -> Identity:
    return _writer(request, "admin")


def _writer(request: Request, role: AccessRole) -> Identity:
    """Check the role, and that there is room for a request that adds or changes something."""
    identity = holder_of(request).me
    require_role(identity, role)
    # Deleting makes room, an unfinished version's job must be cancelled first, and ending
    # someone's access cannot wait.
    is_exempt = request.scope["route"].name in ("cancel_job", "revoke_person")
    if request.method in ("POST", "PUT", "PATCH") and not is_exempt:
        request.app.state.store.require_room()
    return identity


async def _page(
    request: Request,
    limit: Annotated[int | None, Query(ge=1, description="The most items to return.")] = None,
    cursor: Annotated[str | None, Query(description="`next` from the page before.")] = None,
) -> Paging:
    settings: ApiSettings = request.app.state.settings
    return Paging(min(limit or settings.page_size, settings.max_page_size), cursor)


async def _known_filters(request: Request) -> None:
    known = [parameter.alias for parameter in get_flat_params(request.scope["route"].dependant)]
    for name in request.query_params:
        if name not in known:
            raise InvalidInput(str(unknown("filter", name[:200], known)))


# For a list, where a misspelt filter would let everything through.
KnownFilters = Depends(_known_filters)
Size = Annotated[int | None, Query(ge=0, le=2**63 - 1)]
VersionPath = Annotated[str, Path(description="A number, `latest` or an alias.")]


def _resolved(request: Request, name: str, version: VersionPath) -> Resolved:
    return resolve(request.app.state.store.db, name, version)


StoreDep = Annotated[Store, _shared("store")]
SettingsDep = Annotated[ApiSettings, _shared("settings")]
UploadLimits = Annotated[UploadSettings, _shared("upload_settings")]
Documents = Annotated[DocumentPool, _shared("documents")]
UpkeepDep = Annotated[Upkeep, _shared("upkeep")]
BrokerDep = Annotated[Broker, _shared("broker")]
ConsoleDep = Annotated[Console, _shared("console")]
SenderDep = Annotated[Sender, _shared("webhook_sender")]
# Every route already needs a token. Ask for `Reader` only to learn whose it is.
Reader = Annotated[Identity, Depends(_reader)]
Submitter = Annotated[Identity, Depends(_submitter)]
Admin = Annotated[Identity, Depends(_admin)]
Page = Annotated[Paging, Depends(_page)]
# For a path with `{name}` and `{version}`.
ResolvedGraph = Annotated[Resolved, Depends(_resolved)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A retry with the same key and body gets the first answer, and adds nothing.",
    ),
]
