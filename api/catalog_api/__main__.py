"""Run the API: `python -m catalog_api --host H --port N`."""

import argparse
import json
import logging
import sys

import uvicorn

from catalog.errors import CatalogError
from catalog.logs import configure_logging
from catalog.settings.api import ApiSettings
from catalog.storage.store import Store
from catalog_api.app import create_app, create_routes
from catalog_api.limits import bounded_protocol
from catalog_api.upkeep import Upkeep

logger = logging.getLogger("catalog_api")


def main() -> int:
    parser = argparse.ArgumentParser("python -m catalog_api", description="Run the HTTP API.")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8474)
    parser.add_argument("--openapi", action="store_true", help="print the description, and exit")
    arguments = parser.parse_args()
    if arguments.openapi:
        print(json.dumps(create_routes().openapi(), indent=2))
        return 0
    try:
        configure_logging("api")
        # It is not closed, since upkeep's threads may be using it until the process ends.
        return _serve(Store.open(), arguments.host, arguments.port)
    except CatalogError as error:
        logger.error("%s", error)
        return 2


def _serve(store: Store, host: str, port: int) -> int:
    settings = ApiSettings.load()
    upkeep = Upkeep(store, settings)
    config = uvicorn.Config(
        create_app(store, settings, upkeep, host),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        server_header=False,
        http=bounded_protocol(settings),
        ws="none",
        # Longer than clients and proxies keep a connection, so that they are the ones to close it.
        timeout_keep_alive=125,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    upkeep.start(on_failure=lambda: setattr(server, "should_exit", True))
    try:
        server.run()
    except KeyboardInterrupt:
        return 130
    return 2 if upkeep.failed else 0


if __name__ == "__main__":
    sys.exit(main())
