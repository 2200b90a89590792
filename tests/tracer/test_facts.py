"""What a version 2 document records: calls, outputs, arguments, writes, views and settings."""

import functools
from types import SimpleNamespace

import pytest
import torch
from torch import distributions, nn
from torch.nn import functional

import catalog
from tests.tracer.models import Layer, edges, net, toy_transformer, traced

X = torch.randn(4, 4)


def call_names(graph):
    return [call.via or call.module for call in graph.document.calls]


def test_every_call_is_listed_with_its_caller_arguments_and_results():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(4, 2)

        def forward(self, pair, scale=1.0, prompt=""):
            return {"out": self.inner(pair[0] + pair[1]) * scale}

    graph = traced(lambda m, x: m.block((x, x * 2), 0.5, prompt="private"), block=Block())
    root, block, inner = graph.document.calls
    assert [call.parent for call in (root, block, inner)] == [None, 0, 1]
    assert (block.inputs, block.arguments) == ({"pair.0": "t0", "pair.1": "t1"}, {"scale": 0.5})
    assert (inner.inputs, inner.outputs) == ({"input": "t2"}, {"0": "t3"})
    assert block.outputs == root.outputs == {"out": "t4"}


def test_a_shared_module_is_named_by_the_path_through_which_it_was_reached():
    act = nn.SiLU()
    model = nn.Sequential(nn.Sequential(nn.Linear(4, 4), act), act, nn.Sequential(act, act))
    assert call_names(catalog.trace(model, X)) == ["", "0", "0.0", "0.1", "1", "2", "2.0", "2.1"]


def test_outputs_are_named_by_their_places():
    graph = traced(lambda m, x: {"logits": (h := m.a(x)), "states": [x, h]}, "a")
    named = {output.name: output.tensor for output in graph.document.named_outputs}
    assert named == {"logits": "t1", "states.0": "t0", "states.1": "t1"}
    assert [o.name for o in traced(lambda m, x: m.a(x), "a").document.named_outputs] == ["0"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda h: lambda y: y + h,
        lambda h: functools.partial(torch.add, other=h),
        lambda h: distributions.TransformedDistribution(
            distributions.Normal(X, 1.0), [distributions.AffineTransform(h, 1.0)]
        ),
    ],
)
def test_a_tensor_inside_a_returned_callable_is_an_output(wrap):
    graph = traced(lambda m, x: wrap(m.a(x)), "a")
    assert graph.document.backward.unreached == []
    assert graph.findings()["items"] == []


def test_inputs_inside_any_object_are_named_as_users_write_them():
    class Data:
        def __init__(self, **tensors):
            self._store = SimpleNamespace(_mapping=tensors)

        def __call__(self):
            return self._store._mapping

    graph = catalog.trace(net(lambda m, data: m.a(data()["x"]), "a"), Data(x=X, index=X.long()))
    assert [t.label for t in graph.tensors if t.role == "input"] == ["data.x", "data.index"]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (
            [lambda x: torch.cat([x, x], 1), lambda x: torch.cat(tensors=(x, x), dim=-1)],
            {"dim": 1},
        ),
        ([lambda x: torch.stack([x, x], 2), lambda x: torch.stack([x, x], -1)], {"dim": 2}),
        ([lambda x: x.softmax(1), lambda x: functional.softmax(x, dim=-1)], {"dim": 1}),
        ([lambda x: x.view(2, 8), lambda x: x.view((2, 8))], {"size": [2, 8]}),
        ([lambda x: x.max(1), lambda x: torch.max(x, axis=1)], {"dim": 1, "keepdim": False}),
        ([lambda x: x**2, lambda x: x.pow(2)], {"exponent": 2}),
        ([lambda x: x + 1, lambda x: torch.add(x, other=1, alpha=1)], {"other": 1, "alpha": 1}),
        ([torch.relu, functional.relu], {}),
        ([lambda x: x.to(torch.half), lambda x: x.to("cpu", torch.half)], {"dtype": "float16"}),
        ([lambda x: x.clamp(None, x), lambda x: x.clamp(max=x)], {"max": "tensor"}),
        (
            [lambda x: torch.arange(5), lambda x: torch.arange(0, 5, device="cpu")],
            {"start": 0, "end": 5, "step": 1},
        ),
    ],
)
def test_each_spelling_of_a_call_has_the_same_complete_arguments(spellings, expected):
    for run in spellings:
        assert catalog.trace(Layer(run), X).ops[0].all_arguments == expected


def test_equal_numbers_of_different_types_are_kept_apart():
    ops = catalog.trace(Layer(lambda x: (x * 1, x * 1.0, x * True)), X).ops
    assert [type(op.arguments["other"]) for op in ops] == [int, float, bool]


def test_tensors_that_are_passed_by_keyword_have_the_signatures_order():
    graph = catalog.trace(Layer(lambda x, w: functional.linear(weight=w, input=x)), (X, X + 1))
    assert (graph.ops[0].inputs, graph.ops[0].input_order) == (["t1", "t0"], [1, 0])


