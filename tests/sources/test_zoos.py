"""Zoo sources choose their own inputs, and fetch nothing that was not asked for."""

import json
import sys

import pytest
import torch
import transformers

from catalog.errors import InvalidInput, NotFound, TraceError
from catalog.sources import hub
from catalog.sources.build import prepared, trace_source, weight_bytes
from catalog.sources.request import TraceRequest

SMALL = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
# One layer in each stack, for the models that have no `num_hidden_layers` or need more than that.
SHALLOW = {
    "bart": {"encoder_layers": 1, "decoder_layers": 1},
    "whisper": {"encoder_layers": 1, "decoder_layers": 1},
    "t5": {"num_layers": 1},
    "segformer": {"depths": [1, 1, 1, 1]},
    "clip": {"text_config": SMALL, "vision_config": SMALL},
    "videomae": SMALL,  # It computes its table of positions in Python.
}


@pytest.fixture(autouse=True)
def no_weights_are_downloaded(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    yield
    assert not (tmp_path / "torch").exists()


def traced(source, device="meta", **fields):
    return trace_source(TraceRequest(source=source, **fields), device)


def saved(folder, model_type, architecture=None, **fields):
    config = {"model_type": model_type, "architectures": architecture and [architecture], **fields}
    (folder / "config.json").write_text(json.dumps(config))
    return f"hf:{folder}"


def test_resnet18_is_the_same_with_and_without_weights():
    real, facts = traced("torchvision:resnet18", "cpu")
    assert len(real.edges()) == 67
    assert (real.document.mode, facts.inputs) == ("eval", ["1x3x224x224:float32"])
    assert {"torch", "torchvision"} <= facts.libraries.keys()
    assert traced("torchvision:resnet18", "cpu").graph.id == real.id
    assert traced("torchvision:resnet18").graph.fingerprint == real.fingerprint


def test_quickly_made_weights_have_the_usual_scale():
    with prepared(TraceRequest(source="torchvision:resnet18")) as (model, _):
        weight = model.layer4[1].conv2.weight
    assert weight.std().item() == pytest.approx((2 / (512 * 9)) ** 0.5, rel=0.05)
    assert len(weight.flatten(1).unique(dim=0)) == 512


@pytest.mark.parametrize(
    ("source", "fields", "inputs"),
    [
        ("torchvision:inception_v3", {"mode": "train"}, ["2x3x299x299"]),
        ("torchvision:lraspp_mobilenet_v3_large", {}, ["1x3x520x520"]),
        ("torchvision:r3d_18", {}, ["1x3x16x112x112"]),
        pytest.param("torchvision:raft_small", {}, ["1x3x368x496"] * 2, marks=pytest.mark.slow),
        ("torchvision:resnet18", {"inputs": ["64x3x7x7"]}, ["64x3x7x7"]),
        ("timm:resnet18.a1_in1k", {"arguments": {"in_chans": 1}}, ["1x1x224x224"]),
        ("timm:vit_tiny_patch16_224", {"arguments": {"img_size": 32, "depth": 1}}, ["1x3x32x32"]),
    ],
)
def test_vision_inputs(source, fields, inputs):
    graph, facts = traced(source, **fields)
    assert facts.inputs == [f"{shape}:float32" for shape in inputs]
    assert graph.edges() and not graph.blind_spots


@pytest.mark.parametrize("mode", ["eval", "train"])
def test_detection(mode):
    graph, facts = traced(
        "torchvision:ssdlite320_mobilenet_v3_large", "cpu", mode=mode, arguments={"num_classes": 2}
    )
    assert graph.feeders("head", depth=1)[-1] == "backbone"
    assert ("boxes" in "".join(facts.inputs)) == (mode == "train")


@pytest.mark.parametrize(
    ("model_type", "architecture", "inputs"),
    [
        ("bert", None, "input_ids attention_mask"),
        ("bart", "BartForSequenceClassification", "input_ids attention_mask decoder_input_ids"),
        ("t5", "T5WithLMHeadModel", "input_ids attention_mask decoder_input_ids"),
        ("vit", "ViTForImageClassification", "pixel_values"),
        ("yolos", "YolosForObjectDetection", "pixel_values"),
        ("segformer", "SegformerForSemanticSegmentation", "pixel_values"),
        ("videomae", "VideoMAEForVideoClassification", "pixel_values"),
        ("wav2vec2", "Wav2Vec2ForCTC", "input_values"),
        ("whisper", "WhisperForConditionalGeneration", "input_features decoder_input_ids"),
        ("clip", "CLIPModel", "input_ids pixel_values attention_mask"),
    ],
)
def test_transformers_inputs(tmp_path, model_type, architecture, inputs):
    fields = SHALLOW.get(model_type, {"num_hidden_layers": 1})
    graph, facts = traced(saved(tmp_path, model_type, architecture, **fields))
    names = [text.partition("=")[0] for text in facts.inputs if text != "use_cache:=false"]
    assert names == inputs.split()
    assert graph.edges() and not graph.blind_spots


def test_arguments_change_a_saved_config(tmp_path):
    transformers.Qwen3Config(architectures=["Qwen3ForCausalLM"]).save_pretrained(tmp_path)
    graph, facts = traced(
        f"hf:{tmp_path}", arguments={"num_hidden_layers": 2}, inputs=["input_ids=2x5"]
    )
    assert sum(module.type == "Qwen3DecoderLayer" for module in graph.modules) == 2
    assert facts.inputs == ["input_ids=2x5:int64"]
    with pytest.raises(InvalidInput, match="Nearest: num_hidden_layers"):
        traced(f"hf:{tmp_path}", arguments={"num_hiden_layers": 2})


def test_weights_are_loaded_only_when_asked_for(tmp_path):
    original = transformers.BertModel(transformers.BertConfig(vocab_size=32, **SMALL))
    original.save_pretrained(tmp_path)
    for pretrained in (False, True):
        with prepared(TraceRequest(source=f"hf:{tmp_path}", pretrained=pretrained)) as (model, _):
            assert (
                torch.equal(model.pooler.dense.weight, original.pooler.dense.weight) == pretrained
            )
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(NotFound, match="pickled ones are never loaded"):
        traced(f"hf:{tmp_path}", "cpu", pretrained=True)


def test_a_hub_name_fetches_the_config_alone(tmp_path):
    hub.fetch("distilbert/distilgpt2", tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"config.json", "revision.txt"}
    handed_over = trace_source(TraceRequest(source="hf:any/name"), "meta", folder=tmp_path).graph
    assert handed_over.modules[0].params == 81_912_576
    assert traced("hf:distilbert/distilgpt2").graph.id == handed_over.id


@pytest.mark.parametrize(
    ("model_type", "fields"),
    [
        ("own", {"auto_map": {"AutoConfig": "own.Config"}}),
        ("bert", {"auto_map": {"AutoModel": "own.Own"}}),
        ("bert", {"attn_implementation": "someone/kernel"}),
    ],
)
def test_hub_code_never_runs(tmp_path, model_type, fields):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(TraceError, match="never runs here"):
        traced(saved(tmp_path, model_type, "Own", **fields))
    assert not (tmp_path / "ran").exists()


def test_size_is_known_without_the_weights(tmp_path):
    assert weight_bytes(TraceRequest(source="torchvision:alexnet")) == 4 * 61_100_840
    source = saved(tmp_path, "llama", "LlamaForCausalLM", dtype="bfloat16")
    assert weight_bytes(TraceRequest(source=source)) == pytest.approx(2 * 6.738e9, rel=0.001)


@pytest.mark.parametrize(
    ("source", "fields", "message"),
    [
        ("torchvision:resnet81", {}, "Nearest: .*resnet18"),
        ("timm:convnext_tini", {}, "Nearest: convnext_tiny"),
        ("timm:resnet18.a1_in1", {}, "Nearest: .*resnet18.a1_in1k"),
        ("timm:resnet18", {"arguments": {"checkpoint_path": "a.pt"}}, "in a factory"),
        ("torchvision:resnet18", {"arguments": {"classes": 2}}, "unexpected keyword .*classes"),
        ("hf:./no-such-folder", {}, "no config.json"),
    ],
)
def test_mistakes(source, fields, message):
    with pytest.raises((NotFound, InvalidInput, TraceError), match=message):
        traced(source, **fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "one JSON object"),
        ('{"model_type": "lama"}', "Nearest: llama"),
    ],
)
def test_a_bad_config(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises((InvalidInput, NotFound), match=message):
        traced(f"hf:{tmp_path}")


@pytest.mark.parametrize(
    ("library", "source"), [("timm", "timm:resnet18"), ("transformers", "hf:.")]
)
def test_a_missing_extra_says_how_to_install_it(monkeypatch, library, source):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(TraceError, match=rf"pip install .* \[{source.split(':')[0]}\] extra"):
        traced(source)
