"""An `hf:` source is measured as it is used. Each option is compared with the real thing."""

import json

import pytest

from benchmarks.profiles import peak_in_use, request_for, stored_bytes, write_config
from catalog import cli
from catalog.sources.build import prepared, profile_source
from catalog.sources.planning import Plan, plan_memory
from catalog.sources.request import TraceRequest
from tests.versions import fails_before


def plan(request, batch, length, *, train=False, device="meta", fits=None, gpus=None):
    asked = Plan(request, device, batch, length, train, "adamw", gpus, fits)
    return plan_memory(asked, lambda _: None)


@pytest.mark.slow
def test_a_stored_profile_holds_past_the_window_with_its_cache_and_its_loss():
    with request_for("mistral", {"num_hidden_layers": 1}) as request:
        profile, _ = profile_source(request, "meta")
        with prepared(request) as (model, _):
            for batch, length, train in [(1, 200, False), (2, 1500, False), (3, 300, True)]:
                real = peak_in_use(model, batch, length, train=train, foreach=True)
                assert profile.peak_bytes(batch, length, train) == pytest.approx(real, rel=0.05)
    rungs = profile.memory()["measured_sizes"]
    assert max(size["batch"] for size in rungs) == 4096
    assert max(size["length"] for size in rungs) == 131072


MAMBA = pytest.param("mamba2", marks=fails_before("transformers", "5.20", "it wants a hub kernel"))


@pytest.mark.parametrize("name", ["llama", "deepseek_v3", MAMBA, "mixtral"])
def test_inference_is_a_prefill_that_keeps_its_cache(name):
    with request_for(name, {}) as request, prepared(request) as (model, _):
        answer = plan(request, 3, 200, device="cpu")
        real = peak_in_use(model, 3, 200, train=False)
    assert answer["peak_bytes"] == pytest.approx(real, rel=0.05)
    cache = answer["timeline"][-1]["parts"]["kv_cache"]
    per_token = {"llama": 2 * 2 * 16, "mixtral": 2 * 2 * 16}.get(name)
    assert cache == 2 * 3 * 200 * per_token * 4 if per_token else cache > 0


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(
            {"dtype": "bfloat16"},
            marks=fails_before(
                "torch", "2.7", "the CPU does not fuse grouped heads, as a GPU does"
            ),
        ),
        {"checkpointing": True},
        {"lora": 8, "checkpointing": True},
        pytest.param(
            {"lora": 8, "quantize": "int8"},
            marks=fails_before("torch", "2.11", "torchao needs that"),
        ),
    ],
)
def test_each_option_of_a_training_step(options):
    with request_for("llama", {}, **options) as request, prepared(request) as (model, _):
        answer = plan(request, 3, 150, train=True)
        real = peak_in_use(model, 3, 150, train=True, foreach=True)
        weights = stored_bytes([*model.parameters(), *model.buffers()])
    assert answer["peak_bytes"] == pytest.approx(real, rel=0.05)
    assert answer["peak"]["parts"]["weights"] == weights


def test_an_encoder_decoder_trains_on_targets_of_the_length(tmp_path):
    sizes = {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 1, "num_heads": 4}
    config = {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"], **sizes}
    config |= {"vocab_size": 1000, "decoder_start_token_id": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    request = TraceRequest(source=f"hf:{tmp_path}")
    with prepared(request) as (model, _):
        real = peak_in_use(model, 3, 150, train=True)
    answer = plan(request, 3, 150, train=True, device="cpu")
    assert answer["peak_bytes"] == pytest.approx(real, rel=0.05)


ADAPTED = """
import peft, torch, transformers

def build():
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 32}
    model = transformers.LlamaModel(transformers.LlamaConfig(intermediate_size=8, **sizes))
    model.add_adapter(peft.LoraConfig(r=2, target_modules=["q_proj"]))
    return model, torch.ones(1, 4, dtype=torch.long)
"""


def test_a_factorys_model_that_holds_its_own_adapter(tmp_path):
    (tmp_path / "adapted.py").write_text(ADAPTED)
    answer = plan(TraceRequest(source=f"{tmp_path}/adapted.py:build"), 2, 8, train=True)
    assert answer["timeline"][-1]["parts"]["gradients"] == 2 * 2 * 16 * 4


def test_weights_are_as_large_as_their_quantization_config_says():
    wide = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 64, "dtype": "float16"}
    gptq = {"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128}}
    with request_for("llama", wide) as request, prepared(request) as (model, _):
        matrices = sum(p.numel() for p in model.model.layers.parameters() if p.dim() == 2)
        real = stored_bytes(model.parameters()) - matrices * (2 - 0.5 - 2.5 / 128)
    with request_for("llama", wide | gptq) as request:
        assert plan(request, 1, 16)["peak"]["parts"]["weights"] == pytest.approx(real, rel=0.03)


def test_the_cache_limits_the_batch_and_a_reserve_is_left():
    # Llama-2-7B's cache, 2 GiB for each sample, in a quarter of its layers.
    shape = {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 32}
    shape |= {"head_dim": 512, "num_hidden_layers": 8, "dtype": "float16"}
    with request_for("llama", shape) as request:
        answer = plan(request, None, 4096, fits="80GB")
        largest = plan(request, answer["fit"]["max_batch"], 4096, fits="80GB")
        assert not plan(request, largest["batch"] + 1, 4096, fits="80GB")["fit"]["fits"]
    assert answer["timeline"][-1]["parts"]["kv_cache"] == 2**31 and answer["reserve_bytes"] > 2**30
    assert largest["fit"]["fits"] and 20 < largest["batch"] < 35


@pytest.mark.slow
def test_the_command_says_which_options_would_make_it_fit(tmp_path, capfd):
    def run(*options):
        command = ["memory", source, "--train", "--length", "8192", "--batch", "16", *options]
        return cli.run([*command, "--fits", "12GB"]), capfd.readouterr().out

    source = write_config(tmp_path, "llama", hidden_size=512, num_hidden_layers=12)
    status, text = run()
    assert status == 1 and "It would fit with --checkpointing, at" in text
    assert "from labels" in text and "reserve" in text
    status, text = run("--checkpointing", "--json")
    assert status == 0 and json.loads(text)["fit"]["max_batch"] >= 16


@pytest.mark.slow
def test_options_that_fit_together_are_offered_beside_more_gpus(tmp_path, capfd):
    sizes = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 12}
    source = write_config(tmp_path, "llama", dtype="bfloat16", **sizes)
    assert cli.run(["memory", source, "--train", "--length", "2048", "--fits", "7.5GB"]) == 1
    text = capfd.readouterr().out
    assert "with --gpus" in text and "with --checkpointing --lora 16, at" in text


def test_a_limit_with_no_unit_is_refused(capfd):
    assert cli.run(["memory", "torchvision:resnet18", "--fits", "24"]) == 2
    assert "24GB or 24GiB" in capfd.readouterr().err
