"""`catalog.trace` and `catalog.record`."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.graph.graph import Graph
from catalog.tracer.assemble import assemble
from catalog.tracer.containers import labelled_tensors, replace_tensors
from catalog.tracer.process import fewer_collections, same_random_state
from catalog.tracer.results import recorded_results
from catalog.tracer.session import Keep, Session
from catalog.tracer.source_lines import BOUNDARY

_NOT_SAVED = (
    "This tensor was made during catalog.trace, which saves nothing for a backward pass. Clear "
    "what the model has cached since then, or use catalog.record."
)
# How a model shows that it differentiates inside its own forward.
_NEEDS_AUTOGRAD = (_NOT_SAVED, "saved tensor hooks", "does not require grad")


def trace(
    model: nn.Module,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = True,
    method: str = "forward",
    keep: Keep = None,
) -> Graph:
    """Run `model` once and return its graph, leaving the model as it was.

    `args` is a tensor or a tuple. `backward=False` leaves out the backward graph. `method` names
    the method to run. `keep` is True, or the paths of the modules whose tensors `Graph.value`
    should return. An exception from the model is raised as it is.
    """
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise InvalidInput(
            f"kwargs must be a dict, not {type(kwargs).__name__}. Pass several inputs as one "
            "tuple: trace(model, (x, y))."
        )
    inputs = (args if type(args) is tuple else (args,), dict(kwargs or {}))
    model, device = _unwrapped(model)
    if device is not None:
        inputs = replace_tensors(inputs, lambda tensor: tensor.to(device))
    if not callable(getattr(model, method, None)):
        raise unknown("method", method, (name for name in dir(model) if name[0] != "_"))
    keep = keep if keep is None or isinstance(keep, bool | str) else list(keep)
    backward = backward and not torch.is_inference_mode_enabled()

    def attempt(backward: bool, autograd: AbstractContextManager[Any]) -> Graph:
        session = Session(model, backward=backward, keep=keep, restores=True)
        with same_random_state, autograd:
            _run(session, method, *inputs)
        return assemble(session)

    with fewer_collections:
        try:
            return attempt(backward, _structure_only() if backward else torch.no_grad())
        except RuntimeError as error:
            needs_autograd = any(sign in str(error) for sign in _NEEDS_AUTOGRAD)
            # Some models run only as their caller had it, with gradients off.
            needs_no_grad = backward and not torch.is_grad_enabled() and "grad" in str(error)
            if not (needs_autograd or needs_no_grad):
                raise
        return attempt(backward and needs_autograd, nullcontext())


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
def record(model: nn.Module, *, backward: bool = True, keep: Keep = None) -> Iterator[Recording]:
    """Trace whatever runs inside the block. It only watches: a training step still trains."""
    backward = backward and not torch.is_inference_mode_enabled()
    session = Session(_unwrapped(model)[0], backward=backward, keep=keep, restores=False)
    recording = Recording()
    was_enabled = torch.is_grad_enabled()
    with session.observing():
        yield recording
    # With gradients off throughout, an empty backward graph would call every parameter unreached.
    if session.gradients is not None and not (session.gradients.nodes or was_enabled):
        session.gradients = None
    session.results = recorded_results(session)
    recording._graph = assemble(session)


def run_model(run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return run(*args, **kwargs)


BOUNDARY.add(run_model.__code__)


def _run(session: Session, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    model = session.model
    names = _parameter_names(getattr(model, method), len(args))
    with session.observing():
        lane = session.lanes[0]
        with lane.pause(), torch._C.DisableTorchFunction():
            session.inputs = {}
            for label, tensor in labelled_tensors(dict(zip(names, args, strict=True)) | kwargs):
                value = session.values.known(tensor) or session.values.meet(tensor)
                session.inputs.setdefault(value, label)
                if session.outermost.keeps:
                    value.kept = tensor.detach().clone()
        result = run_model(model if method == "forward" else getattr(model, method), args, kwargs)
        with lane.pause(), torch._C.DisableTorchFunction():
            session.results = [session.result_of(tensor) for _, tensor in labelled_tensors(result)]


@contextmanager
def _structure_only() -> Iterator[None]:
    """Build autograd's nodes without the activations that only a real backward pass needs."""

    def unpack(_: None) -> NoReturn:
        raise RuntimeError(_NOT_SAVED)

    def pack(_: Tensor) -> None:
        return None

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        yield


def _unwrapped(model: nn.Module) -> tuple[nn.Module, torch.device | None]:
    """Return the model inside any wrappers, and the device to which they would move its inputs."""
    if not isinstance(model, nn.Module):
        raise InvalidInput(
            f"The model must be a torch.nn.Module, not {type(model).__name__}. To trace a "
            "function, run it inside `with catalog.record(model)`."
        )
    device = None
    while True:
        if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
            if model.device_ids:
                device = next((parameter.device for parameter in model.parameters()), None)
            model = model.module
        elif type(model).__name__ == "OptimizedModule":
            model = model.get_submodule("_orig_mod")
        else:
            return model, device


def _parameter_names(method: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(method).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"args.{position}" for position in range(len(names), count)]
