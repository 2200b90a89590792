"""A model of transformers' own code, built from its config."""

import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.sources import hub, quantization
from catalog.sources.example import Example
from catalog.sources.extras import import_extra
from catalog.sources.request import TraceRequest
from catalog.sources.transformers_inputs import example_inputs

_KERNEL_CHOICES = ("attn_implementation", "experts_implementation")
# Quantized checkpoints that transformers loads and runs on any device, with these packages.
_LOADED_WITH = {"bitsandbytes": ("accelerate", "bitsandbytes"), "torchao": ("torchao",)}


def load(
    folder: Path,
    fields: dict[str, Any],
    request: TraceRequest,
    classes: Mapping[type, Any] | None = None,
) -> Example:
    """`classes` maps a config's class to the model's, and overrules the one that it names."""
    transformers = import_extra("transformers", "hf")
    config_class = _config_class(transformers, fields)
    changes = request.arguments | ({"dtype": request.dtype} if request.dtype else {})
    if changes:
        known = config_class.from_dict(_offline(fields)).to_dict()
        fields = _changed(fields, changes, known, config_class.attribute_map)
    saved = _saved_quantization(fields)
    fields = _offline(fields)
    options = {name: fields.pop(name) for name in _KERNEL_CHOICES if name in fields}
    if request.dtype:
        options["dtype"] = request.dtype  # Or the parts of a composite config keep their own.
    config = config_class.from_dict(fields)
    if classes is not None and type(config) in classes:
        model_class = classes[type(config)]
    else:
        model_class = _model_class(transformers, config)
    if model_class.config_class is config.sub_configs.get("text_config", False):
        config = config.get_text_config()
    if request.pretrained:
        _check_loadable(saved, request)
        if "num_labels" in changes:
            options["ignore_mismatched_sizes"] = True
        model = model_class.from_pretrained(folder, config=config, use_safetensors=True, **options)
    else:
        model = model_class._from_config(config, **options)
    if request.checkpointing:
        renamed = getattr(model, "activation_checkpointing_enable", None)
        (renamed or model.gradient_checkpointing_enable)({"use_reentrant": False})
    inputs = partial(example_inputs, model)
    wanted = quantization.OPTIONS[request.quantize] if request.quantize else saved
    if not wanted or (saved and request.pretrained):
        return Example(model, inputs)
    keep_values = request.pretrained or bool(request.weights)
    quantize = quantization.quantizer(model, wanted, keep_values=keep_values)
    model.config.quantization_config = wanted
    return Example(model, inputs, quantize=quantize)


def _saved_quantization(fields: dict[str, Any]) -> dict[str, Any] | None:
    text = fields.get("text_config") or {}
    saved = fields.get("quantization_config", text.get("quantization_config"))
    if saved and not isinstance(saved, dict):
        raise InvalidInput(f"quantization_config must be a JSON object, and is {saved!r:.80}.")
    return None if not saved or saved.get("dequantize") else saved


def _check_loadable(saved: dict[str, Any] | None, request: TraceRequest) -> None:
    if saved is None:
        return
    if request.quantize:
        raise InvalidInput("These weights are quantized already. Leave out --quantize.")
    if (method := quantization.method_of(saved)) not in _LOADED_WITH:
        raise quantization.needs_kernels(saved)
    for package in _LOADED_WITH[method]:
        import_extra(package, "quantized")


def _config_class(transformers: Any, fields: dict[str, Any]) -> Any:
    model_type = fields.get("model_type")
    if isinstance(model_type, str) and model_type in transformers.CONFIG_MAPPING:
        return transformers.CONFIG_MAPPING[model_type]
    if "auto_map" in fields:
        raise needs_hub_code(f"The model type {model_type!r}")
    hint = f"Check model_type in {hub.CONFIG}, or upgrade transformers {transformers.__version__}."
    raise unknown("model type", str(model_type), transformers.CONFIG_MAPPING.keys(), hint)


def _model_class(transformers: Any, config: Any) -> Any:
    for name in config.architectures or ():
        found = getattr(transformers, str(name), None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    if config.architectures and getattr(config, "auto_map", None):
        raise needs_hub_code(config.architectures[0])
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


def needs_hub_code(what: str) -> TraceError:
    return TraceError(
        f"{what} needs code from the hub, which never runs here. If you trust it, build the model "
        "in a factory with trust_remote_code=True, and use `catalog publish`."
    )


def _changed(
    fields: dict[str, Any], changes: dict[str, Any], known: dict[str, Any], aliases: dict[str, str]
) -> dict[str, Any]:
    """Apply the user's arguments to the saved fields, so that derived ones follow them."""
    fields = dict(fields)
    allowed = [*known, *aliases, *_KERNEL_CHOICES, "num_labels", "dtype", "quantization_config"]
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
        if "_implementation" in str(name) and "/" in str(value):
            raise needs_hub_code(f"The kernel {value!r}")
        if str(name).endswith("attn_implementation") and "flash_attention" in str(value):
            warnings.warn(
                f"{value} needs a GPU and a kernel that may come from the hub, so the model is "
                "built with transformers' default attention.",
                stacklevel=1,
            )
        elif value is not None or name != "quantization_config":
            result[name] = _offline(value) if isinstance(value, dict) else value
    if "use_pretrained_backbone" in result:
        result["use_pretrained_backbone"] = False
    return result
