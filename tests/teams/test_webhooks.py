"""Any API process on the shared database may send a delivery, so only the tests with a database
of their own depend on the settings of one."""

import json
import time
from datetime import datetime
from email.utils import formatdate

import pytest
import standardwebhooks

from catalog.projection.pool import DocumentPool
from catalog.registry import deliveries, webhooks
from catalog.settings.queries import DocumentSettings
from catalog_api import webhook_bodies, webhook_sender
from tests.registry.support import all_pages, document, ok, publish, refused, unique
from tests.stacks import wait_until


def subscribe(http, url, *events, **fields):
    response = http.post("/webhooks", json={"url": url, "events": events, **fields})
    assert response.status_code == 201, response.text
    return response.json()


def verified(hook, received):
    return standardwebhooks.Webhook(hook["secret"]).verify(received.body, received.headers)


def deliveries_of(http, hook, **filters):
    return all_pages(http, f"/webhooks/{hook['id']}/deliveries", **filters)


def settled(http, hook, **fields):
    """Wait until a webhook's only delivery has these fields, and return it."""

    def matching():
        (delivery,) = deliveries_of(http, hook)
        return fields.items() <= delivery.items() and delivery

    return wait_until(matching, 60, f"a delivery with {fields}")


def test_every_event_of_the_history_arrives_signed(api, http, receiver, name):
    hook = subscribe(http, receiver.url)
    ana = api.person("submitter")
    publish(ana, name)
    ok(ana.patch(f"/models/{name}", json={"description": 'Ünïcode\n"text"'}))
    ok(ana.put(f"/models/{name}/aliases/production", json={"version": 1}))
    refused(ana.delete(f"/models/{name}/versions/1"), 409)
    ok(ana.delete(f"/models/{name}"))

    events = ok(http.get("/history", params={"limit": 7}))["items"][::-1]
    assert [events[0]["action"], events[-1]["action"]] == ["token-created", "model-deleted"]
    sent = [verified(hook, each) for each in receiver.wait_for(8)]
    by_id = {body["data"]["id"]: body for body in sent}
    for event in events:
        body = by_id.pop(event["id"])
        assert (body["type"], body["timestamp"]) == (event["action"], event.pop("at"))
        assert event.items() <= body["data"].items()
    assert [body["type"] for body in by_id.values()] == ["version-ready"]
    assert len(deliveries_of(http, hook, limit=3)) == 8

    forged = receiver.received[0]._replace(body=receiver.received[1].body)
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verified(hook, forged)


def test_a_ready_version_and_a_moved_alias_come_with_the_diff(http, receiver, name):
    hook = subscribe(http, receiver.url, "version-ready", "alias-set")
    for number, width in ((1, 4), (2, 8)):
        publish(http, name, document(width))
        ok(http.put(f"/models/{name}/aliases/production", json={"version": number}))
    child = unique()
    publish(http, child, document(8), parent=name)

    sent = {
        (body["type"], body["data"]["model"], body["data"]["version"]): body["data"]["diff"]
        for body in (verified(hook, each) for each in receiver.wait_for(5))
    }
    assert sent["version-ready", name, 1] is sent["alias-set", name, 1] is None
    diff = sent["version-ready", name, 2]
    assert diff == sent["alias-set", name, 2]
    assert (diff["before"], diff["after"], diff["identical"]) == (f"{name}:1", f"{name}:2", False)
    assert "Parameters: 32 → 128 (+96, +300.0%)" in diff["summary"]
    derived = sent["version-ready", child, 1]
    assert (derived["before"], derived["identical"]) == (f"{name}:2", True)


