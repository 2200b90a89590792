"""Pickled modules, weights, and files that are neither."""

import argparse
import io
import pickle
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import safetensors.torch
import torch
import torch.package
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound, TraceError
from catalog.sources import model_files
from catalog.sources.build import prepared, trace_source
from catalog.sources.request import TraceRequest
from tests.versions import fails_before

NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, width)
        self.b.weight = self.a.weight
    def forward(self, x):
        return self.c(self.b(self.a(x)) + x)
"""


class Touches:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toy():
    return nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2)).eval()


def traced(source, device="cpu", **fields):
    request = TraceRequest.checked(source=source, **{"inputs": ["1x4"], "trust": True} | fields)
    return trace_source(request, device).graph


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        lambda model, path: torch.save(model, path, _use_new_zipfile_serialization=False),
        lambda model, path: torch.save({"epoch": 3, "model": model}, path, pickle_protocol=4),
        lambda model, path: Path(path).write_bytes(pickle.dumps(model)),
    ],
)
def test_each_way_to_pickle_a_module(save):
    save(toy(), "model.pkl")
    assert traced("model.pkl").fingerprint == catalog.trace(toy(), torch.rand(1, 4)).fingerprint
    assert traced("model.pkl", "meta").edges() == {("0", "1"), ("1", "2")}


def test_nothing_runs_without_trust():
    torch.save({"model": toy(), "extra": Touches()}, "model.pt")
    with pytest.raises(InvalidInput, match="--trust"):
        traced("model.pt", trust=False)
    assert not Path("ran").exists()
    traced("model.pt")
    assert Path("ran").exists()


def test_classes_come_from_the_project_or_the_training_script():
    Path("project/runs").mkdir(parents=True)
    Path("project/nets.py").write_text(NET)
    saving = 'import nets; torch.save(nets.Net(), "runs/a.pt"); torch.save(Net(), "runs/b.pt")'
    Path("project/train.py").write_text(f"{NET}\n{saving}")
    subprocess.check_call([sys.executable, "train.py"], cwd="project")
    assert traced("project:runs/a.pt").feeders("c") == ["b"]
    with pytest.raises(TraceError, match=r"needs the module nets.*FOLDER:model\.pt"):
        traced("project/runs/a.pt")
    with pytest.raises(InvalidInput, match=r"nets\.py and train\.py each define"):
        traced("project:runs/b.pt")
    Path("project/nets.py").unlink()
    with pytest.raises(TraceError, match="would run the whole script"):
        traced("project:runs/b.pt")
    Path("project/train.py").write_text(f'{NET}\nif __name__ == "__main__":\n    {saving}')
    assert traced("project:runs/b.pt").modules[0].type == "Net"


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickles_classes_are_read_without_loading_it(protocol):
    torch.save(toy(), "model.pt", pickle_protocol=protocol)
    with Path("model.pt").open("rb") as file:
        names = model_files.scan(file, "model.pt").names
    assert {name for module, name in names if module.startswith("torch.nn.modules")} == {
        "Sequential",
        "Linear",
        "ReLU",
    }


def cut(save):
    def write(path):
        save(toy(), path)
        Path(path).write_bytes(Path(path).read_bytes()[:-40])

    return write


def torchscript(path):
    """The records that torch.jit.save wrote, in the releases that had it."""
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("data.pkl", "constants.pkl", "code/__torch__.py", "version"):
            archive.writestr(f"m/{name}", "")


def writing(data):
    return lambda path: Path(path).write_bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("m.pt", lambda path: torch.save(toy().state_dict(), path), "--weights 'm.pt'"),
        ("m.pt", lambda path: safetensors.torch.save_model(toy(), path), "--weights 'm.pt'"),
        ("m.pt", torchscript, "TorchScript.*torch.export"),
        ("m.pt2", writing(b"\x08\x09\x12\x07pytorch"), "ONNX.*torch.export"),
        ("m.pt2", lambda path: torch.save(toy(), path), "pickled module.*end in .pt"),
        ("m.pt", cut(torch.save), "cut short"),
        (
            "m.pt",
            cut(lambda m, p: torch.save(m, p, _use_new_zipfile_serialization=False)),
            "cut short",
        ),
        ("m.pkl", cut(lambda m, p: Path(p).write_bytes(pickle.dumps(m))), "cut short"),
        ("m.pt2", writing(b""), "is empty"),
        ("m.pt2", writing(b"<html>403</html>"), "is not a model"),
        ("m.pth", writing(b"version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        ("m.pt", lambda path: torch.save(toy(), "n.pt"), "Nearest: n.pt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_says_what_to_do(name, write, message):
    write(name)
    with pytest.raises((InvalidInput, NotFound), match=message):
        traced(name)


@pytest.fixture
def trained():
    Path("net.py").write_text(NET)
    exec(NET, scope := {})
    return scope["Net"]()


def prefixed(model, prefix):
    return {prefix + key: value for key, value in model.state_dict().items()}


@pytest.mark.parametrize(
    "save",
    [
        lambda model, path: torch.save(model.state_dict(), path),
        lambda model, path: torch.save(prefixed(model, "module._orig_mod."), path),
        lambda model, path: safetensors.torch.save_model(model, path),
        lambda model, path: torch.save(
            {
                "state_dict": prefixed(model, "model."),
                "best": {"loss": torch.ones(1)},
                "args": argparse.Namespace(rate=0.1),
                "extra": Touches(),
            },
            path,
        ),
    ],
)
def test_weights_are_loaded_and_nothing_in_them_runs(trained, save):
    save(trained, "best.ckpt")
    with prepared(TraceRequest(source="net.py:Net", inputs=["1x4"], weights="best.ckpt")) as built:
        torch.testing.assert_close(built[0].state_dict(), trained.state_dict())
    assert not Path("ran").exists()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_weights_that_do_not_fit_are_named(trained, device):
    state = trained.state_dict()
    state["d.bias"] = state.pop("c.bias")
    torch.save(state, "best.pt")
    with pytest.raises(InvalidInput) as caught:
        traced("net.py:Net", device, weights="best.pt", arguments={"width": 2})
    assert (
        "Missing from the file: c.bias. Not in the model: d.bias. "
        "Of another shape: c.weight (4x4 in the file, 2x4 in the model)."
    ) in str(caught.value)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: torch.save(toy(), path), "Give it as the source"),
        (lambda path: torch.save([1, 2], path), "no state dict"),
        (cut(safetensors.torch.save_model), "cut short"),
        (writing(pickle.dumps({"a": Touches()})), "cannot be loaded safely"),
    ],
)
def test_a_bad_weights_file(trained, write, message):
    write("best.pt")
    with pytest.raises(InvalidInput, match=message):
        traced("net.py:Net", weights="best.pt")
    assert not Path("ran").exists()


def lightning_checkpoint(state):
    inner = {f"model._orig_mod.{key}": value for key, value in state.items()}
    return {"epoch": 1, "state_dict": {"loss.weight": torch.ones(3)} | inner}


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_weights_of_other_parts_are_listed_and_left(trained, device):
    torch.save(lightning_checkpoint(trained.state_dict()), "best.ckpt")
    request = TraceRequest(source="net.py:Net", inputs=["1x4"], weights="best.ckpt")
    with (
        pytest.warns(UserWarning, match=r"Not used from the weights file: loss\.weight\.$"),
        prepared(request, device) as (model, _),
    ):
        assert device == "meta" or torch.equal(model.c.weight, trained.c.weight)


def factory(text):
    Path("made.py").write_text(f"import torch\nfrom torch import nn\nbuild = lambda: {text}")
    return TraceRequest(source="made.py:build", inputs=["2x4"], weights="best.pt")


@pytest.mark.parametrize("built", ["nn.Linear(4, 4)", "torch.compile(nn.Linear(4, 4))"])
@pytest.mark.parametrize("key", ["0.", "0._orig_mod."])
def test_weights_of_a_model_with_compiled_parts(built, key):
    torch.save({f"{key}weight": torch.ones(4, 4), f"{key}bias": torch.ones(4)}, "best.pt")
    with prepared(factory(f"nn.Sequential({built})")) as (model, _):
        assert all(parameter.eq(1).all() for parameter in model.parameters())


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_weights_that_a_load_hook_adapts():
    old = nn.Sequential(nn.utils.weight_norm(nn.Linear(4, 4)))
    torch.save(old.state_dict(), "best.pt")
    request = factory("nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)))")
    with prepared(request) as (model, (args, _)):
        torch.testing.assert_close(model(*args), old(*args))
    assert trace_source(request, "meta").graph.modules[0].params == 24


def test_weights_of_a_deeper_model_are_refused():
    torch.save(toy().state_dict(), "best.pt")
    with pytest.raises(InvalidInput, match=r"Not in the model: 2\.weight"):
        trace_source(factory("nn.Sequential(nn.Linear(4, 3))"))


@pytest.mark.parametrize("kept", [20, -1])
def test_a_truncated_safetensors_file_is_refused_before_its_upload(kept):
    whole = safetensors.torch.save(toy().state_dict())
    with pytest.raises(InvalidInput, match="'w' is cut short or damaged"):
        model_files.check_weights(io.BytesIO(whole[:kept]), "w")


def test_a_torch_package_is_named():
    with torch.package.PackageExporter("m.pt") as exporter:
        exporter.save_pickle("model", "model.pkl", toy())
    with pytest.raises(InvalidInput, match=r"is a torch\.package archive.*torch\.export"):
        traced("m.pt")


@contextmanager
def saved_as_on_a_gpu():
    """A storage is saved as its bytes and the name of its device, so only the name differs."""
    with patch("torch.serialization.location_tag", lambda storage: "cuda:0"):
        yield


def test_a_plain_pickle_from_a_gpu():
    with saved_as_on_a_gpu():
        Path("m.pkl").write_bytes(pickle.dumps(toy()))
    assert b"cuda:0" in Path("m.pkl").read_bytes()
    assert traced("m.pkl").edges() == {("0", "1"), ("1", "2")}


class Offset(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.b(self.a(x) + torch.arange(4, device=x.device))


@fails_before("torch", "2.7", "a program names its devices in another way")
def test_a_program_from_a_gpu():
    with saved_as_on_a_gpu():
        torch.export.save(torch.export.export(Offset(), (torch.ones(1, 4),)), "cpu.pt2")
    with zipfile.ZipFile("cpu.pt2") as source, zipfile.ZipFile("m.pt2", "w") as target:
        for name in source.namelist():
            gpu = b'"type": "cuda", "index": 0'
            target.writestr(name, source.read(name).replace(b'"type": "cpu", "index": null', gpu))
    assert Path("m.pt2").read_bytes().count(gpu) > 8
    assert traced("m.pt2", inputs=[]).edges() == {("a", "b")}


def test_a_program_that_was_exported_without_weights():
    with torch.device("meta"):
        model, example = Offset(), torch.ones(1, 4)
    torch.export.save(torch.export.export(model, (example,)), "m.pt2")
    graph, facts = trace_source(TraceRequest(source="m.pt2", trust=True))
    assert (graph.edges(), graph.modules[0].params, facts.device) == ({("a", "b")}, 40, "meta")


PAIRS = """
import collections, torch
from torch.utils import _pytree
Pair = collections.namedtuple("Pair", "left right")
_pytree._register_namedtuple(Pair, serialized_type_name="team.Pair")

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    def forward(self, pair):
        return Pair(self.b(self.a(pair.left)), pair.right + 1)

torch.export.save(torch.export.export(Net(), (Pair(torch.ones(1, 4), torch.ones(2)),)), "m.pt2")
"""


@fails_before("torch", "2.7", "a program does not keep the names of a tuple's fields")
def test_a_program_with_a_named_tuple_that_is_not_installed():
    subprocess.run([sys.executable, "-c", PAIRS], check=True)
    graph = traced("m.pt2", inputs=[])
    assert graph.edges() == {("a", "b")}
    assert [t.label for t in graph.tensors if t.role == "input"] == ["pair.left", "pair.right"]
