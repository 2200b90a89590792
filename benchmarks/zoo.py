"""Traces the model zoos, and reports each failure and blind spot. See docs/sources.md.

Each model is tried in a fork of one warm process, under limits on time and memory.
"""

import argparse
import gc
import json
import multiprocessing
import os
import re
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
import timm
import torch
import torchvision
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from benchmarks.gradients import disagreements
from catalog import CatalogError, Graph
from catalog.sources.build import _traced, trace_source, weight_bytes
from catalog.sources.request import TraceRequest
from catalog.tracer.weightless import Weightless

TARGETS = {"transformers": 0.9, "timm": 0.98, "torchvision": 1.0}
SECONDS = 1800
MEMORY = 5 * 2**30
# A model with weights up to this size is also traced for real, and the edges are compared.
COMPARED_BYTES = 100 * 2**20
# A larger language model is compared, and differentiated for real, at these sizes.
SMALL_CONFIG = {
    **{"num_hidden_layers": 4, "hidden_size": 128, "intermediate_size": 32},
    **{"num_attention_heads": 4, "num_key_value_heads": 4, "moe_intermediate_size": 16},
}
SMALL_CONFIG_BYTES = 2**30
# One that cannot do without weights is given them up to this size.
REAL_BYTES = 3 * 2**30
SIZE_WORDS = ("atto", "femto", "pico", "nano", "tiny", "small", "18", "26", "50", "b0", "base")


@dataclass
class Result:
    suite: str
    name: str
    devices: list[str] = field(default_factory=list)
    same_edges: bool | None = None
    same_gradients: bool | None = None
    has_unknown_flops: bool = False
    blind_spots: list[str] = field(default_factory=list)
    # Why it could not be traced without weights, and why not at all.
    weightless_error: str = ""
    error: str = ""
    runs_untraced: bool = True

    @property
    def is_clean(self) -> bool:
        return not (self.weightless_error or self.error or self.blind_spots)


def names(suite: str) -> list[str]:
    if suite == "torchvision":
        return torchvision.models.list_models()
    if suite == "transformers":
        return list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
    families = (timm.list_models(module=family) for family in timm.list_modules())
    return [min(family, key=size_rank) for family in families if family]


def size_rank(name: str) -> int:
    return next((rank for rank, word in enumerate(SIZE_WORDS) if word in name), len(SIZE_WORDS))


def examine(result: Result) -> Iterator[Result]:
    """Yield the result as it grows, so that a limit hit late does not lose what is known."""
    graphs = []
    try:
        with request_for(result) as request:
            try:
                graphs.append(traced(request, "meta", result))
            except CatalogError as error:
                result.weightless_error = cause(error)
                if weight_bytes(request) > REAL_BYTES:
                    raise
            yield result
            if not graphs or is_small(graphs[0]):
                graphs.append(traced(request, "cpu", result))
    except CatalogError as error:
        result.error = cause(error)
    if result.suite == "transformers" and len(graphs) == 1:
        # Some configs do not hold together at these sizes.
        with suppress(CatalogError), request_for(result, **SMALL_CONFIG) as request:
            if weight_bytes(request) <= SMALL_CONFIG_BYTES:
                graphs = [traced(request, device, result) for device in ("meta", "cpu")]
    if len(graphs) == 2:
        meta, real = graphs
        result.same_edges = (meta.edges(), meta.grad_edges()) == (real.edges(), real.grad_edges())
        if not result.same_edges:
            result.error = "The weightless edges differ from the real ones."
    yield result
    if not graphs and result.suite == "transformers" and "without weights" not in result.error:
        if own_error := untraced_error(result.name):
            result.runs_untraced, result.error = False, own_error
        yield result


@contextmanager
def request_for(result: Result, **sizes: int) -> Iterator[TraceRequest]:
    if result.suite != "transformers":
        yield TraceRequest(source=f"{result.suite}:{result.name}")
        return
    classes = [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[result.name]]
    config = {"model_type": result.name, "architectures": classes, **sizes}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        yield TraceRequest(source=f"hf:{folder}")


def is_small(graph: Graph) -> bool:
    return 4 * graph.modules[0].params <= COMPARED_BYTES


def traced(request: TraceRequest, device: str, result: Result) -> Graph:
    with _traced(request, device, None, lambda stage: None) as ((graph, _), example, inputs):
        model, (args, kwargs) = example.model, inputs
        graph = Graph.from_json(graph.to_json())  # Validates it.
        if device != "meta" or not is_small(graph):
            # Autograd runs on meta tensors too, and fills `.grad` with shapes.
            weightless = Weightless() if device == "meta" else nullcontext()
            with suppress(RuntimeError, CatalogError), weightless:  # Some have no backward pass.
                differing = disagreements(graph, model, lambda: model(*args, **kwargs))
                result.same_gradients = not differing
                if differing:
                    result.error = f"A backward pass differs on {', '.join(differing[:3])}."
    result.devices.append(device)
    result.has_unknown_flops |= graph.modules[0].uncounted_ops > 0
    spots = {f"{spot.source} ({spot.detail})" for spot in graph.blind_spots}
    result.blind_spots = sorted(spots.union(result.blind_spots))
    return graph


