"""The largest models: every question, view, diff and export, and what they cost other readers.

The models have their real number of blocks and experts, and tiny widths. Each is published over
HTTP, and each request must answer as the graph does in memory, or be refused with a setting's name.
`edges` is timed against downloading the document and asking it. Another reader's `feeders` is timed
while idle, and while three networkx exports of 1,000 residual blocks run at once.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import nn

import catalog
from benchmarks.write import fresh_stack, seconds
from catalog.graph.render.exports import FORMATS
from tests.stacks import Stack

_TOKENS = torch.ones(1, 8, dtype=torch.long)
_SIZES = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}


def llama_model(blocks: int) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=blocks, **_SIZES)).eval()


def llama() -> catalog.Graph:
    return catalog.trace(llama_model(126), _TOKENS)


def deepseek() -> catalog.Graph:
    from transformers import DeepseekV3Config, DeepseekV3ForCausalLM

    ranks = {"q_lora_rank": 8, "kv_lora_rank": 8, "moe_intermediate_size": 8}
    config = DeepseekV3Config(num_key_value_heads=2, **ranks, **_SIZES)
    return catalog.trace(DeepseekV3ForCausalLM(config).eval(), _TOKENS)


class Mixture(nn.Module):
    """A pre-norm block in which every expert is a module, and runs."""

    def __init__(self, experts: int) -> None:
        super().__init__()
        self.norm, self.router = nn.LayerNorm(4), nn.Linear(4, experts)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(4, 4), nn.SiLU(), nn.Linear(4, 4)) for _ in range(experts)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.norm(x)
        shares = self.router(hidden).softmax(-1)
        return x + shares @ torch.stack([expert(hidden) for expert in self.experts])


def mixture() -> catalog.Graph:
    return catalog.trace(nn.Sequential(*(Mixture(128) for _ in range(60))), torch.ones(4))


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.layer(x)


def residual(blocks: int) -> catalog.Graph:
    return catalog.trace(nn.Sequential(*(Residual() for _ in range(blocks))), torch.ones(4))


def generate() -> catalog.Graph:
    model = llama_model(2)
    with catalog.record(model) as recording:
        model.generate(_TOKENS, min_new_tokens=500, max_new_tokens=500, do_sample=False)
    return recording.graph


MODELS = {
    "llama": llama,
    "deepseek": deepseek,
    "mixture": mixture,
    "generate": generate,
}


def requests(graph: catalog.Graph) -> Iterator[tuple[str, tuple[Any, ...], dict[str, Any]]]:
    layers = [unit for unit in graph.structure.units() if unit is not None]
    for by in ("module", "call"):
        for question in ("feeders", "consumers", "upstream", "downstream"):
            yield question, (layers[len(layers) // 2],), {"by": by}
        yield "path", (layers[0], layers[-1]), {"by": by}
        yield "edges", (1,), {"by": by}
    for question in ("tree", "ops", "costliest", "findings"):
        yield question, (), {}


def outcome(label: str, ask: Callable[[], Any]) -> tuple[float, str]:
    """Return the time, and the label with the setting that refused it, if any did."""
    start = time.perf_counter()
    try:
        ask()
    except catalog.CatalogError as error:
        if not (setting := re.search(r"CATALOG_\w+", str(error))):
            raise
        label = f"{label} refused by {setting[0]}"
    return time.perf_counter() - start, label


def ask_everything(stack: Stack, client: catalog.Client, name: str, graph: catalog.Graph) -> None:
    def check(question: str, values: tuple[Any, ...], named: dict[str, Any]) -> None:
        answer = client.ask(name, question, *values, **named)
        assert answer["items"] == graph.ask(question, *values, **named)["items"], question

    def get(path: str) -> None:
        stack.http.get(path).raise_for_status()

    work = {f"{asked[0]} {asked[2]}": partial(check, *asked) for asked in requests(graph)}
    work |= {f"export {kind}": partial(client.export, name, kind) for kind in FORMATS}
    work["diff"] = partial(client.diff, name, name)
    work["view"] = partial(get, f"/models/{name}/versions/latest/view")
    work["diff view"] = partial(get, f"/diff/view?a={name}&b={name}")
    results = [outcome(label, ask) for label, ask in work.items()]
    refusals = [f"{label} in {took:.1f} s" for took, label in results if "refused" in label]
    slowest = "; ".join(f"{label}, {took:.1f} s" for took, label in sorted(results)[:-4:-1])
    print(f"| {name}: {len(results)} requests | Slowest: {slowest} |", flush=True)
    print(f"| | {'; '.join(refusals) or 'None refused'} |", flush=True)


def time_edges(client: catalog.Client, name: str) -> None:
    def in_memory(**units: Any) -> None:
        client.edges(client.graph(name), **units)

    for units in ({}, {"depth": 4}, {"types": ["Linear"]}):
        took, label = outcome("edges", partial(client.edges, name, **units))
        ratio = (
            "" if "refused" in label else f", {took / seconds(partial(in_memory, **units)):.2f}×"
        )
        print(f"| {name}: {label} {units} | {took:.2f} s{ratio} |", flush=True)


def time_other_reader(client: catalog.Client) -> None:
    client.publish(residual(1000), "residual")
    client.publish(residual(8), "small")

    def ask() -> float:
        return seconds(partial(client.feeders, "small", "4.layer"))

    idle = [ask() for _ in range(400)][200:]
    with ThreadPoolExecutor(3) as pool:
        exports = [pool.submit(client.export, "residual", "networkx") for _ in range(3)]
        busy = []
        while not all(export.done() for export in exports):
            busy.append(ask())
    assert all(export.result() for export in exports)
    before, during = (statistics.quantiles(times, n=20)[-1] for times in (idle, busy))
    print(f"| `feeders` p95 during three exports | {during / before:.2f}× {before * 1000:.0f} ms |")


def measure(stack: Stack, models: list[str]) -> None:
    client = catalog.Client(stack.url, stack.token, timeout=600)
    print("| Work | Measured |\n|---|---|")
    for name in models:
        graph = MODELS[name]()
        took, label = outcome("publish", partial(client.publish, graph, name))
        print(f"| {name}, {len(graph.ops):,} ops: {label} | {took:.1f} s |", flush=True)
        if "refused" not in label:
            ask_everything(stack, client, name, graph)
            time_edges(client, name)
    time_other_reader(client)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    with fresh_stack("api") as running:
        measure(running, parser.parse_args().models)
