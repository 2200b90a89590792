"""`Trainer(callbacks=[CatalogCallback("ranker")])`, for transformers."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from traceback import walk_stack
from typing import Any

from transformers import Trainer, TrainerCallback

from catalog.callbacks.first_step import FirstStepPublisher, logger
from catalog.tracer._torch import is_anything_compiled
from catalog.tracer.containers import Args, Kwargs
from catalog.tracer.roots import root_of

__all__ = ["CatalogCallback"]


class CatalogCallback(FirstStepPublisher, TrainerCallback):
    """Publishes the graph of the first step's forward pass, from rank 0."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.n_gpu > 1:
            logger.warning("Nothing is published under DataParallel. Launch with torchrun.")

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # DataParallel's replicas would each copy the wrapper, and so call the first GPU's model.
        if self._is_armed or args.n_gpu > 1:
            return
        if is_anything_compiled():
            # A wrapper on the model would lie inside the compiled code, and split it.
            with self._logging_failure():
                trainer = _running_trainer()
                rehearsed = partial(self._rehearse_and_run, trainer)
                self._around_next_call(trainer, "compute_loss", rehearsed)
        elif state.is_world_process_zero:
            self._record_next_call(given["model"], "forward")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._wrapped.close()  # An evaluation that follows is no training step.

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._finish()

    def _rehearse_and_run(
        self, trainer: Any, compute_loss: Callable[..., Any], args: Args, kwargs: Kwargs
    ) -> Any:
        model = root_of(trainer.model)[0]

        def stop(*_: Any) -> None:
            raise _ForwardEnded

        def forward_pass() -> None:
            # It stops there, since a subclass may go on to count its metrics.
            with model.register_forward_hook(stop), suppress(_ForwardEnded):
                compute_loss(model, *args[1:], **kwargs)

        self._rehearse(
            model, forward_pass, (args[1:], kwargs), trainer, trainer.is_world_process_zero()
        )
        return compute_loss(*args, **kwargs)


class _ForwardEnded(Exception):
    pass


def _running_trainer() -> Any:
    """Return the Trainer that calls the callback, which is not told of it."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    owners = (frame.f_locals.get("self") for frame in frames)
    return next(owner for owner in owners if isinstance(owner, Trainer))
