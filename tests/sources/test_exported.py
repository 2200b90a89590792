"""An exported program's graph, against the eager model's."""

import json
import subprocess
import sys

import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim
from torch.nn.utils import parametrizations

import catalog
from catalog.errors import InvalidInput
from catalog.graph.graph import Graph
from catalog.sources.build import prepared, trace_source
from catalog.sources.request import TraceRequest
from tests.versions import fails_before, is_older

IMAGE = torch.rand(2, 3, 8, 8)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False)
        self.norm, self.relu = nn.BatchNorm2d(4, eps=1e-3), nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.relu(self.norm(self.conv(x)))
        out += x
        return self.relu(out)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.ConvTranspose2d(3, 4, 2, stride=2), nn.MaxPool2d(2))
        self.blocks = nn.Sequential(Block(), Block())
        self.teacher, self.drop = nn.Linear(4, 4), nn.Dropout(0.25)
        self.first, self.second, self.spare = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(2, 2)
        self.second.weight = self.first.weight
        self.scale = torch.full((4,), 2.0)

    def forward(self, image, *, gain=1):
        x = self.blocks(self.stem(image)).view(image.shape[0], 4, -1).mean(-1)
        with torch.no_grad():
            target = self.teacher(x)
        return {"logits": self.second(self.drop(self.first(x))) * self.scale * gain, "t": target}


class Skips(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.skip = nn.Linear(4, 4), nn.Identity()
        self.yes, self.no = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        x = self.skip(self.a(x))
        return torch.cond(x.abs().sum() > 0, lambda x: self.yes(x), lambda x: self.no(x), (x,))


def exported(path, model, args, kwargs=None, **options):
    torch.export.save(torch.export.export(model, args, kwargs, strict=False, **options), path)
    return path


def request(path, **fields):
    return TraceRequest(source=str(path), trust=True, **fields)


def traced(path, device="cpu", **fields):
    return Graph.from_json(trace_source(request(path, **fields), device).graph.to_json())


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    model = Net().eval()
    shapes = {"image": {0: Dim("batch", max=8)}, "gain": None}
    path = tmp_path_factory.mktemp("exported") / "net.pt2"
    return model, exported(path, model, (IMAGE,), {"gain": 3}, dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def graph(net):
    return traced(net[1])


def test_it_has_the_eager_models_modules_edges_and_flops(net, graph):
    eager = catalog.trace(net[0], IMAGE, {"gain": 3})

    def facts(graph):
        ran = (module for module in graph.modules if module.calls)
        return [(m.path, m.type, m.bases, m.calls, m.is_layer, m.params, m.flops) for m in ran]

    assert facts(graph) == facts(eager)
    assert graph.edges() == eager.edges()
    assert graph.document.backward.unreached == eager.document.backward.unreached
    assert [t.label for t in graph.tensors if t.role == "input"] == ["image"]
    assert not graph.blind_spots
    in_block = [op for op in graph.ops if op.module == "blocks.0"]
    assert [(op.name, op.source.rpartition(":")[0]) for op in in_block] == [
        ("add_", "test_exported.py")
    ]


def test_it_computes_what_the_model_does(net):
    model, path = net
    with prepared(request(path)) as (rebuilt, (args, kwargs)):
        torch.testing.assert_close(rebuilt(*args, **kwargs), model(IMAGE, gain=3))


def test_settings_are_the_originals(net, graph):
    model, _ = net
    eager = {module.path: module.settings for module in catalog.trace(model, IMAGE).modules}
    found = {module.path: module.settings for module in graph.modules}
    for name, settings in found.items():
        assert settings.items() <= eager[name].items()
    assert {"kernel_size", "dilation", "groups", "bias"} <= found["blocks.0.conv"].keys()
    assert (found["stem.0"]["in_channels"], found["stem.1"]["kernel_size"]) == (3, 2)
    assert (found["blocks.1.norm"]["eps"], found["drop"]["p"]) == (1e-3, 0.25)


def test_other_inputs_must_be_ones_that_it_was_exported_for(net, graph):
    _, path = net
    larger = traced(path, inputs=["4x3x8x8", "gain:=3"])
    assert larger.modules[0].flops == 2 * graph.modules[0].flops
    for inputs, message in [
        (["9x3x8x8", "gain:=3"], r"image=\(\d to 8\)x3x8x8"),
        (["2x3x16x16", "gain:=3"], "x3x8x8"),
        (["2x3x8x8", "gain:=4"], "gain=3"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            traced(path, inputs=inputs)
    with pytest.raises(InvalidInput, match="exported in eval mode"):
        traced(path, mode="train")


def test_it_can_be_traced_without_weights(net, graph):
    assert traced(net[1], "meta").fingerprint == graph.fingerprint


@fails_before("torch", "2.7", "a program cannot be saved without its example")
def test_a_decomposed_program_in_train_mode_with_no_example(tmp_path):
    model, x = Block(), torch.rand(2, 4, 8, 8)
    program = torch.export.export(model, (x,)).run_decompositions()
    program.example_inputs = None
    torch.export.save(program, tmp_path / "block.pt2")
    graph, eager = traced(tmp_path / "block.pt2"), catalog.trace(model, x)
    assert (graph.document.mode, graph.modules[0].flops) == ("train", eager.modules[0].flops)
    assert graph.edges() == eager.edges()


def test_a_strict_export_of_a_bare_sequential_has_its_names_or_is_refused(tmp_path):
    program = torch.export.export(nn.Sequential(nn.ReLU(), nn.Tanh()), (IMAGE,), strict=True)
    torch.export.save(program, path := tmp_path / "bare.pt2")
    if is_older("torch", "2.7"):
        with pytest.raises(InvalidInput, match="strict=False"):
            traced(path)
    else:
        assert traced(path).edges() == {("0", "1")}


def test_a_cast_that_does_nothing_and_a_parametrization_change_no_edge(tmp_path):
    class Norm(nn.Module):
        def forward(self, x):
            return x.to(torch.float32).tanh()

    class Residual(nn.Sequential):
        def forward(self, x):
            x = self[0](x)
            return self[2](self[1](x) + x)

    model = Residual(nn.Linear(4, 4), Norm(), parametrizations.weight_norm(nn.Linear(4, 4)))
    graph = traced(exported(tmp_path / "m.pt2", model, (torch.rand(1, 4),)))
    assert graph.edges() == {("0", "1"), ("1", "2"), ("0", "2")}
    assert not graph.blind_spots


def test_what_export_removed_is_said(tmp_path):
    graph = traced(exported(tmp_path / "skips.pt2", Skips(), (torch.rand(1, 4),)))
    spots = {spot.module: spot.detail for spot in graph.blind_spots}
    assert "did nothing" in spots["skip"]
    assert "not its calls" in spots["yes"]
    assert "" in spots  # The branch was chosen by a value.


@pytest.mark.slow
def test_a_transformers_model_needs_no_transformers(tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()
    inputs = {"input_ids": torch.ones(1, 4, dtype=torch.long)}
    path = exported(tmp_path / "bert.pt2", model, (), inputs)
    code = "import sys; sys.modules['transformers'] = None; from catalog.cli import main; main()"
    command = [sys.executable, "-c", code, "trace", path, "--trust", "-o", "-"]
    text = subprocess.check_output(command)
    graph, eager = Graph.from_json(text), catalog.trace(model, (), inputs)
    assert graph.edges() == eager.edges()
    assert graph.modules[0].type == "BertModel"
    assert str(tmp_path) not in json.dumps(json.loads(text))
