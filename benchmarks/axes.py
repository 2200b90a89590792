"""Checks shapes and coupled channels on the three zoos at small size. See docs/performance.md.

Shapes are held against a real run at another batch and length. Channels are held against a swap:
two units change places in every coupled slice, in float64, and the result must stay as it was.
"""

import argparse
import gc
import json
import random
import re
import signal
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import torch
import torch_pruning
import transformers
from torch import nn

import catalog
from benchmarks import small_zoo
from catalog.errors import InvalidInput
from catalog.graph.axes import Axes
from tests.axes.oracles import Slices, coupled_slices, first_tensor, randomise, survives_swap

ASKED = {"batch": 3, "length": 13}
# A swap is two runs of the model, so each model gets a random few of its layers.
SWAPS = 3
# Of CPU time. Torch-Pruning takes minutes for one group of some transformers.
PEER_SECONDS = 2
PRODUCTS = (nn.Linear, nn.Conv1d, nn.Conv2d, transformers.pytorch_utils.Conv1D)


def real_shapes(model: nn.Module, given: torch.Tensor) -> dict[str, list[int]]:
    """Return the shape of each module's first result."""
    real: dict[str, list[int]] = {}

    def note(path: str, _module: nn.Module, _args: object, result: object) -> None:
        with suppress(StopIteration):
            real.setdefault(path, list(first_tensor(result).shape))

    hooks = [m.register_forward_hook(partial(note, path)) for path, m in model.named_modules()]
    model(given)
    for hook in hooks:
        hook.remove()
    return real


def check_shapes(graph: catalog.Graph, real: dict[str, list[int]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    layers = {module.path for module in graph.modules if module.is_layer}
    for path, sizes in ((path, sizes) for path, sizes in real.items() if path in layers):
        shape = graph.shape(path)
        said = [None if size is None else eval(str(size), dict(ASKED)) for size in shape]
        if len(said) != len(sizes) or any(
            s not in (None, n) for s, n in zip(said, sizes, strict=True)
        ):
            print(f"  wrong shape: {path} {shape} {sizes}")
            counts["wrong shapes"] += 1
        counts.update({"layers": 1, "known shapes": int(None not in shape)})
    return counts


def swaps(
    model: nn.Module, given: torch.Tensor, path: str, slices: Callable[[str, int], Slices]
) -> bool | None:
    """Swap the unit of a layer's first channel with the next. None is no answer."""
    ours = slices(path, 0)
    weight = model.get_submodule(path).weight
    name = next(name for name, other in model.named_parameters() if other is weight)
    dim = int(isinstance(model.get_submodule(path), PRODUCTS[-1]))
    others = [at for at in range(weight.shape[dim]) if at not in ours.get((name, dim), ())]
    if not ours or not others:
        return None
    try:
        theirs = slices(path, others[0])
    except InvalidInput:  # A grouped layer's result has its groups as a dimension of their own.
        theirs = slices(path, 1)
    return survives_swap(model, given, ours, theirs)


@contextmanager
def time_limit() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, PEER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def torch_pruning_slices(model: nn.Module, given: torch.Tensor) -> Callable[[str, int], Slices]:
    """Ask Torch-Pruning's dependency graph, with its manual's hint of each attention's heads."""
    with torch.enable_grad():
        graph = torch_pruning.DependencyGraph().build_dependency(
            model, given, output_transform=first_tensor, verbose=False
        )

    @time_limit()
    def slices(path: str, channel: int) -> Slices:
        tensors = (*model.named_parameters(), *model.named_buffers())
        names = {id(tensor): name for name, tensor in tensors}
        layer = model.get_submodule(path)
        prune = graph.get_pruner_of_module(layer).prune_out_channels
        group = graph.get_pruning_group(layer, prune, hinted(model, path, channel))
        found: Slices = {}
        for dependency, indices in group:
            is_output = graph.is_out_channel_pruning_fn(dependency.handler)
            for tensor, dim in pruned_by(dependency.target, is_output):
                key = (names[id(tensor)], dim)
                found[key] = sorted({*found.get(key, ()), *map(int, indices)})
        return found

    return slices


def hinted(model: nn.Module, path: str, channel: int) -> list[int]:
    """Return the whole head that holds a channel, as `num_heads=` makes its pruners choose."""
    parent, _, name = path.rpartition(".")
    attention, layer = model.get_submodule(parent), model.get_submodule(path)
    fused = 3 if name == "qkv" else 1
    width = getattr(attention, "head_dim", None)
    if heads := not width and getattr(attention, "num_heads", None):
        width = len(layer.weight) // fused // heads
    if not width or not re.fullmatch("qkv|[qkv](_proj)?|query|key|value", name):
        return [channel]
    size = len(layer.weight) // fused
    first = channel % size // width * width
    return [part * size + first + at for part in range(fused) for at in range(width)]


def pruned_by(node: object, is_output: bool) -> list[tuple[torch.Tensor, int]]:
    """Return the tensors that Torch-Pruning cuts for a node, each with its dimension."""
    module = node.module
    if isinstance(module, nn.Parameter):
        return [(module, node.pruning_dim % module.ndim)]
    tensors = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
    if isinstance(module, nn.Embedding):
        return [(module.weight, 1)]
    is_depthwise = getattr(module, "groups", 1) == getattr(module, "out_channels", 0) > 1
    if isinstance(module, PRODUCTS) and not (is_output or is_depthwise):
        return [(module.weight, 1)]
    return [(tensor, 0) for tensor in tensors if tensor.ndim]


def check_channels(graph: catalog.Graph, model: nn.Module, given: torch.Tensor) -> Counter[str]:
    ours = partial(coupled_slices, graph)
    ran = [module.path for module in graph.modules if module.calls]
    products = [path for path in ran if isinstance(model.get_submodule(path), PRODUCTS)]
    answers = {path: graph.coupled(path, [0]) for path in products}
    hidden = [path for path in products if "model's output" not in (answers[path]["fixed"] or "")]
    counts = Counter(
        {"hidden": len(hidden), "grouped": sum(not answers[p]["fixed"] for p in hidden)}
    )
    theirs, hooks = None, {module: module._forward_hooks.copy() for module in model.modules()}
    with suppress(Exception), time_limit():
        theirs = torch_pruning_slices(model, given)
    for module, own in hooks.items():  # Torch-Pruning leaves its hooks behind when it fails.
        module._forward_hooks = own
    try:
        first_tensor(model.double()(given.double() if given.is_floating_point() else given))
        given = given.double() if given.is_floating_point() else given
    except Exception:  # It has no float64 kernel.
        model.float()
    plain = [path for path in hidden if isinstance(model.get_submodule(path).weight, nn.Parameter)]
    for path in random.Random(0).sample(plain, min(SWAPS, len(plain))):
        verdict = swaps(model, given, path, ours)
        counts[f"ours {verdict}"] += 1
        if verdict is False:
            print(f"  wrong channels: {path}")
        try:
            verdict = theirs and swaps(model, given, path, theirs)
        except TimeoutError:
            verdict = theirs = None
        except Exception:
            verdict = None
        counts[f"theirs {verdict}"] += 1
    return counts


@torch.no_grad()
def examine(source: str) -> Counter[str]:
    torch.manual_seed(0)
    try:
        model, example = small_zoo.build(source)
        randomise(model)
        given = example(1, 7)
        real = real_shapes(model, example(*ASKED.values()))
    except Exception:  # It is too large, or its config does not hold together at toy size.
        return Counter()
    gc.collect()
    start = time.process_time()
    graph = catalog.trace(model, given)
    traced = time.process_time()
    axes = Axes(graph.document, graph.structure.tensors)
    axes.shape(graph.document.outputs[0])
    counts = Counter(models=1, tracing=traced - start, axes=time.process_time() - traced)
    counts.update(check_shapes(graph, real))
    counts.update(check_channels(graph, model, given))
    return counts


def growth() -> float:
    """Return how many times as long the axes of ten times the blocks take."""
    seconds = []
    for blocks in (20, 200):
        model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), blocks).eval()
        graph = catalog.trace(nn.Sequential(nn.Embedding(9, 8), model), torch.ones(5, 2).long())
        times = []
        for _ in range(5):
            start = time.process_time()
            Axes(graph.document, graph.structure.tensors).shape(graph.document.outputs[0])
            times.append(time.process_time() - start)
        seconds.append(min(times))
    return seconds[1] / seconds[0]


