"""Sources that are the user's own code."""

import shutil
import subprocess
import sys
from textwrap import dedent

import pytest
import torch
import transformers

import catalog
from catalog.errors import InvalidInput, NotFound, TooLarge, TraceError
from catalog.sources.build import trace_source, weight_bytes
from catalog.sources.request import TraceRequest

NET = """
import random
import numpy as np
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.a, self.b = nn.Linear(4, width), nn.Linear(width, 2)
    def forward(self, x, scale=1):
        return self.b(self.a(x) * scale)
    def encode(self, batch):
        return self.a(batch["views"][0] + batch["views"][1])

def build():
    return Net(), (torch.randn(3, 4),), {"scale": random.random() + np.random.rand()}

class Tokens(nn.Embedding):
    def forward(self, input_ids):
        return super().forward(input_ids)

instance = Net()
pair = lambda: (Net(), torch.randn(3, 4))
named = lambda: (Net(), {"x": torch.randn(3, 4)})
half = lambda: Net().to(torch.bfloat16)
tokens = lambda: Tokens(5, 4)
nothing = lambda: None
leaves = lambda: __import__("sys").exit(3)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NET)
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))


def traced(source, device="cpu", **fields):
    return trace_source(TraceRequest(source=source, **fields), device)


@pytest.mark.parametrize(
    ("source", "inputs"),
    [
        ("net.py:build", []),
        ("net.py:pair", []),
        ("net.py:named", []),
        ("net.py:Net", ["3x4"]),
        ("net.py:instance", ["x=(3, 4)"]),
        ("net:Net", ['{"x": "3x4"}']),
    ],
)
def test_what_a_factory_may_be_and_return(source, inputs):
    graph, facts = traced(source, inputs=inputs)
    assert graph.edges() == {("a", "b")}
    assert facts.inputs[0].endswith("3x4:float32")
    assert (graph.document.mode, facts.device) == ("train", "cpu")
    assert facts.libraries["torch"] == torch.__version__


def test_arguments_mode_method_and_nested_inputs():
    graph, facts = traced(
        "net.py:Net",
        arguments={"width": 7},
        mode="eval",
        method="encode",
        inputs=['{"views": ["2x4", "2x4"]}'],
    )
    assert [(op.name, op.module) for op in graph.ops] == [("add", ""), ("linear", "a")]
    assert [t.shape for t in graph.tensors if t.role == "output"] == [[2, 7]]
    assert graph.document.mode == "eval"
    assert facts.inputs == ['{"views": ["2x4:float32", "2x4:float32"]}']


def test_a_file_that_blocks_an_import(folder):
    write(folder, {"picky.py": "import sys; sys.modules['no_kernels'] = None\nfrom net import *"})
    try:
        assert traced("picky.py:build").graph.edges() == {("a", "b")}
    finally:
        del sys.modules["no_kernels"]


def test_an_input_without_a_dtype_gets_the_one_the_model_needs():
    assert traced("net.py:half", inputs=["3x4"]).facts.inputs == ["3x4:bfloat16"]
    assert traced("net.py:tokens", inputs=["1x6"]).facts.inputs == ["1x6:int64"]


@pytest.mark.parametrize("project", ["project", "project.zip", "wrapped.zip"])
@pytest.mark.parametrize("inner", ["nets/top.py", "nets.top"])
def test_a_project_has_its_imports_and_data(folder, project, inner):
    files = {
        "nets/__init__.py": "",
        "nets/parts.py": "from torch.nn import Linear",
        "shapes.py": "WIDTH = int(open('width.txt').read())",
        "width.txt": "5",
        "nets/top.py": """
            from torch import nn
            from .parts import Linear
            def build():
                import shapes
                return nn.Sequential(Linear(4, shapes.WIDTH), nn.ReLU())
        """,
    }
    write(folder / "project", files)
    shutil.make_archive("project", "zip", "project")
    shutil.make_archive("wrapped", "zip", ".", "project")
    path = list(sys.path)
    graph, _ = traced(f"{project}:{inner}:build", inputs=["1x4"])
    assert graph.modules[0].params == 25
    assert sys.path == path
    assert not {"nets", "nets.top", "shapes"} & sys.modules.keys()


def test_two_sources_may_have_files_of_the_same_names(folder):
    for width in (2, 3):
        model = "from torch import nn\nfrom size import W\nbuild = lambda: nn.Linear(1, W)"
        write(folder / str(width), {"size.py": f"W = {width}", "types.py": model})
        assert traced(f"{width}/types.py:build", inputs=["1"]).graph.modules[0].params == 2 * width
    assert hasattr(sys.modules["types"], "ModuleType")


def test_the_document_is_the_same_in_any_process_and_folder(folder):
    state = torch.get_rng_state()
    here = traced("net.py:build").graph.to_json()
    assert torch.equal(state, torch.get_rng_state())
    write(folder / "upload", {"net.py": NET})
    code = """
