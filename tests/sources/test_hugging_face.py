"""`hf:` beyond plain transformers models, against the model that saved each folder."""

import json
import re
import socket

import diffusers
import huggingface_hub
import kernels
import peft
import pytest
import sentence_transformers
import timm
import torch
import transformers
from sentence_transformers.sentence_transformer import modules as layers

import catalog
from catalog.errors import InvalidInput, NotFound, TraceError
from catalog.sources import hub
from catalog.sources.build import prepared, trace_source
from catalog.sources.request import TraceRequest
from tests.versions import fails_before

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


def shapes(model):
    return {name: (list(w.shape), str(w.dtype)[6:]) for name, w in model.named_parameters()}


def traced_shapes(graph):
    return {t.name: (t.shape, t.dtype) for t in graph.tensors if t.role == "parameter"}


def uploaded(folder, target):
    """The folder as a worker gets it, without its weights."""
    for name, file in hub.model_files(folder).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(file if isinstance(file, bytes) else file.read_bytes())
    assert not list(target.rglob("*.safetensors"))
    return target


@pytest.mark.parametrize("task", ["SEQ_CLS", "TOKEN_CLS"])
def test_an_adapter_has_the_labels_that_it_was_trained_with(tmp_path, task):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    transformers.BertModel(transformers.BertConfig(vocab_size=32, **TEXT)).save_pretrained(base)
    kind = "Sequence" if task == "SEQ_CLS" else "Token"
    head = getattr(transformers, f"BertFor{kind}Classification").from_pretrained(base, num_labels=5)
    model = peft.get_peft_model(head, peft.LoraConfig(task_type=task, r=2)).eval()
    model.save_pretrained(adapter)
    for folder in (adapter, uploaded(adapter, tmp_path / "upload")):
        assert traced_shapes(trace_source(request(folder), "meta").graph) == shapes(model)
    with prepared(request(adapter, pretrained=True)) as (loaded, (_, kwargs)):
        torch.testing.assert_close(loaded(**kwargs).logits, model(**kwargs).logits)

    (adapter / "adapter_model.safetensors").unlink()
    with pytest.raises(InvalidInput, match="--arg num_labels=5"):
        trace_source(request(adapter))


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_a_folder_with_a_config_and_an_adapter_that_added_tokens(tmp_path):
    base, both = tmp_path / "base", tmp_path / "both"
    config = transformers.LlamaConfig(vocab_size=32, **TEXT)
    transformers.LlamaForCausalLM(config).save_pretrained(base)
    grown = transformers.LlamaForCausalLM.from_pretrained(base)
    grown.config.save_pretrained(both)
    grown.resize_token_embeddings(40, mean_resizing=False)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, init_lora_weights=False)
    model = peft.get_peft_model(grown, config).eval()
    model.save_pretrained(both)
    with prepared(request(both, pretrained=True)) as (loaded, (_, kwargs)):
        torch.testing.assert_close(loaded(**kwargs).logits, model(**kwargs).logits)
    (base / "model.safetensors").rename(both / "model.safetensors")
    base.rename(tmp_path / "gone")
    with prepared(request(both, pretrained=True)) as (loaded, _):
        assert shapes(loaded) == shapes(model)
        torch.testing.assert_close(loaded(**kwargs).logits, model(**kwargs).logits)
    assert traced_shapes(trace_source(request(both), "meta").graph) == shapes(model)


MINI = "sentence-transformers/all-MiniLM-L6-v2"


def test_a_sentence_model_on_the_hub_has_its_pooling_and_its_revision(tmp_path):
    hub.fetch(MINI, tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))
    graph, facts = trace_source(TraceRequest(source=f"hf:{MINI}"), "meta", folder=tmp_path)
    types = [module.type for module in graph.modules if "." not in module.path]
    assert types == ["SentenceTransformer", "Transformer", "Pooling", "Normalize"]
    assert graph.feeders("2") == ["1"] and graph.modules[0].params == 22_713_216
    assert facts.revision == huggingface_hub.model_info(MINI).sha
    bare = TraceRequest(source=f"hf:{MINI}", arguments={"architectures": ["BertModel"]})
    graph, bare_facts = trace_source(bare, "meta")
    assert (graph.modules[0].type, bare_facts.revision) == ("BertModel", facts.revision)


def test_a_sentence_model_is_the_one_that_its_library_loads(tmp_path):
    base, saved = tmp_path / "base", tmp_path / "saved"
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    transformers.T5Model(transformers.T5Config(vocab_size=32, **sizes)).save_pretrained(base)
    transformers.BertTokenizer(vocab={"[PAD]": 0, "[UNK]": 1}).save_pretrained(base)
    parts = [layers.Transformer(str(base)), layers.Pooling(16, "max"), layers.Dense(16, 4)]
    sentence_transformers.SentenceTransformer(modules=parts).save(saved, create_model_card=False)
    real = sentence_transformers.SentenceTransformer(str(saved), device="cpu").eval()
    with prepared(request(saved, pretrained=True)) as (loaded, ((features,), _)):
        results = [model(dict(features))["sentence_embedding"] for model in (loaded, real)]
        torch.testing.assert_close(*results)
    graph, _ = trace_source(request(uploaded(saved, tmp_path / "upload")))
    assert (
        traced_shapes(graph) == shapes(real) and graph.id == trace_source(request(saved)).graph.id
    )
    assert graph.edges() == catalog.trace(real, (features,)).edges()

    listed = (saved / "modules.json").read_text()
    (saved / "modules.json").write_text(re.sub(r"sentence_tr[\w.]+Dense", "own.Dense", listed))
    with pytest.raises(TraceError, match=r"'own\.Dense' needs code from the hub"):
        trace_source(request(saved))


def test_a_timm_model_on_the_hub():
    asked = TraceRequest(source="hf:timm/resnet18.a1_in1k", arguments={"num_classes": 7})
    graph, facts = trace_source(asked, "meta")
    with torch.device("meta"):
        assert traced_shapes(graph) == shapes(timm.create_model("resnet18", num_classes=7))
    assert re.fullmatch("[0-9a-f]{40}", facts.revision)


@pytest.mark.parametrize("field", ["attn_implementation", "_attn_implementation"])
@pytest.mark.parametrize("pretrained", [False, True])
def test_flash_attention_asks_the_hub_for_no_kernel(tmp_path, monkeypatch, field, pretrained):
    config = transformers.LlamaConfig(vocab_size=32, **TEXT)
    transformers.LlamaForCausalLM(config).half().save_pretrained(tmp_path)
    plain, _ = trace_source(request(tmp_path))
    fields = hub.read_config(tmp_path / "config.json") | {field: "flash_attention_2"}
    (tmp_path / "config.json").write_text(json.dumps(fields))
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: asked.append(address) or [])
    with pytest.warns(UserWarning, match="default attention"):
        graph, _ = trace_source(request(tmp_path, pretrained=pretrained))
    assert graph.edges() == plain.edges() and not asked


@fails_before("transformers", "5.20", "it refuses this repository itself")
def test_no_library_can_fetch_a_kernel_while_a_model_is_built(tmp_path):
    transformers.LlamaConfig(vocab_size=32, **TEXT).save_pretrained(tmp_path)
    with prepared(request(tmp_path), "meta"):
        for library in (kernels, transformers.integrations.hub_kernels):
            with pytest.raises(TraceError, match="never runs here"):
                library.get_kernel("/not/a/repository", version=1)