def test_views_writes_and_gradient_mode():
    def forward(m, x):
        h = m.a(x)
        row = h[0]
        with torch.no_grad():
            torch.mean(h, 0, out=m.centre)
        return row.relu_()

    model = net(forward, "a")
    model.register_buffer("centre", torch.zeros(4))
    facts = [(op.views, op.writes, op.grad_enabled) for op in catalog.trace(model, X).ops]
    assert facts == [
        ({}, {}, True),
        ({"t2": "t1"}, {}, True),
        ({}, {"t3": "centre"}, False),
        ({}, {"t4": "t1"}, True),
    ]


def test_numbers_that_came_out_of_a_tensor_are_volatile_and_literals_are_not():
    def forward(m, x):
        scale, row = m.a.weight.norm().item(), int(x.argmax() * 0 + 3 - 1)
        return (x * scale).div(scale + 1).mul(0.5)[row:].softmax(1)

    volatile = {op.name: op.volatile for op in traced(forward, "a").ops[-5:]}
    assert volatile == {"mul": [], "div": ["other"], "getitem": ["1", "index"], "softmax": []}


def test_a_counter_is_volatile_as_a_setting_and_as_an_argument():
    def forward(m, x):
        m.steps += 1
        return x * m.steps + m.offset

    model = net(forward)
    model.steps, model.offset = 6, 2
    graph = catalog.trace(model, X)
    assert graph.modules[0].volatile == ["steps"]
    assert [op.volatile for op in graph.ops] == [["other"], []]


def test_a_config_is_listed_once_and_an_unsaved_buffer_has_a_checksum():
    model, inputs = toy_transformer("llama")
    graph = catalog.trace(model, (), inputs)
    assert [module.path for module in graph.modules if module.config] == [""]
    assert graph.modules[0].config["hidden_size"] == 16
    assert "transformers_version" not in graph.modules[0].config
    (before,) = (tensor.checksum for tensor in graph.tensors if tensor.checksum)
    model.model.rotary_emb.inv_freq = model.model.rotary_emb.inv_freq.flip(0)
    (after,) = (t.checksum for t in catalog.trace(model, (), inputs).tensors if t.checksum)
    assert before != after


SECRET = "s3cr3t-made-up-value"


@pytest.mark.parametrize(
    "held",
    [
        {"api_key": SECRET},
        {"hfToken": SECRET},
        {"token": SECRET},
        {"db_password": SECRET},
        {"auth": ("user", SECRET)},
        {"headers": {"Authorization": SECRET}},
        {"headers": [("X-Api-Key", SECRET)]},
        {"url": f"postgres://user:{SECRET}@db.example/models"},
        {"url": f"https://service.example/v1?access_token={SECRET}"},
        {"config": SimpleNamespace(client={"client_secret": SECRET})},
    ],
)
def test_a_credential_never_reaches_the_document(held):
    model = net(lambda m, x: x)
    ordinary = {"max_tokens": 7, "pad_token": "<pad>", "key": "image", "use_auth": True}
    vars(model).update(held | ordinary)
    graph = catalog.trace(model, X)
    assert SECRET not in graph.to_json()
    assert ordinary.items() <= graph.modules[0].settings.items()


@pytest.mark.parametrize(("training", "missed"), [(True, ["b.weight", "b.bias"]), (False, [])])
def test_in_training_the_loss_decides_what_gets_a_gradient(training, missed):
    model = net(lambda m, x: {"loss": m.a(x).sum(), "probe": m.b(x)}, "a b").train(training)
    assert catalog.trace(model, X).document.backward.unreached == missed


def test_several_modules_are_recorded_together():
    maker, critic = nn.Sequential(nn.Linear(4, 4)), nn.Linear(4, 1)
    modules = {"maker": maker, "critic": critic}
    with catalog.record(modules) as run:
        critic(maker(X)).mean().backward()
    assert run.graph.edges() == edges("maker.0>critic")
    assert catalog.trace(modules, X, method=lambda x: critic(maker(x))).edges() == run.graph.edges()
    with pytest.raises(catalog.CatalogError, match="method="):
        catalog.trace(modules, X)


def test_a_pipeline_is_traced_and_put_back():
    class Pipeline:
        def __init__(self):
            self.encoder, self.decoder, self.steps = nn.Linear(4, 4), nn.Linear(4, 4), []

        def __call__(self, image):
            self.steps.append(1)
            return self.decoder(self.encoder(image))

    pipeline = Pipeline()
    graph = catalog.trace(pipeline, X)
    assert (graph.modules[0].type, graph.edges()) == ("Pipeline", edges("encoder>decoder"))
    assert [t.label for t in graph.tensors if t.role == "input"] == ["image"]
    assert pipeline.steps == []


def test_a_model_past_a_limit_of_the_format_is_told_what_helps():
    with pytest.raises(catalog.CatalogError, match="shorter name"):
        catalog.trace(nn.ModuleDict({"n" * 1100: nn.Linear(1, 1)}), method=lambda: None)
    huge = nn.Linear(2**22, 2**22, device="meta")
    with pytest.raises(catalog.CatalogError, match="smaller batch"):
        catalog.trace(huge, torch.empty(2**22, 2**22, device="meta"))
