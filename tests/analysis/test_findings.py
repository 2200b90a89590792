import functools

import pytest
import torch
from torch import distributions, nn
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

import catalog
from catalog.errors import InvalidInput, NotFound
from catalog.graph.format.baseline import read_baseline, stale, unaccepted, unjudged, write_baseline
from tests.analysis.models import (
    Block,
    image_graph,
    llama,
    llama_model,
    sequence,
    text_graph,
    traced,
    vision,
    weightless,
)
from tests.cases import Net


def found(graph):
    return [(item["kind"], item["names"]) for item in graph.findings()["items"]]


def test_ordinary_models_have_none():
    assert found(vision("resnet18")) == []
    assert found(image_graph(weightless("resnet18").train())) == []
    assert found(vision("vit_b_32", 224)) == []
    assert found(llama(2)) == []


def test_lora_has_none():
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(lora_dropout=0.1, modules_to_save=["lm_head"])
    assert found(text_graph(get_peft_model(llama_model(2), config).train())) == []


def test_a_recorded_training_step_has_none():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
    optimizer = torch.optim.AdamW(model.parameters())
    with catalog.record(model) as run:
        nn.functional.cross_entropy(model(torch.rand(3, 4)), torch.tensor([0, 1, 1])).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    assert found(run.graph) == []