def untraced_error(model_type: str) -> str:
    """Run a default config with none of our code. Weights that are never written take no memory."""
    try:
        with torch.device("meta"):
            config = transformers.AutoConfig.for_model(model_type)
            model = transformers.AutoModelForCausalLM.from_config(config).eval()
    except Exception as error:
        return cause(error)
    model.to_empty(device="cpu")
    for buffer in model.buffers():
        buffer.zero_()
    try:
        with torch.no_grad():
            model(input_ids=torch.ones(1, 16, dtype=torch.long), use_cache=False)
    except Exception as error:
        return cause(error)
    return ""


def cause(error: BaseException) -> str:
    root = error.__cause__ or error
    text = " ".join(str(root).split()).partition(" Trace it ")[0][:200]
    return text if isinstance(root, CatalogError) else f"{type(root).__name__}: {text}"


def in_child(result: Result, pipe: Connection) -> None:
    for progress in examine(result):
        pipe.send(progress)


def limited(suite: str, name: str) -> Result:
    result = Result(suite, name)
    forking = multiprocessing.get_context("fork")
    receiver, sender = forking.Pipe(duplex=False)
    child = forking.Process(target=in_child, args=(result, sender))
    child.start()
    process, deadline = psutil.Process(child.pid), time.monotonic() + SECONDS
    while child.is_alive():
        if time.monotonic() > deadline or process.memory_info().rss > MEMORY:
            child.kill()
        child.join(0.1)
    while receiver.poll():
        result = receiver.recv()
    if child.exitcode and not result.error:
        result.error = f"Crashed, or ran past {SECONDS} s or {MEMORY >> 30} GiB ({child.exitcode})."
    return result


def warm_up() -> None:
    os.nice(10)
    torch.set_num_threads(1)  # A thread pool does not survive a fork.
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.LlamaModel  # noqa: B018  (It loads what most models share.)
    trace_source(TraceRequest(source="torchvision:resnet18"), "meta")
    gc.freeze()  # Or each fork's collector copies every page.


def report(results: list[Result]) -> None:
    print("| Zoo | Models | Run untraced | Traced | Target | Weightless ", end="")
    print("| Same edges | Same gradients | Blind |")
    print("|---|---|---|---|---|---|---|---|---|")
    for suite, target in TARGETS.items():
        total: Counter[str] = Counter()
        for result in (result for result in results if result.suite == suite):
            total.update(
                models=1,
                run=int(result.runs_untraced),
                traced=int(not result.error),
                weightless=int("meta" in result.devices),
                compared=int(result.same_edges is not None),
                same=int(bool(result.same_edges)),
                differentiated=int(result.same_gradients is not None),
                agreed=int(bool(result.same_gradients)),
                blind=int(bool(result.blind_spots)),
            )
        if total["run"]:
            print(
                f"| {suite} | {total['models']} | {total['run']} | {total['traced']} "
                f"({total['traced'] / total['run']:.1%}) | {target:.0%} | {total['weightless']} | "
                f"{total['same']} of {total['compared']} | "
                f"{total['agreed']} of {total['differentiated']} | {total['blind']} |"
            )
    print("\n| Model | Outcome | Cause |\n|---|---|---|")
    for result in results:
        outcomes = {
            "failed" if result.runs_untraced else "does not run untraced": result.error,
            "needs weights": "" if result.error else result.weightless_error,
            "unknown FLOPs": "an op has no formula" if result.has_unknown_flops else "",
            "no backward pass": "" if result.error or result.same_gradients else "it raised",
            "blind spots": ", ".join(result.blind_spots),
        }
        for outcome, why in outcomes.items():
            if why:
                print(f"| {result.suite}:{result.name} | {outcome} | {why.replace('|', '/')} |")


def main(only: str = "", journal: Path | None = None, retry: bool = False) -> None:
    lines = journal.read_text().splitlines() if journal and journal.exists() else []
    done = {(row["suite"], row["name"]): Result(**row) for row in map(json.loads, lines)}
    wanted = [(s, name) for s in TARGETS for name in names(s) if re.search(only, f"{s}:{name}")]
    warm_up()
    for key in wanted:
        if key not in done or (retry and not done[key].is_clean):
            done[key] = limited(*key)
            if journal:
                with journal.open("a") as file:
                    print(json.dumps(asdict(done[key])), file=file)
    report([done[key] for key in wanted])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression, such as ^timm:")
    parser.add_argument("--journal", type=Path, help="a file of results, to resume from")
    parser.add_argument("--retry", action="store_true", help="redo those that were not clean")
    main(**vars(parser.parse_args()))
