"""Traces a source in the user's own environment.

Run as a program, it traces one request, so that a crash in one model of a manifest ends no other.
"""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from catalog.errors import CatalogError, TraceError
from catalog.graph.graph import Graph
from catalog.graph.profiles.profile import Profile
from catalog.sources.request import TraceRequest


class Traced(NamedTuple):
    graph: Graph
    # The device and the library versions.
    facts: dict[str, Any]
    profile: Profile | None = None


def trace_here(request: TraceRequest, device: str, progress: Callable[[str], None]) -> Traced:
    from catalog.sources.build import profile_source, trace_source

    make = profile_source if request.profile else trace_source
    made, facts = make(
        request, device, on_stage=lambda stage: progress(f"{request.source}: {stage}")
    )
    return _traced(made, facts.model_dump(include={"device", "libraries", "revision"}))


def memory_here(
    request: TraceRequest, device: str, question: dict[str, Any], progress: Callable[[str], None]
) -> dict[str, Any]:
    """Run a source at one size, and answer as `Profile.memory` does."""
    from catalog.sources.planning import Plan, plan_memory

    plan = Plan(request, device, **question)
    return dict(plan_memory(plan, lambda stage: progress(f"{request.source}: {stage}")))


def compare_here(a: TraceRequest, b: TraceRequest, device: str) -> dict[str, Any]:
    from catalog.sources.build import compare_sources

    return dict(compare_sources(a, b, device))


def _traced(made: Graph | Profile, facts: dict[str, Any]) -> Traced:
    return Traced(made.graph, facts, made) if isinstance(made, Profile) else Traced(made, facts)


def trace_apart(request: TraceRequest, device: str, folder: Path) -> Traced:
    """Trace in a new process that starts in `folder`. What it prints goes to standard error."""
    with tempfile.TemporaryDirectory(prefix="catalog-trace-") as scratch:
        letter = Path(scratch, "letter.json")
        letter.write_text(json.dumps({"request": request.model_dump(), "device": device}))
        command = [sys.executable, "-P", "-m", __name__, str(letter)]
        status = subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=2)
        reply = json.loads(letter.read_text())
    if "document" in reply:
        read = Profile.from_json if request.profile else Graph.from_json
        return _traced(read(reply["document"]), reply["facts"])
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    raise TraceError(reply.get("error") or f"The process that traced it ended: {ending}.")


def _answer(letter: Path) -> None:
    asked = json.loads(letter.read_text())
    try:
        graph, facts, profile = trace_here(
            TraceRequest(**asked["request"]), asked["device"], lambda _: None
        )
        reply: dict[str, Any] = {"document": (profile or graph).to_json(), "facts": facts}
    except CatalogError as error:
        reply = {"error": str(error)}
    draft = letter.with_name("reply.json")
    draft.write_text(json.dumps(reply))
    draft.replace(letter)


if __name__ == "__main__":
    try:
        _answer(Path(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
