"""`catalog memory SOURCE`: runs a source at one size, and finds the options that make it fit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from catalog.errors import CatalogError
from catalog.graph.profiles.answers import Advice, MemoryAnswer
from catalog.graph.profiles.document import Optimizer, Size
from catalog.graph.profiles.memory import check_question, parse_bytes
from catalog.graph.profiles.profile import Profile
from catalog.settings.sources import SourceSettings
from catalog.sources.build import profiler_of
from catalog.sources.request import TraceRequest

_LORA_RANK = 16
_MOST_RUNS = 8


@dataclass(frozen=True)
class Plan:
    request: TraceRequest
    device: str
    batch: int | None
    length: int | None
    train: bool
    optimizer: Optimizer | None
    gpus: int | None
    fits: str | None

    def ask(self, profile: Profile, batch: int | None, fits: str | None) -> MemoryAnswer:
        question = (batch, self.length, self.train, self.optimizer)
        return profile.memory(*question, fits=fits, gpus=self.gpus)


def plan_memory(plan: Plan, on_stage: Callable[[str], None]) -> MemoryAnswer:
    check_question(plan.batch, plan.length, plan.gpus, plan.optimizer)
    if plan.fits is not None:
        parse_bytes(plan.fits)
    answer = _measure(plan, on_stage, find_batch=True)
    fit = answer["fit"]
    if fit and not fit["fits"] and plan.request.spec.traits.prefix == "hf:":
        answer["advice"] += _advice(plan, answer, fit["bytes"] - answer["reserve_bytes"], on_stage)
    return answer


def _measure(plan: Plan, on_stage: Callable[[str], None], *, find_batch: bool) -> MemoryAnswer:
    search = _BatchSearch(plan)
    with profiler_of(plan.request, plan.device, on_stage=on_stage) as (profiler, _):
        next_batch = search.next_batch if find_batch and plan.fits else lambda _: None
        profile = profiler.at(Size(plan.batch, plan.length), plan.train, next_batch)
    answer = plan.ask(profile, plan.batch, plan.fits)
    if answer["fit"] and search.is_complete:
        answer["fit"]["max_batch"] = max(search.fitting(), default=0)
        answer["notes"] = list(profile.document.notes)
    return answer


class _BatchSearch:
    """Finds the largest batch that fits, in few runs. The batch that it finds is one that ran.

    With room for 75 GB: batch 1 takes 47, of which 24 are activations, so 2 is tried. That takes
    71, and the line through both passes 75 before batch 3.
    """

    def __init__(self, plan: Plan) -> None:
        self.is_complete = False
        self._plan = plan
        self._room = 0
        self._peaks: dict[int, int] = {}
        self._tried: list[int] = []

    def fitting(self) -> list[int]:
        return sorted(batch for batch, peak in self._peaks.items() if peak <= self._room)

    def next_batch(self, profile: Profile) -> int | None:
        document = profile.document
        figures = document.training if self._plan.train else document.inference
        latest = figures.spans[-1].low.batch
        if latest is None or len(self._tried) >= _MOST_RUNS:
            return None
        limit = parse_bytes(self._plan.fits or 0)
        self._room = limit - profile.reserve_bytes(limit)
        answer = self._plan.ask(profile, latest, None)
        self._peaks[latest] = answer["peak_bytes"]

        fitting = self.fitting()
        low = max(fitting, default=0)
        high = min((b for b in (*self._tried, *self._peaks) if b > low), default=2**31)
        if len(self._peaks) > 1:
            # The peak bends upwards, so the line through two that fit is never too high.
            a, b = fitting[-2:] if fitting[1:] else sorted(self._peaks)[:2]
            slope = (self._peaks[b] - self._peaks[a]) / (b - a)
            guess = a + (self._room - self._peaks[a]) / slope if slope > 0 else 2 * b
            guess = guess if fitting[1:] else max(guess, low + 1)
        else:
            parts = answer["peak"]["parts"]
            growing = parts["kv_cache"] + parts["saved_activations"] + parts["temporaries"]
            slope = max(1, growing + parts["inputs"]) / latest
            guess = max(latest + (self._room - answer["peak_bytes"]) / slope, low + 1)
        # More token ids than these could not be computed.
        tokens = SourceSettings.load().weightless_value_bytes // 16
        most = max(tokens // answer["length"], latest) if answer["length"] else high
        batch = min(int(guess), most, high - 1)
        if high in self._tried and high not in self._peaks:  # The model refused that batch.
            batch = min(batch, (low + high) // 2)
        if batch <= low:
            self.is_complete = guess < low + 1 or (high == low + 1 and high in self._peaks)
            return None
        self._tried.append(batch)
        return batch


def _advice(
    plan: Plan, answer: MemoryAnswer, room: int, on_stage: Callable[[str], None]
) -> list[Advice]:
    """Run each option that might be enough alone. If nothing is, add them one by one."""

    def tried(changes: dict[str, Any]) -> list[Advice]:
        options = " ".join(
            f"--{name}" if value is True else f"--{name} {value}" for name, value in changes.items()
        )
        with suppress(CatalogError):  # This kind of model does not take the option.
            if options not in answers:
                on_stage(f"trying {options}")
                changed = replace(plan, request=plan.request.model_copy(update=changes))
                answers[options] = _measure(changed, lambda _: None, find_batch=False)
            found = answers[options]
            if found["peak_bytes"] <= room:
                return [{"options": options, "peak_bytes": found["peak_bytes"]}]
            return [{**more, "options": f"{options} {more['options']}"} for more in found["advice"]]
        return []

    answers: dict[str, MemoryAnswer] = {}
    options = list(_options(plan, answer))
    advice: list[Advice] = []
    enough: set[str] = set()
    for name, value, least in options:
        if least <= room and name not in enough:
            alone = [item for item in tried({name: value}) if item["options"].count("--") == 1]
            advice += alone
            enough.update([name] if alone else [])
    if advice or not options:
        return advice
    changes = [*{name: value for name, value, _ in options}.items()]
    if answer["advice"]:  # More GPUs would do. One more run shows whether these can do instead.
        together = tried(dict(changes)) if answer["peak"]["parts"]["weights"] <= room else []
        return [item for item in together if "--gpus" not in item["options"]]
    if "lora" in dict(changes) and _can_quantize(plan, answer):
        changes.append(("quantize", "int4"))
    combined = (tried(dict(changes[:count])) for count in range(1, len(changes) + 1))
    return next(filter(None, combined), [])


def _options(plan: Plan, answer: MemoryAnswer) -> Iterator[tuple[str, Any, float]]:
    """Yield each option that is not in use, with a value and the least that the peak could be."""
    request, peak = plan.request, answer["peak_bytes"]
    parts = answer["peak"]["parts"]
    if answer["assumptions"].get("dtype", "").startswith("float32"):
        yield "dtype", "bfloat16", peak / 2
    if plan.train and not request.checkpointing:
        gradients = max(point["parts"]["gradients"] for point in answer["timeline"])
        yield "checkpointing", True, parts["weights"] + parts["optimizer_state"] + gradients
    if plan.train and not request.lora:
        saved = max(point["parts"]["saved_activations"] for point in answer["timeline"])
        yield "lora", _LORA_RANK, parts["weights"] + saved / 2
    # Quantized weights are frozen, so only an adapter could train.
    if _can_quantize(plan, answer) and (request.lora or not plan.train):
        weights = parts["weights"] + parts["sharding_buffers"]
        width = 32 if answer["assumptions"].get("dtype", "").startswith("float32") else 16
        for bits in (4,) if request.quantize else (8, 4):
            yield "quantize", f"int{bits}", peak - weights * (1 - bits / width)


def _can_quantize(plan: Plan, answer: MemoryAnswer) -> bool:
    return plan.request.quantize == "int8" or "quantized" not in answer["assumptions"].get(
        "dtype", ""
    )
