"""Each way in which a vision-language family takes an image gets one that reaches the output."""

import pytest
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from catalog.sources.build import trace_source
from catalog.sources.request import TraceRequest

SIZES = {
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 8,
}
TEXT = {"vocab_size": 200, "num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0, **SIZES}
VISION = {"image_size": 16, "patch_size": 4, **SIZES}
ROPE = {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 1, 1]}}
GRID = {"depth": 1, "num_heads": 2, "embed_dim": 16, "out_hidden_size": 16}
TOKEN = {"image_token_id": 150}
MARKED = {"vision_start_token_id": 151, **TOKEN}

# The settings of the whole, of the text model and of the tower.
FAMILIES = {
    "llava_next": ({"image_grid_pinpoints": [[16, 32]], **TOKEN}, {}, {}),
    "gemma3": ({"mm_tokens_per_image": 4, **TOKEN}, {}, {}),
    "gemma4": (TOKEN, {"vocab_size_per_layer_input": 200}, {"num_key_value_heads": 2}),
    "idefics3": (TOKEN, {}, {}),
    "lfm2_vl": (TOKEN, {}, {}),
    "mistral3": (TOKEN, {}, {"head_dim": 8}),
    "qwen2_vl": (MARKED, ROPE, GRID),
    "qwen2_5_vl": (MARKED, ROPE, GRID),
    "qwen3_vl": (MARKED, ROPE, GRID | {"deepstack_visual_indexes": [0]}),
    "glm4v": (TOKEN, ROPE, GRID),
    "blip-2": ({"qformer_config": SIZES, "num_query_tokens": 2, "image_token_index": 150}, {}, {}),
    "llama4": (
        TOKEN,
        {"num_local_experts": 2, "intermediate_size_mlp": 8},
        {
            "intermediate_size": 64,
            "projector_input_dim": 8,
            "projector_output_dim": 8,
            "vision_output_dim": 8,
        },
    ),
    "mllama": (
        TOKEN,
        {"cross_attention_layers": [1], "rope_scaling": {"rope_type": "default"}},
        {"num_global_layers": 1, "intermediate_layers_indices": [0], "vision_output_dim": 32},
    ),
}
QUICK = ("llava_next", "qwen2_vl")
CASES = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in FAMILIES]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("family", CASES)
def test_the_image_reaches_the_output(tmp_path, family, device):
    whole, text, vision = FAMILIES[family]
    transformers.AutoConfig.for_model(
        family,
        text_config=TEXT | text,
        vision_config=VISION | vision,
        architectures=[MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES[family]],
        **whole,
    ).save_pretrained(tmp_path)
    graph, _ = trace_source(TraceRequest(source=f"hf:{tmp_path}"), device)
    head = next(module.path for module in graph.modules if module.path.endswith("lm_head"))
    assert "pixel_values" in [tensor["label"] for tensor in graph.ask("upstream", head)["inputs"]]
