"""No container engine is needed: the files are checked, and their commands run as processes."""

import json
import runpy
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
from pydantic import SecretStr

from catalog.settings.connections import ConnectionSettings
from catalog.settings.stack import NEO4J_VERSION
from catalog.stack.ports import free_port
from tests.stack import containers
from tests.stack.containers import ROOT
from tests.stack.s3 import s3_bucket
from tests.stacks import Stack, plain_environ, wait_until

pytestmark = [pytest.mark.server, pytest.mark.slow]

SECRETS = ("NEO4J_PASSWORD", "REDIS_PASSWORD", "CATALOG_ADMIN_TOKEN")
SLOW_MODEL = """
import time, torch

def make():
    time.sleep(3)
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU()), (torch.ones(1, 2),), {}
"""


@pytest.fixture
def given():
    return {name: secrets.token_hex(32) for name in SECRETS}


@pytest.fixture(scope="module")
def api_image(tmp_path_factory):
    """The `bin` of what the API's Dockerfile installs, by its own command, from its own context."""
    folder = tmp_path_factory.mktemp("api-image")
    source, venv = folder / "source", folder / "venv"
    (source / "deploy").mkdir(parents=True)
    rules = (ROOT / ".dockerignore").read_text().split()
    left_out = shutil.ignore_patterns(*(Path(rule).name for rule in rules[1:] if rule[0] != "!"))
    for name in (rule[1:] for rule in rules if rule[0] == "!"):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=left_out)
        else:
            shutil.copy(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    words = containers.install_command("deploy/api.Dockerfile")
    words = [word.replace("/opt/catalog", str(venv)) for word in words]
    env = {**plain_environ(), "CATALOG_DASHBOARD": "skip"}  # test_installing.py builds that
    subprocess.run([sys.executable, "-m", *words], cwd=source, env=env, check=True)
    return venv / "bin"


def test_the_api_image_has_no_torch(api_image):
    installed = {path.name for path in api_image.parent.glob("lib/*/site-packages/*")}
    assert {"catalog_api", "s3fs"} <= installed
    assert not installed & {"torch", "torchvision", "nvidia", "triton"}


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(given, missing):
    del given[missing]
    done = containers.compose(given)
    assert done.returncode != 0
    assert missing in done.stderr


def test_compose_publishes_only_the_api_and_keeps_data_in_volumes(given):
    services = json.loads(containers.compose(given, "--profile=gpu").stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["ports"][0]["host_ip"] == "127.0.0.1"
    assert all(service["healthcheck"]["test"] for service in services.values())
    volumes = {name: [v["source"] for v in s.get("volumes", ())] for name, s in services.items()}
    assert volumes["neo4j"] == ["neo4j"]
    assert volumes["api"] == volumes["worker"] == volumes["gpu-worker"] == ["files"]
    assert services["neo4j"]["image"] == f"neo4j:{NEO4J_VERSION}-community"
    (device,) = services["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert "gpu-worker" not in containers.compose_containers(given)


def test_settings_in_dot_env_reach_the_containers_and_the_apis_secrets_no_worker(given, tmp_path):
    settings = runpy.run_path(str(ROOT / "scripts/settings_page.py"))["sections"]()
    private = {
        f"CATALOG_{name.upper()}": secrets.token_hex()
        for section in settings
        for name, field in section.model_fields.items()
        if field.annotation is SecretStr and name not in ConnectionSettings.model_fields
    }
    shared = {"CATALOG_UNISOLATED_CODE": "allow", "HF_TOKEN": "hf", "CATALOG_JOB_SECONDS": "5"}
    lines = (f"{name}={value}\n" for name, value in (given | private | shared).items())
    (tmp_path / ".env").write_text("".join(lines))
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    options = [f"--env-file={tmp_path}/.env", f"--project-directory={tmp_path}"]
    done = containers.compose({}, *options, "--file=docker-compose.yml", "--profile=gpu")
    services = json.loads(done.stdout)["services"]
    assert (private | shared).items() <= services["api"]["environment"].items()
    for worker in (services["worker"], services["gpu-worker"]):
        assert shared.items() <= worker["environment"].items()
        assert not set(private.values()) & set(worker["environment"].values())
        assert int(worker["mem_limit"]) == 8 * 2**30


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"TORCH": "torch"}, ["--no-cache", "torch"]),
        ({"TORCH": "torch<2.9", "TORCH_BACKEND": "cu126"}, ["--torch-backend=cu126", "torch<2.9"]),
    ],
)
def test_the_worker_image_takes_a_choice_of_torch(arguments, words):
    install = containers.instructions("deploy/worker.Dockerfile", "RUN")[-1].rpartition(" uv ")[2]
    printed = subprocess.check_output(["sh", "-c", f"echo {install}"], env=arguments, text=True)
    *_, option, torch, _ = printed.split()
    assert [option, torch] == words


