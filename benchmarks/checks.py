"""Checks the zoos and diffusers at a small size, and confirms each error with plain torch.

An error that its script below does not confirm is a false one, and fails the benchmark.
"""

import argparse
import json
import re
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

import catalog
from benchmarks import small_zoo

Inputs = dict[str, Any]
LENGTH = 12
EARLY, LATE = (slice(None), slice(7)), (slice(None), slice(7, None))

_BLOCKS = {"block_out_channels": (8, 8), "norm_num_groups": 4}
_HEADS = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 1, "in_channels": 4}
_IMAGE, _TIME, _TEXT = (1, 4, 8, 8), (1,), (1, 5, 16)
# Each class with its arguments, and the shapes of its inputs.
DIFFUSERS: dict[str, tuple[dict[str, Any], dict[str, tuple[int, ...]]]] = {
    "UNet2DModel": (
        _BLOCKS
        | {"in_channels": 4, "down_block_types": ("DownBlock2D", "AttnDownBlock2D")}
        | {"up_block_types": ("AttnUpBlock2D", "UpBlock2D")},
        {"sample": _IMAGE, "timestep": _TIME},
    ),
    "UNet2DConditionModel": (
        _BLOCKS
        | {"down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"), "cross_attention_dim": 16}
        | {"up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"), "attention_head_dim": 2},
        {"sample": _IMAGE, "timestep": _TIME, "encoder_hidden_states": _TEXT},
    ),
    "UNet3DConditionModel": (
        _BLOCKS
        | {"down_block_types": ("CrossAttnDownBlock3D", "DownBlock3D"), "cross_attention_dim": 16}
        | {"up_block_types": ("UpBlock3D", "CrossAttnUpBlock3D"), "attention_head_dim": 2},
        {"sample": (1, 4, 2, 8, 8), "timestep": _TIME, "encoder_hidden_states": _TEXT},
    ),
    "AutoencoderKL": ({"block_out_channels": (8,), "norm_num_groups": 4}, {"sample": (1, 3, 8, 8)}),
    "AutoencoderTiny": ({}, {"sample": (1, 3, 16, 16)}),
    "VQModel": ({"block_out_channels": (8,), "norm_num_groups": 4}, {"sample": (1, 3, 8, 8)}),
    "Transformer2DModel": (
        _HEADS | {"cross_attention_dim": 16, "norm_num_groups": 2},
        {"hidden_states": _IMAGE, "encoder_hidden_states": _TEXT},
    ),
    "SD3Transformer2DModel": (
        _HEADS
        | {"sample_size": 8, "joint_attention_dim": 16, "caption_projection_dim": 16}
        | {"pooled_projection_dim": 6, "out_channels": 4},
        {"hidden_states": _IMAGE, "encoder_hidden_states": _TEXT}
        | {"pooled_projections": (1, 6), "timestep": _TIME},
    ),
    "PixArtTransformer2DModel": (
        _HEADS | {"sample_size": 8, "cross_attention_dim": 16, "caption_channels": 16},
        {"hidden_states": _IMAGE, "encoder_hidden_states": _TEXT, "timestep": _TIME},
    ),
}


def build(source: str) -> tuple[nn.Module, Callable[[int], Inputs]] | None:
    """Return a model, and what makes its inputs for a batch."""
    zoo, _, name = source.partition(":")
    if zoo == "diffusers":
        arguments, shapes = DIFFUSERS[name]
        return getattr(diffusers, name)(**arguments).eval(), lambda batch: {
            key: torch.rand(batch, *shape[1:]) for key, shape in shapes.items()
        }
    if (built := small_zoo.build(source)) is None:
        return None
    model, example = built
    if zoo != "transformers":
        return model, lambda batch: {"": example(batch, LENGTH)}
    mask = torch.ones(1, LENGTH, dtype=torch.int64)
    return model, lambda batch: {
        "input_ids": example(batch, LENGTH),
        "attention_mask": mask.repeat(batch, 1),
        "use_cache": False,
    }


def split(inputs: Inputs) -> tuple[tuple[Any, ...], Inputs]:
    return ((inputs[""],), {}) if "" in inputs else ((), inputs)


@torch.no_grad()
def run(model: Callable[..., Any], inputs: Inputs, seed: int = 0) -> Tensor:
    torch.manual_seed(seed)
    args, kwargs = split(inputs)
    return next(leaf for leaf in tree_leaves(model(*args, **kwargs)) if isinstance(leaf, Tensor))


def moves(model: Callable[..., Any], a: Inputs, b: Inputs, changed: Any, kept: Any) -> bool:
    """Put the `changed` part of b's first input into a's, and see whether the `kept` part moves."""
    key = next(iter(a))
    mixed = a[key].clone()
    mixed[changed] = b[key][changed]
    before, after = run(model, a), run(model, a | {key: mixed})
    return bool((before - after)[kept].abs().max() > 1e-5 * before.abs().max())


