"""Damaged and missing files and nodes: how they are reported, repaired and kept out of backups."""

import io
import json
import resource
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest

from catalog.backup.archive import check_backup
from catalog.backup.restore import restore
from catalog.backup.save import draft_of, save
from catalog.cli import run
from catalog.errors import Conflict, Damaged, DiskFull, InvalidInput, Unavailable
from catalog.graph.profiles.profile import Profile
from catalog.settings.connections import StoreSettings, connection_settings
from catalog.storage.database import Database, NoSuchDatabase
from catalog.storage.files import Files
from catalog.storage.store import Store
from tests.registry.support import document, ok, publish, refused, running_api
from tests.stack.s3 import s3_bucket

pytestmark = pytest.mark.slow

CODE = b"def make(): ...\n"


@pytest.fixture(scope="module")
def env(users_servers, tmp_path_factory):
    return {**users_servers, "CATALOG_FILES_URL": str(tmp_path_factory.mktemp("files"))}


@pytest.fixture(scope="module")
def store(env):
    with Store.open(connection_settings(env)) as opened:
        yield opened


@pytest.fixture(scope="module")
def api(env, store, tmp_path_factory):
    store.db.write("MATCH (n) DETACH DELETE n")
    # With nothing kept in memory, each answer reads its file.
    with running_api(tmp_path_factory.mktemp("api"), **env, CATALOG_GRAPH_CACHE_OPS="0") as running:
        yield running


@pytest.fixture
def http(api, store):
    empty(store)
    return api.http


@pytest.fixture
def command(env, monkeypatch, capsys):
    """Runs `catalog` in this process, and returns its exit status and all that it printed."""
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return lambda *words: (run(list(map(str, words))), "".join(capsys.readouterr()))


def empty(store):
    store.db.write("MATCH (n) WHERE NOT (n:Schema OR n:Token OR n:Lease) DETACH DELETE n")


def damage(store, digest):
    path = store.files.disk.path / digest[:2] / digest
    data = path.read_bytes()
    path.write_bytes(data[:5] + bytes([data[5] ^ 1]) + data[6:])


@pytest.mark.parametrize("fields", [{}, {"if_changed": True}])
def test_a_damaged_document_is_the_servers_error_until_it_is_published_again(http, store, fields):
    graph = document()
    digest = publish(http, "ranker", graph)["graph"]
    stored = store.files.get(digest)
    damage(store, digest)
    for page in ("export", "export?format=dot", "view"):
        assert digest in refused(http.get(f"/models/ranker/versions/1/{page}"), 500)
    assert publish(http, "ranker", graph, **fields)["created"] != bool(fields)
    assert http.get("/models/ranker/versions/1/export").content == stored


def test_a_missing_document_and_a_harmed_profile_are_damaged(http, store):
    def code(page):
        refused(response := http.get(page), 500)
        return response.json()["code"]

    store.files.delete(publish(http, "lost")["graph"])
    pages = ("export", "export?format=dot", "view", "stages?count=2")
    assert {code(f"/models/lost/versions/1/{page}") for page in pages} == {"damaged"}

    stored = (Path(__file__).parents[1] / "stored/profile-v1.json").read_text()
    publish(http, "ranker", json.loads(Profile.from_json(stored).graph.to_json()))
    ok(http.post("/models/ranker/versions/1/profiles", content=stored))
    digest = store.db.read("MATCH (p:Profile) RETURN p.file AS file")[0]["file"]
    for harm in (partial(damage, store), store.files.delete):
        harm(digest)
        assert code("/diff?a=ranker&b=ranker&max=memory=5%25") == "damaged"
        assert code("/models/ranker/versions/1/memory") == "damaged"
        assert ok(http.get("/diff?a=ranker&b=ranker&max=params=0"))["identical"]


def test_a_latest_version_that_cannot_be_read_or_repaired_counts_as_changed(http, store):
    damage(store, publish(http, "ranker", document(3))["graph"])
    assert publish(http, "ranker", document(3, "moved.py:9"), if_changed=True)["created"]


