import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound
from catalog.graph.render.view import view
from tests.profiles.test_memory import Wrapped
from tests.versions import fails_before

PAUSE = 0.02


class SlowBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        time.sleep(PAUSE)
        return grad


class Pause(nn.Module):
    def __init__(self, backward):
        super().__init__()
        self.backward = backward

    def forward(self, x):
        if self.backward:
            return SlowBackward.apply(x)
        time.sleep(PAUSE)
        return x + 1


def model():
    return nn.Sequential(nn.Linear(8, 8), nn.Sequential(Pause(False), Pause(True)), nn.Linear(8, 8))


def test_time_goes_to_the_module_that_took_it_and_adds_up():
    found = catalog.profile(model(), torch.rand(2, 8))
    # A sleep has a lower bound, whatever the machine is doing.
    assert found.seconds("1.0") >= PAUSE and found.seconds("1.1", backward=True) >= PAUSE
    assert found.seconds("1.0") > found.seconds("1.1") > 0
    assert found.seconds("1.1", backward=True) > found.seconds("1.0", backward=True)
    for backward in (False, True):
        children = sum(found.seconds(name, backward=backward) for name in "012")
        assert found.seconds(backward=backward) >= children - 1e-8
    costs = found.costs()
    linear = costs["ops"][0]
    assert 0 < linear["forward"]["low"] <= linear["forward"]["median"] <= linear["forward"]["high"]
    assert linear["name"] == "linear" and linear["backward"]["median"] > 0
    assert costs["unwatched_forward"]["low"] >= PAUSE
    answer = found.memory(optimizer=None)
    assert answer["measured_bytes"] == pytest.approx(answer["peak_bytes"], rel=0.05)
    with pytest.raises(NotFound, match="no layer"):
        found.seconds("3")


def test_layers_that_torch_would_fuse_have_their_own_times():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    found = catalog.profile(layer, torch.rand(2, 3, 8))
    assert all(found.seconds(name) > 0 for name in ("self_attn", "linear1", "norm2"))
    assert torch.backends.mha.get_fastpath_enabled()


@fails_before("torch", "2.7", "torch's profiler follows no other thread")
def test_time_is_found_under_the_models_own_labels_and_on_its_threads():
    def run(self, x):
        with torch.profiler.record_function("ranker::encode"), torch.profiler.record_function("a"):
            x = self.here(x)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self.there, x).result()

    there = nn.Sequential(nn.Linear(8, 8), Pause(False), Pause(True))
    found = catalog.profile(Wrapped(run, here=Pause(False), there=there), torch.rand(2, 8))
    assert found.seconds("here") >= PAUSE and found.seconds("there.1") >= PAUSE
    assert found.seconds("there.2", backward=True) >= PAUSE


def test_a_timed_pass_that_runs_out_of_memory_keeps_the_memory():
    def run(self, x):
        if type(self.a.weight) is nn.Parameter and self.a.weight is not weight:
            raise torch.OutOfMemoryError("out of memory")
        return self.a(x)

    # The trace has the model's own weight, and only a timed pass has a real stand-in.
    layer = nn.Linear(8, 8)
    weight = layer.weight
    found = catalog.profile(Wrapped(run, a=layer), torch.rand(2, 8))
    assert found.summary()["forward_seconds"] is None and found.peak_bytes(9) > 0
    with pytest.raises(InvalidInput, match=r"no times.*out of memory"):
        found.seconds()


def test_times_that_were_not_taken_are_unknown():
    x = torch.rand(2, 8)
    untimed = catalog.profile(nn.Linear(8, 8), x, timing=False)
    assert untimed.summary()["forward_seconds"] is untimed.costs()["ops"][0]["forward"] is None
    for found, backward, message in [
        (untimed, False, "with timing"),
        (catalog.profile(nn.Linear(8, 8, device="meta"), x), False, "no weights"),
        (catalog.profile(nn.ReLU(), x), True, "no backward times"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            found.seconds(backward=backward)


@pytest.mark.cuda
def test_on_a_gpu_times_are_the_kernels_and_the_peak_is_the_allocators():
    layers = nn.Sequential(nn.Linear(2048, 2048), Pause(False), nn.Linear(2048, 2048)).cuda()
    found = catalog.profile(layers, torch.rand(4096, 2048, device="cuda"))
    assert found.device == torch.cuda.get_device_name()
    # The host sleeps in this layer, and its one kernel is quick.
    assert 0 < found.seconds("1") < PAUSE / 2
    assert found.seconds("0", backward=True) > 0
    for train in (False, True):
        answer = found.memory(train=train, optimizer=None)
        assert answer["peak_bytes"] == pytest.approx(answer["measured_bytes"], rel=0.05)

    optimizer = torch.optim.AdamW(layers.parameters())
    others = torch.cuda.memory_allocated() - sum(p.nbytes for p in layers.parameters())
    x = torch.rand(20000, 2048, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    for _ in range(2):
        layers(x).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    real = torch.cuda.max_memory_allocated() - others
    assert found.peak_bytes(batch=20000) == pytest.approx(real, rel=0.05)


def test_a_box_has_its_modules_time_and_calls_share_it():
    pause = Pause(False)
    profile = catalog.profile(nn.Sequential(model(), pause, nn.Tanh(), pause), torch.rand(2, 8))
    boxes = view(profile.graph, reveal="0.1.0")["nodes"]
    for path in ("0", "0.0", "0.1", "0.1.0", "1"):
        costs = [profile.node_cost(b) for b in boxes if b["path"] == path and b["spans"]]
        assert sum(c["forward_seconds"] for c in costs) == pytest.approx(
            profile.seconds(path), abs=1e-8
        )
        assert sum(c["saved_bytes"] for c in costs) == profile.saved_bytes(path)
    assert profile.seconds("1") > 2 * PAUSE  # None of which is an op's.
