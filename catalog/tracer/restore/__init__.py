"""Puts all that a model and its inputs hold back as it was before a trace.

Two things stay. A module that the run initialised keeps what it gained. And a plain attribute that
the run set stays set, unless other state of the model went back, which it might then contradict.
"""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from catalog.tracer._torch import MODULE_ATTRIBUTES, DisableTorchFunction
from catalog.tracer.containers import SCALARS
from catalog.tracer.restore import objects
from catalog.tracer.restore.modules import ModuleState, is_fully_sharded
from catalog.tracer.restore.tensors import TensorSnapshot

# The module and attribute through which an object was reached. None for an input.
_Owner = tuple[ModuleState, str] | None
_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.Sequential, nn.ParameterList, nn.ParameterDict)


class Snapshot:
    def __init__(
        self, modules: Iterable[ModuleState], inputs: Any, outside: Iterable[Any] = ()
    ) -> None:
        self.tensors = TensorSnapshot()
        self._modules = {id(state.module): state for state in modules}
        self._objects: list[tuple[_Owner, objects.Saved]] = []
        self._model_tensors: list[Tensor] = []
        # Keeps them alive too, since Python reuses ids.
        self._seen = {id(item): item for item in outside}
        with DisableTorchFunction():
            for state in list(self._modules.values()):
                self._save_module(state)
            self._save(inputs, None)
            self.tensors.save_autograd(self._model_tensors)

    def restore(self) -> None:
        states = self._modules.values()
        for state in states:
            state.find_changes()
            if is_fully_sharded(state.module):
                # It tracks which parameters are in place, so it must put them back itself.
                state.module.reshard()  # type: ignore[operator]
        with DisableTorchFunction():
            wrote = self.tensors.any_changed(self._model_tensors)
        self.tensors.restore()
        replaced = [state for state in states if state.restore_weights()]
        owners = []
        for owner, saved in self._objects:
            if not (owner and owner[0].was_initialised()) and saved.restore() and owner:
                owner[0].changed.add(owner[1])
                owners.append(owner[0].module)
        if wrote or replaced:
            self.restore_attributes()
        elif owners:
            self.restore_attributes({id(below) for owner in owners for below in owner.modules()})

    def restore_attributes(self, only: set[int] | None = None) -> None:
        """Put back the plain attributes of every module, or of those with the given ids."""
        initialised = {id(s.module) for s in self._modules.values() if s.was_initialised()}
        for state in self._modules.values():
            if (only is None or id(state.module) in only) and id(state.module) not in initialised:
                # A flag such as `built` describes the layers that a list below it has gained.
                holds_new = initialised and any(
                    id(child) in initialised and isinstance(child, _CONTAINERS)
                    for child in state.module.children()
                )
                if not holds_new:
                    state.restore_attributes()

    def _save_module(self, state: ModuleState) -> None:
        self._model_tensors += state.weights
        attributes = state.attributes
        for name in attributes.keys() - MODULE_ATTRIBUTES:
            value = attributes[name]
            if type(value) not in SCALARS and not _is_tuple_of_scalars(value):
                self._save(value, (state, name))

    def _save(self, root: Any, owner: _Owner) -> None:
        pending = [root]
        while pending:
            value = pending.pop()
            if id(value) in self._seen or id(value) in self._modules:
                continue
            self._seen[id(value)] = value
            if isinstance(value, Tensor):
                if owner:
                    self._model_tensors.append(value)
                else:
                    self.tensors.save_autograd([value])
            elif isinstance(value, nn.Module):
                state = self._modules[id(value)] = ModuleState(value)
                self._save_module(state)
                pending += value.children()
            else:
                for saved in objects.save(value):
                    self._objects.append((owner, saved))
                    pending += [part for part in saved.parts if type(part) not in SCALARS]


def _is_tuple_of_scalars(value: Any) -> bool:
    return type(value) is tuple and SCALARS.issuperset(map(type, value))
