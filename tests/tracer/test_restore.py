"""`trace` puts back all that a model and its inputs hold."""

import copy
import queue
import random
import threading
from collections import OrderedDict, deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import catalog
from tests.tracer.models import edges, net, toy_transformer

pytestmark = pytest.mark.filterwarnings("ignore")


class Slotted:
    __slots__ = ("count", "unset")


class Stateful(nn.Module):
    """Holds one of each kind of state, and changes those that its program names."""

    def __init__(self, program):
        super().__init__()
        self._program = program
        self.a, self.b, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.skip = nn.Identity()
        self.register_buffer("dense", torch.ones(4))
        self.register_buffer("grown", torch.zeros(0))
        self.register_buffer("coo", torch.eye(4).to_sparse())
        self.plain, self.array = torch.ones(4), np.ones(4, "float32")
        self.cache, self.order = {"seen": [1]}, OrderedDict(first=1, second=2)
        self.holder = SimpleNamespace(queue=deque([1]), names={"x"}, slotted=Slotted())
        self.holder.slotted.count = 0
        self.dice = random.Random(0), np.random.default_rng(0)
        self.hidden = [nn.BatchNorm1d(4)]
        self.optimizer = torch.optim.Adam(self.parameters(), lr=0.1)

    def forward(self, batch):
        h = self.a(batch["x"].clone())
        for name in self._program:
            result = STEPS[name](self, batch, h)
            h = result if isinstance(result, torch.Tensor) and result.shape == h.shape else h
        return self.b(h)


def train(m, batch, h):
    m.optimizer.zero_grad()
    m.norm.requires_grad_(True)(h.detach()).square().sum().backward()
    m.optimizer.step()
    return h.detach()


STEPS = {
    "normalise": lambda m, batch, h: m.norm(h),
    "pass through": lambda m, batch, h: m.skip(h),
    "drop": lambda m, batch, h: nn.functional.dropout(h),
    "unregistered": lambda m, batch, h: m.hidden[0](h),
    "write a buffer": lambda m, batch, h: h + m.dense.add_(1),
    "write a part": lambda m, batch, h: m.dense[1:3].zero_(),
    "replace a buffer": lambda m, batch, h: setattr(m, "dense", m.dense * 2),
    "resize": lambda m, batch, h: m.grown.resize_(5).fill_(2),
    "resize by out": lambda m, batch, h: torch.mean(h.detach(), 0, out=m.grown.resize_(0)),
    "decay": lambda m, batch, h: m.coo.mul_(0.5) @ h,
    "densify": lambda m, batch, h: m.coo.add_(torch.ones(4, 4).to_sparse()).sum(),
    "write a weight": lambda m, batch, h: m.b.weight.data.mul_(2).sum(),
    "swap data": lambda m, batch, h: setattr(m.b.bias, "data", m.b.bias.data + 1),
    "freeze": lambda m, batch, h: m.b.requires_grad_(False),
    "train": train,
    "eval": lambda m, batch, h: m.norm.eval(),
    "write an attribute": lambda m, batch, h: h * m.plain.mul_(2).clone(),
    "write an array": lambda m, batch, h: np.multiply(m.array, 2, out=m.array),
    "fill a cache": lambda m, batch, h: m.cache.update(last=h.detach(), seen=[*m.cache["seen"], 2]),
    "append": lambda m, batch, h: m.cache["seen"].append(3),
    "reorder": lambda m, batch, h: m.order.move_to_end("first"),
    "objects": lambda m, batch, h: (m.holder.queue.append(2), m.holder.names.add("y")),
    "slots": lambda m, batch, h: [setattr(m.holder.slotted, n, 1) for n in Slotted.__slots__],
    "roll": lambda m, batch, h: h * m.dice[0].random() * m.dice[1].random(),
    "overwrite an input": lambda m, batch, h: batch["x"].mul_(2),
    "replace an input": lambda m, batch, h: batch.update(x=h.detach(), extra=1),
    "scale pixels": lambda m, batch, h: h + torch.from_numpy(batch["pixels"]).div_(255),
}


