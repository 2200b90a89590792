"""Fetches what an `hf:` source needs from the Hugging Face hub. Code is never among it."""

import json
import re
import shutil
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from catalog.errors import CatalogError, InvalidInput, NotFound, Unavailable
from catalog.sources.extras import import_extra
from catalog.sources.model_files import is_inside, safetensors_shapes

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
PIPELINE_INDEX = "model_index.json"
# The layers of a sentence-transformers model, and its own settings.
MODULES = "modules.json"
SENTENCE_CONFIG = "config_sentence_transformers.json"
# A folder is of the first of these that it holds.
MARKERS = (ADAPTER_CONFIG, CONFIG, MODULES, PIPELINE_INDEX)
# Where an adapter's folder holds its base model, once it is uploaded or fetched.
BASE_FOLDER = "base_model"

# Pickled weights can run code, so only safetensors are taken.
_WEIGHT_PATTERNS = (
    "model*.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors*",
    "diffusion_pytorch_model-*.safetensors",
    ADAPTER_WEIGHTS,
)
# sentence-transformers loads no model without its tokenizer.
_SENTENCE_PATTERNS = (
    *("*config*.json", "tokenizer.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.*", "merges.txt", "bpe.codes", "*.model", "*.jinja"),
)
# A fetched folder has its commit in this file.
_REVISION = "revision.txt"
# A copy of an adapter's config has `saved_shapes` in this field, where the weights stay behind.
_SHAPES = "_saved_shapes"
_COMMIT = re.compile("[0-9a-f]{40}")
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
    """Put the configs of `ORG/NAME[@REVISION][:PART]` in `folder`, and its weights if asked."""
    source = download(name, weights=weights)
    _copy(source, folder, weights)
    (folder / _REVISION).write_text(revision_of(source) or "")
    fetch_base(".", folder, weights=weights)


def fetch_base(location: str, root: Path, *, weights: bool = False) -> None:
    """If an adapter is at `location` under `root`, put the hub's base model in its folder."""
    folder = root / location
    if marker_of(folder) != ADAPTER_CONFIG or _is_own_base(folder, weights):
        return
    if not (folder / BASE_FOLDER).exists():
        _copy(_download_base(folder, weights), folder / BASE_FOLDER, weights)


def model_files(folder: Path, *, weights: bool = False) -> dict[str, Path | bytes]:
    """The files of a model's folder that a trace reads, and so all that is worth uploading."""
    files = _own_files(folder, weights)
    needs_base = ADAPTER_CONFIG in files and not _is_own_base(folder, weights)
    if needs_base and (base := _local_base(folder)):
        files |= {f"{BASE_FOLDER}/{name}": file for name, file in _own_files(base, weights).items()}
    return files


def base_of(adapter: Path, *, weights: bool = False) -> Path:
    """Return the folder of an adapter's base model."""
    if _is_own_base(adapter, weights):
        return adapter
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


def revision_of(folder: Path) -> str | None:
    """The commit of a folder that `download` or `fetch` gave."""
    snapshot = next((p for p in (folder, folder.parent) if p.parent.name == "snapshots"), folder)
    found = (folder / _REVISION).read_text() if (folder / _REVISION).is_file() else snapshot.name
    return found if _COMMIT.fullmatch(found) else None


def saved_shapes(adapter: Path) -> dict[str, list[int]] | None:
    """The shapes of the base model's weights that an adapter replaces. None if it has no file."""
    file = adapter / ADAPTER_WEIGHTS
    if not file.is_file():
        return _read_json(adapter / ADAPTER_CONFIG, dict).get(_SHAPES)  # type: ignore[no-any-return]
    with file.open("rb") as stream:
        shapes = safetensors_shapes(stream, file.name)
    return {
        re.sub(r"^base_model\.(model\.)?|\.base_layer", "", name): shape
        for name, shape in shapes.items()
        if "lora_" not in name
    }


def sentence_modules(folder: Path) -> list[dict[str, Any]]:
    modules = _read_json(folder / MODULES, list)
    if not all(isinstance(m, dict) and is_inside(str(m.get("path"))) for m in modules):
        raise InvalidInput(f"{MODULES} must list modules that are inside the model's folder.")
    return list(modules)


def read_config(file: Path) -> dict[str, Any]:
    fields = _read_json(file, dict)
    return {name: value for name, value in fields.items() if name != _SHAPES}