class Statistics(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("written", torch.zeros(4))
        self.register_buffer("replaced", torch.zeros(4))
        self.register_buffer("queue", torch.zeros(6, 4))

    def forward(self, x):
        self.written.lerp_(x.mean(0).detach(), 0.1)
        self.replaced = 0.9 * self.replaced + 0.1 * x.var(0).detach()
        self.queue[:3] = x.detach() * 2
        return x + 1


def loop(m, x):
    state = x
    for _ in range(3):
        out = m.a(state)
        state = m.b(out)
    return out


def unused_mask(m, x):
    mask = (x > 0).float().cumsum(0)
    del mask
    return m.a(x)


@pytest.mark.parametrize("train", [False, True])
@pytest.mark.parametrize(
    ("forward", "linears", "others"),
    [
        (lambda m, x: m.attn(x, x, x)[0], "", {"attn": nn.MultiheadAttention(4, 2)}),
        (lambda m, x: m.rnn(x)[0], "", {"rnn": nn.LSTM(4, 4)}),
        (lambda m, x: m.a(x).max(1).values, "a", {}),
        (lambda m, x: m.a(x).chunk(2, 1)[0], "a", {}),
        (lambda m, x: m.all[0](x), "", {"all": nn.ModuleList([nn.Linear(4, 4)])}),
        (lambda m, x: m.n(x), "", {"n": parametrizations.weight_norm(nn.Linear(4, 4))}),
        (lambda m, x: nn.functional.linear(x, m.a.weight, m.a.bias), "a", {}),
        (lambda m, x: m.b(m.s(m.a(x))), "ab", {"s": Statistics()}),
        (lambda m, x: m.a(x), "a", {"skip": nn.Identity(), "loss": nn.MSELoss()}),
        (lambda m, x: m.a(m.f(x)), "a", {"f": nn.Linear(4, 4).requires_grad_(False)}),
        (lambda m, x: checkpoint(m.b, m.a(x), use_reentrant=True), "ab", {}),
        (loop, "ab", {}),
        (unused_mask, "a", {}),
    ],
)
def test_idioms_that_only_look_wrong_are_none(forward, linears, others, train):
    assert found(traced(forward, *linears, train=train, **others)) == []


def test_a_block_that_never_ran_is_one_finding_with_its_line_mode_and_inputs():
    body = traced(lambda m, x: m.a(x), "a", spare=nn.Sequential(Block(), Block())).findings()
    (finding,) = body["items"]
    assert (finding["kind"], finding["module"]) == ("never_ran", "spare")
    assert "No gradient reaches 120 trainable parameters" in finding["message"]
    assert "test_findings.py:" in finding["source"]
    assert (body["mode"], body["inputs"][0]["shape"]) == ("eval", [3, 4])


def test_the_same_idle_module_in_every_block_is_one_finding():
    blocks = [Block() for _ in range(3)]
    for block in blocks:
        block.act = nn.ReLU()
    assert found(sequence(*blocks)) == [("never_ran", ["0.act", "1.act", "2.act"])]


def test_dropout_is_missed_only_in_training_and_when_its_rate_went_nowhere():
    def fused(m, x):
        h = m.a(x)
        return nn.functional.scaled_dot_product_attention(h, h, h, dropout_p=m.drop.p)

    drop = {"drop": nn.Dropout(0.1)}
    assert found(traced(fused, "a", train=True, **drop)) == []
    assert found(traced(lambda m, x: m.a(x), "a", **drop)) == []
    assert found(traced(lambda m, x: m.a(x), "a", train=True, **drop)) == [("never_ran", ["drop"])]


def test_a_dead_branch_is_one_finding():
    def forward(m, x):
        h = m.a(x)
        m.b(m.drop(m.side(h)).relu().contiguous())
        return m.c(h)

    graph = traced(forward, "a", "b", "c", side=nn.Sequential(Block(), Block()), drop=nn.Dropout())
    assert found(graph) == [("unused_result", ["side", "drop", "b"])]
    assert "140 trainable parameters" in graph.findings()["items"][0]["message"]


def test_a_dropped_result_names_its_line():
    def forward(m, x):
        h = m.a(x + m.position)
        h.clamp(0, 1)
        return h

    model = type("Model", (Net,), {"forward": forward})("a")
    model.register_buffer("position", torch.ones(3, 4))
    (finding,) = catalog.trace(model, torch.ones(3, 4)).findings()["items"]
    assert finding["names"] == ["(root)/clamp"]
    assert finding["source"].endswith(f":{forward.__code__.co_firstlineno + 2}")


def test_all_behind_one_detach_is_one_finding_at_that_line():
    def forward(m, x):
        h = m.b(m.a(x))
        return m.c(h.detach())

    (finding,) = traced(forward, "a", "b", "c").findings()["items"]
    assert finding["names"] == ["a.weight", "a.bias", "b.weight", "b.bias"]
    assert finding["source"].endswith(f":{forward.__code__.co_firstlineno + 2}")
    assert "detach" in finding["message"]


def test_no_grad_and_a_parameter_that_nothing_uses():
    def forward(m, x):
        with torch.no_grad():
            h = m.a(x)
        return m.b(h)

    b = nn.Linear(4, 4)
    b.scale = nn.Parameter(torch.ones(1))
    assert found(traced(forward, "a", b=b)) == [
        ("no_gradient", ["a.weight", "a.bias"]),
        ("no_gradient", ["b.scale"]),
    ]


def test_what_could_not_be_checked_is_said():
    body = traced(lambda m, x: m.a(x).argmax(), "a").findings()
    assert body["items"] == []
    assert "no output has one" in body["unchecked"][0]
    assert found(traced(lambda m, x: m.a(x).argmax(), "a", train=True))[0][0] == "no_gradient"
    graph = catalog.trace(nn.Linear(4, 4), torch.ones(4), backward=False)
    assert "backward=True" in graph.findings()["unchecked"][0]


def test_tied_parameters_and_shared_modules():
    a, b, block = nn.Linear(4, 4), nn.Linear(4, 4), Block()
    b.weight = a.weight
    assert found(sequence(a, b, block, block)) == [
        ("tied_weights", ["0.weight", "1.weight"]),
        ("tied_weights", ["2", "3"]),
    ]


def test_a_value_that_leaves_torch_is_a_blind_spot_and_not_unused():
    graph = traced(lambda m, x: m.b(x * m.a(x).sum().item()), "a", "b")
    assert [kind for kind, _ in found(graph)] == ["no_gradient", "blind_spot"]


def test_a_baseline_survives_moved_lines_and_accepts_nothing_new(tmp_path):
    def before(m, x):
        m.a(x).sum().item()
        return m.b(x)

    def moved(m, x):
        result = m.b(x)
        m.a(x).sum().item()
        return result

    def items(forward, *spares):
        spare = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

        def run(m, x):
            for number in {0, 1, 2} - set(spares):
                x = m.spare[number](x)
            return forward(m, x)

        return traced(run, "a", "b", spare=spare).findings()["items"]

    path = tmp_path / "baseline.json"
    write_baseline(path, items(before, 0))
    path.write_text(path.read_text().replace("\n", "\r\n"), encoding="utf-16")
    accepted = read_baseline(path)
    assert unaccepted(items(moved, 0), accepted) == []
    assert [item["names"] for item in unaccepted(items(moved, 0, 1), accepted)] == [
        ["spare.0", "spare.1"]
    ]
    assert stale(items(moved), accepted) == ["never_ran:spare.0"]


def test_a_bad_baseline_says_how_to_write_one(tmp_path):
    (tmp_path / "bad.json").write_text('{"accepted": []}')
    with pytest.raises(InvalidInput, match="--write-baseline"):
        read_baseline(tmp_path / "bad.json")
    with pytest.raises(NotFound, match="no file"):
        read_baseline(tmp_path / "missing.json")
    with pytest.raises(InvalidInput, match="cannot be written"):
        write_baseline(tmp_path / "missing" / "baseline.json", [])


@pytest.mark.filterwarnings("ignore")
def test_packed_weights_of_layers_that_ran_are_none():
    from torch.ao.quantization import quantize_dynamic

    layers = quantize_dynamic(nn.ModuleDict({"a": nn.Linear(4, 4), "rnn": nn.LSTM(4, 4)}))
    assert found(traced(lambda m, x: m.rnn(m.a(x[None]))[0], **layers)) == []
    assert found(traced(lambda m, x: m.rnn(x[None])[0], **layers)) == [("never_ran", ["a"])]


def shifted_normal(m, x):
    base = distributions.Normal(x, 1.0, validate_args=False)
    shift = distributions.AffineTransform(m.a(x), m.b(x).exp())
    return distributions.TransformedDistribution(base, [shift], validate_args=False)


def closure(m, x):
    slope, offset = m.a(x), m.b(x)
    return lambda t: slope * t + offset


def forces(m, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(m.b(m.a(x).tanh()).square().sum(), x, create_graph=True)[0]


def written_by_out(m, x):
    h = m.b(m.a(x))
    torch.mean(h.detach(), 0, out=m.norm.running_mean)
    return h


@pytest.mark.parametrize("forward", [shifted_normal, closure, forces, written_by_out])
def test_results_that_are_used_in_other_ways_are_none(forward):
    others = {"norm": nn.BatchNorm1d(4, affine=False)} if forward is written_by_out else {}
    assert found(traced(forward, "a", "b", train=True, **others)) == []


def test_a_write_to_a_temporary_is_unused_whatever_its_name():
    def forward(m, x):
        torch.exp(m.b(x).detach(), out=torch.empty(3, 4))
        return m.a(x)

    assert found(traced(forward, "a", "b")) == [("unused_result", ["b"])]


def test_in_training_the_loss_decides_what_gets_a_gradient():
    def forward(m, x):
        return {"loss": m.a(x).sum(), "probe": m.b(x)}

    assert found(traced(forward, "a", "b")) == []
    (finding,) = traced(forward, "a", "b", train=True).findings()["items"]
    assert (finding["kind"], finding["names"]) == ("no_gradient", ["b.weight", "b.bias"])
    assert "the output loss does not depend on them" in finding["message"]


def test_a_run_without_gradients_has_no_gradient_findings():
    model = nn.Sequential(nn.Linear(4, 4)).train()
    with catalog.record(model) as inside, torch.no_grad():
        model(torch.ones(4))
    with torch.no_grad(), catalog.record(model) as outside:
        model(torch.ones(4))
    decorated = traced(torch.no_grad()(lambda m, x: m.a(x)), "a", "spare", train=True)
    for graph in (inside.graph, outside.graph, decorated):
        body = graph.findings()
        assert not [item for item in body["items"] if "gradient" in item["message"]]
        assert body["unchecked"][0].startswith("Gradients were not checked")


def test_a_module_with_trainable_weights_in_a_plain_list(tmp_path):
    layers = [nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4).requires_grad_(False)]
    graph = traced(lambda m, x: functools.reduce(lambda h, f: f(h), m.all, m.a(x)), "a", all=layers)
    assert found(graph) == [("unregistered_module", ["(root)/Linear"])]
    items = graph.findings()["items"]
    assert "miss 20 trainable parameters" in items[0]["message"]

    path = tmp_path / "baseline.json"
    path.write_text('{"format": "torch-catalog-baseline", "version": 1, "accepted": {}}')
    released = read_baseline(path)
    assert (unaccepted(items, released), stale(items, released)) == ([], [])
    assert unjudged(items, released) == items
    write_baseline(path, [])
    assert unaccepted(items, read_baseline(path)) == items
