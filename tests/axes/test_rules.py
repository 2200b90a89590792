"""Each rule, held against a real run at other sizes and against a swap of two channels."""

import itertools
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import catalog
from tests.axes.oracles import coupled_slices, randomise, survives_swap


class Between(nn.Module):
    """Runs a function on (batch, length, 12), between an embedding and a linear layer."""

    def __init__(self, function, **parts):
        super().__init__()
        self._function = function
        self.a, self.b = nn.Embedding(50, 12), nn.LazyLinear(3)
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, ids):
        return self.b(self._function(self, self.a(ids)))


def tokens(batch, length):
    return torch.randint(50, (batch, length))


def prepared(function, **parts):
    torch.manual_seed(0)
    model = Between(function, **parts).double().eval()
    model(tokens(2, 6))
    randomise(model)
    return model


def assert_never_wrong(model, batch=2):
    """Return the graph, having checked every tensor's shape and every channel that has a group."""
    ids = tokens(batch, 6)
    graph = catalog.trace(model, ids, batch_dims={"ids": 0})
    other = catalog.trace(model, tokens(3, 10))
    if [op.name for op in graph.ops] == [op.name for op in other.ops]:
        pairs = [(a.outputs, b.outputs) for a, b in zip(graph.ops, other.ops, strict=True)]
        names = [pair for a, b in pairs if len(a) == len(b) for pair in zip(a, b, strict=True)]
    else:
        names = [("b", other.document.outputs[0])]
    for ours, theirs in names:
        shape, real = graph.shape(ours), other.structure.tensors[theirs].shape
        said = [size and eval(str(size), {"batch": 3, "length": 10}) for size in shape]
        assert all(s in (None, n) for s, n in zip(said, real, strict=True)), (ours, shape, real)
    groups = [coupled_slices(graph, "a", channel) for channel in range(12)]
    for group in graph.channel_groups()["items"]:
        assert group["size"] > 1
    for ours, theirs in itertools.pairwise(groups):
        if ours and ours != theirs and same_axis(graph, ours, theirs):
            assert survives_swap(model, ids, ours, theirs), (ours, theirs)
    return graph


def same_axis(graph, ours, theirs):
    channels = graph.structure.axes.channels
    dim = channels.dim("a.weight", 1)
    units = [channels.unit(dim, slices["a.weight", 1][0]) for slices in (ours, theirs) if slices]
    return len(units) == 2 and units[0].axis is units[1].axis


def heads(x, count):
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def attend(m, x):
    q, k, v = x.split([8, 2, 2], -1)
    mixed = F.scaled_dot_product_attention(heads(q, 8), heads(k, 2), heads(v, 2), enable_gqa=True)
    return mixed.transpose(1, 2).flatten(2)


def fused_qkv(m, x):
    q, k, v = x.view(len(x), -1, 3, 2, 2).permute(2, 0, 3, 1, 4).unbind(0)
    return ((q @ k.mT).softmax(-1) @ v).transpose(1, 2).reshape(len(x), -1, 4)


def heads_in_the_batch(m, x):
    batch, length, _ = x.shape
    q = x.transpose(0, 1).reshape(length, batch * 3, 4).transpose(0, 1)
    mixed = torch.baddbmm(torch.zeros(batch * 3, length, length), q, q.mT) @ q
    return mixed.transpose(0, 1).reshape(length, batch, 12).transpose(0, 1)


def written_in_parts(m, x):
    buffer = x.new_zeros(*x.shape[:2], 16)
    buffer[..., 4:] = x
    buffer[..., :4].add_(1)
    return buffer


