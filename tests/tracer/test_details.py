"""What the graph says about each op and module, and units other than layers."""

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import catalog
from catalog.tracer.ops.signatures import names_of
from catalog.tracer.weightless import Weightless
from tests import cases
from tests.tracer.models import Layer, edges, net, toy_transformer, traced


@pytest.fixture(scope="module")
def resnet():
    return catalog.trace(torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32))


@pytest.fixture(scope="module")
def llama():
    model, inputs = toy_transformer("llama", layers=3)
    return catalog.trace(model, (), inputs)


def test_resnet(resnet):
    assert len(resnet.edges()) == 67
    assert resnet.feeders("layer2.1.bn1") == ["layer2.1.conv1"]
    assert "layer1.0.bn2" not in resnet.upstream("layer1.0.conv2")
    assert resnet.downstream("layer1.0.conv2")[:2] == ["layer1.0.bn2", "layer1.0.relu"]
    assert resnet.path("conv1", "maxpool") == ["conv1", "bn1", "relu", "maxpool"]
    assert resnet.path("fc", "conv1") == []


def test_containers_default_to_their_own_depth(resnet):
    assert resnet.feeders("layer2") == ["layer1"]
    assert resnet.feeders("layer2.0") == ["layer1.1"]
    assert resnet.feeders("layer2.0.conv1", depth=1) == ["layer1"]
    assert len(resnet.edges(depth=1)) == 9


def test_types_match_subclasses_and_names(resnet):
    blocks = resnet.edges(types=[torchvision.models.resnet.BasicBlock, "Conv2d"])
    assert len(blocks) == 8
    assert ("conv1", "layer1.0") in blocks
    assert resnet.edges(types=["_BatchNorm"]) == resnet.edges(types=[nn.BatchNorm2d]) != set()


def test_a_class_does_not_match_another_of_the_same_name():
    class Linear(nn.Sequential):
        pass

    graph = catalog.trace(nn.Sequential(Linear(nn.Linear(2, 2)), nn.Linear(2, 2)), torch.ones(2))
    assert graph.edges(types=[nn.Linear]) == edges("0.0>1")
    assert graph.edges(types=["Linear"]) == edges("0>1")
    assert graph.edges(types=[Linear]) == set()


def test_llamas_residual_stream(llama):
    assert llama.feeders("model.layers.1") == ["model.rotary_emb", "model.layers.0"]
    assert llama.feeders("model.layers.1.input_layernorm") == [
        "model.embed_tokens",
        "model.layers.0.self_attn.o_proj",
        "model.layers.0.mlp.down_proj",
    ]


def test_a_shared_module_counts_in_the_container_that_called_it():
    graph = catalog.trace(*cases.case_shared_activation())
    assert graph.edges(depth=1) == edges("first>second")
    assert graph.feeders("second.1") == graph.feeders("first.1") == ["first.0", "second.0"]


def test_an_unknown_layer_gets_the_nearest_names(resnet):
    with pytest.raises(catalog.CatalogError, match=r"Nearest: .*layer2\.1\.bn1"):
        resnet.feeders("layer2.1.bn")


def test_an_op_has_its_arguments_aten_ops_source_and_size(resnet):
    op = resnet.ops[0]
    assert (op.name, op.module, op.inputs) == ("conv2d", "conv1", ["t0", "conv1.weight"])
    assert op.arguments == {"stride": [2, 2], "padding": [3, 3], "dilation": [1, 1], "groups": 1}
    assert op.aten == ["convolution"]
    assert op.source.startswith("torchvision/models/resnet.py:")
    assert op.output_bytes == 64 * 16 * 16 * 4
    assert [op.output_bytes for op in resnet.ops if op.name == "flatten"] == [0]
    assert [op.call for op in resnet.ops if op.module == "layer1.0.relu"] == [0, 1]


def test_op_names_are_as_written_and_metadata_is_no_op():
    def forward(m, x):
        assert x.dim() == len(x.shape) and x.size(0) and x.is_contiguous() and not x.is_cuda
        h = (1 - x.T[0]) ** 2 / 3
        h *= 2
        return -h @ h, h.float().int() | 1

    names = [op.name for op in traced(forward).ops]
    assert " ".join(names) == "T getitem rsub pow div mul_ neg matmul float int or"


