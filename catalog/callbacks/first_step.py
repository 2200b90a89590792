"""Records one step of a training run and publishes it, without ever changing or stopping the run.

The real step is watched where it can be. Watching makes compiled code run eagerly, which rounds
differently and draws other numbers for dropout. So once anything is compiled, the step is rehearsed
and undone, and then runs unwatched.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import wraps
from itertools import count
from typing import Any, Unpack

from torch import distributed, nn
from torch.nn.parameter import is_lazy

from catalog.client import Client
from catalog.client.submissions import Details
from catalog.errors import Damaged, InvalidInput, NotFound, TraceError, unknown
from catalog.graph.graph import Graph
from catalog.names import check_model_name
from catalog.tracer import _torch
from catalog.tracer.api import record, rehearse
from catalog.tracer.containers import Args, Kwargs
from catalog.tracer.restore.modules import is_fully_sharded

logger = logging.getLogger("catalog.callbacks")

# Takes a method and the arguments of a call, and makes that call.
Around = Callable[[Callable[..., Any], Args, Kwargs], Any]

_REHEARSALS = count()
# The least time that a rank waits for the others to get their first batch.
_RANK_SECONDS = 10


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
        self._if_changed, self._details = if_changed, details
        self._is_armed = False
        self._wrapped = ExitStack()
        self._sending: threading.Thread | None = None
        # The step's graph, and what `Client.publish` returned. None until then, or on a failure.
        self.graph: Graph | None = None
        self.published: dict[str, Any] | None = None

    def _around_next_call(self, owner: Any, method: str, around: Around) -> None:
        """Wrap a method for one call. Two hooks could not keep a `with` block around it."""
        self._is_armed = True

        plain = getattr(owner, method)

        def step(*args: Any, **kwargs: Any) -> Any:
            # Looked up at each call, since a recording wraps `forward` too.
            return getattr(owner, method)(*args, **kwargs)

        @wraps(plain)
        def once(*args: Any, **kwargs: Any) -> Any:
            self._wrapped.close()
            return around(step, args, kwargs)

        # Lightning looks through one wrapper, and no more, to see which arguments a step takes.
        once.__wrapped__ = getattr(plain, "__wrapped__", plain)
        self._wrapped.enter_context(overriding(owner, method, once))

    def _record_next_call(self, model: nn.Module, method: str) -> None:
        def recorded(step: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
            with ExitStack() as stack:
                run = None
                # The model's own errors pass through. The tracer's are only logged.
                with self._logging_failure():
                    run = stack.enter_context(record(model))
                result = step(*args, **kwargs)
                if run is not None:
                    with self._logging_failure():
                        stack.close()
                        self._start_sending(run.graph)
                return result

        self._around_next_call(model, method, recorded)

    def _rehearse(
        self,
        model: nn.Module,
        step: Callable[[], Any],
        inputs: Any,
        trainer: Any,
        is_first_rank: bool,
    ) -> None:
        """Run `step` on every rank, since it may hold collectives, and publish from the first."""
        with self._logging_failure():
            if any(map(is_lazy, (*model.parameters(), *model.buffers()))):
                raise TraceError("the model is compiled and has lazy weights. Run it once first.")
            if not _every_rank_joins(max(self._wait_seconds, _RANK_SECONDS)):
                raise TraceError("a compiled model needs this callback on every rank.")
            try:
                graph = rehearse(model, step, inputs, outside=[trainer])
            except Exception:
                _reset_sharding(model)
                raise
            if is_first_rank:
                self._start_sending(graph)

    def _finish(self) -> None:
        self._wrapped.close()
        if self._sending:
            self._sending.join(self._wait_seconds)
            if self._sending.is_alive():
                logger.warning("%s may not be published: the catalog has not answered.", self._name)
        self._is_armed, self._sending = False, None

    def _start_sending(self, graph: Graph) -> None:
        self.graph = graph
        self._sending = threading.Thread(target=self._send, args=[graph], daemon=True)
        self._sending.start()

    def _send(self, graph: Graph) -> None:
        with self._logging_failure(), ExitStack() as stack:
            client = self._client or stack.enter_context(Client())
            self.published = _publish(client, graph, self._name, self._if_changed, self._details)
            logger.info("The graph is %s:%s.", self._name, self.published["version"])

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.warning("%s was not published, and training goes on: %s", self._name, error)


@contextmanager
def overriding(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Give one object another attribute for a while, past any `__setattr__`."""
    attributes = vars(owner)
    own = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        attributes.update(own)
        if not own:
            attributes.pop(name, None)


def _every_rank_joins(wait_seconds: float) -> bool:
    """Say whether all processes of the run get here in time. All that do get the same answer."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return True
    store, key = _torch.default_store(), f"torch-catalog/rehearsal/{next(_REHEARSALS)}"
    is_last = store.add(f"{key}/ranks", 1) == distributed.get_world_size()
    if not is_last:
        with suppress(RuntimeError):
            store.wait([key], timedelta(seconds=wait_seconds))
    # The first to write decides.
    return bool(store.compare_set(key, "", "all" if is_last else "some") == b"all")


def _reset_sharding(model: nn.Module) -> None:
    """Have `fully_shard` forget a forward pass that ended in an error."""
    for module in filter(is_fully_sharded, model.modules()):
        # Only a root takes this call, and older releases of torch lack it.
        with suppress(RuntimeError, AttributeError):
            module.reset_iter_state()  # type: ignore[operator]


def _publish(
    client: Client, graph: Graph, name: str, if_changed: bool, details: Details
) -> dict[str, Any]:
    """Publish a step's graph. A version that it matches gains the run's tags."""
    latest = None
    with suppress(NotFound):
        latest = client.version(name) if if_changed else None
    if latest and latest["graph"]:
        if not _has_parent(client, latest, details.get("parent")):
            if_changed = False  # A version's parent never changes.
        elif (latest["weights_uri"] or "") == (details.get("weights_uri") or ""):
            with suppress(NotFound, Damaged):
                stored = client.graph(f"{name}:{latest['number']}")
                if _differs_in_sizes_alone(stored, graph):
                    graph = stored
    published = client.publish(graph, name, if_changed=if_changed, **details)
    if not published["created"] and (tags := details.get("tags")):
        client.tag(f"{name}:{published['version']}", *([tags] if isinstance(tags, str) else tags))
    return published


def _has_parent(client: Client, version: dict[str, Any], parent: str | None) -> bool:
    if not parent:
        return True
    found = client.version(parent)
    return bool(version["parent"] == f"{found['model']}:{found['number']}")


def _differs_in_sizes_alone(stored: Graph, graph: Graph) -> bool:
    """Say whether only the inputs' sizes differ, as those of two runs' first batches do."""
    old, new = (
        [(len(tensor.shape), tensor.dtype) for tensor in each.tensors if tensor.role == "input"]
        for each in (stored, graph)
    )
    diff = stored.diff(graph)
    return (
        old == new
        and not diff["identical"]
        and not any(diff[k] for k in ("added", "removed", "changed", "renamed", "rewired", "ops"))
        and all(change["what"].startswith("input ") for change in diff["run"])
    )
