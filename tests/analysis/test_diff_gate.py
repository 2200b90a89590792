"""The diff as a gate: it misses nothing real, and reports nothing unreal."""

import copy
import functools
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import catalog
from catalog.errors import InvalidInput
from catalog.graph.analysis.diff import alignment
from catalog.graph.analysis.diff.budgets import read_limits
from tests.analysis.models import (
    Block,
    image_graph,
    llama_model,
    sequence,
    text_graph,
    traced,
    vision,
    weightless,
)
from tests.analysis.test_diff import brief, change_lines
from tests.cases import Net


def pair(before, after, **options):
    """Trace two functions of a hidden value `h` and the input `x`."""
    return [traced(lambda m, x, f=f: f(m.a(x), x), "a", **options) for f in (before, after)]


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        (lambda h, x: torch.stack([h, x], 0), lambda h, x: torch.stack([h, x], 1), "dim"),
        (lambda h, x: F.gelu(h), lambda h, x: F.gelu(h, approximate="tanh"), "approximate"),
        (lambda h, x: h + x, lambda h, x: torch.add(h, x, alpha=2), "alpha"),
        (lambda h, x: h.clamp(min=x), lambda h, x: h.clamp(max=x), "min"),
        (lambda h, x: h.var(), lambda h, x: h.var(False), "unbiased"),
        (lambda h, x: h[x[:, 0].long(), 0], lambda h, x: h[x[:, 0].long(), 1], "index"),
        (lambda h, x: h.half(), lambda h, x: h.to(torch.bfloat16), "dtype"),
    ],
)
def test_an_edited_argument_is_named(before, after, name):
    a, b = pair(before, after)
    (op,) = a.diff(b)["ops"]
    assert name in [change["name"] for change in op["changes"]]
    assert a.fingerprint != b.fingerprint


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda h, x: torch.cat([h, x], 1), lambda h, x: torch.cat([h, x], dim=1)),
        (lambda h, x: torch.cat([h, x]), lambda h, x: torch.concat((h, x), axis=0)),
        (lambda h, x: h.softmax(1), lambda h, x: F.softmax(h, dim=-1)),
        (lambda h, x: h.relu(), lambda h, x: F.relu(h, inplace=False)),
        (lambda h, x: h.view(3, 2, 2), lambda h, x: h.reshape((-1, 2, 2))),
        (lambda h, x: h.view(-1), lambda h, x: h.flatten()),
        (lambda h, x: h.transpose(0, 1), lambda h, x: torch.transpose(h, -1, -2)),
        (lambda h, x: h.sum(1), lambda h, x: torch.sum(h, [1], keepdim=False)),
        (lambda h, x: h * 2 + x, lambda h, x: torch.add(x, 2.0 * h)),
        (lambda h, x: h / 2, lambda h, x: torch.div(h, 2)),
        (lambda h, x: h - x, lambda h, x: torch.sub(other=x, input=h)),
        (lambda h, x: h.t() + 1, lambda h, x: h.t().contiguous().to(x.device) + 1),
        (lambda h, x: h.double(), lambda h, x: h.to(torch.float64)),
    ],
)
def test_another_spelling_is_identical(before, after):
    a, b = pair(before, after)
    assert brief(a, b) == {} and a.diff(b)["identical"]
    assert a.fingerprint == b.fingerprint


def without_gradients(layer, x):
    with torch.no_grad():
        return layer(x)


def test_a_layer_under_no_grad_is_a_change_and_a_new_finding():
    a = traced(lambda m, x: m.b(m.a(x)), "a", "b")
    b = traced(lambda m, x: m.b(without_gradients(m.a, x)), "a", "b")
    assert brief(a, b) == {"changed": ["a"], "run": ["without a gradient"]}
    assert change_lines(a.diff(b))[0] == "~ gradients no longer reach a.weight and a.bias"
    assert [f["kind"] for f in a.diff(b)["findings"]["new"]] == ["no_gradient"]
    assert b.diff(a)["findings"] == {"new": [], "mended": b.findings()["items"]}


def test_no_grad_on_one_of_two_calls_is_a_change():
    a = traced(lambda m, x: m.a(x) - m.a(x * 2), "a")
    b = traced(lambda m, x: m.a(x) - without_gradients(m.a, x * 2), "a")
    assert brief(a, b) == {"ops": [("changed", "linear", "a")]}


