"""The three zoos at a size that runs in a second or two: one model of each family."""

import re
from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import nn
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

MAX_PARAMETERS = 32_000_000
SIZE_WORDS = ("atto", "femto", "pico", "nano", "tiny", "small", "18", "26", "50", "b0", "base")
TORCHVISION = """
    convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3 maxvit_t
    mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf resnet18 resnet50
    resnext50_32x4d shufflenet_v2_x0_5 shufflenet_v2_x1_0 squeezenet1_1 swin_t swin_v2_t
"""
# Each size, with the names that configs have for it.
TOY_SIZES = {
    2: "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers "
    "num_key_value_heads num_experts_per_tok moe_topk",
    4: "num_attention_heads n_head n_heads num_heads decoder_attention_heads attention_heads "
    "encoder_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts",
    1: "n_group topk_group first_k_dense_replace",
    8: "rotary_dim chunk_size mamba_chunk_size mamba_d_state state_size ssm_state_size",
    16: "head_dim",
    64: "hidden_size n_embd d_model emb_dim embedding_size word_embed_proj_dim",
    48: "intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim d_inner dff ffn_hidden_size "
    "moe_intermediate_size shared_expert_intermediate_size",
    99: "vocab_size",
}

# Makes a model's input, given the batch and the length.
Example = Callable[[int, int], torch.Tensor]


def names() -> list[str]:
    families = (timm.list_models(module=family) for family in timm.list_modules())
    return [
        *(f"torchvision:{name}" for name in TORCHVISION.split()),
        *(f"timm:{min(family, key=size_rank)}" for family in families if family),
        *(f"transformers:{name}" for name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
    ]


def size_rank(name: str) -> int:
    return next((rank for rank, word in enumerate(SIZE_WORDS) if word in name), len(SIZE_WORDS))


def build(source: str) -> tuple[nn.Module, Example] | None:
    """Return a model in eval mode whose weights are not set, or None if it is not small."""
    zoo, _, name = source.partition(":")
    make, example = {"torchvision": _torchvision, "timm": _timm, "transformers": _language}[zoo](
        name
    )
    with torch.device("meta"):
        try:
            if sum(p.numel() for p in make().parameters()) > MAX_PARAMETERS:
                return None
        except (RuntimeError, NotImplementedError):
            pass  # Its constructor reads a tensor's values.
    return make().eval(), example


def _images(side: int) -> Example:
    return lambda batch, length: torch.randn(batch, 3, side, side)


def _torchvision(name: str) -> tuple[Callable[[], nn.Module], Example]:
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    side = {"maxvit_t": 224, "inception_v3": 96}.get(name, 64)
    return lambda: torchvision.models.get_model(name, **options), _images(side)


def _timm(name: str) -> tuple[Callable[[], nn.Module], Example]:
    config = timm.get_pretrained_cfg(name)
    side = 96
    if config and (config.fixed_input_size or config.min_input_size):
        side = (config.min_input_size or config.input_size)[-1]
    return lambda: timm.create_model(name, num_classes=10), _images(side)


def _language(name: str) -> tuple[Callable[[], nn.Module], Example]:
    defaults = transformers.AutoConfig.for_model(name).to_dict()
    sizes: dict[str, Any] = {
        key: size for size, keys in TOY_SIZES.items() for key in keys.split() if key in defaults
    }
    sizes |= {key: 1 for key in defaults if re.fullmatch(r"\w+_token_id", key) and defaults[key]}
    if "kv_lora_rank" in defaults:
        sizes |= {"num_key_value_heads": 4, "kv_lora_rank": 12, "q_lora_rank": 20}
        sizes.pop("head_dim", None)
    config = transformers.AutoConfig.for_model(name, **sizes, is_decoder=True)
    return (
        lambda: transformers.AutoModelForCausalLM.from_config(config),
        lambda batch, length: torch.randint(3, 90, (batch, length)),
    )
