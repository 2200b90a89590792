import copy
import gc
import os
import pickle
import random
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import catalog
from catalog.tracer.containers import labelled_tensors
from tests import cases
from tests.tracer.models import edges, net, traced


def state_of(model):
    return {
        "weights": {name: tensor.clone() for name, tensor in model.state_dict().items()},
        "objects": [id(tensor) for tensor in (*model.parameters(), *model.buffers())],
        "grads": [None if p.grad is None else p.grad.clone() for p in model.parameters()],
        "modes": [module.training for module in model.modules()],
        "attributes": [len(vars(module)) for module in model.modules()],
        "hooks": [len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules()],
        "random": [torch.get_rng_state(), random.getstate()[1], np.random.get_state()[1]],
        "process": [id(threading.Thread.start), id(ThreadPoolExecutor.submit), *gc.get_threshold()],
        "stacks": [torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()],
    }


def assert_same(after, before):
    for part in before:
        if part == "grads":
            assert [g is None for g in after[part]] == [g is None for g in before[part]]
        pairs = [
            [g for g in s[part] if g is not None] if part == "grads" else s[part]
            for s in (after, before)
        ]
        torch.testing.assert_close(*pairs, rtol=0, atol=0, msg=part)


def meddle(m, x, fail=False):
    h = m.drop(m.norm(m.a(x * random.random() * np.random.rand())))
    m.count += 1
    m.count[0] = 7
    m.table = torch.cat([m.table, h.detach()[0]])
    m.b.weight.data = m.b.weight.data * 2
    m.b.bias.data.mul_(3)
    m.sized.resize_(8).fill_(1)
    m.b(h).sum().backward()
    m.norm.eval()
    if fail:
        raise ValueError("the model's own")
    return m.b(h.detach())


@pytest.mark.parametrize("fail", [False, True])
def test_a_model_that_changes_itself_is_put_back(fail, monkeypatch):
    # Python's and numpy's generators go back only if no other thread wakes, and pytest's may.
    monkeypatch.setattr(threading, "enumerate", list)
    model = net(meddle, "a b", norm=nn.BatchNorm1d(4), drop=nn.Dropout()).train()
    for name in ("count", "table", "sized"):
        model.register_buffer(name, torch.zeros(2))
    model.a.weight.grad = torch.ones(4, 4)
    x = torch.randn(4, 4)
    before = state_of(model)
    if fail:
        with pytest.raises(ValueError, match="the model's own"):
            catalog.trace(model, x, {"fail": True})
    else:
        catalog.trace(model, x)
    assert_same(state_of(model), before)


def test_an_input_that_the_model_overwrites_is_put_back():
    x = torch.full((3,), -1.0)
    catalog.trace(nn.ReLU(inplace=True), x)
    assert x.tolist() == [-1, -1, -1]


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_outputs_are_those_of_a_plain_run(name):
    model, args, kwargs = getattr(cases, name)()
    expected = model(*args, **kwargs)
    model, args, kwargs = getattr(cases, name)()
    with catalog.record(model):
        actual = model(*args, **kwargs)
    assert type(actual) is type(expected)
    torch.testing.assert_close(dict(labelled_tensors(actual)), dict(labelled_tensors(expected)))


def test_lazy_and_late_modules_stay_initialised():
    def forward(m, x):
        if not hasattr(m, "late"):
            m.late = nn.Sequential(nn.Linear(4, 4))
            m.stack.insert(0, nn.Tanh())
        return m.late(m.late(m.stack(m.lazy(x))))

    model = net(forward, lazy=nn.LazyLinear(4), stack=nn.Sequential(nn.ReLU()))
    graph = catalog.trace(model, torch.randn(4, 5))
    assert graph.edges() == edges("lazy>stack.0 stack.0>stack.1 stack.1>late.0 late.0>late.0")
    assert graph.ops[-1].inputs[1:] == ["late.0.weight", "late.0.bias"]
    assert graph.document.backward.unreached == []
    assert model.lazy.weight.shape == (4, 5)
    assert model.late[0].weight.abs().min() > 1e-20
    assert all("forward" not in vars(module) for module in model.modules())


def test_a_copy_made_in_mid_trace_is_a_plain_module():
    copies = []

    def forward(m, x):
        copies.extend([copy.deepcopy(m.a), pickle.loads(pickle.dumps(m.a))])
        return m.a(x)

    traced(forward, "a")
    assert [made.forward.__self__ for made in copies] == copies


def test_a_graph_holds_neither_the_model_nor_its_activations():
    made = []

    def forward(m, x):
        h = m.a(x).tanh()
        made.append(weakref.ref(h))
        h = m.b(h)
        assert made[0]() is None
        return h

    model = net(forward, "a b")
    graph = catalog.trace(model, torch.randn(4, 4))
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
    assert graph.edges() == edges("a>b")


def test_two_threads_trace_one_model_while_a_third_just_runs_it():
    meeting = threading.Barrier(3, timeout=60)

    def forward(m, x, order):
        for name in order:
            meeting.wait()
            x = getattr(m, name)(x)
        return x

    model, x = net(forward, "a b c"), torch.randn(4, 4)
    with ThreadPoolExecutor(3) as pool:
        first = pool.submit(catalog.trace, model, (x, "abc"))
        second = pool.submit(catalog.trace, model, (x, "cba"))
        plain = pool.submit(model, x, "bac")
    assert first.result().edges() == edges("a>b b>c")
    assert second.result().edges() == edges("c>b b>a")
    assert first.result().blind_spots == []
    plain.result().sum().backward()
    assert "forward" not in vars(model.a)


def test_threads_that_the_model_starts_or_keeps_are_followed():
    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()

    def forward(m, x):
        buffer = torch.zeros(8, 4)

        def fill(layer, rows):
            buffer[rows] = layer(x).detach()

        thread = threading.Thread(target=fill, args=(m.a, slice(0, 4)))
        thread.start()
        pool.submit(fill, m.b, slice(4, 8)).result()
        thread.join()
        return m.c(buffer[:4]), m.d(buffer[4:])

    with pool:
        assert traced(forward, "a b c d").edges() == edges("a>c b>d")


def test_a_trace_inside_a_trace_is_refused():
    model = nn.Linear(2, 2)
    with catalog.record(model), pytest.raises(catalog.CatalogError, match="already being traced"):
        catalog.trace(model, torch.randn(2))


SCRIPT = """
import catalog, torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.TransformerEncoderLayer(4, 2, 8)
        self.names = {"x", "y", "z"}
        self.folder = __file__

    def forward(self, x):
        buffer = torch.zeros(6, 4)
        for row in range(6):
            buffer[row] = self.block(x)[0]
        return buffer.sum()

print(catalog.trace(Model(), torch.randn(2, 4)).to_json())
"""


def test_the_document_is_the_same_in_any_process_and_folder(tmp_path):
    documents = []
    for seed in "12":
        (tmp_path / seed).mkdir()
        (tmp_path / seed / "model.py").write_text(SCRIPT)
        command = [sys.executable, str(tmp_path / seed / "model.py")]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        documents.append(subprocess.check_output(command, env=environment, text=True))
    assert documents[0] == documents[1]
    assert '"model.py:15"' in documents[0]


def test_a_generator_of_the_models_own_is_put_back():
    generator = torch.Generator().manual_seed(0)
    before = generator.get_state()

    def forward(m, x):
        noise = torch.randn(4, generator=generator)
        return m.a(x + noise).bernoulli_(0.5, generator=generator)

    catalog.trace(net(forward, "a"), torch.randn(4, 4))
    assert torch.equal(generator.get_state(), before)
