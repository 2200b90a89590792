import pytest
import torch
import torchvision
from torch import nn
from torch.utils.checkpoint import checkpoint

import catalog
from catalog.tracer.containers import labelled_tensors
from tests import cases
from tests.tracer.models import Layer, edges, net, traced

# Autograd refuses to differentiate the first two, and the third's backward returns None by choice.
NO_REAL_ANSWER = {"case_inplace_accumulate", "case_inplace_activation", "case_custom_function"}


def autograd_names(output):
    seen, pending = set(), [output.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen and not hasattr(node, "variable"):
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
    return sorted(type(node).__name__ for node in seen)


def test_resnet_has_autograds_own_nodes_each_tied_to_an_op():
    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32)
    graph = catalog.trace(model, x)
    backward = graph.document.backward
    assert sorted(node.name for node in backward.ops) == autograd_names(model(x))
    assert all(node.op is not None for node in backward.ops)
    assert graph.grad_edges() == {(v, u) for u, v in graph.edges()}
    assert backward.unreached == []
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("name", sorted(set(cases.EXPECTED) - NO_REAL_ANSWER))
def test_unreached_parameters_are_those_that_a_real_backward_pass_misses(name):
    graph = catalog.trace(*getattr(cases, name)())
    model, args, kwargs = getattr(cases, name)()
    outputs = [t for _, t in labelled_tensors(model(*args, **kwargs)) if t.requires_grad]
    if outputs:
        sum(output.sum() for output in outputs).backward()
    missed = [path for path, parameter in model.named_parameters() if parameter.grad is None]
    assert graph.document.backward.unreached == missed


def test_gradients_stop_at_barriers():
    graph = catalog.trace(*cases.case_gradient_barriers())
    assert graph.grad_edges() == set()
    assert len(graph.edges()) == 4


def test_frozen_layers_pass_gradients_on_and_are_not_unreached():
    model = net(lambda m, x: m.d(m.c(m.b(m.a(x)))), "a b c d")
    model.a.requires_grad_(False)
    model.c.requires_grad_(False)
    graph = catalog.trace(model, torch.randn(4, 4))
    assert graph.grad_edges() == edges("d>c c>b")
    assert graph.document.backward.unreached == []


def test_a_custom_function_sends_gradients_where_no_value_came_from():
    graph = catalog.trace(*cases.case_custom_function())
    assert graph.grad_edges() == edges("head>a head>slope")


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def test_custom_functions_belong_to_their_layers():
    graph = traced(
        lambda m, x: m.two(m.one(m.a(x))), "a", one=Layer(Double.apply), two=Layer(Double.apply)
    )
    assert graph.grad_edges() == edges("two>one one>a")


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_does_not_change_the_backward_graph(reentrant):
    def block(m, h):
        with torch.no_grad():
            bias = m.idle(h)
        return m.c(m.b(h)) + bias

    def forward(m, x):
        return m.d(checkpoint(block, m, m.a(x), use_reentrant=reentrant))

    graph = traced(forward, "a b c d idle")
    assert graph.grad_edges() == edges("d>c c>b b>a")
    assert graph.document.backward.unreached == ["idle.weight", "idle.bias"]
    assert graph.blind_spots == []


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_reentrant_checkpoint_on_a_plain_input_really_loses_its_gradients():
    graph = traced(lambda m, x: m.b(checkpoint(m.a, x, use_reentrant=True)), "a b")
    assert graph.document.backward.unreached == ["a.weight", "a.bias"]


def test_parameters_used_inside_a_custom_function_are_hidden_and_not_unreached():
    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, layer, x):
            return layer(x).relu()

    backward = traced(lambda m, x: Recompute.apply(m.b, m.a(x)), "a b c").document.backward
    assert backward.hidden == ["b.weight", "b.bias"]
    assert backward.unreached == ["c.weight", "c.bias"]


@pytest.mark.parametrize("backward", [True, False])
def test_a_model_that_differentiates_in_its_forward(backward):
    def forward(m, x):
        x = x.clone().requires_grad_()
        (force,) = torch.autograd.grad(m.a(x).tanh().sum(), x, create_graph=True)
        return m.b(force)

    graph = catalog.trace(net(forward, "a b"), torch.randn(4, 4), backward=backward)
    assert graph.edges() == edges("a>b")


def test_a_model_that_uses_torch_func():
    graph = traced(lambda m, x: m.c(torch.func.grad(lambda h: m.b(h).sin().sum())(m.a(x))), "a b c")
    assert {("a", "b"), ("b", "c")} <= graph.edges()


def test_the_backward_graph_is_made_under_no_grad_too():
    with torch.no_grad():
        assert traced(lambda m, x: m.b(m.a(x)), "a b").grad_edges() == edges("b>a")
        assert traced(lambda m, x: m.a(x).numpy(), "a").document.backward is None


def test_asking_for_gradients_that_were_not_traced_is_an_error():
    graph = catalog.trace(nn.Linear(2, 2), torch.randn(2), backward=False)
    with pytest.raises(catalog.CatalogError, match="backward=True"):
        graph.grad_edges()


def test_the_graph_behind_an_input_is_left_out():
    x = torch.randn(4, 4, requires_grad=True).exp()
    nodes = catalog.trace(net(lambda m, x: m.a(x), "a"), x).document.backward.ops
    assert sorted(node.name for node in nodes) == ["AddmmBackward0", "TBackward0"]
    assert "t0" in nodes[0].leaves


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_recorded_training_step_trains_as_usual(reentrant):
    def forward(m, x):
        h = m.skip(m.a(x))
        h += 1
        return m.c(checkpoint(m.b, h, use_reentrant=reentrant)), m.extra(h)

    def step(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(torch.ones(4, 4))[0].square().mean().backward()
        optimizer.step()

    plain, watched = (net(forward, "a b c extra", skip=nn.Identity()) for _ in range(2))
    step(plain)
    with catalog.record(watched) as run:
        step(watched)
    torch.testing.assert_close(watched.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert run.graph.edges() == edges("a>skip skip>b b>c skip>extra")
    assert run.graph.document.backward.unreached == ["extra.weight", "extra.bias"]


def test_a_recorded_loss_is_an_output_even_if_it_is_dropped():
    model = net(lambda m, x: None, "a b idle")
    with catalog.record(model) as run:
        model.b(model.a(torch.randn(4, 4))).sum().item()
    assert run.graph.grad_edges() == edges("b>a")
    assert run.graph.document.backward.unreached == ["idle.weight", "idle.bias"]
