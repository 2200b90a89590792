"""Profiles against the truth: memory against the allocator, and time against an unwatched run.

`memory` profiles each of twenty architectures once, draws sizes at random up to `--limit`, and runs
them for real: `generate` or a forward pass, and two AdamW steps. `time` takes turns between a
profile and plain runs. `llama` plans a 70B model, and then profiles it.
"""

import argparse
import json
import math
import os
import random
import resource
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import catalog
from catalog.errors import InvalidInput
from catalog.profiling.memory import no_collection
from catalog.sources.build import prepared, profile_source, profiler_of
from catalog.sources.planning import Plan, plan_memory
from catalog.sources.request import TraceRequest

Kwargs = dict[str, Tensor]
MIB = 2**20
VOCABULARY = 1000

_DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "pad_token_id": 0,
}
_LATENT = {"kv_lora_rank": 16, "q_lora_rank": 32, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
_SHARED_EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}
# Each model's class in transformers, and how its config differs from `_DECODER`.
LANGUAGE_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("LlamaForCausalLM", {}),
    "mistral": ("MistralForCausalLM", {"sliding_window": 256}),
    "qwen3": ("Qwen3ForCausalLM", {}),
    "gemma2": ("Gemma2ForCausalLM", {"sliding_window": 128}),
    "phi3": ("Phi3ForCausalLM", {}),
    "mixtral": ("MixtralForCausalLM", {"num_local_experts": 4}),
    "deepseek_v3": (
        "DeepseekV3ForCausalLM",
        {"first_k_dense_replace": 1, "moe_intermediate_size": 64, "num_key_value_heads": 4}
        | {"v_head_dim": 16, "head_dim": 8, **_LATENT, **_SHARED_EXPERTS},
    ),
    "mamba2": (
        "Mamba2ForCausalLM",
        {"num_heads": 8, "n_groups": 1, "state_size": 8, "chunk_size": 32},
    ),
    "gpt2": ("GPT2LMHeadModel", {}),
    "gpt_neox": ("GPTNeoXForCausalLM", {}),
    "opt": ("OPTForCausalLM", {"ffn_dim": 192}),
    "bloom": ("BloomForCausalLM", {}),
    "bert": ("BertForMaskedLM", {}),
    "modernbert": ("ModernBertForMaskedLM", {}),
}
VISION_MODELS = {
    "resnet18": "torchvision:resnet18",
    "mobilenet_v3": "torchvision:mobilenet_v3_small",
    "regnet": "torchvision:regnet_y_400mf",
    "convnext": "timm:convnext_atto",
    "vit": "timm:test_vit",
    "efficientnet": "timm:test_efficientnet",
}
_LLAMA_70B = {
    "vocab_size": 128256,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "dtype": "bfloat16",
}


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


def write_config(folder: Path, name: str, **changes: Any) -> str:
    """Save a small model's config, and return its source."""
    kind, own = LANGUAGE_MODELS[name]
    config = {"model_type": name, "architectures": [kind], **_DECODER, **own, **changes}
    (folder / "config.json").write_text(json.dumps(config))
    return f"hf:{folder}"


@contextmanager
def request_for(name: str, changes: dict[str, Any], **options: Any) -> Iterator[TraceRequest]:
    with tempfile.TemporaryDirectory() as folder:
        source = VISION_MODELS.get(name) or write_config(Path(folder), name, **changes)
        yield TraceRequest(source=source, profile=True, **options)


def stored_bytes(tensors: Any) -> int:
    """A quantized tensor is as large as the tensors inside it."""
    storages = set()
    for tensor in tensors:
        names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else []
        storages |= {t.untyped_storage() for t in [getattr(tensor, n) for n in names] or [tensor]}
    return sum(storage.nbytes() for storage in storages)


def peak_of(run: Callable[[], Any]) -> int:
    """Return the most that the CPU's allocator has given out at once during `run`."""
    cpu = [torch.profiler.ProfilerActivity.CPU]
    # The collector would free, at no fixed point, what this run or an earlier one left in cycles.
    with no_collection(), torch.profiler.profile(activities=cpu, profile_memory=True) as profiler:
        run()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(accumulate(changes, initial=0))


