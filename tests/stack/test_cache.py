import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from catalog.errors import Unavailable
from catalog.settings.stack import NEO4J_VERSION
from catalog.stack import cache, programs
from catalog.stack.ports import free_port
from tests.stacks import wait_until

pytestmark = pytest.mark.slow

INSTALL_REDIS = "from catalog.stack.programs import redis_server; redis_server()"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CATALOG_CACHE_DIR", str(tmp_path / "a cache"))
    return cache.cache_root()


def test_a_killed_download_is_finished_next_time_and_then_needs_no_network(
    empty_cache, monkeypatch
):
    with subprocess.Popen([sys.executable, "-c", INSTALL_REDIS]) as installer:
        wait_until(lambda: any(empty_cache.glob("downloads/*/*")), what="the download to begin")
        installer.kill()
    assert installer.returncode == -signal.SIGKILL
    assert not (empty_cache / "redis/.complete").exists()

    assert b"Redis server" in subprocess.check_output([programs.redis_server(), "--version"])
    monkeypatch.setenv("CATALOG_CONDA_CHANNEL", f"http://127.0.0.1:{free_port()}/gone")
    assert programs.redis_server().exists()


def test_what_an_interrupted_install_wrote_is_thrown_away(empty_cache):
    def interrupted(folder):
        (folder / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.installed("tool", "Tool", interrupted)
    folder = cache.installed("tool", "Tool", lambda folder: (folder / "whole").mkdir(parents=True))
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_installers_that_start_together_install_once(empty_cache):
    together, installs = threading.Barrier(4), []

    def install(_):
        together.wait()
        return cache.installed("tool", "Tool", lambda folder: installs.append(folder.mkdir()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(install, range(4))) == {empty_cache / "tool"}
    assert len(installs) == 1


def test_a_channel_without_the_program_names_the_setting(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CATALOG_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    with pytest.raises(Unavailable, match=r"(?s)Could not install Redis.*CATALOG_CONDA_CHANNEL"):
        programs.redis_server()
    assert programs.bubblewrap() is None


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CATALOG_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(Unavailable, match="CATALOG_CACHE_DIR"):
        programs.redis_server()


def test_maven_goes_through_the_proxy_and_says_why_it_failed(tmp_path, monkeypatch):
    java_prefix = programs.java().parents[3]
    port = free_port()
    monkeypatch.setenv("CATALOG_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{port}")
    with pytest.raises(Unavailable, match=r"(?s)Maven could not fetch.*needs the network"):
        programs.fetch_jars(java_prefix, f"org.neo4j:neo4j:{NEO4J_VERSION}", tmp_path / "jars")
    assert not (tmp_path / "jars").exists()