def state(value):
    """Describe all that can be reached from `value`, in terms that compare with `==`."""
    if isinstance(value, torch.Tensor):
        grad = state(value.grad) if value.is_leaf else "no leaf"
        return value.detach().to_dense().tolist(), value.requires_grad, grad
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, random.Random):
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, Slotted):
        return [getattr(value, name, "unset") for name in value.__slots__]
    if isinstance(value, torch.optim.Optimizer):
        return state(value.state_dict())
    if isinstance(value, dict):
        return [(key, state(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | deque):
        return [state(item) for item in value]
    return state(vars(value)) if isinstance(value, nn.Module | SimpleNamespace) else value


def run(model, batch):
    torch.manual_seed(1)
    output = model(batch)
    if output.requires_grad:
        output.sum().backward()
    return output


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=5, unique=True), st.booleans())
def test_outputs_gradients_and_state_equal_those_of_an_untraced_copy(program, has_trained):
    torch.manual_seed(0)
    model = Stateful(program)
    batch = {"x": torch.randn(4, 4), "pixels": np.full(4, 255, "float32")}
    if has_trained:
        train(model, batch, batch["x"])
    plain, plain_batch = copy.deepcopy((model, batch))
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        theirs.grad = copy.deepcopy(ours.grad)

    catalog.trace(model, batch)
    assert state((model, batch)) == state((plain, plain_batch))

    try:
        expected = run(plain, plain_batch)
    except RuntimeError:  # The program overwrites what autograd needs.
        return
    with catalog.record(model):
        actual = run(model, batch)
    assert actual.tolist() == expected.tolist()
    assert state((model, batch)) == state((plain, plain_batch))


@pytest.mark.parametrize("step", STEPS)
def test_each_kind_of_state_is_put_back(step):
    model, batch = Stateful([step]), {"x": torch.randn(4, 4), "pixels": np.ones(4, "float32")}
    before = copy.deepcopy(state((model, batch)))
    catalog.trace(model, batch)
    assert state((model, batch)) == before


def test_a_plain_attribute_stays_set_if_nothing_else_changed():
    model = net(lambda m, x: (setattr(m, "seen", True), m.a(x))[1], "a")
    catalog.trace(model, torch.randn(4))
    assert model.seen


@pytest.mark.parametrize("owner", ["", "a"])
def test_a_flag_goes_back_with_the_weights_that_it_describes(owner):
    def forward(m, x):
        if not m.get_submodule(owner).ready:
            m.a.bias.data.copy_(-(x @ m.a.weight.T).mean(0))
            m.get_submodule(owner).ready = True
        return m.a(x)

    model, x = net(forward, "a"), torch.randn(64, 4) + 5
    model.get_submodule(owner).ready = False
    catalog.trace(model, x)
    assert model(x).mean(0).abs().max() < 1e-4


def test_a_position_goes_back_with_its_cache():
    def forward(m, x):
        m.cache.append(m.a(x))
        m.position += 1
        return m.cache[m.position - 1]

    model = net(forward, "a")
    model.cache, model.position = [], 0
    catalog.trace(model, torch.randn(4))
    assert (model.cache, model.position) == ([], 0)


def test_a_hook_that_initialises_and_removes_itself_goes_back_with_the_weights():
    def initialise(layer, _):
        nn.init.zeros_(layer.weight)
        handle.remove()

    model = nn.Linear(4, 4, bias=False)
    handle = model.register_forward_pre_hook(initialise)
    catalog.trace(model, torch.randn(4))
    assert model.weight.any()
    assert not model(torch.randn(4)).any()


