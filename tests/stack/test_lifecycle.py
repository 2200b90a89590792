"""`catalog up`, `status` and `down`, on existing servers so that each start is quick."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest

from catalog.stack import processes
from catalog.stack.plan import gpu_devices
from catalog.stack.ports import free_port, url_of
from catalog.stack.processes import Service
from catalog.stack.state import read_state, write_state
from tests.stacks import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def small(new_stack, servers):
    """A stack of its own Redis and an API."""
    return new_stack(**{**servers, "CATALOG_REDIS_URL": ""}, CATALOG_STACK_ROLES="api")


@pytest.fixture
def bare(new_stack, servers):
    """A stack of its own Redis alone, which starts at once."""
    return new_stack(**{**servers, "CATALOG_REDIS_URL": ""}, CATALOG_STACK_ROLES="none")


def running(state):
    return [
        p.pid for p in map(processes.find, [state["supervisor"], *state["services"].values()]) if p
    ]


def refusal(stack, *options, **settings):
    done = stack.run("up", "--detach", *options, check=False, env=settings)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert read_state(stack.home) is None
    return done.stderr


@contextmanager
def foreground(stack):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*stack.command, "up"], env=stack.environ, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_status_and_down_with_nothing_running(new_stack):
    stack = new_stack()
    assert stack.run("status", check=False).returncode == 1
    report = stack.status()
    assert report["url"] is None
    assert report["services"] == {
        name: {"pid": None, "healthy": False} for name in ("neo4j", "redis", "api", "worker")
    }
    assert "Nothing was running" in stack.down().stdout
    assert not stack.home.exists()


def test_ups_at_the_same_time_share_one_stack(small):
    with ThreadPoolExecutor() as pool:
        said = [done.stdout for done in pool.map(lambda _: small.up(), range(3))]
    assert sorted("already running" in text for text in said) == [False, True, True]
    assert all(f"{small.url}/login#token={small.token}" in text for text in said)
    state = read_state(small.home)

    assert "already running" in small.run("up").stdout
    moved = small.run("up", "--port", free_port(), check=False)
    assert (moved.returncode, "catalog down" in moved.stderr) == (2, True)
    assert read_state(small.home) == state

    small.down()
    assert running(state) == []


def test_a_service_that_dies_is_restarted_and_one_that_hangs_is_reported(small):
    small.up()
    for name in ("redis", "api"):
        dead = small.kill(name)
        wait_until(lambda name=name, dead=dead: small.pid(name) != dead)
    small.wait_healthy()
    assert "api was killed by signal 9" in (small.home / "logs/supervisor.log").read_text()

    state = read_state(small.home)
    os.kill(small.pid("api"), signal.SIGSTOP)
    assert small.status()["services"]["api"] == {"pid": small.pid("api"), "healthy": False}
    small.down()
    assert running(state) == []


def test_a_service_that_stays_hung_is_restarted(small):
    small.settings["CATALOG_STACK_HANG_SECONDS"] = "2"
    small.up()
    api, frozen = small.pid("api"), small.pid("redis")
    os.kill(frozen, signal.SIGSTOP)
    wait_until(lambda: small.pid("redis") != frozen)
    assert small.pid("api") == api
    os.kill(api, signal.SIGSTOP)
    wait_until(lambda: small.pid("api") != api)
    small.wait_healthy()
    assert "api has not answered for" in (small.home / "logs/supervisor.log").read_text()


def test_up_replaces_the_databases_that_a_killed_restore_left(small):
    script = (
        "import sys, pathlib; from catalog.stack import control; home = pathlib.Path(sys.argv[1])\n"
        "with control.maintenance(home):\n"
        "    control.detach(home, None, None, {'CATALOG_STACK_ROLES': 'none'}, temporary=True)\n"
        "    print('working', flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": small.environ}
    with subprocess.Popen([sys.executable, "-c", script, small.home], **pipes) as restore:
        assert restore.stdout.readline() == b"working\n"
        temporary = read_state(small.home)
        with foreground(small) as up:
            assert "Waiting for another command" in up.stderr.readline()
            assert len(running(temporary)) == 2
            restore.kill()
            assert "The catalog is running" in up.stdout.readline()
            assert running(temporary) == []
            small.down()


def test_taken_ports_are_avoided_unless_one_was_asked_for(small):
    small.up()
    url, redis_url, token = small.url, small.env["CATALOG_REDIS_URL"], small.token
    small.down()
    api_port, redis_port = httpx.URL(url).port, httpx.URL(redis_url).port
    with (
        socket.create_server(("127.0.0.1", api_port)),
        socket.create_server(("127.0.0.1", redis_port)),
    ):
        assert f"Port {api_port} is taken" in refusal(small, "--port", api_port)
        small.up()
    assert small.url != url
    assert small.env["CATALOG_REDIS_URL"] != redis_url
    assert small.token == token
    assert small.http.get("/models").status_code == 200


def test_two_homes_that_start_at_once_get_a_port_each(new_stack, servers):
    stacks = [new_stack(name, **servers, CATALOG_STACK_ROLES="api") for name in ("one", "two")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda stack: stack.up(), stacks))
    assert stacks[0].url != stacks[1].url
    assert [stack.http.get("/models").status_code for stack in stacks] == [200, 200]


def test_a_server_that_takes_the_port_during_the_start_is_not_taken_for_the_api(small):
    class Ready(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    port = free_port()
    with (
        ThreadPoolExecutor() as pool,
        HTTPServer(("127.0.0.1", port), Ready, bind_and_activate=False) as other,
    ):
        refused = pool.submit(refusal, small, "--port", port)
        wait_until(lambda: (read_state(small.home) or {}).get("url"))
        other.server_bind()
        other.server_activate()
        pool.submit(other.serve_forever)
        try:
            assert "address already in use" in refused.result()
        finally:
            other.shutdown()


@pytest.mark.parametrize(("phase", "status"), [("starting", 130), ("running", 0)])
def test_ctrl_c_stops_everything(small, phase, status):
    def reached():
        state = read_state(small.home)
        return state and state["phase"] == phase and state["services"].get("redis") and state

    with foreground(small) as process:
        state = wait_until(reached)
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in errors) == (status, False)
    assert running(state) == []
    assert read_state(small.home) is None


def test_what_a_killed_supervisor_leaves_is_stopped_by_up_and_by_down(small):
    def crash():
        state = read_state(small.home)
        os.kill(state["supervisor"]["pid"], signal.SIGKILL)
        wait_until(lambda: processes.find(state["supervisor"]) is None)
        assert len(running(state)) == 2
        return state

    small.up()
    first = crash()
    assert "supervisor died" in small.run("status").stderr
    small.up()
    assert running(first) == []
    assert small.url == first["url"]

    second = crash()
    small.down()
    assert running(second) == []


def test_a_stack_stays_findable_until_its_home_is_gone(bare, tmp_path):
    bare.up()
    state = read_state(bare.home)
    (bare.home / "stack.json").write_text("{")
    assert wait_until(lambda: read_state(bare.home)) == state
    bare.home.rename(tmp_path / "trash")
    wait_until(lambda: running(state) == [])


def test_a_process_that_was_given_a_stale_pid_is_left_alone(bare):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        stale = {**processes.identify(os.getpid()), "pid": bystander.pid}
        state = {
            "phase": "running",
            "host": "127.0.0.1",
            "url": f"http://127.0.0.1:{free_port()}",
            "connections": {},
            "supervisor": stale,
            "services": dict.fromkeys(("neo4j", "redis", "api", "worker"), stale),
        }
        try:
            bare.home.mkdir()
            write_state(bare.home, state)
            assert bare.status()["url"] is None
            assert "Nothing was running" in bare.down().stdout
            write_state(bare.home, state)
            assert "is running" in bare.up().stdout
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_existing_servers_are_used_and_outlive_the_stack(new_stack, servers, tmp_path):
    unused = tmp_path / "cache"
    stack = new_stack(**servers, CATALOG_STACK_ROLES="api", CATALOG_CACHE_DIR=str(unused))
    port = free_port()
    assert "Other machines" in stack.up("--host", "0.0.0.0", "--port", port).stderr
    report = stack.status()
    assert report["url"] == f"http://127.0.0.1:{port}"
    assert (
        report["services"]["neo4j"] == report["services"]["redis"] == {"pid": None, "healthy": True}
    )
    sockets = psutil.Process(stack.pid("api")).net_connections()
    assert [s.laddr for s in sockets if s.status == "LISTEN"] == [("0.0.0.0", port)]
    assert not unused.exists()
    stack.down()
    assert stack.run("up", "--detach", env={"CATALOG_STACK_ROLES": "none"}).returncode == 0


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("CATALOG_NEO4J_PASSWORD", "wrong", "Neo4j refused the password"),
        (
            "CATALOG_NEO4J_URL",
            "bolt://127.0.0.1:{free}",
            "Cannot reach the server in CATALOG_NEO4J",
        ),
        ("CATALOG_NEO4J_URL", "127.0.0.1:{free}", "should be like bolt://"),
        ("CATALOG_REDIS_URL", "redis://:s3cret@127.0.0.1:{free}", "Cannot reach the server in"),
        ("CATALOG_REDIS_URL", "s3cret", "should be like redis://"),
        ("CATALOG_STACK_DEVICES", "gpu", "CATALOG_STACK_DEVICES"),
        ("CATALOG_NEO4J_CONNECTIONS", "many", "CATALOG_NEO4J_CONNECTIONS"),
    ],
)
def test_a_wrong_setting_is_named(small, name, value, advice):
    said = refusal(small, **{name: value.format(free=free_port())})
    assert advice in said
    assert "s3cret" not in said


def test_a_service_that_cannot_start_shows_its_log(new_stack):
    stack = new_stack(CATALOG_STACK_ROLES="none", CATALOG_NEO4J_JAVA_OPTIONS="-XX:+NoSuchOption")
    said = refusal(stack)
    assert "neo4j exited with status 1" in said
    assert "NoSuchOption" in said
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(stack.home)]

    (stack.home / "identity.json").write_text("{")
    assert "identity.json holds Neo4j's password" in refusal(stack)


def test_a_gpu_that_torch_cannot_use_does_not_stop_the_stack(new_stack, servers):
    stack = new_stack(**servers, CATALOG_STACK_DEVICES="")
    with_a_gpu = (
        "import catalog.cli, catalog.stack.plan as plan, sys;"
        "plan.gpu_devices = lambda: ['cuda:99']; sys.exit(catalog.cli.main())"
    )
    stack.command = [sys.executable, "-c", with_a_gpu]
    with foreground(stack) as process:
        assert "is running" in process.stdout.readline()
        assert set(stack.status()["services"]) == {"neo4j", "redis", "api", "worker"}
        stack.down()
        assert "Going on without it: worker-cuda:99" in process.communicate()[1]


def test_gpus_are_counted_as_torch_counts_them():
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    assert gpu_devices() == [f"cuda:{index}" for index in range(count)]


@pytest.mark.cuda
def test_each_gpu_gets_a_worker(new_stack, servers):
    stack = new_stack(**servers, CATALOG_STACK_DEVICES="")
    stack.up()
    workers = json.loads(stack.http.get("/workers").text)["items"]
    assert sorted(worker["device"] for worker in workers) == sorted(["cpu", *gpu_devices()])
    assert stack.status()["services"]["worker-cuda:0"]["healthy"]


def test_a_long_log_is_cut_while_its_service_writes(tmp_path):
    (tmp_path / "logs").mkdir()
    script = "echo before; while [ ! -e cut ]; do sleep 0.05; done; echo after"
    service = Service("talker", tmp_path, ["sh", "-c", script])
    service.start()
    wait_until(service.log.read_text)
    service.rotate_log(3)
    (tmp_path / "cut").touch()
    assert wait_until(service.poll_exit) == "exited with status 0"
    assert service.log.read_text() == "after\n"
    assert (tmp_path / "logs/talker.log.1").read_text() == "before\n"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:1"),
        ("::", "http://[::1]:1"),
        ("localhost", "http://localhost:1"),
    ],
)
def test_the_local_address_of_a_bound_host(host, url):
    assert url_of(host, 1) == url
