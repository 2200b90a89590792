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
from catalog.sources.build import profiler_of
from catalog.sources.request import TraceRequest

_LORA_RANK = 16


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
    def ask(profile: Profile) -> MemoryAnswer:
        question = (plan.batch, plan.length, plan.train, plan.optimizer)
        return profile.memory(*question, fits=plan.fits, gpus=plan.gpus)

    def wants_other_batches(profile: Profile) -> bool:
        if not (find_batch and plan.fits):
            return False
        answer = ask(profile)
        return bool(answer["fit"] and answer["fit"]["fits"]) or (answer["batch"] or 0) > 1

    with profiler_of(plan.request, plan.device, on_stage=on_stage) as (profiler, _):
        return ask(profiler.at(Size(plan.batch, plan.length), plan.train, wants_other_batches))


def _advice(
    plan: Plan, answer: MemoryAnswer, room: int, on_stage: Callable[[str], None]
) -> list[Advice]:
    """Run each option that might be enough alone. If nothing is, run them all together."""

    def tried(changes: dict[str, Any]) -> list[Advice]:
        options = " ".join(
            f"--{name}" if value is True else f"--{name} {value}" for name, value in changes.items()
        )
        on_stage(f"trying {options}")
        changed = replace(plan, request=plan.request.model_copy(update=changes))
        with suppress(CatalogError):  # This kind of model does not take the option.
            found = _measure(changed, lambda _: None, find_batch=False)
            if found["peak_bytes"] <= room:
                return [{"options": options, "peak_bytes": found["peak_bytes"]}]
            return [{**more, "options": f"{options} {more['options']}"} for more in found["advice"]]
        return []

    options = list(_options(plan, answer))
    advice: list[Advice] = []
    enough: set[str] = set()
    for name, value, least in options:
        if least <= room and name not in enough:
            alone = [item for item in tried({name: value}) if item["options"].count("--") == 1]
            advice += alone
            enough.update([name] if alone else [])
    if advice or answer["advice"] or not options:
        return advice
    together = {name: value for name, value, _ in options}
    if "lora" in together and _can_quantize(plan, answer):
        together["quantize"] = "int4"
    return tried(together)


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
