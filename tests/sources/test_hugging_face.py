"""`hf:` beyond plain transformers models, against the model that saved each folder."""

import json

import diffusers
import peft
import pytest
import torch
import transformers

import catalog
from catalog.errors import InvalidInput, NotFound
from catalog.sources import hub
from catalog.sources.build import prepared, trace_source
from catalog.sources.request import TraceRequest

TEXT = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "intermediate_size": 8}
UNET = {
    "sample_size": 8,
    "block_out_channels": (8, 8),
    "norm_num_groups": 4,
    "layers_per_block": 1,
    "cross_attention_dim": 12,
    "attention_head_dim": 2,
    "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
    "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
}


def request(folder, **fields):
    return TraceRequest(source=f"hf:{folder}", **fields)


def assert_same_as(model, folder, **fields):
    """The source builds what was saved, and every layer with weights runs."""
    graph, _ = trace_source(request(folder, **fields))
    with prepared(request(folder, pretrained=True, **fields)) as (loaded, (args, kwargs)):
        torch.testing.assert_close(loaded(*args, **kwargs)[0], model.eval()(*args, **kwargs)[0])
    assert graph.edges() == catalog.trace(model, args, kwargs).edges()
    assert all(module.calls for module in graph.modules if module.owns)
    return graph


def test_a_pipeline_names_its_models_and_each_is_a_source(tmp_path):
    unet = diffusers.UNet2DConditionModel(**UNET)
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained(tmp_path)
    with pytest.raises(InvalidInput, match=r"Name one of them: hf:\./FOLDER/unet\. "):
        trace_source(request(tmp_path))
    assert_same_as(unet, tmp_path / "unet")
    with pytest.raises(InvalidInput, match="Nearest: layers_per_block"):
        trace_source(request(tmp_path / "unet", arguments={"layer_per_block": 2}))


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("AutoencoderKL", {}),
        ("DiTTransformer2DModel", {"num_layers": 1}),
        ("FluxTransformer2DModel", {"num_layers": 1, "num_single_layers": 1}),
    ],
)
def test_diffusers_inputs(tmp_path, name, fields):
    (tmp_path / "config.json").write_text(json.dumps({"_class_name": name, **fields}))
    graph, _ = trace_source(request(tmp_path, backward=False), "meta")
    assert all(module.calls for module in graph.modules if module.owns)


def test_an_adapter_is_put_on_its_base_with_its_tasks_head(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapters" / "lora"
    transformers.BertModel(transformers.BertConfig(vocab_size=32, **TEXT)).save_pretrained(base)
    classifier = transformers.BertForSequenceClassification.from_pretrained(base)
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    model = peft.get_peft_model(classifier, config)
    model.save_pretrained(adapter)

    graph, _ = trace_source(request(adapter))
    with prepared(request(adapter, pretrained=True)) as (loaded, (args, kwargs)):
        torch.testing.assert_close(loaded(**kwargs).logits, model.eval()(**kwargs).logits)
    assert graph.edges() == catalog.trace(model, args, kwargs).edges()
    assert graph.modules[0].trainable_params == model.get_nb_trainable_parameters()[0]
    assert set(hub.model_files(adapter)) == {"adapter_config.json", "base_model/config.json"}

    base.rename(tmp_path / "moved")
    with pytest.raises(NotFound, match=r"base model's config\.json into a folder base_model/"):
        trace_source(request(adapter))


def test_a_worker_fetches_an_adapters_base_from_the_hub(tmp_path):
    config = peft.LoraConfig(task_type="CAUSAL_LM", base_model_name_or_path="distilbert/distilgpt2")
    config.save_pretrained(tmp_path)
    hub.fetch_base(".", tmp_path)
    assert hub.read_config(tmp_path / "base_model" / "config.json")["model_type"] == "gpt2"


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_vision_language_model_gets_an_image(tmp_path, device):
    transformers.LlavaConfig(
        vision_config={
            "model_type": "clip_vision_model",
            "image_size": 28,
            "patch_size": 14,
            **TEXT,
        },
        text_config={"model_type": "llama", "vocab_size": 200, **TEXT},
        vision_feature_layer=-1,
        image_token_index=150,
        architectures=["LlavaForConditionalGeneration"],
    ).save_pretrained(tmp_path)
    graph, facts = trace_source(request(tmp_path), device)
    assert {"pixel_values=1x3x28x28:float32", "input_ids=1x20:int64"} <= set(facts.inputs)
    assert any("vision_tower" in layer for layer in graph.upstream("lm_head"))
