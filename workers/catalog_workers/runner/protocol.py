"""The messages between a worker and its sandbox, one JSON value a line."""

import re
from typing import Annotated, Any, Literal

import msgspec

_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


TASK_FILE = "task.json"
READY = b"."
# What follows comes from a process that runs submitted code, so every part has a bound.
_Text = Annotated[str, msgspec.Meta(max_length=128)]
MAX_MESSAGE_CHARS = 16_000


class Confinement(msgspec.Struct):
    """The isolation level, paths and limits that apply to every job."""

    level: Literal["namespaces", "landlock", "none"]
    folder: str
    scratch: str
    readable: list[str]
    devices: list[str]
    memory_bytes: int
    scratch_bytes: int
    processes: int


class Exit(msgspec.Struct):
    """How a runner ended, as the watchdog reports it. Submitted code cannot forge it."""

    # Negative for a signal.
    code: int
    exceeded: Literal["memory", "processes", "scratch"] | None = None


class Probe(msgspec.Struct, tag=True):
    """Try to read a file and reach a port, both of which the worker made for the purpose."""

    file: str
    port: int


class Describe(msgspec.Struct, tag=True):
    """Show that torch can compute on a device, and say what that is."""

    device: str


class Trace(msgspec.Struct, tag=True):
    request: dict[str, Any]
    device: str
    # The unpacked upload or the fetched config.
    folder: str | None
    # Give up before building a model whose weights are known to need more.
    max_weight_bytes: int | None
    gpu_bytes: int


Task = Probe | Describe | Trace


class Staged(msgspec.Struct, tag=True):
    stage: Literal["building", "tracing", "checking", "profiling"]


class Probed(msgspec.Struct, tag=True):
    reached: list[Literal["files", "the network"]]


class Described(msgspec.Struct, tag=True):
    name: _Text
    # 0 for the CPU.
    memory_bytes: int


class Traced(msgspec.Struct, tag=True):
    # The graph, or if the request asked for one, the profile that holds it.
    document: msgspec.Raw
    weightless: bool
    libraries: Annotated[dict[_Text, _Text], msgspec.Meta(max_length=64)]
    revision: _Text | None = None


class Failed(msgspec.Struct, tag=True):
    message: Annotated[str, msgspec.Meta(max_length=MAX_MESSAGE_CHARS)]
    # A smaller or weightless run may get past this.
    out_of_memory: bool = False


Outcome = Probed | Described | Traced | Failed
Report = Staged | Outcome


def line(message: msgspec.Struct | list[str]) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def strip_controls(text: str) -> str:
    """Remove terminal control codes. Each redraw of a progress bar becomes a line."""
    return _CONTROLS.sub("", _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))
