"""An independent check: `u` feeds `v` when disturbing u's output alone changes what v computes."""

import random

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

import catalog
from tests.tracer.models import toy_transformer


def edges_by_perturbation(model, run):
    """Run once for each layer call, with that call's output disturbed and all others' pinned."""
    called = []
    hooks = [m.register_forward_pre_hook(lambda m, _: called.append(m)) for m in model.modules()]
    run()
    for hook in hooks:
        hook.remove()
    layers = {
        module: name
        for name, module in model.named_modules()
        if module in called and not any(inner in called for inner in list(module.modules())[1:])
    }

    baseline, edges = [], set()
    state = {"position": 0, "disturbed": None}

    def pin(module, _args, output):
        position, disturbed = state["position"], state["disturbed"]
        state["position"] += 1
        if disturbed is None:
            baseline.append((layers[module], tree_map_only(torch.Tensor, torch.clone, output)))
            return None
        name, expected = baseline[position]
        if not all(map(torch.equal, tree_leaves(output), tree_leaves(expected))):
            edges.add((baseline[disturbed][0], name))
        noise = float(position == disturbed)
        pinned = tree_map_only(torch.Tensor, lambda t: t + noise * torch.rand_like(t), expected)
        return output.copy_(pinned) if getattr(module, "inplace", False) else pinned

    hooks = [module.register_forward_hook(pin) for module in layers]
    run()
    for disturbed in range(len(baseline)):
        state.update(position=0, disturbed=disturbed)
        run()
    for hook in hooks:
        hook.remove()
    return edges


class Mix(nn.Module):
    """Each output element depends on every input element, so no slice can hide a source."""

    def __init__(self, inplace):
        super().__init__()
        self.inplace = inplace
        self.scale = nn.Parameter(torch.rand(()) + 0.5)

    def forward(self, x):
        shift = x.mean() * self.scale
        return x.add_(shift) if self.inplace else (x + shift).contiguous()


class Program(nn.Module):
    """A random program of layers, branches, views and writes. The seed decides all of it."""

    def __init__(self, seed):
        super().__init__()
        self.seed = seed
        self.plain = nn.ModuleList(Mix(inplace=False) for _ in range(6))
        self.changing = nn.ModuleList(Mix(inplace=True) for _ in range(2))
        self.passing = nn.ModuleList([nn.Identity(), nn.Dropout()])

    def forward(self, x):
        rng = random.Random(self.seed)
        # Each tensor, with the set of facts about its memory that all its views share.
        pool = [(x.clone(), set()), (torch.zeros_like(x), set())]
        for _ in range(40):
            (first, facts), (second, _) = rng.choice(pool[-8:]), rng.choice(pool)
            action = rng.choice(["layer"] * 4 + ["view"] * 3 + ["write"] * 4 + ["join", "pass"])
            if action == "layer":
                pool.append((rng.choice(self.plain)(first), set()))
            elif action == "view":
                pool.append((self.view(rng, first), facts))
            elif action == "join":
                pool.append((first + first.mean() + second.mean(), set()))
            elif action == "pass":
                # The check gives a passed-through value its own memory, so it must stay unwritten.
                facts.add("frozen")
                pool.append((rng.choice(self.passing)(first), facts))
            elif "frozen" not in facts:
                self.write(rng, self.view(rng, first), second.mean())
        return [tensor for tensor, _ in pool]

    @staticmethod
    def view(rng, tensor):
        start = rng.randrange(len(tensor))
        return rng.choice(
            [
                lambda: tensor[start:],
                lambda: tensor[: start + 1],
                lambda: tensor[start::2],
                lambda: tensor.t(),
                lambda: tensor.t()[-1:],
                lambda: tensor.chunk(2)[-1],
                lambda: tensor.diagonal()[None],
                lambda: tensor.detach(),
            ]
        )()

    def write(self, rng, target, value):
        rng.choice(
            [
                lambda: target.copy_(value),
                lambda: target.__setitem__(0, value),
                lambda: target.add_(value + target.mean()),
                lambda: target.zero_(),
                lambda: torch.mul(value.expand_as(target), 2, out=target),
                lambda: rng.choice(self.changing)(target),
            ]
        )()


