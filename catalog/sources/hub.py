"""Fetches what an `hf:` source needs from the Hugging Face hub. Code is never among it."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from catalog.errors import CatalogError, InvalidInput, NotFound, Unavailable
from catalog.sources.extras import import_extra

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
PIPELINE_INDEX = "model_index.json"
# A folder is of the first of these that it holds.
MARKERS = (CONFIG, ADAPTER_CONFIG, PIPELINE_INDEX)
# Where an adapter's folder holds its base model, once it is uploaded or fetched.
BASE_FOLDER = "base_model"

# Pickled weights can run code, so only safetensors are taken.
_WEIGHT_PATTERNS = [
    "model*.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors*",
    "diffusion_pytorch_model-*.safetensors",
    "adapter_model.safetensors",
]
_NOT_A_MODULE = re.compile("Scheduler|Tokenizer|Processor|Extractor")
_HUB_NAME = re.compile(
    r"(?P<repository>(\w[\w.-]{0,95}/)?\w[\w.-]{0,95})"
    r"(@(?P<revision>\w[\w./-]{0,127}))?(:(?P<part>\w[\w.-]{0,95}))?",
    re.ASCII,
)


def check_name(text: str) -> str:
    if not _HUB_NAME.fullmatch(text) or ".." in text:
        raise InvalidInput(
            f"{text!r} is not a name on the Hugging Face hub. Write hf:ORG/NAME, "
            "hf:ORG/NAME@REVISION, hf:ORG/NAME:unet for a part of a pipeline, or hf:./folder for a "
            "folder with a config.json."
        )
    return text


def split_name(name: str) -> tuple[str, str | None, str | None]:
    """Return the repository, and its revision and folder if they are given."""
    match = _HUB_NAME.fullmatch(name)
    assert match is not None
    return match["repository"], match["revision"], match["part"]


def title(name: str) -> str:
    repository, _, part = split_name(name)
    return f"{repository}-{part}" if part else repository


def fetch(name: str, folder: Path, *, weights: bool = False) -> None:
    """Put the config of `ORG/NAME[@REVISION][:PART]` in `folder`, and its weights only if asked."""
    _copy(download(name, weights=weights), folder, weights)
    fetch_base(".", folder, weights=weights)


def fetch_base(location: str, root: Path, *, weights: bool = False) -> None:
    """If an adapter is at `location` under `root`, put the hub's base model in its folder."""
    folder = root / location
    if marker_of(folder) == ADAPTER_CONFIG and not (folder / BASE_FOLDER).exists():
        _copy(_download_base(folder, weights), folder / BASE_FOLDER, weights)


def model_files(folder: Path, *, weights: bool = False) -> dict[str, Path]:
    """The files of a model's folder that a trace reads, and so all that is worth uploading."""
    files = _own_files(folder, weights)
    if ADAPTER_CONFIG in files and (base := _local_base(folder)):
        files |= {f"{BASE_FOLDER}/{name}": file for name, file in _own_files(base, weights).items()}
    return files


def base_of(adapter: Path, *, weights: bool = False) -> Path:
    """Return the folder of an adapter's base model."""
    return _local_base(adapter) or _download_base(adapter, weights)


def marker_of(folder: Path) -> str:
    """Return the name of the config that describes the folder's one model."""
    marker = next((name for name in MARKERS if (folder / name).is_file()), None)
    if marker == PIPELINE_INDEX:
        raise _whole_pipeline(folder / marker, "hf:./FOLDER/")
    if marker is None:
        raise NotFound(
            f"There is no {CONFIG} in {str(folder)!r}. Name the folder that save_pretrained wrote."
        )
    return marker


def read_config(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes(), object_hook=_special_float)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{file.name} is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInput(f"{file.name} must hold one JSON object, as save_pretrained writes it.")
    return fields


def require_safetensors(folder: Path) -> None:
    if not any(name.endswith(".safetensors") for name in _own_files(folder, weights=True)):
        raise NotFound(
            "This model has no safetensors weights, and pickled ones are never loaded. Trace it "
            "without pretrained weights, or load them in a factory."
        )


