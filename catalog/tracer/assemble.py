"""Turns a finished session into a graph: orders, numbers and names all that it noted."""

import math
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import torch

from catalog.graph import document as doc
from catalog.graph.format.validation import validate
from catalog.graph.graph import Graph
from catalog.tracer import blind_spots
from catalog.tracer.environment import traced_with
from catalog.tracer.log import Call, Leak, Step, Value
from catalog.tracer.ordering import ordered_calls, ordered_steps
from catalog.tracer.session import Session
from catalog.tracer.snapshot import is_fully_sharded
from catalog.tracer.tree import Tree


class _Place(NamedTuple):
    """Where a call's ops are listed."""

    module: doc.Module
    number: int
    route: str


def assemble(session: Session) -> Graph:
    with torch._C.DisableTorchFunction():
        return _Assembly(session).graph()


class _Assembly:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tree = Tree(session.model, session.snapshot.held)
        self._steps = ordered_steps(session.lanes)
        self._calls = ordered_calls(session.lanes)
        self._places = self._place_calls()
        self._tensors: dict[Value, doc.Tensor] = {}
        self._taken = {name for name, _, _ in self._tree.weights.values()}
        self._next_number = 0
        # Tensors that modules hold as plain attributes are constants, and never inputs.
        self._attributes = {
            entry[1]
            for held in (session.snapshot.held.values() if self._has_strangers() else ())
            for attribute in held.attributes.values()
            if (entry := session.values.external.get(id(attribute)))
        }

    def graph(self) -> Graph:
        session = self._session
        self._name_weights()
        for value, label in (session.inputs or {}).items():
            if value not in self._tensors:
                self._name(value, "input").label = label
        outputs = [result.value for result in session.results]
        sources = [source for result in session.results for source in result.sources]
        self._complete_steps(outputs + sources)
        ops = [self._op(step) for step in self._steps]
        self._add_totals(ops)
        for value in outputs:
            tensor = self._tensors.get(value) or self._name(value)
            if tensor.role == "activation":
                tensor.role = "output"
        output_reads = self._sorted_names(set(sources))
        backward = self._backward()
        document = doc.Document(
            format=doc.FORMAT,
            version=doc.VERSION,
            mode="train" if session.model.training else "eval",
            modules=list(self._tree.entries.values()),
            tensors=list(self._tensors.values()),
            ops=ops,
            outputs=list(dict.fromkeys(self._names(outputs))),
            output_reads=output_reads,
            blind_spots=self._blind_spots(),
            backward=backward,
        )
        validate(document)
        kept = {t.name: value.kept for value, t in self._tensors.items() if value.kept is not None}
        graph = Graph(document, kept)
        graph.traced_with = traced_with(session, self._tree)
        return graph

    def _has_strangers(self) -> bool:
        return self._session.inputs is None or self._session.wrappers.ran_elsewhere

    def _place_calls(self) -> dict[Call, _Place]:
        tree = self._tree
        places = {self._session.outermost: _Place(tree.by_name[""], 0, "")}
        callers = set()
        for call in self._calls:
            assert call.parent is not None
            caller = places[call.parent]
            module = tree.entries.get(id(call.module))
            if module is None:  # It lost its name during the run, so it counts as ops.
                places[call] = caller
                continue
            places[call] = _Place(module, module.calls, tree.route(module, caller.route))
            module.calls += 1
            if module is not caller.module:
                callers.add(caller.module.path)
        for module in tree.entries.values():
            module.is_layer = module.calls > 0 and module.path not in callers
            module.inlined = module.inlined and not module.calls
        return places

    def _name_weights(self) -> None:
        values = self._session.values
        for key, (name, tensor, is_parameter) in self._tree.weights.items():
            met = values.external.get(key)
            value = met[1] if met else values.current(tensor)
            if value in self._tensors:  # Two weights over the same memory.
                value = values.meet(tensor)
            value.step = None  # One that was made during the run is a weight all the same.
            self._tensors[value] = doc.Tensor(
                name,
                list(value.shape),
                _dtype_name(value.dtype),
                "parameter" if is_parameter else "buffer",
                trainable=is_parameter and tensor.requires_grad,
            )

    def _complete_steps(self, results: list[Value]) -> None:
        """List every value that another step took among its maker's outputs."""
        live = {value for call in self._calls for value in call.returned}
        live.update(results)
        taken = set(results)
        for step in reversed(self._steps):
            reads = step.reads = {value for value in step.reads if value.step is not step}
            if not step.only_views or not live.isdisjoint(step.outputs):
                live |= reads
            elif self._in_layer(step.call):
                # A view that nothing reads, such as the target of an overwrite, uses no values.
                reads = step.reads = {v for v in reads if v.step and v.step.call is step.call}
            taken |= reads
            taken.update(step.inputs)
        listed = {value for step in self._steps for value in step.outputs}
        for value in sorted(taken - listed, key=_stable_order):
            if value.step is not None:
                value.step.outputs.append(value)

    def _op(self, step: Step) -> doc.Op:
        module, number, route = self._places[step.call]
        inputs = self._names(step.inputs)
        reads = None if step.reads == set(step.inputs) else self._sorted_names(step.reads)
        outputs, output_bytes = [], 0
        for value in step.outputs:
            if value.step is step:
                tensor = self._name(value, "activation")
                outputs.append(tensor.name)
                # A view takes no memory, and a written value counts as new.
                if (value.memory.origin.step is step or step.written) and None not in tensor.shape:
                    output_bytes += math.prod(value.shape) * value.dtype.itemsize  # type: ignore[arg-type]
        return doc.Op(
            step.name,
            module.path,
            number,
            inputs,
            outputs,
            reads,
            step.arguments,
            step.aten,
            step.flops,
            output_bytes,
            step.source,
            None if route == module.path else route,
        )

    def _add_totals(self, ops: list[doc.Op]) -> None:
        totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
        for op in ops:
            total = totals[op.via or op.module]
            total[0] += op.flops or 0
            total[1] += op.flops is None
            total[2] += op.output_bytes
        for name, (flops, uncounted, output_bytes) in totals.items():
            for module in self._tree.holders(name):
                module.flops += flops
                module.uncounted_ops += uncounted
                module.output_bytes += output_bytes

    def _names(self, values: list[Value]) -> list[str]:
        tensors = self._tensors
        return [(tensors.get(value) or self._name(value)).name for value in values]

    def _sorted_names(self, values: set[Value]) -> list[str]:
        if not self._tensors.keys() >= values:
            self._names(sorted(values - self._tensors.keys(), key=_stable_order))
        return sorted(self._names(list(values)), key=lambda name: (len(name), name))

    def _name(self, value: Value, role: doc.Role | None = None) -> doc.Tensor:
        while (name := f"t{self._next_number}") in self._taken:
            self._next_number += 1
        self._next_number += 1
        if role is None:
            is_input = self._session.inputs is None and value not in self._attributes
            role = "activation" if value.step else "input" if is_input else "constant"
        tensor = doc.Tensor(name, list(value.shape), _dtype_name(value.dtype), role)
        self._tensors[value] = tensor
        return tensor

    def _in_layer(self, call: Call) -> bool:
        return self._places[call].module.is_layer and call.parent is not None

    def _backward(self) -> doc.Backward | None:
        session = self._session
        if session.gradients is None:
            return None

        def name_of(leaf: torch.Tensor | Value) -> str:
            if isinstance(leaf, Value):
                return self._names([leaf])[0]
            if weight := self._tree.weights.get(id(leaf)):
                return weight[0]
            met = session.values.external.get(id(leaf))
            value = met[1] if met else session.values.current(leaf)
            return self._names([value])[0]

        ends = session.losses or session.results
        index_of = {step: index for index, step in enumerate(self._steps)}
        nodes = session.gradients.read([end.root for end in ends if end.root], index_of, name_of)
        reached = {name for node in nodes for name in node.leaves}
        reached.update(self._names([end.value for end in ends]))
        missed = [t.name for t in self._tensors.values() if t.trainable and t.name not in reached]
        functions = session.gradients.functions
        hidden = self._inside_functions(functions) | self._shards() if missed else set()
        return doc.Backward(
            nodes,
            unreached=[name for name in missed if name not in hidden],
            hidden=[name for name in missed if name in hidden],
        )

    def _inside_functions(self, functions: set[Step]) -> set[str]:
        """Return the tensors read inside the custom functions that gradients reach."""
        inside = set(functions)
        read: set[Value] = set()
        for step in reversed(self._steps):
            if step in inside:
                read |= step.reads
                inside.update(v.step for v in step.reads if v.step and v.step.in_function)
        return set(self._sorted_names(read))

    def _shards(self) -> set[str]:
        """Return the parameters whose gradients FSDP hands over outside autograd's graph."""
        return {
            weight[0]
            for held in self._session.snapshot.held.values()
            if is_fully_sharded(held.module)
            for parameter in held.module.parameters()
            if (weight := self._tree.weights.get(id(parameter)))
        }

    def _blind_spots(self) -> list[doc.BlindSpot]:
        session = self._session
        spots = {
            (module.path, "", "unseen_call", "joined the model without being registered")
            for key, module in self._tree.entries.items()
            if key not in session.wrappers.modules and not module.inlined
        }
        if session.leaks or session.wrappers.ran_elsewhere:
            by_role = defaultdict(set)
            for value, tensor in self._tensors.items():
                by_role[tensor.role].add(value)
            leaks = session.leaks + self._made_elsewhere(by_role["constant"])
            for leak in blind_spots.that_matter(
                leaks, self._steps, self._in_layer, by_role["input"], by_role["parameter"]
            ):
                kind = "escape" if leak.kind == "pointer" else leak.kind
                path = self._places[leak.call].module.path
                spots.add((path, leak.source or "", kind, leak.detail))
        return [
            doc.BlindSpot(kind, module, source or None, detail)  # type: ignore[arg-type]
            for module, source, kind, detail in sorted(spots)
        ]

    def _made_elsewhere(self, constants: set[Value]) -> list[Leak]:
        """Report tensors from nowhere, if a thread that was not followed ran part of the model."""
        if not self._session.wrappers.ran_elsewhere:
            return []
        strangers = constants - self._attributes
        detail = "reads the work of a thread that was started before the trace"
        return [
            Leak("unseen_call", step.call, step.source, detail)
            for step in self._steps
            if not strangers.isdisjoint(step.reads)
        ]


def _stable_order(value: Value) -> int:
    return value.serial


@cache
def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
