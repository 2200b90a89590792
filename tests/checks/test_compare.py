"""`catalog.compare` names the first layer that differs, and no rounding."""

import copy

import pytest
import torch
import torchvision
from torch import nn

import catalog
from catalog.errors import InvalidInput
from tests.checks.models import linear, tokens, toy, two_layers


def resnet():
    return torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], 10)


def test_a_ported_norm():
    model, x = resnet(), torch.rand(1, 3, 32, 32)
    ported = copy.deepcopy(model)
    assert catalog.compare(model, ported, x) is None
    ported.layer3[0].bn2.eps = 1e-3
    found = catalog.compare(model, ported, x)
    assert found["layer"] == "layer3.0.bn2"
    assert found["gap"] == pytest.approx(1 - (1.00001 / 1.001) ** 0.5, rel=0.05)
    assert model.training


def test_one_wrong_value_in_a_large_result():
    model = nn.Sequential(linear(4, 5000), nn.Tanh())
    other = copy.deepcopy(model)
    other[0].bias.data[1234] += 1
    found = catalog.compare(model, other, torch.rand(2, 4))
    assert found["layer"] == "0" and "weights differ" in found["message"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_rounding_is_no_difference_and_hides_none(dtype):
    for model, x in ((resnet(), torch.rand(1, 3, 32, 32)), (toy("LlamaForCausalLM"), tokens())):
        assert catalog.compare(model, copy.deepcopy(model).to(dtype), x) is None
    other = copy.deepcopy(model).to(dtype)
    other.model.layers[1].mlp.act_fn = nn.ReLU()
    assert catalog.compare(model, other, x)["layer"] == "model.layers.1.mlp.act_fn"


def test_eager_against_fused_attention():
    fused, ids = toy("LlamaForCausalLM"), tokens()
    eager = copy.deepcopy(fused)
    eager.set_attn_implementation("eager")
    assert catalog.compare(eager, fused, ids) is None
    fused.model.layers[1].self_attn.scaling = 1.0
    found = catalog.compare(eager, fused, ids)
    assert found["layer"] == "model.layers.1.self_attn.o_proj"
    assert "ops just before it" in found["message"]


def test_a_base_against_its_lora():
    import peft

    base, ids = toy("LlamaForCausalLM"), tokens()
    tuned = peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(target_modules=["v_proj"]))
    assert catalog.compare(base, tuned, ids) is None
    nn.init.normal_(
        tuned.base_model.model.model.layers[1].self_attn.v_proj.lora_B["default"].weight
    )
    found = catalog.compare(base, tuned, ids)
    assert found["layer"] == "model.layers.1.self_attn.v_proj"
    assert found["other_layer"] == f"base_model.model.{found['layer']}"


def test_ops_after_the_last_layer_shapes_and_nan():
    model, x = two_layers(lambda m, x: m.b(m.a(x))), torch.rand(2, 4)
    for forward, words in (
        (lambda m, x: m.b(m.a(x)) * 2, "by 0.5"),
        (lambda m, x: m.b(m.a(x))[:, :2], "2×4 against 2×2"),
        (lambda m, x: m.b(m.a(x)) * torch.nan, "NaN"),
    ):
        other = two_layers(forward)
        other.load_state_dict(model.state_dict())
        found = catalog.compare(model, other, x)
        assert found["layer"] == "" and words in found["message"]


def test_models_without_weights_are_refused():
    with pytest.raises(InvalidInput, match="without weights"):
        catalog.compare(linear(), linear().to("meta"), torch.rand(2, 4))
