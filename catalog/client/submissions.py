"""The ways into the catalog: a worker traces a source, or a graph is traced here and published."""

import json
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeGuard

from catalog.client.connection import Body, Connection, Progress, route
from catalog.client.models import (
    Model,
    is_saved,
    load_graph,
    model_route,
    names_a_version,
    profile_to_publish,
    version_route,
)
from catalog.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    TimedOut,
    TraceError,
    Unavailable,
    unknown,
)
from catalog.names import default_model_name
from catalog.sources.model_files import MODEL_SUFFIXES
from catalog.sources.spec import parse_source

if TYPE_CHECKING:
    from catalog.client.tracing import Traced
    from catalog.graph.profiles.profile import Profile
    from catalog.settings.client import ClientSettings
    from catalog.sources.request import TraceRequest

_SHORTEST_PAUSE_SECONDS = 0.025
_LONGEST_PAUSE_SECONDS = 1.0


class Tracing(TypedDict, total=False):
    """How to build and call a source's model."""

    inputs: Any
    arguments: Mapping[str, Any] | None
    method: str | None
    mode: Literal["train", "eval"] | None
    backward: bool | None
    pretrained: bool | None
    weights: str | os.PathLike[str] | None
    trust: bool | None
    # True to make a profile. `publish` of a graph takes one that is made already.
    profile: "bool | Profile | None"
    autocast: Literal["bfloat16", "float16"] | None
    dtype: Literal["float32", "bfloat16", "float16"] | None
    checkpointing: bool | None
    lora: int | None
    quantize: Literal["int8", "int4"] | None
    check: bool | None
    causal: bool | None
    batch_dims: Mapping[str, int | list[int]] | None
    length_dims: Mapping[str, int | list[int]] | None


class Details(TypedDict, total=False):
    """What the registry records."""

    description: str | None
    tags: Sequence[str] | None
    owner: str | None
    team: str | None
    git_commit: str | None
    weights_uri: str | None
    parent: str | None


class Options(Tracing, Details, total=False):
    pass


def submit_source(
    connection: Connection, source: str, options: Body, progress: Progress, folder: Path
) -> Body:
    """`folder` is where relative paths start."""
    from catalog.client.bundle import upload

    if not _is_source(source):
        raise InvalidInput("`submit` takes a source. For a traced graph, use `publish`.")
    tracing, body = _split(options, "queue")
    name, key = body.pop("name", None), body.pop("idempotency_key", None)
    request = _pinned(trace_request(source, {"check": True} | tracing), body)
    path = model_route(name or default_model_name(request.spec.title(folder)), "versions")
    body |= request.model_dump(exclude_defaults=True) | {"check": request.check}
    body |= upload(connection, request, folder, _settings().client_retry_seconds, progress)
    accepted = _post_once(connection, path, _encoded(body), key, progress)
    progress(f"{accepted['model']}:{accepted['version']}: accepted as job {accepted['job']}")
    return accepted


def wait_for_submission(
    connection: Connection, accepted: Body, source: str, timeout: float | None, tell: Progress
) -> Body:
    try:
        return accepted | wait_for_job(connection, accepted["job"], timeout, tell)
    except TraceError as error:
        spec = parse_source(source)
        if spec.kind != "file" or spec.project or "FileNotFound" not in str(error):
            raise
        whole = replace(spec.uploaded, project=str(Path(spec.location).parent))
        raise TraceError(
            f"{error}\nOnly Python files were uploaded. To send its data too, submit {whole}"
        ) from None


def publish_model(
    connection: Connection, model: Model, options: Body, progress: Progress, folder: Path | None
) -> Body:
    """Given a manifest's `folder`, paths start there and user code gets its own process."""
    tracing, body = _split(options, "if_changed")
    name, key, device = (body.pop(key, None) for key in ("name", "idempotency_key", "device"))
    if _is_source(model):
        request = _pinned(trace_request(model, {"check": True} | tracing), body)
        name = name or default_model_name(request.spec.title(folder or Path()))
        path = model_route(name, "publish")
        connection.check()  # Before a trace that may take minutes.
        graph, facts, profile = _trace(request, device, progress, folder)
        body |= {"source": str(request.spec.uploaded), "facts": facts}
    else:
        wanted = tracing.pop("profile", None)
        if folder and isinstance(model, str):
            model = folder / Path(model).expanduser()
        elif unused := [*tracing, *_given(device=device)]:
            raise InvalidInput(f"The graph is traced already, so leave out `{unused[0]}`.")
        graph = load_graph(model)
        profile = profile_to_publish(model, graph, wanted)
        named_by = str(model) if is_saved(model) else graph.modules[0].type
        path = model_route(name or default_model_name(named_by), "publish")
        body |= _given(facts=graph.traced_with)
    # The document is JSON already, and is too large to parse only to write it again.
    head = _encoded({"if_changed": False} | body).removesuffix(b"}")
    content = b'%b, "graph": %b}' % (head, graph.to_json().encode())
    progress(f"Publishing {len(graph.ops):,} ops ({len(content):,} bytes)")
    published = _post_once(connection, path, content, key, progress)
    if profile:
        version = f"{published['model']}:{published['version']}"
        progress(f"{version}: adding its profile")
        post_profile(connection, version, profile)
    return published


def _post_once(
    connection: Connection, path: str, content: bytes, key: str | None, progress: Progress
) -> Body:
    """However often this is retried, the key lets the server make only one version."""
    if key is not None and not (key.isascii() and key.isprintable() and key.strip()):
        raise InvalidInput("An idempotency key is one line of ASCII letters, digits or signs.")
    headers = {
        "Idempotency-Key": (key or secrets.token_hex(16)).strip(),
        "Content-Type": "application/json",
    }
    return connection.call(
        "POST",
        path,
        content=content,
        headers=headers,
        retry_seconds=_settings().client_retry_seconds,
        progress=progress,
    )


