import copy
from itertools import combinations, pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from torch import nn
from torch.distributed.pipelining import SplitPoint, pipeline
from torchvision.models import VisionTransformer, resnet18

import catalog
from catalog.errors import InvalidInput
from catalog.graph.analysis.stages import Segment, cost_of, partition
from catalog.graph.graph import Graph
from tests.versions import fails_before


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
        self.up = nn.ModuleList(nn.Linear(16, 8) for _ in range(3))

    def forward(self, x):
        skips = []
        for layer in self.down:
            skips.append(x := layer(x))
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], 1))
        return x


class TiedLanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(30, 8)
        self.blocks = nn.ModuleList(nn.Linear(8, 8) for _ in range(4))
        self.head = nn.Linear(8, 30, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x, mask = self.embed(ids), (ids > 0).unsqueeze(-1)
        for block in self.blocks:
            x = x + block(x) * mask
        return self.head(x)


def shapes(cut):
    return [tuple(tensor["shape"]) for tensor in cut["tensors"]]


def test_a_residual_net_is_cut_between_its_blocks():
    graph = catalog.trace(resnet18().eval(), torch.rand(1, 3, 32, 32))
    answer = graph.cuts()
    cuts = {cut["before"]: cut for cut in answer["items"]}
    assert answer["max_tensors"] == 1 and "layer1.0.conv2" not in cuts
    assert (cuts["layer3"]["after"], shapes(cuts["layer3"])) == ("layer2", [(1, 128, 4, 4)])
    assert cuts["layer3"]["bytes"] == 128 * 4 * 4 * 4
    wider = {cut["before"]: cut for cut in graph.cuts(2)["items"]}
    assert shapes(wider["layer1.0.conv2"]) == [(1, 64, 8, 8)] * 2
    first_release = Graph(replace(graph.document, calls=None))
    assert first_release.cuts() == answer


def test_skip_connections_and_masks_cross_too():
    graph = catalog.trace(UNet(), torch.rand(2, 8))
    crossing = {cut["before"]: len(cut["tensors"]) for cut in graph.cuts(9)["items"]}
    assert [crossing[name] for name in ("down.1", "down.2", "up.0", "up.2")] == [1, 2, 3, 1]

    graph = catalog.trace(TiedLanguageModel(), torch.ones(1, 5, dtype=torch.long))
    cut = next(cut for cut in graph.cuts()["items"] if cut["before"] == "blocks.2")
    assert [(t["dtype"], t["auxiliary"], t["bytes"]) for t in cut["tensors"]] == [
        ("float32", False, 160),
        ("bool", True, 5),
    ]


def test_a_tied_weight_counts_in_each_stage_that_uses_it():
    graph = catalog.trace(TiedLanguageModel(), torch.ones(1, 5, dtype=torch.long))
    answer = graph.stages(3)
    assert answer["split_points"] == ["blocks.0", "head"]
    assert [stage["params"] for stage in answer["items"]] == [240, 4 * 72, 240]
    assert answer["shared_weights"] == [{"name": "embed.weight", "stages": [0, 2]}]
    assert graph.stages(1)["items"][0]["params"] == graph.modules[0].params
    for arguments, message in [
        ((7,), "at most 6 stages"),
        ((0,), "at least 1"),
        ((2, "size"), "params, flops"),
        ((2, "seconds"), "needs a profile"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            graph.stages(*arguments)


def test_memory_counts_what_a_stage_saves():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), *(nn.Tanh() for _ in range(6)))
    profile = catalog.profile(model, torch.rand(1000, 4), timing=False)
    assert profile.graph.stages(2)["split_points"] == ["1"]
    # The first layer's output is kept by the second, whose own is not: seven blocks in all.
    assert profile.stages(2, by="memory")["split_points"] in (["4"], ["5"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.sets(st.sampled_from("abc"))), min_size=4, max_size=8),
    st.integers(1, 4),
)
def test_no_split_has_a_cheaper_costliest_stage(rows, count):
    segments = [Segment(cost, dict.fromkeys(weights, 5)) for cost, weights in rows]

    def worst(starts):
        return max(cost_of(segments[a:b]) for a, b in pairwise([0, *starts, len(segments)]))

    found = partition(segments, count)
    splits = list(combinations(range(1, len(segments)), count - 1))
    assert tuple(found) in splits and worst(found) == min(map(worst, splits))


def llama():
    from transformers import LlamaConfig, LlamaModel

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    return LlamaModel(LlamaConfig(vocab_size=50, num_hidden_layers=3, use_cache=False, **sizes))


@fails_before("torch", "2.7", "pipelining cannot capture a nested Sequential or Llama's mask")
@pytest.mark.parametrize(
    ("build", "x", "by"),
    [
        (resnet18, torch.rand(2, 3, 32, 32), "params"),
        (lambda: VisionTransformer(16, 8, 3, 2, 8, 16), torch.rand(2, 3, 16, 16), "flops"),
        (UNet, torch.rand(2, 8), "flops"),
        (TiedLanguageModel, torch.arange(10).view(2, 5), "params"),
        (llama, torch.arange(10).view(2, 5), "params"),
    ],
)
def test_pipelining_takes_the_split_points_and_gives_the_same_outputs(build, x, by):
    model = build().eval()
    for parameter in model.parameters():  # A ViT's head starts at zero.
        nn.init.normal_(parameter, std=0.1)
    answer = catalog.trace(model, x).stages(3, by)
    spec = dict.fromkeys(answer["split_points"], SplitPoint.BEGINNING)
    pipe = pipeline(copy.deepcopy(model), (x,), split_spec=spec)
    assert pipe.num_stages == 3
    expected = model(x)
    torch.testing.assert_close(pipe(x)[0], expected if torch.is_tensor(expected) else expected[0])
    # In the first stage, pipelining also leaves an unused copy of a tied weight.
    held = [sum(p.numel() for p in pipe.get_stage_module(n).parameters()) for n in (1, 2)]
    assert held == [stage["params"] for stage in answer["items"][1:]]


@pytest.mark.filterwarnings("ignore")
def test_stages_count_packed_weights():
    layers = nn.Sequential(*(nn.Linear(16, 16) for _ in range(8)))
    graph = catalog.trace(torch.ao.quantization.quantize_dynamic(layers), torch.rand(2, 16))
    assert [stage["params"] for stage in graph.stages(2)["items"]] == [4 * 17 * 16] * 2


def test_stages_balance_memory_at_the_batch_that_is_given():
    heavy = [nn.Linear(256, 256) for _ in range(4)]
    model = nn.Sequential(*heavy, *(nn.Tanh() for _ in range(8)))
    profile = catalog.profile(model, torch.rand(2, 256), timing=False)
    assert profile.stages(2, "memory")["split_points"] == ["2"]
    large = profile.stages(2, "memory", batch=4096)
    assert large["batch"] == 4096 and int(large["split_points"][0]) > 4
    with pytest.raises(InvalidInput, match="only at the example's size"):
        profile.stages(2, "flops", batch=4096)
