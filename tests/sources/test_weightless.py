"""A model on the meta device has the edges of a real run, or says why it cannot."""

import copy
import inspect
import json
import subprocess
import sys

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

import catalog
from catalog.errors import TraceError
from catalog.tracer.weightless import Weightless
from tests import cases
from tests.versions import fails_before

LANGUAGE_MODELS = {
    "llama": {"num_key_value_heads": 2, "intermediate_size": 16},
    "qwen3": {"num_key_value_heads": 2, "intermediate_size": 16},
    "mixtral": {"num_key_value_heads": 2, "intermediate_size": 16, "num_local_experts": 4},
    "gpt2": {},
    "bert": {"intermediate_size": 16, "is_decoder": True},
}


class Program(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.c = (nn.Linear(4, 4) for _ in range(3))
        self.lstm = nn.LSTM(4, 4)
        self.register_buffer("steps", torch.tensor(2))
        self.body = body

    def forward(self, x):
        return self.body(self, x)


def without_weights(model):
    model = copy.deepcopy(model)
    Weightless().strip(model)
    return model


def example():
    return torch.arange(12.0).view(3, 4) - 5


@pytest.mark.parametrize("name", sorted(cases.EXPECTED.keys() - cases.ESCAPES))
def test_known_answers(name):
    model, args, kwargs = getattr(cases, name)()
    Weightless().strip(model)
    assert catalog.trace(model, args, kwargs).edges() == cases.EXPECTED[name]


def literal_on_the_models_device(m, x):
    h = m.a(x)
    return m.b(h) if torch.tensor([1, 2], device=h.device).sum() == 3 else m.c(h)


def made_like_an_activation(m, x):
    h = m.a(x)
    count = torch.ones_like(h).sum() + h.new_tensor([1.0]).item() + h.new_empty(2).fill_(1).sum()
    return m.b(h) if count == 15 else m.c(h)


def input_read_in_python(m, x):
    h = m.a(x)
    same = x.to(h).type_as(h).cpu().numpy().tolist() == x.tolist() and x.device == h.device
    return m.b(h) if same else m.c(h)


def loop_over_a_buffer(m, x):
    for layer in [m.a, m.b, m.c][: m.steps]:
        x = layer(x)
    return x


def masks_from_the_input(m, x):
    h = m.a(x)
    rows = h[x[:, 0] < 0]
    h[x < 0] = 0
    return m.b(rows[[0, 1]]), m.c(h.masked_select(x > 2))


def pieces_of_a_real_buffer(m, x):
    buffer = torch.zeros(2, 3, 4)
    buffer[0] = m.a(x)
    buffer[1] = m.b(x)
    return m.c(buffer[1])


def out_into_an_empty_tensor(m, x):
    out = torch.empty(0)
    with torch.no_grad():
        torch.add(m.a(x), x, out=out)
    return m.b(out)


def data_of_a_real_tensor(m, x):
    holder = torch.zeros(1)
    holder.data = m.a(x)
    return m.b(holder)


def moves_that_return_their_input(m, x):
    h = m.a(x)
    h.cpu().to("cpu").to(x).type(torch.FloatTensor).add_(m.b(x))
    return m.c(h)


def packed_sequence(m, x):
    packed = nn.utils.rnn.pack_padded_sequence(m.a(x.expand(2, 3, 4)), (x > -4).sum(1).flip(0) // 2)
    padded, lengths = nn.utils.rnn.pad_packed_sequence(m.lstm(packed)[0])
    return m.b(padded) if lengths.tolist() == [2, 2, 1] else m.c(padded)


def real_query(m, x):
    return m.c(functional.scaled_dot_product_attention(x, m.a(x), m.lstm(x)[0]))


def autocast_switched_off(m, x):
    h = m.a(x)
    with torch.autocast(h.device.type, enabled=False):
        return m.b(functional.one_hot(h.argmax(1), 4).float())


def sampling_with_checked_arguments(m, x):
    return m.c(torch.distributions.Normal(m.a(x), m.b(x).exp()).rsample())


def inference_mode(m, x):
    with torch.inference_mode():
        return m.c(m.a(x).reshape(3, 4)[x[:, 0] < 0].contiguous())


@pytest.mark.parametrize(
    "body",
    [
        literal_on_the_models_device,
        made_like_an_activation,
        input_read_in_python,
        loop_over_a_buffer,
        masks_from_the_input,
        pieces_of_a_real_buffer,
        out_into_an_empty_tensor,
        data_of_a_real_tensor,
        moves_that_return_their_input,
        packed_sequence,
        real_query,
        autocast_switched_off,
        sampling_with_checked_arguments,
        inference_mode,
    ],
)
def test_the_same_as_a_real_run(body):
    model = Program(body)
    real = catalog.trace(model, example())
    weightless = catalog.trace(without_weights(model), example())
    assert weightless.edges() == real.edges() != set()
    assert weightless.grad_edges() == real.grad_edges()
    assert weightless.blind_spots == real.blind_spots
    assert [op.name for op in weightless.ops] == [op.name for op in real.ops]


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: m.b(x) if m.a(x).sum() > 0 else x,
        lambda m, x: m.a(x).cpu().tolist(),
        lambda m, x: m.a(x).detach().numpy(),
        lambda m, x: m.a(x).nonzero(),
        lambda m, x: x[m.a(x) > 0],
        lambda m, x: m.a(x).unique(),
        lambda m, x: torch.equal(m.a(x), x),
        lambda m, x: torch.zeros(m.a(x).argmax()),
        lambda m, x: x[: m.a(x).argmax()],
        lambda m, x: torch.tensor([m.a(x).sum()]),
        lambda m, x: torch.zeros(3, 4).add_(m.a(x))[1].sum().item(),
        lambda m, x: torch.zeros(3, 4).copy_(m.a(x)).tolist(),
    ],
)
def test_a_value_that_needs_weights_is_an_error_with_its_line(body):
    line = inspect.getsourcelines(body)[1]
    with pytest.raises(TraceError, match=f"without weights: .*test_weightless.py:{line} needs"):
        catalog.trace(without_weights(Program(body)), example())


