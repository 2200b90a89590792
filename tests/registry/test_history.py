from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from catalog.registry.lookup import resolve
from catalog_api.routes.registry import period
from tests.registry.support import all_pages, document, ok, publish, refused


@pytest.fixture
def three(http, name):
    graph = document()
    for _ in range(3):
        publish(http, name, graph)
    return name


def point(http, name, version, alias="production"):
    return ok(http.put(f"/models/{name}/aliases/{alias}", json={"version": version}))


def test_an_alias_moves_at_once(http, store, three):
    for target, number in ((1, 1), ("2", 2), ("latest", 3)):
        assert point(http, three, target)["version"] == number
        assert ok(http.get(f"/models/{three}/aliases/production"))["version"] == number
        assert resolve(store.db, three, "production").version == number
    assert point(http, three, "production", alias="canary")["version"] == 3
    assert ok(http.get(f"/models/{three}"))["aliases"] == {"canary": 3, "production": 3}
    ok(http.delete(f"/models/{three}/aliases/canary"))
    refused(http.get(f"/models/{three}/versions/canary"), 404)
    refused(http.delete(f"/models/{three}/aliases/canary"), 404)


@pytest.mark.parametrize("alias", ["latest", "3", "1st", "a b"])
def test_what_cannot_be_an_alias(http, alias):
    assert "alias" in refused(http.put(f"/models/any/aliases/{alias}", json={"version": 1}), 422)


def test_a_version_with_an_alias_is_neither_deleted_nor_archived(http, three):
    point(http, three, 2)
    path = f"/models/{three}/versions/2"
    assert "production" in refused(http.delete(path), 409)
    assert "production" in refused(http.patch(path, json={"archived": True}), 409)


def test_readers_always_find_an_alias_that_is_being_moved(http, store, three):
    point(http, three, 1)
    with ThreadPoolExecutor(4) as pool:
        moves = [pool.submit(point, http, three, 1 + turn % 3) for turn in range(24)]
        while not all(move.done() for move in moves):
            assert resolve(store.db, three, "production").version in (1, 2, 3)
        assert all(move.result() for move in moves)
    events = all_pages(http, f"/models/{three}/history", alias="production")[::-1]
    steps = [event["changes"]["version"] for event in events]
    assert [step["before"] for step in steps] == [None, *(step["after"] for step in steps[:-1])]
    assert steps[-1]["after"] == resolve(store.db, three, "production").version


def test_what_was_production_in_march(http, store, three):
    for version, day in ((1, "2025-02-10"), (2, "2025-03-20"), (3, "2025-04-01")):
        point(http, three, version)
        store.db.write(
            "MATCH (e:Event {model: $name, alias: 'production', version: $version}) "
            "SET e.at = datetime($day)",
            name=three,
            version=version,
            day=day,
        )
    ok(http.delete(f"/models/{three}"))

    def at(time):
        return http.get(f"/models/{three}/aliases/production", params={"at": time})

    march = ok(at("2025-03"))
    assert (march["version"], march["set_by"]) == (2, "admin")
    assert (march["since"], march["until"]) == ("2025-03-20T00:00:00Z", "2025-04-01T00:00:00Z")
    assert ok(at("2025-03-19"))["version"] == 1
    assert ok(at("2025-03-20T01:00:00+02:00"))["version"] == 1
    assert ok(at("2025-04-01T00:00:00Z"))["version"] == 3
    assert "first set at 2025-02-10" in refused(at("2025-01"), 404)
    assert "removed" in refused(http.get(f"/models/{three}/aliases/production"), 404)
    assert "not a time" in refused(at("March"), 422)
    moves = all_pages(http, f"/models/{three}/history", since="2025-03", until="2025-03")
    assert [move["changes"] for move in moves] == [{"version": {"before": 1, "after": 2}}]


def test_history_says_who_changed_what_and_outlives_the_model(api, http, name):
    ana = api.person("submitter", "ads")
    publish(ana, name)
    ok(ana.patch(f"/models/{name}", json={"description": "new", "team": "ads"}))
    point(http, name, 1)
    point(http, name, 1)  # No change, so no event.
    ok(ana.delete(f"/models/{name}"))

    events = all_pages(http, f"/models/{name}/history", limit=2)[::-1]
    assert [(event["action"], event["actor"]) for event in events] == [
        ("model-created", ana.name),
        ("version-added", ana.name),
        ("model-changed", ana.name),
        ("alias-set", "admin"),
        ("alias-removed", ana.name),
        ("model-deleted", ana.name),
    ]
    assert events[2]["changes"] == {"description": {"before": "", "after": "new"}}
    assert len(all_pages(http, "/history", actor=ana.name)) == 5
    refused(http.get(f"/models/{name}x/history"), 404)


def test_only_admins_see_the_history_of_tokens(api, http):
    reader = api.person("reader")
    assert ok(http.get("/history", params={"action": "token-created"}))["items"]
    assert not ok(reader.get("/history", params={"action": "token-created"}))["items"]


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("2024-02", datetime(2024, 3, 1)),
        ("2024-12", datetime(2025, 1, 1)),
        ("2024-02-29", datetime(2024, 3, 1)),
        ("2024-02-29T12:00:00 02:00", datetime(2024, 2, 29, 10, 0, 0, 1)),
        ("2024-02-29 12:00", datetime(2024, 2, 29, 12, 0, 0, 1)),
    ],
)
def test_a_period_ends_where_people_mean(text, end):
    assert period(text)[1] == end.replace(tzinfo=UTC)
