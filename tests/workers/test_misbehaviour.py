"""A model that misbehaves fails alone, with the reason. All share one sandbox, to show that."""

import json
import os
import sys

import pytest

from catalog.errors import TraceError
from catalog.sources.request import TraceRequest
from catalog_workers import placement
from catalog_workers.forkserver import RunnerLost, Stopped
from tests.workers.runners import (
    Recorder,
    descendants,
    factory,
    open_sandbox,
    output_of,
    runners_under,
    trace_code,
)

# Writes a line to the pipe that carries the result, as if it were the runner itself.
FORGE = """
    import stat
    for descriptor in range(3, 64):
        try:
            is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        except OSError:
            continue
        if is_pipe:
            with open(descriptor, "wb") as pipe:
                pipe.write({payload} + b"\\n")
    os._exit(0)
"""


@pytest.fixture(scope="module")
def sandbox():
    limits = {"job_memory_bytes": 2**30, "job_output_bytes": 2**20, "job_result_bytes": 2**22}
    with open_sandbox(job_processes=8, **limits) as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise ValueError('no such head')", r'(?s)"model.py", line 5, in build.*no such head'),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("raise ValueError('\\x1b[2Jcleared \\udc80')", "ValueError: cleared"),
        ("import ctypes; ctypes.string_at(0)", "crashed with SIGSEGV"),
        ("os.abort()", "crashed with SIGABRT"),
        ("sys.exit(3)", "called exit"),
        ("exit()", "called exit"),
        ("os._exit(0)", "called exit with status 0"),
        ("os._exit(137)", "called exit with status 137"),
        ("while True: print('x' * 1000)", "CATALOG_JOB_OUTPUT_BYTES"),
        ("while True: os.write(2, bytes(65536))", "CATALOG_JOB_OUTPUT_BYTES"),
        ("hoard = [b'x' * 2**26 for _ in range(32)]; time.sleep(600)", "more than 1 GiB of memory"),
        ("torch.empty(2**48)", "allocate memory"),
        (
            "[subprocess.Popen(['sleep', '600']) for _ in range(12)]; time.sleep(600)",
            "CATALOG_JOB_PROCESSES",
        ),
    ],
)
def test_it_fails_with_the_reason(sandbox, body, reason):
    with pytest.raises(TraceError, match=reason) as failure:
        trace_code(sandbox, factory(body))
    assert "catalog_workers" not in str(failure.value)
    assert output_of(sandbox, "print('well')") == "well\n"


def test_a_loop_is_stopped(sandbox, monkeypatch):
    monkeypatch.setattr(sandbox, "settings", sandbox.settings.model_copy(update={"job_seconds": 1}))
    body = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass"
    with pytest.raises(TraceError, match="time limit of 1 s"):
        trace_code(sandbox, factory(body))
    assert not runners_under(os.getpid())


def test_memory_counts_over_all_of_a_jobs_processes(sandbox):
    child = [sys.executable, "-c", "import time; hoard = b'x' * 2**29; time.sleep(600)"]
    body = f"[subprocess.Popen({child!r}) for _ in range(3)]; time.sleep(600)"
    with pytest.raises(TraceError, match="CATALOG_JOB_MEMORY_BYTES"):
        trace_code(sandbox, factory(body))


def test_pages_that_forks_share_count_once(sandbox):
    body = """
        for _ in range(6):
            if not os.fork():
                time.sleep(600)
        time.sleep(0.6)
        print("fits")
    """
    assert output_of(sandbox, body) == "fits\n"


def test_a_crash_leaves_its_place_in_the_log(sandbox):
    recorder = Recorder()
    with pytest.raises(TraceError):
        trace_code(sandbox, factory("import ctypes; ctypes.string_at(0)"), recorder)
    assert 'model.py", line 5 in build' in recorder.output


def test_a_thread_that_never_ends_does_not_hold_the_job(sandbox):
    body = "import threading; threading.Thread(target=time.sleep, args=(600,)).start()"
    assert trace_code(sandbox, factory(body)).graph.feeders("1") == ["0"]


def traced(document, **libraries):
    fields = {"type": "Traced", "document": document, "weightless": False, "libraries": libraries}
    return repr(json.dumps(fields).encode())


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ("__import__('pickle').dumps(print)", "other than a result"),
        ("""b'{"type": "Traced", "document": ' + b'[' * 10**6""", "other than a result"),
        ("""b'{"type": "Staged", "stage": "done"}'""", "other than a result"),
        ("""b'{"type": "Staged", "stage": "tracing"}\\n' * 1000""", "other than a result"),
        ("""b'{"type": "Probed", "reached": []}'""", "not valid"),
        ("b' ' * 2**23", "CATALOG_JOB_RESULT_BYTES"),
        (traced({"format": "torch-catalog-graph", "version": 1}), "not valid"),
        (traced({}, torch="\x1b[2J"), "(?s)not valid.*libraries"),
    ],
    ids=["pickle", "deep", "stage", "chatter", "other kind", "huge", "document", "library"],
)
def test_a_forged_result_is_refused(sandbox, payload, reason):
    with pytest.raises(TraceError, match=reason):
        trace_code(sandbox, factory(FORGE.format(payload=payload)))


def test_a_job_can_be_stopped(sandbox):
    with pytest.raises(Stopped):
        trace_code(sandbox, factory("print('in'); time.sleep(600)"), Recorder(lambda r: r.output))
    assert not runners_under(os.getpid())


def test_a_model_too_large_for_memory_goes_weightless(sandbox):
    body = """
        layers = [torch.nn.Linear(8192, 8192) for _ in range(16)]
        return torch.nn.Sequential(*layers), (torch.ones(1, 8192),), {}
    """
    recorder = Recorder()
    graph, environment, *_ = trace_code(sandbox, factory(body), recorder, device="auto")
    assert (environment.device, graph.feeders("15")) == ("meta", ["14"])
    assert recorder.notes == ["Out of memory on cpu, so the job fell back to a weightless trace."]


def test_a_zoo_model_is_weighed_before_it_is_built(sandbox):
    request = TraceRequest(source="torchvision:resnet18", arguments={"num_classes": 10**8})
    recorder = Recorder()
    _, environment, *_ = placement.trace(sandbox, request, "auto", None, recorder)
    assert environment.device == "meta"
    assert "weights take 191 GiB" in recorder.output
    assert recorder.stages == ["building", "tracing"]


def test_when_the_fallback_fails_too_both_reasons_are_given(sandbox):
    body = "assert not torch.empty(2**48).is_meta, 'needs real weights'"
    with pytest.raises(TraceError, match=r"(?s)On cpu: .*allocate memory.*On meta: .*real weights"):
        trace_code(sandbox, factory(body), device="auto")


def test_no_job_imports_torch(sandbox):
    """A module that was imported anew would lie at another address each time."""
    body = "print(id(sys.modules['torch']), id(sys.modules['torchvision']))"
    assert output_of(sandbox, body) == output_of(sandbox, body)


@pytest.mark.slow
def test_a_killed_fork_server_loses_one_attempt_and_comes_back(sandbox):
    def kill_the_server(recorder):
        for runner in runners_under(os.getpid()) if recorder.output else ():
            ours = descendants(os.getpid())
            for topmost in [parent for parent in runner.parents() if parent in ours][-1:]:
                topmost.kill()

    with pytest.raises(RunnerLost):
        trace_code(sandbox, factory("print('in'); time.sleep(600)"), Recorder(kill_the_server))
    assert output_of(sandbox, "print('well')") == "well\n"
