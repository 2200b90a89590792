"""The public face of a profile document."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal

from catalog.errors import InvalidInput
from catalog.graph.analysis import items
from catalog.graph.analysis.cuts.answers import Balance, StagesAnswer
from catalog.graph.analysis.cuts.places import tensor_bytes
from catalog.graph.analysis.cuts.stages import Costs
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import ViewNode
from catalog.graph.graph import Graph
from catalog.graph.profiles import codec
from catalog.graph.profiles.answers import (
    CostsAnswer,
    Fit,
    MemoryAnswer,
    NodeCost,
    ProfileSummary,
    ViewCosts,
)
from catalog.graph.profiles.document import Optimizer, ProfileDocument
from catalog.graph.profiles.memory import Step
from catalog.graph.profiles.sizes import parse_bytes
from catalog.graph.profiles.totals import TimeTotals, Totals, seconds
from catalog.graph.render.view import view

Measure = Literal["seconds", "backward_seconds", "saved_bytes"]

_LEFT_OUT = (
    "Not counted: kernels' own scratch memory, the allocator's rounding and fragmentation, and on "
    "a GPU the CUDA context."
)
_FOR_THE_CPU = (
    "These figures are for the CPU's kernels. A GPU's may keep less, as its attention does with "
    "dropout."
)


class Profile:
    """A model's memory and time on one kind of device. Made by `catalog.profile` or `from_json`.

    A `batch` or `length` of None is the example's. "sgd" has momentum; without, it is as None.
    """

    def __init__(self, document: ProfileDocument, graph: Graph) -> None:
        self.document = document
        self.graph = graph

    @classmethod
    def from_json(cls, text: str | bytes) -> "Profile":
        """Read and validate a profile. This needs neither the model nor torch."""
        document = codec.decode(text)
        graph = Graph.from_json(bytes(document.graph))
        codec.validate(document, graph.document)
        return cls(document, graph)

    def to_json(self) -> str:
        """Return the profile document, which holds the graph too."""
        return codec.encode(self.document).decode()

    @property
    def device(self) -> str:
        """The kind of device: "cpu", "meta" for a model without weights, or a GPU's name."""
        return self.document.device_name

    def peak_bytes(
        self,
        batch: int | None = None,
        length: int | None = None,
        train: bool = True,
        optimizer: Optimizer | None = "adamw",
    ) -> int:
        """Return the most memory in use during a training step, or without `train`, inference."""
        return Step(self.document, train, optimizer).at(batch, length).peak_bytes

    def max_batch(
        self,
        memory: int | str,
        length: int | None = None,
        train: bool = True,
        optimizer: Optimizer | None = "adamw",
    ) -> int:
        """Return the largest batch whose peak is within `memory`, such as "24GiB", or 0."""
        return Step(self.document, train, optimizer).max_batch(parse_bytes(memory), length)

    def memory(
        self,
        batch: int | None = None,
        length: int | None = None,
        train: bool = True,
        optimizer: Optimizer | None = "adamw",
        *,
        fits: int | str | None = None,
    ) -> MemoryAnswer:
        """Answer `peak_bytes` in full, as HTTP does. With `fits`, answer `max_batch` too."""
        from catalog.settings.sources import ProfileSettings

        step = Step(self.document, train, optimizer)
        usage = step.at(batch, length)
        points = usage.points(self.graph.document, ProfileSettings.load().profile_timeline_points)
        saved = Totals(self.graph.structure, usage.saved()).modules
        fit: Fit | None = None
        if fits is not None:
            limit = parse_bytes(fits)
            largest = step.max_batch(limit, length) if step.scales else None
            fit = {"bytes": limit, "fits": usage.peak_bytes <= limit, "max_batch": largest}
        on_cpu = self.document.device != "cuda"
        return {
            "device": self.device,
            "train": train,
            "optimizer": step.optimizer,
            "batch": usage.size.batch,
            "length": usage.size.length,
            "peak_bytes": usage.peak_bytes,
            "peak": max(points, key=lambda point: point["bytes"]),
            "scaled": usage.size != step.ran,
            "scales": step.scales,
            "holds": step.holds(),
            "measured_bytes": step.figures.measured_bytes if usage.size == step.ran else None,
            "fit": fit,
            "timeline": points,
            "modules": [
                {"path": m.path, "type": m.type, "is_layer": m.is_layer, "saved_bytes": int(count)}
                for m in self.graph.modules
                if (count := saved.get(m.path))
            ],
            "notes": [*self.document.notes, *[_FOR_THE_CPU] * on_cpu, _LEFT_OUT],
        }

    def seconds(self, module: str = "", *, backward: bool = False) -> float:
        """Return a module's forward or backward time, descendants included. "" is the model."""
        path = self.graph.structure.module(module).path
        return self._times(backward).of_module(path)["median"]

    def saved_bytes(
        self, module: str = "", batch: int | None = None, length: int | None = None
    ) -> int:
        """Return the bytes that a module's ops make and that are kept for the backward pass."""
        path = self.graph.structure.module(module).path
        saved = self._saved if batch is None and length is None else None
        if saved is None:
            usage = Step(self.document, True, None).at(batch, length)
            saved = Totals(self.graph.structure, usage.saved())
        return int(saved.modules[path])

    def summary(self) -> ProfileSummary:
        """Return the totals at the example's size."""
        document, example = self.document, self.document.example

        def peak(train: bool) -> int | None:
            try:
                return self.peak_bytes(example.batch, example.length, train)
            except InvalidInput:
                return None

        return {
            "device": self.device,
            "device_type": document.device,
            "torch_version": document.torch_version,
            "threads": document.threads,
            "autocast": document.autocast,
            "batch": example.batch,
            "length": example.length,
            "inference_bytes": peak(False),
            "training_bytes": peak(True),
            "saved_bytes": int(self._saved.modules[""]) if self._saved else None,
            "forward_seconds": self.seconds() if document.forward else None,
            "backward_seconds": self.seconds(backward=True) if document.backward else None,
        }

    def costs(self) -> CostsAnswer:
        """Return the times, with their spread, and the saved bytes of each module and op."""
        document, saved = self.document, self._saved
        forward, backward = self._forward, self._backward
        ran = {path for scope in self.graph.structure.scopes for path in scope}
        return {
            "summary": self.summary(),
            "unwatched_forward": seconds(document.forward.unwatched) if document.forward else None,
            "unwatched_backward": seconds(document.backward.unwatched)
            if document.backward
            else None,
            "modules": [
                {
                    "path": module.path,
                    "type": module.type,
                    "is_layer": module.is_layer,
                    "forward": forward.of_module(module.path) if forward else None,
                    "backward": backward.of_module(module.path) if backward else None,
                    "saved_bytes": int(saved.modules[module.path]) if saved else None,
                }
                for module in self.graph.modules
                if module.path in ran
            ],
            "ops": [
                {
                    "index": index,
                    "name": op.name,
                    "module": op.module,
                    "forward": forward.of_op(index) if forward else None,
                    "backward": backward.of_op(index) if backward else None,
                    "saved_bytes": int(saved.ops[index]) if saved else None,
                }
                for index, op in enumerate(self.graph.ops)
            ],
            "notes": list(document.notes),
        }

    def node_cost(self, node: ViewNode) -> NodeCost:
        """Return the figures of a view's node, which for a module are those that `costs` gives."""
        ops = [op for first, last in node["spans"] for op in range(first, last + 1)]
        modules = {node["path"]} if node["kind"] == "module" else set(node["members"])

        def time(totals: TimeTotals | None) -> float | None:
            return round(totals.median.of_part(ops, modules), 9) if totals else None

        return {
            "forward_seconds": time(self._forward),
            "backward_seconds": time(self._backward),
            "saved_bytes": round(self._saved.of_part(ops, modules)) if self._saved else None,
        }

    def costliest(self, by: Measure = "seconds", limit: int | None = None) -> dict[str, Any]:
        """Rank the layers as `Graph.costliest` does. Each item has the figure under its name."""
        figures: dict[str, Callable[[str], float]] = {
            "seconds": self.seconds,
            "backward_seconds": partial(self.seconds, backward=True),
            "saved_bytes": self.saved_bytes,
        }
        if by not in figures or (limit is not None and limit < 1):
            raise InvalidInput(f"Rank by {', '.join(figures)}, with a limit of at least 1.")
        layers = [(figures[by](m.path), m) for m in self.graph.modules if m.is_layer]
        ranked = sorted((pair for pair in layers if pair[0]), key=lambda pair: -pair[0])
        return {
            "items": [
                {**items.module_item(self.graph.structure, module), by: value}
                for value, module in ranked[:limit]
            ],
            **items.listing(self.graph.document),
        }

    def stages(self, count: int, by: Balance = "seconds") -> StagesAnswer:
        """Return `graph.stages`, which with a profile can balance "memory" and "seconds" too."""
        return self.graph.stages(count, by, self)

    def stage_costs(self, structure: GraphIndex, by: Balance) -> Costs:
        """Price a stage: its forward and backward time, or what it holds to train with AdamW."""
        if not self.has_ops_of(structure):
            raise InvalidInput("This profile is of another graph. Use `profile.stages`.")
        if by != "memory":
            passes = [self._times(False), *filter(None, [self._backward])]
            per_pass = (times.median.spread_over_ops() for times in passes)
            return Costs([sum(parts) for parts in zip(*per_pass, strict=True)], {})
        # A trained weight has a gradient and two averages beside it.
        weights = {
            tensor.name: (tensor_bytes(tensor) or 0) * (4 if tensor.trainable else 1)
            for tensor in structure.document.tensors
            if tensor.role in ("parameter", "buffer")
        }
        saved = self._saved.spread_over_ops() if self._saved else [0] * len(self.graph.ops)
        return Costs(saved, weights)

    def has_ops_of(self, structure: GraphIndex) -> bool:
        """Say whether the ops of another graph are this profile's, one for one."""
        theirs = structure.document.ops
        return [(o.module, o.name) for o in theirs] == [(o.module, o.name) for o in self.graph.ops]

    def __repr__(self) -> str:
        return f"<Profile of {self.graph.modules[0].type} on {self.device}>"

    def _times(self, backward: bool) -> TimeTotals:
        found = self._backward if backward else self._forward
        if found is not None:
            return found
        if self._forward is not None:
            why = self.document.training.reason or " ".join(self.document.notes).rstrip(".")
            raise InvalidInput(f"This profile has no backward times: {why}.")
        if self.document.device == "meta":
            raise InvalidInput("This profile has no times, since its model had no weights.")
        raise InvalidInput("This profile has no times. Make it again, with timing.")

    @cached_property
    def _forward(self) -> TimeTotals | None:
        timing = self.document.forward
        return TimeTotals.of(self.graph.structure, timing) if timing else None

    @cached_property
    def _backward(self) -> TimeTotals | None:
        timing = self.document.backward
        return TimeTotals.of(self.graph.structure, timing) if timing else None

    @cached_property
    def _saved(self) -> Totals | None:
        """At the example's size. None where no training step is known for that."""
        example = self.document.example
        try:
            usage = Step(self.document, True, None).at(example.batch, example.length)
        except InvalidInput:
            return None
        return Totals(self.graph.structure, usage.saved())


def costs_of_view(
    graph: Graph, profile_json: bytes, opened: list[str], reveal: str | None, grad: bool
) -> ViewCosts:
    profile = Profile.from_json(profile_json)
    if not profile.has_ops_of(graph.structure):
        return {"nodes": {}}
    nodes = view(graph, opened, reveal, grad)["nodes"]
    return {"nodes": {node["id"]: profile.node_cost(node) for node in nodes if node["spans"]}}
