"""Makes the weights and inputs of a source the same in every process, and quickly."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_DRAWS = {torch.ops.aten.normal_.default, torch.ops.aten.uniform_.default}
# A prime, so that the rows of a weight do not repeat.
_PERIOD = 16381


@contextmanager
def seeded(device: torch.device) -> Iterator[None]:
    """Seed Python, NumPy and torch, and put their states back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class RepeatedDraws(TorchDispatchMode):
    """Fills a large weight with one short random run, repeated.

    Drawing numbers is most of the time that a zoo model takes to build, and a trace needs only
    values of the right scale.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _DRAWS or args[0].numel() < 2 * _PERIOD or not args[0].is_contiguous():
            return func(*args, **kwargs)
        flat = args[0].view(-1)
        run = func(flat.new_empty(_PERIOD), *args[1:], **kwargs)
        rest = len(flat) % _PERIOD
        flat[:rest] = run[:rest]
        flat[rest:].view(-1, _PERIOD).copy_(run)
        return args[0]