def test_verify_names_what_is_harmed_and_repairs_it(http, store, command, tmp_path):
    graphs = {name: publish(http, name)["graph"] for name in ("a", "b", "c", "d", "e", "sound")}
    upload = ok(http.post("/uploads", content=CODE))["upload"]
    ok(http.post("/models/job/versions", json={"source": "model.py:make", "upload": upload}))
    assert command("backup", tmp_path / "good.zip")[0] == command("verify")[0] == 0
    damage(store, graphs["a"])
    damage(store, upload)
    store.files.delete(graphs["b"])
    store.db.write("MATCH (:Op {graph: $id})-[r:FEEDS]->() DELETE r", id=graphs["c"])
    store.db.write("MATCH (g:Graph {id: $id}) SET g.flops = 1", id=graphs["d"])
    with pytest.raises(Damaged):
        store.files.open(upload)
    store.db.write("MATCH (g:Graph {id: $id}) DETACH DELETE g", id=graphs["e"])

    def verify(*options):
        status, text = command("verify", "--json", *options)
        items = json.JSONDecoder().raw_decode(text)[0]["items"]
        return status, sorted((*i["versions"], i["fault"], i["kind"], i["repaired"]) for i in items)

    files = [("a:1", "damaged", "document"), ("b:1", "missing", "document")]
    files += [("job:1", "damaged", "upload")]
    nodes = [("c:1", "incomplete", "projection"), ("d:1", "incomplete", "projection")]
    nodes += [("e:1", "missing", "projection")]
    assert verify("--dry-run") == (1, sorted((*harm, False) for harm in files + nodes))
    assert verify() == (1, sorted((*harm, harm in nodes) for harm in files + nodes))
    status, text = command("reindex", "--all")
    assert (status, "Could not rebuild a:1" in text, "Rebuilt 4 graphs" in text) == (1, True, True)
    assert verify("--from", tmp_path / "good.zip") == (0, [(*harm, True) for harm in files])
    assert verify() == (0, [])
    for name in graphs:
        feeders = ok(http.get(f"/models/{name}/versions/1/feeders?of=second"))["items"]
        assert [item["path"] for item in feeders] == ["first"]


