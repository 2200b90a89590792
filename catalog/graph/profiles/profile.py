"""The public face of a profile document."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import dropwhile
from typing import Any, Literal, NamedTuple

import msgspec

from catalog.errors import InvalidInput, NotFound
from catalog.graph.analysis import items
from catalog.graph.analysis.cuts import tensor_bytes
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.stages import Balance, Costs, StagesAnswer
from catalog.graph.answers import ViewNode
from catalog.graph.graph import Graph
from catalog.graph.profiles import codec
from catalog.graph.profiles.answers import (
    Advice,
    CostsAnswer,
    Fit,
    MemoryAnswer,
    NodeCost,
    ProfileSummary,
    Seconds,
    ViewCosts,
)
from catalog.graph.profiles.document import (
    Allocation,
    Optimizer,
    ProfileDocument,
    Quartiles,
    Size,
    Time,
    Timing,
)
from catalog.graph.profiles.memory import NotMeasured, Step, Timeline, parse_bytes, reserve_bytes
from catalog.graph.render.view import view

Measure = Literal["seconds", "backward_seconds", "saved_bytes"]

_DEVICES = {"cpu": "the CPU, whose kernels differ from a GPU's", "meta": "a CUDA GPU"}
_OPTIMIZERS: dict[Optimizer | None, str] = {
    "adamw": "torch's AdamW, with state in the weights' dtype",
    "adamw_fused": "torch's AdamW with fused=True",
    "adamw_8bit": "AdamW with 8-bit state",
    "sgd": "SGD with momentum",
    None: "none, or SGD without momentum",
}
_MORE_GPUS = (2, 4, 8, 16, 32, 64, 128, 256)


class Totals:
    """One figure's sums. A module's includes its descendants'."""

    def __init__(
        self, structure: GraphIndex, entries: Iterable[tuple[Allocation | Time, float]]
    ) -> None:
        modules = structure.document.modules
        self._structure = structure
        self.ops: list[float] = [0] * len(structure.document.ops)
        self.modules: dict[str, float] = defaultdict(int)
        # What belongs to a module and to none of its ops, such as the time of its Python code.
        self._loose: dict[str, float] = defaultdict(int)
        for entry, amount in entries:
            if entry.op is None:
                scope = structure.scope(modules[entry.module].path)
                self._loose[scope[-1]] += amount
            else:
                scope = structure.scopes[entry.op]
                self.ops[entry.op] += amount
            for path in scope:
                self.modules[path] += amount

    def of_part(self, ops: Iterable[int], modules: Container[str]) -> float:
        """Return the figure of some ops, with their share of what is loose in and under `modules`.

        For all of a module's ops that is the module's own figure, and its calls' figures add up
        to that.
        """
        total = 0.0
        for op in ops:
            inside = dropwhile(lambda path: path not in modules, self._structure.scopes[op])
            total += self.ops[op] + sum(self._loose_per_op[path] for path in inside)
        return total

    @cached_property
    def _loose_per_op(self) -> dict[str, float]:
        counts = Counter(path for scope in self._structure.scopes for path in scope)
        return {path: self._loose.get(path, 0) / count for path, count in counts.items()}

    def spread_over_ops(self) -> list[float]:
        """Return each op's figure, with an even share of what its modules have besides."""
        return [self.of_part([op], {""}) for op in range(len(self.ops))]


class TimeTotals(NamedTuple):
    low: Totals
    median: Totals
    high: Totals

    @classmethod
    def of(cls, structure: GraphIndex, timing: Timing) -> "TimeTotals":
        return cls(
            *(Totals(structure, ((t, t.seconds[at]) for t in timing.times)) for at in range(3))
        )

    def of_module(self, path: str) -> Seconds:
        return seconds((self.low.modules[path], self.median.modules[path], self.high.modules[path]))

    def of_op(self, index: int) -> Seconds:
        return seconds((self.low.ops[index], self.median.ops[index], self.high.ops[index]))


def seconds(quartiles: Quartiles) -> Seconds:
    low, median, high = (round(value, 9) for value in quartiles)
    return {"median": median, "low": low, "high": high}


