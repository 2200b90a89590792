"""`Trainer(callbacks=[CatalogCallback("ranker")])`, for Lightning."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from catalog.callbacks.first_step import FirstStepPublisher, logger, overriding
from catalog.tracer._torch import is_anything_compiled
from catalog.tracer.containers import Args, Kwargs

__all__ = ["CatalogCallback"]

# Lightning comes as two packages, and each one's Trainer takes only its own Callback class.
_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_INSTALLED = [name for name in _PACKAGES if find_spec(name.partition(".")[0])] or _PACKAGES[:1]
_Callback: Any = type("Callback", tuple(import_module(name).Callback for name in _INSTALLED), {})


class CatalogCallback(FirstStepPublisher, _Callback):
    """Publishes the graph of the first `training_step`, from rank 0."""

    def on_train_batch_start(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        if self._is_armed:
            return
        if is_anything_compiled():
            rehearsed = partial(self._rehearse_and_run, trainer, pl_module)
            self._around_next_call(pl_module, "training_step", rehearsed)
        elif trainer.is_global_zero:
            self._record_next_call(pl_module, "training_step")

    def _rehearse_and_run(
        self, trainer: Any, model: Any, step: Callable[..., Any], args: Args, kwargs: Kwargs
    ) -> Any:
        takes_batches = any(isinstance(given, Iterator) for given in (*args, *kwargs.values()))
        if takes_batches or not model.automatic_optimization:
            logger.warning(
                "%s was not published: a compiled step that runs its own optimizers or fetches its "
                "own batches cannot be rehearsed. Publish from a run without torch.compile.",
                self._name,
            )
        else:
            # A partial, since a function among the model's attributes would count as a setting.
            with overriding(model, "log", partial(lambda *_, **__: None)):
                run = partial(step, *args, **kwargs)
                self._rehearse(model, run, (args, kwargs), trainer, trainer.is_global_zero)
        return step(*args, **kwargs)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish()
