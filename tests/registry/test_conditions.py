"""What lets a screen lose no work and show what is so: conditions, permissions and `current`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.registry.support import document, ok, publish, refused

QUERY = {"query": "RETURN 1"}


@pytest.fixture
def records(http, name):
    """For each kind of record: its path, and a write that changes it."""
    for _ in range(2):
        publish(http, name, document())
    ok(http.put(f"/models/{name}/aliases/live", json={"version": 1}))
    ok(http.put(f"/queries/{name}", json=QUERY))
    return {
        "alias": (f"/models/{name}/aliases/live", "PUT", {"version": 2}),
        "query": (f"/queries/{name}", "PUT", {"query": "RETURN 2"}),
        "version": (f"/models/{name}/versions/1", "PATCH", {"description": "new"}),
        "model": (f"/models/{name}", "PATCH", {"description": "new"}),
    }


def test_a_write_with_an_old_etag_changes_nothing(http, records):
    for path, method, body in records.values():
        old = {"If-Match": http.get(path).headers["etag"]}
        ok(http.request(method, path, json=body, headers=old))
        after = http.get(path)
        refused(http.request(method, path, json=body, headers=old), 412)
        refused(http.delete(path, headers=old), 412)
        assert http.get(path).json() == after.json()
        # As a proxy that compresses hands it on.
        weak = {"If-Match": f'W/{after.headers["etag"][:-1]}-gzip"'}
        assert http.delete(path, headers=weak).status_code == 204


def test_of_those_who_create_one_name_at_once_one_succeeds(http, name):
    def create(number):
        body = {"query": f"RETURN {number}"}
        return http.put(f"/queries/{name}", json=body, headers={"If-None-Match": "*"}).status_code

    with ThreadPoolExecutor() as pool:
        statuses = list(pool.map(create, range(3)))
    assert sorted(statuses) == [200, 412, 412]
    assert ok(http.get(f"/queries/{name}"))["query"] == f"RETURN {statuses.index(200)}"
    refused(http.put(f"/queries/{name}-new", json=QUERY, headers={"If-Match": "*"}), 412)
    refused(http.get(f"/queries/{name}-new"), 404)


def test_records_say_whether_the_caller_may_change_them(http, name):
    def token(team):
        body = {"name": f"{name}-{team}", "role": "submitter", "team": team}
        return {"Authorization": f"Bearer {http.post('/tokens', json=body).json()['token']}"}

    ours, theirs = token("vision"), token("Vision")
    publish(http, name, document(), team="vision")
    ok(http.put(f"/queries/{name}", json=QUERY, headers=ours))
    for headers, may in ((ours, True), (theirs, False)):
        assert ok(http.get(f"/models/{name}", headers=headers))["can_manage"] is may
        assert ok(http.get(f"/queries/{name}", headers=headers))["can_manage"] is may
        listed = ok(http.get("/queries", params={"team": "vision"}, headers=headers))["items"]
        assert {query["name"]: query["can_manage"] for query in listed}[name] is may
    can = ok(http.get("/session", headers=ours))["identity"]["can"]
    assert can == {"submit": True, "administer": False, "own_tokens": False}


def test_lists_go_by_the_newest_version_that_is_not_archived(http, name):
    def found(**filters):
        (match,) = ok(http.get("/search", params={"q": name, **filters}))["items"]
        return match["version"], match["version_archived"]

    for _ in range(2):
        publish(http, name, document())
    ok(http.patch(f"/models/{name}/versions/2", json={"archived": True}))
    model = ok(http.get(f"/models/{name}"))
    assert (model["latest"], model["current"]) == (2, 1)
    assert ok(http.get(f"/models/{name}/versions/latest"))["number"] == 2
    assert found() == (1, False)
    both = ok(http.get("/search", params={"q": name, "archived": True}))["items"]
    assert {(m["version"], m["version_archived"]) for m in both} == {(1, False), (2, True)}
    assert [p["version"] for p in ok(http.get("/overview"))["points"] if p["model"] == name] == [1]

    ok(http.patch(f"/models/{name}/versions/1", json={"archived": True}))
    assert found() == (None, False)
    ok(http.patch(f"/models/{name}/versions/2", json={"archived": False}))
    assert found() == (2, False)


def test_a_tag_taken_off_a_model_no_longer_finds_it(http, name):
    def found(**filters):
        return len(ok(http.get("/search", params={"q": name, "tag": "old", **filters}))["items"])

    publish(http, name, document(), tags=["old"])
    ok(http.patch(f"/models/{name}", json={"tags": []}))
    assert (found(), found(all_versions=True)) == (0, 1)
    ok(http.patch(f"/models/{name}", json={"add_tags": ["old"]}))
    assert (found(), found(no_team=True)) == (1, 1)
    ok(http.patch(f"/models/{name}", json={"team": "vision"}))
    assert found(no_team=True) == 0


def test_a_name_with_a_slash_is_told_so(http):
    assert 'can hold a "/"' in refused(http.put("/queries/a%2Fb", json=QUERY), 404)
