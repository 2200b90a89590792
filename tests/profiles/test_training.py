"""Optimizers and `fully_shard` are worked out from a profile. Here they really run."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch import nn

import catalog
from benchmarks.profiles import peak_of, stored_bytes
from tests.profiles.test_memory import Wrapped, real_peak
from tests.versions import fails_before

profile = partial(catalog.profile, timing=False)
WIDTH = 256


def blocks():
    def run(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)

    def block():
        return nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, WIDTH))

    layers = nn.ModuleList(block() for _ in range(4))
    return Wrapped(run, first=nn.Linear(8, WIDTH), blocks=layers, head=nn.Linear(WIDTH, 600))


@pytest.mark.parametrize(
    ("device", "name", "options"),
    [("cpu", "adamw_fused", {"fused": True}), ("meta", "adamw", {"foreach": True})],
)
def test_adamw_is_counted_as_the_device_runs_it(device, name, options):
    x = torch.rand(2, 8)
    real = real_peak(blocks(), {"x": x}, partial(torch.optim.AdamW, **options))
    found = profile(blocks().to(device), x).peak_bytes(optimizer=name)
    assert found == pytest.approx(real, rel=0.01)


@fails_before("torch", "2.11", "torchao needs that")
def test_8_bit_state_is_torchaos():
    from torchao.optim import AdamW8bit

    model = blocks()
    # Its update is compiled, so only the state is made here.
    make = AdamW8bit(model.parameters())._new_buffer
    state = [
        make(parameter, signed) for parameter in model.parameters() for signed in (True, False)
    ]
    answer = profile(model, torch.rand(2, 8)).memory(optimizer="adamw_8bit")
    assert answer["peak"]["parts"]["optimizer_state"] == pytest.approx(stored_bytes(state), 0.01)


def test_a_gpu_keeps_a_reserve_and_advice_fits():
    found = profile(blocks().to("meta"), torch.rand(2, 8))
    assert profile(blocks(), torch.rand(2, 8)).memory(fits="2GB")["reserve_bytes"] == 0
    limit = round((2**30 + found.peak_bytes() * 0.9) / 0.95)
    answer = found.memory(fits=limit)
    assert not answer["fit"]["fits"] and found.max_batch(limit) == 0
    assert [item["options"] for item in answer["advice"]] == [
        "--optimizer adamw_fused",
        "--optimizer adamw_8bit",
        "--gpus 2",
    ]
    assert found.memory(fits=limit, gpus=2)["fit"]["fits"]


def unseen_by_the_profiler(collective):
    """Run a collective on copies of its two tensors, in a thread that the profiler does not follow.

    gloo stages data in buffers of its own, which NCCL does not. And if gloo's worker thread is the
    last to let go of a tensor, the profiler misses that free, and counts the tensor for ever.
    """

    def on_copies(output, source, **options):
        result = output.clone()
        collective(result, source.clone(), **options)
        output.copy_(result)

    def run(*args, async_op=False, **named):
        tensors = [*args, *filter(torch.is_tensor, named.values())]
        options = {name: value for name, value in named.items() if not torch.is_tensor(value)}
        with ThreadPoolExecutor(1) as thread:
            thread.submit(on_copies, *tensors, **options).result()

    return run


# Each under its new name and its old one.
COLLECTIVES = (
    *("all_gather_single", "all_gather_into_tensor"),
    *("reduce_scatter_single", "reduce_scatter_tensor"),
)


def sharded_peaks(backend, gpus, rank, store):
    """Return real peaks under `fully_shard`, and those of a profile of the sharded model."""
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    shared = FakeStore() if backend == "fake" else torch.distributed.FileStore(store, gpus)
    torch.distributed.init_process_group(backend, store=shared, rank=rank, world_size=gpus)
    for name in vars(torch.distributed).keys() & COLLECTIVES:
        setattr(torch.distributed, name, unseen_by_the_profiler(getattr(torch.distributed, name)))
    mesh = torch.distributed.init_device_mesh("cpu", (gpus,))
    model = blocks()
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)
    found = catalog.profile(model, torch.rand(2, 8))
    assert all(parameter.grad is None for parameter in model.parameters())
    held = stored_bytes(parameter.to_local() for parameter in model.parameters())

    def steps(x):
        optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
        for _ in range(2):
            model(x).mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    peaks = []
    for batch, train in SIZES:
        x = torch.rand(batch, 8)
        real = peak_of(partial(steps if train else torch.no_grad()(model), x))
        peaks.append((held + x.nbytes + real, found.peak_bytes(batch, None, train, "sgd")))
    return peaks


SIZES = [(2, True), (1000, True), (100, False)]


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "gpus", "processes"), [("fake", 8, 1), ("gloo", 2, 2)])
def test_the_peak_on_each_gpu_is_fully_shards(backend, gpus, processes, tmp_path):
    code = f"from {__name__} import *; print(json.dumps(sharded_peaks(*json.loads(sys.argv[1]))))"
    ranks = [
        subprocess.Popen(
            [
                sys.executable,
                "-c",
                code,
                json.dumps([backend, gpus, rank, str(tmp_path / "store")]),
            ],
            stdout=subprocess.PIPE,
        )
        for rank in range(processes)
    ]
    try:
        printed = [rank.communicate(timeout=300)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    plain = profile(blocks(), torch.rand(2, 8))
    peaks = json.loads(printed[0].splitlines()[-1])
    for (batch, train), (real, of_sharded) in zip(SIZES, peaks, strict=True):
        assert plain.peak_bytes(batch, None, train, "sgd", gpus=gpus) == of_sharded
        assert of_sharded == pytest.approx(real, rel=0.05)
