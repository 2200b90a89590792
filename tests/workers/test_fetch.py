"""A hub that accepts a connection and never answers, or that fails."""

import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from catalog.errors import TraceError
from catalog.settings.worker import WorkerSettings
from catalog.sources.request import TraceRequest
from catalog_workers.forkserver import Stopped
from catalog_workers.staging import fetch
from tests.workers.runners import descendants

REQUEST = TraceRequest(source="hf:acme/tiny")
LOGGED = """
import logging, pathlib, sys
from catalog.logs import configure_logging
from catalog_workers.staging import TraceRequest, WorkerSettings, fetch

configure_logging("worker")
try:
    fetch(TraceRequest(source="hf:acme/tiny"), pathlib.Path(sys.argv[1]), WorkerSettings(), bool)
except Exception:
    logging.exception("failed")
"""


@pytest.fixture
def silent_hub(monkeypatch, tmp_path):
    before = set(descendants(os.getpid()))
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "3600")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        yield server
    assert set(descendants(os.getpid())) <= before


def test_the_download_times_out(silent_hub, tmp_path):
    with pytest.raises(TraceError, match=r"hf:acme/tiny timed out.*CATALOG_FETCH_STALL_SECONDS"):
        fetch(REQUEST, tmp_path, WorkerSettings(fetch_stall_seconds=2), lambda: False)


def test_a_cancel_ends_the_download(silent_hub, tmp_path):
    def has_connected():
        return bool(select.select([silent_hub], [], [], 0)[0])

    with pytest.raises(Stopped):
        fetch(REQUEST, tmp_path, WorkerSettings(fetch_stall_seconds=3600), has_connected)


def test_a_password_in_the_hubs_address_reaches_no_log(silent_hub, tmp_path, monkeypatch):
    def refuse():
        with suppress(OSError):
            while True:
                with silent_hub.accept()[0] as connection:
                    connection.recv(1 << 16)
                    connection.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    threading.Thread(target=refuse, daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", os.environ["HF_ENDPOINT"].replace("//", "//ana:sesame@"))
    monkeypatch.setenv("HF_HUB_VERBOSITY", "debug")
    monkeypatch.setenv("HF_DEBUG", "1")
    done = subprocess.run([sys.executable, "-c", LOGGED, tmp_path], capture_output=True, text=True)
    assert "acme/tiny/resolve" in done.stderr and "TraceError" in done.stderr
    assert "sesame" not in done.stderr