def test_settings_and_parameter_counts():
    model, args, _ = cases.case_tied_weights()
    model.mix.requires_grad_(False)
    modules = {module.path: module for module in catalog.trace(model, args).modules}
    assert modules[""].params == sum(p.numel() for p in model.parameters())
    assert modules[""].trainable_params == modules[""].params - 20
    assert modules["head"].settings == {"in_features": 4, "out_features": 4, "bias": True}
    assert modules["embed"].owns["weight"] == modules["head"].owns["weight"]


def test_resnet50_has_its_published_multiply_adds():
    model = torchvision.models.resnet50().eval()
    graph = catalog.trace(model, torch.randn(1, 3, 224, 224), backward=False)
    assert round(graph.modules[0].flops / 2e9, 2) == 4.09
    assert graph.modules[0].uncounted_ops == 0


@pytest.mark.parametrize("kind", ["llama", "bert", "gpt2"])
def test_flops_agree_with_torchs_counter(kind):
    model, inputs = toy_transformer(kind)
    # Older releases do not count the CPU's fused attention.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        model(**inputs)
    assert catalog.trace(model, (), inputs).modules[0].flops == counter.get_total_flops()


@torch.library.custom_op("catalog_tests::mystery", mutates_args=("target",))
def mystery(source: torch.Tensor, target: torch.Tensor) -> None:
    target.add_(source)


def test_a_custom_kernel_has_exact_edges_and_unknown_flops():
    def forward(m, x):
        out = torch.zeros(4, 4)
        mystery(m.a(x).detach(), out)
        return m.b(out.relu())

    graph = traced(forward, "a b")
    assert graph.edges() == edges("a>b")
    flops = {op.name: op.flops for op in graph.ops}
    assert (flops["mystery"], flops["relu"], flops["linear"]) == (None, 0, 128)
    assert graph.modules[0].uncounted_ops == 1


def test_the_fingerprint_ignores_source_lines_and_sees_arguments():
    first = traced(lambda m, x: m.a(x) * 2, "a")
    moved = traced(lambda m, x: m.a(x) * 2, "a")
    changed = traced(lambda m, x: m.a(x) * 3, "a")
    assert first.id != moved.id
    assert first.fingerprint == moved.fingerprint != changed.fingerprint


def test_the_fingerprint_ignores_whether_a_layout_needed_a_copy():
    def forward(m, x):
        return m.b(m.a(m.inner(x)) + x.contiguous()), x.contiguous()

    model = net(forward, "a b", inner=Layer(lambda x: (x.contiguous() * 2).t().contiguous()))
    plain, turned = (catalog.trace(model, x) for x in (torch.ones(4, 4), torch.ones(4, 4).t()))
    assert len(plain.tensors) != len(turned.tensors)
    assert plain.fingerprint == turned.fingerprint


def test_the_fingerprint_sees_which_branch_passes_through_a_layer():
    def build(through):
        def forward(m, x):
            h = m.a(x)
            passed = m.dense(h)
            return m.b(passed), m.c(passed if through else h)

        return traced(forward, "a b c", dense=Layer(lambda x: x.contiguous()))

    assert build(True).fingerprint != build(False).fingerprint


@pytest.mark.parametrize("kind", ["llama", "bert", "gpt2"])
def test_a_weightless_run_has_the_fingerprint_of_a_real_one(kind):
    model, inputs = toy_transformer(kind)
    real = catalog.trace(model, (), inputs)
    Weightless().strip(model)
    assert catalog.trace(model, (), inputs).fingerprint == real.fingerprint


@pytest.mark.parametrize(
    ("run", "arguments"),
    [
        (lambda x: x.softmax(1), {"dim": 1}),
        (lambda x: torch.softmax(x, dim=1), {"dim": 1}),
        (lambda x: x.max(1, True), {"dim": 1, "keepdim": True}),
        (lambda x: x * 2, {"other": 2}),
        (lambda x: x.view(2, 8), {"1": 2, "2": 8}),
        (lambda x: x[1:], {"1": "1:"}),
        (lambda x: torch.arange(5), {"0": 5}),
    ],
)
def test_arguments_are_named_where_that_is_certain(run, arguments):
    assert traced(lambda m, x: run(x)).ops[0].arguments == arguments


def test_no_torch_function_is_too_odd_to_name_its_arguments():
    for group in torch.overrides.get_overridable_functions().values():
        for function in group:
            assert len(set(names_of(function, 3))) == 3, function


