"""Numbers the calls of each module, and finds the name through which each was reached."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from torch import nn

from catalog.graph import document as doc
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.plain_values import plain
from catalog.tracer.records import CallRecord


class Place(NamedTuple):
    """Where a call's ops are listed."""

    module: doc.Module
    number: int
    # The name of its module whose containers its ops count in.
    route: str


class CallTree:
    def __init__(self, outermost: CallRecord, calls: list[CallRecord], tree: ModuleTree) -> None:
        self._tree = tree
        self.places = places = {outermost: Place(tree.by_name[""], 0, "")}
        # Each listed call, with the position of the listed call that made it.
        self._listed: list[tuple[CallRecord, int | None]] = []
        positions: dict[CallRecord, int | None] = {outermost: None}
        # The calls of modules that were taken out of the model during the run.
        self.nameless: list[CallRecord] = []
        callers = set()
        for call in calls:
            assert call.parent is not None
            caller = places[call.parent]
            module = tree.entries.get(id(call.module))
            if module is None:
                self.nameless.append(call)
                places[call], positions[call] = caller, positions[call.parent]
                continue
            route = _names_under(module, caller.route)[0] if module.aliases else module.path
            places[call] = Place(module, module.calls, route)
            positions[call] = len(self._listed)
            self._listed.append((call, positions[call.parent]))
            module.calls += 1
            if module is not caller.module:
                callers.add(caller.module.path)
        for module in tree.entries.values():
            module.is_layer = module.calls > 0 and module.path not in callers
            module.inlined = module.inlined and not module.calls

    def in_layer(self, call: CallRecord) -> bool:
        return self.places[call].module.is_layer and call.parent is not None

    def records(self, tensors: TensorTable) -> list[doc.Call]:
        """Return the document's calls. A tensor that no op took or made is left out of them."""
        known = tensors.by_value
        records = []
        for (call, parent), path in zip(self._listed, self._paths(), strict=True):
            module, number, _ = self.places[call]
            record = doc.Call(module.path, number, parent, None if path == module.path else path)
            names = _forward_parameters(call.module)
            for key, label, value in call.inputs:
                if tensor := known.get(value):
                    name = parameter_name(names, key)
                    record.inputs[f"{name}.{label}" if label else name] = tensor.name
            for label, value in call.outputs:
                if tensor := known.get(value):
                    record.outputs[label or "0"] = tensor.name
            for key, argument in (call.arguments or {}).items():
                record.arguments[parameter_name(names, key)] = plain(argument)
            records.append(record)
        return records

    def _paths(self) -> list[str]:
        """Return the name through which each call reached its module.

        That is the nearest one below the caller's. Where a sequence lists a module several times
        and ran through them all, each call has the name of its turn.
        """
        siblings: dict[tuple[int | None, str], list[int]] = defaultdict(list)
        for position, (call, parent) in enumerate(self._listed):
            if (module := self.places[call].module).aliases:
                siblings[parent, module.path].append(position)
        paths = [self.places[call].module.path for call, _ in self._listed]
        # A caller comes before its calls, so its own name is settled first.
        for (parent, path), positions in siblings.items():
            names = _names_under(self._tree.by_name[path], "" if parent is None else paths[parent])
            nearest = min(name.count(".") for name in names)
            names = [name for name in names if name.count(".") == nearest]
            if len(positions) % len(names) or not self._tree.in_sequence.issuperset(names):
                names = names[:1]
            for turn, position in enumerate(positions):
                paths[position] = names[turn % len(names)]
        return paths


def _names_under(module: doc.Module, caller: str) -> list[str]:
    names = [module.path, *module.aliases]
    return [name for name in names if name.startswith(f"{caller}.")] or (
        names[:1] if caller else names
    )


def parameter_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """Return the names of a function's positional parameters, where it tells them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(
        p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    )


def parameter_name(names: tuple[str, ...], key: int | str) -> str:
    """Name an argument that was given by position or by keyword."""
    if isinstance(key, str):
        return key
    return names[key] if key < len(names) else f"args.{key}"


def _forward_parameters(module: nn.Module) -> tuple[str, ...]:
    own = vars(module).get("forward")
    return parameter_names(own) if own else _class_parameters(type(module))  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _class_parameters(kind: Any) -> tuple[str, ...]:
    forward = getattr(kind, "forward", None)
    return parameter_names(kind.__call__ if forward in (None, nn.Module.forward) else forward)[1:]
