import copy
import ctypes
import io
import pickle
import queue
import threading
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import catalog
from tests.tracer.models import Layer, edges, net, toy_transformer, traced


def kinds(graph):
    return [(spot.kind, spot.module) for spot in graph.blind_spots]


@pytest.mark.parametrize(
    "leave",
    [
        lambda h: h.sum().item(),
        lambda h: h.tolist(),
        lambda h: h.detach().numpy(),
        lambda h: bool(h.sum() > 0),
        lambda h: float(h.detach().sum()),
        lambda h: range(h.argmax()),
        lambda h: torch.equal(h, h),
        lambda h: torch.allclose(h, h),
        lambda h: 1.0 in h,
        lambda h: h.data_ptr(),
        lambda h: f"{h.sum():.2f}",
        lambda h: torch.save(h, io.BytesIO()),
        lambda h: pickle.dumps({"result": h.detach()}),
    ],
)
def test_a_layers_output_that_leaves_torch_is_an_escape(leave):
    graph = traced(lambda m, x: (leave(m.a(x)), m.b(x))[1], "a b")
    assert kinds(graph) == [("escape", "")]
    line = leave.__code__.co_firstlineno
    assert graph.blind_spots[0].source.endswith(f"test_blind_spots.py:{line}")


def test_checks_on_inputs_and_weights_are_no_blind_spots():
    def forward(m, x):
        assert x.isfinite().all()
        assert m.a.weight.abs().max() < 100
        return m.check(x), m.a(x)

    check = Layer(lambda x: x * 2 if (x * 2).isfinite().all() else x)
    assert traced(forward, "a", check=check).blind_spots == []


def test_a_distribution_that_validates_its_arguments_is_no_blind_spot():
    def forward(m, x):
        return m.c(torch.distributions.Normal(m.a(x), m.b(x).exp()).rsample())

    graph = traced(forward, "a b c")
    assert graph.edges() == edges("a>c b>c")
    assert graph.blind_spots == []


def test_a_layer_that_returns_a_python_number_is_an_escape():
    graph = traced(lambda m, x: m.a(x * m.size(x)), "a", size=Layer(lambda x: x.norm().item()))
    assert kinds(graph) == [("escape", "size")]


def test_a_shallow_copy_is_no_escape():
    graph = traced(lambda m, x: m.b(copy.copy(m.a(x).detach())), "a b")
    assert (graph.edges(), graph.blind_spots) == (edges("a>b"), [])


def test_an_object_that_is_passed_through_is_reported():
    def forward(m, x):
        given = SimpleNamespace(held=m.a(x))
        assert m.skip(given) is given
        return m.b(given.held)

    assert kinds(traced(forward, "a b", skip=nn.Identity())) == [("unseen_call", "skip")]


def copy_raw(source, target):
    ctypes.memmove(target.data_ptr(), source.data_ptr(), source.nbytes)
    return target


@pytest.mark.parametrize("make", [torch.empty_like, torch.zeros_like, lambda h: h * 2])
def test_a_raw_kernel_is_an_untracked_write(make):
    kernel = Layer(lambda h: copy_raw(h, make(h)))
    graph = traced(lambda m, x: m.b(m.kernel(m.a(x))), "a b", kernel=kernel)
    assert kinds(graph) == [("untracked_write", "kernel")]
    assert "test_blind_spots.py" in graph.blind_spots[0].source


def test_an_extension_that_fills_an_empty_tensor_unseen_is_an_untracked_write():
    def extension(h):
        out = torch.empty_like(h)
        with torch._C.DisableTorchFunction():
            return copy_raw(h, out)

    graph = traced(lambda m, x: m.kernel(m.a(x)), "a", kernel=Layer(extension))
    assert kinds(graph) == [("untracked_write", "kernel")]


def test_a_write_through_numpy_is_an_untracked_write():
    def forward(m, x):
        h = torch.zeros(4, 4)
        h.numpy()[0] = 1
        return m.a(h)

    assert kinds(traced(forward, "a")) == [("untracked_write", "")]


def test_a_write_with_the_dispatcher_hidden_is_still_followed():
    def forward(m, x):
        h, other = m.a(x), m.b(x)
        with torch._C._DisableTorchDispatch():
            h.add_(other)
            doubled = h * 2
        return m.c(doubled)

    assert traced(forward, "a b c").edges() == edges("a>c b>c")


def test_work_done_by_a_thread_from_before_the_trace_is_reported():
    requests, answers = queue.Queue(), queue.Queue()

    def forward(m, x):
        requests.put((m.b, m.a(x)))
        return m.c(answers.get(timeout=60))

    def serve():
        layer, h = requests.get(timeout=60)
        answers.put(layer(h).relu())

    server = threading.Thread(target=serve)
    server.start()
    graph = traced(forward, "a b c")
    server.join()
    assert kinds(graph) == [("unseen_call", "c")]


def test_a_forward_that_is_reached_past_its_module_is_reported():
    stored = net(lambda m, x: m.b(m.run(m.a(x))), "a b", act=nn.Tanh())
    stored.run = stored.act.forward
    unbound = net(lambda m, x: nn.Linear.forward(m.b, m.a(x)), "a b")
    for model in (stored, unbound):
        assert kinds(catalog.trace(model, torch.randn(4, 4))) == [("unseen_call", "")]


def test_a_forward_that_calls_its_parent_class_is_one_call():
    class Scaled(nn.Linear):
        def forward(self, x):
            return super().forward(x) * 2

    graph = traced(lambda m, x: m.b(m.a(x)), "a", b=Scaled(4, 4))
    assert graph.edges() == edges("a>b")
    assert graph.blind_spots == []


def test_a_module_smuggled_into_the_tree_is_reported():
    def forward(m, x):
        m._modules["late"] = nn.Linear(4, 4)
        return m.b(m.late(m.a(x)))

    graph = traced(forward, "a b")
    assert kinds(graph) == [("unseen_call", "late")]


@pytest.mark.parametrize("kind", ["llama", "bert", "gpt2"])
def test_ordinary_models_have_none(kind):
    model, inputs = toy_transformer(kind)
    assert catalog.trace(model, (), inputs).blind_spots == []


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm1d(4, momentum=None), nn.InstanceNorm1d(4, track_running_stats=True)]
)
def test_a_norm_in_training_does_not_feed_itself(norm):
    model = net(lambda m, x: (m.norm(m.a(x)), m.norm(m.b(x))), "a b", norm=norm)
    graph = catalog.trace(model.train(), torch.randn(4, 4))
    assert graph.edges() == edges("a>norm b>norm")
    assert graph.blind_spots == []
