"""`catalog.trace` and `catalog.record`."""

import gc
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.graph.graph import Graph
from catalog.tracer.assemble import Declared, assemble
from catalog.tracer.assemble.calls import parameter_name, parameter_names
from catalog.tracer.assemble.tensors import recorded_outputs
from catalog.tracer.containers import labelled_tensors, replace_tensors
from catalog.tracer.roots import function_to_run, root_of
from catalog.tracer.session import Keep, ModelCall, Session
from catalog.tracer.shared_context import SharedContext

# For each input by its name, the position of a dimension, or several as in a square mask.
Dims = Mapping[str, int | Iterable[int]]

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
    batch_dims: Dims | None = None,
    length_dims: Dims | None = None,
    causal: bool | None = None,
    check: bool = False,
    on_check: Callable[[], None] | None = None,
) -> Graph:
    """Run `model` once and return its graph. Its weights and inputs are put back afterwards.

    `model` is a module, a mapping of names to modules, or an object whose attributes are modules.
    `args` is a tensor or a tuple. `backward=False` leaves out the backward graph. `method` names
    the method to run, or is a function to run in its place. `keep` is True, or the paths of the
    modules whose tensors `Graph.value` should return, or a function that makes what is kept of
    every tensor. `batch_dims` and `length_dims` name those dimensions of the inputs, as in
    `{"src": 1}`. `causal` says whether a position's result must not depend on later positions.
    `check=True` then calls `on_check`, and runs the experiments of docs/checks.md. An exception
    from the model is raised as it is. docs/tracing.md says exactly what is put back.
    """
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise InvalidInput(
            f"kwargs must be a dict, not {type(kwargs).__name__}. Pass several inputs as one "
            "tuple: trace(model, (x, y))."
        )
    args, kwargs = args if type(args) is tuple else (args,), dict(kwargs or {})
    root, device = root_of(model)
    if device is not None:
        args, kwargs = replace_tensors((args, kwargs), lambda tensor: tensor.to(device))
    owner = root if isinstance(model, nn.Module) else model
    function = function_to_run(owner, method)
    names = parameter_names(function)
    named = {parameter_name(names, at): argument for at, argument in enumerate(args)} | kwargs
    declared = _declared(named, batch_dims, length_dims, causal)
    keep = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else keep
    backward = backward and not torch.is_inference_mode_enabled()

    def run(*args: Any, **kwargs: Any) -> Any:
        # Looked up again, since the trace has wrapped `forward` by now.
        is_call = method == "forward" and owner is root
        return (root if is_call else function_to_run(owner, method))(*args, **kwargs)

    call = ModelCall(root, owner, run, args, kwargs, named)
    if not check:
        return _trace(call, declared, backward, keep)
    from catalog.tracer import checks  # Loads the settings, which is slow.

    finite = []

    def run_and_look(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        finite.append(checks.is_finite(result))
        return result

    graph = _trace(call._replace(run=run_and_look), declared, backward, keep)
    if on_check:
        on_check()
    with _fewer_collections:
        return checks.checked(graph, call, was_finite=finite[-1])


def _trace(call: ModelCall, declared: Declared, backward: bool, keep: Keep) -> Graph:
    def attempt(session: Session, autograd: AbstractContextManager[Any]) -> Graph:
        with autograd:
            session.run(call)
        return assemble(session, declared)

    with _fewer_collections:
        first = Session(call.root, backward=backward, keep=keep)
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
            Session(call.root, backward=backward and needs_autograd, keep=keep), nullcontext()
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
    session = Session(root_of(model)[0], backward=backward, keep=keep)
    with _recording(session) as recording:
        yield recording


def rehearse(model: Any, step: Callable[[], Any], inputs: Any, outside: Iterable[Any]) -> Graph:
    """Return the graph that `record` gives for `step()`, and leave no sign that it ran.

    Unlike `trace`, this puts back every attribute and all random state, whatever other threads do,
    since the same step is about to run for real. The objects `outside`, such as a trainer that the
    model refers to, are left alone.
    """
    session = Session(root_of(model)[0], backward=True, keep=None)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with session.undoing(inputs, outside), _structure_only(), _recording(session) as recording:
            _result = step()  # A result counts as an output only while it is held.
    finally:
        if session.snapshot is not None:
            session.snapshot.restore_attributes()
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.clear_autocast_cache()
    return recording.graph


@contextmanager
def _recording(session: Session) -> Iterator[Recording]:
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
    recording._graph = assemble(session, Declared())


def _declared(
    named: dict[str, Any], batch_dims: Dims | None, length_dims: Dims | None, causal: bool | None
) -> Declared:
    if causal is not None and not isinstance(causal, bool):
        raise InvalidInput(f"causal must be True, False or None, not {causal!r}.")
    batch = None if batch_dims is None else named_dims("batch_dims", batch_dims, named)
    length = None if length_dims is None else named_dims("length_dims", length_dims, named)
    for name, dims in (batch or {}).items():
        if both := set(dims).intersection((length or {}).get(name, ())):
            raise InvalidInput(
                f"Dimension {min(both)} of {name} is in both batch_dims and length_dims. Name it "
                "in one."
            )
    return Declared(batch, length, causal)


def named_dims(option: str, dims: Dims, arguments: Mapping[str, Any]) -> dict[str, list[int]]:
    """Check the dimensions that a user named against the inputs, and count them from the front."""
    usage = f'Name dimensions by their input, as in {option}={{"src": 1}}.'
    if not isinstance(dims, Mapping):
        raise InvalidInput(usage)
    inputs = dict(labelled_tensors(arguments))
    found: dict[str, list[int]] = {}
    for name, given in dims.items():
        if name not in inputs:
            raise unknown("input", str(name), inputs, f"It has {', '.join(inputs)}.")
        positions = list(given) if isinstance(given, Iterable) else [given]
        if not all(type(dim) is int for dim in positions):
            raise InvalidInput(usage)
        rank = 0 if inputs[name].is_nested else inputs[name].dim()
        for dim in positions:
            if not -rank <= dim < rank:
                raise InvalidInput(f"The input {name} has no dimension {dim}.")
        found[name] = sorted({dim % rank for dim in positions})
    sizes = {inputs[name].shape[dim] for name, positions in found.items() for dim in positions}
    if len(sizes) > 1:
        raise InvalidInput(
            f"The dimensions in {option} differ in size: {sorted(sizes)}. Name only those that "
            "grow together."
        )
    return found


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
