"""The database and the backup of each release, opened by today's code."""

import json
import re
import runpy
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import msgspec
import pytest

import catalog
from catalog.backup import restore as restoring
from catalog.backup.archive import Part, check_backup
from catalog.backup.save import save
from catalog.backup.verify import Verifier
from catalog.projection.rebuild import count_stale
from catalog.projection.remove import sweep_unfinished
from catalog.projection.schema import LAYOUT
from catalog.registry.reindex import reindex
from catalog.settings.connections import connection_settings
from catalog.storage.leases import lease
from catalog.storage.migrations import migrate
from catalog.storage.store import Store
from tests.registry.support import ok, publish, refused, running_api
from tests.stacks import plain_environ, wait_until
from tests.stored.releases import HERE, each_release, recorded, within
from tests.workers.jobs import job_of, ready, submit

pytestmark = pytest.mark.slow

# The secret that tests/stored/record.py gave the token `ci`.
READER = "a-recorded-reader"
# On a busy machine, a first search would return a short page.
PATIENT = {"CATALOG_SEARCH_SECONDS": "600"}
PRODUCTION = "/models/ranker/versions/production"


@pytest.fixture
def env(servers, tmp_path):
    return {**servers, "CATALOG_FILES_URL": str(tmp_path / "files")}


@pytest.fixture
def store(env):
    with Store.open(connection_settings(env)) as opened:
        yield opened


@pytest.fixture
def old_store(store, release, tmp_path):
    """The release's nodes, relationships and files, with no migration applied."""
    dump = recorded(release, "database.json")
    for statement in dump["schema"]:
        store.db.write(statement.replace(" FOR ", " IF NOT EXISTS FOR ", 1))
    store.db.transaction(lambda tx: restoring.create_records(tx, msgspec.convert(dump, Part)))
    shutil.copytree(release / "files", tmp_path / "files")
    return store


def check_answers(api, release):
    ok(api.client(READER).get("/models"))
    for page, then in recorded(release, "answers.json").items():
        for query in then["items"] if page == "/queries" else ():
            query["can_manage"] = True  # It was null unless the request asked for it.
        assert within(ok(api.http.get(page)), then) == then, page


def harms(store):
    return Verifier(store, repair=False).run(lambda *_: None)


