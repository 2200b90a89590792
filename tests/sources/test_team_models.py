"""Models as teams keep them."""

import json
import subprocess
import sys

import lightning
import peft
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

import catalog
from catalog.errors import TraceError


def llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        vocab_size=32,
        eos_token_id=None,
    )
    return transformers.LlamaForCausalLM(config).eval()


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder, self.spare = nn.Linear(4, 2), nn.Linear(2, 4), nn.Linear(4, 4)
        self.loss = nn.MSELoss()

    def training_step(self, batch, batch_index):
        x, _ = batch
        loss = self.loss(self.decoder(functional.relu(self.encoder(x))), x.to(self.device))
        self.log("loss", loss)
        return loss


@pytest.mark.filterwarnings("ignore:You are trying to `self.log")
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_lightning_module_with_only_a_training_step(device):
    model = Autoencoder().to(device)
    with catalog.record(model) as run:
        model.training_step((torch.randn(3, 4), torch.zeros(3)), 0)
    assert run.graph.edges() == {("encoder", "decoder"), ("decoder", "loss")}
    assert run.graph.grad_edges() == {("loss", "decoder"), ("decoder", "encoder")}
    assert run.graph.document.backward.unreached == ["spare.weight", "spare.bias"]


def test_a_generate_loop():
    model, prompt = llama(), torch.tensor([[3, 4, 5]])
    expected = model.generate(prompt, max_new_tokens=3, do_sample=False)
    with catalog.record(model) as run:
        tokens = model.generate(prompt, max_new_tokens=3, do_sample=False)
    assert torch.equal(tokens, expected)
    calls = {module.path: module.calls for module in run.graph.modules}
    assert calls["lm_head"] == 3
    assert run.graph.feeders("model.embed_tokens") == ["lm_head"]


def test_a_generate_loop_that_watches_for_its_end_needs_weights():
    with pytest.raises(TraceError, match="without weights"):
        options = {"max_new_tokens": 3, "eos_token_id": 2}
        catalog.trace(llama().to("meta"), torch.tensor([[3, 4]]), options, method="generate")


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_lora(device):
    config = peft.LoraConfig(r=2, target_modules=["q_proj"], task_type="CAUSAL_LM")
    model = peft.get_peft_model(llama(), config).to(device)
    graph = catalog.trace(model, (), {"input_ids": torch.tensor([[3, 4, 5]])})
    block = "base_model.model.model.layers.1"
    query = f"{block}.self_attn.q_proj"
    assert graph.feeders(f"{query}.lora_B.default") == [f"{query}.lora_A.default"]
    assert graph.feeders(f"{query}.base_layer") == [f"{block}.input_layernorm"]
    assert {f"{query}.base_layer", f"{query}.lora_B.default"} < set(
        graph.feeders(f"{block}.self_attn.o_proj")
    )
    assert graph.modules[0].trainable_params == 2 * 2 * 16 * 2
    assert graph.document.backward.unreached == []
    assert graph.blind_spots == []


RANK = """
import json, sys
from datetime import timedelta
import torch, catalog
from torch import distributed, nn

rank = int(sys.argv[1])
distributed.init_process_group(
    "gloo", init_method=sys.argv[2], rank=rank, world_size=2, timeout=timedelta(seconds=180)
)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
x = torch.randn(3, 4)
edges = []
for step in range(2):
    if rank == 0:
        edges.append(sorted(catalog.trace(model, x).edges()))
    model(x).square().sum().backward()
print(json.dumps({"edges": edges, "grad": model.module[1].weight.grad.tolist()}))
distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_one_rank_of_two_traces_and_training_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    meeting = (tmp_path / "meeting").as_uri()
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, str(rank), meeting], stdout=subprocess.PIPE)
        for rank in range(2)
    ]
    try:
        first, second = (json.loads(rank.communicate(timeout=240)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first["edges"] == [[["0", "1"]]] * 2
    assert first["grad"] == second["grad"]