class Profile:
    """A model's memory and time on one kind of device. Made by `catalog.profile` or `from_json`.

    A `batch` or `length` of None is the example's. "sgd" has momentum; without, it is as None.
    """

    def __init__(self, document: ProfileDocument, graph: Graph) -> None:
        self.document = document
        self.graph = graph
        # The text of an older version, which is written back as it was.
        self._old_text: str | None = None

    @classmethod
    def from_json(cls, text: str | bytes) -> "Profile":
        """Read and validate a profile. This needs neither the model nor torch."""
        stored = codec.decode(text)
        graph = Graph.from_json(bytes(stored.graph))
        profile = cls(codec.read(stored, graph.document), graph)
        if stored is not profile.document:
            profile._old_text = codec.as_text(text)
        return profile

    def to_json(self) -> str:
        """Return the profile document, which holds the graph too."""
        return self._old_text or msgspec.json.encode(self.document, order="deterministic").decode()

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
        *,
        gpus: int | None = None,
    ) -> int:
        """Return the most memory in use during a training step, or without `train`, inference.

        With `gpus`, the batch and the peak are those of each GPU under `fully_shard`.
        """
        return self._step(train, optimizer, gpus).at(batch, length).peak_bytes

    def max_batch(
        self,
        memory: int | str,
        length: int | None = None,
        train: bool = True,
        optimizer: Optimizer | None = "adamw",
        *,
        gpus: int | None = None,
    ) -> int:
        """Return the largest batch that is known to fit in `memory`, such as "24GiB", or 0."""
        limit = parse_bytes(memory)
        room = limit - self.reserve_bytes(limit)
        return self._step(train, optimizer, gpus).max_batch(room, length)

    def reserve_bytes(self, limit: int) -> int:
        """Return what is left free of a GPU's memory, for the CUDA context and fragmentation."""
        return reserve_bytes(self.document.device, limit)

    def memory(
        self,
        batch: int | None = None,
        length: int | None = None,
        train: bool = True,
        optimizer: Optimizer | None = "adamw",
        *,
        fits: int | str | None = None,
        gpus: int | None = None,
    ) -> MemoryAnswer:
        """Answer `peak_bytes` in full, as HTTP does. With `fits`, answer `max_batch` too."""
        from catalog.settings.sources import ProfileSettings

        step = self._step(train, optimizer, gpus)
        timeline = step.at(batch, length)
        points = timeline.points(
            self.graph.document, ProfileSettings.load().profile_timeline_points
        )
        saved = Totals(self.graph.structure, timeline.saved()).modules
        fit: Fit | None = None
        reserve, advice, notes = 0, [], list(self.document.notes)
        if fits is not None:
            limit = parse_bytes(fits)
            reserve = self.reserve_bytes(limit)
            fit = {
                "bytes": limit,
                "fits": timeline.peak_bytes + reserve <= limit,
                "max_batch": None,
            }
            with suppress(NotMeasured):
                fit["max_batch"] = step.max_batch(limit - reserve, length)
            if fit["max_batch"] and not step.knows(fit["max_batch"] + 1, length):
                notes.append(
                    f"Batches over {fit['max_batch']:,} were not measured, and may fit too."
                )
            if not fit["fits"]:
                advice = self._advice(step, timeline, limit - reserve)
        is_own_size = timeline.size == step.ran
        return {
            "device": self.device,
            "train": train,
            "optimizer": step.optimizer,
            "gpus": step.gpus,
            "batch": timeline.size.batch,
            "length": timeline.size.length,
            "peak_bytes": timeline.peak_bytes,
            "peak": max(points, key=lambda point: point["bytes"]),
            "basis": timeline.basis,
            "scaled": not is_own_size,
            "scales": step.scales,
            "measured_sizes": [{"batch": s.batch, "length": s.length} for s in step.figures.rungs],
            "holds": step.holds(),
            "measured_bytes": step.figures.measured_bytes if is_own_size and not gpus else None,
            "assumptions": self._assumptions(step),
            "fit": fit,
            "reserve_bytes": reserve,
            "advice": advice,
            "timeline": points,
            "modules": [
                {"path": m.path, "type": m.type, "is_layer": m.is_layer, "saved_bytes": int(count)}
                for m in self.graph.modules
                if (count := saved.get(m.path))
            ],
            "notes": notes,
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
        at_example = self._saved if batch is None and length is None else None
        return int((at_example or self._saved_at(batch, length)).modules[path])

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

    def stages(
        self,
        count: int,
        by: Balance = "seconds",
        *,
        batch: int | None = None,
        length: int | None = None,
    ) -> StagesAnswer:
        """Return `graph.stages`, which with a profile can balance "memory" and "seconds" too."""
        return self.graph.stages(count, by, self, batch=batch, length=length)

    def stage_costs(
        self, structure: GraphIndex, by: Balance, batch: int | None, length: int | None
    ) -> Costs:
        """Price a stage: its forward and backward time, or what it holds to train with AdamW."""
        if not self.has_ops_of(structure):
            raise InvalidInput("This profile is of another graph. Use `profile.stages`.")
        example = self.document.example
        if by != "memory":
            if Size(batch or example.batch, length or example.length) != example:
                raise InvalidInput(
                    f"Times were measured only at {example}. Balance by memory, or profile the "
                    "model with inputs of the size that you want."
                )
            passes = [self._times(False), *filter(None, [self._backward])]
            per_pass = (times.median.spread_over_ops() for times in passes)
            total = [sum(parts) for parts in zip(*per_pass, strict=True)]
            return Costs(total, {}, example.batch, example.length)
        # A trained weight has a gradient and two averages beside it.
        weights = {
            tensor.name: (tensor_bytes(tensor) or 0) * (4 if tensor.trainable else 1)
            for tensor in structure.document.tensors
            if tensor.role in ("parameter", "buffer")
        }
        if not self.document.training.spans:
            note = f"Only weights count, as no training step ran: {self.document.training.reason}."
            return Costs([0] * len(self.graph.ops), weights, note=note)
        timeline = self._step(True, None, 1).at(batch or example.batch, length or example.length)
        is_bound = timeline.basis == "upper_bound"
        return Costs(
            Totals(structure, timeline.saved()).spread_over_ops(),
            weights,
            timeline.size.batch,
            timeline.size.length,
            "This size was not measured, so each cost is an upper bound." if is_bound else None,
        )

    def has_ops_of(self, structure: GraphIndex) -> bool:
        """Say whether the ops of another graph are this profile's, one for one."""
        theirs = structure.document.ops
        return [(o.module, o.name) for o in theirs] == [(o.module, o.name) for o in self.graph.ops]

    def __repr__(self) -> str:
        return f"<Profile of {self.graph.modules[0].type} on {self.device}>"

    def _step(self, train: bool, optimizer: Optimizer | None, gpus: int | None = None) -> Step:
        return Step(self.document, self.graph.structure, train, optimizer, gpus)

    def _assumptions(self, step: Step) -> dict[str, str]:
        found = {"device": _DEVICES.get(self.device, self.device), **step.figures.assumptions}
        if self.document.autocast:
            found["autocast"] = self.document.autocast
        if step.train:
            found["optimizer"] = _OPTIMIZERS[step.optimizer]
        if step.gpus > 1:
            found["sharding"] = f"fully_shard by block over {step.gpus} GPUs, each with this batch"
        return found

    def _advice(self, step: Step, timeline: Timeline, room: int) -> list[Advice]:
        """Try each thriftier optimizer, and the fewest GPUs that would do."""
        batch, length = timeline.size.batch, timeline.size.length
        found: list[Advice] = []
        thriftier: dict[Optimizer | None, list[Optimizer]] = {
            "adamw": ["adamw_fused", "adamw_8bit"],
            "adamw_fused": ["adamw_8bit"],
        }
        for optimizer in thriftier.get(step.optimizer, []):
            if (peak := self.peak_bytes(batch, length, True, optimizer, gpus=step.gpus)) <= room:
                found.append({"options": f"--optimizer {optimizer}", "peak_bytes": peak})

        def peak_on(gpus: int) -> int:
            return self.peak_bytes(batch, length, step.train, step.optimizer, gpus=gpus)

        more = [gpus for gpus in _MORE_GPUS if gpus > step.gpus and self.device != "cpu"]
        if more and peak_on(more[-1]) <= room:
            gpus = more[bisect_left(more, True, key=lambda gpus: peak_on(gpus) <= room)]
            found.append({"options": f"--gpus {gpus}", "peak_bytes": peak_on(gpus)})
        return found

    def _times(self, backward: bool) -> TimeTotals:
        found = self._backward if backward else self._forward
        if found is not None:
            return found
        if self._forward is not None:
            why = self.document.training.reason or " ".join(self.document.notes).rstrip(".")
            raise InvalidInput(f"This profile has no backward times: {why}.")
        if self.document.device == "meta":
            raise InvalidInput("This profile has no times, since its model had no weights.")
        notes = [note for note in self.document.notes if "could not be timed" in note]
        raise InvalidInput(
            f"This profile has no times. {' '.join(notes) or 'Make it again, with timing.'}"
        )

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
            return self._saved_at(example.batch, example.length)
        except InvalidInput:
            return None

    def _saved_at(self, batch: int | None, length: int | None) -> Totals:
        return Totals(self.graph.structure, self._step(True, None).at(batch, length).saved())


def costs_of_view(
    graph: Graph, profile_json: bytes, opened: list[str], reveal: str | None, grad: bool
) -> ViewCosts:
    profile = Profile.from_json(profile_json)
    if not profile.has_ops_of(graph.structure):
        return {"nodes": {}}
    nodes = view(graph, opened, reveal, grad)["nodes"]
    return {"nodes": {node["id"]: profile.node_cost(node) for node in nodes if node["spans"]}}


def choose_device(kinds: Sequence[tuple[str, str]], wanted: str | None, model: str) -> int:
    """Return a position in `kinds`, each a device's name and type, the preferred first.

    `wanted` is a name, a type such as "cuda", or a part of a name such as "h100".
    """
    if not wanted:
        return 0
    text = wanted.strip().lower()
    text = "cuda" if text.partition(":")[0] in ("cuda", "gpu") else text
    for matches in (
        [name.lower() == text for name, _ in kinds],
        [kind == text or text in name.lower() for name, kind in kinds],
    ):
        if any(matches):
            return matches.index(True)
    raise NotFound(
        f"{model} has no profile for {wanted[:100]!r}. It has: {', '.join(n for n, _ in kinds)}."
    )
