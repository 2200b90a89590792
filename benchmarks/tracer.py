"""The tracer's speed and memory against its peers, a plain forward pass and itself.

Each tool and model has a process of its own, on one thread, and a warm-up. The two sides of a
ratio take turns on one core, so that noise falls on both. A ratio is the median of those of the
turns, in CPU time.
"""

import argparse
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

# The two sides take turns for this long, and at least twice.
SECONDS_PER_RATIO = 6.0
# A slow peer leaves our side so few turns that one bad moment would decide the ratio.
TURNS_WITH_A_PEER = 5
TURNS_WITH_A_RELEASE = 30


def build(name: str) -> tuple[Any, tuple[Any, ...]]:
    import torch
    from torch import nn

    class Recurrent(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.cell = nn.GRUCell(4, 4)

        def forward(self, steps: torch.Tensor) -> Any:
            state = None
            for step in steps:
                state = self.cell(step, state)
            return state

    class SliceWrites(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.row, self.head = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, rows: torch.Tensor) -> Any:
            buffer = torch.zeros_like(rows)
            for index, row in enumerate(rows):
                buffer[index] = self.row(row)
            return self.head(buffer)

    kind, _, number = name.partition(":")
    size = int(number)
    torch.manual_seed(0)
    if kind == "llama":
        from transformers import LlamaConfig, LlamaForCausalLM

        config = LlamaConfig(
            vocab_size=100,
            hidden_size=32,
            intermediate_size=64,
            num_hidden_layers=size,
            num_attention_heads=2,
            use_cache=False,
        )
        return LlamaForCausalLM(config).eval(), (torch.randint(100, (1, 8)),)
    if kind in ("recurrent", "writes"):
        return (Recurrent() if kind == "recurrent" else SliceWrites()), (torch.randn(size, 4),)
    import torchvision

    return torchvision.models.get_model(kind).eval(), (torch.randn(1, 3, size, size),)


def under_empty_modes(model: Any, args: tuple[Any, ...]) -> None:
    """Run a model as the tracer does, but record nothing. No tracer of its kind can be quicker."""
    import torch
    from torch.overrides import TorchFunctionMode
    from torch.utils._python_dispatch import TorchDispatchMode

    class Functions(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    class Kernels(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    with torch.no_grad(), Functions(), Kernels():
        model(*args)


def tool(name: str) -> Callable[[Any, tuple[Any, ...]], object]:
    import torch

    if name == "forward":
        return torch.no_grad()(lambda model, args: model(*args))
    if name == "modes":
        return under_empty_modes
    if name == "torchview":
        import torchview

        return lambda model, args: torchview.draw_graph(
            model, args, depth=99, hide_module_functions=False
        )
    if name == "torchlens":
        import torchlens

        capture = torchlens.options.CaptureOptions(layers_to_save="none")
        return lambda model, args: torchlens.trace(model, list(args), capture=capture)
    if name == "export":
        return torch.export.export
    import catalog

    if name == "ops":
        return lambda model, args: catalog.trace(model, args, backward=False)
    return lambda model, args: catalog.trace(model, args, backward=name == "backward").edges()


def serve(tool_name: str, model_name: str) -> None:
    """Print the memory that a first run takes, and then the time of one run for each line read."""
    import psutil
    import torch

    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(1)
    run = tool(tool_name)
    run(*build("recurrent:2"))
    model, args = build(model_name)
    gc.collect()
    before = psutil.Process().memory_info().rss
    run(model, args)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"peak": peak, "growth": peak - before}), file=replies, flush=True)
    if sys.platform == "linux":  # One core of a shared machine can be much slower than another.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for _ in sys.stdin:
        gc.collect()
        start = time.process_time()
        run(model, args)
        print(time.process_time() - start, file=replies, flush=True)


class Side:
    """One tool on one model, waiting in its process."""

    def __init__(self, tool_name: str, model_name: str, python: str = sys.executable) -> None:
        self._name = f"{tool_name} on {model_name}"
        self._process = subprocess.Popen(
            [python, "-P", __file__, "--serve", tool_name, model_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    @cached_property
    def memory(self) -> dict[str, int]:
        return self._reply()

    def seconds(self) -> float:
        print(file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> Any:
        line = self._process.stdout.readline()
        if not line:
            raise SystemExit(f"{self._name} failed. Run it alone, with --serve, to see why.")
        return json.loads(line)


# Most sides are in two or three ratios in a row.
side = lru_cache(maxsize=6)(Side)


def row(
    work: str, target: str, over: tuple[str, ...], under: tuple[str, ...], key: str, turns: int = 2
) -> None:
    sides = side(*over), side(*under)
    memory = [each.memory for each in sides]
    if key == "seconds":
        rounds, deadline = [], time.monotonic() + SECONDS_PER_RATIO
        while len(rounds) < turns or time.monotonic() < deadline:
            rounds.append([each.seconds() for each in sides])
        top, bottom = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
        ratio = statistics.median(a / b for a, b in rounds)
    else:
        top, bottom = (used[key] / 2**20 for used in memory)
        ratio = top / bottom
    detail = f"{top:.0f} / {bottom:.0f} {'ms' if key == 'seconds' else 'MB'}"
    print(f"| {work} | {target} | {ratio:.2f}× | {detail} |", flush=True)


def main(against: str | None = None) -> None:
    print("| Work | Target | Measured | |\n|---|---|---|---|")
    for model in ("llama:32", "densenet201:64"):
        if against:
            pair = ("edges", model), ("edges", model, against)
            row(f"{model}: ours over the other release", "", *pair, "seconds", TURNS_WITH_A_RELEASE)
        pair = ("edges", model), ("modes", model)
        row(f"{model}: ours over two modes that record nothing", "", *pair, "seconds")
        for peer, target in (("torchview", "≥ 4×"), ("torchlens", "≥ 30×"), ("export", "")):
            pair = (peer, model), ("edges", model)
            row(f"{model}: {peer} over ours", target, *pair, "seconds", TURNS_WITH_A_PEER)
    resnet = "resnet50:224"
    row(f"{resnet}: ours over forward", "≤ 1.3×", ("edges", resnet), ("forward", resnet), "seconds")
    for model in ("llama:32", "densenet201:64", resnet):
        pair = ("backward", model), ("edges", model)
        row(f"{model}: time with backward", "≤ 1.6×", *pair, "seconds")
        row(f"{model}: peak memory with backward", "≤ 1.3×", *pair, "peak")
    # A Llama's layer edges grow with the square of its depth, so it is also timed without them.
    for kind, size, name in (
        ("llama", 32, "ops"),
        ("llama", 32, "edges"),
        ("recurrent", 1000, "edges"),
        ("writes", 1000, "edges"),
    ):
        pair = (name, f"{kind}:{size * 10}"), (name, f"{kind}:{size}")
        work = f"{kind}:{size} ten times over ({name})"
        row(f"{work}: time", "≤ 13×", *pair, "seconds")
        row(f"{work}: memory growth", "≤ 13×", *pair, "growth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", nargs=2, metavar=("TOOL", "MODEL"), help="be one side")
    parser.add_argument("--against", metavar="PYTHON", help="the python of another release")
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
    else:
        main(options.against)
