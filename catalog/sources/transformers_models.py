"""A model of transformers' own code, built from its config."""

from functools import partial
from pathlib import Path
from typing import Any

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.sources import hub
from catalog.sources.example import Example
from catalog.sources.extras import import_extra
from catalog.sources.transformers_inputs import example_inputs

_KERNEL_CHOICES = ("attn_implementation", "experts_implementation")


def load(
    folder: Path,
    fields: dict[str, Any],
    arguments: dict[str, Any],
    pretrained: bool,
    head: str | None = None,
) -> Example:
    """`head` names a table of auto classes, which overrules the config's own class."""
    transformers = import_extra("transformers", "hf")
    config_class = _config_class(transformers, fields)
    if arguments:
        known = config_class.from_dict(_offline(fields)).to_dict()
        fields = _changed(fields, arguments, known, config_class.attribute_map)
    fields = _offline(fields)
    kernels = {name: fields.pop(name) for name in _KERNEL_CHOICES if name in fields}
    config = config_class.from_dict(fields)
    heads = getattr(transformers, head) if head else {}
    model_class = (
        heads[type(config)] if type(config) in heads else _model_class(transformers, config)
    )
    if model_class.config_class is config.sub_configs.get("text_config", False):
        config = config.get_text_config()
    if pretrained:
        model = model_class.from_pretrained(folder, config=config, use_safetensors=True, **kernels)
    else:
        model = model_class._from_config(config, **kernels)
    return Example(model, partial(example_inputs, model))


def _config_class(transformers: Any, fields: dict[str, Any]) -> Any:
    model_type = fields.get("model_type")
    if model_type is None and "pretrained_cfg" in fields:
        raise InvalidInput(f"This is a timm model. Use timm:{fields.get('architecture', 'NAME')}.")
    if isinstance(model_type, str) and model_type in transformers.CONFIG_MAPPING:
        return transformers.CONFIG_MAPPING[model_type]
    if "auto_map" in fields:
        raise _needs_hub_code(f"The model type {model_type!r}")
    hint = f"Check model_type in {hub.CONFIG}, or upgrade transformers {transformers.__version__}."
    raise unknown("model type", str(model_type), transformers.CONFIG_MAPPING.keys(), hint)


def _model_class(transformers: Any, config: Any) -> Any:
    for name in config.architectures or ():
        found = getattr(transformers, str(name), None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    if config.architectures and getattr(config, "auto_map", None):
        raise _needs_hub_code(config.architectures[0])
    # Old configs name classes that have since been renamed, or none.
    from transformers.models.auto import modeling_auto

    wanted = str((config.architectures or [""])[0])
    if wanted.endswith("WithLMHeadModel") and config.is_encoder_decoder:
        return modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(config)]
    if wanted or type(config) not in modeling_auto.MODEL_MAPPING:
        hint = 'Name the class with the argument architectures, as in ["BertForMaskedLM"].'
        raise unknown("model class in transformers", wanted, dir(transformers), hint)
    base = modeling_auto.MODEL_MAPPING[type(config)]
    return base[0] if isinstance(base, tuple | list) else base


def _needs_hub_code(what: str) -> TraceError:
    return TraceError(
        f"{what} needs code from the hub, which never runs here. If you trust it, build the model "
        "in a factory with trust_remote_code=True, and use `catalog publish`."
    )


def _changed(
    fields: dict[str, Any], changes: dict[str, Any], known: dict[str, Any], aliases: dict[str, str]
) -> dict[str, Any]:
    """Apply the user's arguments to the saved fields, so that derived ones follow them."""
    fields = dict(fields)
    allowed = [*known, *aliases, *_KERNEL_CHOICES, "num_labels", "dtype"]
    for name, value in changes.items():
        if name not in allowed:
            raise InvalidInput(str(unknown("config field", name, allowed)))
        name = aliases.get(name, name)
        old = known.get(name)
        if isinstance(value, dict) and isinstance(old, dict) and "model_type" in old:
            value = _changed(fields.get(name) or old, value, old, {})
        elif name == "num_labels":
            fields.pop("id2label", None)
            fields.pop("label2id", None)
        elif name == "dtype":
            fields.pop("torch_dtype", None)
        elif name == aliases.get("num_hidden_layers", "num_hidden_layers") and type(value) is int:
            for key, kinds in fields.items():
                if key.endswith("layer_types") and key not in changes and kinds:
                    fields[key] = [kinds[layer % len(kinds)] for layer in range(value)]
        fields[name] = value
    return fields


def _offline(fields: dict[str, Any]) -> dict[str, Any]:
    """Copy a config without what would make transformers fetch weights or kernels."""
    result = {}
    for name, value in fields.items():
        if "_implementation" in name and "/" in str(value):
            raise _needs_hub_code(f"The kernel {value!r}")
        result[name] = _offline(value) if isinstance(value, dict) else value
    if "use_pretrained_backbone" in result:
        result["use_pretrained_backbone"] = False
    return result
