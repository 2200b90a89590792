"""Sources and inputs, as people type them."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog.errors import InvalidInput
from catalog.sources.input_specs import Inputs, TensorSpec, format_inputs, parse_inputs
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec, parse_source

IMAGE = TensorSpec((1, 3, 224, 224))
IDS = TensorSpec((1, 16), "int64")


@pytest.mark.parametrize(
    ("text", "spec", "upload", "uploaded"),
    [
        ("torchvision:resnet18", SourceSpec("torchvision", "resnet18"), None, None),
        ("timm:resnet50.a1_in1k", SourceSpec("timm", "resnet50.a1_in1k"), None, None),
        ("hf:org/name@v1.0", SourceSpec("hf", "org/name@v1.0"), None, None),
        ("hf:./saved", SourceSpec("hf-folder", "./saved"), "saved", "hf:."),
        ("a/net.py:build", SourceSpec("file", "a/net.py", "build"), "a/net.py", "net.py:build"),
        ("C:/a/net.py:Net", SourceSpec("file", "C:/a/net.py", "Net"), "C:/a/net.py", "net.py:Net"),
        ("pkg.nets:Net.small", SourceSpec("module", "pkg.nets", "Net.small"), None, None),
        ("p.zip:a/net.py:f", SourceSpec("file", "a/net.py", "f", "p.zip"), "p.zip", "a/net.py:f"),
        (".:pkg.nets:f", SourceSpec("module", "pkg.nets", "f", "."), ".", "pkg.nets:f"),
        ("runs/m.pt2", SourceSpec("model-file", "runs/m.pt2"), "runs/m.pt2", "m.pt2"),
        (
            "p.zip:runs/m.pt",
            SourceSpec("model-file", "runs/m.pt", "", "p.zip"),
            "p.zip",
            "runs/m.pt",
        ),
        ("models.pt:build", SourceSpec("module", "models.pt", "build"), None, None),
        ("mlflow:Fraud Net@live", SourceSpec("mlflow", "Fraud Net@live"), None, None),
        ("mlflow:./m", SourceSpec("mlflow-folder", "./m"), "m", "mlflow:."),
    ],
)
def test_each_form_of_source(text, spec, upload, uploaded):
    assert parse_source(text) == spec
    assert str(spec) == text
    assert spec.local_path == (upload and Path(upload))
    assert str(spec.uploaded) == (uploaded or text)
    assert spec.uploaded.stays_inside


@pytest.mark.parametrize(
    "text",
    ["/srv/a.py:f", "../a.py:f", "..\\a.py:f", "~/a.py:f", "hf:/srv", "hf:./a/../..", "p:a:f"],
)
def test_a_server_can_tell_a_path_outside_the_upload(text):
    assert not parse_source(text).stays_inside


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("resnet18", "Did you mean torchvision:resnet18"),
        ("net.py", "net.py:build"),
        ("project.zip:build", "FOLDER:file.py:factory"),
        ("p.zip:../a.py:f", "inside"),
        ("timm:hf_hub:org/name", "timm:convnext_tiny"),
        ("hf:a/b/c", "hf:./folder"),
        ("net.onnx", "torch.export.save"),
        ("mlflow:runs:/1/model", "mlflow:NAME/3"),
        ("a\x1b.py:f", "control character"),
        ("", "is not a source"),
    ],
)
def test_a_bad_source_says_what_to_write(text, advice):
    with pytest.raises(InvalidInput, match=advice):
        parse_source(text)


@pytest.mark.parametrize("name", ["run/last.ckpt", "it's.bin", "model.safetensors"])
def test_a_checkpoint_gets_a_factory_that_compiles(name):
    with pytest.raises(InvalidInput, match="was not loaded") as caught:
        parse_source(name)
    factory = str(caught.value).partition("\n")[2]
    compile(f"if True:{factory}", "model.py", "exec")
    assert repr(name) in factory


@pytest.mark.parametrize(
    "text",
    [
        "1x3x224x224",
        "1X3X224X224",
        "1 × 3 × 224 × 224",
        "1,3,224,224",
        "1 3 224 224",
        "(1, 3, 224, 224)",
        "[1, 3, 224, 224]",
        "torch.Size([1, 3, 224, 224])",
        "'1x3x224x224'",
        "\ufeff1,\u00a03,224,224\r\n",
    ],
)
def test_shapes(text):
    assert parse_inputs([text]) == ((IMAGE,), {})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x=1x16:int64", IDS),
        ("x = (1, 16) : torch.long", IDS),
        ("x=16", TensorSpec((16,))),
        ("x=():fp16", TensorSpec((), "float16")),
        ("x:=16", 16),
        ("x:=[1, 2]", [1, 2]),
        ("x=False", False),
        ("x=0.5", 0.5),
        ('x=["1x3x224x224", [1, 3, 224, 224]]', [IMAGE, IMAGE]),
        ("x={'a': {'ids': '1x16:long'}, 'how': 'sum'}", {"a": {"ids": IDS}, "how": "sum"}),
        ("x={“ids”: “1x16:int64”, “k”: 3}", {"ids": IDS, "k": 3}),
    ],
)
def test_named_inputs_survive_being_written_out(text, value):
    inputs = parse_inputs([text])
    assert inputs == Inputs((), {"x": value})
    assert parse_inputs(format_inputs(inputs)) == inputs


@pytest.mark.parametrize(
    ("texts", "advice"),
    [
        (["-1x3x8x8"], "every dimension a size"),
        (["(None, 3)"], "every dimension a size"),
        (["1x3:flaot32"], "Nearest: float32"),
        (["1xx3"], "as in 1x3x224x224"),
        (['{"a": "1x"}'], "is not an input"),
        (["x=1", "x=2"], "twice"),
        (["[" * 50 + '"1"' + "]" * 50], "nested"),
        (["[" * 100_000], "is not an input"),
        (["x".join("1" * 40)], "dimensions"),
    ],
)
def test_a_bad_input_says_what_to_write(texts, advice):
    with pytest.raises(InvalidInput, match=advice):
        parse_inputs(texts)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("019x×,:=()[]{}\"' -./\\aCpy\n٣"))
def test_any_text_is_read_or_refused_cleanly(text):
    for parse, write in [(lambda t: parse_inputs([t]), format_inputs), (parse_source, str)]:
        try:
            parsed = parse(text)
        except InvalidInput:
            continue
        assert write(parsed)


PIECES = ["hf:", "timm:", "mlflow:", "models:/", "m-", ".py", ".pt", ".pt2", ".zip", "..", "int64"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*PIECES, *"a1x/:@.~ =[{é\\"]), max_size=8), st.sampled_from([1, 99])
)
def test_any_source_reads_back_as_itself_or_is_refused(pieces, repeats):
    try:
        spec = parse_source("".join(pieces) * repeats)
    except InvalidInput:
        return
    assert parse_source(str(spec)) == spec


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("1x3x224x224", Inputs((IMAGE,), {})),
        ([1, 3, 224, 224], Inputs((IMAGE,), {})),
        ([(1, 3, 224, 224), "ids=1x16:long"], Inputs((IMAGE,), {"ids": IDS})),
        ({"x": [1, 3, 224, 224], "k": 3}, Inputs((), {"x": IMAGE, "k": 3})),
    ],
)
def test_a_request_takes_inputs_as_json_or_yaml_has_them(inputs, expected):
    assert parse_inputs(TraceRequest(source="a:b", inputs=inputs).inputs) == expected


def test_a_bad_request_names_every_fault():
    with pytest.raises(InvalidInput, match=r"names no factory.*mode: .*'train' or 'eval'"):
        TraceRequest.checked(source="net.py", mode="test")


def test_reading_a_request_loads_no_torch():
    code = "import sys, catalog.sources.request, catalog.sources.hub; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
