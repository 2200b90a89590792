"""What a job cannot reach. Every file, process and port that is probed is this test's own."""

import os
import socket
import subprocess
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path

import pytest
import torch

from catalog.errors import TraceError, Unavailable
from catalog.settings.worker import WorkerSettings
from catalog_workers.forkserver import Workspace
from catalog_workers.isolation import view
from tests.stacks import wait_until
from tests.workers.runners import descendants, factory, is_gone, open_sandbox, output_of, trace_code

SECRET = uuid.uuid4().hex


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A folder that jobs may read, with the catalog's home inside it."""
    folder = tmp_path_factory.mktemp("shared")
    (folder / "home").mkdir()
    (folder / "home/token").write_text(SECRET)
    (folder / "weights").mkdir()
    (folder / "weights/w.txt").write_text("shared weights")
    return folder


@pytest.fixture(scope="module", params=["auto", "landlock"])
def sandbox(request, shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CATALOG_HOME", str(shared / "home"))
        patch.setenv("CATALOG_NEO4J_PASSWORD", SECRET)
        patch.setenv("TEAM_FLAG", "on")
        sandbox = open_sandbox(
            isolation=request.param,
            runner_paths=str(shared),
            runner_variables="TEAM_FLAG",
            job_scratch_bytes=32 * 2**20,
        )
    with sandbox:
        assert sandbox.level != "none", sandbox.detail
        yield sandbox


@pytest.fixture
def neighbour():
    """Another process of the same user, with a secret in its environment."""
    command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={"PASSWORD": SECRET}) as process:
        yield process


def allowed(sandbox, **attempts):
    """Run each statement in one job, and return the names of those that were not refused."""
    body = f"""
        for name, statement in {attempts!r}.items():
            try:
                exec(statement)
            except OSError:
                continue
            print(name)
    """
    return set(output_of(sandbox, body).split())


def test_a_job_has_no_credentials(sandbox, neighbour):
    output = output_of(sandbox, "print(dict(os.environ), open('/proc/self/environ').read())")
    assert SECRET not in output
    assert "'TEAM_FLAG': 'on'" in output
    environ = Path(f"/proc/{neighbour.pid}/environ")
    assert SECRET in environ.read_text()
    assert not allowed(sandbox, read=f"open('{environ}').read()")


def test_a_job_reads_only_what_it_is_given(sandbox, shared, tmp_path):
    (tmp_path / "private").write_text(SECRET)
    assert allowed(
        sandbox,
        token=f"open('{shared}/home/token')",
        home=f"os.listdir('{shared}/home')",
        elsewhere=f"open('{tmp_path}/private')",
        through_proc=f"open('/proc/self/root{tmp_path}/private')",
        workspace=f"open('{sandbox.workspace.root}/server.log')",
        weights=f"open('{shared}/weights/w.txt')",
        upload="open('model.py')",
    ) == {"weights", "upload"}


def test_a_job_writes_only_to_its_temporary_folder(sandbox, shared):
    assert allowed(
        sandbox,
        upload="open('model.py', 'a')",
        beside_upload="open('new', 'w')",
        weights=f"open('{shared}/weights/w.txt', 'a')",
        truncate=f"os.truncate('{shared}/weights/w.txt', 0)",
        remove=f"os.remove('{shared}/weights/w.txt')",
        temporary="import tempfile; tempfile.mkstemp()",
        home="os.mkdir(os.path.expanduser('~/.cache'))",
    ) == {"temporary", "home"}
    assert (shared / "weights/w.txt").read_text() == "shared weights"


def test_a_job_cannot_change_who_may_read_a_file(sandbox, shared):
    files = [shared / "home/token", shared / "weights/w.txt"]
    modes = [file.stat().st_mode for file in files]
    allowed(sandbox, **{file.name: f"os.chmod('{file}', 0o777)" for file in files})
    assert [file.stat().st_mode for file in files] == modes


def test_a_job_has_no_network(sandbox):
    abstract = f"\0{SECRET}"
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        attempts = {
            "tcp": f"socket.create_connection({tcp.getsockname()}, 5)",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "unix": f"socket.socket(socket.AF_UNIX).connect('{folder}/s')",
            "abstract": f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
        }
        # With namespaces the datagram is sent, on a loopback of the sandbox's own.
        assert allowed(sandbox, **attempts) <= {"udp"}
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


def test_a_job_cannot_touch_other_processes(sandbox, neighbour):
    assert not allowed(
        sandbox,
        kill=f"os.kill({neighbour.pid}, 9)",
        limit=f"import resource; resource.prlimit({neighbour.pid}, resource.RLIMIT_NOFILE, (0, 0))",
        command_line=f"open('/proc/{neighbour.pid}/cmdline')",
        watchdog_memory="open(f'/proc/{os.getppid()}/mem')",
    )
    assert neighbour.poll() is None


def test_a_job_has_no_privileges(sandbox):
    status = output_of(sandbox, "print(open('/proc/self/status').read())")
    fields = dict(line.split(":\t", 1) for line in status.splitlines() if ":\t" in line)
    assert int(fields["CapPrm"], 16) == int(fields["CapEff"], 16) == 0
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    new_user_namespace = "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))"
    assert output_of(sandbox, new_user_namespace) == "-1\n"


