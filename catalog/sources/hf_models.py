"""The `hf:` source. The configs in a folder say which library builds its model."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.sources import diffusers_models, hub, transformers_models, zoos
from catalog.sources.example import Example
from catalog.sources.extras import import_extra
from catalog.sources.input_specs import Inputs
from catalog.sources.request import TraceRequest
from catalog.sources.transformers_models import needs_hub_code

# The head that each PEFT task puts on the base model, as a table of transformers' auto classes.
_HEADS = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "SEQ_2_SEQ_LM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING_MAPPING",
    "FEATURE_EXTRACTION": "MODEL_MAPPING",
}
_ADAPTER_OVERRIDES: dict[str, Any] = {
    # Saved adapters are marked frozen. The graph should show which weights were trained.
    "inference_mode": False,
    # These would import a module, fetch a tokenizer or factorize the base model's weights.
    "megatron_config": None,
    "prompt_tuning_init": "RANDOM",
    "init_lora_weights": True,
    "loftq_config": {},
}
_SENTENCE_MODELS = ("SentenceTransformer", "CrossEncoder", "SparseEncoder", "MultiVectorEncoder")


@contextmanager
def open_hf(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    import_extra("transformers", "hf")
    spec, revision = request.spec, None
    if spec.local_path:
        folder = (folder or Path()) / spec.local_path
    folder = folder or hub.download(spec.location, weights=request.pretrained)
    if not spec.local_path:
        revision = hub.revision_of(folder)
    if request.pretrained:
        hub.require_safetensors(folder)
    with _no_hub_kernels():
        load = _loader(folder, request)
        yield lambda: replace(load(), revision=revision)


def _loader(folder: Path, request: TraceRequest) -> Callable[[], Example]:
    """Import the library that saved the folder, and return the function that builds its model."""
    marker = hub.marker_of(folder)
    if (folder / hub.MODULES).is_file() and "architectures" not in request.arguments:
        _refuse_options(request, "a sentence-transformers model", "lora")
        library = import_extra("sentence_transformers", "hf")
        return partial(_sentence_model, library, folder, request)
    fields = hub.read_config(folder / marker)
    if marker == hub.ADAPTER_CONFIG:
        _refuse_options(request, "an adapter", "lora")
        base = hub.base_of(folder, weights=request.pretrained)
        return partial(_adapter, import_extra("peft", "hf"), folder, base, request)
    if "model_type" not in fields and "_class_name" in fields:
        _refuse_options(request, "a diffusers model", "lora", "quantize")
        build = partial(diffusers_models.load, diffusers_models.model_class(fields), folder, fields)
        return lambda: _with_options(build(request), request, "enable_gradient_checkpointing")
    if "model_type" not in fields and "architecture" in fields:
        _refuse_options(request, "a timm model", "lora", "quantize")
        build = partial(zoos.timm_model, import_extra("timm", "timm"), f"local-dir:{folder}")
        return lambda: _with_options(build(request), request, "set_grad_checkpointing")
    build = partial(transformers_models.load, folder, fields)
    if request.lora:
        peft = import_extra("peft", "hf")
        return lambda: _with_lora(peft, build(request), request.lora)
    return partial(build, request)


@contextmanager
def _no_hub_kernels() -> Iterator[None]:
    """Where `kernels` is installed, libraries fetch and run code from the hub unasked."""

    def refuse(name: str, *_: Any, **__: Any) -> None:
        raise needs_hub_code(f"The kernel {name!r}")

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, USE_HUB_KERNELS="0"))
        if find_spec("kernels"):
            # Not all of transformers reads that variable, and bitsandbytes does not.
            binding = import_module("transformers.integrations.hub_kernels")
            stack.enter_context(patch.object(binding, "get_kernel_hub", refuse, create=True))
            stack.enter_context(patch("kernels.get_kernel", refuse))
        yield


def _refuse_options(request: TraceRequest, what: str, *names: str) -> None:
    for name in names:
        if getattr(request, name):
            raise InvalidInput(f"{request.source} is {what}, which takes no --{name}.")


def _with_options(example: Example, request: TraceRequest, checkpointing: str) -> Example:
    if request.dtype:
        example.model.to(getattr(torch, request.dtype))
    if request.checkpointing:
        getattr(example.model, checkpointing)()
    return example


def _with_lora(peft: Any, base: Example, rank: int | None) -> Example:
    """Put LoRA on every linear layer but the head, under the task that the model's class has."""
    transformers, model = import_extra("transformers", "hf"), base.model
    classes = {
        task: getattr(transformers, table).get(type(model.config), None)
        for task, table in _HEADS.items()
    }
    task = next((task for task, found in classes.items() if found is type(model)), None)
    is_transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())
    config = peft.LoraConfig(
        r=rank, target_modules="all-linear", task_type=task, fan_in_fan_out=is_transposed
    )
    return replace(base, model=peft.get_peft_model(model, config))


