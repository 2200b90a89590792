"""Models that run without an error and are wrong."""

import random

import pytest
import torch
from torch import nn
from torch.nn import functional

import catalog
from catalog.testing import assert_sound
from tests.checks.models import (
    assert_finds,
    assert_no_alarm,
    checked,
    decoder,
    embedder,
    linear,
    model_of,
    tokens,
    toy,
    triangle,
    two_layers,
    unpadded,
)


def softmax_over_samples(m, x):
    hidden = m.a(x)
    weights = hidden.softmax(0)  # here
    return m.b(hidden * weights)


def attend(m, hidden, allowed):
    q, k, v = m.qkv(hidden).chunk(3, -1)
    return (q @ k.mT).masked_fill(~allowed, -torch.inf).softmax(-1) @ v  # here


@pytest.mark.parametrize("x", [torch.rand(3, 4), torch.rand(1, 4), torch.zeros(1, 5, 4)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_softmax_over_samples(x, dtype):
    found = assert_finds("batch_leak", two_layers(softmax_over_samples).to(dtype), x.to(dtype))
    assert found["names"] == ["(root)/softmax"]
    assert found["op"] == 1


def test_batch_first_forgotten():
    def forward(m, ids):
        hidden = m.embed(ids)
        hidden = m.attention(hidden, hidden, hidden)[0]  # here
        return m.head(hidden.mean(1))

    parts = {"embed": nn.Embedding(50, 8), "attention": nn.MultiheadAttention(8, 2)}
    found = assert_finds("batch_leak", model_of(forward, head=linear(8, 2), **parts), tokens())
    assert "batch_first=True" in found["message"]


def test_view_for_transpose_before_a_recurrence():
    def forward(m, x):
        steps = x.view(x.shape[1], x.shape[0], -1)  # here
        return m.head(m.rnn(steps)[0][-1])

    model = model_of(forward, rnn=nn.GRU(4, 6), head=linear(6, 2))
    assert_finds("batch_leak", model, torch.randn(3, 5, 4))


def test_every_input_and_output_counts():
    def forward(m, x, extra):
        scale = extra["side"].max()  # here
        return {"main": m.a(x), "other": m.b(x / scale)}

    found = assert_finds(
        "batch_leak", two_layers(forward), torch.rand(1, 4), {"side": torch.rand(1, 64)}
    )
    assert "output other" in found["message"]


def test_only_later_samples_read_earlier_ones():
    def forward(m, x):
        return m.b(m.a(x).cumsum(0))  # here

    assert (
        "Sample 2" in assert_finds("batch_leak", two_layers(forward), torch.rand(8, 4))["message"]
    )


def test_causal_mask_missing():
    def mix(m, hidden):
        return functional.scaled_dot_product_attention(*m.qkv(hidden).chunk(3, -1))  # here

    assert_finds("future_leak", decoder(mix), torch.ones(1, 12, dtype=torch.int64), causal=True)
    # Without the expectation it is recorded, and is no finding.
    assert assert_no_alarm(decoder(mix), tokens())["invariants"]["causal"] is False


def test_causal_mask_off_by_one():
    model = decoder(lambda m, hidden: attend(m, hidden, triangle(hidden.shape[1], 1)))
    assert_finds("future_leak", model, tokens(), causal=True)


def test_a_causal_class_is_expected_to_be_causal():
    _, items = checked(toy("BertLMHeadModel", is_decoder=False), *unpadded())
    assert [(item["kind"], item["module"]) for item in items] == [
        ("future_leak", "bert.encoder.layer.0.attention.self")
    ]


def test_summary_of_a_block():
    """Positions leak only inside blocks of four, and no other length runs."""

    def mix(m, hidden):
        blocks = hidden.unflatten(1, (-1, 4))
        summaries = blocks.mean(2)  # here
        return summaries.repeat_interleave(4, 1)

    assert_finds("future_leak", decoder(mix), tokens(length=16), causal=True)


@pytest.mark.parametrize("value", [0, 1e-6])
def test_leak_behind_zero_weights(value):
    def mix(m, hidden):
        mixed = m.conv(hidden.mT)  # here
        return m.out(mixed.mT)

    model = decoder(mix, conv=nn.Conv1d(8, 8, 3, padding=1), out=linear(8, 8))
    nn.init.constant_(model.out.weight, value)
    assert_finds("future_leak", model, tokens(), causal=True)
    assert (model.out.weight == value).all()


def test_a_series_that_is_normalised_over_time():
    def forward(m, x):
        centred = x - x.mean(1, keepdim=True)  # here
        return m.b(m.a(centred))

    assert_finds("future_leak", two_layers(forward), torch.rand(1, 9, 4), causal=True)


def mean(hidden, mask):
    return hidden.mean(1)  # here


def maximum(hidden, mask):
    return hidden.amax(1)  # here


@pytest.mark.parametrize("pool", [mean, maximum])
def test_pooling_counts_padding(pool):
    assert_finds("padding_leak", embedder(pool), *unpadded(1))


def mean_of_zeroed(hidden, mask):
    return (hidden * mask[..., None]).mean(1)  # here


def maximum_of_zeroed(hidden, mask):
    return (hidden * mask[..., None]).amax(1)  # here


def divided_by_the_padded_length(hidden, mask):
    total = (hidden * mask[..., None]).sum(1)
    return total / mask.shape[1]  # here


@pytest.mark.parametrize("pool", [mean_of_zeroed, maximum_of_zeroed, divided_by_the_padded_length])
def test_padding_that_is_zeroed_and_still_counted(pool):
    torch.manual_seed(0)
    assert (
        "how much padding"
        in assert_finds("padding_leak", embedder(pool), *unpadded(1, 6))["message"]
    )


def test_a_mean_over_the_tokens_of_the_whole_batch():
    def pool(hidden, mask):
        count = mask.sum()  # here
        return (hidden * mask[..., None]).sum(1) / count

    assert "lengths" in assert_finds("batch_leak", embedder(pool), *unpadded(1))["message"]


def test_normalize_is_no_sampling():
    def forward(m, x):
        return m.b(functional.normalize(m.a(x), dim=0))  # here

    assert_finds("batch_leak", two_layers(forward), torch.rand(1, 4))


def test_a_mask_that_has_no_name():
    model = model_of(lambda m, *args: m.inner(*args), inner=embedder(mean))
    assert_finds("padding_leak", model, *unpadded(1))


def test_the_last_position_of_an_example_that_is_padded_on_the_right():
    def last(hidden, mask):
        return hidden[:, -1]  # here

    ids, mask = unpadded()
    assert "left only" in assert_no_alarm(embedder(last), ids, mask)["untested"]["padding"]
    mask[1, 7:] = 0
    assert_finds("padding_leak", embedder(last), ids, mask)


def test_an_inverted_mask_over_features():
    def forward(m, x, src_key_padding_mask):
        return m.attention(x, x, x, key_padding_mask=~src_key_padding_mask)[0]  # here

    model = model_of(forward, attention=nn.MultiheadAttention(4, 2, batch_first=True))
    mask = torch.arange(6) >= torch.tensor([[4], [5]])
    assert_finds("padding_leak", model, torch.rand(2, 6, 4), mask)


def test_a_decoder_that_reads_left_padding():
    def forward(m, input_ids, attention_mask):
        return m.rnn(m.embed(input_ids))[0]  # here

    model = model_of(forward, embed=nn.Embedding(50, 8), rnn=nn.GRU(8, 8, batch_first=True))
    assert "on the left" in assert_finds("padding_leak", model, *unpadded(), causal=True)["message"]
    assert_no_alarm(model, *unpadded(), holds="batch causal padding")


def test_the_nan_that_reaches_the_output_is_named():
    def forward(m, x):
        harmless = torch.where(x > 2, (x - 2).log(), 0)
        weights = m.a(x + harmless).masked_fill(torch.eye(4, dtype=torch.bool), -torch.inf)
        huge = (weights.softmax(-1) * 1e4).exp()  # here
        return m.b(huge - huge)

    assert "NaN" in assert_finds("non_finite", two_layers(forward), torch.rand(4, 4))["message"]


def test_a_row_that_is_all_masked():
    model = decoder(lambda m, hidden: attend(m, hidden, triangle(hidden.shape[1], -1)))
    assert assert_finds("non_finite", model, tokens())["names"] == ["(root)/softmax"]


def test_a_damaged_checkpoint():
    model = nn.Sequential(linear(), nn.BatchNorm1d(4), linear()).eval()
    model[1].running_var[3] = -1
    graph, items = checked(model, torch.rand(2, 4))
    assert [(item["kind"], item["module"]) for item in items] == [("non_finite", "1")]
    assert graph.invariants["batch"] is None


def dropout(m, x):
    return m.b(functional.dropout(m.a(x), 0.3))  # here


def attention_dropout(m, x):
    return functional.scaled_dot_product_attention(m.a(x), m.b(x), x, dropout_p=0.1)  # here


@pytest.mark.parametrize("forward", [dropout, attention_dropout])
def test_dropout_left_on(forward):
    assert_finds("dropout_in_eval", two_layers(forward), torch.rand(2, 5, 4))
    assert_no_alarm(two_layers(forward).train(), torch.rand(2, 5, 4), holds="batch")


def test_heads_made_by_view():
    def forward(m, x):
        q = m.q(x).view(x.shape[0], 2, x.shape[1], 4)  # here
        return functional.scaled_dot_product_attention(q, q, q).transpose(1, 2).flatten(2)

    assert_finds("scrambled_reshape", model_of(forward, q=linear(8, 8)), torch.rand(3, 5, 8))


def test_column_against_row_in_a_loss():
    def forward(m, x, target):
        return (m.a(x) - target).square().mean()  # here

    model = model_of(forward, a=linear(4, 1))
    assert_finds("accidental_broadcast", model, torch.rand(3, 4), torch.rand(3))


def softmax_then_loss(m, x, target):
    scores = m.a(x).softmax(1)  # here
    return functional.cross_entropy(target=target, input=scores.view(-1, 4))


def sigmoid_then_loss(m, x, target):
    scores = m.a(x).sigmoid()  # here
    return functional.binary_cross_entropy_with_logits(scores[:, 0], target.float())


@pytest.mark.parametrize("forward", [softmax_then_loss, sigmoid_then_loss])
def test_a_loss_that_applies_its_own(forward):
    model = model_of(forward, a=linear())
    assert_finds("double_softmax", model, torch.rand(3, 4), torch.tensor([0, 1, 1]))


def test_the_diff_sees_a_lost_mask():
    """The mask is a buffer in the checkpoint, so only its values differ."""
    graphs = []
    for allowed in (triangle(12), triangle(12, 12)):
        model = decoder(lambda m, hidden: attend(m, hidden, m.allowed))
        model.register_buffer("allowed", allowed)
        graphs.append(catalog.trace(model, tokens(), check=True))
    assert [graph.invariants["causal"] for graph in graphs] == [True, False]
    diff = graphs[0].diff(catalog.Graph.from_json(graphs[1].to_json()))
    assert not diff["identical"]
    assert diff["run"] == [{"what": "causal invariant", "before": "held", "after": "broken"}]
    # What was not tested is no change.
    assert graphs[0].diff(catalog.trace(model, tokens()))["identical"]


def test_assert_sound_fails_on_what_a_baseline_does_not_accept(tmp_path):
    model, x = two_layers(softmax_over_samples), torch.rand(1, 4)
    with pytest.raises(AssertionError, match=r"batch_leak in \(root\) at test_bugs.py:\d+"):
        assert_sound(model, x)
    accepted = '{"batch_leak": ["(root)/softmax"]}'
    path = tmp_path / "baseline.json"
    path.write_text(f'{{"format": "torch-catalog-baseline", "version": 3, "accepted": {accepted}}}')
    assert assert_sound(model, x, baseline=path).invariants["batch"] is False


class Block(nn.Module):
    """A sound decoder block, with a place for a fault before each of its three parts."""

    def __init__(self, heads):
        super().__init__()
        self.heads, self.faults = heads, {}
        self.norm, self.qkv, self.out = nn.LayerNorm(8), linear(8, 24), linear(8, 8)
        self.conv, self.mlp = (
            nn.Conv1d(8, 8, 3),
            nn.Sequential(linear(8, 6), nn.ReLU(), linear(6, 8)),
        )

    def forward(self, x, mask):
        def maybe(place, hidden):
            return self.faults[place](hidden) if place in self.faults else hidden

        heads = self.qkv(maybe(0, self.norm(x))).unflatten(-1, (3, self.heads, -1))
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        scores = q @ k.mT
        allowed = triangle(x.shape[1]) & mask[:, None, None].bool()
        weights = scores.masked_fill(~allowed, -1e9).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        x = x + self.conv(functional.pad((maybe(1, x) * mask[..., None]).mT, (2, 0))).mT
        return x + self.mlp(maybe(2, x).flatten(0, 1)).view_as(x)


def centre_over_samples(x):
    return x - x.mean(0)  # here


def roll_samples(x):
    return x + x.roll(1, 0)  # here


def look_ahead(x):
    return x + x.roll(-1, 1)  # here


def scale_over_time(x):
    return x / x.std(1, keepdim=True)  # here


def running_sum(x):
    return x.cumsum(1)  # here


def root_of_negative(x):
    return (x - 100).sqrt()  # here


def always_drop(x):
    return functional.dropout(x, 0.2)  # here


def view_for_transpose(x):
    return x.reshape(len(x), 8, -1).mT  # here


def column_against_row(x):
    score = functional.linear(x[:, 0], torch.ones(1, 8))
    return x + 0 * (score - x[:, 0, 0]).mean()  # here


def softmax_twice(x):
    scores = x[:, 0].softmax(-1)  # here
    return x + 0 * functional.cross_entropy(scores, torch.zeros(len(x), dtype=torch.int64))


FAULTS = {
    "batch_leak": [centre_over_samples, roll_samples],
    "future_leak": [look_ahead, scale_over_time],
    "padding_leak": [running_sum],
    "non_finite": [root_of_negative],
    "dropout_in_eval": [always_drop],
    "scrambled_reshape": [view_for_transpose],
    "accidental_broadcast": [column_against_row],
    "double_softmax": [softmax_twice],
}


def random_decoder(chance):
    def forward(m, input_ids, attention_mask):
        hidden = m.embed(input_ids)
        for block in m.blocks:
            hidden = block(hidden, attention_mask)
        return m.head(hidden)

    blocks = nn.ModuleList(Block(chance.choice([1, 2, 4])) for _ in range(chance.randint(1, 3)))
    model = model_of(forward, embed=nn.Embedding(50, 8), blocks=blocks, head=linear(8, 50))
    return model, unpadded(chance.randint(1, 5), chance.choice([5, 6, 7, 9, 12]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [None, *FAULTS])
def test_a_planted_fault_is_found_at_its_line(kind, seed):
    chance = random.Random(f"{kind}{seed}")
    torch.manual_seed(seed)
    model, example = random_decoder(chance)
    if kind is None:
        assert_no_alarm(model, *example, causal=True, holds="batch causal padding")
        return
    block = chance.randrange(len(model.blocks))
    model.blocks[block].faults[chance.randrange(3)] = chance.choice(FAULTS[kind])
    assert assert_finds(kind, model, *example, causal=True)["module"] == f"blocks.{block}"
