"""Runs torch's own operator and module samples under `record`. See docs/sources.md.

Each sample must give the result of a plain run. Each operand that changes the result when it is
disturbed must have an edge to it. And where the profiler sees a matrix product, the FLOPs must be
counted or marked as unknown.
"""

import argparse
import copy
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map_only

import catalog

PRODUCTS = {
    f"aten::{name}"
    for name in ("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "convolution")
}
DTYPES = (torch.float32, torch.int64, torch.complex64, torch.bool, torch.bfloat16)


class Sample(NamedTuple):
    name: str
    # Returns a new copy of what to run, since a module may change as it runs.
    make: Callable[[], Callable[..., Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Copy(nn.Module):
    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return [tensor.clone() for tensor in tensors]


class Probe(nn.Module):
    """Takes each operand from a layer of its own, and hands all results to one."""

    def __init__(self, sample: Sample, disturbed: int | None = None) -> None:
        super().__init__()
        self.sources = nn.ModuleList(Copy() for _ in tensors_in((sample.args, sample.kwargs)))
        self.run = sample.make()
        self.sink = Copy()
        self._sample, self._disturbed = sample, disturbed

    def forward(self) -> Any:
        sources = enumerate(self.sources)

        def feed(tensor: Tensor) -> Tensor:
            position, source = next(sources)
            return source(disturb(tensor) if position == self._disturbed else tensor)[0]

        torch.manual_seed(0)
        args, kwargs = tree_map_only(Tensor, feed, (self._sample.args, self._sample.kwargs))
        result = self.run(*args, **kwargs)
        others = [leaf for leaf in tree_leaves(result) if not isinstance(leaf, Tensor)]
        return self.sink(*tensors_in(result)), others


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def disturb(tensor: Tensor) -> Tensor:
    """Change the values, but keep indexes in range and positive numbers positive."""
    if tensor.is_floating_point() or tensor.is_complex():
        return tensor * 0.75
    return ~tensor if tensor.dtype is torch.bool else tensor.flatten().roll(1).view(tensor.shape)


def same(first: Any, second: Any) -> bool:
    if repr(first[1]) != repr(second[1]):
        return False
    try:
        torch.testing.assert_close(first[0], second[0], rtol=1e-5, atol=1e-6, equal_nan=True)
    except AssertionError:
        return False
    return True


def check(sample: Sample) -> Iterator[str]:
    """Yield what is notable about one sample."""
    try:
        with torch.autograd.profiler_legacy.profile(record_shapes=True) as profile:
            expected = Probe(sample)()
    except Exception:
        yield "does not run untraced"
        return
    probe = Probe(sample)
    try:
        with catalog.record(probe) as run:
            actual = probe()
        graph = catalog.Graph.from_json(run.graph.to_json())
    except Exception as error:
        yield f"error: {type(error).__name__}: {' '.join(str(error).split())[:120]}"
        return
    if "empty" in sample.name:
        yield "gives uninitialised memory"
    elif not same(expected, actual):
        yield "result differs"
    elif graph.blind_spots:
        yield "blind spot"
    elif any(has_missing_edge(sample, at, expected, graph) for at in range(len(probe.sources))):
        yield "missing edge"
    multiplies = any(
        event.name in PRODUCTS and all(0 not in shape for shape in event.input_shapes)
        for event in profile.function_events
    )
    if graph.modules[0].uncounted_ops:
        yield "unknown FLOPs"
    elif multiplies and not graph.modules[0].flops:
        yield "silent zero"


def has_missing_edge(sample: Sample, position: int, expected: Any, graph: catalog.Graph) -> bool:
    if not expected[0] or f"sources.{position}" in graph.upstream("sink"):
        return False
    try:
        return not same(expected, Probe(sample, position)())
    except Exception:  # The disturbed operand is out of the op's domain.
        return False


def operator_samples(only: str, count: int) -> Iterator[Sample]:
    for info in op_db:
        dtypes = [dtype for dtype in DTYPES if dtype in info.supported_dtypes("cpu")]
        if dtypes and re.search(only, info.full_name):
            for given in spread(info.sample_inputs("cpu", dtypes[0]), count):
                args = (given.input, *given.args)
                yield Sample(info.full_name, lambda op=info.op: op, args, given.kwargs)


def module_samples(only: str, count: int) -> Iterator[Sample]:
    for info in module_db:
        for training in (False, True) if re.search(only, info.name) else ():
            inputs = info.module_inputs_func(info, "cpu", torch.float32, False, training)
            for given in spread(inputs, count):
                made, called = given.constructor_input, given.forward_input
                if called is not None:
                    module = info.module_cls(*made.args, **made.kwargs).float().train(training)
                    yield Sample(
                        info.name, partial(copy.deepcopy, module), called.args, called.kwargs
                    )


def spread(samples: Any, count: int) -> list[Any]:
    """Take samples from all over the list, whose first ones are often scalars or empty."""
    torch.manual_seed(0)
    listed = list(islice(samples, 50 * count))
    return listed[:: -max(1, len(listed) // count)][:count]


def main(only: str, samples: int) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for title, source in (("Operators", operator_samples), ("Modules", module_samples)):
        tried: Counter[str] = Counter()
        notes: dict[str, Counter[str]] = {}
        for sample in source(only, samples):
            tried[sample.name] += 1
            for note in check(sample):
                notes.setdefault(note, Counter())[sample.name] += 1
        print(f"\n{title}: {tried.total()} samples of {len(tried)}\n")
        print("| Outcome | Samples | Of |\n|---|---|---|")
        for note, names in sorted(notes.items()):
            print(f"| {note} | {names.total()} | {', '.join(names)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the names")
    parser.add_argument("--samples", type=int, default=5, help="how many to take of each")
    main(**vars(parser.parse_args()))