def post_profile(connection: Connection, model: str, profile: "Profile") -> Body:
    return connection.call(
        "POST",
        version_route(model, "profiles"),
        content=profile.to_json().encode(),
        headers={"Content-Type": "application/json"},
    )


def wait_for_job(
    connection: Connection, job: str, timeout: float | None, progress: Progress | None
) -> Body:
    """Return the job once it is ready, or raise why it is not. Waits out a server's restart."""
    outage = _settings().client_outage_seconds
    path, started = job_route(connection, job), time.monotonic()
    shown: list[str] = []
    while True:
        left = float("inf") if timeout is None else started + timeout - time.monotonic()
        try:
            found = connection.call("GET", path, retry_seconds=min(outage, left), progress=progress)
        except Unavailable as error:
            raise Unavailable(f"{error} The job is not lost: {_resume(job)}") from None
        lines = _status_lines(found)
        for line in lines:
            if progress and line not in shown:
                progress(line)
        shown = lines
        if found["status"] not in ("queued", "running"):
            return _outcome(connection, found)
        if left <= 0:
            state = found["waiting"] or f"It is {found['status']}."
            raise TimedOut(f"The job has not ended after {timeout:g} s. {state} {_resume(job)}")
        # Asking at a twentieth of the time so far notices the end at most 5% late.
        pause = (time.monotonic() - started) / 20
        time.sleep(max(_SHORTEST_PAUSE_SECONDS, min(pause, _LONGEST_PAUSE_SECONDS, left)))


def _outcome(connection: Connection, job: Body) -> Body:
    version, key = f"{job['model']}:{job['version']}", job["id"]
    if job.get("kind") == "profile":
        version = f"The profile of {version}"
    if job["status"] == "failed":
        printed = connection.get(route("jobs", key, "log"))["text"]
        hint = f"\nSee what it printed: catalog jobs log {key}" if printed else ""
        raise TraceError(f"{version} failed. {job['error']}{hint}")
    if job["status"] == "cancelled":
        raise Conflict(f"{version} was cancelled. `catalog jobs retry {key}` runs it again.")
    return job


def job_route(connection: Connection, job: str, *rest: str) -> str:
    if names_a_version(job):
        version = connection.get(version_route(job))
        if not version["job"]:
            raise NotFound(f"{job} was published, so no job traced it.")
        job = version["job"]
    return route("jobs", job, *rest)


def _resume(job: str) -> str:
    return f"`catalog jobs wait {job}` follows it."


def _status_lines(job: Body) -> list[str]:
    lines = list(job["notes"])
    if job["status"] in ("queued", "running"):
        lines.append(job["waiting"] or job["stage"])
    return [f"{job['model']}:{job['version']}: {line}" for line in lines]


def trace_request(source: str, tracing: Mapping[str, Any]) -> "TraceRequest":
    from catalog.sources.request import TraceRequest

    if isinstance(tracing.get("weights"), os.PathLike):
        tracing = {**tracing, "weights": os.fspath(tracing["weights"])}
    # The round trip turns tuples into lists, which is how a worker would get them.
    return TraceRequest.checked(source=source, **json.loads(_encoded(_given(**tracing))))


def _pinned(request: "TraceRequest", details: Body) -> "TraceRequest":
    """Fix a registry's model to the version that it names now, and link back to that."""
    spec = request.spec
    pinned = spec.traits.pin and spec.traits.pin(spec.location)
    if not pinned:
        return request
    details.setdefault("weights_uri", pinned[1])
    return request.model_copy(update={"source": str(replace(spec, location=pinned[0]))})


def _trace(
    request: "TraceRequest", device: str | None, tell: Progress, folder: Path | None
) -> "Traced":
    from catalog.client.tracing import trace_apart, trace_here

    # One manifest serves `submit` too, where "auto" is the default.
    device = "cpu" if device is None or device == "auto" else device
    if folder and (request.spec.traits.runs_code or request.spec.local_path or request.weights):
        tell(f"{request.source}: tracing")
        return trace_apart(request, device, folder)
    return trace_here(request, device, tell)


def _is_source(model: object) -> TypeGuard[str]:
    return isinstance(model, str) and (model.startswith(("hf:", "mlflow:")) or not is_saved(model))


def as_source(model: Any) -> Any:
    """The path of a model file is a source. Any other path is a saved graph's."""
    path = os.fspath(model) if isinstance(model, os.PathLike) else ""
    return path if path.lower().endswith(MODEL_SUFFIXES) else model


def _split(options: Body, own: str) -> tuple[Body, Body]:
    """Return the options that say how to trace, and the others."""
    known = [*Options.__annotations__, "name", "device", "idempotency_key", own]
    for name in options.keys() - known:
        raise InvalidInput(str(unknown("option", name, known)))
    given = given_options(options)
    tracing = {name: given.pop(name) for name in Tracing.__annotations__ if name in given}
    return tracing, given


def given_options(options: Body) -> Body:
    """Leave out those that are None, and make one tag a list."""
    given = _given(**options)
    if isinstance(given.get("tags"), str):
        given["tags"] = [given["tags"]]
    return given


def _encoded(body: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            f"{error}. Give plain values, and inputs as shapes such as '1x3x224x224'. For real "
            "tensors, use `client.publish(catalog.trace(model, args))`."
        ) from None


def _settings() -> "ClientSettings":
    from catalog.settings.client import ClientSettings

    return ClientSettings.load()


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def silent(line: str) -> None:
    pass