def test_a_diff_that_cannot_be_made_is_said_to_be_missing(http, store, name):
    publish(http, name)
    moved = {"action": "alias-set", "actor": "ana", "model": name, "alias": "best", "version": 1}
    delivery = {**moved, "changes": json.dumps({"version": {"before": 7, "after": 1}})}
    pool = DocumentPool(DocumentSettings(document_memory_bytes=1))
    small = {**moved, "changes": json.dumps({"version": {"before": 1, "after": 1}})}
    assert "DOCUMENT_MEMORY_BYTES" in webhook_bodies.render(store, pool, small, "slack", "", 20)
    body = webhook_bodies.render(store, pool, delivery, "slack", "https://catalog.test", 20)
    text = json.loads(body)["text"]
    assert text.splitlines() == [
        f"{name}@best: alias set by ana",
        "version: 7 → 1",
        f"No diff: The model {name!r} has no version 7. Its newest: 1.",
        f"https://catalog.test/models/{name}?tab=history",
    ]


def test_the_form_for_slack_is_text_that_mentions_nobody(http, receiver, name):
    publish(http, name, document(4))
    subscribe(http, receiver.url, "model-changed", "version-ready", format="slack")
    ok(http.patch(f"/models/{name}", json={"description": "<!channel> & co"}))
    publish(http, name, document(8))
    changed, ready = sorted((each.json for each in receiver.wait_for(2)), key=str)
    assert changed == {
        "text": f"{name}: model changed by admin\ndescription: none → &lt;!channel&gt; &amp; co",
        "mrkdwn": False,
    }
    assert ready["text"].startswith(f"{name}:2: version ready by admin\nCompared with {name}:1:")
    assert "Parameters: 32 → 128 (+96, +300.0%)" in ready["text"]


def test_a_refused_delivery_backs_off_and_is_the_same_each_time(http, store, receiver, name):
    hook = subscribe(http, receiver.url, "model-created")
    receiver.answers = [500, 500, (429, {"Retry-After": "4000"})]
    publish(http, name)
    for attempts, status, least in ((1, 500, 5), (2, 500, 30), (3, 429, 4000)):
        receiver.wait_for(attempts)

        def pause(attempts=attempts, status=status):
            waiting = settled(http, hook, attempts=attempts, response_status=status)
            due, last = (datetime.fromisoformat(waiting[key]) for key in ("due_at", "attempted_at"))
            return (due - last).total_seconds()

        wait_until(lambda least=least: least <= pause() < 2 * least + 5, 60, "the pause")
        deliveries.retry(store.db, hook["id"], deliveries_of(http, hook)[0]["id"])

    done = settled(http, hook, status="delivered", attempts=4, error=None, due_at=None)
    assert {(each.headers["webhook-id"], each.body) for each in receiver.received} == {
        (done["id"], receiver.received[0].body)
    }


def test_a_failed_delivery_can_be_sent_again_and_old_ones_go(http, store, receiver, name):
    hook = subscribe(http, receiver.url, "model-created")
    receiver.answers = [410]
    publish(http, name)
    failed = settled(http, hook, status="failed", attempts=1)
    assert deliveries_of(http, hook, status="failed") == [failed]
    retry = f"/webhooks/{hook['id']}/deliveries/{failed['id']}/retry"
    assert "webhook resume" in refused(http.post(retry), 409)
    ok(http.post(f"/webhooks/{hook['id']}/resume"))
    ok(http.post(retry))
    settled(http, hook, status="delivered")
    deliveries.delete_old(store.db, days=1)
    assert deliveries_of(http, hook)
    deliveries.delete_old(store.db, days=0)
    assert not deliveries_of(http, hook)


def listed(http, hook):
    return next(each for each in all_pages(http, "/webhooks") if each["id"] == hook["id"])


def change_five_times(http, name):
    for number in range(5):
        ok(http.patch(f"/models/{name}", json={"tags": [str(number)]}))


