"""`Trainer(callbacks=[CatalogCallback("ranker")])`, for transformers."""

from typing import Any

from transformers import TrainerCallback

from catalog.callbacks.first_step import FirstStepPublisher, logger

__all__ = ["CatalogCallback"]


class CatalogCallback(FirstStepPublisher, TrainerCallback):
    """Publishes the graph of the first step's forward pass, on rank 0 alone."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.n_gpu > 1:
            logger.warning("Nothing is published under DataParallel. Launch with torchrun.")

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # DataParallel's replicas would each copy the wrapper, and so call the first GPU's model.
        if state.is_world_process_zero and args.n_gpu <= 1:
            self._record_next_call(given["model"], "forward")

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._finish()
