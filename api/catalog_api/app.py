"""The application, put together."""

import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI

from catalog.jobs.broker import Broker
from catalog.projection.cypher.console import Console
from catalog.projection.pool import DocumentPool
from catalog.projection.search.overview import Overviews
from catalog.settings.api import ApiSettings, SsoSettings, WebhookSettings
from catalog.settings.connections import ConnectionSettings
from catalog.settings.queries import CypherSettings, DocumentSettings, SearchSettings
from catalog.settings.worker import UploadSettings
from catalog.storage.store import Store
from catalog_api.auth import OPEN_PATHS, PREFIX, Authentication
from catalog_api.dashboard import Dashboard
from catalog_api.limits import BodyLimits
from catalog_api.monitoring import Metrics, Observation
from catalog_api.oidc import Provider
from catalog_api.problems import MEDIA_TYPE, Problem, Reread, add_problem_handlers
from catalog_api.routes import (
    access,
    cypher,
    documents,
    health,
    jobs,
    profiles,
    publish,
    questions,
    registry,
    search,
    sso,
    webhooks,
)
from catalog_api.upkeep import Upkeep
from catalog_api.webhook_sender import Sender

# Routes are tried in this order, so the busiest come first.
ROUTERS = [
    questions.router,
    documents.router,
    search.router,
    cypher.router,
    registry.router,
    profiles.router,
    publish.router,
    jobs.router,
    access.router,
    webhooks.router,
    health.router,
]
_PROBLEM = {
    "description": "A problem document.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


def create_routes() -> FastAPI:
    """Return the routes alone: enough to describe the API, with no database."""
    app = FastAPI(
        title="torch-catalog",
        version=version("torch-catalog"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # These pages load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
    )
    for router in ROUTERS:
        app.include_router(router, prefix=PREFIX)
    app.include_router(sso.router)
    add_problem_handlers(app)
    app.openapi = partial(_corrected, app.openapi)  # type: ignore[method-assign]
    return app


def _corrected(generate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Correct FastAPI's description of the API where middleware and handlers make it untrue."""
    document = generate()
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema(mode="serialization")
    schemas.pop("HTTPValidationError", None)
    schemas.pop("ValidationError", None)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = _PROBLEM
            for body in operation.get("requestBody", {}).get("content", {}).values():
                schemas.update(body["schema"].pop("$defs", {}))
            if path in OPEN_PATHS:
                operation["security"] = []
    return document


def create_app(store: Store, settings: ApiSettings, upkeep: Upkeep, host: str) -> FastAPI:
    """Return the server. It answers 503 until `upkeep` has prepared the database."""
    app = create_routes()
    app.router.default = Dashboard(app.router.default)
    app.state.store = store
    app.state.settings = settings
    app.state.host = host
    app.state.broker = Broker()
    app.state.upload_settings = UploadSettings.load()
    app.state.search_settings = SearchSettings.load()
    app.state.overviews = Overviews(store.db, app.state.search_settings)
    app.state.console = Console(store.db, ConnectionSettings.load(), CypherSettings.load())
    app.state.documents = DocumentPool(DocumentSettings.load())
    app.state.upkeep = upkeep
    sso_settings = SsoSettings.load()
    app.state.provider = Provider(sso_settings, settings.admin_token.get_secret_value().strip())
    app.state.webhook_sender = Sender(
        store, app.state.documents, WebhookSettings.load(), settings.public_url, upkeep.stopping
    )
    app.state.metrics = Metrics(store, app.state.broker)
    # The last one added is the first to see a request.
    app.add_middleware(Reread)
    app.add_middleware(BodyLimits, settings=settings)
    app.add_middleware(
        Authentication,
        store=store,
        prepared=upkeep.prepared,
        trust_hours=sso_settings.oidc_trust_hours,
    )
    app.add_middleware(Observation, metrics=app.state.metrics)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = app.state.settings.api_threads
    app.state.publish_slots = CapacityLimiter(app.state.settings.publish_slots)
    # What start-up made lives for ever, and a full collection through it stalls every request.
    gc.freeze()
    app.state.documents.start()
    upkeep: Upkeep = app.state.upkeep
    app.state.webhook_sender.start(upkeep.prepared)
    app.state.provider.start_rechecking(app.state.store.db, upkeep.prepared, upkeep.stopping)
    yield
    upkeep.stopping.set()
    app.state.console.close()
    app.state.documents.close()
