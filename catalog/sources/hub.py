"""Fetches what an `hf:` source needs from the Hugging Face hub. Code is never among it."""

import shutil
from pathlib import Path

from catalog.errors import CatalogError, InvalidInput, NotFound, Unavailable
from catalog.sources.extras import import_extra

CONFIG = "config.json"
# Pickled weights can run code, so only safetensors are taken.
WEIGHT_PATTERNS = ["model*.safetensors", "model.safetensors.index.json"]


def fetch(name: str, folder: Path, *, weights: bool = False) -> None:
    """Put the config of `ORG/NAME[@REVISION]` in `folder`, and its weights only if asked."""
    cached = download(name, weights=weights)
    folder.mkdir(parents=True, exist_ok=True)
    for inside, file in model_files(cached, weights=weights).items():
        shutil.copyfile(file, folder / inside)


def model_files(folder: Path, *, weights: bool = False) -> dict[str, Path]:
    """The files of a model's folder that a trace reads, and so all that is worth uploading."""
    if not (folder / CONFIG).is_file():
        raise NotFound(
            f"There is no {CONFIG} in {str(folder)!r}. Name the folder that save_pretrained wrote."
        )
    patterns = [CONFIG, *WEIGHT_PATTERNS] if weights else [CONFIG]
    return {file.name: file for pattern in patterns for file in sorted(folder.glob(pattern))}


def download(name: str, *, weights: bool = False) -> Path:
    """Return the folder in the hub's own cache that holds those files."""
    hub = import_extra("huggingface_hub", "hf")
    repository, _, revision = name.partition("@")
    try:
        folder = Path(hub.hf_hub_download(repository, CONFIG, revision=revision or None)).parent
        if weights:
            return Path(
                hub.snapshot_download(
                    repository, revision=revision or None, allow_patterns=[CONFIG, *WEIGHT_PATTERNS]
                )
            )
    except Exception as error:  # The hub's HTTP library, and so its errors, vary by release.
        raise _translated(error, name) from error
    return folder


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
