import json
import re

import pytest

from catalog.errors import InvalidInput
from catalog.registry import tokens
from tests.registry.support import all_pages, document, ok, publish, refused, unique

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}
OPEN = {("get", "/health"), ("get", "/ready"), ("get", "/session")}


def operations(http):
    """Every route that the server has, with something in each blank."""
    for path, methods in ok(http.get("/openapi.json"))["paths"].items():
        for method in methods:
            yield method, re.sub(r"\{.*?\}", "1", path.removeprefix("/api/v1"))


def signed_in(api, token):
    browser = api.client()
    ok(browser.post("/session", headers={"Authorization": f"Bearer {token}"}))
    return browser


def test_only_health_and_the_login_page_are_open(api, http):
    others = [("get", "/openapi.json"), ("get", "/no-such-route"), ("put", "/models")]
    guarded = [route for route in [*operations(http), *others] if route not in OPEN]
    assert ("get", "/metrics") in guarded
    for client in (api.anonymous, api.client("tcat_wrong")):
        for method, path in guarded:
            response = client.request(method, path)
            assert "CATALOG_TOKEN" in refused(response, 401)
            assert response.headers["www-authenticate"].startswith("Bearer")
    assert ok(api.anonymous.get("/session")) == {"identity": None}


def test_a_reader_changes_nothing(api, http):
    reader = api.person("reader")
    for method, path in operations(http):
        if method != "get" and path not in ("/session", "/cypher", "/queries/1/run"):
            assert "role" in refused(reader.request(method, path, json={}), 403), path
    ok(reader.get("/models"))
    assert reader.get("/metrics").is_success


def test_only_admins_handle_tokens(api):
    submitter = api.person("submitter")
    refused(submitter.get("/tokens"), 403)
    refused(submitter.post("/tokens", json={"name": "me", "role": "admin"}), 403)
    refused(submitter.delete(f"/tokens/{submitter.name}"), 403)


def test_a_model_is_its_teams(api, http, name):
    mine, colleague = api.person("submitter", "ads"), api.person("submitter", "ads")
    graph, model = document(), f"/models/{name}"
    publish(mine, name, graph)
    assert ok(http.get(model))["team"] == "ads"
    ok(colleague.put(f"{model}/aliases/production", json={"version": 1}))

    for outsider in (api.person("submitter", "search"), api.person("submitter")):
        for response in (
            outsider.put(f"{model}/aliases/production", json={"version": 1}),
            outsider.delete(f"{model}/aliases/production"),
            outsider.delete(f"{model}/versions/1"),
            outsider.delete(model),
            outsider.patch(model, json={"team": "search"}),
            outsider.patch(f"{model}/versions/1", json={"archived": True}),
            outsider.post(f"{model}/publish", json={"graph": graph, "team": "search"}),
            outsider.post(f"/models/{unique()}/publish", json={"graph": graph, "team": "ads"}),
        ):
            assert "'ads'" in refused(response, 403)
    refused(api.person("reader", "ads").delete(model), 403)
    ok(colleague.delete(model))


def test_a_model_with_no_team_is_its_creators_and_anyone_may_add_to_it(api, http, name):
    creator, other = api.person("submitter"), api.person("submitter")
    graph, model = document(), f"/models/{name}"
    publish(creator, name, graph)
    publish(other, name, graph, tags=["theirs"])
    assert ok(http.get(model))["tags"] == []
    assert creator.name in refused(other.delete(model), 403)
    refused(other.post(f"{model}/publish", json={"graph": graph, "team": "mine"}), 403)
    assert ok(creator.put(f"{model}/aliases/production", json={"version": 2}))["version"] == 2


def test_revoking_ends_a_token_and_its_sessions_at_once(api, http):
    person = api.person("reader")
    browser = signed_in(api, person.token)
    ok(person.get("/models"))
    ok(browser.get("/models"))
    assert "already" in refused(http.post("/tokens", json={"name": person.name}), 409)

    ok(http.delete(f"/tokens/{person.name}"))
    assert "revoked" in refused(person.get("/models"), 401)
    assert "Sign in again" in refused(browser.get("/models"), 401)
    assert person.name not in [token["name"] for token in all_pages(http, "/tokens")]
    (listed,) = [t for t in all_pages(http, "/tokens", revoked=True) if t["name"] == person.name]
    assert listed["revoked_at"]
    assert "token" not in listed
    ok(http.post("/tokens", json={"name": person.name}))


def test_the_servers_own_token_is_replaced_and_not_revoked(api, http, store):
    assert "CATALOG_ADMIN_TOKEN" in refused(http.delete("/tokens/admin"), 409)
    refused(http.post("/tokens", json={"name": "admin"}), 409)
    deployment, old, new = unique(), unique(), unique()
    for secret in (old, old, new):
        tokens.ensure_admin(store.db, secret, deployment)

    def live(secret):
        return tokens.authenticate(store.db, tokens.digest(secret), session=False) is not None

    assert (live(old), live(new), live(api.token)) == (False, True, True)


@pytest.mark.parametrize("secret", ["changeme", "a" * 64])
def test_a_guessable_admin_token_is_refused(secret):
    with pytest.raises(InvalidInput, match="256 random bits"):
        tokens.check_admin_secret(secret)


def test_nothing_in_the_database_or_the_log_signs_anyone_in(api, store):
    person = api.person("admin")
    browser = signed_in(api, person.token)
    ((cookie_name, cookie),) = browser.cookies.items()
    rows = store.db.read("MATCH (n:Token|Session|Event) RETURN properties(n) AS properties")
    visible = json.dumps([rows, api.log()], default=str)
    for secret in (person.token, cookie, api.token):
        assert secret not in visible
        digest = tokens.digest(secret)
        assert digest in visible
        refused(api.client(digest).get("/models"), 401)
        refused(api.anonymous.get("/models", headers={"Cookie": f"{cookie_name}={digest}"}), 401)
    refused(api.client(cookie).get("/models"), 401)


def test_the_cookie_is_hidden_from_scripts_and_other_sites(api):
    cookie = api.client(api.token).post("/session").headers["set-cookie"].lower()
    assert "httponly" in cookie
    assert "samesite=strict" in cookie
    assert "secure" not in cookie
    behind_tls = api.client(api.token).post("/session", headers={"X-Forwarded-Proto": "https"})
    assert "secure" in behind_tls.headers["set-cookie"].lower()


def test_a_cookie_changes_things_only_from_our_own_pages(api, http, name):
    publish(http, name)
    browser = signed_in(api, api.token)

    def change(headers):
        return browser.patch(f"/models/{name}", json={"tags": ["a"]}, headers=headers)

    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": api.url, "Sec-Fetch-Site": "same-site"},
    ):
        refused(change(headers), 403)
    ok(change({"Origin": api.url}))
    ok(change(OWN_PAGE))
    refused(browser.post("/session", headers=OWN_PAGE), 401)


def test_signing_out_ends_the_session_on_the_server(api):
    browser = signed_in(api, api.token)
    assert ok(browser.get("/session"))["identity"]["role"] == "admin"
    kept = {"Cookie": "=".join(*browser.cookies.items())}
    ok(browser.delete("/session", headers=OWN_PAGE))
    assert not browser.cookies
    refused(api.anonymous.get("/models", headers=kept), 401)


def test_a_session_expires(api, store):
    browser = signed_in(api, api.token)
    (cookie,) = browser.cookies.values()
    store.db.write(
        "MATCH (s:Session {digest: $digest}) SET s.expires_at = datetime() - duration('PT1S')",
        digest=tokens.digest(cookie),
    )
    refused(browser.get("/models"), 401)
