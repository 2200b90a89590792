"""Reads MLflow's model folders, and fetches them from its registry with its own client."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from catalog.errors import CatalogError, InvalidInput, NotFound, TraceError, Unavailable
from catalog.sources.extras import import_extra
from catalog.sources.model_files import is_inside

MLMODEL = "MLmodel"
# A fetched folder has in this file when its version was registered. That tells the version from
# one of the same number, in a model that was deleted and registered again.
REVISION = "revision.txt"

_MLFLOW_NAME = re.compile(
    r"(?P<model>.+?)(?:/(?P<version>[0-9]{1,18})|/latest|@(?P<alias>[\w-]+))?"
)
_LOGGED_MODEL = re.compile("m-[0-9a-f]{32}")
_URI_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")
# Left alone, the client draws progress bars, and retries a server that is down for minutes.
_CLIENT_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}

# A download's error carries the artifact store's answer only as text.
_MISSING = re.compile(
    "RESOURCE_DOES_NOT_EXIST|INVALID_PARAMETER_VALUE|NOT.FOUND|FileNotFound|NoSuchKey|No such file",
    re.IGNORECASE,
)


class OtherFlavor(InvalidInput):
    """The model was not logged with `mlflow.pytorch`."""


def check_name(text: str) -> str:
    name = text.removeprefix("models:/")
    if not name or ":" in name or "/" in split_name(name)[0]:
        raise InvalidInput(
            f"{text!r} is not a model in MLflow's registry. Write mlflow:NAME/3, "
            "mlflow:NAME@ALIAS, mlflow:m-ID, or mlflow:./folder for a folder with an MLmodel file."
        )
    return name


def split_name(name: str) -> tuple[str, str | int | None, str | None]:
    """Return the model, and its version or alias. With neither, the newest version is meant."""
    match = _MLFLOW_NAME.fullmatch(name)
    assert match is not None
    return match["model"], match["version"], match["alias"]


def read_mlmodel(folder: Path) -> dict[str, Any]:
    """Return the description of a PyTorch model."""
    import yaml  # Every command loads this module, to tell a source from a model's name.

    try:
        fields = yaml.safe_load((folder / MLMODEL).read_bytes())
        flavors = dict(fields["flavors"])
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(
            f"There is no {MLMODEL} in {str(folder)!r}. Name the folder that "
            "mlflow.pytorch.save_model wrote."
        ) from None
    except (yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        raise InvalidInput(f"{MLMODEL} is damaged: it lists no flavors. Save it again.") from None
    if not isinstance(flavors.get("pytorch"), dict):
        named = [str(name) for name in flavors if name != "python_function"] or ["python_function"]
        raise OtherFlavor(
            f"This MLflow model's flavor is {', '.join(named)}. Only models that mlflow.pytorch "
            "saved can be read."
        )
    return dict(fields)


def part_paths(mlmodel: dict[str, Any]) -> dict[str, str]:
    """Where in the folder the model's `data`, `code` and input `example` are, if it has them."""
    flavor, example = mlmodel["flavors"]["pytorch"], mlmodel.get("saved_input_example_info")
    paths = {
        "data": flavor.get("model_data") or "data",
        "code": flavor.get("code"),
        "example": example.get("artifact_path") if isinstance(example, dict) else None,
    }
    for path in filter(None, paths.values()):
        if not (isinstance(path, str) and is_inside(path.replace("\\", "/"))):
            raise InvalidInput(f"{MLMODEL} names {path!r}, which is outside the model's folder.")
    return {part: path for part, path in paths.items() if path}


def model_file(folder: Path, mlmodel: dict[str, Any]) -> Path:
    data = folder / part_paths(mlmodel)["data"]
    for file in (data / "model.pt2", data / "model.pth", data):
        if file.is_file():
            return file
    raise NotFound(f"The MLflow model has no model.pt2 or model.pth in {data.name}/.")


def model_files(folder: Path, *, weights: bool = False) -> dict[str, Path]:
    """The files that a trace reads. The weights are in the model's file, and always among them."""
    mlmodel = read_mlmodel(folder)
    parts = part_paths(mlmodel)
    files = [folder / MLMODEL, folder / REVISION, model_file(folder, mlmodel)]
    if "example" in parts:
        files.append(folder / parts["example"])
    if "code" in parts:
        files += (file for file in (folder / parts["code"]).rglob("*") if file.suffix != ".pyc")
    return {file.relative_to(folder).as_posix(): file for file in files if file.is_file()}