def report(results: dict[str, Counter[str]]) -> None:
    print(
        "| Zoo | Models | Known shapes | Wrong | Layers with a group | Swaps: right, wrong, ",
        end="",
    )
    print("no answer | Torch-Pruning | Time, of a trace's |\n|---|---|---|---|---|---|---|---|")
    for zoo in ("torchvision", "timm", "transformers"):
        total = sum((counts for name, counts in results.items() if name.startswith(zoo)), Counter())
        if total:
            verdicts = [
                ", ".join(str(total[f"{who} {verdict}"]) for verdict in (True, False, None))
                for who in ("ours", "theirs")
            ]
            print(
                f"| {zoo} | {total['models']} | {total['known shapes'] / total['layers']:.1%} | "
                f"{total['wrong shapes']} | {total['grouped'] / total['hidden']:.1%} | "
                f"{' | '.join(verdicts)} | {total['axes'] / total['tracing']:.2f} |"
            )
    print(f"\nTen times the ops take {growth():.1f} times as long.")


def main(only: str = "", journal: Path | None = None) -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    catalog.trace(nn.Linear(1, 1), torch.ones(1))  # The first trace imports much of torch.
    transformers.LlamaModel  # noqa: B018  (It loads what most models share.)
    gc.freeze()
    lines = journal.read_text().splitlines() if journal and journal.exists() else []
    done = {name: Counter(counts) for name, counts in map(json.loads, lines)}
    wanted = [name for name in small_zoo.names() if re.search(only, name)]
    for name in wanted:
        if name not in done:
            print(name, flush=True)
            done[name] = examine(name)
            if journal:
                with journal.open("a") as file:
                    print(json.dumps([name, done[name]]), file=file)
    report({name: done[name] for name in wanted})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression, such as ^timm:")
    parser.add_argument("--journal", type=Path, help="a file of results, to resume from")
    main(**vars(parser.parse_args()))
