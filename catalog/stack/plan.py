"""Deciding what a stack runs: its services, their ports and their secrets."""

import json
import secrets
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from catalog.errors import InvalidInput
from catalog.settings.connections import ConnectionSettings
from catalog.settings.stack import StackSettings
from catalog.stack import programs
from catalog.stack.databases import neo4j_service, redis_service
from catalog.stack.ports import LOOPBACK, free_port, require_free, url_of
from catalog.stack.processes import Service
from catalog.stack.state import local_token, write_private

# The driver's own count obeys CUDA_VISIBLE_DEVICES and MIG, so its numbers are torch's.
_COUNT = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
if cuda.cuInit(0) == 0:
    cuda.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""
_FIRST_API_PORT = 8474


def gpu_devices() -> list[str]:
    """Return `cuda:N` for each GPU. A child asks, since a broken driver can hang or crash."""
    try:
        printed = subprocess.check_output(
            [sys.executable, "-I", "-S", "-c", _COUNT], stderr=subprocess.DEVNULL, timeout=60
        )
        return [f"cuda:{index}" for index in range(int(printed))]
    except (subprocess.SubprocessError, ValueError):
        return []


@dataclass(frozen=True)
class Plan:
    """`databases` leaves out a Neo4j or Redis that the user runs."""

    url: str | None
    connections: dict[str, str]
    databases: list[Service]
    applications: list[Service]


def make_plan(
    home: Path, host: str, port: int | None, settings: StackSettings, reserved: ExitStack
) -> Plan:
    """Install what is missing, and describe the services. Nothing is started.

    Other stacks keep off the API's port until `reserved` is closed.
    """
    given = ConnectionSettings.load()
    identity = _read_identity(home)
    held = reserved if "api" in settings.stack_roles else None
    api_port = (
        require_free(host, port, held) if port else free_port(int(identity["api_port"]), host, held)
    )  # before the downloads, so that a taken port is refused at once
    identity |= {
        "api_port": str(api_port),
        "neo4j_port": str(free_port(int(identity["neo4j_port"]))),
        "redis_port": str(free_port(int(identity["redis_port"]))),
    }
    write_private(home / "identity.json", json.dumps(identity, indent=2))

    databases = []
    connections = {
        "CATALOG_NEO4J_URL": given.neo4j_url,
        "CATALOG_NEO4J_USER": given.neo4j_user,
        "CATALOG_NEO4J_PASSWORD": given.neo4j_password.get_secret_value(),
        "CATALOG_NEO4J_DATABASE": given.neo4j_database,
        "CATALOG_NEO4J_DATA_DIR": given.neo4j_data_dir,
        "CATALOG_REDIS_URL": given.redis_url.get_secret_value(),
        "CATALOG_FILES_URL": _files_url(given.files_url, home),
    }
    if not given.neo4j_url:
        password = identity["neo4j_password"]
        databases.append(neo4j_service(home, int(identity["neo4j_port"]), password, settings))
        connections |= {
            "CATALOG_NEO4J_URL": f"bolt://{LOOPBACK}:{identity['neo4j_port']}",
            "CATALOG_NEO4J_USER": "neo4j",
            "CATALOG_NEO4J_PASSWORD": password,
            "CATALOG_NEO4J_DATABASE": "neo4j",
            "CATALOG_NEO4J_DATA_DIR": str(home / "neo4j"),
        }
    if not connections["CATALOG_REDIS_URL"]:
        password = identity["redis_password"]
        databases.append(redis_service(home, int(identity["redis_port"]), password))
        connections["CATALOG_REDIS_URL"] = (
            f"redis://:{password}@{LOOPBACK}:{identity['redis_port']}/0"
        )

    env = {**connections, "CATALOG_HOME": str(home)}
    applications, url = [], None
    if "api" in settings.stack_roles:
        url = url_of(host, api_port)
        command = _python("catalog_api", "--host", host, "--port", str(api_port))
        token = {"CATALOG_ADMIN_TOKEN": _admin_token(home)}
        applications.append(Service("api", home, command, env | token))
    if "worker" in settings.stack_roles:
        bubblewrap = programs.bubblewrap()
        sandbox = {"CATALOG_BWRAP": str(bubblewrap)} if bubblewrap else {}
        for device in dict.fromkeys(settings.stack_devices or ("cpu", *gpu_devices())):
            command = _python("catalog_workers", "--device", device)
            # A GPU that no one asked for may be one that this torch cannot use.
            found = not settings.stack_devices and device != "cpu"
            name = "worker" if device == "cpu" else f"worker-{device}"
            applications.append(Service(name, home, command, env | sandbox, optional=found))
    return Plan(url, connections, databases, applications)


def _python(module: str, *arguments: str) -> list[str]:
    # -P keeps the current folder, where users have modules of their own, off the import path.
    return [sys.executable, "-P", "-m", module, *arguments]


def _files_url(given: str, home: Path) -> str:
    """Services run in another folder than the command that starts them."""
    return given if "://" in given else str(Path(given or home / "files").expanduser().absolute())


def _read_identity(home: Path) -> dict[str, str]:
    """Return the passwords and the ports that a home keeps from one start to the next."""
    path = home / "identity.json"
    fresh = {
        "format": "1",
        "neo4j_password": secrets.token_hex(32),
        "redis_password": secrets.token_hex(32),
        "api_port": str(_FIRST_API_PORT),
        "neo4j_port": "0",
        "redis_port": "0",
    }
    if not path.exists() and not (home / "neo4j/data").exists():
        return fresh
    try:
        stored = json.loads(path.read_bytes())
        return {key: stored[key] for key in fresh}
    except (OSError, ValueError, KeyError, TypeError):
        raise InvalidInput(
            f"{path} holds Neo4j's password, and is missing or damaged. "
            "Put it back, or restore a backup into a new CATALOG_HOME."
        ) from None


def _admin_token(home: Path) -> str:
    token = local_token(home) or secrets.token_hex(32)
    write_private(home / "token", token)
    return token