def _adapter(peft: Any, folder: Path, base_folder: Path, request: TraceRequest) -> Example:
    """Arguments change the adapter's config where it has that field, and else the base's."""
    fields = hub.read_config(folder / hub.ADAPTER_CONFIG)
    own = {name: value for name, value in request.arguments.items() if name in fields}
    fields |= own | {name: value for name, value in _ADAPTER_OVERRIDES.items() if name in fields}
    methods = [method.value for method in peft.PEFT_TYPE_TO_CONFIG_MAPPING]
    if fields.get("peft_type") not in methods:
        raise unknown("PEFT method", str(fields.get("peft_type")), methods, "Upgrade peft.")
    if request.pretrained:
        hub.require_safetensors(base_folder)
    arguments = {name: value for name, value in request.arguments.items() if name not in own}
    with tempfile.TemporaryDirectory(prefix="catalog-base-") as links:
        # Where transformers finds an adapter beside the weights, it puts that in by itself.
        if base_folder == folder and request.pretrained:
            base_folder = Path(links)
            for file in set(folder.iterdir()) - {folder / hub.ADAPTER_CONFIG}:
                (base_folder / file.name).symlink_to(file.resolve())
        for_base = request.model_copy(update={"arguments": arguments})
        base = _adapter_base(folder, fields, base_folder, for_base)
    config = peft.PeftConfig.from_peft_type(**fields)
    if request.pretrained:
        model = peft.PeftModel.from_pretrained(
            base.model, str(folder), config=config, is_trainable=not config.is_prompt_learning
        )
    else:
        config.base_model_name_or_path = None  # Or peft warns of the change.
        model = peft.get_peft_model(base.model, config)
    return replace(base, model=model)


def _adapter_base(
    folder: Path, adapter: dict[str, Any], base_folder: Path, request: TraceRequest
) -> Example:
    """Build the base model with the labels and the vocabulary that the adapter was trained with.

    No config holds those, but the adapter's file holds the layers that were changed. A saved
    `classifier.weight` of 5 x 768, where the base's is 2 x 768, means five labels.
    """
    has_config = (folder / hub.CONFIG).is_file()
    fields = hub.read_config((folder if has_config else base_folder) / hub.CONFIG)
    if class_name := (adapter.get("auto_mapping") or {}).get("base_model_class"):
        fields["architectures"] = [class_name]
    task = str(adapter.get("task_type"))
    heads = getattr(import_extra("transformers", "hf"), _HEADS[task]) if task in _HEADS else {}
    base = transformers_models.load(base_folder, fields, request, heads)
    shapes = hub.saved_shapes(folder)
    knows_labels = "num_labels" in request.arguments or "id2label" in fields
    if shapes is None and task.endswith("_CLS") and not knows_labels:
        raise InvalidInput(
            f"The adapter has no {hub.ADAPTER_WEIGHTS} to tell how many labels it was trained "
            "with. Give them as in --arg num_labels=5."
        )
    rows = {}
    for name, weight in base.model.named_parameters():
        saved = (shapes or {}).get(name)
        if saved and saved[0] != weight.shape[0]:
            rows[weight.shape[0]] = saved[0]
    model: Any = base.model
    if (labels := rows.get(model.config.num_labels)) and "num_labels" not in request.arguments:
        arguments = request.arguments | {"num_labels": labels}
        changed = request.model_copy(update={"arguments": arguments})
        base = transformers_models.load(base_folder, fields, changed, heads)
        model = base.model
    tokens = rows.get(getattr(model.config.get_text_config(), "vocab_size", 0))
    if tokens and "vocab_size" not in request.arguments:
        model.resize_token_embeddings(tokens, mean_resizing=False)
    return base


def _sentence_model(library: Any, folder: Path, request: TraceRequest) -> Example:
    """Let sentence-transformers load the folder, and build each transformer that it asks for."""
    for module in hub.sentence_modules(folder):
        if not str(module.get("type")).startswith("sentence_transformers."):
            raise needs_hub_code(f"The module {module.get('type')!r}")
    if (folder / hub.ADAPTER_CONFIG).is_file():
        raise InvalidInput(
            "This is an adapter on a sentence-transformers model. Load it in a factory."
        )
    settings = folder / hub.SENTENCE_CONFIG
    kind = hub.read_config(settings).get("model_type") if settings.is_file() else None
    if kind not in (None, *_SENTENCE_MODELS):
        raise needs_hub_code(f"The model type {kind!r}")
    transformers = import_extra("transformers", "hf")
    original = vars(transformers.PreTrainedModel)["from_pretrained"]
    built: list[Example] = []

    def load_transformer(model_class: Any, /, path: str, config: Any, **options: Any) -> Any:
        place = Path(path, options.get("subfolder") or "")
        with patch.object(transformers.PreTrainedModel, "from_pretrained", original):
            heads = {type(config): model_class}
            built.append(transformers_models.load(place, config.to_dict(), request, heads))
        return built[-1].model

    with ExitStack() as stack:
        loader: Any = classmethod(load_transformer)
        stack.enter_context(patch.object(transformers.PreTrainedModel, "from_pretrained", loader))
        if not request.pretrained:
            modules = import_module("sentence_transformers.base.modules")
            stack.enter_context(patch.object(modules.Module, "load_torch_weights", _unloaded))
        model_class = getattr(library, kind or _SENTENCE_MODELS[0])
        model = model_class(str(folder), device="cpu", local_files_only=True)

    def inputs() -> Inputs:
        if len(built) != 1:
            raise InvalidInput(
                f"No example input is known for this {type(model).__name__}. Give its features as "
                'in --input \'{"input_ids": "1x16", "attention_mask": "1x16"}\'.'
            )
        features = built[0].inputs().kwargs
        return Inputs(({name: features[name] for name in features if name != "use_cache"},), {})

    def quantize() -> None:
        for example in built:
            example.quantize()

    return Example(model, inputs, quantize=quantize)


def _unloaded(model: Any = None, **_: Any) -> Any:
    """Stands for the loading of a sentence-transformers module's weights."""
    if model is None:
        raise TraceError(
            "A module of this model takes its sizes from its weights. Add --pretrained."
        )
    return model
