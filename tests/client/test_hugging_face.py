"""`hf:` sources from the command, through a job, to the version."""

import json
import re

import pytest
import safetensors.torch
import torch

BERT = {"model_type": "bert", "hidden_size": 128, "num_attention_heads": 2, "vocab_size": 32}
BERT |= {"num_hidden_layers": 1, "intermediate_size": 128}
pytestmark = pytest.mark.slow


def dtypes(client, name):
    return {t.dtype for t in client.graph(name).tensors if t.role == "parameter"}


def test_the_options_reach_the_worker_and_the_revision_comes_back(served, client, name):
    options = ("--dtype", "bfloat16", "--lora", 2, "--quantize", "int4", "--checkpointing")
    small = ("--arg", "n_layers=1", "--device", "meta", "--mode", "train")
    served("submit", "hf:distilbert/distilbert-base-uncased", "--name", name, *options, *small)
    assert dtypes(client, name) == {"bfloat16", "int4", "float32"}
    revision = client.version(name)["revision"]
    assert re.fullmatch("[0-9a-f]{40}", revision) and revision in served("show", f"{name}:1").out


def test_an_adapters_labels_reach_the_worker_without_its_weights(served, client, tmp_path, name):
    (tmp_path / "config.json").write_text(json.dumps(BERT))
    adapter = {"peft_type": "LORA", "task_type": "SEQ_CLS", "r": 2}
    (tmp_path / "adapter_config.json").write_text(json.dumps(adapter))
    head = {"base_model.model.classifier.weight": torch.ones(5, 128)}
    safetensors.torch.save_file(head, tmp_path / "adapter_model.safetensors")
    assert "safetensors" not in served("submit", f"hf:{tmp_path}", "--name", name).err
    assert [t.shape for t in client.graph(name).tensors if t.role == "output"] == [[1, 5]]


def test_a_sentence_model_is_built_in_the_isolated_runner(served, client, name):
    source = "hf:sentence-transformers/all-MiniLM-L6-v2"
    served("submit", source, "--name", name, "--arg", "num_hidden_layers=1")
    assert [item["path"] for item in client.feeders(name, "2")["items"]] == ["1"]


def test_publish_records_the_revision(client, name):
    client.publish("hf:timm/resnet18.a1_in1k", name, device="meta")
    assert re.fullmatch("[0-9a-f]{40}", client.version(name)["revision"])
