"""Records one step of a training run and publishes it, without ever stopping the run."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, Unpack

from catalog.client import Client
from catalog.client.submissions import Details
from catalog.errors import InvalidInput, unknown
from catalog.graph.graph import Graph
from catalog.names import check_model_name
from catalog.tracer.api import record

logger = logging.getLogger("catalog.callbacks")


class FirstStepPublisher:
    def __init__(
        self,
        name: str,
        *,
        client: Client | None = None,
        if_changed: bool = True,
        wait_seconds: float = 30,
        **details: Unpack[Details],
    ) -> None:
        """Publish as the model `name`, with `details` such as `tags` as for `Client.publish`.

        With `if_changed`, a run of the same model makes no new version. The end of training waits
        at most `wait_seconds` for a catalog that has not answered by then.
        """
        for option in details.keys() - Details.__annotations__.keys():
            raise InvalidInput(str(unknown("option", option, Details.__annotations__)))
        self._name = check_model_name(name)
        self._client, self._wait_seconds = client, wait_seconds
        self._options: dict[str, Any] = {"if_changed": if_changed, **details}
        self._is_armed = False
        self._restore: Callable[[], None] | None = None
        self._sending: threading.Thread | None = None
        # The step's graph, and what `Client.publish` returned. None until then, or on a failure.
        self.graph: Graph | None = None
        self.published: dict[str, Any] | None = None

    def _record_next_call(self, model: Any, method: str) -> None:
        """Wrap the method for one call. Two hooks could not keep a `with` block around it."""
        if self._is_armed:
            return
        self._is_armed = True
        own = vars(model).get(method)

        def restore() -> None:
            self._restore = None
            vars(model).pop(method, None)
            if own is not None:
                vars(model)[method] = own

        @wraps(getattr(model, method))
        def recorded(*args: Any, **kwargs: Any) -> Any:
            restore()
            with self._recording(model):
                return getattr(model, method)(*args, **kwargs)

        vars(model)[method], self._restore = recorded, restore

    def _finish(self) -> None:
        if self._restore:
            self._restore()
        if self._sending:
            self._sending.join(self._wait_seconds)
            if self._sending.is_alive():
                logger.warning("%s may not be published: the catalog has not answered.", self._name)
        self._is_armed, self._sending = False, None

    @contextmanager
    def _recording(self, model: Any) -> Iterator[None]:
        """The model's own errors pass through. The tracer's are only logged."""
        with ExitStack() as stack:
            run = None
            with self._logging_failure():
                run = stack.enter_context(record(model))
            yield
            if run is not None:
                with self._logging_failure():
                    stack.close()
                    self.graph = run.graph
                    self._sending = threading.Thread(
                        target=self._send, args=[run.graph], daemon=True
                    )
                    self._sending.start()

    def _send(self, graph: Graph) -> None:
        with self._logging_failure(), ExitStack() as stack:
            client = self._client or stack.enter_context(Client())
            self.published = client.publish(graph, self._name, **self._options)
            logger.info("The graph is %s:%s.", self._name, self.published["version"])

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.warning("%s was not published, and training goes on: %s", self._name, error)
