"""Distinct real graphs: torchvision architectures, each at many input sizes.

They are traced once, in a child process, and kept in the user's cache folder.
"""

import gzip
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

from catalog.graph.document import VERSION
from catalog.graph.graph import Graph
from catalog.stack.cache import cache_root

# Ten, so that the first ten graphs are the same mix as any larger number.
ARCHITECTURES = (
    *("resnet50", "resnet18", "mobilenet_v2", "efficientnet_b0", "convnext_tiny"),
    *("regnet_y_400mf", "googlenet", "shufflenet_v2_x1_0", "squeezenet1_1", "mnasnet1_0"),
)


def model_name(number: int) -> str:
    return f"{ARCHITECTURES[number % len(ARCHITECTURES)]}-{number:04}"


def load(number: int) -> Graph:
    return Graph.from_json(gzip.decompress(_file(number).read_bytes()))


def prepare(numbers: range) -> None:
    """Trace those of the graphs that are not in the cache."""
    missing = [number for number in numbers if not _file(number).exists()]
    kinds = len(ARCHITECTURES)
    groups = [[n for n in missing if n % kinds == kind] for kind in range(kinds)]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_trace, filter(None, groups)))


def _trace(numbers: list[int]) -> None:
    import torch
    import torchvision

    import catalog

    torch.set_num_threads(1)
    name = ARCHITECTURES[numbers[0] % len(ARCHITECTURES)]
    options = {"init_weights": False, "aux_logits": False} if name == "googlenet" else {}
    model = torchvision.models.get_model(name, **options).eval()
    for number in numbers:
        height, width = divmod(number // len(ARCHITECTURES), 20)
        graph = catalog.trace(model, torch.zeros(1, 3, 32 + height, 32 + width))
        partial = _file(number).with_suffix(".partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(gzip.compress(graph.to_json().encode(), 1))
        partial.replace(_file(number))


def _file(number: int) -> Path:
    folder = f"benchmark-graphs-{VERSION}-{version('torch')}-{version('torchvision')}"
    return cache_root() / folder / f"{model_name(number)}.json.gz"