def test_no_grad_around_what_had_no_gradient_is_identical():
    a = traced(lambda m, x: m.a(x.exp()), "a")
    assert a.diff(traced(lambda m, x: m.a(without_gradients(torch.exp, x)), "a"))["identical"]


def test_a_trace_without_a_backward_graph_is_identical():
    model, x = Block(), torch.ones(4)
    assert catalog.trace(model, x).diff(catalog.trace(model, x, backward=False))["identical"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda h, x: h.softmax(dim=1), lambda h, x: h.softmax(dim=2)),
        (lambda h, x: h.transpose(0, 1), lambda h, x: h.transpose(0, 2)),
        (lambda h, x: h[:, 1], lambda h, x: h[:, 2]),
        (lambda h, x: h * 2, lambda h, x: h * 3),
        (lambda h, x: h.view(len(h), 3, 4), lambda h, x: h.view(len(h), 6, 2)),
        (lambda h, x: h[..., 1:3], lambda h, x: h[..., 2:4]),
        (lambda h, x: h[:, 0:2], lambda h, x: h[:, 1:3]),
        (lambda h, x: h.narrow(1, 0, 2), lambda h, x: h.narrow(1, 1, 2)),
    ],
)
def test_an_edit_is_not_taken_for_the_batch_that_grew_with_it(before, after):
    a, b = pair(before, before, size=(1, 3, 4))[0], pair(after, after, size=(2, 3, 4))[0]
    assert [op["change"] for op in a.diff(b)["ops"]] == ["changed"]


def test_a_slice_that_is_written_to_is_not_taken_for_the_batch_either():
    def graph(start, stop, batch):
        def forward(m, x):
            h = m.a(x)
            h[:, start:stop] = 0
            return h

        return traced(forward, "a", size=(batch, 3, 4))

    assert brief(graph(0, 2, 1), graph(0, 2, 2)) == {"run": ["input x"]}
    assert brief(graph(0, 2, 1), graph(1, 3, 2))["ops"] == [("changed", "setitem", "")]
    assert brief(graph(1, 3, 1), graph(2, 3, 5))["ops"] == [("changed", "setitem", "")]


def test_a_view_follows_a_batch_and_a_length_whose_product_stays():
    def graph(batch, length):
        model = Net("a", embedding=nn.Embedding(5, 4))
        model.forward = lambda ids: model.embedding(ids).mT.reshape(batch * 2, 2 * length)
        return catalog.trace(model, torch.ones(batch, length, dtype=torch.long))

    assert list(brief(graph(3, 10), graph(6, 5))) == ["run"]


def test_a_slice_of_a_table_follows_the_length_at_either_end():
    def graph(length):
        model = Net(tokens=nn.Embedding(5, 4), table=nn.Embedding(20, 4))
        table = model.table.weight
        model.forward = lambda ids: model.tokens(ids) + table[:length] + table[20 - length :]
        return catalog.trace(model, torch.ones(2, length, dtype=torch.long))

    assert list(brief(graph(6), graph(9))) == ["run"]