def test_a_job_leaves_nothing_for_the_next(sandbox):
    before = set(descendants(os.getpid()))
    output_of(
        sandbox,
        """
        torch.left_behind = True
        os.makedirs(os.path.expanduser("~/locked/inside"))
        os.chmod(os.path.expanduser("~/locked"), 0)
        if not os.fork():
            os.setsid()
            if not os.fork():
                time.sleep(600)
            os._exit(0)
        os.wait()
        """,
    )
    assert set(descendants(os.getpid())) <= before
    later = "print(hasattr(torch, 'left_behind'), os.listdir(os.path.expanduser('~')))"
    assert output_of(sandbox, later) == "False []\n"


def test_ordinary_work_still_works(sandbox):
    body = """
        import asyncio, shutil, tempfile
        shutil.copy2("model.py", tempfile.mkdtemp())
        asyncio.run(asyncio.sleep(0))
        print(subprocess.check_output([sys.executable, "-c", "print(6 * 7)"], text=True).strip())
        with tempfile.TemporaryFile() as file:
            torch.save(torch.ones(300, 300) @ torch.ones(300, 300), file)
            file.seek(0)
            print(int(torch.load(file)[0, 0]))
    """
    assert output_of(sandbox, body).split() == ["42", "300"]


def test_mime_types_locks_and_shared_tensors_work(sandbox):
    body = """
        import mimetypes, multiprocessing
        mimetypes.init()
        lock, count = multiprocessing.Lock(), multiprocessing.Value("i", 1)
        tensor = torch.arange(3.0)
        view = tensor[1:]
        tensor.share_memory_()
        if not os.fork():
            lock.acquire()
            count.value += 1
            tensor.add_(1)
            os._exit(0)
        os.wait()
        print(lock.acquire(False), count.value, tensor.is_shared(), view.tolist())
    """
    if sandbox.level == "landlock" and not hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
        with pytest.raises(TraceError, match="isolation is `namespaces`"):
            output_of(sandbox, body)
    else:
        assert output_of(sandbox, body) == "False 2 True [2.0, 3.0]\n"


def test_the_hosts_shared_memory_is_out_of_reach(sandbox):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        assert not allowed(sandbox, read=f"open('{file.name}')")


def test_a_process_group_works_or_names_the_level_that_it_needs(sandbox):
    body = """
        import torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        print("ranks", dist.get_world_size())
    """
    if sandbox.level == "namespaces":
        assert "ranks 1" in output_of(sandbox, body)
    else:
        with pytest.raises(TraceError, match="isolation is `namespaces`"):
            output_of(sandbox, body)


def test_filling_the_temporary_folder_fails_the_job(sandbox):
    body = """
        with open(os.path.expanduser("~/big"), "wb") as file:
            file.write(bytes(64 * 2**20))
        time.sleep(600)
    """
    with pytest.raises(TraceError, match="CATALOG_JOB_SCRATCH_BYTES"):
        trace_code(sandbox, factory(body))


@pytest.mark.parametrize(
    "need",
    [
        "import urllib.request; urllib.request.urlopen('http://127.0.0.1:{port}/weights.pt')",
        "socket.create_connection(('127.0.0.1', {port}))",
        "import a_private_package",
        "open('{elsewhere}/weights.pt')",
    ],
    ids=["download", "socket", "package", "file"],
)
def test_a_factory_that_lacks_something_is_pointed_to_publish(sandbox, tmp_path, need):
    (tmp_path / "weights.pt").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        body = need.format(port=server.getsockname()[1], elsewhere=tmp_path)
        with pytest.raises(TraceError, match=r"(?s)model\.py.*`catalog publish`"):
            trace_code(sandbox, factory(body))


@pytest.mark.parametrize("level", ["auto", "none"])
@pytest.mark.slow
def test_everything_dies_with_the_worker(level, tmp_path):
    body = (
        "subprocess.Popen(['sleep', '600'], start_new_session=True); print('in'); time.sleep(600)"
    )
    script = f"""
        from tests.workers.runners import Recorder, open_sandbox, trace_code
        recorder = Recorder()
        recorder.on_output = lambda data: print(data.decode(), flush=True)
        trace_code(open_sandbox(isolation={level!r}), {factory(body)!r}, recorder)
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)],
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as worker:
        try:
            assert worker.stdout.readline().startswith(b"in")
            family = descendants(worker.pid)
            assert "sleep" in [process.name() for process in family]
        finally:
            worker.kill()
    wait_until(lambda: all(map(is_gone, family)), what="the job's processes to end")


def test_a_dead_workers_folder_is_removed_and_a_live_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "catalog-worker-dead/scratch").mkdir(parents=True)
    first, second = Workspace(), Workspace()
    assert set(tmp_path.resolve().iterdir()) == {first.root, second.root}
    first.close()
    second.close()
    assert not list(tmp_path.iterdir())


def test_without_bubblewrap_the_next_level_is_taken_and_the_reason_given():
    with open_sandbox(bwrap="/no/bwrap") as sandbox:
        assert sandbox.level == "landlock"
        assert "bubblewrap was not found" in sandbox.detail


def test_a_level_that_was_asked_for_is_never_traded_down():
    with pytest.raises(Unavailable, match="namespaces: The fork server ended"):
        open_sandbox(bwrap="false", isolation="namespaces")


def test_of_a_checkout_only_the_code_is_shown(tmp_path, monkeypatch):
    for name in ("package/__init__.py", "single.py", ".env", "data/customers.csv", ".git/hook.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    paths = map(Path, view.readable_paths("cpu", WorkerSettings()))
    assert {path.name for path in paths if path.parent == tmp_path} == {"package", "single.py"}
