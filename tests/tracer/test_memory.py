"""Views, writes and pass-throughs, in combinations that the known cases do not cover."""

import copy
from collections import UserDict, deque
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import catalog
from tests.cases import Tagged
from tests.tracer.models import Layer, edges, net

PROGRAMS = []


def program(expected, **others):
    def add(forward):
        PROGRAMS.append(pytest.param(forward, expected, others, id=forward.__name__))

    return add


def halves(m, x):
    buffer = torch.zeros(4, 8)
    buffer[:, :4] = m.a(x)
    buffer[:, 4:] = m.b(x)
    return buffer


@program("a>c b>d")
def interleaved_writes(m, x):
    buffer = torch.zeros(4, 8)
    buffer[:, 0::2] = m.a(x)
    buffer[:, 1::2] = m.b(x)
    return m.c(buffer[:, 0::2]), m.d(buffer[:, 1::2])


@program("b>d c>d")
def piecewise_overwrite_removes_the_source(m, x):
    h = m.a(x)
    h[:2] = m.b(x)[:2]
    h[2:] = m.c(x)[2:]
    return m.d(h)


@program("a>c b>c")
def partial_overwrite_keeps_the_source(m, x):
    h = m.a(x)
    h[0, 0] = m.b(x)[0, 0]
    return m.c(h)


@program("")
def filling_removes_the_source(m, x):
    return m.b(m.a(x).zero_()), m.d(m.c(x).fill_(2.0)), m.b(m.c(x).normal_())


@program("a>c b>d")
def chunks_of_a_buffer(m, x):
    left, right = halves(m, x).chunk(2, dim=1)
    return m.c(left), m.d(right)


@program("a>c b>d")
def views_of_views_of_a_buffer(m, x):
    turned = halves(m, x).t()
    return m.c(turned[:4]), m.d(turned.unsqueeze(0)[0, 4:].t())


@program("a>flat b>flat flat>c", flat=lambda: nn.Flatten(0))
def a_layers_view_is_not_looked_through(m, x):
    return m.c(m.flat(halves(m, x))[:4])


@program("a>c")
def cat_then_slice_keeps_its_own_part(m, x):
    return m.c(torch.cat([m.a(x), m.b(x)], 1)[:, :4])


@program("a>c b>d")
def out_into_a_view(m, x):
    with torch.no_grad():
        buffer = m.a(x).repeat(2, 1)
        torch.mul(m.b(x), 2, out=buffer[4:])
    return m.c(buffer[:4]), m.d(buffer[4:])


@program("b>c b>d")
def out_into_a_tuple(m, x):
    with torch.no_grad():
        values, order = m.a(x), torch.empty(0, dtype=torch.long)
        torch.sort(m.b(x), out=(values, order))
    return m.c(values), m.d(order.float())


@program("b>c a>d")
def data_assignment(m, x):
    h = m.a(x)
    old = h[:]
    h.data = m.b(x).data
    return m.c(h), m.d(old.detach())


@program("a>c b>c")
def write_through_data(m, x):
    h = m.a(x)
    h.data.add_(m.b(x).data)
    return m.c(h)


@program("b>c")
def set_to_other_memory(m, x):
    with torch.no_grad():
        return m.c(m.a(x).set_(m.b(x)))


@program("a>c b>d")
def transposed_in_place(m, x):
    with torch.no_grad():
        buffer = halves(m, x).t_()
    return m.c(buffer[:4]), m.d(buffer[4:])


@program("a>c b>d")
def write_through_another_dtype(m, x):
    with torch.no_grad():
        buffer = torch.zeros(8, 4)
        buffer[:4] = m.a(x)
        buffer.view(torch.uint8)[4:] = m.b(x).view(torch.uint8)
    return m.c(buffer[:4]), m.d(buffer[4:])


@program("a>c a>d b>d")
def write_to_a_diagonal(m, x):
    h = m.a(x)
    h.diagonal().copy_(m.b(x)[0])
    return m.c(h[0, 1:].repeat(4)[:4]), m.d(h[1])


@program("a>c b>d")
def foreach_copy(m, x):
    with torch.no_grad():
        targets = [m.b(x), m.a(x)]
        torch._foreach_copy_(targets[:1], [m.a(x)])
        torch._foreach_copy_(targets[1:], [m.b(x)])
    return m.c(targets[0]), m.d(targets[1])


