"""Workers that a team adds, on queues of their own."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from catalog_api.routes.jobs import is_open
from tests.stacks import Stack, private_stack, wait_until
from tests.workers.jobs import (
    TINY_BERT,
    ended,
    extra_worker,
    gated,
    job_of,
    log_of,
    ready,
    started,
    submit,
    try_submit,
    unique,
    zip_of,
)
from tests.workers.runners import descendants, factory, is_gone


@pytest.fixture
def hub():
    """A hub with one model, which notes the files that it is asked for."""
    asked = []
    files = {
        "/acme/tiny/resolve/main/config.json": TINY_BERT,
        f"/api/models/acme/tiny/tree/{'a' * 40}": [
            {"type": "file", "path": name, "size": 1, "oid": "b" * 40}
            for name in ("config.json", "model.safetensors", "modeling.py")
        ],
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            found = files.get(self.path.partition("?")[0])
            body = json.dumps(found).encode() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("ETag", '"1"')
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.slow
def test_a_teams_worker_has_its_packages_and_its_hub_and_hands_a_job_back(stack, hub, tmp_path):
    http, queue, (hub_url, asked) = stack.http, unique("team"), hub
    (tmp_path / "packages/team_nets").mkdir(parents=True)
    (tmp_path / "packages/team_nets/__init__.py").write_text(factory())
    early = submit(http, "team_nets:build", queue=queue)
    assert f"--queue {queue}" in job_of(http, early)["waiting"]
    assert "catalog publish" in ended(http, submit(http, "team_nets:build"))["error"]

    variables = {
        "PYTHONPATH": str(tmp_path / "packages"),
        "HF_ENDPOINT": hub_url,
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_CACHE": str(tmp_path / "hub/cache"),
        "HF_HUB_OFFLINE": "0",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with extra_worker(stack, queue, **variables) as worker:
        assert ready(http, early)["params"] == 20
        assert "transformers" in ready(http, submit(http, "hf:acme/tiny", queue=queue))["libraries"]
        assert {path for path in asked if "/resolve/" in path} == {
            "/acme/tiny/resolve/main/config.json"
        }
        assert "Check the name" in ended(http, submit(http, "hf:acme/nope", queue=queue))["error"]

        job = submit(http, content=gated(tmp_path / "never"), queue=queue)
        started(http, job)
        family = descendants(worker.pid)
        worker.terminate()
        assert worker.wait(60) == 0
    found = job_of(http, job)
    assert found["status"] == "queued"
    assert found["notes"] == ["Its worker was stopped, so the job was queued again."]
    assert "No live worker" in found["waiting"]
    assert all(map(is_gone, family))
    http.post(f"/jobs/{job}/cancel")


@pytest.mark.slow
def test_an_open_catalog_refuses_code_that_it_cannot_isolate(stack, services, tmp_path):
    http, queue = stack.http, unique("bare")
    proxied = {"X-Forwarded-For": "127.0.0.1"}
    code = {"content": factory("print('ran')"), "queue": queue}
    early = submit(http, headers=proxied, **code)
    with extra_worker(stack, queue, CATALOG_ISOLATION="none"):
        (listed,) = (w for w in http.get("/workers").json()["items"] if w["queue"] == queue)
        assert (listed["isolation"], listed["isolation_detail"]) == (
            "none",
            "CATALOG_ISOLATION is none.",
        )

        refusal = try_submit(http, headers=proxied, **code)
        assert refusal.status_code == 403
        assert "CATALOG_UNISOLATED_CODE=allow" in refusal.json()["detail"]
        assert try_submit(http, "torch.nn:ReLU", headers=proxied, queue=queue).status_code == 403

        path = {"arguments": {"checkpoint_path": str(tmp_path)}, "queue": queue}
        assert try_submit(http, "timm:resnet18", headers=proxied, **path).status_code == 403

        zoo = {"inputs": ["1x3x32x32"], "queue": queue}
        ready(http, submit(http, "torchvision:squeezenet1_1", headers=proxied, **zoo))
        ready(http, submit(http, **code))
        assert "isolate" in job_of(http, early)["waiting"]
        assert log_of(http, early) == ""

        opted_in = {"CATALOG_STACK_ROLES": "api", "CATALOG_UNISOLATED_CODE": "allow"}
        with private_stack(tmp_path, **services.env, **opted_in) as trusting:
            ready(http, submit(trusting.http, headers=proxied, **code))
    http.post(f"/jobs/{early}/cancel")


@pytest.mark.parametrize(
    ("host", "isolated"),
    [
        ("127.0.0.1", False),
        ("::1", False),
        ("localhost", False),
        ("0.0.0.0", True),
        ("::", True),
        ("catalog.example", True),
    ],
)
def test_any_address_but_loopback_counts_as_open(host, isolated):
    assert is_open(host, {}) == isolated


@pytest.mark.slow
def test_an_upload_over_the_limit_is_refused_however_it_is_sent(services, tmp_path):
    limits = {"CATALOG_UPLOAD_BYTES": "1000", "CATALOG_ARCHIVE_BYTES": "5000"}
    with private_stack(tmp_path, **services.env, CATALOG_STACK_ROLES="api", **limits) as small:
        for content, setting in [
            (b"x" * 1001, "CATALOG_UPLOAD_BYTES"),
            (iter([b"x" * 600] * 2), "CATALOG_UPLOAD_BYTES"),
            (zip_of({"a": "0" * 5001}), "CATALOG_ARCHIVE_BYTES"),
        ]:
            response = small.http.post("/uploads", content=content)
            assert response.status_code == 413
            assert setting in response.json()["detail"]
        assert small.http.post("/uploads", content=b"x" * 1000).status_code == 201


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "needs a catalog to join"), (["--device", "auto"], "cpu or cuda:N")],
)
def test_the_worker_command_says_what_it_lacks(tmp_path, options, message):
    done = Stack(tmp_path).run("worker", *options, check=False)
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.slow
def test_a_job_that_waits_for_disk_space_says_so(stack):
    http, queue = stack.http, unique("full")
    with extra_worker(stack, queue, CATALOG_MIN_FREE_BYTES=str(2**60)):
        unseen = f"return torch.nn.Linear(1, {1000 + os.getpid() % 9000}), torch.ones(1, 1)"
        job = submit(http, content=factory(unseen), queue=queue)
        wait_until(lambda: job_of(http, job)["stage"] == "writing")
        assert "nearly full" in wait_until(lambda: job_of(http, job)["waiting"], 60)
        assert http.post(f"/jobs/{job}/cancel").json()["waiting"] is None