def test_damage_never_replaces_a_good_backup_and_the_rest_can_be_saved(http, store, tmp_path):
    lost = [publish(http, "ranker")["graph"] for _ in range(2)][1]
    ok(http.put("/models/ranker/aliases/production", json={"version": 2}))
    good, rest = tmp_path / "good.zip", tmp_path / "rest.zip"
    save(store, good)
    before = good.read_bytes()
    damage(store, lost)
    with pytest.raises(Damaged, match=r"ranker:2 needs.*--skip-damaged"):
        save(store, good)
    with pytest.raises(Conflict, match="verify --from"):
        save(store, good, skip_damaged=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert save(store, rest, skip_damaged=True).losses() == ["the document of ranker:2"]

    # The first release copied a damaged document into its backups.
    spoilt = tmp_path / "spoilt.zip"
    with ZipFile(good) as whole, ZipFile(spoilt, "w") as changed:
        for name in whole.namelist():
            changed.writestr(name, whole.read(name) + b" " * name.endswith(lost))
    with pytest.raises(InvalidInput, match=r"ranker:2.*--skip-damaged"):
        check_backup(spoilt)

    for file, manifest in (
        (rest, check_backup(rest)),
        (spoilt, check_backup(spoilt, skip_damaged=True)),
    ):
        empty(store)
        restore(store, file, manifest, print)
        assert ok(http.get("/models/ranker/versions/latest"))["number"] == 1
        ok(http.get("/models/ranker/versions/1/edges"))
        assert "was lost" in refused(http.get("/models/ranker/versions/production/edges"), 409)
        assert save(store, tmp_path / "after.zip").losses() == []


def test_a_backup_removes_the_drafts_of_killed_ones_and_no_others(http, store, tmp_path):
    killed = f"""
import os, pathlib
from catalog.backup.save import draft_of
with draft_of(pathlib.Path({str(tmp_path / "monday.zip")!r})) as draft:
    draft.write_text("part")
    os.kill(os.getpid(), 9)
"""
    with draft_of(tmp_path / "running.zip") as running:
        running.write_text("part")
        subprocess.run([sys.executable, "-c", killed])
        assert len(list(tmp_path.iterdir())) == 2
        save(store, tmp_path / "tuesday.zip")
        assert set(tmp_path.iterdir()) == {running, tmp_path / "tuesday.zip"}


def test_a_missing_folder_is_not_ready(http, store):
    publish(http, "ranker")
    shutil.rmtree(store.files.disk.path)
    assert "folder is missing" in refused(http.get("/ready"), 503)
    assert 'catalog_service_up{service="files"} 0.0' in http.get("/metrics").text
    ok(http.get("/ready?writes=false"))


def test_a_write_that_runs_out_of_room_leaves_nothing(tmp_path):
    files, limits = Files(str(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2, limits[1]))
    try:
        for write in (lambda: files.put(CODE), files.check_writable):
            with pytest.raises(DiskFull, match="disk of the file store"):
                write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(filter(Path.is_file, tmp_path.rglob("*"))) == []
    files.check_writable()
    assert files.get(files.put(CODE)) == CODE


class Interrupted(io.BytesIO):
    """Ctrl-C, part of the way through its second reading. The first one is for the digest."""

    was_read = False

    def read(self, size=-1):
        if self.was_read and self.tell():
            raise KeyboardInterrupt
        data = super().read(size)
        self.was_read |= not data
        return data


@pytest.mark.server
def test_a_bucket_gets_a_whole_file_or_none(tmp_path, monkeypatch):
    with s3_bucket(tmp_path / "s3", "models") as (aws, bucket):
        for name, value in aws.items():
            monkeypatch.setenv(name, value)
        type(bucket).clear_instance_cache()
        files, data = Files("s3://models/catalog"), bytes(range(256)) * 1024
        with pytest.raises(KeyboardInterrupt):
            files.put(Interrupted(data))
        assert files.listing() == {}
        digest = files.put(data)
        with pytest.raises(KeyboardInterrupt):
            files.put(Interrupted(data))
        assert files.get(digest) == data
        assert files.get(files.put(b"")) == b""
        files.check_writable()
        assert len(bucket.find("models/catalog")) == 2
        assert files.owner() is None
        files.set_owner("a catalog")
        files.set_aside(digest)
        assert files.owner() == "a catalog"
        assert (files.exists(digest), files.get(digest)) == (False, data)
        assert list(files.listing(aside=True)) == [digest]
        files.bring_back(digest)
        assert (files.is_intact(digest), files.listing(aside=True)) == (True, {})
        with pytest.raises(Unavailable, match="bucket or folder does not exist"):
            Files("s3://absent/catalog").check_writable()


def test_a_missing_database_is_no_outage(env):
    connection = connection_settings({**env, "CATALOG_NEO4J_DATABASE": "models"})
    with (
        closing(Database(connection, StoreSettings())) as db,
        pytest.raises(NoSuchDatabase, match=r"no database 'models'.*has: neo4j\."),
    ):
        db.read("RETURN 1")


def test_a_routed_connection_reads_after_its_own_writes(env):
    url = env["CATALOG_NEO4J_URL"].replace("bolt:", "neo4j:")
    with closing(
        Database(connection_settings({**env, "CATALOG_NEO4J_URL": url}), StoreSettings())
    ) as db:
        db.write("MERGE (:Counter {name: 'routed', last: 0})")
        assert db._bookmarks.get_bookmarks()
        assert db.read("MATCH (c:Counter {name: 'routed'}) RETURN c.last AS n") == [{"n": 0}]
