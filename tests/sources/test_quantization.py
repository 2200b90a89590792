"""Quantized `hf:` sources and the options of one, against the libraries that they stand for."""

import copy
import json

import peft
import pytest
import safetensors.torch
import torch
import transformers
from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig
from torchao.quantization import Int8WeightOnlyConfig, quantize_

import catalog
from catalog.errors import InvalidInput
from catalog.sources.build import prepared, profile_source, trace_source
from catalog.sources.request import TraceRequest

SIZES = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 64}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2}
IDS = torch.arange(3, 19)[None]
Q = "model.layers.0.self_attn.q_proj.weight"
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense")
    config = transformers.LlamaConfig(num_hidden_layers=1, **SIZES)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    return folder


def request(folder, **fields):
    return TraceRequest(source=f"hf:{folder}", **fields)


def loaded(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def parameters(graph):
    return {t.name: (t.shape, t.dtype) for t in graph.tensors if t.role == "parameter"}


def stored_bytes(tensors):
    def parts(tensor):
        names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else []
        return [getattr(tensor, name) for name in names] or [tensor]

    return sum(part.nbytes for tensor in tensors for part in parts(tensor))


def built_bytes(asked, device="meta"):
    with prepared(asked, device) as (model, _):
        return stored_bytes(model.parameters())


@pytest.mark.parametrize(
    "options",
    [
        {"load_in_8bit": True},
        {"load_in_4bit": True},
        {"load_in_4bit": True, "bnb_4bit_use_double_quant": True, "bnb_4bit_quant_type": "nf4"},
    ],
)
def test_bitsandbytes_from_its_config_and_from_its_weights(dense, tmp_path, options):
    real = loaded(dense, quantization_config=transformers.BitsAndBytesConfig(**options))
    real.save_pretrained(tmp_path)
    pretrained, built = (trace_source(request(tmp_path, pretrained=p)).graph for p in (True, False))
    assert parameters(built) == parameters(pretrained)
    assert list(parameters(built)) == [name for name, _ in real.named_parameters()]
    assert parameters(built)[Q] == ([128, 128], "int8" if "load_in_8bit" in options else "uint4")
    counts = {graph.modules[0].params for graph in (pretrained, built)}
    assert counts == {real.num_parameters()} == {loaded(dense).num_parameters()}
    saved = safetensors.torch.load_file(tmp_path / "model.safetensors")
    in_file = stored_bytes(tensor for name, tensor in saved.items() if "quant_" not in name)
    assert built_bytes(request(tmp_path)) == pytest.approx(in_file, rel=0.002)


def test_torchao_from_its_config_its_weights_and_the_option(dense, tmp_path):
    config = Int8WeightOnlyConfig(set_inductor_config=False)
    real = loaded(dense, quantization_config=transformers.TorchAoConfig(config))
    real.save_pretrained(tmp_path)
    expected = parameters(catalog.trace(real, IDS))
    assert expected[Q][1] == "int8"
    for asked, device in [
        (request(tmp_path), "meta"),
        (request(tmp_path, pretrained=True), "cpu"),
        (request(dense, quantize="int8"), "meta"),
    ]:
        assert parameters(trace_source(asked, device).graph) == expected
        assert built_bytes(asked, device) == stored_bytes(real.parameters())
    with prepared(request(dense, quantize="int8", pretrained=True)) as (model, _):
        torch.testing.assert_close(model(IDS).logits, real(IDS).logits)


def test_int4_takes_the_bytes_of_torchaos(dense):
    real = loaded(dense)
    quantize_(real.model, PrototypeInt4WeightOnlyConfig(set_inductor_config=False))
    assert built_bytes(request(dense, quantize="int4")) == stored_bytes(real.parameters())


def test_fp8_takes_the_layers_and_bytes_of_transformers_own(tmp_path):
    fields = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    config = transformers.MixtralConfig(num_hidden_layers=1, num_local_experts=2, **SIZES)
    real = transformers.MixtralForCausalLM(copy.deepcopy(config))
    quantizer = transformers.quantizers.AutoHfQuantizer.from_config(fields, pre_quantized=True)
    quantizer.preprocess_model(real)
    config.update({"architectures": ["MixtralForCausalLM"], "quantization_config": fields})
    config.save_pretrained(tmp_path)
    got = parameters(trace_source(request(tmp_path)).graph)
    assert got == {
        name: (list(weight.shape), str(weight.dtype).removeprefix("torch."))
        for name, weight in real.named_parameters()
        if "scale" not in name
    }
    assert built_bytes(request(tmp_path)) == stored_bytes(real.parameters())


W4A16 = {"targets": ["Linear"], "weights": {"num_bits": 4, "type": "int", "group_size": 64}}
COMPRESSED = {"quant_method": "compressed-tensors", "config_groups": {"a": W4A16}}


@pytest.mark.parametrize(
    ("fields", "dtype", "size"),
    [
        # qweight, then qzeros, scales and g_idx, as GPTQModel shapes them for 128 x 128.
        (GPTQ, "uint4", 16 * 128 * 4 + 2 * 16 * 4 + 2 * 128 * 2 + 128 * 4),
        (GPTQ | {"bits": 3, "group_size": -1}, "uint3", 12 * 128 * 4 + 12 * 4 + 128 * 2 + 128 * 4),
        (GPTQ | {"quant_method": "awq"}, "uint4", 128 * 16 * 4 + 2 * 16 * 4 + 2 * 128 * 2),
        (COMPRESSED | {"ignore": ["re:.*head"]}, "int4", 128 * 16 * 4 + 128 * 2 * 2),
    ],
)
def test_a_format_that_needs_its_own_kernels(dense, fields, dtype, size):
    asked = request(dense, arguments={"quantization_config": fields})
    graph, plain = trace_source(asked).graph, trace_source(request(dense)).graph
    assert parameters(graph)[Q] == ([128, 128], dtype)
    assert parameters(graph)["lm_head.weight"] == ([64, 128], "bfloat16")
    assert graph.edges() == plain.edges() and not graph.blind_spots
    root, plain_root = graph.modules[0], plain.modules[0]
    assert (root.params, root.flops) == (plain_root.params, plain_root.flops)
    assert parameters(trace_source(asked, "meta").graph) == parameters(graph)
    with prepared(asked) as (model, _):
        assert stored_bytes([model.get_parameter(Q)]) == size
        assert model(IDS).logits.isfinite().all()
    with pytest.raises(InvalidInput, match="only on their library's own kernels"):
        trace_source(asked.model_copy(update={"pretrained": True}))


def test_mxfp4_is_for_the_experts(tmp_path):
    config = transformers.GptOssConfig(num_hidden_layers=1, num_local_experts=4, **SIZES)
    config.update({"quantization_config": {"quant_method": "mxfp4"}})
    config.save_pretrained(tmp_path)
    got = parameters(trace_source(request(tmp_path), "meta").graph)
    packed = [name.rpartition(".")[2] for name in got if got[name][1] == "float4_e2m1fn"]
    assert packed == ["gate_up_proj", "down_proj"]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_profile_counts_the_packed_bytes(dense, device, monkeypatch):
    monkeypatch.setenv("CATALOG_PROFILE_LENGTH", "32")
    monkeypatch.setenv("CATALOG_PROFILE_BATCH", "4")
    monkeypatch.setenv("CATALOG_PROFILE_RUNS", "3")
    asked = request(dense, arguments={"quantization_config": GPTQ}, profile=True)
    weights = profile_source(asked, device)[0].memory(train=False)["peak"]["parts"]["weights"]
    assert weights == pytest.approx(built_bytes(asked), rel=0.05)


def test_an_unknown_method_is_refused_and_can_be_dropped(dense, tmp_path):
    fields = json.loads((dense / "config.json").read_text())
    fields["quantization_config"] = {"quant_method": "aqlm"}
    (tmp_path / "config.json").write_text(json.dumps(fields))
    with pytest.raises(InvalidInput, match=r"'aqlm'.*quantization_config=null"):
        trace_source(request(tmp_path))
    graph, _ = trace_source(request(tmp_path, arguments={"quantization_config": None}), "meta")
    assert parameters(graph)[Q][1] == "bfloat16"


def saved_for_backward(model):
    """The bytes of the activations that a training pass keeps."""
    kept = {}

    def keep(tensor):
        if type(tensor) is torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = model(IDS, labels=IDS, use_cache=False).loss
    loss.backward()
    assert all(p.grad is not None for p in model.parameters() if p.requires_grad)
    return sum(kept.values())


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable`")
@pytest.mark.parametrize("checkpointing", [False, True])
def test_lora_checkpointing_and_dtype_are_the_libraries_own(dense, checkpointing):
    real = loaded(dense, dtype="float16")
    if checkpointing:
        real.gradient_checkpointing_enable()
    config = peft.LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM")
    real = peft.get_peft_model(real, config).train()
    asked = request(dense, lora=4, dtype="float16", checkpointing=checkpointing, mode="train")
    expected = catalog.trace(real, (), {"input_ids": IDS, "use_cache": False})
    for device in ("cpu", "meta"):
        graph, _ = trace_source(asked, device)
        assert graph.modules[0].trainable_params == real.get_nb_trainable_parameters()[0]
        assert parameters(graph) == parameters(expected) and graph.edges() == expected.edges()
    with prepared(asked) as (model, _):
        assert saved_for_backward(model) == saved_for_backward(real)


def test_lora_trains_over_four_bits_and_keeps_no_dense_copy(dense):
    with prepared(request(dense, lora=4, mode="train")) as (model, _):
        with_dense_weights = saved_for_backward(model)
    with prepared(request(dense, lora=4, quantize="int4", mode="train")) as (model, _):
        assert saved_for_backward(model) <= with_dense_weights - 128 * 128 * 2


def test_the_options_are_for_hf_sources():
    with pytest.raises(InvalidInput, match="`lora` is for hf: sources"):
        TraceRequest.checked(source="torchvision:resnet18", lora=4)


@pytest.mark.parametrize("quantize", ["int8", "int4"])
def test_the_checks_run_on_quantized_weights(dense, quantize):
    graph, _ = trace_source(request(dense, quantize=quantize, lora=2, check=True))
    assert graph.invariants == {"batch": True, "causal": True, "padding": True}
