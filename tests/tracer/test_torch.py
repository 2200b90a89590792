"""What the tracer relies on in each private torch API. A new release of torch may change them."""

import ast
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from catalog.tracer import _torch

aten = torch.ops.aten


def test_no_other_file_of_the_tracer_uses_a_private_name_of_torch():
    def private(name):
        return name.startswith("_") and not name.endswith("__")

    found = []
    for path in Path(_torch.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())) if path.name != "_torch.py" else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("torch"):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
            elif isinstance(node, ast.Attribute):
                names = [] if ast.unparse(node.value) in ("self", "wrapper") else [node.attr]
            else:
                continue
            found += [(path.name, name) for name in names if private(name)]
    assert {name for _, name in found} <= {"_getframe", "_graph", "_make", "_replace", "_values"}, (
        found
    )


class Kernels(_torch.ThreadDispatchMode):
    def __init__(self):
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return _torch.kernel_of(func)(*args, **kwargs or {})


class Functions(TorchFunctionMode):
    def __init__(self):
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **kwargs or {})


def test_modes_can_be_entered_and_switched_off():
    x = torch.ones(2)
    with Kernels() as kernels:
        assert x.neg().tolist() == [-1, -1]
        with Functions() as functions, _torch.no_modes():
            assert _torch.is_torch_function_disabled()
            x.sin()
    x.cos()
    assert (kernels.seen, functions.seen) == ([aten.neg.default], [])
    assert not _torch.is_torch_function_disabled()


def test_a_function_mode_sees_gradients_being_switched():
    with Functions() as functions, torch.no_grad():
        pass
    assert _torch.set_grad_enabled in functions.seen


def test_operators_have_schemas_and_composites_can_be_decomposed():
    assert isinstance(aten.add, _torch.OpOverloadPacket)
    assert isinstance(aten.add.Tensor, _torch.OpOverload)
    assert isinstance(torch.ops.higher_order.cond, _torch.HigherOrderOperator)
    assert _torch.schema_of(aten.add_.Tensor).arguments[0].alias_info.is_write
    assert _torch.is_dispatched(aten.add.Tensor) and not _torch.is_dispatched(aten.add.t)
    assert _torch.is_composite(aten.matmul.default) and not _torch.is_composite(aten.mm.default)
    eye = torch.eye(2)
    with Kernels() as kernels:
        _torch.decompose(aten.matmul.default, (eye, eye), {})
    assert kernels.seen == [aten.mm.default]
    assert torch.zeros in _torch.device_constructors()
    assert _torch.pack_padded_sequence(eye, torch.tensor([2, 1]), False)[1].tolist() == [2, 1]


def test_trees_of_arguments_can_be_walked():
    assert _torch.tree_leaves(_torch.tree_map_only(int, str, ([1], {"a": 2.0}))) == ["1", 2.0]


def test_tensors_tell_their_base_version_and_storage():
    x = torch.zeros(2)
    put_back = _torch.save_version(x)
    assert _torch.base_of(x[0]) is x
    assert _torch.version_of(x.add_(1)) == 1
    put_back()
    assert _torch.version_of(x) == 0
    _torch.fix_weakref(x)
    assert _torch.has_storage(x) and not _torch.has_storage(x.to_sparse())
    assert _torch.sparse_values(torch.sparse_coo_tensor([[0, 0]], x)).tolist() == [1, 1]
    assert _torch.to_dlpack is torch.utils.dlpack.to_dlpack
    assert _torch.generator_id(torch.Generator()) != _torch.generator_id(torch.default_generator)


def test_the_tensor_under_vmap_has_the_whole_batch():
    shapes = []
    torch.vmap(lambda row: shapes.append(_torch.unwrap_functorch(row).shape) or row)(torch.eye(3))
    assert shapes == [(3, 3)]


def test_only_vmap_counts_as_a_level():
    levels = []

    def note(x):
        levels.append(_torch.vmap_levels())
        return x.sum()

    for run in (note, torch.func.grad(note), torch.vmap(torch.vmap(torch.func.grad(note)))):
        run(torch.eye(2))
    assert levels == [0, 0, 2]


def test_autograd_tells_where_it_is():
    seen = []

    class Probe(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            seen.append(_torch.is_forward_ad_enabled())
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            seen.append(_torch.in_backward_pass())
            return grad

    x = torch.ones((), requires_grad=True)
    Probe.apply(x).backward()
    assert seen == [False, True]
    assert _torch.is_forward_ad_enabled() and not _torch.in_backward_pass()
    with forward_ad.dual_level(), torch.autocast("cpu"):
        assert _torch.in_dual_level() and _torch.is_autocast_enabled()
    assert not (_torch.in_dual_level() or _torch.is_autocast_enabled())
    assert _torch.sequence_number(x.sin().grad_fn) < _torch.sequence_number(x.cos().grad_fn)
    assert type(checkpoint(torch.sin, x, use_reentrant=True).grad_fn) is _torch.CheckpointBackward


def test_a_module_keeps_its_parts_in_tables():
    module = nn.Sequential(nn.InstanceNorm1d(2, affine=True))
    module.register_buffer("unsaved", None, persistent=False)
    module.register_forward_hook(print)
    assert isinstance(_torch.children_of(module)["0"], _torch.InstanceNorm)
    assert list(_torch.parameters_of(module[0])) == ["weight", "bias"]
    assert set(_torch.buffers_of(module)) == _torch.unsaved_buffers(module) == {"unsaved"}
    assert vars(module).keys() == _torch.MODULE_ATTRIBUTES
    assert [hook for name in _torch.HOOK_TABLES for hook in vars(module)[name].values()] == [print]


def test_forward_is_called_from_a_frame_that_has_the_module():
    class Probe(nn.Module):
        def forward(self):
            caller = sys._getframe(1)
            return caller.f_code, caller.f_locals[caller.f_code.co_varnames[0]]

    module = Probe()
    assert module() == (_torch.CALL_CODE, module)


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_module_can_be_unwrapped():
    module = nn.Tanh()
    assert _torch.unwrap_compiled(torch.compile(module)) is _torch.unwrap_compiled(module) is module
    assert _torch.is_compiler_loaded()


@pytest.mark.filterwarnings("ignore")
def test_a_quantized_layer_tells_how_its_weights_are_packed():
    layer = torch.ao.nn.quantized.dynamic.Linear(2, 2, dtype=torch.float16)
    assert _torch.packed_dtype(layer) is torch.float16


def test_only_compiling_counts_as_compiling():
    torch.compiler.reset()
    torch.compiler.disable(torch.sin)
    assert not _torch.is_anything_compiled()
    torch.compile(torch.sin)
    assert _torch.is_anything_compiled()