def download(name: str, *, weights: bool = False) -> Path:
    """Return the folder in the hub's own cache that holds those files."""
    hub = import_extra("huggingface_hub", "hf")
    repository, revision, part = split_name(name)
    prefix = f"{part}/" if part else ""
    errors = []
    for marker in MARKERS:
        try:
            file = Path(hub.hf_hub_download(repository, prefix + marker, revision=revision))
            if weights and marker != PIPELINE_INDEX:
                patterns = [prefix + pattern for pattern in (marker, *_WEIGHT_PATTERNS)]
                hub.snapshot_download(repository, revision=revision, allow_patterns=patterns)
        except Exception as error:  # The hub's HTTP library, and so its errors, vary by release.
            errors.append(error)
            # Offline, the cache may still hold one of the others.
            if isinstance(_translated(error, name), NotFound) or hub.constants.HF_HUB_OFFLINE:
                continue
            break
        if marker == PIPELINE_INDEX:
            raise _whole_pipeline(file, f"hf:{name}:")
        return file.parent
    raise _translated(errors[-1], name) from errors[-1]


def _own_files(folder: Path, weights: bool) -> dict[str, Path]:
    patterns = [marker_of(folder), *(_WEIGHT_PATTERNS if weights else ())]
    return {file.name: file for pattern in patterns for file in sorted(folder.glob(pattern))}


def _copy(source: Path, target: Path, weights: bool) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name, file in _own_files(source, weights).items():
        shutil.copyfile(file, target / name)


def _base_name(adapter: Path) -> str:
    return str(read_config(adapter / ADAPTER_CONFIG).get("base_model_name_or_path") or "")


def _local_base(adapter: Path) -> Path | None:
    name = _base_name(adapter)
    folders = [adapter / BASE_FOLDER, *([Path(name), adapter.parent / name] if name else [])]
    return next((folder for folder in folders if (folder / CONFIG).is_file()), None)


def _download_base(adapter: Path, weights: bool) -> Path:
    name, revision = _base_name(adapter), read_config(adapter / ADAPTER_CONFIG).get("revision")
    try:
        source = check_name(f"{name}@{revision}" if revision else name)
        return download(source, weights=weights)
    except (InvalidInput, NotFound) as error:
        raise NotFound(
            f"The adapter's base model, {name or 'which it does not name'}, is neither a folder "
            f"here nor a model that the hub gives. Copy the base model's {CONFIG} into a folder "
            f"{BASE_FOLDER}/ inside the adapter's or, if it is gated, set HF_TOKEN."
        ) from error


def _whole_pipeline(index: Path, prefix: str) -> InvalidInput:
    sources = [
        prefix + name
        for name, entry in read_config(index).items()
        if isinstance(entry, list)
        and entry[:1] in (["diffusers"], ["transformers"])
        and not _NOT_A_MODULE.search(str(entry[-1]))
    ]
    return InvalidInput(
        f"This is a pipeline of several models. Name one of them: {', '.join(sources)}. To see "
        "them work together, call the pipeline inside catalog.record."
    )


def _special_float(fields: dict[str, Any]) -> Any:
    """Read transformers' spelling of infinity and NaN."""
    return float(fields["__float__"]) if list(fields) == ["__float__"] else fields


def _translated(error: Exception, name: str) -> CatalogError:
    from huggingface_hub import errors

    if isinstance(error, errors.HFValidationError):
        return InvalidInput(f"{name!r} is not a name on the Hugging Face hub: {error}")
    by_folder = f"or save its {CONFIG} in a folder and use hf:./folder."
    # With nothing in its cache, the hub's client wraps a refusal in an error about the cache.
    responses = (getattr(cause, "response", None) for cause in (error, error.__cause__))
    if {getattr(response, "status_code", None) for response in responses} & {401, 403, 404}:
        return NotFound(
            f"The Hugging Face hub gives no {CONFIG} for {name!r}. Check the name. For a private "
            f"or gated model, set HF_TOKEN where it is fetched, {by_folder}"
        )
    return Unavailable(
        f"{name!r} could not be fetched from the Hugging Face hub ({type(error).__name__}). "
        f"Check the network, {by_folder}"
    )
