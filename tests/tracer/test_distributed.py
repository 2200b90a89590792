"""Collectives, and tensor subclasses that keep their values in other tensors."""

import sys

import pytest
import torch
from torch import distributed
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import catalog
from tests.tracer.models import edges, net, traced
from tests.versions import fails_before

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def mesh():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    distributed.destroy_process_group()


def chain():
    return net(lambda m, x: m.c(m.b(m.a(x).relu())), "a b c")


@pytest.mark.parametrize(
    "collect",
    [
        lambda target, source: distributed.all_gather([target], source),
        lambda target, source: distributed.gather(source, [target]),
        lambda target, source: distributed.scatter(target, [source]),
        lambda target, source: distributed.all_to_all_single(target, source),
    ],
)
def test_a_collective_overwrites_its_target(collect):
    def forward(m, x):
        target = m.a(x).detach()
        collect(target, m.b(x).detach())
        return m.c(target)

    graph = traced(forward, "a b c")
    assert (graph.edges(), graph.blind_spots) == (edges("b>c"), [])


def test_a_reduction_in_place_keeps_its_source():
    def forward(m, x):
        h = m.a(x).detach()
        distributed.all_reduce(h)
        return m.b(h)

    graph = traced(forward, "a b")
    assert graph.edges() == edges("a>b")
    (reduction,) = (op for op in graph.ops if "c10d.allreduce_" in op.aten)
    assert graph.ops[-1].inputs[0] in reduction.outputs


def test_values_are_followed_into_a_subclass_and_out(mesh):
    def forward(m, x):
        return m.b((DTensor.from_local(m.a(x), mesh, [Shard(0)]) * 2).to_local())

    graph = traced(forward, "a b")
    assert (graph.edges(), graph.grad_edges()) == (edges("a>b"), edges("b>a"))
    assert graph.blind_spots == []


def test_a_write_to_a_subclass_reaches_the_tensor_inside(mesh):
    def forward(m, x):
        h, other = m.a(x).detach(), m.b(x).detach()
        DTensor.from_local(h, mesh).add_(DTensor.from_local(other, mesh))
        return m.c(h)

    assert traced(forward, "a b c").edges() == edges("a>c b>c")


def test_tensor_parallel_layers_have_the_edges_of_plain_ones(mesh):
    model = parallelize_module(chain(), mesh, {"a": ColwiseParallel(), "b": RowwiseParallel()})
    graph = catalog.trace(model, torch.randn(4, 4))
    assert (graph.edges(), graph.grad_edges()) == (edges("a>b b>c"), edges("c>b b>a"))
    assert graph.document.backward.unreached == []


@fails_before("torch", "2.7", "fully_shard needs a GPU")
def test_a_fully_sharded_model_trains_on_between_traces(mesh):
    model, plain, x = chain(), chain(), torch.randn(4, 4)
    for module in (model.a, model.b, model):
        fully_shard(module, mesh=mesh)
    for _ in range(2):
        graph = catalog.trace(model, x)
        assert (graph.edges(), graph.grad_edges()) == (edges("a>b b>c"), edges("c>b b>a"))
        assert graph.diff(catalog.trace(plain, x))["identical"]
        assert graph.document.backward.unreached == graph.document.backward.hidden == []
        for trained in (model, plain):
            trained(x).sum().backward()
    for sharded, whole in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(sharded.grad.full_tensor(), whole.grad)


@fails_before("torch", "2.7", "fully_shard needs a GPU")
def test_a_sharded_parameter_without_a_gradient_is_found(mesh):
    model = net(lambda m, x: m.b(m.a(x).detach()), "a b")
    for module in (model.a, model):
        fully_shard(module, mesh=mesh)
    assert catalog.trace(model, torch.randn(4, 4)).document.backward.unreached == [
        "a.weight",
        "a.bias",
    ]