from pathlib import Path
from catalog.sources.build import trace_source
from catalog.sources.request import TraceRequest
print(trace_source(TraceRequest(source="net.py:build"), folder=Path("upload")).graph.to_json())
"""
    assert subprocess.check_output([sys.executable, "-Pc", code], text=True).strip() == here.strip()


def test_a_factory_is_built_without_weights_on_request():
    graph, facts = traced("net.py:Net", "meta", arguments={"width": 10**10}, inputs=["3x4"])
    assert graph.edges() == {("a", "b")}
    assert graph.modules[0].params == 7 * 10**10 + 2
    assert facts.device == "meta"


@pytest.mark.parametrize("factory", ["from_checkpoint", "from_folder"])
def test_a_factory_that_loads_weights_and_wants_a_gpu_runs_without_either(folder, factory):
    sizes = {"n_embd": 64, "n_head": 2, "n_layer": 1, "vocab_size": 32}
    model = transformers.GPT2Model(transformers.GPT2Config(**sizes)).eval()
    model.save_pretrained("saved")
    torch.save(model.state_dict(), "saved.pt")
    code = """
        import torch
        from transformers import GPT2Config, GPT2Model
        ids = lambda: torch.tensor([[1, 2, 3]], device="cuda")
        def from_checkpoint():
            model = GPT2Model(GPT2Config.from_pretrained("saved")).cuda()
            model.load_state_dict(torch.load("saved.pt"))
            return model.eval(), ids()
        def from_folder():
            return GPT2Model.from_pretrained("saved").cuda(), ids()
    """
    write(folder, {"loads.py": code})
    graph, facts = traced(f"loads.py:{factory}", "meta")
    assert facts.device == "meta"
    assert graph.edges() == catalog.trace(model, torch.tensor([[1, 2, 3]])).edges()


def test_a_factorys_own_inputs_reach_the_model_untouched(folder):
    code = """
        import torch
        class Batch(dict):
            first = property(lambda self: self["x"])
        class Net(torch.nn.Linear):
            def forward(self, x):
                return super().forward(x.first)
        build = lambda: (Net(2, 2), (Batch(x=torch.ones(2)),), {})
    """
    write(folder, {"batch.py": code})
    assert traced("batch.py:build").facts.inputs == ['{"x": "2:float32"}']


def test_a_factory_is_not_run_to_learn_its_size():
    assert weight_bytes(TraceRequest(source="net.py:leaves")) is None


def test_a_failure_shows_the_users_lines_and_no_others(folder):
    with pytest.raises(TraceError) as caught:
        traced("net.py:Net", inputs=["3x5"])
    message = str(caught.value)
    assert message.startswith("Running the model on 3x5:float32 failed:")
    assert message.count("File ") == 1
    assert 'File "net.py", line 12, in forward\n    return self.b(self.a(x) * scale)' in message
    assert "cannot be multiplied" in message
    assert isinstance(caught.value.__cause__, RuntimeError)


def test_a_suffix_in_capitals_is_python(folder):
    write(folder, {"MODEL.PY": NET})
    assert traced("MODEL.PY:Net", inputs=["3x4"]).graph.modules[0].type == "Net"


@pytest.mark.parametrize("code", ["1 / 0", "def build():\n    1 / 0"])
def test_a_traceback_names_files_from_the_projects_root(folder, code):
    write(folder, {"project/nets/model.py": code})
    with pytest.raises(TraceError, match=r'File "nets/model\.py"'):
        traced("project:nets/model.py:build")


@pytest.mark.parametrize(
    ("source", "fields", "error", "message"),
    [
        ("nett.py:build", {}, NotFound, "Nearest: net.py"),
        ("net.py:biuld", {}, NotFound, "Nearest: build"),
        ("no_such.package:build", {}, NotFound, "no module 'no_such'.*publish"),
        ("gone.zip:net.py:build", {}, NotFound, "no folder or zip"),
        ("net.py:np", {}, InvalidInput, "not a factory"),
        ("net.py:nothing", {}, TraceError, "returned a NoneType"),
        ("net.py:leaves", {}, TraceError, "SystemExit: 3"),
        ("net.py:Net", {}, InvalidInput, "missing a required argument: 'x'.*--input"),
        ("net.py:Net", {"inputs": ["1x4", "scal=1"]}, InvalidInput, "Nearest: scale"),
        ("net.py:Net", {"inputs": ["999999x999999"]}, TooLarge, "CATALOG_MAX_INPUT_BYTES"),
        ("net.py:Net", {"arguments": {"depth": 2}}, InvalidInput, r"takes \(width\)"),
        ("net.py:Net", {"method": "encod"}, NotFound, "Nearest: encode"),
        ("net.py:build", {"pretrained": True}, InvalidInput, "loads its own weights"),
        ("net.py:build", {"device": "tpu"}, InvalidInput, "not a device"),
        ("net.py:build", {"device": "cuda:99"}, InvalidInput, "no GPU"),
        ("typo.py:build", {}, TraceError, r'(?s)File "typo.py", line 1.*SyntaxError'),
        ("needs.py:build", {}, TraceError, r"(?s)import private_lib.*No module named"),
    ],
)
def test_each_mistake_is_explained(folder, source, fields, error, message):
    write(folder, {"typo.py": "def build(:", "needs.py": "import private_lib"})
    with pytest.raises(error, match=message):
        traced(source, **fields)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_structure():
    graph, facts = traced("net.py:build", "cuda")
    assert facts.device == "cuda:0"
    assert graph.fingerprint == traced("net.py:build").graph.fingerprint
