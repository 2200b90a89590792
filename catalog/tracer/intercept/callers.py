"""Looks up the stack from an op, for a module that is running although no wrapper saw it start."""

from types import FrameType

from torch import nn
from torch.nn.parameter import is_lazy

from catalog.tracer import _torch
from catalog.tracer.intercept.calls import run_call
from catalog.tracer.recorder import ThreadRecorder
from catalog.tracer.records import UnwatchedCall
from catalog.tracer.source_lines import RUN_MODEL_CODE

_RUN_CALL_CODE = run_call.__code__
_MODULE_CALL_CODE = _torch.CALL_CODE


def check_caller(recorder: ThreadRecorder, frame: FrameType | None, source: str | None) -> None:
    """Note a module that is no part of the model, and report one that was reached past its wrapper.

    A method that was bound before the trace misses the wrapper, as does `Class.forward(module, x)`.
    """
    state = recorder.state
    forward_codes = state.forward_codes
    while frame is not None:
        code, caller = frame.f_code, frame.f_back
        if code is _RUN_CALL_CODE or code is RUN_MODEL_CODE:
            return
        if id(code) in forward_codes or code is _MODULE_CALL_CODE:
            if caller is not None and caller.f_code is _RUN_CALL_CODE:
                return
            module = frame.f_locals.get(code.co_varnames[0])
            if state.modules.get(id(module)) is recorder.call.module:
                return
            if id(module) not in state.modules:
                if isinstance(module, nn.Module) and id(module) not in state.unwatched:
                    _note_unwatched(recorder, module, source)
            elif code is not _MODULE_CALL_CODE:  # There it is one of the module's hooks.
                detail = f"the forward of a {type(module).__name__} was reached past its module"
                recorder.report_unseen_call(source, detail)
                return
        frame = caller


def _note_unwatched(recorder: ThreadRecorder, module: nn.Module, source: str | None) -> None:
    with recorder.pause(), _torch.DisableTorchFunction():
        weights = [
            (weight, recorder.values.current(_torch.unwrap_functorch(weight)))
            for weight in _torch.parameters_of(module).values()
            if weight is not None and not is_lazy(weight)
        ]
    recorder.state.unwatched[id(module)] = UnwatchedCall(module, recorder.call, source, weights)
