"""`catalog.trace` and `catalog.record`."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.graph.graph import Graph
from catalog.tracer.assemble import assemble
from catalog.tracer.assemble.calls import parameter_name, parameter_names
from catalog.tracer.assemble.outputs import recorded_outputs
from catalog.tracer.containers import replace_tensors
from catalog.tracer.roots import holder_of, unwrapped
from catalog.tracer.session import Keep, Session
from catalog.tracer.shared_context import SharedContext

_NOT_SAVED = (
    "This tensor was made during catalog.trace, which saves nothing for a backward pass. Clear "
    "what the model has cached since then, or use catalog.record."
)
# How a model shows that it differentiates inside its own forward.
_NEEDS_AUTOGRAD = (_NOT_SAVED, "saved tensor hooks", "does not require grad")
# How many collections of the youngest objects pass between two of the next youngest.
_YOUNG_COLLECTIONS = 1000


def trace(
    model: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = True,
    method: str | Callable[..., Any] = "forward",
    keep: Keep = None,
) -> Graph:
    """Run `model` once and return its graph. Its weights and inputs are put back afterwards.

    `model` is a module, a mapping of names to modules, or an object whose attributes are modules.
    `args` is a tensor or a tuple. `backward=False` leaves out the backward graph. `method` names
    the method to run, or is a function to run in its place. `keep` is True, or the paths of the
    modules whose tensors `Graph.value` should return. An exception from the model is raised as it
    is. docs/tracing.md says exactly what is put back.
    """
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise InvalidInput(
            f"kwargs must be a dict, not {type(kwargs).__name__}. Pass several inputs as one "
            "tuple: trace(model, (x, y))."
        )
    args, kwargs = args if type(args) is tuple else (args,), dict(kwargs or {})
    root, device = _root_of(model)
    if device is not None:
        args, kwargs = replace_tensors((args, kwargs), lambda tensor: tensor.to(device))
    owner = root if isinstance(model, nn.Module) else model
    function = _function_to_run(owner, method)
    names = parameter_names(function)
    named = {parameter_name(names, at): argument for at, argument in enumerate(args)} | kwargs
    keep = keep if keep is None or isinstance(keep, bool | str) else list(keep)
    backward = backward and not torch.is_inference_mode_enabled()

    def run(*args: Any, **kwargs: Any) -> Any:
        # Looked up again, since the trace has wrapped `forward` by now.
        is_call = method == "forward" and owner is root
        return (root if is_call else _function_to_run(owner, method))(*args, **kwargs)

    def attempt(session: Session, autograd: AbstractContextManager[Any]) -> Graph:
        with autograd:
            session.run(run, args, kwargs, named, owner)
        return assemble(session)

    with _fewer_collections:
        first = Session(root, backward=backward, keep=keep)
        try:
            graph = attempt(first, _structure_only() if backward else torch.no_grad())
        except RuntimeError as error:
            needs_autograd = any(sign in str(error) for sign in _NEEDS_AUTOGRAD)
            # Some models run only as their caller had it, with gradients off.
            needs_no_grad = backward and not torch.is_grad_enabled() and "grad" in str(error)
            if first.snapshot is None or not (needs_autograd or needs_no_grad):
                raise
        else:
            del first  # So that the collection that follows frees the records.
            return graph
        first.snapshot.restore_attributes()  # The second run starts from where the first did.
        return attempt(
            Session(root, backward=backward and needs_autograd, keep=keep), nullcontext()
        )


class Recording:
    """What `record` yields. Its `graph` is there once the block has ended."""

    def __init__(self) -> None:
        self._graph: Graph | None = None

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            raise TraceError("There is no graph until the `with` block has ended without an error.")
        return self._graph


@contextmanager
def record(model: Any, *, backward: bool = True, keep: Keep = None) -> Iterator[Recording]:
    """Trace whatever runs inside the block. Nothing is put back: a training step still trains."""
    backward = backward and not torch.is_inference_mode_enabled()
    session = Session(_root_of(model)[0], backward=backward, keep=keep)
    recording = Recording()
    was_enabled = torch.is_grad_enabled()
    with session.observing():
        yield recording
    state = session.state
    # With gradients off throughout, an empty backward graph would call every parameter unreached.
    if state.autograd is not None and not (state.autograd.nodes or was_enabled):
        state.autograd = None
    for held in session.before.values():
        held.find_changes()
    session.outputs = recorded_outputs(session)
    recording._graph = assemble(session)


def _root_of(model: Any) -> tuple[nn.Module, torch.device | None]:
    return unwrapped(model) if isinstance(model, nn.Module) else (holder_of(model), None)


def _function_to_run(owner: Any, method: str | Callable[..., Any]) -> Callable[..., Any]:
    if callable(method):
        return method
    is_default = method == "forward" and not isinstance(owner, nn.Module)
    function = owner.__call__ if is_default and callable(owner) else getattr(owner, method, None)
    if callable(function):
        return function  # type: ignore[no-any-return]
    if is_default:
        raise InvalidInput(
            f"A {type(owner).__name__} cannot be called. Give the code that runs its modules as "
            "method=, or run that code inside `with catalog.record(modules)`."
        )
    raise unknown("method", method, (name for name in dir(owner) if name[0] != "_"))


@contextmanager
def _structure_only() -> Iterator[None]:
    """Build autograd's nodes without the activations that only a real backward pass needs."""

    def unpack(_: None) -> NoReturn:
        raise RuntimeError(_NOT_SAVED)

    def pack(_: Tensor) -> None:
        return None

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        yield


@SharedContext
@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Keep the records out of the collector's oldest generation, and free them at the end.

    Otherwise their growth sets off collections of the whole heap, and a long trace takes more than
    its share of time. Young objects are collected as often as ever.
    """
    youngest, middle, oldest = gc.get_threshold()
    gc.set_threshold(youngest, max(middle, _YOUNG_COLLECTIONS), oldest)
    try:
        yield
    finally:
        gc.set_threshold(youngest, middle, oldest)
        if gc.isenabled():
            gc.collect(1)
