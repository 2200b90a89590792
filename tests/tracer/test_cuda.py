import pytest
import torch
import torchvision
from torch import nn
from torch.utils.checkpoint import checkpoint

import catalog
from tests import cases
from tests.tracer.models import Layer, edges, net, toy_transformer

pytestmark = pytest.mark.cuda

# These two ask for the CPU by name.
ON_ANY_DEVICE = sorted(set(cases.EXPECTED) - {"case_autocast_data_parallel", "case_packed_lstm"})


@pytest.mark.parametrize("name", ON_ANY_DEVICE)
def test_known_cases(name):
    with torch.device("cuda"):
        graph = catalog.trace(*getattr(cases, name)())
    assert graph.edges() == cases.EXPECTED[name]
    assert bool(graph.blind_spots) == (name in cases.ESCAPES)


def test_a_cudnn_lstm():
    model, (ids, lengths), _ = cases.case_packed_lstm()
    graph = catalog.trace(model.cuda(), (ids.cuda(), lengths))
    assert graph.edges() == cases.EXPECTED["case_packed_lstm"]
    assert graph.blind_spots == []


@pytest.mark.parametrize("training", [False, True])
def test_resnet_has_the_fingerprint_that_it_has_on_the_cpu(training):
    model, x = torchvision.models.resnet18().train(training), torch.randn(2, 3, 64, 64)
    on_cpu = catalog.trace(model, x)
    on_gpu = catalog.trace(model.cuda(), x.cuda())
    assert on_gpu.fingerprint == on_cpu.fingerprint
    assert on_gpu.grad_edges() == on_cpu.grad_edges()
    assert on_gpu.modules[0].flops == on_cpu.modules[0].flops
    assert on_gpu.traced_with["device"] == "cuda:0"
    assert model.bn1.running_mean.abs().sum() == 0


@pytest.mark.parametrize("kind", ["llama", "bert", "gpt2"])
def test_transformers_have_the_edges_that_they_have_on_the_cpu(kind):
    model, inputs = toy_transformer(kind)
    on_cpu = catalog.trace(model, (), inputs)
    with torch.autocast("cuda", dtype=torch.bfloat16):
        on_gpu = catalog.trace(model.cuda(), (), {k: v.cuda() for k, v in inputs.items()})
    assert on_gpu.edges() == on_cpu.edges()
    assert on_gpu.blind_spots == []


def test_the_gpus_random_state_is_put_back():
    x = torch.ones(8, device="cuda")
    before = torch.cuda.get_rng_state()
    catalog.trace(nn.Dropout(), x)
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("make", [torch.empty_like, torch.zeros_like])
def test_a_triton_kernel_is_an_untracked_write(make):
    from tests.tracer.triton_kernel import double

    def launch(h):
        out = make(h)
        double[(1,)](h, out, 16)
        return out

    model = net(lambda m, x: m.b(m.kernel(m.a(x))), "a b", kernel=Layer(launch)).cuda()
    graph = catalog.trace(model, torch.randn(4, 4, device="cuda"))
    assert [(spot.kind, spot.module) for spot in graph.blind_spots] == [
        ("untracked_write", "kernel")
    ]
    assert "test_cuda.py" in graph.blind_spots[0].source


def test_data_parallel_replicas_count_as_their_originals():
    inner = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).cuda()
    devices = [0, torch.cuda.device_count() - 1]
    model = net(lambda m, x: m.b(m.wide(m.a(x))), "a b", wide=nn.DataParallel(inner, devices))
    graph = catalog.trace(model.cuda(), torch.randn(4, 4, device="cuda"), keep=True)
    assert graph.edges() == edges("a>wide.module.0 wide.module.0>wide.module.1 wide.module.1>b")
    assert graph.blind_spots == []
    assert graph.document.backward.unreached == []
    halves = [graph.value(op.outputs[0]) for op in graph.ops if op.name == "tanh"]
    assert [half.shape[0] for half in halves] == [2, 2]


def test_a_backward_pass_on_autograds_own_thread():
    model = net(lambda m, x: m.c(checkpoint(m.b, m.a(x), use_reentrant=False)), "a b c").cuda()
    with catalog.record(model) as run:
        model(torch.randn(4, 4, device="cuda")).sum().backward()
    assert run.graph.edges() == edges("a>b b>c")
    assert run.graph.grad_edges() == edges("c>b b>a")
    assert run.graph.blind_spots == []
    assert model.a.weight.grad is not None


@pytest.mark.parametrize("kind", ["llama", "bert", "gpt2"])
def test_a_transformer_has_the_fingerprint_that_it_has_on_the_cpu(kind):
    model, inputs = toy_transformer(kind)
    on_cpu = catalog.trace(model, (), inputs)
    on_gpu = catalog.trace(model.cuda(), (), {key: t.cuda() for key, t in inputs.items()})
    assert on_gpu.edges() == on_cpu.edges()
    assert on_gpu.fingerprint == on_cpu.fingerprint
