"""Sound models that look like wrong ones, and what checking costs and leaves behind."""

import copy
import os
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

import catalog
from tests.checks.models import (
    assert_no_alarm,
    decoder,
    embedder,
    linear,
    model_of,
    tokens,
    toy,
    two_layers,
    unpadded,
)


def test_untested_is_not_passed():
    graph = catalog.trace(nn.Sequential(linear(), nn.Softmax(0)), torch.rand(2, 4))
    assert graph.invariants == {"batch": None, "causal": None, "padding": None}
    assert "without checks" in graph.findings()["untested"]["batch"]


def test_without_weights_nothing_is_tested():
    with torch.device("meta"):
        model = linear()
    assert "without weights" in assert_no_alarm(model, torch.rand(2, 4))["untested"]["batch"]


@pytest.mark.parametrize(
    ("name", "changes", "holds"),
    [
        ("LlamaForCausalLM", {}, "batch causal padding"),
        ("MixtralForCausalLM", {"num_local_experts": 4}, "batch causal padding"),
        ("BertModel", {}, "batch padding"),
        ("RobertaForSequenceClassification", {}, "batch padding"),
        ("LlamaForSequenceClassification", {"pad_token_id": 0}, "batch"),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_transformers(name, changes, holds, dtype):
    holds = holds if dtype is torch.float32 or name == "LlamaForCausalLM" else ""
    assert_no_alarm(toy(name, **changes).to(dtype), *unpadded(1), holds=holds)


def test_an_encoder_decoder_sees_all_of_its_source():
    ids, mask = unpadded(1)
    model = toy("T5ForConditionalGeneration", d_kv=8, d_ff=16, num_decoder_layers=1)
    for length in (12, 5):
        example = ids, mask, tokens(1, length)
        assert_no_alarm(model, *example, causal=True, holds="batch causal padding")


def test_a_loss_counts_its_labels():
    ids, mask = unpadded()
    example = {"attention_mask": mask, "labels": ids}
    assert_no_alarm(toy("LlamaForCausalLM"), ids, kwargs=example, holds="batch causal padding")


@pytest.mark.parametrize(
    "pool",
    [
        lambda hidden, mask: (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
        lambda hidden, mask: hidden[:, 0],
        lambda hidden, mask: hidden[torch.arange(len(mask)), mask.sum(1) - 1],
        lambda hidden, mask: (hidden, hidden[:, ::2], hidden @ hidden.mT, hidden.mean()),
    ],
)
def test_pooling_that_minds_the_mask(pool):
    assert_no_alarm(embedder(pool), *unpadded(), holds="batch padding")


@pytest.mark.parametrize("name", ["mask", "padding_mask", "src_key_padding_mask"])
def test_a_mask_of_ones_that_is_true_at_the_padding(name):
    def forward(m, x, **masks):
        return m.attention(x, x, x, key_padding_mask=masks[name])[0]

    model = model_of(forward, attention=nn.MultiheadAttention(4, 2, batch_first=True))
    for value in (False, True)[: 1 + ("pad" in name)]:
        assert_no_alarm(model, torch.rand(1, 6, 4), kwargs={name: torch.full((1, 6), value)})


def test_a_decoder_that_counts_on_right_padding():
    def packed(m, input_ids, attention_mask):
        rows = rnn.pack_padded_sequence(m.embed(input_ids), attention_mask.sum(1), True, False)
        return rnn.pad_packed_sequence(m.rnn(rows)[0], batch_first=True, total_length=12)[0]

    def pooled(m, input_ids, attention_mask):
        hidden = m.rnn(m.embed(input_ids))[0]
        return hidden, (hidden * attention_mask[..., None]).sum(1)

    def trimmed(m, input_ids, attention_mask):
        return m.rnn(m.embed(input_ids[:, : int(attention_mask.sum(1).max())]))[0]

    for forward, holds in ((packed, "batch"), (pooled, "causal padding"), (trimmed, "causal")):
        model = model_of(forward, embed=nn.Embedding(50, 8), rnn=nn.GRU(8, 8, batch_first=True))
        assert_no_alarm(model, *unpadded(), causal=True, holds=holds)


def test_a_causal_convolution_with_channels_first():
    model = model_of(lambda m, x: m.conv(functional.pad(x, (2, 0))), conv=nn.Conv1d(4, 4, 3))
    assert_no_alarm(model, torch.rand(1, 4, 9), causal=True, holds="batch causal")
    model = nn.Conv1d(4, 4, 3, padding=1)
    assert (
        catalog.trace(model, torch.rand(1, 4, 9), check=True, causal=True).invariants["causal"]
        is False
    )


def test_padding_that_is_told_by_its_token():
    def forward(m, input_ids, attention_mask):
        return (m.embed(input_ids) * (input_ids != 0)[..., None]).sum(1)

    model = model_of(forward, embed=nn.Embedding(50, 8))
    assert "its tokens" in assert_no_alarm(model, *unpadded())["untested"]["padding"]


def test_a_decoder_over_features():
    model = nn.Transformer(8, 2, 1, 1, 8, batch_first=True).eval()
    example = torch.rand(1, 6, 8), torch.rand(1, 5, 8)
    masks = {"tgt_mask": model.generate_square_subsequent_mask(5)}
    assert_no_alarm(model, *example, kwargs=masks, causal=True, holds="batch causal")


def test_relative_attention_shifts_its_rows_on_purpose():
    def forward(m, x):
        scores = m.a(x) @ m.b(m.positions).T
        return scores.reshape(len(x), 9, 5)[:, 1:].reshape(len(x), 5, 8)

    model = model_of(forward, a=linear(), b=linear(), positions=torch.rand(9, 4))
    assert_no_alarm(model, torch.rand(2, 5, 4), holds="batch")


def test_batch_norm_in_training():
    model = nn.Sequential(linear(), nn.BatchNorm1d(4), nn.Dropout(), linear())
    assert_no_alarm(model, torch.randn(3, 4), holds="batch")


def test_sequence_first():
    model = nn.Sequential(nn.Embedding(50, 8), nn.TransformerEncoderLayer(8, 2, 16)).eval()
    assert_no_alarm(model, tokens(12, 3), holds="batch")
    assert_no_alarm(model, tokens(12, 1), holds="batch")
    fourier = two_layers(lambda m, x: m.b(torch.fft.fft(m.a(x), dim=0).real))
    assert_no_alarm(fourier, torch.rand(7, 2, 4))
    assert_no_alarm(fourier, torch.rand(7, 2, 4), batch_dims={"x": 1}, holds="batch")


@pytest.mark.parametrize("rows", [2, 4])
def test_a_batch_in_the_second_dimension_is_said_to_be_a_guess(rows):
    """A forgotten batch_first looks just like a sequence-first model."""
    model = nn.Sequential(nn.Embedding(50, 8), nn.TransformerEncoderLayer(8, 2, 16)).eval()
    (line,) = assert_no_alarm(model, tokens(rows), holds="batch")["unchecked"]
    assert "--batch-dims input=0" in line
    assert not assert_no_alarm(model, tokens(rows), batch_dims={"input": 1})["unchecked"]


def masked_mean(hidden, mask):
    return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "pool",
    [
        masked_mean,
        lambda hidden, mask: hidden[:, 0],
        lambda hidden, mask: hidden.masked_fill(mask[..., None] == 0, -1e4).amax(1),
        lambda hidden, mask: (hidden * mask[..., None]).mean(1) / mask.float().mean(1, True),
        lambda hidden, mask: hidden[torch.arange(len(mask)), mask.sum(1) - 1],
    ],
)
def test_pooling_that_bears_any_amount_of_padding(pool, dtype):
    model, runs = embedder(pool).to(dtype), []
    model.embed.register_forward_pre_hook(lambda *_: runs.append(1))
    assert_no_alarm(model, *unpadded(), holds="batch padding")
    assert len(runs) <= 13


def test_noise_that_follows_the_length_is_no_leak():
    model = embedder(lambda hidden, mask: masked_mean(hidden + torch.randn_like(hidden), mask))
    assert "random" in assert_no_alarm(model, *unpadded(), holds="batch")["untested"]["padding"]


def test_a_second_text_of_the_same_length_has_no_padding_to_cut():
    def forward(m, input_ids, attention_mask, query):
        return masked_mean(m.embed(input_ids), attention_mask) * m.embed(query).mean(1)

    model = model_of(forward, embed=nn.Embedding(50, 8))
    assert_no_alarm(model, *unpadded(), tokens(), holds="batch padding")


def test_one_sequence_with_no_batch():
    assert_no_alarm(nn.TransformerEncoderLayer(4, 2, 8).eval(), torch.rand(7, 4))
    assert_no_alarm(decoder(lambda m, hidden: hidden.cumsum(0)), tokens()[0], causal=True)


def all_pairs(m, text, image):
    return m.a(text) @ m.b(image).T


def contrastive_losses(m, text, image):
    return functional.cross_entropy(
        all_pairs(m, text, image), torch.arange(len(text)), reduction="none"
    )


@pytest.mark.parametrize("forward", [all_pairs, contrastive_losses])
def test_all_pairs(forward):
    answer = assert_no_alarm(two_layers(forward), torch.rand(3, 4), torch.rand(3, 4))
    assert answer["invariants"]["batch"] is None


@pytest.mark.parametrize("nodes", [2, 3, 5])
def test_graph_nodes_are_no_batch(nodes):
    def sparse(m, x, edges):
        return m.b(x.index_add(0, edges[1], m.a(x)[edges[0]]))

    x, ring = torch.rand(nodes, 4), torch.arange(nodes)
    assert_no_alarm(two_layers(sparse), x, torch.stack([ring, ring.roll(1)]))
    assert_no_alarm(two_layers(lambda m, x, near: m.b(m.a(x)[near])), x, ring.roll(1))
    assert_no_alarm(
        two_layers(lambda m, x, links: m.b(links @ m.a(x))), x, torch.rand(nodes, nodes)
    )


def test_sampling():
    x = torch.rand(3, 4)
    assert_no_alarm(two_layers(lambda m, x: m.b(m.a(x) + torch.randn_like(x))), x, holds="batch")
    # These draw as many numbers as they need, which shifts those of later samples.
    gamma = two_layers(lambda m, x: torch.distributions.Gamma(m.a(x).exp(), m.b(x).exp()).rsample())
    assert_no_alarm(gamma, torch.rand(3, 40, 4))
    assert_no_alarm(two_layers(lambda m, x: torch.poisson((m.a(x) * m.b(x)).exp() * 3)), x)
    unseeded = two_layers(lambda m, x: m.b(m.a(x)) * os.urandom(1)[0] + sum(os.urandom(4)))
    assert assert_no_alarm(unseeded, x)["invariants"]["batch"] is None


def test_rounding_of_a_shared_maximum_and_of_a_fourier_transform():
    def stable(m, x):
        weights = (m.a(x) - m.a(x).max()).exp()
        return m.b(weights / weights.sum(-1, keepdim=True))

    def convolve(m, hidden):
        size = 2 * hidden.shape[1]
        spectra = torch.fft.rfft(hidden, size, 1) * torch.fft.rfft(m.kernel[: size // 2], size, 0)
        return torch.fft.irfft(spectra, size, 1)[:, : size // 2]

    assert_no_alarm(two_layers(stable), torch.rand(3, 4), holds="batch")
    assert_no_alarm(two_layers(stable).bfloat16(), torch.rand(3, 4).bfloat16())
    model = decoder(convolve, kernel=nn.Parameter(torch.randn(12, 8)))
    assert_no_alarm(model, tokens(), causal=True, holds="batch causal")


@pytest.mark.filterwarnings("ignore")
def test_dynamic_quantization():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(linear(), linear()).eval())
    assert_no_alarm(model, torch.rand(2, 4))


def test_a_final_state_as_wide_as_the_length():
    def forward(m, ids):
        states, last = m.rnn(m.embed(ids))
        return states, last[0]

    model = model_of(forward, embed=nn.Embedding(50, 8), rnn=nn.GRU(8, 8, batch_first=True))
    assert_no_alarm(model, tokens(8, 8), causal=True, holds="batch causal")


def test_infinities_that_are_meant():
    model = two_layers(lambda m, x: m.b(m.a(x)).masked_fill(x > 0.5, -torch.inf).log_softmax(-1))
    assert "finite" not in assert_no_alarm(model, torch.eye(4))["untested"]


def test_soft_targets_and_log_probabilities():
    def forward(m, x):
        return functional.cross_entropy(m.a(x).log_softmax(1), m.b(x).softmax(1))

    assert_no_alarm(two_layers(forward), torch.rand(3, 4))


def test_an_output_that_never_moves_is_no_pass():
    model = two_layers(lambda m, x: m.b(m.a(x).softmax(0) * 0))
    assert assert_no_alarm(model, torch.rand(3, 4))["invariants"]["batch"] is None


def test_the_model_and_the_random_state_are_left_as_they_were():
    def forward(m, x):
        m.steps += 1
        m.seen.append(len(x))
        if getattr(m, "cached", None) is None and not m.training:
            m.cached = m.gate * 2
        return m.norm(m.a(x.mul_(2)) * m.gate) + torch.rand(4) + random.random() + np.random.rand()

    model = model_of(forward, a=linear(), norm=nn.BatchNorm1d(4), gate=nn.Parameter(torch.zeros(4)))
    model.register_buffer("steps", torch.zeros(()))
    model.seen, x = [], torch.ones(5, 4)
    model.train().a.eval()
    before = copy.deepcopy(model.state_dict())
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()
    with torch.inference_mode():
        catalog.trace(model, x.clone(), check=True)
    assert_no_alarm(model, x, holds="batch")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [module.training for module in model.modules()] == [True, False, True]
    assert not model.seen and not hasattr(model, "cached") and (x == 1).all()
    assert not model.gate.is_inference()
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]
    assert (np.random.get_state()[1] == states[2]).all()


def test_twelve_small_runs_at_most():
    model, batches = toy("LlamaForCausalLM"), []
    model.lm_head.register_forward_pre_hook(lambda _, args: batches.append(len(args[0])))
    assert_no_alarm(model, *unpadded(16), holds="batch causal padding")
    assert batches[0] == 16 and len(batches) <= 13 and set(batches[1:]) == {2, 3}


def test_running_out_of_time_or_memory_leaves_it_untested(monkeypatch):
    def hungry(m, x):
        return m.b(m.a(x)) if len(x) == 1 else torch.empty(2**60, dtype=torch.uint8)

    assert "memory" in assert_no_alarm(two_layers(hungry), torch.rand(1, 4))["untested"]["batch"]
    monkeypatch.setenv("CATALOG_CHECK_SECONDS", "1e-9")
    assert "out of time" in assert_no_alarm(linear(), torch.rand(1, 4))["untested"]["batch"]


@pytest.mark.cuda
def test_on_a_gpu():
    example = (tensor.cuda() for tensor in unpadded(1))
    assert_no_alarm(toy("LlamaForCausalLM").cuda(), *example, holds="batch causal padding")