@program(
    "a>one one>two two>three three>b one>c a>d",
    one=nn.Identity,
    two=nn.Dropout,
    three=lambda: Layer(lambda x: x.to(x.dtype).contiguous()),
)
def chain_of_pass_throughs(m, x):
    h = m.a(x)
    first = m.one(h)
    return m.b(m.three(m.two(first))), m.c(first), m.d(h)


@program("a>skip skip>c b>c", skip=nn.Identity)
def write_to_a_passed_through_value_reaches_the_input(m, x):
    h = m.a(x)
    m.skip(h).add_(m.b(x))
    return m.c(h)


@program("a>skip b>skip skip>c a>d", skip=nn.Identity)
def containers_pass_through(m, x):
    given = {"first": m.a(x), "rest": (m.b(x),)}
    return m.c(m.skip(given)["rest"][0]), m.d(given["first"])


@program("a>skip skip>b a>c", skip=nn.Identity)
def pass_through_then_subclass(m, x):
    h = m.a(x)
    through = m.skip(h).as_subclass(Tagged)
    return m.b(through), m.c(h.as_subclass(Tagged)) if not h.is_inference() else m.c(h)


@program("b>wipe wipe>c", wipe=lambda: Layer(lambda target, new: target[:].copy_(new)))
def a_layer_that_only_overwrites_its_argument(m, x):
    h = m.a(x)
    m.wipe(h, m.b(x))
    return m.c(h)


@program("a>pick pick>c", pick=lambda: Layer(lambda used, other: used * other[0].shape[0]))
def a_view_taken_for_its_shape(m, x):
    return m.c(m.pick(m.a(x), m.b(x)))


@program("a>c b>c")
def tensor_made_from_tensors(m, x):
    with torch.no_grad():
        return m.c(torch.tensor([m.a(x)[0, 0], m.b(x)[0, 0], 0.0, 1.0]))


@program("a>c b>c")
def a_tensor_as_a_slice_bound(m, x):
    return m.c(m.a(x)[: m.b(x)[0].argmax() + 1])


@program("a>c b>c")
def a_tensor_as_split_points(m, x):
    return m.c(m.a(x).tensor_split(m.b(x)[:1].argmax(1) + 1)[0])


@program("a>c b>c")
def a_mask(m, x):
    h = m.a(x)
    h[m.b(x) > 0] = 0
    return m.c(h)


@program("b>c")
def a_term_scaled_by_zero_is_not_read(m, x):
    return m.c(torch.addmm(m.a(x), m.b(x), x, beta=0))


@program("a>b b>c")
def nested_vmap(m, x):
    return m.c(torch.vmap(torch.vmap(m.b))(m.a(x).view(2, 2, 4)))


@program("a>skip skip>b", skip=nn.Identity)
def pass_through_under_vmap(m, x):
    return m.b(torch.vmap(m.skip)(m.a(x)))


@program("a>skip skip>b a>c", skip=nn.Identity)
def sparse_pass_through(m, x):
    sparse = m.a(x).to_sparse()
    return m.b(m.skip(sparse).to_dense()), m.c(sparse.to_dense())


@program("a>c b>c")
def compressed_sparse(m, x):
    with torch.no_grad():
        return m.c(m.a(x).to_sparse_csr() @ m.b(x))


@program("a>c b>c")
def write_to_sparse_values(m, x):
    with torch.no_grad():
        sparse = m.a(x).to_sparse()
        sparse._values().mul_(m.b(x).sum())
        return m.c(sparse.to_dense())


@program("a>b")
def quantized(m, x):
    with torch.no_grad():
        small = torch.quantize_per_tensor(m.a(x), 0.1, 0, torch.quint8)
        return m.b(small.relu().dequantize())


@program("a>c b>c c>d")
def jagged(m, x):
    with torch.no_grad():
        rows = torch.nested.nested_tensor([m.a(x), m.b(x)[:2]], layout=torch.jagged)
        return m.d(m.c(rows).values())


@program("a>b")
def deep_copy(m, x):
    return m.b(copy.deepcopy(m.a(x).detach()))


@program("a>c b>c")
def shared_weight_under_autocast(m, x):
    m.b.weight = m.a.weight
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return m.c(m.a(x) + m.b(x))


