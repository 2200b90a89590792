"""Webhooks, people and lineage across a crash and a restore. No other API shares this database."""

from contextlib import closing

import pytest
import redis
import standardwebhooks

from catalog.protocol.access import NewPersonalToken
from catalog.registry import people
from catalog.settings.api import SsoSettings
from catalog.settings.connections import connection_settings
from catalog.storage.store import Store
from tests.registry.support import all_pages, ok, publish, running_api
from tests.stacks import Stack, wait_until
from tests.teams.receiver import Receiver

pytestmark = pytest.mark.slow


@pytest.fixture
def receiver():
    with closing(Receiver()) as started:
        yield started


def test_deliveries_survive_a_killed_api_and_a_wiped_redis(servers, receiver, tmp_path):
    quick = {"CATALOG_WEBHOOK_TIMEOUT_SECONDS": "3", "CATALOG_WEBHOOK_RETRY_SECONDS": "0.1,0.1"}
    settings = {**servers, **quick, "CATALOG_WEBHOOK_POLL_SECONDS": "0.1"}
    receiver.default = "hang"
    with running_api(tmp_path, **settings) as api:
        hook = ok(api.http.post("/webhooks", json={"url": receiver.url, "events": ["alias-set"]}))
        publish(api.http, "ranker")
        for alias in ("under-way", "waiting"):
            ok(api.http.put(f"/models/ranker/aliases/{alias}", json={"version": 1}))
        (cut_short,) = receiver.wait_for(1)
        api.process.kill()
    with redis.from_url(servers["CATALOG_REDIS_URL"]) as client:
        client.flushall()

    receiver.received, receiver.default = [], 204
    with running_api(tmp_path, **settings) as api:
        verify = standardwebhooks.Webhook(hook["secret"]).verify
        sent = {verify(it.body, it.headers)["data"]["alias"]: it for it in receiver.wait_for(2)}
        assert sent.keys() == {"under-way", "waiting"}
        assert sent["under-way"].headers["webhook-id"] == cut_short.headers["webhook-id"]

        receiver.default = 500
        ok(api.http.put("/models/ranker/aliases/refused", json={"version": 1}))
        path = f"/webhooks/{hook['id']}/deliveries"
        (failed,) = wait_until(lambda: all_pages(api.http, path, status="failed"))
        assert (failed["alias"], failed["attempts"]) == ("refused", 3)


def test_a_backup_brings_back_webhooks_people_and_lineage(servers, receiver, tmp_path):
    sso = SsoSettings(oidc_roles={"ml": "submitter"})
    pages = ["/people", "/models/a-parent/versions/1/lineage"]
    with Store.open(connection_settings(servers)) as store:
        with running_api(tmp_path / "old", **servers) as api:
            publish(api.http, "a-parent")
            # With this many numbers used, the parent has a part of the backup to itself.
            store.db.write("MATCH (c:Counter) SET c.last = 1000")
            publish(api.http, "the-child", parent="a-parent")
            for name in ("stays", "leaves"):
                people.sign_in(store.db, people.Account("issuer", name, name, ["ml"]), sso)
            token = people.create_token(store.db, "stays", NewPersonalToken(name="ci"), sso).token
            ok(api.http.post("/people/leaves/revoke"))
            wanted = {"url": receiver.url, "events": ["alias-set"]}
            hook = ok(api.http.post("/webhooks", json=wanted))
            before = [ok(api.http.get(page)) for page in pages]
        Stack(tmp_path / "old", **servers).run("backup", tmp_path / "backup.zip")
        store.db.write("MATCH (n) DETACH DELETE n")

    restored = Stack(tmp_path / "new", **servers).run("restore", tmp_path / "backup.zip")
    assert f"catalog webhook resume {hook['id']}" in restored.stderr
    with running_api(tmp_path / "new", **servers) as api:
        ok(api.http.put("/models/the-child/aliases/best", json={"version": 1}))
        (listed,) = ok(api.http.get("/webhooks"))["items"]
        assert (listed["state"], listed["pending"], listed["url"]) == ("paused", 1, hook["url"])
        assert [ok(api.http.get(page)) for page in pages] == before
        assert before[1]["items"][0]["model"] == "the-child"
        assert ok(api.client(token).get("/me"))["name"] == "stays"
        assert receiver.received == []
        ok(api.http.post(f"/webhooks/{hook['id']}/resume"))
        (sent,) = receiver.wait_for(1)
        assert standardwebhooks.Webhook(hook["secret"]).verify(sent.body, sent.headers)
