"""Real stacks for tests, driven through the `catalog` command as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import httpx

from catalog.stack.state import connection_env, local_token, local_url, read_state

# Short runs on small data: Java's optimising compiler would cost more than it gives, and checking
# Neo4j's bytecode is a fifth of each start.
_QUICK_JAVA = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC -Xms512m "
    "-XX:MetaspaceSize=256m -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
SMALL = {
    "CATALOG_NEO4J_HEAP": "1g",
    "CATALOG_NEO4J_PAGE_CACHE": "128m",
    "CATALOG_NEO4J_JAVA_OPTIONS": _QUICK_JAVA,
    "CATALOG_STACK_DEVICES": "cpu",
    "CATALOG_WARM_UP": "false",
    "CATALOG_STACK_START_SECONDS": "600",
    "CATALOG_STACK_HANG_SECONDS": "600",
}
_KEPT = ("CATALOG_CACHE_DIR", "CATALOG_CONDA_CHANNEL", "CATALOG_NEO4J_VERSION")


def plain_environ():
    """Return the environment without the variables that point at the developer's own catalog."""
    return {k: v for k, v in os.environ.items() if k in _KEPT or not k.startswith("CATALOG_")}


def wait_until(condition, seconds=180, what="the condition"):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.1)
    return value


class Stack:
    """The stack of one home. `settings` are `CATALOG_*` variables for all of its processes."""

    def __init__(self, home, command=(sys.executable, "-P", "-m", "catalog.cli"), **settings):
        self.home = Path(home)
        self.command = list(command)
        self.settings = {**SMALL, **settings, "CATALOG_HOME": str(home)}

    @property
    def url(self):
        return local_url(self.home)

    @property
    def token(self):
        return local_token(self.home)

    @property
    def env(self):
        """The `CATALOG_*` variables that reach this stack's Neo4j, Redis and file store."""
        return connection_env(self.home)

    @property
    def environ(self):
        """A whole environment in which a `catalog` command finds this stack."""
        return {**plain_environ(), **self.settings}

    @cached_property
    def http(self):
        """A client at /api/v1 with the admin token."""
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=120, trust_env=False
        )

    def run(self, *arguments, check=True, cwd=None, env=None):
        """Run `catalog ARGUMENTS` and return the finished process, its output as text."""
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            env={**self.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def up(self, *options, cwd=None):
        return self.run("up", "--detach", *options, cwd=cwd)

    def down(self):
        if "http" in vars(self):
            vars(self).pop("http").close()
        return self.run("down")

    def status(self):
        return json.loads(self.run("status", "--json", check=False).stdout)

    def pid(self, name):
        """The pid of `neo4j`, `redis`, `api` or `worker`, as last started."""
        return read_state(self.home)["services"][name]["pid"]

    def kill(self, name):
        """`kill -9` a service, and return its pid. The supervisor then restarts it."""
        pid = self.pid(name)
        os.kill(pid, signal.SIGKILL)
        return pid

    def wait_healthy(self):
        def healthy():
            return all(service["healthy"] for service in self.status()["services"].values())

        wait_until(healthy, what="every service to be healthy")


@contextmanager
def private_stack(home, *options, **settings):
    """Run a stack that a test may break. `options` go to `catalog up`."""
    stack = Stack(home, **settings)
    try:
        stack.up(*options)
        yield stack
    finally:
        stack.down()