def step_by_step(m, x):
    state, outputs = None, []
    for step in x.unbind(1):
        state = m.part(step, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return torch.stack(outputs, 1)


def over_channels(m, x):
    return m.part(x.mT).mT


def as_image(m, x):
    return m.part(x.mT[..., None].expand(-1, -1, -1, 4)).mean(3).mT


def first_result(m, x):
    return m.part(x)[0]


def self_attention(m, x):
    return m.part(x, x, x, key_padding_mask=x.sum(-1) > 99)[0]


B, L = "batch", "length"
# A function, the layer that it calls, its result's shape, and the channels that go with channel 0.
RULES = {
    "pointwise": (lambda m, x: 1 - F.gelu(x) * x.sigmoid().clamp(min=0.1), None, [B, L], [0]),
    "where": (lambda m, x: torch.where(x > 0, x, -2 * x), None, [B, L], [0]),
    "norm": (lambda m, x: m.part(x), nn.LayerNorm(12), [B, L], [0]),
    "softmax": (lambda m, x: x.softmax(-1) + x.mean(-1, keepdim=True), None, [B, L], [0]),
    "pooled": (lambda m, x: x.max(1).values, None, [B], [0]),
    "first token": (lambda m, x: x[:, 0], None, [B], [0]),
    "shifted": (lambda m, x: x[:, 1:] - x[:, :-1], None, [B, "length-1"], [0]),
    "truncated": (lambda m, x: x[:, :8], None, [B, "min(length,8)"], [0]),
    "every other": (lambda m, x: x[:, ::2], None, [B, "(length+1)//2"], [0]),
    "prefixed": (lambda m, x: torch.cat([x[:, :1], x], 1), None, [B, "length+1"], [0]),
    "doubled batch": (lambda m, x: torch.cat([x, x]), None, ["2*batch", L], [0]),
    "flat": (lambda m, x: x.reshape(-1, 12), None, ["batch*length"], [0]),
    "to a multiple": (lambda m, x: F.pad(x, (0, 0, 0, -x.shape[1] % 4)), None, [B, None], [0]),
    "chunks": (lambda m, x: x.view(len(x), -1, 2, 12).flip(2).flatten(1, 2), None, [B, L], [0]),
    "glu": (lambda m, x: F.glu(x), None, [B, L], [0, 6]),
    "pairs": (lambda m, x: x[..., ::2] * x[..., 1::2], None, [B, L], [0, 1]),
    "rotated": (lambda m, x: x + torch.cat([-x[..., 6:], x[..., :6]], -1), None, [B, L], [0, 6]),
    "repeated": (lambda m, x: x.repeat(1, 1, 2).repeat_interleave(2, -1), None, [B, L], [0]),
    "stacked": (lambda m, x: torch.stack([x, x.tanh()], -1).flatten(2), None, [B, L], [0]),
    "einsum": (lambda m, x: torch.einsum("bld,bmd,bme->ble", x, x, x), None, [B, L], [0]),
    "gathered": (lambda m, x: x[torch.arange(len(x)), x.sum(-1).argmax(1)], None, [B], [0]),
    "cut by a value": (lambda m, x: x[:, : int(x.sum() * 0 + 4)], None, [B, None], [0]),
    "expanded": (lambda m, x: x + torch.ones(1, 1, 12).expand_as(x), None, [B, L], [0]),
    "masked rows": (lambda m, x: x[x.sum(-1) > 0], None, [None], [0]),
    "grouped queries": (attend, None, [B, L], [0, 1, 2, 3, 8, 10]),
    "fused qkv": (fused_qkv, None, [B, L], [0, 1, 4, 5, 8, 9]),
    "heads in the batch": (heads_in_the_batch, None, [B, L], [0, 1, 2, 3]),
    "written in parts": (written_in_parts, None, [B, L], [0]),
    "cumsum": (lambda m, x: x.cumsum(-1), None, [B, L], None),
    "sorted": (lambda m, x: x.topk(3).values, None, [B, L], None),
    "argmax": (lambda m, x: x * x.max(-1, keepdim=True).indices, None, [B, L], None),
    "numbered": (lambda m, x: x * torch.arange(12), None, [B, L], None),
    "rolled": (lambda m, x: x + x.roll(1, -1), None, [B, L], None),
    "picked": (lambda m, x: x * x[..., 3, None] + x[..., 0, None], None, [B, L], None),
    "conv": (over_channels, nn.Conv1d(12, 5, 3, 2), [B, "(length-1)//2"], [0]),
    "same conv": (over_channels, nn.Conv1d(12, 5, 3, padding="same"), [B, L], [0]),
    "grouped conv": (over_channels, nn.Conv1d(12, 6, 1, groups=3), [B, L], [0, 1, 2, 3]),
    "depthwise": (over_channels, nn.Conv1d(12, 24, 2, 1, 1, groups=12), [B, "length+1"], [0]),
    "transposed": (
        over_channels,
        nn.ConvTranspose1d(12, 4, 3, 2, groups=2),
        [B, "2*length+1"],
        [*range(6)],
    ),
    "pool": (over_channels, nn.MaxPool1d(2), [B, "length//2"], [0]),
    "adaptive pool": (over_channels, nn.AdaptiveAvgPool1d(1), [B, 1], [0]),
    "upsample": (over_channels, nn.Upsample(scale_factor=2), [B, "2*length"], [0]),
    "batch norm": (over_channels, nn.BatchNorm1d(12), [B, L], [0]),
    "group norm": (over_channels, nn.GroupNorm(4, 12), [B, L], [0, 1, 2]),
    "instance norm": (over_channels, nn.InstanceNorm1d(12, affine=True), [B, L], [0]),
    "prelu": (over_channels, nn.PReLU(12), [B, L], [0]),
    "weight norm": (
        over_channels,
        nn.utils.parametrizations.weight_norm(nn.Conv1d(12, 4, 1)),
        [B, L],
        [0],
    ),
    "pixel shuffle": (as_image, nn.PixelShuffle(2), [B, "2*length"], [0, 1, 2, 3]),
    "pixel unshuffle": (as_image, nn.PixelUnshuffle(2), [B, "length//2"], [0]),
    "channel shuffle": (as_image, nn.ChannelShuffle(3), [B, L], [0, 1, 2, 3]),
    "lstm": (first_result, nn.LSTM(12, 4, 2, batch_first=True, bidirectional=True), [B, L], [0]),
    "projected lstm": (first_result, nn.LSTM(12, 6, batch_first=True, proj_size=3), [B, L], [0]),
    "gru": (first_result, nn.GRU(12, 4, batch_first=True), [B, L], [0]),
    "lstm cell": (step_by_step, nn.LSTMCell(12, 4), [B, None], [0]),
    "gru cell": (step_by_step, nn.GRUCell(12, 4), [B, None], [0]),
    "attention": (
        self_attention,
        nn.MultiheadAttention(12, 3, batch_first=True, add_bias_kv=True),
        [B, L],
        [0],
    ),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", RULES)
def test_rule(name, batch):
    function, part, rows, together = RULES[name]
    torch.set_default_dtype(torch.float64)
    try:
        model = prepared(function, **({"part": part} if part else {}))
        graph = assert_never_wrong(model, batch)
    finally:
        torch.set_default_dtype(torch.float32)
    assert graph.shape("b") == [*rows, 3]
    assert coupled_slices(graph, "a", 0).get(("a.weight", 1)) == together


@pytest.mark.parametrize("name", ["lstm", "projected lstm", "gru", "attention", "transposed"])
def test_a_layers_own_channels(name):
    function, part, _, _ = RULES[name]
    model, ids = prepared(function, part=part), tokens(2, 6)
    graph = catalog.trace(model, ids)
    ours = coupled_slices(graph, "part", 0)
    other = min(set(range(99)) - set(ours["b.weight", 1]))
    assert survives_swap(model, ids, ours, coupled_slices(graph, "part", other))


def random_step(rng, x, y):
    """Apply an op to (batch, length, width) tensors of one width."""
    width = x.shape[-1]
    factor = rng.choice([n for n in (1, 2, 3, 4, 6) if width % n == 0])
    cut = rng.randrange(1, width)
    grouped = x.reshape(len(x), -1, factor, width // factor)
    return rng.choice(
        [
            lambda: x + y,
            lambda: x * y.tanh(),
            lambda: torch.cat([x[..., cut:], y[..., :cut]], -1),
            lambda: torch.cat([x[..., :cut], y[..., cut:]], -1),
            lambda: torch.cat(x.chunk(factor, -1)[::-1], -1),
            lambda: grouped.transpose(2, 3).flatten(2),
            lambda: grouped.softmax(rng.choice([2, 3])).flatten(2),
            lambda: (grouped + grouped.mean(2, keepdim=True)).flatten(2),
            lambda: (grouped * grouped[:, :, :1]).flatten(2),
            lambda: grouped.cumsum(rng.choice([2, 3])).flatten(2),
            lambda: F.group_norm(x.mT, factor).mT,
            lambda: torch.cat([x, y], -1).unflatten(-1, (-1, 2)).sum(-1),
            lambda: torch.cat([x, y], -1).unflatten(-1, (2, -1)).prod(-2),
            lambda: torch.cat([x, y], 1).view(len(x), 2, -1, width).mean(1),
            lambda: x.flatten(0, 1).tanh().view_as(x),
            lambda: (x @ y.mT).softmax(-1) @ y,
        ]
    )()


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    def program(m, x):
        rng, pool = random.Random(seed), [x, m.part(x)]
        for _ in range(rng.randrange(2, 6)):
            pool.append(random_step(rng, pool[-1], rng.choice(pool)))
        return pool[-1]

    assert_never_wrong(prepared(program, part=nn.Linear(12, 12)), batch=1 + seed % 2)
