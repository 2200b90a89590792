"""A dispatch mode that touches its own thread and no other."""

from typing import Self

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class ThreadDispatchMode(TorchDispatchMode):
    """Torch's base class also saves and restores process-wide flags, which two threads corrupt."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Compilation is off during a trace, so no guard against it is needed.

    def __enter__(self) -> Self:
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *_: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)
