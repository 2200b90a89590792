"""`Trainer(callbacks=[CatalogCallback("ranker")])`, for Lightning."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from catalog.callbacks.first_step import FirstStepPublisher

__all__ = ["CatalogCallback"]

# Lightning comes as two packages, and each one's Trainer takes only its own Callback class.
_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_INSTALLED = [name for name in _PACKAGES if find_spec(name.partition(".")[0])] or _PACKAGES[:1]
_Callback: Any = type("Callback", tuple(import_module(name).Callback for name in _INSTALLED), {})


class CatalogCallback(FirstStepPublisher, _Callback):
    """Publishes the graph of the first `training_step`, on rank 0 alone."""

    def on_train_batch_start(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.is_global_zero:
            self._record_next_call(pl_module, "training_step")

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish()
