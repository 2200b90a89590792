"""A PEFT adapter on its transformers base model, both built from their configs."""

from pathlib import Path
from typing import Any

from catalog.errors import unknown
from catalog.sources import hub, transformers_models
from catalog.sources.example import Example

# The head that each task puts on the base model, as a table of transformers' auto classes.
_HEADS = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "SEQ_2_SEQ_LM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING_MAPPING",
    "FEATURE_EXTRACTION": "MODEL_MAPPING",
}
_OVERRIDES: dict[str, Any] = {
    # Saved adapters are marked frozen. The graph should show which weights were trained.
    "inference_mode": False,
    # These would import a module, fetch a tokenizer or factorize the base model's weights.
    "megatron_config": None,
    "prompt_tuning_init": "RANDOM",
    "init_lora_weights": True,
    "loftq_config": {},
}


def load(
    peft: Any,
    base_folder: Path,
    folder: Path,
    fields: dict[str, Any],
    arguments: dict[str, Any],
    pretrained: bool,
) -> Example:
    """Arguments change the adapter's config where it has that field, and else the base's."""
    own = {name: value for name, value in arguments.items() if name in fields}
    fields = fields | own | {name: _OVERRIDES[name] for name in _OVERRIDES if name in fields}
    methods = [method.value for method in peft.PEFT_TYPE_TO_CONFIG_MAPPING]
    if fields.get("peft_type") not in methods:
        raise unknown("PEFT method", str(fields.get("peft_type")), methods, "Upgrade peft.")
    if pretrained:
        hub.require_safetensors(base_folder)
    base_fields = hub.read_config(base_folder / hub.CONFIG)
    if class_name := (fields.get("auto_mapping") or {}).get("base_model_class"):
        base_fields["architectures"] = [class_name]
    base = transformers_models.load(
        base_folder,
        base_fields,
        {name: value for name, value in arguments.items() if name not in own},
        pretrained,
        head=_HEADS.get(str(fields.get("task_type"))),
    )
    config = peft.PeftConfig.from_peft_type(**fields)
    if pretrained:
        model = peft.PeftModel.from_pretrained(
            base.model, str(folder), config=config, is_trainable=not config.is_prompt_learning
        )
    else:
        config.base_model_name_or_path = None  # Or peft warns of the change.
        model = peft.get_peft_model(base.model, config)
    return Example(model, base.inputs)