@pytest.mark.parametrize("seed", range(120))
def test_generated_programs(seed):
    torch.manual_seed(seed)
    model, x = Program(seed).double().eval(), torch.rand(6, 6, dtype=torch.double)
    with torch.no_grad():
        expected = edges_by_perturbation(model, lambda: model(x))
    graph = catalog.trace(model, x, backward=False)
    assert graph.edges() == expected
    assert graph.blind_spots == []


class Ranges(nn.Module):
    """A random program of joins, slices and moves between layers. The seed decides all of it."""

    def __init__(self, seed, mixes):
        super().__init__()
        self.seed, self.mixes = seed, mixes
        self.layers = nn.ModuleList(Mix(inplace=False) for _ in range(9))

    def forward(self, x):
        rng = random.Random(self.seed)
        made = [layer(x) for layer in self.layers[:4]]
        for layer in self.layers[4:]:
            dim = rng.randrange(2)
            parts = rng.choices(made[:4], k=rng.randrange(2, 4))
            joined = torch.cat(parts, dim) if rng.random() < 0.7 else torch.stack(parts, dim)
            for _ in range(rng.randrange(4)):
                joined = self.move(rng, joined, rng.choice(made))
            if self.mixes:
                joined = self.mix(rng, joined)
            for _ in range(rng.randrange(1, 3)):
                joined = self.cut(rng, joined)
            made.append(layer(joined))
        return made

    @staticmethod
    def move(rng, x, other):
        return rng.choice(
            [
                lambda: x.transpose(0, -1),
                lambda: x.movedim(0, -1),
                lambda: x[None].expand(2, *x.shape),
                lambda: x.unsqueeze(1).squeeze(1),
                lambda: x.tanh() * 2,
                lambda: x.clone().add_(other.mean()),
            ]
        )()

    @staticmethod
    def mix(rng, x):
        dim = rng.randrange(x.dim())
        return rng.choice(
            [
                lambda: x.softmax(dim),
                lambda: x.cumsum(dim),
                lambda: x.flip(dim),
                lambda: x.roll(1, dim),
                lambda: x.sum(dim, keepdim=True),
                lambda: x - x.mean(dim, keepdim=True),
                lambda: x + x.flip(dim),
                lambda: x @ x.mT,
                lambda: x.flatten(dim).unsqueeze(0),
                lambda: x.reshape(x.shape[::-1]),
                lambda: x.reshape(2, -1),
                lambda: torch.cat([x, x.flip(0)], dim),
                lambda: torch.vmap(lambda row: row.softmax(0))(x),
                lambda: x.index_select(dim, torch.arange(x.shape[dim]).flip(0)),
                lambda: (y := x.clone(), y[:1].mul_(x[-1:]))[0],
            ]
        )()

    @staticmethod
    def cut(rng, x):
        dim = rng.randrange(x.dim())
        start, before = rng.randrange(x.shape[dim]), (slice(None),) * dim
        return rng.choice(
            [
                lambda: x[(*before, slice(start, None))],
                lambda: x[(*before, slice(None, start + 1))],
                lambda: x[(*before, slice(start, None, 5))],
                lambda: x[(*before, start, None)],
                lambda: x.narrow(dim, start, 1),
                lambda: rng.choice(x.chunk(3, dim)),
                lambda: rng.choice(x.split(4, dim)),
                lambda: rng.choice(x.unbind(dim))[None],
            ]
        )()


@pytest.mark.parametrize("mixes", [False, True])
@pytest.mark.parametrize("seed", range(80))
def test_joins_slices_and_moves(seed, mixes):
    """Edges are exact through moves. Where entries are mixed, no true edge is lost."""
    torch.manual_seed(seed)
    model, x = Ranges(seed, mixes).double().eval(), torch.rand(4, 4, dtype=torch.double)
    with torch.no_grad():
        expected = edges_by_perturbation(model, lambda: model(x))
    edges = catalog.trace(model, x, backward=False).edges()
    assert edges >= expected if mixes else edges == expected


@pytest.mark.parametrize("kind", ["llama", "bert", "gpt2"])
def test_transformers(kind):
    model, inputs = toy_transformer(kind)
    with torch.no_grad():
        expected = edges_by_perturbation(model, lambda: model(**inputs))
    assert len(expected) > 20
    assert catalog.trace(model, (), inputs).edges() == expected
