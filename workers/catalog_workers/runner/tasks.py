"""The tasks that need torch."""

import errno
import platform
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.error import URLError

import msgspec
import torch

from catalog.errors import CatalogError
from catalog.graph.formatting import bytes_text
from catalog.sources.build import profile_source, trace_source, weight_bytes
from catalog.sources.request import TraceRequest
from catalog_workers.runner.protocol import (
    MAX_MESSAGE_CHARS,
    Described,
    Failed,
    Report,
    Staged,
    Trace,
    Traced,
)

_PUBLISH = "`catalog publish` traces the model in your own environment."
_NEEDS_NAMESPACES = (
    "to a (local) address",
    "gloo/transport",
    "socket has failed",
    "open shared memory object",
)
_OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


def describe(device: str) -> Described | Failed:
    if device == "cpu":
        return Described(f"{platform.machine()}, {torch.get_num_threads()} threads", 0)
    try:
        torch.ones(1, device="cuda").item()
    except Exception as error:  # A CPU build asserts, and each driver fault has its own class.
        return Failed(f"torch {torch.__version__} cannot use it: {error}"[:MAX_MESSAGE_CHARS])
    properties = torch.cuda.get_device_properties(0)
    return Described(properties.name[:128], properties.total_memory)


def trace(task: Trace, report: Callable[[Report], None]) -> Traced | Failed:
    def on_stage(stage: Any) -> None:
        report(Staged(stage))

    folder = Path(task.folder) if task.folder else None
    try:
        request = TraceRequest.checked(**task.request)
        if task.device.startswith("cuda") and task.gpu_bytes:
            total = torch.cuda.get_device_properties(0).total_memory
            torch.cuda.set_per_process_memory_fraction(min(task.gpu_bytes / total, 1.0))
        if refusal := _check_weight_size(request, folder, task.max_weight_bytes):
            return refusal
        make = profile_source if request.profile else trace_source
        made, facts = make(request, task.device, folder=folder, on_stage=on_stage)
        return Traced(
            msgspec.Raw(made.to_json().encode()),
            facts.device == "meta",
            facts.libraries,
            facts.revision,
        )
    except BaseException as error:  # A model may raise anything, KeyboardInterrupt included.
        return _failure(error)


def _check_weight_size(
    request: TraceRequest, folder: Path | None, limit: int | None
) -> Failed | None:
    """Save the minutes that it takes to fill memory with weights that cannot fit."""
    if limit is None:
        return None
    try:
        needed = weight_bytes(request, folder)
    except CatalogError:  # The real build says why, or has no such trouble.
        return None
    if needed is None or needed <= limit:
        return None
    return Failed(
        f"The model's weights take {bytes_text(needed)}, and there is room for "
        f"{bytes_text(limit)}.",
        out_of_memory=True,
    )


def _failure(error: BaseException) -> Failed:
    causes = list(_causes(error))
    message = str(error) if isinstance(error, CatalogError) else f"The trace raised {error!r}."
    advice = "" if "catalog publish" in message else next(filter(None, map(_advice, causes)), "")
    text = f"{message[: MAX_MESSAGE_CHARS - 1000]}\n{advice}".strip()
    return Failed(
        text.encode(errors="replace").decode(), out_of_memory=any(map(_is_out_of_memory, causes))
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(text in str(error) for text in _OUT_OF_MEMORY)


def _advice(error: BaseException) -> str:
    code = error.errno if isinstance(error, OSError) else None
    if (
        isinstance(error, ConnectionError | socket.gaierror | URLError)
        or code == errno.ENETUNREACH
        or type(error).__name__ == "LocalEntryNotFoundError"  # Hugging Face's word for offline.
    ):
        return f"A job has no network. {_PUBLISH}"
    if isinstance(error, RuntimeError) and any(text in str(error) for text in _NEEDS_NAMESPACES):
        return (
            "A process group needs a loopback network, and some shared memory needs /dev/shm. A "
            f"job has these only on a worker whose isolation is `namespaces`. {_PUBLISH}"
        )
    if isinstance(error, ImportError) and "relative import" not in str(error):
        return (
            "The worker has only its own packages and what was uploaded; for local imports, "
            f"submit the folder as FOLDER:file.py:factory. {_PUBLISH}"
        )
    if code in (errno.ENOENT, errno.EACCES, errno.EROFS):
        return (
            "A job reads only what was uploaded, and writes only to its temporary folder. Submit "
            f"the folder with its data, as FOLDER:file.py:factory. {_PUBLISH}"
        )
    if code == errno.ENOSPC:
        return "The job filled its temporary folder (CATALOG_JOB_SCRATCH_BYTES)."
    return ""
