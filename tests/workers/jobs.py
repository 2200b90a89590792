"""Submitting jobs over HTTP and following them."""

import io
import subprocess
import sys
import uuid
import zipfile
from contextlib import contextmanager

from tests.stacks import plain_environ, wait_until
from tests.workers.runners import bubblewrap, factory

TINY_BERT = {
    "model_type": "bert",
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "vocab_size": 16,
}


def unique(prefix="job"):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def gated(gate):
    """A factory that says "started" and then waits until that file exists."""
    return factory(f"print('started')\nwhile not os.path.exists('{gate}'): time.sleep(0.05)")


def upload(http, content):
    response = http.post("/uploads", content=content)
    assert response.status_code == 201, response.text
    return response.json()["upload"]


def try_submit(http, source="model.py:build", content=None, name=None, headers=None, **fields):
    if content is not None:
        fields["upload"] = upload(http, content)
    body = {"source": source, **fields}
    return http.post(f"/models/{name or unique()}/versions", json=body, headers=headers)


def submit(http, *arguments, **fields):
    """Return the job's id."""
    response = try_submit(http, *arguments, **fields)
    assert response.status_code == 202, response.text
    return response.json()["job"]


def job_of(http, job):
    return http.get(f"/jobs/{job}").raise_for_status().json()


def log_of(http, job):
    return http.get(f"/jobs/{job}/log").raise_for_status().json()["text"]


def started(http, job, times=1):
    wait_until(lambda: log_of(http, job).count("started") >= times, what="the model to start")


def ended(http, job):
    def finished():
        found = job_of(http, job)
        return found if found["status"] not in ("queued", "running") else None

    return wait_until(finished, seconds=300, what="the job to end")


def ready(http, job):
    """Return the job's version, which must become ready."""
    found = ended(http, job)
    assert found["status"] == "ready", found["error"]
    return version_of(http, found)


def version_of(http, job):
    return http.get(f"/models/{job['model']}/versions/{job['version']}").json()


def feeders(http, version, layer):
    route = f"/models/{version['model']}/versions/{version['number']}/feeders"
    answer = http.get(route, params={"of": layer}).raise_for_status().json()
    return [item["path"] for item in answer["items"]]


@contextmanager
def extra_worker(stack, queue, **variables):
    """Run `catalog worker` as another host would: with connection settings, and no home."""
    environ = {**plain_environ(), **stack.env, "CATALOG_BWRAP": bubblewrap(), **variables}
    command = [sys.executable, "-P", "-m", "catalog.cli", "worker", "--queue", queue]
    with subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL) as process:

        def listed():
            assert process.poll() is None, "The worker has ended"
            return process.pid in [w["pid"] for w in stack.http.get("/workers").json()["items"]]

        try:
            wait_until(listed, what="the worker to start")
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
