"""The ways in, and the life of a job, over HTTP on the real stack."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stacks import wait_until
from tests.workers.jobs import (
    TINY_BERT,
    ended,
    feeders,
    job_of,
    log_of,
    ready,
    started,
    submit,
    try_submit,
    unique,
    upload,
    version_of,
    zip_of,
)
from tests.workers.runners import factory, runners_under

PROJECT = {
    "nets/__init__.py": "",
    "nets/blocks.py": "import torch\nblock = lambda width: torch.nn.Linear(width, width)\n",
    "nets/model.py": (
        "import json, torch\nfrom .blocks import block\n"
        "def build(depth=2):\n"
        "    width = json.load(open('data/settings.json'))['width']\n"
        "    return torch.nn.Sequential(*(block(width) for _ in range(depth)))\n"
    ),
    "data/settings.json": '{"width": 5}',
}
ENDLESS = factory("print('started'); time.sleep(600)")


@pytest.fixture
def http(stack):
    return stack.http


def token(http, role, team=None):
    created = http.post("/tokens", json={"name": unique(), "role": role, "team": team}).json()
    return {"Authorization": f"Bearer {created['token']}"}


def test_a_zoo_model_with_arguments(http):
    response = try_submit(
        http,
        "torchvision:resnet18",
        arguments={"num_classes": 7},
        inputs=["(2, 3, 32, 32)"],
        mode="train",
        git_commit="abc123",
    )
    assert (response.status_code, response.json()["version"]) == (202, 1)
    assert response.headers["location"].endswith(f"/jobs/{response.json()['job']}")
    version = ready(http, response.json()["job"])
    assert feeders(http, version, "layer2.1.bn1") == ["layer2.1.conv1"]
    assert version["params"] == 11_176_512 + 513 * 7
    assert (version["mode"], version["device"], version["git_commit"]) == ("train", "cpu", "abc123")
    assert "2x3x32x32" in version["inputs"][0]
    assert {"torch", "torchvision"} <= version["libraries"].keys()


def test_a_python_file_saved_on_windows(http):
    content = ("\ufeff" + factory("print('héllo')").replace("\n", "\r\n")).encode()
    job = submit(http, content=content)
    assert feeders(http, ready(http, job), "1") == ["0"]
    assert log_of(http, job) == "héllo\n"


@pytest.mark.parametrize("source", ["nets/model.py:build", "nets.model:build"])
@pytest.mark.parametrize("wrapper", ["", "project/"])
def test_a_zip_with_local_imports_and_data(http, source, wrapper):
    content = zip_of({wrapper + name: text for name, text in PROJECT.items()})
    job = submit(http, source, content, arguments={"depth": 3}, inputs=["1x5"])
    assert ready(http, job)["params"] == 3 * 30


def test_an_installed_factory(http):
    arguments = {"d_model": 4, "nhead": 2, "dim_feedforward": 4}
    job = submit(http, "torch.nn:TransformerEncoderLayer", arguments=arguments, inputs=["3x1x4"])
    assert "linear2" in feeders(http, ready(http, job), "dropout2")


def test_a_config_folder_is_traced_without_its_code(http):
    config = {**TINY_BERT, "auto_map": {"AutoModel": "custom.Model", "AutoConfig": "custom.Config"}}
    content = zip_of({"config.json": json.dumps(config), "custom.py": "print('hub code ran')"})
    job = submit(http, "hf:.", content, device="meta")
    assert ready(http, job)["device"] == "meta"
    assert "hub code ran" not in log_of(http, job)


def test_a_model_that_raises_fails_with_its_own_frames(http):
    code = """import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return x @ torch.ones(3, 3)
