"""`record` gives the outputs, gradients and tangents of a run that nobody watches."""

import copy
import io
import pickle
from contextlib import nullcontext

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import catalog
from tests.tracer.models import Layer, edges, net


def both(build, work):
    """Return what `work` gives on a plain model, and on an equal one that is recorded."""
    torch.manual_seed(0)
    plain = build()
    watched = copy.deepcopy(plain)
    expected = work(plain)
    with catalog.record(watched) as run:
        actual = work(watched)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    return run.graph


def gradients(model):
    found = [parameter.grad for parameter in model.parameters()]
    assert None not in found
    return found


X = torch.linspace(-1, 1, 12).view(3, 4)


def through_vmap(model):
    func.vmap(model)(X).sum().backward()
    return gradients(model)


def through_dual_numbers(model):
    with forward_ad.dual_level(), torch.no_grad():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(X, X.cos()))).tangent


def per_sample_gradients(model):
    def loss(weights, row):
        return func.functional_call(model, weights, (row,)).sum()

    return func.vmap(func.grad(loss), (None, 0))(dict(model.named_parameters()), X)


@pytest.mark.parametrize("passes", [nn.Identity, lambda: nn.Dropout(0), lambda: nn.Flatten(-1)])
@pytest.mark.parametrize(
    "work",
    [
        through_vmap,
        through_dual_numbers,
        per_sample_gradients,
        lambda model: func.jvp(model, (X,), (X.cos(),)),
        lambda model: func.jacfwd(model)(X[0]),
        lambda model: func.hessian(lambda x: model(x).square().sum())(X[0]),
    ],
)
def test_transforms_see_through_a_layer_that_returns_its_input(work, passes):
    graph = both(lambda: nn.Sequential(nn.Linear(4, 4), nn.Tanh(), passes(), nn.Linear(4, 4)), work)
    assert edges("0>1 1>2 2>3") <= graph.edges()


def test_a_gradient_that_is_written_into_a_passed_through_tensor_reaches_the_original():
    def forward(m, x):
        total = x.clone()
        m.skip(total).add_(m.a(x))
        return total

    def work(model):
        model(X).sum().backward()
        return gradients(model)

    both(lambda: net(forward, "a", skip=nn.Identity()), work)


class Prompt(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(4))

    def forward(self):
        return self.table


def test_a_layer_that_returns_its_parameter_returns_that_very_object():
    def work(model):
        assert model.prompt() is model.prompt.table
        optimizer = torch.optim.SGD([model.prompt()], lr=0.1)
        model(X).sum().backward()
        optimizer.step()
        return model.state_dict()

    graph = both(lambda: net(lambda m, x: m.a(x + m.prompt()), "a", prompt=Prompt()), work)
    assert graph.edges() == edges("prompt>a")


def by_dict(layer):
    clone = object.__new__(type(layer))
    vars(clone).update(vars(layer))
    return clone


def by_file(layer):
    file = io.BytesIO()
    torch.save(layer, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPIES = [by_dict, by_file, copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]


@pytest.mark.parametrize("make_copy", COPIES)
def test_a_copy_computes_with_its_own_weights_and_keeps_nothing_of_the_trace(make_copy):
    copies = []

    def work(model):
        learner = make_copy(model[0])
        learner._parameters = {"weight": model[0].weight * 2, "bias": None}
        copies.append(learner)
        return learner(X), learner.forward(X)

    both(lambda: nn.Sequential(nn.Linear(4, 4)), work)
    plain, watched = copies
    assert vars(watched).keys() == vars(plain).keys()
    watched.__class__ = nn.Identity
    assert watched(X) is X


def test_classes_and_other_instances_keep_their_own_forward():
    model, other, forward = nn.Linear(4, 4), nn.Linear(4, 4), vars(nn.Linear)["forward"]
    with catalog.record(model):
        assert nn.Linear.forward is forward
        assert other.forward.__func__ is forward
    assert vars(nn.Linear)["forward"] is forward


def test_a_forward_that_an_instance_has_of_its_own_is_watched_and_put_back():
    model = net(lambda m, x: m.b(m.own(m.a(x))), "a b", own=Layer(None))
    model.own.forward = torch.sin
    assert catalog.trace(model, X).edges() == edges("a>own own>b")
    assert model.own.forward is torch.sin


def test_a_layer_that_returns_a_container_it_keeps_returns_that_very_object():
    class Memory(nn.Module):
        def forward(self, x):
            self.seen.append(x)
            return self.seen

    model = net(lambda m, x: m.memory(x).pop(), memory=Memory())
    model.memory.seen = []
    with catalog.record(model):
        model(X)
    assert model.memory.seen == []


@pytest.mark.parametrize("own", "abc")
def test_one_instances_own_forward_hides_no_other_of_its_class(own):
    model = net(lambda m, x: m.c(m.b(m.a(x))), "a b c")
    layer = model.get_submodule(own)
    layer.forward = torch.enable_grad()(layer.forward)
    graph = catalog.trace(model, X)
    assert (graph.edges(), graph.blind_spots) == (edges("a>b b>c"), [])


def test_a_forward_that_is_no_plain_function_is_watched_on_each_instance():
    class Sine(nn.Module):
        forward = staticmethod(torch.sin)

    assert catalog.trace(nn.Sequential(Sine(), Sine()), X).edges() == edges("0>1")


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_recorded_checkpoint_is_recomputed_as_it_ran(reentrant):
    def block(x):
        # Compiled dropout draws other numbers, and compiled code saves other tensors.
        return (x * (2 if torch.compiler.is_compiling() else 1)).sin().exp()

    def gradient(function, watching):
        x = torch.ones(4, requires_grad=True)
        model = net(lambda m, x: checkpoint(function, x, use_reentrant=reentrant))
        with watching(model):
            loss = model(x).sum()
        loss.backward()
        return x.grad

    compiled = torch.compile(block, backend="aot_eager")
    assert torch.equal(gradient(compiled, catalog.record), gradient(block, nullcontext))