def count(store, pattern):
    return store.db.read(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"]


@each_release
def test_a_database_answers_before_during_and_after_its_rebuild(old_store, env, release, tmp_path):
    saved = catalog.Graph.from_json((release / "graph.json").read_bytes())
    newest = old_store.db.read("MATCH (g:Graph) RETURN g ORDER BY g.created_at DESC")[0]["g"]
    stale = 0 if newest.get("layout") == LAYOUT else 3
    # The rebuild starts with the newest graph, and waits for this lease.
    held = lease(old_store, newest["id"])
    held.__enter__()
    with running_api(tmp_path / "api", **env, **PATIENT) as api, ThreadPoolExecutor(1) as pool:
        reader = api.client(READER)
        try:
            check_answers(api, release)
            assert within(ok(reader.get(f"{PRODUCTION}/findings")), found(saved)) == found(saved)
            assert f"catalog_stale_graphs {stale}.0" in reader.get("/metrics").text
        finally:
            held.__exit__(None, None, None)
        rebuilt = pool.submit(wait_until, lambda: not count_stale(old_store.db), 900)
        while not rebuilt.done():
            check_answers(api, release)
        rebuilt.result()
        check_answers(api, release)
        assert harms(old_store) == []
        check_a_new_trace_is_no_change(api.http, old_store)


def found(graph):
    return {"items": json.loads(json.dumps(graph.findings()["items"]))}


def check_a_new_trace_is_no_change(http, store):
    build = runpy.run_path(str(HERE / "ranker.py"))["build"]
    same, other = (json.loads(catalog.trace(*build(width)).to_json()) for width in (2, 7))
    assert publish(http, "ranker", same, if_changed=True)["version"] == 2
    added = publish(http, "ranker", other, if_changed=True)
    assert (added["version"], added["created"]) == (3, True)

    export = "/models/ranker/versions/3/export"
    assert http.get(export).content == store.files.get(added["graph"])


KILLED = """
import os, signal, sys
from catalog.projection.remove import Unfinished
from catalog.registry.reindex import reindex
from catalog.storage.store import Store

step, steps = Unfinished.step, iter(range(int(sys.argv[1])))
def step_or_die(*arguments):
    if next(steps, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(*arguments)
Unfinished.step = step_or_die
list(reindex(Store.open()))
"""


@each_release
def test_a_rebuild_that_is_killed_loses_nothing(old_store, env):
    migrate(old_store)
    # The latest release's graphs need no rebuild yet, so they are marked as if they did.
    old_store.db.write("MATCH (g:Graph {layout: $now}) SET g.layout = $now - 1", now=LAYOUT)
    environ = {**plain_environ(), **env, "CATALOG_LEASE_SECONDS": "1"}
    ops = count(old_store, "(:Op)")
    # While it writes drafts, and then in the middle of a swap that takes many transactions.
    for steps, revealed_at_once in ((3, "1000"), (45, "1")):
        environ["CATALOG_GRAPH_REVEAL_NODES"] = revealed_at_once
        killed = subprocess.run([sys.executable, "-c", KILLED, str(steps)], env=environ)
        assert killed.returncode == -signal.SIGKILL
        assert count(old_store, "(:Draft)")
        wait_until(lambda: sweep_unfinished(old_store) or not count(old_store, "(:Draft)"))
        assert count_stale(old_store.db) == 3
        assert count(old_store, "(:Version)-[:HAS_GRAPH]->()") == 3
        if revealed_at_once == "1000":
            assert count(old_store, "(:Op)") == ops
    assert [(step.done, step.error) for step in reindex(old_store)] == [
        (n, None) for n in (1, 2, 3)
    ]
    assert harms(old_store) == []
    assert (count(old_store, "(:Op)"), count(old_store, "(:Draft|Unfinished)")) == (ops, 0)


@each_release
def test_a_backup_is_restored_whole(store, env, release, tmp_path):
    file = release / "backup.zip"
    restoring.restore(store, file, check_backup(file), print)
    assert harms(store) == []
    assert set(store.files.listing()) == {path.name for path in release.glob("files/v1/*/*")}
    with running_api(tmp_path / "api", **env, **PATIENT) as api:
        check_answers(api, release)


@each_release
def test_a_database_can_be_backed_up_before_it_is_migrated(old_store, release, tmp_path):
    now, then = save(old_store, tmp_path / "before.zip"), check_backup(release / "backup.zip")
    assert (now.schema, now.models, now.versions) == (then.schema, then.models, then.versions)


@pytest.mark.parametrize("release", [HERE / "0.2.0"], ids=["0.2.0"])
def test_a_worker_that_was_left_running_loses_its_job_and_gets_no_other(old_store, env, tmp_path):
    old_store.db.write(
        """
        MATCH (j:Job {model: 'keyed'})-[:BUILDS]->(v)
        SET j.status = 'running', j.worker = 'old', j.queue = 'default', v.status = 'running'
        CREATE (:Worker {
            id: 'old', host: 'gpu-7', pid: 1, device: 'cuda:0', device_name: 'A100',
            memory_bytes: 1, queue: 'default', isolation: 'landlock', isolation_detail: '',
            started_at: timestamp(), until: timestamp() + 3600000
        })
        """
    )
    with running_api(tmp_path / "api", **env) as api:
        version = ok(api.http.get("/models/keyed/versions/1"))
        added = submit(api.http, "torchvision:resnet18")
        for job in (job_of(api.http, version["job"]), job_of(api.http, added)):
            assert (job["status"], job["queue"], job["worker"]) == ("queued", "default", None)
            assert "gpu-7 runs an older release" in job["waiting"]
        assert version["status"] == "queued"
        # That release looks for jobs, and claims them, by this property.
        assert count(old_store, "(j:Job WHERE j.queue IS NOT NULL)") == 0
        assert [w["outdated"] for w in ok(api.http.get("/workers"))["items"]] == [True]
        assert 'catalog_workers{device="cuda"}' not in api.http.get("/metrics").text
        wait_until(lambda: any(line.get("host") == "gpu-7" for line in api.log()))


@pytest.mark.parametrize("release", [HERE / "0.2.0"], ids=["0.2.0"])
def test_secrets_that_were_stored_leave_the_database_and_the_job_still_runs(
    old_store, env, new_stack, tmp_path
):
    def leaks(text):
        return re.findall(r"recorded-(?:api-key|password|signature)", text)

    def in_database():
        return leaks(str(old_store.db.read("MATCH (n) RETURN properties(n)")))

    def in_backup():
        save(old_store, tmp_path / "backup.zip")
        with ZipFile(tmp_path / "backup.zip") as backup:
            return leaks(str([backup.read(name) for name in backup.namelist()]))

    assert (len(in_database()), in_backup()) == (5, [])
    stack = new_stack(**env)
    stack.up()
    assert in_database() == in_backup() == []
    assert {p.stat().st_mode & 0o777 for p in tmp_path.glob("files/secrets/v1/*/*")} == {0o600}
    job = ok(stack.http.get("/models/keyed/versions/1"))["job"]
    old_store.db.write("MATCH (j:Job {id: $id}) SET j.worker_queue = 'default'", id=job)
    ready(stack.http, job)

    shutil.rmtree(tmp_path / "files/secrets")  # As after a restore.
    refusal = stack.http.post("/models/keyed/versions/1/profiles/jobs", json={})
    assert "'api_key' is gone" in refused(refusal, 409)