@program("a>c b>c")
def scatter_into_empty(m, x):
    out = torch.empty(4, 4)
    out[m.b(x)[0].argsort()] = m.a(x)
    return m.c(out)


@program("a>b b>c")
def a_module_called_from_inside_a_function(m, x):
    h = m.a(x)
    loss = nn.functional.triplet_margin_with_distance_loss(
        h, x, x, distance_function=lambda p, q: m.b(p - q), reduction="none"
    )
    return m.c(loss)


@program("a>c b>d")
def real_and_imaginary_parts_are_assigned(m, x):
    z = torch.zeros(4, 4, dtype=torch.cfloat)
    z.real, z.imag = m.a(x), m.b(x)
    return m.c(z.real), m.d(z.imag)


@program("a>c b>d")
def strides_that_reach_outside_a_view(m, x):
    buffer = halves(m, x).detach()
    left, right = buffer[:, :4], buffer[:, 4:]
    return m.c(right.as_strided((4,), (1,), 0)), m.d(left.as_strided((4,), (1,), 4))


@program("a>c b>c")
def a_write_by_index_reads_all_of_its_target(m, x):
    h = m.a(x)
    h[[0, 1]] = m.b(x)[:2]
    return m.c(h[0])


@program("a>c")
def new_from_a_list_of_tensors(m, x):
    with torch.no_grad():
        return m.c(m.b(x).new(list(m.a(x)[0])))


class Slotted:
    __slots__ = ("held",)

    def __init__(self, held):
        self.held = held


def boxed(h):
    return SimpleNamespace(held=UserDict(inner=Slotted(deque([h]))))


@program("a>box box>b a>c", box=lambda: Layer(boxed))
def a_layer_puts_its_input_in_objects(m, x):
    h = m.a(x)
    return m.b(m.box(h).held["inner"].held[0]), m.c(h)


@program("a>normal normal>b", normal=lambda: Layer(lambda h: torch.distributions.Normal(h, 1.0)))
def a_layer_returns_a_distribution_around_its_input(m, x):
    return m.b(m.normal(m.a(x)).rsample())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(("forward", "expected", "others"), PROGRAMS)
def test_edges(forward, expected, others, mode):
    model = net(forward, "a b c d", **{name: make() for name, make in others.items()})
    x = torch.randn(4, 4)
    with mode():
        graph = catalog.trace(model, x, backward=mode is nullcontext)
    assert graph.edges() == edges(expected)
    assert graph.blind_spots == []


def test_a_write_makes_one_new_tensor():
    graph = catalog.trace(net(halves, "a b"), torch.randn(4, 4))
    first, second = (op for op in graph.ops if op.name == "setitem")
    assert len(first.outputs) == len(second.outputs) == 1
    assert second.inputs[0] == first.outputs[0]
    assert graph.document.outputs == second.outputs
    assert graph.document.output_reads == first.outputs + second.outputs


def test_ops_that_return_their_input_make_no_tensor():
    def forward(m, x):
        return nn.functional.dropout(m.a(x).to(x.dtype).contiguous(), training=False)

    graph = catalog.trace(net(forward, "a"), torch.randn(4, 4))
    assert [(op.name, op.outputs) for op in graph.ops] == [
        ("linear", ["t1"]),
        ("to", []),
        ("contiguous", []),
        ("dropout", []),
    ]


def test_a_layer_gives_out_its_input_from_its_last_op():
    model = nn.Sequential(nn.Dropout(), nn.Identity()).eval()
    graph = catalog.trace(model, torch.randn(2))
    assert [(op.name, op.inputs, op.outputs) for op in graph.ops] == [
        ("dropout", ["t0"], ["t1"]),
        ("identity", ["t1"], ["t2"]),
    ]


def test_an_object_that_a_layer_keeps_is_returned_with_its_weights_untouched():
    state = SimpleNamespace(weight=nn.Parameter(torch.ones(4)), table=torch.ones(4))
    before = dict(vars(state))
    model = net(lambda m, x: m.b(m.a(x) * m.give().weight), "a b", give=Layer(lambda: state))
    assert catalog.trace(model, torch.randn(4, 4)).edges() == edges("a>b")
    assert all(vars(state)[name] is tensor for name, tensor in before.items())
