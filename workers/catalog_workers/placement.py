"""Tracing a model on the first device that it fits: the GPU, the CPU, or none at all."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from catalog.errors import InvalidDocument, TraceError
from catalog.graph.graph import Graph
from catalog.graph.profiles.profile import Profile
from catalog.protocol.registry import Environment
from catalog.sources.request import TraceRequest
from catalog_workers.runner.protocol import Failed, Outcome, Trace, Traced, strip_controls
from catalog_workers.sandbox import Observer, Sandbox
from catalog_workers.staging import WEIGHTS_FILE

# Weights may take this share of a device's memory, which leaves the rest for activations.
_SHARE_FOR_WEIGHTS = 0.8


class TraceResult(NamedTuple):
    graph: Graph
    environment: Environment
    profile: Profile | None = None


def trace(
    sandbox: Sandbox,
    request: TraceRequest,
    wanted: str,
    folder: Path | None,
    observer: Observer,
    may_fall_back: Callable[[], bool] = lambda: True,
) -> TraceResult:
    """`may_fall_back` is asked when memory runs out. Raises TraceError, Stopped or RunnerLost."""
    device, *fallbacks = _fallback_order(wanted, sandbox.device)
    failures: list[str] = []
    while True:
        task = _task(sandbox, request, device, folder)
        outcome = sandbox.run(task, observer, request.spec.traits.preload)
        if not isinstance(outcome, Failed):
            return _validated(outcome, device, request.profile)
        failures.append(f"On {device}: {outcome.message}")
        if not (outcome.out_of_memory and fallbacks and may_fall_back()):
            raise TraceError("\n\n".join(failures) if len(failures) > 1 else outcome.message)
        shortage = "Out of GPU memory" if device.startswith("cuda") else "Out of memory"
        instead = "a weightless trace" if fallbacks[0] == "meta" else "the CPU"
        observer.on_output(f"\n{failures[-1]}\n".encode())
        observer.on_note(f"{shortage} on {device}, so the job fell back to {instead}.")
        device = fallbacks.pop(0)


def _fallback_order(wanted: str, slot: str) -> list[str]:
    if wanted in ("cpu", "meta"):
        return [wanted]
    return list(dict.fromkeys([slot, "cpu", "meta"]))


def _task(sandbox: Sandbox, request: TraceRequest, device: str, folder: Path | None) -> Trace:
    # A model is built on the CPU and then moved, so it has to fit there too.
    limit = min(sandbox.memory_bytes, sandbox.device_bytes if device == sandbox.device else 2**63)
    staged = {
        "weights": request.weights and str(sandbox.workspace.job / WEIGHTS_FILE),
        "trust": request.trust or sandbox.level != "none",
    }
    return Trace(
        request=request.model_dump(mode="json") | staged,
        # A runner sees its slot's GPU alone.
        device="cuda:0" if device.startswith("cuda") else device,
        folder=str(folder) if folder else None,
        max_weight_bytes=None if device == "meta" else int(limit * _SHARE_FOR_WEIGHTS),
        gpu_bytes=sandbox.settings.job_gpu_bytes,
    )


def _validated(outcome: Outcome, device: str, is_profile: bool = False) -> TraceResult:
    """Validate the result, which submitted code could have forged."""
    try:
        if not isinstance(outcome, Traced):
            raise InvalidDocument("It is not a graph.")
        environment = Environment(
            device="meta" if outcome.weightless else device,
            libraries=outcome.libraries,
            revision=outcome.revision,
        )
        if is_profile:
            profile = Profile.from_json(bytes(outcome.document))
            return TraceResult(profile.graph, environment, profile)
        return TraceResult(Graph.from_json(bytes(outcome.document)), environment)
    except (InvalidDocument, ValidationError) as error:
        fault = strip_controls(str(error))[:1000]
        raise TraceError(f"The job handed back a result that is not valid. {fault}") from None
