"""Rewinds the global random generators, unless that would repeat another thread's numbers."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil
import torch

from catalog.tracer._torch import no_modes
from catalog.tracer.shared_context import SharedContext


class DrawTracker:
    """Finds draws from torch's generators that no traced thread made."""

    def __init__(self, generators: list[torch.Generator]) -> None:
        self._own_states = {generator: {_digest(generator)} for generator in generators}
        self.shared: set[torch.Generator] = set()

    def check(self) -> None:
        for generator, states in self._own_states.items():
            # A model may put back a state that it saved, or seed the generator again.
            if (now := _digest(generator)) not in states and now != _digest(_reseeded(generator)):
                self.shared.add(generator)

    @contextmanager
    def own_draw(self) -> Iterator[None]:
        self.check()
        try:
            yield
        finally:
            for generator, states in self._own_states.items():
                states.add(_digest(generator))


@SharedContext
@contextmanager
def same_random_state() -> Iterator[DrawTracker | None]:
    """Put the generators of torch, numpy and Python back. Yields None if no other thread exists."""
    generators = [torch.default_generator, *torch.cuda.default_generators]
    torch_states = [generator.get_state() for generator in generators]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    others = [t for t in threading.enumerate() if t is not threading.current_thread()]
    switches = _context_switches(others)
    tracker = DrawTracker(generators) if others else None
    try:
        yield tracker
    finally:
        if tracker:
            tracker.check()
        for generator, state in zip(generators, torch_states, strict=True):
            if not (tracker and generator in tracker.shared):
                generator.set_state(state)
        # Draws from these cannot be seen, so any thread that woke may have made one.
        if _context_switches(others) == switches:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _context_switches(threads: list[threading.Thread]) -> list[object]:
    """Return a count for each thread that changes whenever it runs. Only Linux tells."""

    def count(thread: threading.Thread) -> object:
        try:
            return psutil.Process(thread.native_id).num_ctx_switches()
        except psutil.Error:
            return thread.is_alive()

    return [count(thread) for thread in threads]


def _reseeded(generator: torch.Generator) -> torch.Generator:
    return torch.Generator(generator.device).manual_seed(generator.initial_seed())


def _digest(generator: torch.Generator) -> int:
    with no_modes():
        return hash(generator.get_state().numpy().tobytes())
