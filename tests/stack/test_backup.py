import json
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import httpx
import pytest
import torch

import catalog
from catalog.backup import restore as restoring
from catalog.backup.archive import check_backup, read_part
from catalog.backup.save import save
from catalog.errors import Conflict, InvalidInput, NotFound
from catalog.settings.connections import connection_settings
from catalog.storage.store import Store
from tests.stacks import private_stack, wait_until

pytestmark = pytest.mark.slow

MODEL = b"""
import torch

def make():
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh()), (torch.ones(1, 2),), {}
"""
PAGES = [
    "/models/ranker",
    "/models/ranker/versions",
    "/models/ranker/history",
    "/models/ranker/aliases/production",
    "/models/ranker/versions/production/feeders?of=1",
    "/models/ranker/versions/2/ops",
    "/models/ranker/versions/1/profiles",
    "/models/ranker/versions/1/memory?batch=9",
    "/models/gone/history",
    "/search?type=ReLU&q=ranker",
    "/queries",
]


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def publish(stack, name, width, **fields):
    model = torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.ReLU())
    graph = json.loads(catalog.trace(model, torch.ones(1, 2)).to_json())
    return ok(stack.http.post(f"/models/{name}/publish", json={"graph": graph, **fields}))


def store_of(stack):
    return Store.open(connection_settings(stack.env))


def test_a_running_catalog_comes_back_in_an_empty_home(new_stack, servers, tmp_path):
    old = new_stack("old", **servers, CATALOG_STACK_ROLES="api")
    old.up()
    for width in (3, 4, 3):
        publish(old, "ranker", width, description="Ranks `things` × 2 ' \"", tags=["prod"])
    publish(old, "gone", 5)
    first = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU())
    profile = catalog.profile(first, torch.ones(1, 2), timing=False).to_json()
    ok(old.http.post("/models/ranker/versions/1/profiles", content=profile))
    ok(old.http.delete("/models/gone"))
    ok(old.http.delete("/models/ranker/versions/3"))
    ok(old.http.put("/models/ranker/aliases/production", json={"version": 1}))
    query = {"query": "MATCH (m:Model) RETURN m.name", "pinned": True}
    ok(old.http.put("/queries/all", json=query))
    reader = ok(old.http.post("/tokens", json={"name": "ci", "role": "reader"}))["token"]
    upload = ok(old.http.post("/uploads", content=MODEL))["upload"]
    submission = {"source": "model.py:make", "upload": upload}
    job = ok(old.http.post("/models/waiting/versions", json=submission))["job"]
    before = {page: ok(old.http.get(page)) for page in PAGES}

    file = tmp_path / "catalog.zip"
    assert "2 models and 3 versions" in old.run("backup", file).stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    refused = old.run("restore", file, check=False)
    assert (refused.returncode, "Restore into an empty one" in refused.stderr) == (2, True)
    old_token = old.token
    old.down()

    new = new_stack("new")
    assert "2 models and 3 versions" in new.run("restore", file).stdout
    assert new.status()["url"] is None
    new.up()

    def signed_in(token):
        return httpx.get(f"{new.url}/api/v1/models", headers={"Authorization": f"Bearer {token}"})

    assert {page: ok(new.http.get(page)) for page in PAGES} == before
    assert (signed_in(reader).status_code, signed_in(old_token).status_code) == (200, 401)
    assert [publish(new, name, 6)["version"] for name in ("ranker", "gone")] == [4, 2]
    wait_until(lambda: ok(new.http.get(f"/jobs/{job}"))["status"] == "ready", what="the queued job")


