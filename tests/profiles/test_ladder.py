"""Models whose memory does not follow one curve: each figure is right, a bound, or refused."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn import functional

import catalog
from benchmarks.profiles import allocator_peak, peak_of, stored_bytes
from catalog.errors import InvalidInput
from catalog.sources.build import profile_source
from catalog.sources.request import TraceRequest
from tests.profiles.test_memory import Wrapped, real_peak
from tests.versions import fails_before

profile = partial(catalog.profile, timing=False)


@pytest.fixture(autouse=True)
def short_ladder(monkeypatch):
    monkeypatch.setenv("CATALOG_PROFILE_LENGTH", "8192")
    monkeypatch.setenv("CATALOG_WEIGHTLESS_VALUE_BYTES", str(2**21))


def tokens(batch, length):
    return torch.randint(3, 64, (batch, length))


def mlp(*widths):
    pairs = pairwise(widths)
    return nn.Sequential(*(part for a, b in pairs for part in (nn.Linear(a, b), nn.Tanh())))


def chunked(m, ids):
    return torch.cat([m.head(part).amax(-1) for part in m.table(ids).split(1024, 1)], 1)


def padded(m, ids):
    return m.head(m.table(functional.pad(ids, (0, -ids.shape[1] % 256))))


def padded_if_need_be(m, ids):
    scores = m.head(m.table(ids))
    return functional.pad(scores, (0, 0, 0, -ids.shape[1] % 8)) if ids.shape[1] % 8 else scores


def chunked_when_long(m, ids):
    parts = m.table(ids).chunk(8, 1) if ids.shape[1] > 1500 else [m.table(ids)]
    return torch.cat([m.head(part).amax(-1) for part in parts], 1)


def windowed(m, ids):
    return m.head(m.table(ids)[:, -700:])


@pytest.mark.parametrize("run", [chunked, padded, padded_if_need_be, chunked_when_long, windowed])
def test_a_figure_is_right_or_a_marked_bound(run):
    model = Wrapped(run, table=nn.Embedding(64, 8), head=nn.Linear(8, 300).requires_grad_(False))
    found = profile(model.eval().requires_grad_(False), tokens(2, 16))
    for batch, length in [
        (2, 8192),
        (1, 257),
        (3, 700),
        (5, 1000),
        (2, 1400),
        (3, 2048),
        (1, 5001),
    ]:
        answer = found.memory(batch, length, train=False)
        ratio = answer["peak_bytes"] / allocator_peak(
            model, {"x": tokens(batch, length)}, train=False
        )
        assert 0.97 < ratio < (5 if answer["basis"] == "upper_bound" else 1.03), (batch, length)
        assert answer["basis"] != "upper_bound" or length not in (2048, 8192)
    with pytest.raises(InvalidInput, match="catalog memory SOURCE --batch 2 --length 9000`"):
        found.peak_bytes(2, 9000, train=False)


@pytest.mark.parametrize(
    ("window", "groups", "layout"),
    [
        (3, 72, torch.contiguous_format),
        (3, 72, torch.channels_last),
        (7, 72, torch.channels_last),
        (5, 18, torch.channels_last),
    ],
)
def test_grouped_convolutions_on_the_cpu(window, groups, layout):
    def run(m, x):
        return m.head(m.conv(x.contiguous(memory_format=layout)).permute(0, 2, 3, 1))

    conv = nn.Conv2d(72, 72, window, padding=window // 2, groups=groups)
    model = Wrapped(run, conv=conv, head=nn.Linear(72, 2))
    x = torch.rand(4, 72, 28, 28)
    assert profile(model, x).peak_bytes() == pytest.approx(real_peak(model, {"x": x}), rel=0.05)


def test_attention_that_the_cpu_cannot_fuse():
    def run(m, x):
        # Values of another width have no fused kernel.
        return functional.scaled_dot_product_attention(x, x, m.value(x))

    model, x = Wrapped(run, value=nn.Linear(8, 4)).eval(), torch.rand(2, 4, 300, 8)
    real = stored_bytes([*model.parameters(), x]) + peak_of(torch.no_grad()(partial(model, x)))
    assert profile(model, x).peak_bytes(train=False) == pytest.approx(real, rel=0.02)


@fails_before("torch", "2.7", "the real peak is 0.1% higher")
def test_the_largest_batch_of_an_all_pairs_loss_fits():
    def run(m, x):
        scores = functional.normalize(m.left(x)) @ functional.normalize(m.right(x)).T
        target = torch.arange(len(scores))
        return functional.cross_entropy(scores, target) + functional.cross_entropy(scores.T, target)

    model = Wrapped(run, left=mlp(64, 256, 64), right=mlp(64, 256, 64))
    found = profile(model, torch.rand(4, 64))
    largest = found.max_batch("16MiB")
    assert 0.97 * 2**24 < real_peak(model, {"x": torch.rand(largest, 64)}) <= 2**24
    # It is not linear in the batch, so nothing is said past the last one.
    answer = found.memory(fits="1TB")
    assert answer["fit"]["max_batch"] == 4096 and "not measured" in answer["notes"][0]
    assert profile(model.left, torch.rand(4, 64)).memory(10**6)["basis"] == "extrapolated"


def test_the_ladder_ends_at_the_last_position():
    def run(m, ids):
        return m.table(ids) + m.positions(torch.arange(ids.shape[1]))

    model = Wrapped(run, table=nn.Embedding(64, 8), positions=nn.Embedding(77, 8))
    found = profile(model, tokens(2, 16))
    assert found.memory(9, 70)["basis"] == "interpolated"
    with pytest.raises(InvalidInput, match=r"up to length 77.*77 rows"):
        found.peak_bytes(2, 78)


@pytest.mark.parametrize("has_padding", [False, True])
def test_torchs_encoder_is_served_on_its_fast_path(has_padding):
    def run(m, ids):
        return m.encoder(m.table(ids), src_key_padding_mask=ids == 0 if has_padding else None)

    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2)
    model = Wrapped(run, table=nn.Embedding(64, 32), encoder=encoder).eval()
    real = allocator_peak(model, {"x": tokens(4, 512)}, train=False)
    assert profile(model, tokens(2, 16)).peak_bytes(4, 512, False) == pytest.approx(real, rel=0.05)


def test_sequence_first_needs_no_names():
    layers = nn.Sequential(nn.Embedding(64, 64), nn.TransformerEncoderLayer(64, 4, 128))
    model = Wrapped(lambda m, ids: m.layers(ids), layers=layers)
    real = real_peak(model, {"x": tokens(300, 3)})
    assert profile(model, tokens(16, 2)).peak_bytes(3, 300) == pytest.approx(real, rel=0.05)


def test_a_weight_that_each_call_replaces_counts_once():
    class MaxNorm(nn.Linear):
        def forward(self, x):
            self.weight.data = self.weight.data.renorm(2, 0, 1.0)
            return super().forward(x)

    model, x = nn.Sequential(*(MaxNorm(128, 128) for _ in range(12))).eval(), torch.rand(4, 128)
    found = profile(model, x).peak_bytes(train=False)
    # Only the matrix that is being replaced is there twice.
    expected = stored_bytes([*model.parameters(), x]) + model[0].weight.nbytes
    assert found == pytest.approx(expected, rel=0.01)


def test_flat_ids_and_their_offsets_have_no_batch():
    found = profile(nn.EmbeddingBag(64, 64), (tokens(1, 20)[0], torch.arange(0, 20, 5)))
    with pytest.raises(InvalidInput, match="input has 20, offsets has 4"):
        found.peak_bytes(batch=2000)


def test_what_a_worker_thread_saves_is_counted():
    def run(m, x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: m.tower(x).exp()).result()

    model = Wrapped(run, tower=mlp(4, 512, 512, 4))
    inline = Wrapped(lambda m, x: m.tower(x).exp(), tower=model.tower)
    real = real_peak(inline, {"x": torch.rand(2000, 4)})
    assert profile(model, torch.rand(8, 4)).peak_bytes(2000) == pytest.approx(real, rel=0.03)


@fails_before("torch", "2.7", "torch cannot load a program of nested Sequentials")
def test_an_exported_program_frees_its_activations_and_knows_its_mode(tmp_path):
    blocks = (nn.Sequential(mlp(64, 64, 64), nn.Dropout()) for _ in range(4))
    x = torch.rand(2000, 64)
    program = torch.export.export(nn.Sequential(*blocks).eval(), (x,))
    torch.export.save(program, tmp_path / "model.pt2")
    found, _ = profile_source(
        TraceRequest(source=f"{tmp_path}/model.pt2", trust=True, profile=True)
    )
    loaded = torch.no_grad()(partial(program.module(), x))
    real = stored_bytes([*program.parameters(), x]) + peak_of(loaded)
    assert found.peak_bytes(train=False) == pytest.approx(real, rel=0.03)
    with pytest.raises(InvalidInput, match="exported in eval mode"):
        found.peak_bytes()
