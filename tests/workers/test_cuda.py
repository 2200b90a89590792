"""The real runner in its sandbox, on a GPU. No service is needed."""

import os

import pytest

from catalog.errors import TraceError, Unavailable
from catalog.sources.request import TraceRequest
from catalog_workers import placement
from tests.workers.runners import Recorder, factory, open_sandbox, runners_under, trace_code

pytestmark = pytest.mark.cuda

GPU_BYTES = 512 * 2**20
RESNET = TraceRequest(source="torchvision:resnet18")
# Says where its forward ran, after making a tensor of that many bytes there.
HUNGRY = """
import torch

class Hungry(torch.nn.Linear):
    def forward(self, x):
        scratch = x.new_empty({bytes} // 4)
        print("ran on", x.device)
        return super().forward(x)

def build():
    return torch.nn.Sequential(Hungry(4, 4), torch.nn.ReLU()), (torch.ones(1, 4),), {{}}
"""


@pytest.fixture(scope="module")
def sandbox():
    with open_sandbox("cuda:0", job_gpu_bytes=GPU_BYTES) as sandbox:
        print(f"isolation: {sandbox.level}. {sandbox.detail}")
        yield sandbox


def test_the_device_is_discovered(sandbox):
    import torch

    assert sandbox.device_name == torch.cuda.get_device_name(0)
    assert sandbox.device_bytes == GPU_BYTES


def test_a_gpu_costs_no_isolation(sandbox):
    with open_sandbox("cpu") as on_cpu:
        assert sandbox.level == on_cpu.level, sandbox.detail


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(Unavailable, match=r"(?s)No job can run on cuda:99.*cannot use it"):
        open_sandbox("cuda:99", isolation="none")


def test_the_graph_is_the_same_as_on_the_cpu(sandbox):
    on_gpu = placement.trace(sandbox, RESNET, "cuda:0", None, Recorder())
    on_cpu = placement.trace(sandbox, RESNET, "cpu", None, Recorder())
    assert (on_gpu.environment.device, on_cpu.environment.device) == ("cuda:0", "cpu")
    assert on_gpu.graph.feeders("layer2.1.bn1") == ["layer2.1.conv1"]
    assert len(on_gpu.graph.edges()) == 67
    assert on_gpu.graph.fingerprint == on_cpu.graph.fingerprint


def test_auto_takes_the_gpu_job_after_job(sandbox):
    for _ in range(2):
        recorder = Recorder()
        placed = trace_code(sandbox, HUNGRY.format(bytes=1024), recorder, device="auto")
        assert "ran on cuda:0" in recorder.output
        assert (placed.environment.device, recorder.notes) == ("cuda:0", [])


@pytest.mark.parametrize("wanted", ["auto", "cuda"])
def test_out_of_gpu_memory_falls_back_to_the_cpu_and_says_so(sandbox, wanted):
    recorder = Recorder()
    placed = trace_code(sandbox, HUNGRY.format(bytes=2 * GPU_BYTES), recorder, device=wanted)
    assert placed.environment.device == "cpu"
    assert "ran on cpu" in recorder.output
    assert recorder.notes == ["Out of GPU memory on cuda:0, so the job fell back to the CPU."]


def test_what_fits_nowhere_goes_weightless(sandbox):
    recorder = Recorder()
    request = TraceRequest(source="torchvision:resnet18", arguments={"num_classes": 10**10})
    placed = placement.trace(sandbox, request, "auto", None, recorder)
    assert (placed.environment.device, len(recorder.notes)) == ("meta", 2)
    assert len(placed.graph.edges()) == 67


def test_a_fault_on_the_gpu_does_not_reach_the_next_job(sandbox):
    body = "torch.ones(2, device='cuda')[torch.tensor([5], device='cuda')].sum().item()"
    with pytest.raises(TraceError, match=r"assert|CUDA"):
        trace_code(sandbox, factory(body), device="cuda")
    assert trace_code(sandbox, factory(), device="cuda").environment.device == "cuda:0"
    assert not runners_under(os.getpid())