@pytest.fixture(scope="module")
def busy_backups(users_servers, tmp_path_factory):
    """Backups of a catalog that is changing, in parts of one model each."""
    folder = tmp_path_factory.mktemp("busy")
    names, done = [f"backed-up-{folder.name}-{number}" for number in range(3)], threading.Event()

    def churn(name):
        width = 10 + 1000 * names.index(name)
        while not done.is_set():
            version = publish(stack, name, width := width + 1)["version"]
            ok(stack.http.put(f"/models/{name}/aliases/best", json={"version": version}))
            ok(stack.http.delete(f"/models/{name}/versions/{version - 1}"))

    with (
        private_stack(folder / "home", **users_servers, CATALOG_STACK_ROLES="api") as stack,
        store_of(stack) as store,
        ThreadPoolExecutor() as pool,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("catalog.backup.save.model_batches", lambda _: ([name] for name in names))
        for name in names:
            publish(stack, name, 9)
        writers = [pool.submit(churn, name) for name in names]
        files = []
        try:
            while len(files) < 12 or ok(stack.http.get(f"/models/{names[0]}"))["latest"] < 8:
                assert not any(writer.done() for writer in writers)
                files.append(folder / f"{len(files)}.zip")
                save(store, files[-1])
        finally:
            done.set()
            for writer in writers:
                writer.result()
        for name in names:
            ok(stack.http.delete(f"/models/{name}"))
    return files


@pytest.fixture
def empty(servers, tmp_path):
    with Store.open(
        connection_settings({**servers, "files_url": str(tmp_path / "files")})
    ) as store:
        yield store


def test_each_model_is_saved_as_it_was_at_one_moment(busy_backups):
    for file in busy_backups:
        manifest = check_backup(file)  # has every file that its records name
        with ZipFile(file) as archive:
            parts = [read_part(archive, n) for n in range(1, manifest.parts)]
        for part in parts:
            events = sorted(part.having("Event"), key=lambda event: event["id"])
            added, deleted, aliased = (
                [event["version"] for event in events if event["action"] == action]
                for action in ("version-added", "version-deleted", "alias-set")
            )
            assert {v["number"] for v in part.having("Version")} == set(added) - set(deleted)
            assert (
                part.having("Counter")[0]["last"] == part.having("Model")[0]["latest"] == added[-1]
            )
            targets = [part.nodes[r.end] for r in part.relationships if r.type == "ALIAS"]
            assert [target.properties["number"] for target in targets] == aliased[-1:]


def test_a_restore_that_was_cut_short_goes_on(busy_backups, empty):
    file = busy_backups[-1]
    manifest = check_backup(file)

    def interrupt(message):
        if "part 2" in message:
            raise KeyboardInterrupt

    def count(pattern):
        return empty.db.read(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"]

    with pytest.raises(KeyboardInterrupt):
        restoring.restore(empty, file, manifest, interrupt)
    assert count("(:Model)") == 1
    with pytest.raises(Conflict, match="empty"):
        restoring.restore(empty, busy_backups[0], check_backup(busy_backups[0]), print)
    restoring.restore(empty, file, manifest, print)
    assert count("(:Model)") == 3
    assert count("(:Model)-[:HAS_VERSION]->()-[:HAS_GRAPH]->()-[:ROOT]->()") == manifest.versions
    assert count("(:Restore)") == 0


def test_a_lost_document_fails_the_backup_and_keeps_the_last_one(busy_backups, empty, tmp_path):
    restoring.restore(empty, busy_backups[0], check_backup(busy_backups[0]), print)
    file = tmp_path / "backups/nightly.zip"
    file.parent.mkdir()
    save(empty, file)
    last = file.read_bytes()
    empty.files.delete(next(iter(empty.files.listing())))
    with pytest.raises(NotFound, match=r"has lost \w+, which backed-up-\S+:\d+ needs"):
        save(empty, file)
    assert [path.read_bytes() for path in file.parent.iterdir()] == [last]


@pytest.mark.parametrize(
    ("entry", "change", "error", "advice"),
    [
        ("files/", lambda data: data + b" ", InvalidInput, "has changed"),
        ("files/", lambda data: None, InvalidInput, "damaged"),
        ("parts/1", lambda data: data[:-9], InvalidInput, "damaged"),
        ("manifest", lambda data: b'{"format": 2, "release": "9.0"}', Conflict, "9.0 wrote this"),
        ("manifest", lambda data: data.replace(b'"schema":', b'"schema":9'), Conflict, "Upgrade"),
    ],
)
def test_a_changed_archive_is_refused(busy_backups, tmp_path, entry, change, error, advice):
    with ZipFile(busy_backups[0]) as whole, ZipFile(tmp_path / "changed.zip", "w") as changed:
        for name in whole.namelist():
            if data := change(whole.read(name)) if name.startswith(entry) else whole.read(name):
                changed.writestr(name, data)
    with pytest.raises(error, match=advice):
        check_backup(tmp_path / "changed.zip")


def test_wrong_paths_are_refused_before_anything_starts(new_stack, tmp_path):
    stack = new_stack()
    (tmp_path / "notes.txt").write_text("mine")
    for command, name, advice in [
        ("backup", "notes.txt", "is not a backup"),
        ("backup", "nowhere/catalog.zip", "no folder"),
        ("backup", "catalog.zip", "There is no catalog in"),
        ("restore", "notes.txt", "did not write it"),
        ("restore", "missing.zip", "Cannot read"),
    ]:
        done = stack.run(command, tmp_path / name, check=False)
        assert (done.returncode, advice in done.stderr) == (2, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert (tmp_path / "notes.txt").read_text() == "mine"