def require_safetensors(folder: Path) -> None:
    if not any(name.endswith(".safetensors") for name in _own_files(folder, weights=True)):
        raise NotFound(
            "This model has no safetensors weights, and pickled ones are never loaded. Trace it "
            "without pretrained weights, or load them in a factory."
        )


def download(name: str, *, weights: bool = False) -> Path:
    """Return the folder in the hub's own cache that holds the files of one commit."""
    hub = import_extra("huggingface_hub", "hf")
    repository, revision, part = split_name(name)
    prefix = f"{part}/" if part else ""
    file = _first_config(hub, name, prefix)
    if file.name == PIPELINE_INDEX:
        raise _whole_pipeline(file, f"hf:{name}:")
    folder = file.parent
    if hub.constants.HF_HUB_OFFLINE:
        return folder
    commit = revision_of(folder) or revision
    try:
        listed = hub.list_repo_files(repository, revision=commit)
        names = [path.removeprefix(prefix) for path in listed if path.startswith(prefix)]
        if MODULES in names:
            hub.hf_hub_download(repository, prefix + MODULES, revision=commit)
        # The sizes of an adapter's head are only in its weights, which are small.
        shapes = [ADAPTER_WEIGHTS] if ADAPTER_WEIGHTS in names else []
        for wanted in {*_wanted(folder, names, weights), *shapes}:
            hub.hf_hub_download(repository, prefix + wanted, revision=commit)
    except CatalogError:
        raise
    except Exception as error:
        raise _translated(error, name) from error
    return folder


def _first_config(hub: Any, name: str, prefix: str) -> Path:
    repository, revision, _ = split_name(name)
    errors = []
    for marker in (CONFIG, ADAPTER_CONFIG, PIPELINE_INDEX, MODULES):
        try:
            return Path(hub.hf_hub_download(repository, prefix + marker, revision=revision))
        except Exception as error:  # The hub's HTTP library, and so its errors, vary by release.
            errors.append(error)
            # Offline, the cache may still hold one of the others.
            if not (isinstance(_translated(error, name), NotFound) or hub.constants.HF_HUB_OFFLINE):
                break
    raise _translated(errors[-1], name) from errors[-1]


def _wanted(folder: Path, names: Iterable[str], weights: bool) -> list[str]:
    """Choose the files that a trace reads, from the names of all that a model has."""
    patterns = [*MARKERS, *(_WEIGHT_PATTERNS if weights else ())]
    parts = []
    if (folder / MODULES).is_file():
        patterns += _SENTENCE_PATTERNS
        parts = [module["path"] for module in sentence_modules(folder) if module.get("path")]
    return [
        str(path)
        for path in map(PurePosixPath, sorted(names))
        if len(path.parts) == 1 or any(map(path.is_relative_to, parts))
        if any(fnmatchcase(path.name, pattern) for pattern in patterns)
    ]


def _own_files(folder: Path, weights: bool) -> dict[str, Path | bytes]:
    marker = marker_of(folder)
    found = folder.rglob("*") if (folder / MODULES).is_file() else folder.iterdir()
    names = (file.relative_to(folder).as_posix() for file in found if file.is_file())
    files: dict[str, Path | bytes] = {
        name: folder / name for name in _wanted(folder, names, weights)
    }
    if marker == ADAPTER_CONFIG and not weights:
        fields = read_config(folder / marker) | {_SHAPES: saved_shapes(folder)}
        files[marker] = json.dumps(fields).encode()
    return files


def _copy(source: Path, target: Path, weights: bool) -> None:
    for name, file in _own_files(source, weights).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(file, bytes):
            (target / name).write_bytes(file)
        else:
            shutil.copyfile(file, target / name)


def _read_json(file: Path, kind: type) -> Any:
    try:
        found = json.loads(file.read_bytes(), object_hook=_special_float)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{file.name} is not valid JSON: {error}.") from None
    if not isinstance(found, kind):
        what = "object" if kind is dict else "list"
        raise InvalidInput(f"{file.name} must hold one JSON {what}, as save_pretrained writes it.")
    return found


def _is_own_base(adapter: Path, weights: bool) -> bool:
    """Whether the adapter's folder holds all of its base model that is needed."""
    return (adapter / CONFIG).is_file() and (not weights or any(adapter.glob(_WEIGHT_PATTERNS[0])))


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