@pytest.mark.parametrize(
    ("status", "retry_after"),
    [(429, "4000"), (503, formatdate(time.time() + 80_000, usegmt=True))],
    ids=["seconds", "date"],
)
def test_retry_after_holds_back_every_delivery(http, new_receiver, name, status, retry_after):
    busy, witness = new_receiver(), new_receiver()
    busy.answers = [(status, {"Retry-After": retry_after})]
    hook = subscribe(http, busy.url, "model-changed")
    subscribe(http, witness.url, "model-changed")
    publish(http, name)
    ok(http.patch(f"/models/{name}", json={"description": "first"}))
    settled(http, hook, response_status=status)
    change_five_times(http, name)
    witness.wait_for(6)
    assert len(busy.received) == 1
    now = listed(http, hook)
    assert (now["state"], now["reason"], now["pending"]) == ("waiting", f"Answered {status}.", 6)
    assert datetime.fromisoformat(now["waits_until"]).timestamp() > time.time() + 3000


def test_deliveries_go_on_once_the_wait_is_over(http, receiver, name):
    receiver.answers = [(429, {"Retry-After": "1"})]
    hook = subscribe(http, receiver.url, "model-changed")
    publish(http, name)
    ok(http.patch(f"/models/{name}", json={"description": "first"}))
    settled(http, hook, response_status=429)
    change_five_times(http, name)
    refusal, following = receiver.wait_for(6)[:2]
    assert following.at - refusal.at >= 1


def test_410_pauses_a_webhook_until_an_admin_resumes_it(api, http, store, new_receiver, name):
    gone, witness = new_receiver(), new_receiver()
    gone.answers = [410]
    hook = subscribe(http, gone.url, "model-changed")
    subscribe(http, witness.url, "model-changed", "webhook-paused")
    publish(http, name)
    ok(http.patch(f"/models/{name}", json={"description": "first"}))
    settled(http, hook, status="failed")
    change_five_times(http, name)
    assert "webhook-paused" in [each.json["type"] for each in witness.wait_for(7)]
    assert len(gone.received) == 1
    now = listed(http, hook)
    assert (now["state"], now["pending"]) == ("paused", 5) and "410" in now["reason"]

    refused(api.person("submitter").post(f"/webhooks/{hook['id']}/resume"), 403)
    refused(http.post("/webhooks/none/resume"), 404)
    ok(http.post(f"/webhooks/{hook['id']}/resume"))
    gone.wait_for(6)
    wait_until(lambda: not deliveries_of(http, hook, status="pending"), 60, "the deliveries")

    ok(http.post(f"/webhooks/{hook['id']}/pause"))
    change_five_times(http, name)
    deliveries.delete_old(store.db, days=1)
    assert listed(http, hook)["pending"] == 5
    deliveries.delete_old(store.db, days=0)
    assert listed(http, hook)["pending"] == 0


def test_a_webhooks_state_is_that_of_its_last_attempt(http, receiver, name):
    hook = subscribe(http, receiver.url, "model-created")
    assert hook["state"] == listed(http, hook)["state"] == "untried"
    receiver.default = 500
    publish(http, name)
    settled(http, hook, status="pending", response_status=500)
    assert listed(http, hook)["state"] == "failing"
    ok(http.post(f"/webhooks/{hook['id']}/test"))
    receiver.default = 204
    ok(http.post(f"/webhooks/{hook['id']}/test"))
    now = listed(http, hook)
    assert (now["state"], now["reason"], now["failed"]) == ("ok", None, 1)


def test_a_receiver_that_hangs_holds_up_nothing_else(http, new_receiver, name):
    dead, live = new_receiver(), new_receiver()
    dead.default = "hang"
    stuck = subscribe(http, dead.url, "model-changed")
    subscribe(http, live.url, "model-changed")
    publish(http, name)
    for number in range(20):
        ok(http.patch(f"/models/{name}", json={"tags": [str(number)]}))
    live.wait_for(20)
    assert len(deliveries_of(http, stuck, status="pending")) == 20
    assert 0 < len(dead.received) < 20


