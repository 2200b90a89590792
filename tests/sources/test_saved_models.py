"""Pickled modules, weights, and files that are neither."""

import argparse
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import catalog
from catalog.errors import InvalidInput, NotFound, TraceError
from catalog.sources import model_files
from catalog.sources.build import prepared, trace_source
from catalog.sources.request import TraceRequest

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
