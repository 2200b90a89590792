"""Runs a GET again when it has read a record that was being deleted.

Neo4j's readers take no locks, so one can get a node that has lost some of its properties, or
fail inside the server. That can break any route, in any way, and a moment later the node is gone.
"""

import logging

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger(__name__)

_PAUSES_SECONDS = (0.01, 0.1)


class Reread:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def send_noted(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        for pause in _PAUSES_SECONDS if scope.get("method") == "GET" else ():
            try:
                await self._app(scope, receive, send_noted)
                return
            except Exception as error:  # A CatalogError has become a response before it gets here.
                if answering:
                    raise
                logger.info("reading again", extra={"reason": type(error).__name__})
                await anyio.sleep(pause)
        await self._app(scope, receive, send)
