"""Random edits, judged by real forward and backward passes: each is reported where it was made."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.resnet import BasicBlock, ResNet

import catalog
from tests.analysis.models import llama_model

# Each option of a generated block: its first value, and the edit.
OPTIONS = {
    "activation": ("tanh", "sigmoid"),
    "scale": (2.0, 3.0),
    "dim": (1, 2),
    "cat_dim": (0, 1),
    "half": (0, 1),
    "residual": (True, False),
    "swapped": (False, True),
    "trains": (True, False),
    "detached": (False, True),
}


class Generated(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.up, self.down = nn.Linear(4, width := rng.choice([4, 8])), nn.Linear(width, 4)
        self.norm, self.act = nn.LayerNorm(4), nn.Softplus()
        self.register_buffer("table", torch.arange(4.0), persistent=False)
        # Private, so that the diff sees only what they do.
        self._options = {name: first for name, (first, _) in OPTIONS.items()}
        self._steps = rng.sample(["softmax", "halves", "difference"], rng.randint(1, 3))
        self._reworded = False

    def forward(self, x):
        o, reworded = self._options, self._reworded
        with torch.set_grad_enabled(o["trains"]):
            h = self.up(self.norm(x))
        h = getattr(torch, o["activation"])(h) if reworded else getattr(h, o["activation"])()
        h = self.down(self.act(h.detach() if o["detached"] else h))
        h = torch.mul(h, other=o["scale"]) + self.table if reworded else self.table + h * o["scale"]
        for step in self._steps:
            if step == "softmax":
                h = F.softmax(h, dim=o["dim"] - 3) if reworded else h.softmax(o["dim"])
            elif step == "difference":
                h = x - h if o["swapped"] else h - x
            else:
                parts = [h, h * x]
                both = (
                    torch.concat(parts, axis=o["cat_dim"])
                    if reworded
                    else torch.cat(parts, o["cat_dim"])
                )
                both = both.reshape((2, *x.shape)) if reworded else both.view(2, *x.shape)
                h = both.unbind()[o["half"]]
        return h + x if o["residual"] else h


def generated(rng):
    model = nn.Sequential(*(Generated(rng) for _ in range(rng.randint(3, 6))))
    return model, torch.randn(2, 3, 4), list(dict(model.named_children()))


def llama(rng):
    return llama_model(3), torch.arange(6)[None], [f"model.layers.{n}" for n in range(3)]


def resnet(rng):
    with torch.device("meta"):
        model = ResNet(BasicBlock, [1, 1, 1, 1], num_classes=4)
    model.layer1 = nn.Sequential(*(BasicBlock(4, 4) for _ in range(4)))
    model.conv1, model.bn1, model.fc = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Linear(4, 4)
    model.layer2 = model.layer3 = model.layer4 = nn.Identity()
    return model, torch.randn(2, 3, 12, 12), [f"layer1.{n}" for n in range(4)]


def edit(block, rng):
    """Make one edit inside a block. It may happen to change nothing."""
    weighted = [m for m in block.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    name, layer = rng.choice([(n, m) for n, m in block.named_modules() if m in weighted])
    owner, attribute = block.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2]
    kind = rng.choice(["freeze", "scale", "no_grad", "append", "eps", "activation", *["own"] * 6])
    if kind == "own" and isinstance(block, Generated):
        option = rng.choice([*OPTIONS, "table"])
        if option == "table":
            block.table = block.table.flip(0)
        else:
            block._options[option] = OPTIONS[option][1]
    elif kind == "freeze":
        layer.weight.requires_grad_(False)
    elif kind == "no_grad":
        layer.forward = torch.no_grad()(layer.forward)
    elif kind == "append":
        setattr(owner, attribute, nn.Sequential(layer, nn.Tanh()).eval())
    elif kind == "eps":
        norm = next(m for m in block.modules() if "Norm" in type(m).__name__)
        setattr(norm, "eps" if hasattr(norm, "eps") else "variance_epsilon", 0.5)
    elif kind == "activation":
        holder = getattr(block, "mlp", block)
        setattr(holder, next(n for n in ("act", "act_fn", "relu") if hasattr(holder, n)), nn.ELU())
    else:
        change = rng.choice([lambda y: y * 1.5, torch.Tensor.detach, lambda y: y.flip(-1)])
        layer.register_forward_hook(lambda _, __, y: change(y))


def behaviour(model, x):
    """Return the output, and each parameter's gradient or None."""
    result = model(x)
    output = getattr(result, "logits", result)
    model.zero_grad()
    output.square().sum().backward()
    return [output, *(parameter.grad for parameter in model.parameters())]


def behave_alike(first, second, x):
    pairs = zip(behaviour(first, x), behaviour(second, x), strict=True)
    return all(a is b if a is None or b is None else torch.allclose(a, b) for a, b in pairs)


def start(build, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    model, x, blocks = build(rng)
    return rng, model.eval(), copy.deepcopy(model), x, blocks


CASES = [(generated, n) for n in range(30)] + [(b, n) for b in (llama, resnet) for n in range(8)]


@pytest.mark.parametrize(("build", "seed"), CASES)
def test_each_edit_is_reported_in_its_block_in_a_few_entries(build, seed):
    rng, model, edited, x, blocks = start(build, seed)
    chosen, real = rng.sample(blocks, rng.randint(1, 3)), set()
    for path in chosen:
        alone, state = copy.deepcopy(model), rng.getstate()
        edit(alone.get_submodule(path), rng)
        rng.setstate(state)
        edit(edited.get_submodule(path), rng)
        if not behave_alike(model, alone, x):
            real.add(path)
    body = catalog.trace(model, x).diff(catalog.trace(edited, x))

    paths = [e["path"] for key in ("added", "removed", "changed", "renamed") for e in body[key]]
    paths += [op["module"] for op in body["ops"]]
    reported = {next((b for b in blocks if f"{path}.".startswith(f"{b}.")), path) for path in paths}
    assert real <= reported <= set(chosen)
    assert len(paths) + len(body["rewired"]) + len(body["run"]) <= 5 * len(chosen)
    assert not (real and body["identical"])


@pytest.mark.parametrize(("build", "seed"), CASES[::4])
def test_rewording_and_training_are_identical(build, seed):
    rng, model, other, x, blocks = start(build, seed)
    for path in rng.sample(blocks, 2):
        block = other.get_submodule(path)
        block._reworded = True
        block.register_forward_hook(lambda _, __, y: y.contiguous().cpu())
    assert behave_alike(model, other, x)
    behaviour(other.train(), x)
    torch.optim.SGD(other.parameters(), lr=1e-3).step()
    assert not behave_alike(model, other.eval(), x)
    assert catalog.trace(model, x).diff(catalog.trace(other, x))["identical"]


@pytest.mark.parametrize("seed", range(10))
def test_blocks_put_in_and_taken_out_are_an_entry_each(seed):
    rng = random.Random(seed)
    layers = [rng.choice([nn.ReLU, nn.Tanh, nn.ELU])() for _ in range(60)]
    edited, edits = list(layers), rng.randint(1, 5)
    for _ in range(edits):
        at = rng.randrange(len(edited))
        edited[at : at + 1] = rng.choice([[], [nn.GELU(), edited[at]], [nn.SiLU()]])
    a, b = (catalog.trace(nn.Sequential(*each), torch.ones(2)) for each in (layers, edited))
    body = a.diff(b)
    assert 0 < sum(len(body[key]) for key in ("added", "removed", "changed")) <= edits
    assert len(body["renamed"]) <= edits and not body["ops"] and not body["rewired"]
