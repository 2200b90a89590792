"""Symbolic shapes, coupled channels and edges by value, as a user asks for them."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound
from tests.axes.oracles import coupled_slices, first_tensor, randomise, survives_swap
from tests.tracer.models import net, traced
from tests.versions import fails_before

STORED = Path(__file__).parent.parent / "stored"


def llama(**changes):
    import transformers

    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | changes)).eval()


def ids(batch, length):
    return torch.randint(3, 50, (batch, length))


def assert_shapes(model, example, traced_at, asked_at):
    graph, real = catalog.trace(model, example(**traced_at)), {}
    for module in graph.modules:
        if module.is_layer and module.calls == 1:
            model.get_submodule(module.path).register_forward_hook(
                lambda _, __, result, path=module.path: real.update({path: first_tensor(result)})
            )
    model(example(**asked_at))
    said = {path: [eval(str(size), dict(asked_at)) for size in graph.shape(path)] for path in real}
    assert real and said == {path: list(tensor.shape) for path, tensor in real.items()}


def assert_swaps(model, given, *layers):
    model = model.double().eval()
    randomise(model)
    graph = catalog.trace(model, given)
    for layer in layers:
        ours, own = coupled_slices(graph, layer, 0), (f"{layer}.weight", 0)
        theirs = coupled_slices(graph, layer, min(set(range(99)) - set(ours[own])))
        assert survives_swap(model, given, ours, theirs), layer
        del ours[own], theirs[own]
        assert not survives_swap(model, given, ours, theirs), f"{layer} does not matter"
    return graph


@pytest.mark.parametrize("batch", [1, 2])
@fails_before("transformers", "5.20", "one sample leaves the batch of the rotary table unknown")
def test_a_language_models_shapes(batch):
    assert_shapes(llama(), ids, {"batch": batch, "length": 8}, {"batch": 5, "length": 13})


def test_shapes_from_one_sample():
    model = torchvision.models.VisionTransformer(16, 4, 2, 2, 8, 16).eval()
    assert_shapes(model, lambda batch: torch.rand(batch, 3, 16, 16), {"batch": 1}, {"batch": 3})


def test_equal_sizes_are_told_apart():
    model = net(lambda m, x: m.b(m.a(x).flatten(0, 1)), "b", a=nn.Embedding(50, 4))
    assert catalog.trace(model, ids(4, 4)).shape("b") == ["batch*length", 4]


def test_the_batch_is_the_dimension_that_nothing_mixes():
    model = nn.Sequential(nn.Embedding(50, 8), nn.TransformerEncoderLayer(8, 2, 16)).eval()
    assert catalog.trace(model, ids(16, 2)).shape("0") == ["length", "batch", 8]
    assert catalog.trace(model, ids(16, 1)).shape("0") == ["length", "batch", 8]
    named = catalog.trace(model, ids(16, 2), batch_dims={"input": 0}, length_dims={})
    assert named.shape("0") == ["batch", 2, 8]


@pytest.mark.parametrize("batch", [1, 2])
def test_masks_and_a_second_sequence_do_not_hide_the_batch(batch):
    given = {"src": torch.randn(5, batch, 8), "tgt": torch.randn(4, batch, 8)}
    given["tgt_mask"] = torch.ones(4, 4).triu(1).bool()
    given["src_key_padding_mask"] = torch.zeros(batch, 5).bool()
    graph = catalog.trace(nn.Transformer(8, 2, 1, 1, 12).eval(), (), given)
    assert graph.shape("decoder.norm") == [4, "batch", 8]
    assert graph.shape("input:src_key_padding_mask") == ["batch", 5]


def test_a_loss_does_not_hide_the_batch():
    parts = {"table": nn.Embedding(50, 4), "rnn": nn.GRU(4, 4)}
    model = net(lambda m, x: m.rnn(m.table(x))[0].square().mean(), **parts)
    assert catalog.trace(model, ids(5, 3)).shape("rnn") == ["length", "batch", 4]


def test_inputs_that_disagree_or_are_channels_have_no_batch():
    def run(m, x, edges):
        return m.b(x.index_add(0, edges[1], m.a(x)[edges[0]]))

    given = (torch.randn(5, 4), torch.tensor([[0, 1, 2], [1, 2, 3]]))
    assert catalog.trace(net(run, "a b"), given).shape("b") == [5, 4]
    assert catalog.trace(nn.Sequential(nn.Conv2d(3, 2, 1)), torch.rand(3, 4, 4)).shape("0") == [
        2,
        4,
        4,
    ]


def test_two_towers_share_a_batch_and_pairs_are_not_linear_in_it():
    model = net(lambda m, left, right: m.a(left) @ m.b(right).T, "a b")
    graph = catalog.trace(model, (torch.randn(3, 4), torch.randn(3, 4)))
    assert graph.shape("output:0") == ["batch", "batch"]
    assert not graph.structure.axes.is_linear_in_batch()
    assert traced(lambda m, x: m.a(x), "a").structure.axes.is_linear_in_batch()


def test_a_causal_model_of_vectors_has_a_length():
    model = nn.Sequential(nn.Linear(4, 6))
    assert catalog.trace(model, torch.randn(2, 5, 4)).shape("0") == ["batch", 5, 6]
    assert catalog.trace(model, torch.randn(2, 5, 4), causal=True).shape("0") == [
        "batch",
        "length",
        6,
    ]


def test_an_op_without_a_rule_is_named():
    graph = traced(lambda m, x: m.b(torch.fft.fft(m.a(x)).real), "a b")
    answer = graph.ask("shape", "b")
    assert answer["symbolic_shape"] == [None, 4] and "fft" in answer["unknown"][0]
    fixed = graph.coupled("a", [0])
    assert "fft" in fixed["fixed"] and not fixed["items"]


def test_an_op_under_vmap_is_not_read_by_its_dimensions():
    graph = traced(lambda m, x: m.b(torch.vmap(lambda row: row.cumsum(0))(m.a(x))), "a b")
    assert "cumsum" in graph.coupled("a", [0])["fixed"]


def test_a_layer_that_ran_only_under_its_second_name_has_a_shape():
    shared = nn.Linear(4, 5)
    graph = traced(lambda m, x: m.block(x), first=shared, block=nn.Sequential(shared))
    assert graph.shape("first") == graph.shape("block.0") == ["batch", 5]


def test_shapes_need_no_weights():
    with torch.device("meta"):
        model = llama()
    assert catalog.trace(model, ids(1, 8).to("meta")).shape("lm_head") == ["batch", "length", 64]


@pytest.mark.parametrize("name", ["graph-v1.json", "graph-v2.json"])
def test_stored_graphs_have_shapes(name):
    graph = catalog.Graph.from_json((STORED / name).read_text())
    layers = [module.path for module in graph.modules if module.is_layer]
    assert {graph.shape(path)[0] for path in layers} == {"batch"}


def test_residual_channels():
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], 10)
    given = torch.randn(2, 3, 32, 32, dtype=torch.double)
    graph = assert_swaps(model, given, "conv1", "layer1.0.conv1")
    norm = ("weight", "bias", "running_mean", "running_var")
    assert coupled_slices(graph, "layer1.0.conv1", 5) == {
        ("layer1.0.conv1.weight", 0): [5],
        **{(f"layer1.0.bn1.{name}", 0): [5] for name in norm},
        ("layer1.0.conv2.weight", 1): [5],
    }
    groups = graph.channel_groups()["items"]
    assert [group["size"] for group in groups] == [64, 64, 128, 128, 256, 256, 512, 512]
    assert graph.channel_groups("layer1.0.relu")["items"][0]["layers"] == groups[1]["layers"]
    assert groups[1]["layers"] == ["layer1.0.conv1", "layer1.0.bn1", "layer1.0.conv2"]


def test_concatenated_channels():
    model, given = torchvision.models.DenseNet(8, (2, 2), 16), torch.randn(2, 3, 32, 32).double()
    assert_swaps(model, given, "features.conv0", "features.denseblock1.denselayer1.conv2")


def test_a_gate_from_one_projection():
    def run(m, x):
        value, gate = m.up(x).chunk(2, -1)
        return m.down(value * F.silu(gate))

    model = net(run, up=nn.Linear(4, 12), down=nn.Linear(6, 4))
    graph = assert_swaps(model, torch.randn(2, 4).double(), "up")
    assert coupled_slices(graph, "up", 1)["up.weight", 0] == [1, 7]


def prune(model, items):
    weights = model.state_dict(keep_vars=True)
    for item in items:
        weight = weights[item["tensor"]]
        kept = [at for at in range(weight.shape[item["dim"]]) if at not in item["indices"]]
        weight.data = weight.data.index_select(item["dim"], torch.tensor(kept))
    for module in model.modules():
        if getattr(module, "groups", 1) > 1:
            module.groups = len(module.weight)


@pytest.mark.parametrize("halve", [torch.chunk, torch.tensor_split])
def test_the_halves_of_a_chunk_are_pruned_alike(halve):
    def run(m, x):
        kept, worked = halve(m.a(x), 2, -1)
        return m.c(torch.cat([kept, m.b(worked)], -1))

    model = net(run, a=nn.Linear(4, 8), b=nn.Linear(4, 4), c=nn.Linear(8, 2))
    given = torch.randn(2, 4).double()
    items = assert_swaps(model, given, "a").coupled("a", [1])["items"]
    with torch.no_grad():
        model.a.weight[[1, 5]] = model.a.bias[[1, 5]] = 0
    expected = model(given)
    prune(model, items)
    assert len(model.a.weight) == 6 and torch.allclose(model(given), expected)


def test_uneven_chunks_are_fixed_and_listed_sizes_are_free():
    def first_item(split):
        def run(m, x):
            left, right = split(m.a(x))
            return m.b(left) + m.c(right)

        model = net(run, a=nn.Linear(4, 7), b=nn.Linear(4, 2), c=nn.Linear(3, 2))
        return catalog.trace(model, torch.randn(2, 4)).coupled("a", [5])

    assert "chunk" in first_item(lambda x: x.chunk(2, -1))["fixed"]
    assert first_item(lambda x: x.split([4, 3], -1))["items"][0]["indices"] == [5]


@pytest.mark.parametrize(
    "layer", ["stage2.0.branch1.2", "stage2.1.branch2.5", "stage4.2.branch2.5"]
)
def test_a_pruned_shufflenet_runs(layer):
    model, given = torchvision.models.shufflenet_v2_x0_5().eval(), torch.randn(1, 3, 32, 32)
    items = catalog.trace(model, given).coupled(layer, [1])["items"]
    prune(model, items)
    assert items and model(given).shape == (1, 1000)


def test_a_key_head_goes_with_its_query_heads_although_the_cache_is_returned():
    attention = "model.layers.0.self_attn"
    graph = assert_swaps(llama(), ids(2, 7), f"{attention}.k_proj", "model.layers.0.mlp.up_proj")
    group = coupled_slices(graph, f"{attention}.k_proj", 0)
    assert group[f"{attention}.v_proj.weight", 0] == list(range(8))
    assert group[f"{attention}.o_proj.weight", 1] == list(range(16))
    (heads,) = graph.channel_groups(f"{attention}.q_proj")["items"]
    assert (heads["size"], heads["start"], heads["step"]) == (2, 0, 16)


def test_outputs_are_fixed():
    answer = traced(lambda m, x: m.b(m.a(x)), "a b").coupled("b", [0])
    assert "output" in answer["fixed"] and not answer["items"]


def test_bad_questions_name_their_cause():
    graph = traced(lambda m, x: m.b(m.a(x)), "a b idle")
    with pytest.raises(InvalidInput, match="has 4 channels"):
        graph.coupled("a", [4])
    for channels in (3, [], ["1"]):
        with pytest.raises(InvalidInput, match="list of one or more numbers"):
            graph.coupled("a", channels)
    with pytest.raises(NotFound, match="was not called"):
        graph.shape("idle")


def test_a_slice_of_a_concatenation_is_fed_by_its_own_part():
    graph = traced(lambda m, x: m.c(torch.cat([m.a(x), m.b(x)], -1).relu()[..., :4]), "a b c")
    assert graph.feeders("c") == graph.upstream("c") == ["a"] and not graph.blind_spots
    assert graph.consumers("b") == graph.path("b", "c") == []
    assert [(f["kind"], f["module"]) for f in graph.findings()["items"]] == [("unused_result", "b")]


def test_a_slice_after_mixing_keeps_both():
    graph = traced(lambda m, x: m.c(torch.cat([m.a(x), m.b(x)], -1).softmax(-1)[..., :4]), "a b c")
    assert graph.feeders("c") == ["a", "b"]


def test_fluxs_image_stream_is_not_fed_by_its_text_stream():
    from diffusers import FluxTransformer2DModel

    sizes = {"in_channels": 4, "num_layers": 1, "num_single_layers": 2, "attention_head_dim": 8}
    sizes |= {"num_attention_heads": 2, "joint_attention_dim": 6, "pooled_projection_dim": 6}
    model = FluxTransformer2DModel(**sizes, axes_dims_rope=(2, 2, 4)).eval()
    given = {
        "hidden_states": torch.randn(2, 4, 4),
        "encoder_hidden_states": torch.randn(2, 3, 6),
        "pooled_projections": torch.randn(2, 6),
        "timestep": torch.rand(2),
        "img_ids": torch.zeros(4, 3),
        "txt_ids": torch.zeros(3, 3),
    }
    graph = catalog.trace(model, (), given)
    feeders = graph.feeders("norm_out.norm")
    assert "x_embedder" in feeders
    assert not [name for name in feeders if "context" in name or "to_add_out" in name]
    assert graph.shape("proj_out") == ["batch", 4, 4]


def mistakes(run, *shapes, **parts):
    graph = catalog.trace(net(run, **parts), tuple(map(torch.randn, shapes)))
    axes = graph.structure.axes
    return [graph.ops[mistake.op].name for mistake in axes.scrambled + axes.broadcasts]


@pytest.mark.parametrize(
    ("run", "shape", "is_wrong"),
    [
        (lambda m, x: m.a(x).view(3, 2, 5, 4), (3, 5, 8), True),
        (lambda m, x: m.a(x).view(2, 2, 8, 4), (2, 8, 8), True),
        (lambda m, x: m.a(m.conv(x).view(2, -1, 8)), (2, 8, 2, 2), True),
        (lambda m, x: m.a(m.conv(x).flatten(1).view(2, 15, 8)), (2, 8, 3, 5), True),
        (lambda m, x: m.a(x).view(3, 5, 2, 4), (3, 5, 8), False),
        (lambda m, x: m.conv(x).view(2, 4, -1).softmax(-1), (2, 8, 2, 2), False),
        (lambda m, x: F.pad(m.a(x), (1, 0)).view(2, 9, 8), (2, 8, 8), False),
    ],
)
def test_scrambled_views(run, shape, is_wrong):
    found = mistakes(run, shape, a=nn.Linear(8, 8), conv=nn.Conv2d(8, 8, 1))
    assert found == (["view"] if is_wrong else [])


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (lambda m, x, y: m.a(x).sigmoid() - y, ["sub"]),
        (lambda m, x, y: m.a(x).squeeze(1) - y, []),
        (lambda m, x, y: m.a(x).squeeze(1)[:, None] - y, []),
        (lambda m, x, y: x.sum(1, keepdim=True) + y, []),
        (lambda m, x, y: (scores := m.a(x)) - scores.squeeze(1), []),
    ],
)
def test_accidental_broadcasts(run, expected, batch):
    assert mistakes(run, (batch, 4), (batch,), a=nn.Linear(4, 1)) == expected


@pytest.mark.parametrize(
    ("before", "after"), [(slice(0, 2), slice(0, 4)), (slice(0, 2), slice(2, 4))]
)
def test_the_diff_sees_an_edit_whose_numbers_change_as_the_batch_does(before, after):
    first = traced(lambda m, x: m.a(x)[:, before].relu(), "a", (2, 4))
    second = traced(lambda m, x: m.a(x)[:, after].relu(), "a", (4, 4))
    assert [change["name"] for change in first.diff(second)["ops"]] == ["getitem"]
    larger = traced(lambda m, x: m.a(x)[:, before].relu(), "a", (4, 4))
    assert first.diff(larger)["ops"] == []