def test_a_value_over_the_limit_names_the_setting(monkeypatch):
    model = without_weights(Program(lambda m, x: m.a(x) if torch.ones(1000).all() else x))
    assert catalog.trace(model, example()).ops[-1].module == "a"
    monkeypatch.setenv("CATALOG_WEIGHTLESS_VALUE_BYTES", "100")
    with pytest.raises(TraceError, match="CATALOG_WEIGHTLESS_VALUE_BYTES"):
        catalog.trace(model, example())


def test_a_large_real_buffer_is_as_it_was_afterwards(monkeypatch):
    monkeypatch.setenv("CATALOG_WEIGHTLESS_VALUE_BYTES", "100")
    model = without_weights(Program(lambda m, x: m.cache.add_(1)[:3].add_(m.a(x))))
    model.register_buffer("cache", torch.zeros(100, 4))
    catalog.trace(model, example())
    assert not model.cache.any()


def test_building_keeps_ties_and_known_buffers():
    with Weightless(building=True) as weightless:
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(10**6, 10**6))
        model[1].weight = model[0].weight
        model[0].bias.requires_grad_(False)
        model.register_buffer("positions", torch.arange(5000))
    weightless.strip(model)
    assert all(parameter.is_meta for parameter in model.parameters())
    assert model[1].weight is model[0].weight
    assert not model[0].bias.requires_grad
    assert model.positions[-1] == 4999


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
@pytest.mark.parametrize("kind", LANGUAGE_MODELS)
@pytest.mark.parametrize(
    "extra",
    [
        pytest.param("nothing", marks=pytest.mark.slow),
        pytest.param("full mask", marks=pytest.mark.slow),
        "padding mask",
        "cache",
    ],
)
def test_language_models(kind, extra, request):
    if kind == "mixtral":
        request.applymarker(fails_before("torch", "2.9", "experts run in a loop, by their values"))
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 32}
    config = transformers.AutoConfig.for_model(kind, **sizes, **LANGUAGE_MODELS[kind])
    ids = torch.arange(3, 9).view(1, 6)
    masks = {"full mask": torch.ones_like(ids), "padding mask": (ids > 4).long()}
    graphs = []
    for device in ("cpu", "meta"):
        with torch.device(device):
            model = transformers.AutoModelForCausalLM.from_config(config).eval()
        with catalog.record(model) as run:
            output = model(ids, attention_mask=masks.get(extra), use_cache=extra == "cache")
            if extra == "cache":
                model(ids[:, :1], past_key_values=output.past_key_values)
                assert output.past_key_values.get_seq_length() == 7
        graphs.append(run.graph)
    real, weightless = graphs
    assert weightless.edges() == real.edges()
    assert weightless.grad_edges() == real.grad_edges()
    assert weightless.blind_spots == real.blind_spots == []


@pytest.mark.slow
def test_a_70b_llama_takes_under_one_and_a_half_gigabytes(tmp_path):
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": 8192,
        "intermediate_size": 28672,
        "num_hidden_layers": 80,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
        "dtype": "bfloat16",
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    # Not getrusage, whose peak is inherited from the test's own process.
    code = """
import psutil, threading, time
from catalog.sources.build import trace_source
from catalog.sources.request import TraceRequest
sizes = []
def watch():
    while True:
        sizes.append(psutil.Process().memory_info().rss)
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
graph = trace_source(TraceRequest(source="hf:."), "meta").graph
print(graph.modules[0].params, max(sizes))
"""
    params, peak = map(
        int, subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split()
    )
    assert params == 70_553_706_496
    assert peak < 1.5e9
