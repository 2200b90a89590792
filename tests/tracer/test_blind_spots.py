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


@pytest.mark.parametrize(
    "measure",
    [
        lambda h: len((h > 0).nonzero()),
        lambda h: h[h > 0].numel(),
        lambda h: (h[h[:, 0] > -9] * 2).size(0),
        lambda h: torch.where(h > 0)[0].shape[0],
        lambda h: h.round().unique().numel(),
        lambda h: len([*(h > -9).nonzero()]),
        lambda h: len(h[: h.argmax() % 3 + 1]),
    ],
)
def test_a_size_that_a_layers_output_decided_is_an_escape(measure):
    graph = traced(lambda m, x: m.b(x * measure(m.a(x))), "a b")
    assert set(kinds(graph)) == {("escape", "")}
    assert [op.volatile for op in graph.ops if op.name == "mul"][-1] == ["other"]
    assert any(tensor.dynamic_dims for tensor in graph.tensors)
    assert "unused_result" not in [finding["kind"] for finding in graph.findings()["items"]]


@pytest.mark.parametrize(
    "measure",
    [
        lambda h, x: h[x > 0].numel(),
        lambda h, x: h[h[:, 0] > 0].size(1),
        lambda h, x: (
            x.clone().index_add(0, (rows := (h[:, 0] > 0).nonzero()[:, 0]), h[rows]).shape[0]
        ),
        lambda h, x: torch.ones_like(h).sum().item(),
        lambda h, x: int(x.expand_as(h).sum()),
    ],
)
def test_a_check_that_takes_a_layers_output_only_for_its_shape_is_none(measure):
    assert traced(lambda m, x: m.b(x * measure(m.a(x), x)), "a b").blind_spots == []


class CallOnly(nn.Module):
    def __call__(self, x):
        return x.sin()


class CallFirst(nn.Identity):
    def __call__(self, x):
        return x.sin()


def test_a_module_with_only_a_call_method_is_a_layer():
    graph = traced(lambda m, x: m.b(m.own(m.a(x))), "a b", own=CallOnly())
    assert (graph.edges(), graph.blind_spots) == (edges("a>own own>b"), [])


def test_a_call_method_that_skips_forward_is_reported():
    graph = traced(lambda m, x: m.b(m.own(m.a(x))), "a b", own=CallFirst())
    assert kinds(graph) == [("unseen_call", "")]


@pytest.mark.parametrize("body", [nn.Tanh(), nn.Sequential(nn.Linear(4, 4), nn.ReLU())])
@pytest.mark.parametrize("is_early", [False, True])
def test_a_model_that_runs_a_copy_of_its_modules_says_so(body, is_early):
    early = copy.deepcopy(body)
    graph = traced(lambda m, x: (early if is_early else copy.deepcopy(m.body))(x), body=body)
    assert kinds(graph) == [("unseen_call", "")]


def test_a_module_in_a_plain_list_is_unregistered_and_no_blind_spot():
    hidden = [nn.Linear(4, 4)]
    graph = traced(lambda m, x: m.b(hidden[0](nn.ReLU()(m.a(x)))), "a b")
    assert graph.blind_spots == []
    assert [(m.type, m.trainable_params) for m in graph.document.unregistered] == [("Linear", 20)]


@pytest.mark.filterwarnings("ignore")
def test_a_flat_exported_program_says_that_its_layers_are_gone():
    x = torch.randn(4, 4)
    program = torch.export.export(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), (x,), strict=False)
    assert kinds(catalog.trace(program.module(), x)) == [("unseen_call", "")]
    graph = catalog.trace(torch.export.unflatten(program), x)
    assert (graph.edges(), graph.blind_spots) == (edges("0>1"), [])


@pytest.mark.parametrize(
    ("mask_of", "count"),
    [(lambda m, ids: ids == 0, 0), (lambda m, ids: m.embed(ids)[..., 0] > 9, 1)],
)
def test_the_encoders_test_of_its_padding_reads_only_the_mask(mask_of, count):
    def forward(m, ids):
        return m.encoder(m.embed(ids), src_key_padding_mask=mask_of(m, ids))

    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model, ids = net(forward), torch.tensor([[1, 2, 0]])
    model.embed, model.encoder = nn.Embedding(3, 4), nn.TransformerEncoder(layer, 1)
    graph = catalog.trace(model.eval(), ids)
    assert len(graph.blind_spots) == count
    # As in the graphs that are stored, so that an upgrade is no change.
    assert [op.used == op.inputs for op in graph.ops if "left_aligned" in op.name] == [True]
