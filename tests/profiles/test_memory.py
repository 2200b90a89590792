"""Each estimate is compared with the allocator's peak in real steps, at a size that never ran."""

import copy
import threading
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import catalog
from benchmarks.profiles import allocator_peak, text
from catalog.errors import InvalidInput, NotFound

profile = partial(catalog.profile, timing=False)
WIDTH = 64


def mlp(depth=2):
    pairs = ((nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(depth))
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


def rows(batch):
    return {"x": torch.rand(batch, 100, WIDTH)}


class Wrapped(nn.Module):
    """Layers, and a function that calls them."""

    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.run(self, x)


def in_place_and_views():
    def run(self, x):
        y = self.a(x).relu_().transpose(1, 2).transpose(1, 2)
        buffer = torch.zeros(len(x), 100, 2 * WIDTH)
        buffer[..., :WIDTH] = y
        return self.b(buffer[..., :WIDTH].contiguous().mul_(2))

    return Wrapped(run, a=mlp(1)[0], b=mlp())


def frozen():
    model = Wrapped(lambda self, x: self.b(self.a(x)), a=mlp(4), b=mlp(1))
    model.a.requires_grad_(False)
    return model


def tied():
    model = Wrapped(lambda self, x: self.b(self.a(x)), a=mlp(), b=mlp())
    model.b[0].weight = model.a[0].weight
    return model


def checkpointed(reentrant):
    def run(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=reentrant)
        return x

    return Wrapped(run, first=mlp(1), blocks=nn.ModuleList(mlp() for _ in range(3)))


def mixed_precision():
    def run(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return self.a(x)

    return Wrapped(run, a=mlp(10))


def real_peak(model, kwargs, optimizer=torch.optim.AdamW):
    made = optimizer and optimizer(model.parameters(), lr=0.01)
    return allocator_peak(model, kwargs, train=True, optimizer=made)


@pytest.mark.parametrize(
    "build",
    [in_place_and_views, frozen, tied, partial(checkpointed, False), partial(checkpointed, True)],
)
def test_a_step_follows_the_model_as_built(build):
    model = build()
    found = profile(model, (), rows(2))
    assert found.peak_bytes(batch=40) == pytest.approx(real_peak(model, rows(40)), rel=0.02)
    served = allocator_peak(model, rows(40), train=False)
    assert found.peak_bytes(batch=40, train=False) == pytest.approx(served, rel=0.02)


def test_autocast_is_the_same_from_outside_and_inside():
    inside = mixed_precision()
    outside = Wrapped(lambda self, x: self.a(x), a=inside.a)
    found = profile(outside, (), rows(2), autocast=torch.bfloat16)
    assert found.peak_bytes(batch=40) == profile(inside, (), rows(2)).peak_bytes(batch=40)
    assert found.peak_bytes(batch=40) == pytest.approx(real_peak(inside, rows(40)), rel=0.05)
    assert found.saved_bytes(batch=40) < 0.6 * profile(outside, (), rows(2)).saved_bytes(batch=40)


@pytest.mark.parametrize(
    ("name", "optimizer"),
    [("adamw", torch.optim.AdamW), ("sgd", partial(torch.optim.SGD, momentum=0.9)), (None, None)],
)
def test_each_optimizer_where_the_weights_are_most_of_it(name, optimizer):
    model, kwargs = Wrapped(lambda self, x: self.a(x), a=mlp()), {"x": torch.rand(2, WIDTH)}
    answer = profile(model, (), kwargs).memory(optimizer=name)
    assert answer["peak_bytes"] == pytest.approx(real_peak(model, kwargs, optimizer), rel=0.02)
    assert sum(answer["peak"]["parts"].values()) == answer["peak_bytes"]
    assert (answer["peak"]["phase"] == "optimizer") == (name == "adamw")


def test_a_convolutional_net():
    def block(before):
        return nn.Conv2d(before, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(inplace=True)

    body = nn.Sequential(*block(3), *(layer for _ in range(15) for layer in block(16)))
    model = Wrapped(lambda self, x: self.body(x).mean((2, 3)), body=body)
    found = profile(model.eval(), torch.rand(1, 3, 32, 32))
    real = real_peak(model, {"x": torch.rand(20, 3, 32, 32)})
    assert found.peak_bytes(batch=20) == pytest.approx(real, rel=0.05)


def test_gpt2_with_lora_at_another_length_with_and_without_weights():
    from peft import LoraConfig, get_peft_model

    sizes = {"n_embd": 64, "n_layer": 1, "n_head": 4}
    model, inputs = text("GPT2LMHeadModel", "GPT2Config", **sizes, attn_pdrop=0)
    model = get_peft_model(model, LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True))
    found = profile(copy.deepcopy(model).to("meta"), (), inputs(1, 16))
    real = real_peak(model, inputs(5, 150))
    assert found.peak_bytes(batch=5, length=150) == pytest.approx(real, rel=0.02)
    trained = sum(p.nbytes for p in model.parameters() if p.requires_grad)
    assert found.memory()["timeline"][-1]["parts"]["gradients"] == trained
    assert found.device == "meta"


def test_attention_with_dropout_keeps_scores_on_the_cpu_and_not_on_a_gpu():
    class Attention(nn.Module):
        def __init__(self, dropout):
            super().__init__()
            self.embed, self.dropout = nn.Embedding(10, WIDTH), dropout

        def forward(self, ids, mask):
            assert mask.all() and mask.sum(1).tolist() == [ids.shape[1]] * len(ids)
            q = self.embed(ids).unflatten(2, (4, -1)).transpose(1, 2)
            return functional.scaled_dot_product_attention(q, q, q, dropout_p=self.dropout)

    ids = torch.ones(1, 8, dtype=torch.long)
    fused, plain = (profile(Attention(0.1).to(d), (ids, ids.bool())) for d in ("meta", "cpu"))
    assert fused.saved_bytes(length=2000) == pytest.approx(2 * fused.saved_bytes(length=1000), 0.01)
    assert plain.saved_bytes(length=2000) == pytest.approx(4 * plain.saved_bytes(length=1000), 0.05)


def test_saved_bytes_are_what_autograd_saves():
    model, x = mlp(3), torch.rand(7, WIDTH)
    saved = set()
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.add(t.untyped_storage()), id):
        model(x)
    saved -= {t.untyped_storage() for t in (x, *model.parameters())}
    found = profile(model, x[:2].clone())
    loss_bytes = 4
    assert found.saved_bytes(batch=7) == sum(storage.nbytes() for storage in saved) + loss_bytes
    assert [found.saved_bytes(str(n), batch=7) for n in (0, 5)] == [x.nbytes, 0]


def test_the_largest_batch_is_the_last_that_fits():
    found = profile(mlp(), torch.rand(2, WIDTH))
    for train in (True, False):
        batch = found.max_batch("3MiB", train=train)
        assert found.peak_bytes(batch, train=train) <= 3 * 2**20
        assert found.peak_bytes(batch + 1, train=train) > 3 * 2**20
    assert found.max_batch(100) == 0
    assert found.max_batch("1 GB") == found.max_batch(10**9) < found.max_batch("1gib")
    for bad in ("lots", "-1GiB", "0", "24 GiBs", float("nan")):
        with pytest.raises(InvalidInput, match="24GiB"):
            found.max_batch(bad)
    for arguments, message in [
        ({"batch": 0}, "whole number"),
        ({"length": 5}, "length_dims"),
        ({"optimizer": "lion"}, "adamw"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            found.peak_bytes(**arguments)


def experts(self, x):
    chosen = self.a(x).argmax(-1) % 2
    return torch.cat([self.b(x[chosen == number]) for number in range(2)])


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (experts, "depend on the values"),
        (lambda self, x: self.a(x.view(4, 8, 8).flatten(1)), "fails at batch 2"),
    ],
)
def test_a_model_that_does_not_scale_holds_for_the_size_that_ran(run, reason):
    model, kwargs = Wrapped(run, a=mlp(1), b=mlp(1)), {"x": torch.rand(4, WIDTH)}
    found = profile(model, (), kwargs)
    answer = found.memory(optimizer=None, fits="1GiB")
    assert "only for batch 4" in answer["holds"] and reason in answer["holds"]
    assert answer["fit"] == {"bytes": 2**30, "fits": True, "max_batch": None}
    assert answer["peak_bytes"] == pytest.approx(real_peak(model, kwargs, None), rel=0.03)
    for ask in (partial(found.peak_bytes, batch=8), partial(found.max_batch, "1GiB")):
        with pytest.raises(InvalidInput, match="only for batch 4"):
            ask()


def test_a_loop_over_samples_ends_with_the_ladders_budget():
    model = Wrapped(lambda self, x: torch.stack([self.a(row) for row in x]), a=mlp(1))
    found = profile(model, torch.rand(4, WIDTH))
    real = real_peak(model, {"x": torch.rand(16, WIDTH)}, None)
    assert real <= found.peak_bytes(16, optimizer=None) < 1.06 * real
    assert found.memory(13)["basis"] == "upper_bound"
    with pytest.raises(InvalidInput, match=r"too many ops.*--batch 4000 --train"):
        found.peak_bytes(4000)


def test_named_dimensions_and_a_fused_rnn():
    model = Wrapped(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(WIDTH, WIDTH))
    found = catalog.profile(model, torch.rand(50, 4, WIDTH), batch_dims={"x": 1})
    answer = found.memory(optimizer=None)
    assert answer["batch"] == 4
    # Its workspace is many times its output.
    assert found.saved_bytes() > 5 * 50 * 4 * WIDTH * 4
    assert 0 < answer["peak_bytes"] <= answer["measured_bytes"]
    with pytest.raises(NotFound, match="It has x"):
        profile(model, torch.rand(5, 4, WIDTH), batch_dims={"src": 1})
    with pytest.raises(InvalidInput, match="no dimension 3"):
        profile(model, torch.rand(5, 4, WIDTH), length_dims={"x": 3})


def test_a_step_that_cannot_run_is_unknown_and_one_sample_is_no_obstacle():
    found = profile(mlp().requires_grad_(False), torch.rand(2, WIDTH))
    assert found.summary()["training_bytes"] is found.summary()["saved_bytes"] is None
    with pytest.raises(InvalidInput, match="requires a gradient"):
        found.peak_bytes()
    normed = nn.Sequential(mlp(1), nn.BatchNorm1d(WIDTH)).eval()
    assert profile(normed, torch.rand(1, WIDTH)).memory(batch=8)["scaled"]


def test_the_model_its_inputs_and_the_generators_are_left_as_they_were():
    outside = nn.Parameter(torch.ones(WIDTH))

    def run(self, x):
        if len(x) not in self.cache:
            self.cache[len(x)] = self.a[0].bias.detach() * 2
        return self.norm(self.drop(self.a(x.mul_(2)))) * outside + self.cache[len(x)]

    model = Wrapped(run, a=mlp(1), drop=nn.Dropout(), norm=nn.BatchNorm1d(WIDTH)).eval()
    model.cache, model.lock = {}, threading.Lock()
    x = torch.rand(5, WIDTH)
    model(x).sum().backward()
    tensors = [x, *model.state_dict().values(), *(p.grad for p in (outside, *model.parameters()))]
    before = [tensor.clone() for tensor in (*tensors, torch.get_rng_state())]
    parameters, attributes = list(model.parameters()), [dict(vars(m)) for m in model.modules()]

    done = threading.Event()  # Beside another thread, the tracer must know whose each draw was.
    threading.Thread(target=done.wait, args=(600,), daemon=True).start()
    catalog.profile(model, x)
    done.set()

    tensors = [x, *model.state_dict().values(), *(p.grad for p in (outside, *model.parameters()))]
    assert all(map(torch.equal, before, (*tensors, torch.get_rng_state())))
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert attributes == [vars(module) for module in model.modules()]
    assert list(model.cache) == [5]


def test_packed_weights_count_and_compiled_code_is_not_compiled():
    def refuse(*_):
        raise AssertionError("compiled")

    quantized = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(WIDTH, WIDTH)))
    model = nn.Sequential(quantized, torch.compile(nn.ReLU(), backend=refuse))
    found = catalog.profile(model, torch.rand(2, WIDTH))
    weights = found.memory(train=False)["peak"]["parts"]["weights"]
    assert weights == pytest.approx(WIDTH * WIDTH + 4 * WIDTH, abs=16)
    assert found.seconds("1") > 0