def test_what_was_declared_shows_beside_another_number_of_outputs():
    def graph(outputs, causal):
        model = Net("a")
        model.forward = lambda x: model.a(x).split(4 // outputs, -1)
        return catalog.trace(model, torch.ones(2, 3, 4), causal=causal)

    assert brief(graph(1, True), graph(2, False))["run"] == ["number of outputs", "causal"]


def test_a_config_field_and_the_buffer_made_from_it():
    def graph(theta):
        config = copy.deepcopy(model.config)
        if hasattr(config, "rope_parameters"):
            config.rope_parameters = {"rope_type": "default", "rope_theta": theta}
        else:  # Before transformers 5.
            config.rope_theta = theta
        return text_graph(type(model)(config).eval())

    model = llama_model(1)
    before = graph(1e4)
    assert before.diff(graph(1e4))["identical"]
    first, second = change_lines(before.diff(graph(5e5)))
    assert " config." in first and first.endswith(".rope_theta 10000.0 → 500000.0")
    assert second.startswith("~ model.rotary_emb") and "inv_freq has other values" in second


def test_only_a_buffer_that_checkpoints_leave_out_is_compared_by_value():
    def graph(values, persistent, device="cpu"):
        model = type("Model", (nn.Module,), {"forward": lambda m, x: x * m.table})()
        model.register_buffer("table", torch.arange(4.0) * values, persistent=persistent)
        return catalog.trace(model.to(device), torch.ones(4, device=device))

    assert graph(1, True).diff(graph(2, True))["identical"]
    assert brief(graph(1, False), graph(1.001, False)) == {"changed": [""]}
    assert graph(1, False).diff(graph(1 + 1e-7, False))["identical"]
    assert graph(1, False).diff(graph(2, False, "meta"))["identical"]


def count_steps(m, x):
    m.steps += 1
    return m.a(x) / m.steps


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.a(x) * m.b(x).sum().item(),
        lambda m, x: m.a(x)[m.b(x) > 0].view(-1, 1).mean(),
        lambda m, x: (m.a(x) > 0).nonzero() * 2,
        lambda m, x: m.b(x * len((m.a(x) > 0).nonzero())),
        count_steps,
    ],
)
def test_what_follows_from_weights_or_from_a_counter_is_no_change(forward):
    def graph(seed):
        torch.manual_seed(seed)
        return traced(forward, "a", "b", steps=seed * (forward is count_steps))

    first = graph(0)
    assert [brief(first, graph(seed)) for seed in range(1, 5)] == [{}] * 4


@pytest.mark.filterwarnings("ignore")
def test_quantization_shows_as_a_dtype_and_another_calibration_does_not():
    from torch.ao import quantization as q

    def calibrated(scale):
        ready = nn.Sequential(q.QuantStub(), nn.Linear(4, 4), q.DeQuantStub()).eval()
        ready.qconfig = q.default_qconfig
        q.prepare(ready, inplace=True)(torch.rand(3, 4) * scale)
        return catalog.trace(q.convert(ready), torch.ones(3, 4))

    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(4)))
    assert change_lines(sequence(model).diff(sequence(q.quantize_dynamic(model)))) == [
        "~ (root) (Sequential): weights.trainable true → false",
        "~ 0.* (Linear): weights.dtype float32 → int8  * = 0-3 [4 places]",
    ]
    assert brief(calibrated(1), calibrated(9)) == {}


def test_swapped_names_of_outputs_are_a_change():
    a, b = pair(lambda h, x: {"p": h, "q": h + 1}, lambda h, x: {"q": h, "p": h + 1})
    assert brief(a, b) == {"run": ["output names"]}


def test_two_layers_put_into_six_hundred():
    layers = [kind() for _ in range(300) for kind in (nn.Sigmoid, nn.ReLU)]
    before = sequence(*layers)
    after = sequence(*layers[:3], nn.Tanh(), *layers[3:596], nn.Dropout(), *layers[596:])
    assert brief(before, after) == {
        "added": ["3", "597"],
        "renamed": [("3", "4", 593), ("596", "598", 4)],
    }


@pytest.mark.parametrize("seed", range(30))
def test_an_alignment_costs_what_the_full_table_says(seed):
    rng, costs = random.Random(seed), (0, 0.5, 1.5)
    first, second = (
        [(n, n % 3, n % 3 == 0) for n in rng.choices(range(6), k=rng.randrange(25))] for _ in "ab"
    )

    def price(row, column):
        shared = zip(first[row], second[column], costs, strict=True)
        return next((cost for mine, theirs, cost in shared if mine == theirs), 99)

    @functools.cache
    def least(row, column):
        if row == len(first) or column == len(second):
            return len(first) - row + len(second) - column
        paired = price(row, column) + least(row + 1, column + 1)
        return min(paired, 1 + least(row + 1, column), 1 + least(row, column + 1))

    pairs = alignment.align(first, second, costs)
    left_over = len(first) + len(second) - 2 * len(pairs)
    assert left_over + sum(price(*each) for each in pairs) == least(0, 0)


def test_of_blocks_that_all_changed_and_grew_in_number_the_last_are_new():
    first, second = [("basic", None)] * 2, [("bottleneck", None)] * 4
    assert alignment.align(first, second, (0, 1.5)) == [(0, 0), (1, 1)]