def pin(name: str) -> tuple[str, str] | None:
    """Return `NAME/3` and its URI for any reference. None if no registry is in reach from here."""
    if not (find_spec("mlflow") and _is_configured()):
        return None
    pinned = name if _LOGGED_MODEL.fullmatch(name) else "{}/{}".format(*_resolve(name))
    return pinned, f"models:/{pinned}"


def model_uri(model: str, version: object) -> str:
    return f"models:/{model}/{version}"


def fetch(name: str, folder: Path, *, weights: bool = False) -> None:
    """Download `NAME/3`, `NAME@ALIAS` or `m-ID` into `folder`, unless the model is there."""
    if (folder / MLMODEL).exists():
        return
    client = registry()
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    folder.mkdir(parents=True, exist_ok=True)
    with translated_errors(f"the files of {name!r}"):
        uri = f"models:/{name}"
        if not _LOGGED_MODEL.fullmatch(name):
            model, version = _resolve(name)
            created = client.get_model_version(model, version).creation_timestamp
            (folder / REVISION).write_text(str(created))
            uri = model_uri(model, version)
            if "?" in model:  # MLflow allows such a name, and cannot read it back from a URI.
                uri = client.get_model_version_download_uri(model, version)
        # For a models:/ URI, MLflow gets Unity Catalog's temporary credentials itself.
        download = get_artifact_repository(uri).download_artifacts
        # The description first, so that no weights of another flavor are downloaded.
        download(MLMODEL, str(folder))
        for path in part_paths(read_mlmodel(folder)).values():
            download(path, str(folder))


def versions_of(client: Any, model: str) -> dict[int, Any]:
    """A registered model's versions that are ready, in order."""
    # Unity Catalog needs the filter, and some of the names that others allow cannot be quoted.
    by_name = None if re.search(r"['\\]", model) else f"name='{model}'"
    found = all_pages(partial(client.search_model_versions, by_name))
    ready = (v for v in found if v.name == model and v.status in (None, "READY"))
    return dict(sorted({int(version.version): version for version in ready}.items()))


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    from catalog.settings.client import ClientSettings  # Every command imports this file.

    size, token = ClientSettings.load().mlflow_page_size, None
    while True:
        page = search(max_results=size, page_token=token)
        yield from page
        if not (token := page.token):
            return


def registry() -> Any:
    mlflow = _library()
    if not _is_configured():
        raise InvalidInput(
            "No MLflow server is named where the model is fetched. Set MLFLOW_TRACKING_URI there, "
            "or download the model and use mlflow:./folder."
        )
    return mlflow.MlflowClient()


@contextmanager
def using_registry(uri: str | None) -> Iterator[None]:
    """Point MLflow at `uri` for a while. None leaves it to MLflow's own variables."""
    if uri is None:
        yield
        return
    mlflow = _library()
    before = [os.environ.get(variable) for variable in _URI_VARIABLES]
    # Unity Catalog is only a registry, and MLflow refuses it as a tracking server.
    mlflow.set_tracking_uri(re.sub("^databricks-uc", "databricks", uri).removeprefix("uc:"))
    mlflow.set_registry_uri(uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(before[0])
        mlflow.set_registry_uri(before[1])


@contextmanager
def translated_errors(wanted: str) -> Iterator[None]:
    try:
        yield
    except CatalogError:
        raise
    except ModuleNotFoundError as error:
        raise TraceError(
            f"MLflow needs the module {error.name} for {wanted}. Install it where they are fetched."
        ) from error
    except Exception as error:  # Each artifact store raises its own client's errors.
        # A job's error is for every reader to see, so a password in the address is left out.
        cause = re.sub(r"://[^/\s]*@", "://", str(error))[:500].rstrip(".")
        signs = f"{type(error).__name__} {getattr(error, 'error_code', '')} {error}"
        if _MISSING.search(signs):
            raise NotFound(f"MLflow does not have {wanted}: {cause}.") from error
        raise Unavailable(
            f"MLflow did not give {wanted}: {cause}. Check its address (MLFLOW_TRACKING_URI), and "
            "the credentials for it and for its artifact store."
        ) from error


def _resolve(name: str) -> tuple[str, str]:
    model, version, alias = split_name(name)
    with translated_errors(f"the model {name!r}"):
        client = registry()
        if alias:
            version = client.get_model_version_by_alias(model, alias).version
        elif not version:
            version = max(versions_of(client, model), default=1)
    return model, str(version)


def _is_configured() -> bool:
    # MLflow's setters write these too. With neither, its client would make a database right here.
    return any(map(os.environ.get, _URI_VARIABLES))


def _library() -> Any:
    for variable, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(variable, value)
    return import_extra("mlflow", "mlflow")
