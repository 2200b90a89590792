"""API processes of a test's own, and small graph documents that need no torch."""

import json
import secrets
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx

from catalog.graph.document import FORMAT, VERSION
from tests.stacks import plain_environ, wait_until


def unique(prefix="model"):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def document(width=None, source="net.py:1"):
    """Two linear layers in a row. With no `width`, it is a graph that nobody else has."""
    width = width or 1000 + secrets.randbelow(10**6)
    params = width * width
    layer = {"type": "Linear", "calls": 1, "is_layer": True, "params": params}
    value = {"shape": [1, width], "dtype": "float32"}
    op = {"name": "linear", "flops": 2 * params, "source": source}
    return {
        "format": FORMAT,
        "version": VERSION,
        "mode": "eval",
        "modules": [
            {"path": "", "type": "Net", "calls": 1, "params": 2 * params, "flops": 4 * params},
            {"path": "first", **layer},
            {"path": "second", **layer},
        ],
        "tensors": [
            {"name": "t0", "role": "input", "label": "x", **value},
            {"name": "t1", "role": "activation", **value},
            {"name": "t2", "role": "output", **value},
        ],
        "ops": [
            {"module": "first", "inputs": ["t0"], "outputs": ["t1"], **op},
            {"module": "second", "inputs": ["t1"], "outputs": ["t2"], **op},
        ],
        "outputs": ["t2"],
        "output_reads": ["t2"],
    }


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def refused(response, status):
    """Check that this is a problem document with that status, and return its detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert set(body) == {"type", "title", "status", "code", "detail"}
    assert body["status"] == status
    return body["detail"]


def publish(http, name, graph=None, **fields):
    return ok(http.post(f"/models/{name}/publish", json={"graph": graph or document(), **fields}))


def all_pages(http, path, **params):
    items = []
    while True:
        page = ok(http.get(path, params=params))
        items += page["items"]
        if page["next"] is None:
            return items
        params["cursor"] = page["next"]


class Api:
    """`python -m catalog_api`, with an admin token of its own."""

    def __init__(self, home, **settings):
        home.mkdir(exist_ok=True)
        self.token = secrets.token_urlsafe(32)
        # As in a local stack, so that this token replaces no other server's.
        (home / "token").write_text(self.token)
        self._log = home / "api.log"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        own = {"CATALOG_HOME": str(home), "CATALOG_ADMIN_TOKEN": self.token}
        usual = {"CATALOG_WARM_UP": "false"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "catalog_api", "--port", str(port)],
                env={**plain_environ(), **usual, **settings, **own},
                stderr=log,
            )
        self.http = self.client(self.token)
        self.anonymous = self.client()

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            timeout=120,
            trust_env=False,
            verify=False,  # There is no TLS here, and loading certificates is slow.
        )

    def person(self, role, team=None):
        """Return a client with a new token, whose name and secret it carries."""
        body = {"name": unique(role), "role": role, "team": team}
        created = ok(self.http.post("/tokens", json=body))
        client = self.client(created["token"])
        client.name, client.token = created["name"], created["token"]
        return client

    def wait_for(self, path):
        def answers():
            assert self.process.poll() is None, self._log.read_text()
            with suppress(httpx.TransportError):
                return self.anonymous.get(path).is_success

        wait_until(answers, what=path)

    def log(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@contextmanager
def running_api(home, until="/ready", **settings):
    api = Api(home, **settings)
    try:
        if until:
            api.wait_for(until)
        yield api
    finally:
        api.process.terminate()
        api.process.wait()


class Relay:
    """A port that leads to a real service until it is cut, as a network can be."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._target = (parts.hostname, parts.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{parts.port}", f":{self._listener.getsockname()[1]}")
        self._connections = []
        self._open = True
        self._silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._open = False
        while self._connections:
            with suppress(OSError):
                self._connections.pop().shutdown(socket.SHUT_RDWR)

    def silence(self):
        """Take connections, and never answer them."""
        self.cut()
        self._silent = True

    def mend(self):
        self._open, self._silent = True, False

    def close(self):
        self.cut()
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._silent:
                    self._connections.append(near)
                    continue
                if not self._open:
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._connections += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    @staticmethod
    def _copy(source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