"""
    job = ended(http, submit(http, "net.py:Net", code, inputs=["1x4"]))
    assert job["status"] == "failed"
    assert 'File "net.py", line 4, in forward' in job["error"]
    assert "shapes cannot be multiplied" in job["error"]
    assert job["error"].count("File ") == 1
    assert version_of(http, job)["status"] == "failed"
    assert http.get(f"/models/{job['model']}/versions/1/feeders?of=x").status_code == 409


def test_an_unknown_model_or_factory_gets_the_nearest_names(http):
    assert "Nearest: resnet18" in ended(http, submit(http, "torchvision:resnet81"))["error"]
    assert "Nearest: build" in ended(http, submit(http, "m.py:biuld", factory()))["error"]


@pytest.mark.parametrize(
    ("source", "content", "fields", "status", "message"),
    [
        ("model.py:build", None, {}, 422, "reads no path of its own"),
        ("hf:./folder", None, {}, 422, "reads no path of its own"),
        ("{here}/model.py:build", "x", {}, 422, "reads no path of its own"),
        ("../model.py:build", "x", {}, 422, "reads no path of its own"),
        ("{here}:model:build", None, {}, 422, "reads no path of its own"),
        ("hf:{here}", zip_of({"config.json": "{}"}), {}, 422, "reads no path of its own"),
        ("torchvision:resnet18", "x", {}, 422, "uses no upload"),
        ("pkg.model:build", "x", {}, 422, "needs a zip"),
        ("modle.py:build", zip_of({"model.py": ""}), {}, 404, "Nearest: model.py"),
        ("model.py:build", None, {"upload": "0" * 64}, 404, "Upload it again"),
        ("weights.ckpt", None, {}, 422, "def build"),
        ("resnet18", None, {}, 422, "torchvision:resnet18"),
        ("torchvision:resnet18", None, {"device": "tpu"}, 422, "not a device"),
        ("torchvision:resnet18", None, {"queue": "a b"}, 422, "not a queue"),
        ("torchvision:resnet18", None, {"inputs": ["1xx3"]}, 422, "not an input"),
        ("torchvision:resnet18", None, {"devise": "cpu"}, 422, "devise"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_submission_takes_no_version(
    http, tmp_path, source, content, fields, status, message
):
    (tmp_path / "model.py").write_text(factory())
    name = unique()
    response = try_submit(http, source.format(here=tmp_path), content, name, **fields)
    assert response.status_code == status
    assert message in response.json()["detail"]
    assert http.get(f"/models/{name}").status_code == 404


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"content": b""}, "neither a zip nor Python"),
        ({"content": b"\x80\x02\0pickle"}, "neither a zip nor Python"),
        ({"content": zip_of({"../a.py": ""})}, "outside the upload"),
        ({"files": {"file": b"x = 1"}}, "--data-binary"),
    ],
)
def test_a_bad_upload_is_refused(http, request_, message):
    response = http.post("/uploads", **request_)
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_concurrent_submissions_get_distinct_numbers_and_share_a_graph(http):
    name, digest = unique(), upload(http, factory())
    with ThreadPoolExecutor(6) as pool:
        jobs = list(pool.map(lambda _: submit(http, name=name, upload=digest), range(6)))
    versions = [ready(http, job) for job in jobs]
    assert sorted(version["number"] for version in versions) == [1, 2, 3, 4, 5, 6]
    assert len({version["graph"] for version in versions}) == 1

    first = http.get("/jobs", params={"model": name, "limit": 4}).json()
    rest = http.get("/jobs", params={"model": name, "cursor": first["next"]}).json()
    assert [job["version"] for job in first["items"] + rest["items"]] == [6, 5, 4, 3, 2, 1]
    assert http.get("/jobs", params={"model": name, "status": "failed"}).json()["items"] == []


def test_an_idempotency_key_makes_a_retry_safe(http):
    same = {
        "name": unique(),
        "upload": upload(http, factory()),
        "headers": {"Idempotency-Key": "k"},
    }
    with ThreadPoolExecutor(4) as pool:
        (job,) = set(pool.map(lambda _: submit(http, **same), range(4)))
    ready(http, job)
    assert submit(http, **same) == job
    assert try_submit(http, device="cpu", **same).status_code == 422
    assert http.get(f"/models/{same['name']}").json()["versions"] == 1


def test_a_job_for_a_missing_device_waits_and_says_why(http):
    job = submit(http, "torchvision:resnet18", device="cuda:7")
    ready(http, submit(http, content=factory()))
    found = job_of(http, job)
    assert found["status"] == "queued"
    assert "catalog worker --device cuda:7" in found["waiting"]
    assert http.post(f"/jobs/{job}/cancel").json()["status"] == "cancelled"


def test_a_running_job_shows_its_stage_and_can_be_cancelled_and_retried(stack, http):
    job = submit(http, content=ENDLESS)
    started(http, job)
    behind = submit(http, content=factory())
    found, log = job_of(http, job), http.get(f"/jobs/{job}/log").json()
    assert (found["status"], found["stage"], log["done"]) == ("running", "building", False)
    assert "busy" in job_of(http, behind)["waiting"]
    (worker,) = (w for w in http.get("/workers").json()["items"] if w["job"] == job)
    assert worker["isolation"] == found["isolation"] != "none"
    assert http.post(f"/jobs/{job}/retry").status_code == 409

    assert http.post(f"/jobs/{job}/cancel").json()["status"] == "cancelled"
    ready(http, behind)
    assert version_of(http, found)["status"] == "cancelled"
    assert http.post(f"/jobs/{behind}/cancel").status_code == 409

    assert http.post(f"/jobs/{job}/retry").json()["version"] == found["version"]
    started(http, job, times=2)
    assert (
        http.get(f"/jobs/{job}/log", params={"offset": log["offset"]}).json()["text"] == "started\n"
    )

    http.post(f"/jobs/{job}/cancel")
    assert http.delete(f"/models/{found['model']}").is_success
    assert http.get(f"/jobs/{job}").status_code == 404
    wait_until(lambda: not runners_under(stack.pid("worker")), what="the runner to end")


def test_a_long_log_keeps_its_start_and_end_as_plain_text(http):
    body = "print('\\x1b[31mfirst\\x1b[0m\\0 🙂'); print('x' * 10**6); print('last')"
    job = submit(http, content=factory(body))
    ready(http, job)
    log = log_of(http, job)
    assert log.startswith("first 🙂\n")
    assert log.endswith("last\n")
    assert "left out: CATALOG_JOB_LOG_BYTES" in log
    assert len(log) < 300_000


def test_a_crash_fails_one_job_and_the_next_is_served(http):
    crash = submit(http, content=factory("import ctypes; ctypes.string_at(0)"))
    ready(http, submit(http, content=factory()))
    found = job_of(http, crash)
    assert (found["status"], found["attempts"]) == ("failed", 1)
    assert "SIGSEGV" in found["error"]


def test_only_its_submitter_its_team_or_an_admin_steers_a_job(http):
    owner, teammate = (token(http, "submitter", "search") for _ in range(2))
    stranger, reader = token(http, "submitter", "ads"), token(http, "reader", "search")
    assert try_submit(http, "torchvision:resnet18", headers=reader).status_code == 403
    assert http.post("/uploads", content="x", headers=reader).status_code == 403
    job = submit(http, "torchvision:resnet18", queue=unique(), headers=owner)
    assert http.get(f"/jobs/{job}", headers=reader).status_code == 200
    for action in ("cancel", "retry"):
        for outsider in (stranger, reader):
            assert http.post(f"/jobs/{job}/{action}", headers=outsider).status_code == 403
        assert http.post(f"/jobs/{job}/{action}", headers=teammate).status_code == 200
    assert http.post(f"/jobs/{job}/cancel", headers=owner).status_code == 200