def test_the_time_limit_covers_a_receiver_that_answers_byte_by_byte(receiver):
    receiver.default = "drip"
    outcome = webhook_sender.post(webhooks.Endpoint(receiver.url, "whsec_AAAA"), "msg_1", "{}", 0.5)
    assert outcome.error == "No answer within 0.5 s."


def test_no_redirect_is_followed(http, new_receiver):
    first, elsewhere = new_receiver(), new_receiver()
    hook = subscribe(http, first.url, "alias-removed")
    for status in (302, 307):
        first.default = (status, {"Location": elsewhere.url})
        sent = ok(http.post(f"/webhooks/{hook['id']}/test"))
        assert (sent["status"], sent["response_status"]) == ("failed", status)
        assert "Redirects are not followed" in sent["error"]
    assert elsewhere.received == []


def test_no_reader_learns_an_address_or_a_secret(api, http, store, receiver):
    path = unique("hidden")
    hook = subscribe(http, f"{receiver.url.replace('//', '//user:hunter2@')}/{path}", "alias-set")
    assert ok(http.post(f"/webhooks/{hook['id']}/test"))["status"] == "delivered"
    assert receiver.received[0].headers["Authorization"].startswith("Basic ")
    receiver.default = "hang"
    receiver.closing.set()  # It now closes each connection without an answer.
    assert ok(http.post(f"/webhooks/{hook['id']}/test"))["status"] == "failed"

    reader = api.person("submitter")
    query = "MATCH (n:Webhook|Delivery|Event) WHERE n.model IS NULL RETURN properties(n)"
    visible = json.dumps([store.db.read(query), api.log()], default=str)
    assert hook["id"] in visible
    for secret in (hook["secret"][6:], path, "hunter2", receiver.url.removeprefix("http://")):
        assert secret not in visible
    listed = http.get("/webhooks").text
    assert path in listed and "hunter2" not in listed and hook["secret"] not in listed
    refused(reader.get("/webhooks"), 403)
    refused(reader.get(f"/webhooks/{hook['id']}/deliveries"), 403)
    assert not ok(reader.get("/history", params={"action": "webhook-created"}))["items"]

    digest = webhooks.find(store.db, hook["id"])["secret_file"]
    as_upload = {"source": "model.py:build", "upload": digest}
    refused(reader.post(f"/models/{unique()}/versions", json=as_upload), 404)
    ok(http.delete(f"/webhooks/{hook['id']}"))
    assert not store.secrets.exists(digest)


@pytest.mark.parametrize(
    ("field", "value"), [("url", "receiver"), ("url", "ftp://"), ("events", ["alias_set"])]
)
def test_a_malformed_webhook_is_refused(http, receiver, field, value):
    assert field in refused(http.post("/webhooks", json={"url": receiver.url, field: value}), 422)


def test_the_commands(served, receiver):
    created = served("webhook", "create", receiver.url, "--event", "alias-set,version-ready").out
    hook = dict(line.lower().split()[:1] + line.split()[1:] for line in created.splitlines())
    assert "Delivered" in served("webhook", "test", hook["id"]).out
    assert verified(hook, receiver.received[0])["type"] == "test"
    receiver.answers = [503]
    assert "Answered 503" in served("webhook", "test", hook["id"], status=1).out

    row = [hook["id"], "json", "0", "1", "alias-set,", "version-ready", f"{receiver.url}/"]
    assert [*row, "failing", "Answered", "503."] in served("webhook", "list").rows
    served("webhook", "pause", hook["id"])
    assert [*row, "paused", "Paused", "by", "admin."] in served("webhook", "list").rows
    assert "0 pending" in served("webhook", "resume", hook["id"]).out
    failed, delivered = served("webhook", "deliveries", hook["id"]).rows
    assert (failed[2:4], delivered[2:4]) == (["test", "failed"], ["test", "delivered"])
    served("webhook", "retry", hook["id"], failed[-1])
    receiver.wait_for(3)
    served("webhook", "delete", hook["id"])
    assert "no webhook" in served("webhook", "test", hook["id"], status=2).err
