"""Profiles against the truth: memory against the allocator, and time against an unwatched run.

`memory` asks each profile about a size that it never ran, and then runs two real AdamW steps at
that size. `time` takes turns between a profile and plain runs. `llama` profiles a 70B model.
"""

import argparse
import os
import resource
import statistics
import time
import warnings
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

import catalog

Kwargs = dict[str, Tensor]
MIB = 2**20


def vision(name: str, side: int, **options: Any) -> tuple[nn.Module, Callable[..., Kwargs]]:
    from torchvision.models import get_model

    return get_model(name, **options), lambda batch, _: {"x": torch.rand(batch, 3, side, side)}


def vit() -> tuple[nn.Module, Callable[..., Kwargs]]:
    from torchvision.models import VisionTransformer

    model = VisionTransformer(224, 16, num_layers=6, num_heads=3, hidden_dim=192, mlp_dim=768)
    return model, lambda batch, _: {"x": torch.rand(batch, 3, 224, 224)}


def text(kind: str, config: str, **options: Any) -> tuple[nn.Module, Callable[..., Kwargs]]:
    import transformers

    def inputs(batch: int, length: int) -> Kwargs:
        ids = torch.randint(3, 2000, (batch, length))
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids.clone()}

    settings = getattr(transformers, config)(vocab_size=2000, use_cache=False, **options)
    return getattr(transformers, kind)(settings), inputs


_WIDTH = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4}
MODELS: dict[str, Callable[[], tuple[nn.Module, Callable[..., Kwargs]]]] = {
    "resnet50": lambda: vision("resnet50", 128),
    "regnet_y_400mf": lambda: vision("regnet_y_400mf", 128),
    "densenet121": lambda: vision("densenet121", 96),
    "mobilenet_v3_large": lambda: vision("mobilenet_v3_large", 128),
    "convnext_tiny": lambda: vision("convnext_tiny", 128),
    "vit": vit,
    "gpt2": lambda: text("GPT2LMHeadModel", "GPT2Config", n_embd=256, n_layer=4, n_head=4),
    "bert": lambda: text("BertForMaskedLM", "BertConfig", intermediate_size=1024, **_WIDTH),
    "llama": lambda: text("LlamaForCausalLM", "LlamaConfig", intermediate_size=688, **_WIDTH),
    "t5": lambda: text(
        "T5ForConditionalGeneration",
        "T5Config",
        **{"d_model": 256, "d_ff": 1024, "num_layers": 2, "num_heads": 4},
        decoder_start_token_id=0,
    ),
}


def make_step(model: nn.Module, kwargs: Kwargs, optimizer: Any, train: bool) -> Callable[[], None]:
    def loss() -> Tensor:
        result = model(**kwargs)
        return result.mean() if isinstance(result, Tensor) else result.loss

    def step() -> None:
        model.train(train)
        if not train:
            with torch.no_grad():
                model(**kwargs)
            return
        loss().backward()
        if optimizer is not None:
            optimizer.step()
        model.zero_grad()

    return step


def allocator_peak(model: nn.Module, kwargs: Kwargs, *, train: bool, optimizer: Any = None) -> int:
    """Return the CPU allocator's peak over two steps, with the weights and the inputs."""
    step = make_step(model, kwargs, optimizer, train)
    cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=cpu, profile_memory=True) as profiler:
        step()
        if optimizer is not None:
            step()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    held = {t.untyped_storage() for t in (*model.parameters(), *model.buffers(), *kwargs.values())}
    return sum(storage.nbytes() for storage in held) + max(accumulate(changes))


def tracker_peak(model: nn.Module, kwargs: Kwargs) -> int:
    from torch.distributed._tools.mem_tracker import MemTracker

    optimizer = torch.optim.AdamW(model.parameters())
    tracker = MemTracker()
    tracker.track_external(model, optimizer, *kwargs.values())
    with tracker:
        for _ in range(2):
            make_step(model, kwargs, optimizer, True)()
            tracker.reset_mod_stats()
    return int(tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"])


def memory(names: list[str], batch: int, length: int) -> None:
    print("| Model | Training, real | Profile | mem_tracker | Inference, real | Profile |")
    print("|---|---|---|---|---|---|")
    for name in names:
        model, inputs = MODELS[name]()
        profile = catalog.profile(model.eval(), (), inputs(2, 16), timing=False)
        at = length if profile.summary()["length"] else None
        kwargs = inputs(batch, length)
        served = allocator_peak(model, kwargs, train=False)
        optimizer = torch.optim.AdamW(model.parameters())
        trained = allocator_peak(model, kwargs, train=True, optimizer=optimizer)
        print(
            f"| {name} | {trained / MIB:,.0f} MiB "
            f"| {profile.peak_bytes(batch, at) / trained - 1:+.1%} "
            f"| {tracker_peak(model, kwargs) / trained - 1:+.1%} | {served / MIB:,.0f} MiB "
            f"| {profile.peak_bytes(batch, at, train=False) / served - 1:+.1%} |",
            flush=True,
        )


def plain_seconds(model: nn.Module, kwargs: Kwargs) -> tuple[float, float]:
    start = time.perf_counter()
    with torch.no_grad():
        model(**kwargs)
    forward = time.perf_counter() - start
    loss = model(**kwargs).mean()
    start = time.perf_counter()
    loss.backward()
    backward = time.perf_counter() - start
    model.zero_grad()
    return forward, backward


def timing(turns: int) -> None:
    print("| Model | Forward, unwatched | Profile | Backward, unwatched | Profile |")
    print("|---|---|---|---|---|")
    models = {name: vision(name, 224) for name in ("resnet50", "vit_b_16")} | {"narrow vit": vit()}
    for name, (model, inputs) in models.items():
        model.eval()
        kwargs = inputs(1, None)
        plain, profiled = [], []
        for _ in range(turns):
            profile = catalog.profile(model, (), kwargs)
            profiled.append((profile.seconds(), profile.seconds(backward=True)))
            plain += [plain_seconds(model, kwargs) for _ in range(7)]
        cells = []
        for side in (0, 1):
            real, ours = (
                statistics.median(run[side] for run in runs) for runs in (plain, profiled)
            )
            cells += [f"{real * 1000:.0f} ms", f"{ours / real - 1:+.1%}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def llama() -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=128256,
        hidden_size=8192,
        intermediate_size=28672,
        num_hidden_layers=80,
        num_attention_heads=64,
        num_key_value_heads=8,
        use_cache=False,
    )
    with torch.device("meta"):
        model = LlamaForCausalLM(config).bfloat16()
    start = time.process_time()
    profile = catalog.profile(model, torch.ones(1, 16, dtype=torch.long))
    seconds = time.process_time() - start
    print(profile.memory(1, 4096)["holds"])
    print(
        f"A step at length 4096 takes {profile.peak_bytes(1, 4096) / 2**30:,.0f} GiB. Profiling "
        f"took {seconds:.0f} s of CPU time and "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB. "
        f"The file has {len(profile.to_json()) / MIB:.1f} MiB.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", "time", "llama"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--batch", type=int, default=12)
    parser.add_argument("--length", type=int, default=200)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    torch.manual_seed(0)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    warnings.simplefilter("ignore")
    # This comes first, since it reports the process's own peak.
    if "llama" in options.parts:
        llama()
    if "memory" in options.parts:
        memory(options.models, options.batch, options.length)
    if "time" in options.parts:
        timing(options.turns)


if __name__ == "__main__":
    main()