def test_kept_values_are_as_they_were_before_later_writes():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 2))
    x = torch.randn(8, 4)
    graph = catalog.trace(model, x, keep=["1"])
    torch.testing.assert_close(graph.value("t1"), model[0](x))
    torch.testing.assert_close(graph.value("t2"), model[0](x).relu())
    with pytest.raises(catalog.CatalogError, match="keep=True"):
        graph.value("t3")
    with pytest.raises(catalog.CatalogError, match="no module '7'"):
        catalog.trace(model, x, keep=["7"])


def test_a_weight_called_t0_keeps_its_name():
    model = net(lambda m, x: x + m.t0)
    model.t0 = nn.Parameter(torch.ones(4))
    assert catalog.trace(model, torch.ones(4)).ops[0].inputs == ["t1", "t0"]


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda m: torch.compile(m, fullgraph=True)])
def test_wrappers_around_the_root_are_taken_off(wrap):
    model = wrap(net(lambda m, x: m.b(m.a(x)), "a b"))
    assert catalog.trace(model, torch.randn(4, 4)).edges() == edges("a>b")


def test_a_compiled_function_is_traced_as_written_and_still_compiles_afterwards():
    compiled = []

    def backend(module, _inputs):
        compiled.append(module)
        return module

    activate = torch.compile(lambda h: h.sin().cos(), backend=backend)
    model = net(lambda m, x: m.b(activate(m.a(x))), "a b")
    names = [op.name for op in catalog.trace(model, torch.randn(4, 4)).ops]
    assert names == ["linear", "sin", "cos", "linear"]
    model(torch.randn(4, 4))
    assert len(compiled) == 1


@pytest.mark.filterwarnings("ignore")
def test_scripted_and_traced_containers_are_one_layer():
    """Where torch no longer makes them, an exported graph stands for code with no Python."""
    block = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    makers = [lambda: torch.export.export(block, (torch.randn(4, 4),)).module()]
    if hasattr(torch.jit, "script"):
        makers += [
            lambda: torch.jit.script(block),
            lambda: torch.jit.trace(block, torch.ones(4, 4)),
        ]
    for make in makers:
        model = cases.Net("a", "b", block=make())
        with catalog.record(model) as run:
            model.b(model.block(model.a(torch.randn(4, 4))))
        depth = 1 if make is makers[0] else None  # An exported graph calls a checker of its own.
        assert run.graph.edges(depth) == edges("a>block block>b")
        assert run.graph.modules[0].flops == 3 * 128


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("backward", [False, True])
def test_flex_attention_reads_what_its_score_function_closes_over(backward):
    from torch.nn.attention.flex_attention import flex_attention

    def forward(m, x):
        with torch.no_grad():
            bias = m.b(x)
            q = m.a(x).view(1, 1, 4, 4)
            return m.c(flex_attention(q, q, q, lambda score, b, h, i, j: score + bias[i, j]))

    graph = catalog.trace(net(forward, "a b c"), torch.randn(4, 4), backward=backward)
    if hasattr(TorchDispatchMode, "supports_higher_order_operators"):
        assert graph.edges() == edges("a>c b>c")
    else:
        assert [spot.kind for spot in graph.blind_spots] == ["unseen_call"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("backward", [False, True])
def test_cond_is_exact_or_says_so(backward):
    def forward(m, x):
        return m.d(torch.cond(m.a(x).sum() < 1e9, lambda h: m.b(h), lambda h: m.c(h), (x,)))

    graph = catalog.trace(net(forward, "a b c d"), torch.randn(4, 4), backward=backward)
    assert ("b", "d") in graph.edges()
    assert ("c", "d") not in graph.edges()
    assert ("a", "d") in graph.edges() or graph.blind_spots


def test_a_long_loop_needs_no_recursion():
    def forward(m, x):
        out = torch.zeros(1500, 4)
        for step in range(1500):
            x = m.cell(x)
            out[step] = x
        return m.head(out)

    graph = catalog.trace(net(forward, "head", cell=Layer(functional.tanh)), torch.randn(4))
    assert graph.edges() == edges("cell>cell cell>head")
    assert graph.upstream("head") == ["cell"]


def test_bad_arguments_name_the_fix():
    model = nn.Linear(2, 2)
    with pytest.raises(catalog.CatalogError, match="one tuple"):
        catalog.trace(model, torch.ones(2), torch.ones(2))
    with pytest.raises(catalog.CatalogError, match="Nearest: forward"):
        catalog.trace(model, torch.ones(2), method="foward")
    with pytest.raises(catalog.CatalogError, match=r"torch\.nn\.Module"):
        catalog.trace(torch.sin, torch.ones(2))
