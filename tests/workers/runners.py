"""Driving the real runner in its sandbox, with no service."""

import os
import shutil
import textwrap
from pathlib import Path

import psutil

from catalog.settings.worker import WorkerSettings
from catalog.sources.request import TraceRequest
from catalog_workers import placement
from catalog_workers.runner.child import PROCESS_NAME
from catalog_workers.sandbox import Sandbox


def factory(body="pass"):
    """The text of a file whose `build` runs `body` and then returns a small model."""
    return (
        "import os, socket, subprocess, sys, time\nimport torch\n\n"
        "def build():\n"
        f"{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
        "    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())\n"
        "    return model, (torch.ones(1, 4),), {}\n"
    )


def bubblewrap():
    if found := os.environ.get("CATALOG_BWRAP") or shutil.which("bwrap"):
        return found
    from catalog.stack import programs

    return str(programs.bubblewrap() or "")


def open_sandbox(device="cpu", **settings):
    return Sandbox(device, WorkerSettings(**{"bwrap": bubblewrap(), **settings}))


class Recorder:
    def __init__(self, stop_when=lambda recorder: False):
        self.output = ""
        self.stages = []
        self.notes = []
        self.stop_when = stop_when

    def on_output(self, data):
        self.output += data.decode(errors="replace")

    def on_stage(self, stage):
        self.stages.append(stage)

    def on_note(self, note):
        self.notes.append(note)

    def should_stop(self):
        return self.stop_when(self)


def trace_code(sandbox, code, recorder=None, device="cpu"):
    sandbox.workspace.clear()
    folder = sandbox.workspace.job / "files"
    folder.mkdir()
    Path(folder, "model.py").write_text(code)
    request = TraceRequest(source="model.py:build")
    return placement.trace(sandbox, request, device, folder, recorder or Recorder())


def output_of(sandbox, body):
    """Run `body` as a job that must succeed, and return what it printed."""
    recorder = Recorder()
    trace_code(sandbox, factory(body), recorder)
    return recorder.output


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def runners_under(pid):
    return [process for process in descendants(pid) if _name(process) == PROCESS_NAME]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _name(process):
    try:
        return process.name()
    except psutil.Error:
        return None