def test_manifests_fit_the_schemas_of_kubernetes():
    resources = containers.kubernetes_resources()
    for resource in resources:
        kubernetes_validate.validate(resource, "1.31", strict=True)
    assert not [resource for resource in resources if resource["kind"] == "Secret"]
    pods = {
        r["metadata"]["name"]: r["spec"]["template"]
        for r in resources
        if "template" in r.get("spec", ())
    }
    assert (
        pods["gpu-worker"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    )
    for pod in pods.values():
        assert pod["spec"]["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert pods["neo4j"]["spec"]["containers"][0]["image"] == f"neo4j:{NEO4J_VERSION}-community"
    for service in (resource for resource in resources if resource["kind"] == "Service"):
        pod = pods[service["metadata"]["name"]]
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        (served,), (exposed,) = service["spec"]["ports"], pod["spec"]["containers"][0]["ports"]
        assert served["port"] == exposed["containerPort"]


def test_every_deployment_gives_neo4j_the_local_settings_and_workers_no_admin_token(given):
    local = containers.read_env_file(ROOT / "catalog/stack/neo4j.conf")
    for deployment in (
        containers.compose_containers(given, "--profile=gpu"),
        containers.kubernetes_containers({"catalog": given, "catalog-s3": {}}),
    ):
        assert local.items() <= containers.neo4j_settings(deployment["neo4j"].env).items()
        assert deployment["neo4j"].env["NEO4J_AUTH"] == f"neo4j/{given['NEO4J_PASSWORD']}"
        cpu, gpu = deployment["worker"], deployment["gpu-worker"]
        assert (gpu.command, gpu.env) == ([*cpu.command[:-1], "cuda:0"], cpu.env)
        assert given["CATALOG_ADMIN_TOKEN"] not in cpu.env.values()


def test_the_commands_of_compose_serve_jobs_with_two_workers(given, servers, api_image, tmp_path):
    given["NEO4J_PASSWORD"] = servers["CATALOG_NEO4J_PASSWORD"]
    serve_two_jobs(containers.compose_containers(given), servers, api_image, tmp_path)
    assert len(list((tmp_path / "volume").glob("v1/*/*"))) == 2  # the upload, and the one graph


def test_the_commands_of_kubernetes_serve_jobs_from_s3(given, servers, api_image, tmp_path):
    given["NEO4J_PASSWORD"] = servers["CATALOG_NEO4J_PASSWORD"]
    with s3_bucket(tmp_path / "s3", "models") as (aws, bucket):
        storage = {**aws, "CATALOG_FILES_URL": "s3://models/catalog"}
        deployment = containers.kubernetes_containers({"catalog": given, "catalog-s3": storage})
        serve_two_jobs(deployment, servers, api_image, tmp_path)
        assert len(bucket.find("models/catalog/v1")) == 2


def serve_two_jobs(deployment, servers, api_image, folder):
    """Neo4j is the one of `servers`, which runs with the deployments' settings."""
    bolt, redis, http = servers["CATALOG_NEO4J_URL"].rpartition(":")[2], free_port(), free_port()
    here = {
        "neo4j:7687": f"127.0.0.1:{bolt}",
        "redis:6379": f"127.0.0.1:{redis}",
        "7687": bolt,
        "6379": str(redis),
        "8474": str(http),
        "/files": str(folder / "volume"),
    }
    deployment = {name: container.rewritten(here) for name, container in deployment.items()}
    deployment["redis"].command.extend(["--bind", "127.0.0.1"])
    api, worker = deployment["api"], deployment["worker"]
    token = api.env["CATALOG_ADMIN_TOKEN"]
    url = f"http://127.0.0.1:{http}"
    user = Stack(folder / "user", [api_image / "catalog"], CATALOG_URL=url, CATALOG_TOKEN=token)
    (folder / "model.py").write_text(SLOW_MODEL)

    def get(path):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.get(f"{url}/api/v1{path}", headers=headers, timeout=60).json()["items"]

    with containers.host(folder) as host:
        assert not any(host.is_healthy(deployment[name]) for name in ("redis", "api", "worker"))
        host.start("redis", deployment["redis"])
        host.start("api", api, api_image)
        for replica in range(worker.replicas):
            host.start(f"worker-{replica}", worker)
        for name in ("neo4j", "redis", "api", "worker"):
            wait_until(lambda name=name: host.is_healthy(deployment[name]), 300, name)
        wait_until(lambda: len(get("/workers")) == 2, 300, "two workers")

        for name in ("first", "second"):
            user.run("submit", "model.py:make", "--name", name, "--no-wait", cwd=folder)
        wait_until(lambda: all(job["status"] not in ("queued", "running") for job in get("/jobs")))
        jobs = get("/jobs")
        assert [job["status"] for job in jobs] == ["ready", "ready"], jobs
        assert len({job["worker"] for job in jobs}) == 2
        answer = json.loads(user.run("feeders", "second", "1", "--json").stdout)
        assert [item["path"] for item in answer["items"]] == ["0"]

        saved = user.run("backup", folder / "backup.zip", env=api.env)
        assert "2 models and 2 versions" in saved.stdout
