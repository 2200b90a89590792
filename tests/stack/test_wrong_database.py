"""An operator's slips: an old copy of the database, and a second catalog on one file store."""

import json
import shutil
import stat

import pytest
import torch

import catalog
from tests.registry.support import ok, publish, refused, running_api
from tests.stacks import Stack, wait_until

pytestmark = pytest.mark.slow

HOOK = {"url": "https://receiver.invalid/hook", "events": ["person-revoked"]}


def test_a_start_with_an_older_copy_of_neo4j_loses_nothing(new_stack, tmp_path):
    stack = new_stack(CATALOG_STACK_ROLES="api")
    database, files = stack.home / "neo4j", stack.home / "files"
    stack.up()
    older = publish(stack.http, "older")["graph"]
    stack.down()
    shutil.copytree(database, tmp_path / "last-week")

    stack.up()
    profile = catalog.profile(torch.nn.Linear(2, 2), torch.ones(1, 2), timing=False)
    publish(stack.http, "newer", json.loads(profile.graph.to_json()))
    ok(stack.http.post("/models/newer/versions/1/profiles", content=profile.to_json()))
    upload = ok(stack.http.post("/uploads", content=b"def make(): ..."))["upload"]
    ok(stack.http.post("/models/job/versions", json={"source": "m.py:make", "upload": upload}))
    ok(stack.http.post("/webhooks", json=HOOK))
    stack.down()

    def in_use():
        return {path.name for path in files.glob("**/v1/*/*")}

    everything = in_use()
    database.rename(tmp_path / "right")
    (tmp_path / "last-week").rename(database)
    stack.run("up", "--detach", env={"CATALOG_UNUSED_FILE_SECONDS": "0.001"})
    wait_until(lambda: in_use() == {older}, what="the collector")
    ok(stack.http.delete("/models/older"))
    stack.down()

    shutil.rmtree(database)
    (tmp_path / "right").rename(database)
    harms = json.loads(stack.run("verify", "--json").stdout)["items"]
    assert {(harm["fault"], harm["repaired"]) for harm in harms} == {("set-aside", True)}
    assert sorted(harm["kind"] for harm in harms) == [
        *("document", "document", "profile", "secret", "upload")
    ]
    assert in_use() == everything


def test_a_second_catalog_is_refused_the_store_until_it_takes_it_over(servers, wipe, tmp_path):
    files, backup = tmp_path / "shared", tmp_path / "backup.zip"
    env = {**servers, "CATALOG_FILES_URL": str(files)}
    with running_api(tmp_path / "first", **env) as api:
        publish(api.http, "ranker")
        ok(api.http.post("/webhooks", json=HOOK))
    assert [stat.S_IMODE(p.stat().st_mode) for p in files.glob("secrets/v1/*/*")] == [0o600]
    Stack(tmp_path / "first", **env).run("backup", backup)
    wipe()

    def restore(**settings):
        return Stack(tmp_path / "second", **env, **settings).run("restore", backup, check=False)

    first = (files / "owner.json").read_text()
    (files / "owner.json").unlink()  # As a release without marks left it.
    assert "belongs to another catalog" in restore().stderr
    (files / "owner.json").write_text(first)
    done = restore()
    assert (done.returncode, "belongs to the catalog created at" in done.stderr) == (2, True)
    with running_api(tmp_path / "second", until=None, **env) as api:
        assert api.process.wait(120) == 2

    name, _, owner = done.stderr.split()[-1].partition("=")
    assert restore(**{name: owner}).returncode == 0
    with running_api(tmp_path / "second", **env) as api:
        ok(api.http.get("/models/ranker/versions/1/export"))
        (files / "owner.json").write_text(first)
        assert "belongs to the catalog" in refused(api.http.get("/ready"), 503)
