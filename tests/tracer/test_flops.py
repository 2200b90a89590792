"""FLOPs are counted or marked as unknown, and packed weights are parameters."""

from functools import partial

import pytest
import torch
from torch import nn, randn
from torch.ao import quantization
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

import catalog
from catalog.tracer.weightless import Weightless
from tests.tracer.models import Layer, net

pytestmark = pytest.mark.filterwarnings("ignore")


def counted(model, *args):
    """Return the model's FLOPs, none of which may be unknown."""
    root = catalog.trace(model if isinstance(model, nn.Module) else Layer(model), args).modules[0]
    assert root.uncounted_ops == 0
    return root.flops


def jagged(*lengths):
    return torch.nested.nested_tensor([randn(n, 8) for n in lengths], layout=torch.jagged)


EYE = torch.eye(10)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "make", "multiply_adds"),
    [
        (torch.mv, lambda: (randn(3, 5), randn(5)), 15),
        (torch.dot, lambda: (randn(5), randn(5)), 5),
        (torch.addr, lambda: (randn(3, 5), randn(3), randn(5)), 15),
        (torch.addbmm, lambda: (randn(3, 2), randn(4, 3, 5), randn(4, 5, 2)), 120),
        (torch.cdist, lambda: (randn(3, 5), randn(4, 5)), 60),
        (torch.cdist, lambda: (randn(64, 32), randn(128, 32)), 64 * 128 * 32),
        (partial(torch.linalg.solve_triangular, upper=True), lambda: (EYE, randn(10, 3)), 45 * 3),
        (nn.Bilinear(3, 5, 2), lambda: (randn(4, 3), randn(4, 5)), 4 * 3 * 5 * 2),
        (torch.matmul, lambda: (EYE.to_sparse(), randn(10, 8)), 80),
        (torch.matmul, lambda: (EYE.to_sparse_csr(), randn(10, 8)), 80),
        (torch.sparse.mm, lambda: (EYE.to_sparse(), randn(10, 8)), 80),
        (torch.sparse.mm, lambda: (EYE.to_sparse(), torch.ones(10, 3).to_sparse()), 30),
        (nn.Linear(8, 16), lambda: (jagged(3, 5),), 8 * 8 * 16),
        (nn.Upsample(scale_factor=2, mode="linear"), lambda: (randn(1, 2, 4),), 0),
        (nn.Upsample(scale_factor=2, mode="trilinear"), lambda: (randn(1, 1, 2, 2, 2),), 0),
    ],
)
def test_products(function, make, multiply_adds, mode):
    with mode():
        assert counted(function, *make()) == 2 * multiply_adds


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True, "bias": False}])
def test_a_recurrent_layer_uses_each_weight_once_a_step(kind, options):
    model = kind(4, 6, **options)
    weights = sum(p.numel() for p in model.parameters() if p.dim() == 2)
    assert counted(model, randn(5, 2, 4)) == 2 * 10 * weights


@pytest.mark.parametrize("function", [torch.linalg.inv, torch.fft.fft, torch.linalg.matrix_exp])
def test_an_op_that_is_not_known_to_be_free_is_unknown(function):
    assert catalog.trace(Layer(function), EYE).modules[0].uncounted_ops == 1


class Boxed(torch.Tensor):
    """Keeps its values in a tensor of another dtype, as quantization libraries do."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        box = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=torch.float32)
        box.inner = inner
        return box

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.detach.default:
            return cls(args[0].inner)
        args, kwargs = tree_map_only(cls, lambda box: box.inner.float(), (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, op(*args, **kwargs))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_weight_inside_a_subclass_has_its_real_dtype_and_flops(mode):
    model = nn.Linear(8, 16, bias=False)
    model.weight = nn.Parameter(Boxed(torch.ones(16, 8, dtype=torch.int8)), requires_grad=False)
    with mode():
        graph = catalog.trace(model, randn(4, 8))
    assert (graph.modules[0].params, graph.tensors[0].dtype) == (128, "int8")
    assert (graph.modules[0].flops, graph.modules[0].uncounted_ops) == (2 * 4 * 128, 0)


def statically_quantized(model, x):
    model = quantization.QuantWrapper(model).eval()
    model.qconfig = quantization.default_qconfig
    quantization.prepare(model, inplace=True)(x)
    return quantization.convert(model)


@pytest.mark.parametrize(
    ("layer", "shape", "is_static"),
    [
        (nn.Linear(8, 16), (2, 8), False),
        (nn.LSTM(4, 6, 2, bidirectional=True), (5, 2, 4), False),
        (nn.GRU(4, 6), (5, 2, 4), False),
        (nn.LSTMCell(4, 6), (2, 4), False),
        (nn.Linear(8, 16), (2, 8), True),
        (nn.Conv2d(4, 6, 3, groups=2), (1, 4, 5, 5), True),
        (nn.ConvTranspose2d(4, 6, 3), (1, 4, 5, 5), True),
    ],
)
def test_a_quantized_layer_has_the_parameters_and_flops_that_it_had_before(layer, shape, is_static):
    model, x = nn.Sequential(layer), randn(shape)
    before = catalog.trace(model, x).modules[0]
    small = statically_quantized(model, x) if is_static else quantization.quantize_dynamic(model)
    graph = catalog.trace(small, x)
    after = graph.modules[0]
    assert (after.params, after.flops, after.uncounted_ops) == (before.params, before.flops, 0)
    assert after.trainable_params == 0
    assert {t.dtype for t in graph.tensors if t.role == "parameter" and t.shape[1:]} == {"int8"}
    assert graph.findings()["items"] == []


def test_experts_cost_the_same_fused_in_a_loop_and_without_weights():
    import transformers

    def mixtral(implementation):
        config = transformers.MixtralConfig(
            vocab_size=64,
            hidden_size=32,
            intermediate_size=64,
            num_hidden_layers=1,
            num_attention_heads=4,
            num_key_value_heads=2,
            experts_implementation=implementation,
        )
        return transformers.MixtralForCausalLM(config).eval()

    tokens = torch.arange(8)[None]
    expected = counted(mixtral("eager"), tokens)
    for model in (mixtral("grouped_mm"), mixtral("batched_mm")):
        assert counted(model, tokens) == expected
        Weightless().strip(model)
        assert counted(model, tokens) == expected


def test_fused_attention_costs_its_products_and_computes_the_scores_again_in_backward():
    attend = nn.functional.scaled_dot_product_attention
    model = net(lambda m, x: attend(m.a(x), x[:, :, :3], x[:, :, :3]), "a")
    with catalog.record(model) as run:
        model(randn(2, 2, 5, 4)).sum().backward()
    product, linear = 2 * 2 * 2 * 5 * 3 * 4, 2 * 20 * 4 * 4
    assert run.graph.modules[0].flops == linear + 2 * product
    assert sum(op.backward_flops or 0 for op in run.graph.ops) == linear + 5 * product


def test_a_recorded_backward_pass_is_counted_apart():
    model = net(lambda m, x: m.b(m.norm(m.a(x)).relu()), "a b", norm=nn.LayerNorm(4))
    optimizer, x = torch.optim.AdamW(model.parameters(), foreach=True), randn(3, 4)
    with FlopCounterMode(display=False) as counter:
        model(x).sum().backward()
    with catalog.record(model) as run:
        model(x).sum().backward()
        optimizer.step()
    root = run.graph.modules[0]
    (backward,) = (op for op in run.graph.ops if op.differentiates)
    assert (root.flops, root.uncounted_ops) == (counted(model, x), 0)
    assert root.flops + backward.backward_flops == counter.get_total_flops()