def test_past_its_exact_steps_an_alignment_still_pairs_what_changed_throughout(monkeypatch):
    monkeypatch.setattr(alignment, "_EXACT_STEPS", 100)
    first, second = ([(mark, n % 2) for n in range(500)] for mark in "ab")
    assert alignment.align(first, second, (0, 1)) == [(n, n) for n in range(500)]


@pytest.mark.parametrize(
    "wrap", [lambda layer: layer, lambda layer: nn.Sequential(nn.ReLU(), layer)]
)
def test_a_head_that_is_renamed_and_widened_is_one(wrap):
    before = traced(lambda m, x: m.fc(m.a(x)), "a", fc=wrap(nn.Linear(4, 2)))
    after = traced(lambda m, x: m.head(m.a(x)), "a", head=wrap(nn.Linear(4, 10)))
    changes = brief(before, after)
    assert changes.pop("renamed") == [("fc", "head", 1)]
    assert changes in ({"changed": ["head"]}, {"changed": ["head.1"]})


def test_a_wrapped_backbone_is_a_rename():
    backbone = weightless("resnet18")
    backbone.fc = nn.Identity()
    model = nn.Sequential()
    model.backbone, model.head = backbone, nn.Linear(512, 3, device="meta")
    before, after = vision("resnet18"), image_graph(model.eval())
    expected = {"added": ["head"], "changed": ["backbone.fc"], "renamed": [("", "backbone", 1)]}
    assert brief(before, after) == expected
    assert brief(after, before) == {
        "removed": ["head"],
        "changed": ["fc"],
        "renamed": [("backbone", "", 1)],
    }


def test_a_wrapped_block_is_a_rename_and_its_finding_is_not_new():
    def block():
        made = Block()
        made.spare = nn.Linear(4, 4)
        return made

    before = traced(lambda m, x: m.body(x), body=block())
    after = traced(lambda m, x: m.body(x), body=nn.Sequential(block()))
    assert brief(before, after) == {"added": ["body"], "renamed": [("body", "body.0", 1)]}
    assert before.diff(after)["findings"] == {"new": [], "mended": []}


def with_head(width, *blocks):
    return traced(
        lambda m, x: m.head(m.body(x)), body=nn.Sequential(*blocks), head=nn.Linear(4, width)
    )


def test_ignored_modules_are_in_no_list_total_or_budget():
    before, after = with_head(2, Block()), with_head(50, Block())
    body = before.diff(after, ignore="he*", max={"params": "0"})
    assert (body["identical"], body["ignored"], body["params"]["after"]) == (True, ["head"], 60)
    assert not body["budgets"][0]["exceeded"]
    wider = with_head(50, Block(8), nn.ReLU())
    body = before.diff(wider, ignore=["head", "body.1"])
    assert [line["subject"].split()[0] for line in body["review"]] == ["body.0.up", "body.0.down"]
    assert not before.diff(after, ignore="nothing")["identical"]


def test_ignoring_a_module_does_not_hide_a_change_of_order_elsewhere():
    a = traced(lambda m, x: (m.a(x), m.b(x)), *"abc")
    b = traced(lambda m, x: (m.b(x), m.a(x))[::-1], *"abc")
    assert not a.diff(b, ignore="c")["identical"]


@pytest.mark.parametrize(
    ("limit", "exceeded"),
    [("+50%", False), ("49.9%", True), ("+35", False), ("34", True), ("1k", False), ("-1%", True)],
)
def test_a_budget_is_exceeded_only_past_its_limit(limit, exceeded):
    body = with_head(2, Block()).diff(with_head(9, Block()), max={"params": limit})
    assert (body["params"]["before"], body["params"]["after"]) == (70, 105)
    assert [budget["exceeded"] for budget in body["budgets"]] == [exceeded]


@pytest.mark.parametrize(
    "text", ["flops", "flop=5%", "flops=", "flops=5x", "flops=nan", "flops=1,flops=2"]
)
def test_a_bad_budget_is_refused_even_for_identical_graphs(text):
    graph = sequence(nn.ReLU())
    with pytest.raises(InvalidInput, match="budget"):
        graph.diff(graph, max=read_limits([text]))
