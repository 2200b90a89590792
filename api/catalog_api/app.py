"""The application, put together."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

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
from catalog_api.auth import PREFIX, Authentication
from catalog_api.dashboard import Dashboard
from catalog_api.limits import BodyLimits
from catalog_api.monitoring import Metrics, Observation
from catalog_api.oidc import Provider
from catalog_api.openapi import describe
from catalog_api.problems import Reread, add_problem_handlers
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
    describe(app)
    return app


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
        store, app.state.documents, WebhookSettings.load(), settings.public_url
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
    app.state.webhook_sender.start(app.state.upkeep.prepared)
    checking = asyncio.create_task(
        app.state.provider.keep_checking(app.state.store.db, app.state.upkeep.prepared)
    )
    yield
    checking.cancel()
    app.state.webhook_sender.stop()
    app.state.console.close()
    app.state.documents.close()