def confirmed(finding: dict[str, Any], model: nn.Module, inputs: Callable[[int], Inputs]) -> bool:
    a, b, kind = inputs(3), inputs(3), finding["kind"]
    everything = slice(None)
    if kind == "batch_leak":
        return moves(model, a, b, slice(1, None), 0) or moves(model, a, b, slice(2), 2)
    if kind == "future_leak" and "logits_ngram" in finding["message"]:
        return moves(lambda **given: model(**given).logits_ngram[:, 0], a, b, LATE, EARLY)
    if kind == "future_leak":
        return moves(model, a, b, LATE, EARLY)
    if kind == "padding_leak":
        padded, real = (slice(4), slice(4, None))
        if "on the right" in finding["message"]:
            padded, real = slice(8, None), slice(8)
        a["attention_mask"][:, padded] = 0
        return moves(model, a, b, (everything, padded), (everything, real))
    if kind == "non_finite":
        return not run(model, a).isfinite().all()
    if kind == "dropout_in_eval":
        return not torch.equal(run(model, a, seed=1), run(model, a, seed=2))
    if kind == "never_ran":  # Then a training step must leave its weights without a gradient.
        args, kwargs = split(a)
        results = tree_leaves(model.train()(*args, **kwargs))
        sum(r.sum() for r in results if isinstance(r, Tensor) and r.requires_grad).backward()
        return all(p.grad is None for p in model.get_submodule(finding["module"]).parameters())
    return False


def examine(source: str, slowest: float) -> dict[str, Any]:
    torch.manual_seed(0)
    try:
        if (built := build(source)) is None:
            return {"source": source, "skipped": "not small"}
        model, inputs = built
        started = time.process_time()
        run(model, inputs(1))
        if time.process_time() - started > slowest:
            return {"source": source, "skipped": "too slow"}
    except Exception:
        return {"source": source, "skipped": "does not run at this size"}
    started, traced = time.process_time(), []
    graph = catalog.trace(
        model, *split(inputs(1)), check=True, on_check=lambda: traced.append(time.process_time())
    )
    cost = (time.process_time() - traced[0]) / (traced[0] - started)
    answer = graph.findings()
    errors = [dict(finding) for finding in answer["items"] if finding["severity"] == "error"]
    for error in errors:
        error["confirmed"] = confirmed(error, model.eval(), inputs)
    verdicts = {key: answer[key] for key in ("invariants", "untested")}
    return {"source": source, "errors": errors, "cost": cost, **verdicts}


def report(rows: list[dict[str, Any]]) -> None:
    print("| Zoo | Checked | Skipped | Batch held | Causal held | Padding held | Errors | False |")
    print("|---|---|---|---|---|---|---|---|")
    totals: dict[str, Counter[str]] = {}
    for row in rows:
        total = totals.setdefault(row["source"].partition(":")[0], Counter())
        total["skipped" if "skipped" in row else "checked"] += 1
        total.update(name for name, held in row.get("invariants", {}).items() if held)
        total.update("errors" if e["confirmed"] else "false" for e in row.get("errors", ()))
    for zoo, total in totals.items():
        keys = ("checked", "skipped", "batch", "causal", "padding", "errors", "false")
        print(f"| {zoo} | {' | '.join(str(total[key]) for key in keys)} |")
    costs = sorted(row["cost"] for row in rows if "cost" in row)
    print(f"\nThe checks' median CPU time is {costs[len(costs) // 2]:.1f} times the trace's.\n")
    for row in rows:
        for error in row.get("errors", ()):
            word = "confirmed" if error["confirmed"] else "FALSE"
            print(f"- {row['source']}: {error['kind']} at {error['source']}, {word}")


def main(only: str, every: int, slowest: float, journal: Path | None) -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    lines = journal.read_text().splitlines() if journal and journal.exists() else []
    done = {row["source"]: row for row in map(json.loads, lines)}
    sources = [*small_zoo.names(), *(f"diffusers:{name}" for name in DIFFUSERS)]
    wanted = [source for source in sources if re.search(only, source)][::every]
    for source in wanted:
        if source not in done:
            done[source] = examine(source, slowest)
            if journal:
                with journal.open("a") as file:
                    print(json.dumps(done[source]), file=file)
    report([done[source] for source in wanted])
    errors = (error for source in wanted for error in done[source].get("errors", ()))
    sys.exit(not all(error["confirmed"] for error in errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression, such as ^timm:")
    parser.add_argument("--every", type=int, default=1, help="take only every n-th model")
    parser.add_argument("--slowest", type=float, default=10, help="CPU seconds for one plain run")
    parser.add_argument("--journal", type=Path, help="a file of results, to resume from")
    main(**vars(parser.parse_args()))