def allocator_peak(model: nn.Module, kwargs: Any, *, train: bool, optimizer: Any = None) -> int:
    """Return the peak of inference or of two steps, with the weights and the inputs."""

    def loss() -> Tensor:
        result = model(**kwargs)
        return result.mean() if isinstance(result, Tensor) else result.loss

    def steps() -> None:
        for _ in range(2 if optimizer else 1):
            loss().backward()
            if optimizer:
                optimizer.step()
            model.zero_grad()

    model.train(train)
    inputs = [value for value in kwargs.values() if isinstance(value, Tensor)]
    held = stored_bytes([*model.parameters(), *model.buffers(), *inputs])
    return held + peak_of(steps if train else torch.no_grad()(lambda: model(**kwargs)))


def peak_in_use(model: Any, batch: int, length: int, *, train: bool, foreach: bool = False) -> int:
    """Return the peak of a language model that is trained, or that generates one token."""
    ids = torch.randint(3, VOCABULARY, (batch, length))
    kwargs: dict[str, Any] = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if train:
        kwargs |= {"labels": ids.clone()} | ({"use_cache": False} if model.can_generate() else {})
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, foreach=foreach)
        return allocator_peak(model, kwargs, train=True, optimizer=optimizer)
    if not model.can_generate():
        return allocator_peak(model, kwargs, train=False)
    held = stored_bytes([*model.eval().parameters(), *model.buffers(), *kwargs.values()])
    return held + peak_of(lambda: model.generate(**kwargs, max_new_tokens=1, do_sample=False))


def draw_size(profile: Any, train: bool, limit: int, draws: random.Random) -> dict[str, Any]:
    """Draw a length and then a batch, each evenly on a log scale, and return the answer there."""
    while True:
        length = profile.summary()["length"] and round(2 ** draws.uniform(4, 13))
        try:
            if most := profile.max_batch(limit, length, train):
                batch = round(2 ** draws.uniform(0, math.log2(most)))
                return dict(profile.memory(batch, length, train))
        except InvalidInput:  # It is past the model's last position.
            continue


def memory(names: list[str], limit: int, count: int, seed: int) -> None:
    print("| Model | Pass | Batch | Length | Real | Profile | Basis |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in names:
        draws = random.Random(f"{seed} {name}")
        with request_for(name, {}) as request:
            with profiler_of(request, "cpu") as (profiler, _):
                profile = profiler.profile(timing=False)
            with prepared(request) as (model, (args, _)):
                for train in [False, True] * count:
                    answer = draw_size(profile, train, limit, draws)
                    batch, length = answer["batch"], answer["length"]
                    if length:
                        real = peak_in_use(model, batch, length, train=train)
                    else:
                        batch = max(batch, 2)
                        answer = dict(profile.memory(batch, None, train))
                        kwargs = {"x": torch.rand(batch, *args[0].shape[1:])}
                        optimizer = torch.optim.AdamW(model.parameters())
                        real = allocator_peak(model, kwargs, train=train, optimizer=optimizer)
                    print(
                        f"| {name} | {'training' if train else 'inference'} | {batch} "
                        f"| {length or ''} | {real / MIB:,.1f} MiB "
                        f"| {answer['peak_bytes'] / real - 1:+.1%} | {answer['basis']} |",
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
    def plan(changes: dict[str, Any]) -> Any:
        with request_for("llama", changes, lora=16, checkpointing=True, backward=False) as request:
            asked = Plan(request, "meta", None, 8192, True, "adamw", 8, "80GB")
            return plan_memory(asked, lambda _: None)

    plan({})  # For the imports.
    start = time.process_time()
    answer = plan(_LLAMA_70B)
    print(
        f"LoRA on 8 GPUs takes {answer['peak_bytes'] / 2**30:.1f} GiB on each. That answer took "
        f"{time.process_time() - start:.0f} s of CPU time, and "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB.",
        flush=True,
    )
    start = time.process_time()
    with request_for("llama", _LLAMA_70B) as request:
        profile, _ = profile_source(request, "meta")
    seconds = time.process_time() - start
    print(f"A profile took {seconds:.0f} s, and has {len(profile.to_json()) / MIB:.1f} MiB.")


def main() -> None:
    models = [*LANGUAGE_MODELS, *VISION_MODELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", "time", "llama"])
    parser.add_argument("--models", nargs="+", default=models, choices=models)
    parser.add_argument("--limit", type=int, default=1024, help="The largest peak, in MiB.")
    parser.add_argument("--draws", type=int, default=2, help="Sizes for each model and pass.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    torch.manual_seed(0)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    warnings.simplefilter("ignore")
    # This comes first, since it reports the process's own peak.
    if "llama" in options.parts:
        llama()
    if "memory" in options.parts:
        memory(options.models, options.limit * MIB, options.draws, options.seed)
    if "time" in options.parts:
        timing(options.turns)


if __name__ == "__main__":
    main()
