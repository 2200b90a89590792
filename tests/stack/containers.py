"""Reads the deployment files with their own tools, and runs their containers as processes."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from catalog.stack import processes, programs
from catalog.stack.cache import conda_prefix
from catalog.stack.processes import Service
from tests.stacks import plain_environ

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Container:
    command: list[str]
    env: dict[str, str]
    replicas: int = 1
    # A command that succeeds once the container is healthy.
    probe: list[str] | None = None

    def rewritten(self, words):
        """Swap each of `words`, a container's host, port or volume, for this machine's."""
        pattern = re.compile("|".join(rf"(?<!\w){re.escape(word)}(?!\w)" for word in words))

        def swap(text):
            return pattern.sub(lambda match: words[match[0]], text)

        return replace(
            self,
            command=[swap(word) for word in self.command],
            env={name: swap(value) for name, value in self.env.items()},
            probe=self.probe and [swap(word) for word in self.probe],
        )


def read_env_file(path):
    lines = (line for line in path.read_text().splitlines() if line and line[0] != "#")
    return dict(line.split("=", 1) for line in lines)


def neo4j_settings(env):
    """Return the settings that Neo4j's image makes of its environment."""
    return {
        name.removeprefix("NEO4J_").replace("_", ".").replace("..", "_"): value
        for name, value in env.items()
        if name.startswith("NEO4J_") and name != "NEO4J_AUTH"
    }


def instructions(dockerfile, name):
    text = (ROOT / dockerfile).read_text().replace("\\\n", " ")
    return re.findall(rf"^{name} (.*)$", text, re.MULTILINE)


def install_command(dockerfile):
    """Return the words of the Dockerfile's `uv pip install`."""
    steps = (step for run in instructions(dockerfile, "RUN") for step in run.split("&&"))
    words = next(shlex.split(step) for step in steps if "uv pip install" in step)
    return words[words.index("uv") :]


def compose(secrets, *options):
    program = conda_prefix("docker-compose", "Docker Compose", "docker-compose")
    command = [program / "bin/docker-compose", "--env-file=/dev/null", *options]
    return subprocess.run(
        [*command, "config", "--format=json"],
        cwd=ROOT,
        env={**plain_environ(), **secrets},
        capture_output=True,
        text=True,
    )


def compose_containers(secrets, *options):
    done = compose(secrets, *options)
    assert done.returncode == 0, done.stderr
    return {
        name: Container(
            service.get("command") or _default_command(service.get("build", {}).get("dockerfile")),
            service["environment"],
            service.get("deploy", {}).get("replicas", 1),
            service["healthcheck"]["test"][1:],
        )
        for name, service in json.loads(done.stdout)["services"].items()
    }


def kubernetes_resources():
    kubectl = conda_prefix("kubectl", "kubectl", "kubernetes-client") / "bin/kubectl"
    return list(
        yaml.safe_load_all(subprocess.check_output([kubectl, "kustomize", ROOT / "deploy"]))
    )


def kubernetes_containers(secrets):
    """`secrets` maps the name of each Secret to its keys and values."""
    resources = kubernetes_resources()
    maps = {r["metadata"]["name"]: r["data"] for r in resources if r["kind"] == "ConfigMap"}
    return {
        resource["metadata"]["name"]: _pod_container(resource["spec"], maps, secrets)
        for resource in resources
        if resource["kind"] in ("Deployment", "StatefulSet")
    }


def _pod_container(workload, maps, secrets):
    (container,) = workload["template"]["spec"]["containers"]
    env = {}

    def expand(text):
        return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)

    for source in container.get("envFrom", ()):
        ((kind, reference),) = source.items()
        known = maps if kind == "configMapRef" else secrets
        if reference["name"] in known or not reference.get("optional"):
            env |= known[reference["name"]]
    for variable in container["env"]:
        secret = variable.get("valueFrom", {}).get("secretKeyRef")
        value = secrets[secret["name"]][secret["key"]] if secret else expand(variable["value"])
        env[variable["name"]] = value
    built = re.match(r"torch-catalog-(\w+):", container["image"])
    command = container.get("command") or _default_command(
        built and f"deploy/{built[1]}.Dockerfile"
    )
    ports = {port["name"]: port["containerPort"] for port in container.get("ports", ())}
    probe = _probe_command(container.get("startupProbe") or container["readinessProbe"], ports)
    return Container([expand(word) for word in command], env, workload["replicas"], probe)


def _probe_command(probe, ports):
    if "httpGet" in probe:
        url = f"http://127.0.0.1:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"
        return ["python", "-c", f"import httpx; httpx.get({url!r}).raise_for_status()"]
    if "tcpSocket" in probe:
        return ["bash", "-c", f"</dev/tcp/127.0.0.1/{ports[probe['tcpSocket']['port']]}"]
    return probe["exec"]["command"]


def _default_command(dockerfile):
    return json.loads(instructions(dockerfile, "CMD")[-1]) if dockerfile else []


class Host:
    """Runs each container in a folder of its own, with nothing but its own variables."""

    def __init__(self, folder):
        self._folder = folder
        self._running = []

    def start(self, name, container, programs_folder=None):
        home = self._folder / name
        (home / "logs").mkdir(parents=True)
        command = self._isolated(container.command, container, home, programs_folder)
        self._running.append(Service(name, home, command))
        self._running[-1].start()

    def is_healthy(self, container, programs_folder=None):
        for service in self._running:
            assert not service.poll_exit(), service.log_tail()
        command = self._isolated(container.probe, container, self._folder, programs_folder)
        return subprocess.run(command, capture_output=True).returncode == 0

    def stop(self):
        processes.stop([service.identity for service in self._running], 5)

    @staticmethod
    def _isolated(command, container, home, programs_folder):
        folders = [programs_folder or Path(sys.executable).parent, programs.redis_server().parent]
        path = ":".join([*map(str, folders), "/usr/bin", "/bin"])
        env = {"PATH": path, "HOME": home, **container.env}
        return ["env", "-i", *(f"{name}={value}" for name, value in env.items()), *command]


@contextmanager
def host(folder):
    machine = Host(folder)
    try:
        yield machine
    finally:
        machine.stop()