def test_a_weight_that_a_hook_materialises_stays():
    class Late(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.UninitializedParameter()
            self.handle = self.register_forward_pre_hook(Late.build)

        def build(self, args):
            self.weight.materialize((4, args[0].shape[-1]))
            nn.init.ones_(self.weight)
            self.handle.remove()

        def forward(self, x):
            return x @ self.weight.T

    model = nn.Sequential(Late(), nn.BatchNorm1d(4))
    graph = catalog.trace(model, torch.randn(2, 3))
    assert (graph.edges(), graph.modules[1].params) == (edges("0>1"), 12)
    assert graph.document.backward.unreached == []
    assert model[0](torch.ones(3)).tolist() == [3] * 4


def test_observers_that_resize_their_buffers_are_put_back():
    from torch.ao import quantization

    model = nn.Sequential(nn.Conv2d(2, 4, 3))
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    quantization.prepare_qat(model, inplace=True)
    before = state(model.state_dict())
    catalog.trace(model, torch.randn(1, 2, 4, 4))
    assert state(model.state_dict()) == before


def test_a_compressed_sparse_buffer_is_put_back():
    model = net(lambda m, x: m.links.mul_(0.5) @ x)
    model.register_buffer("links", torch.eye(4).to_sparse_csr())
    catalog.trace(model, torch.randn(4, 4))
    assert torch.equal(model.links.to_dense(), torch.eye(4))


def test_a_backward_pass_that_was_pending_still_runs():
    model = net(lambda m, x: m.a(x) * m.scale.mul_(2), "a")
    model.register_buffer("scale", torch.ones(4))
    pending = (model.a.bias * model.scale).sum()
    catalog.trace(model, torch.randn(4))
    pending.backward()
    assert model.a.bias.grad.tolist() == [1] * 4


def test_a_buffer_is_not_left_tied_to_the_traces_graph():
    model = net(lambda m, x: m.total.add_(m.a(x)), "a")
    model.register_buffer("total", torch.zeros(4))
    catalog.trace(model, torch.randn(4))
    assert not model.total.requires_grad


def test_a_second_run_starts_from_where_the_first_did():
    def forward(m, x):
        h = m.a(x) if m.memory is None else m.b(x)
        m.memory = h.detach()
        return torch.autograd.grad(h.tanh().sum(), x, create_graph=True)

    model = net(forward, "a b")
    model.memory = None
    graph = catalog.trace(model, torch.randn(4, requires_grad=True))
    assert [module.calls for module in graph.modules] == [1, 1, 0]


def test_a_decoding_step_leaves_the_cache_as_long_as_it_was():
    model, inputs = toy_transformer("llama")
    with torch.no_grad():
        cache = model(inputs["input_ids"], use_cache=True).past_key_values
    catalog.trace(model, inputs["input_ids"][:, :1], {"past_key_values": cache})
    assert cache.get_seq_length() == 6


def test_an_object_that_threads_share_is_left_alone():
    model = net(lambda m, x: m.outbox.put("sent"))
    model.outbox = queue.Queue()
    catalog.trace(model, torch.randn(4))
    assert model.outbox.get_nowait() == "sent"


@pytest.mark.parametrize("draw", [lambda: torch.rand(()).item(), random.random, np.random.rand])
def test_another_threads_random_numbers_do_not_repeat(draw):
    requests, drawn = queue.Queue(), queue.Queue()

    def serve():
        while requests.get(timeout=60):
            drawn.put(draw())

    def ask():
        requests.put(True)
        return drawn.get(timeout=60)

    thread, numbers = threading.Thread(target=serve), []
    thread.start()
    catalog.trace(net(lambda m, x: (numbers.append(ask()), x + torch.rand(4))), torch.ones(4))
    numbers.append(ask())
    requests.put(False)
    thread.join()
    assert numbers[0] != numbers[1]


def test_the_random_state_is_put_back_beside_a_thread_that_draws_nothing():
    def forward(m, x):
        x = x + torch.rand(4)
        torch.manual_seed(7)
        return x + torch.rand(4)

    model, done = net(forward), threading.Event()
    threading.Thread(target=done.wait, args=(60,)).start()
    before = torch.get_rng_state()
    catalog.trace(model, torch.ones(4))
    done.set()
    assert torch.equal(torch.get_rng_state(), before)


def test_a_model_that_fuses_its_layers_on_first_use_is_put_back_whole():
    def forward(m, x):
        if not m.fused:
            m.a.weight.data.mul_(m.scale)
            del m.scale
            m.norm, m.fused = nn.Identity(), True
        return m.norm(m.a(x))

    model = net(forward, "a", norm=nn.BatchNorm1d(4))
    model.register_buffer("scale", torch.full((4,), 2.0))
    model.fused = False
    before = state(model.state_dict())
    graph = catalog.trace(model, torch.randn(4, 4))
    assert (state(model.state_dict()), model.fused) == (before, False)
    assert [spot.kind for spot in graph.blind_spots] == ["unseen_call"]
