"""Single sign-on, in a browser and against a real provider."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from catalog.errors import Forbidden, InvalidInput
from catalog.settings.api import SsoSettings
from catalog_api import oidc
from tests.registry.support import all_pages, ok, publish, refused, unique
from tests.stacks import wait_until

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def reach_callback(client, subject, next="/", start=None):
    """Sign in at the provider without a browser, and return the address that it sends us to."""
    response = client.get(start or client.base_url.join("/sso/login").copy_set_param("next", next))
    while "/sso/callback?" not in (target := str(response.url.join(response.headers["location"]))):
        is_form = "/interaction/" in target
        response = client.post(target, data={"account": subject}) if is_form else client.get(target)
    return target


@pytest.fixture
def attempt(api, provider):
    """Go through a whole sign-in, and return the callback's response and the client."""

    def run(subject, **options):
        client = api.client()
        client.headers.update(OWN_PAGE)
        return client.get(reach_callback(client, subject, **options)), client

    return run


@pytest.fixture
def signed_in(attempt):
    def sign_in(subject):
        response, client = attempt(subject)
        assert response.status_code == 303, response.text
        return client

    return sign_in


def sign_in_with(page, subject, path="/"):
    page.goto(path)
    page.get_by_role("link", name="Use single sign-on").click()
    page.get_by_label("Account").fill(subject)
    page.get_by_role("button", name="Continue").click()


def expect_refusal(page, words):
    expect(page.get_by_role("alert")).to_contain_text(words)
    assert page.request.get("/api/v1/session").json() == {"identity": None}


def test_a_person_signs_in_makes_a_token_and_is_named_in_the_history(
    new_page, provider, api, served, monkeypatch, name
):
    subject = provider.account("staff", "search-eng", "ml", "ads-eng")
    page, email = new_page(), f"{subject}@example.com"
    sign_in_with(page, subject, "/tokens?from=link")
    expect(page.get_by_role("navigation", name="Main")).to_contain_text(f"{email}submitter · ads")
    assert page.url == f"{api.url}/tokens?from=link"
    (cookie,) = page.context.cookies(f"{api.url}/api/v1") + page.context.cookies(f"{api.url}/sso")
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")

    page.get_by_role("button", name="New personal token").click()
    expect(page.get_by_label("Role").get_by_role("option")).to_have_count(2)
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Create").click()
    token = page.get_by_label("New token").inner_text()

    monkeypatch.setenv("CATALOG_TOKEN", token)
    me = dict(line.split(maxsplit=1) for line in served("whoami").out.splitlines())
    assert me.pop("Expires") != "never"
    assert me == {"Name": email, "Role": "submitter", "Team": "ads", "Token": f"{email}/laptop"}
    publish(api.client(token), name)
    assert {event["actor"] for event in all_pages(api.http, f"/models/{name}/history")} == {email}
    assert [row[0] for row in served("token", "list", "--own").rows] == [f"{email}/laptop"]
    served("token", "revoke", "--own", "laptop")
    served("whoami", status=2)


def test_a_wrong_state_and_a_reused_code_sign_nobody_in(new_page, provider, api):
    subject, page, seen = provider.account("ml"), new_page(), []
    page.on("request", lambda request: seen.append(request.url))
    page.goto("/")
    page.get_by_role("link", name="Use single sign-on").click()
    page.get_by_label("Account").fill(subject)
    before = page.context.cookies(f"{api.url}/sso")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    (callback,) = (url for url in seen if url.startswith(f"{api.url}/sso/callback"))
    sent = parse_qs(urlsplit(next(url for url in seen if "code_challenge" in url)).query)
    assert sent["code_challenge_method"] == ["S256"] and sent["nonce"]

    page.context.clear_cookies()
    page.context.add_cookies(before)
    page.goto(callback.replace("state=", "state=wrong"))
    expect_refusal(page, "not started in this browser")
    page.goto(callback)
    expect_refusal(page, "invalid_grant")

    # A code that is still good, but that was issued to another browser.
    page.goto(reach_callback(api.client(), subject))
    expect_refusal(page, "not started in this browser")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"claims": {"aud": "another-client"}}, "'aud'"),
        ({"claims": {"exp": 1_600_000_000}}, "expired"),
        ({"claims": {"nonce": "of-another-sign-in"}}, "'nonce'"),
        ({"claims": {"iss": "another-issuer"}}, "'iss'"),
        ({"unpublishedKey": True}, "bad_signature"),
    ],
    ids=["audience", "expired", "nonce", "issuer", "signature"],
)
def test_a_faulty_id_token_signs_nobody_in(new_page, provider, fault, words):
    provider.set(**fault)
    page = new_page()
    sign_in_with(page, provider.account("ops"))
    expect_refusal(page, words)


def test_a_rotated_key_works_at_once(new_page, provider, signed_in):
    subject = provider.account("ml")
    earlier = signed_in(subject)
    # A harmless claim shows that altering a token does not by itself make it faulty.
    provider.set(rotate=True, claims={"extra": True})
    page = new_page()
    sign_in_with(page, subject, "/jobs")
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    ok(earlier.get("/models"))


def test_a_provider_that_is_down_stops_only_new_sign_ins(new_page, provider, api, signed_in):
    subject, page = provider.account("ml"), new_page()
    earlier, halfway = signed_in(subject), api.client()
    callback = reach_callback(halfway, subject)
    provider.set(down=True)
    page.goto("/")
    page.get_by_role("link", name="Use single sign-on").click()
    expect_refusal(page, "cannot be reached")
    assert provider.url in refused(halfway.get(callback), 503)
    ok(earlier.get("/models"))
    ok(api.anonymous.get("/ready"))

    provider.set(down=False)
    page.get_by_role("link", name="Use single sign-on").click()
    page.get_by_role("button", name="Cancel").click()
    expect_refusal(page, "access_denied")


def test_someone_who_matches_no_group_gets_nothing(attempt, provider, http):
    for subject, words in (
        (provider.account("ads-eng", "Staff"), "CATALOG_OIDC_ROLES"),
        (provider.account(), "CATALOG_OIDC_GROUPS_CLAIM"),
        (provider.account("ops", email_verified=False), "not verified"),
        (provider.account("ops", email=None), "CATALOG_OIDC_NAME_CLAIM"),
    ):
        response, client = attempt(subject)
        assert words in refused(response, 403)
        refused(client.get("/models"), 401)
        assert subject not in json.dumps(all_pages(http, "/people"))


def test_a_token_expires_and_never_outranks_its_person(api, provider, signed_in, attempt):
    subject = provider.account("ml", "ads-eng")
    session = signed_in(subject)

    def create(**fields):
        return session.post("/me/tokens", json={"name": unique(), **fields})

    assert "cannot grant admin" in refused(create(role="admin"), 403)
    assert "MAX_DAYS" in refused(create(days=91), 422)
    refused(session.post("/tokens", json={"name": unique()}), 403)
    brief = ok(create(name="brief", days=0.1 / 86_400))["token"]
    time.sleep(0.2)
    assert "expired" in refused(api.client(brief).get("/me"), 401)
    ok(create(name="brief"))

    secret = ok(create())["token"]
    token, from_token = api.client(secret), api.client()
    ok(from_token.post("/session", headers={"Authorization": f"Bearer {secret}"}))
    for holder in (token, from_token):
        refused(holder.post("/me/tokens", json={"name": "more"}, headers=OWN_PAGE), 403)
    stranger = signed_in(provider.account("ml"))
    refused(stranger.delete(f"/me/tokens/{ok(token.get('/me'))['token']}"), 404)

    provider.account("staff", "search-eng", subject=subject, email="renamed@example.com")
    signed_in(subject)
    time.sleep(1)  # For that long, a process trusts what it has looked up.
    for holder in (session, token, from_token):
        me = ok(holder.get("/me"))
        assert (me["name"], me["role"], me["team"]) == (
            f"{subject}@example.com",
            "reader",
            "search",
        )

    provider.account("alumni", subject=subject)
    refused(attempt(subject)[0], 403)
    time.sleep(1)
    for holder in (session, token, from_token):
        refused(holder.get("/me"), 401)


def with_token(session):
    return ok(session.post("/me/tokens", json={"name": unique()}))["token"]


def let_time_pass(store, subject, hours):
    """Move a person's times back, and wait until the API has taken them up for a check."""
    person = "MATCH (p:Person {name: $name})"
    moved = ", ".join(
        f"p.{time} = p.{time} - duration({{hours: $hours}})"
        for time in ("signed_in_at", "confirmed_at", "checked_at")
    )
    name = f"{subject}@example.com"
    store.db.write(f"{person} SET {moved}", name=name, hours=hours)
    due = "p.refresh_token IS NOT NULL AND p.checked_at < datetime() - duration('PT1H')"
    wait_until(
        lambda: not store.db.read(f"{person} WHERE {due} RETURN 1", name=name), 60, "a check"
    )


def answers(client, status, **fields):
    def matches():
        response = client.get("/me")
        return response.status_code == status and fields.items() <= response.json().items()

    wait_until(matches, 60, f"{status} with {fields}")


def test_tokens_follow_the_provider_with_no_sign_in(api, provider, signed_in, store):
    subject = provider.account("ml", "ads-eng")
    token = api.client(with_token(signed_in(subject)))
    # Each check spends the refresh token that the one before it got.
    for groups, role, team in (
        (["ml", "search-eng"], "submitter", "search"),
        (["staff"], "reader", None),
    ):
        provider.account(*groups, subject=subject)
        let_time_pass(store, subject, 25)
        answers(token, 200, role=role, team=team)
    provider.account("alumni", subject=subject)
    let_time_pass(store, subject, 2)
    answers(token, 401)
    provider.account("ops", subject=subject)
    let_time_pass(store, subject, 2)
    answers(token, 200, role="submitter")


def test_someone_removed_at_the_provider_loses_access_within_a_day(api, provider, signed_in, store):
    subject = provider.account("ops")
    session, from_token = signed_in(subject), api.client()
    secret = with_token(session)
    token, shared = api.client(secret), ok(session.post("/tokens", json={"name": unique()}))
    ok(from_token.post("/session", headers={"Authorization": f"Bearer {secret}"}))
    provider.remove(subject)
    let_time_pass(store, subject, 24)
    for holder in (token, session, from_token):
        answers(holder, 401)
    assert "single sign-on" in refused(token.get("/me"), 401)
    assert ok(session.get("/session")) == {"identity": None}
    ok(api.client(shared["token"]).get("/me"))

    provider.account("ops", subject=subject)
    signed_in(subject)
    answers(token, 200)


def test_an_outage_of_the_provider_stops_no_token(api, provider, signed_in, store):
    subject = provider.account("ml")
    token = api.client(with_token(signed_in(subject)))
    failures = str(api.log()).count("not confirmed")
    provider.set(down=True)
    let_time_pass(store, subject, 23)
    wait_until(lambda: str(api.log()).count("not confirmed") > failures, 60, "the failed check")
    ok(token.get("/me"))

    provider.set(down=False)
    provider.account("staff", subject=subject)
    let_time_pass(store, subject, 2)
    answers(token, 200, role="reader")


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {}}}, "too many groups"),
        ({"hasgroups": True}, "too many groups"),
        ({}, "no list of groups"),
    ],
    ids=["entra-overage", "entra-hasgroups", "no-claim"],
)
def test_unknown_groups_refuse_a_sign_in_and_revoke_nothing(
    api, provider, signed_in, attempt, claims, cause
):
    subject = provider.account("ml")
    session = signed_in(subject)
    with_token(session)
    provider.account(subject=subject, groups=None)
    provider.set(claims=claims)
    assert cause in refused(attempt(subject)[0], 403)
    (person,) = (each for each in all_pages(api.http, "/people") if subject in each["name"])
    assert (person["role"], person["tokens"]) == ("submitter", 1)


def test_an_address_that_only_userinfo_calls_unverified_is_refused(provider, attempt):
    subject = provider.account("ops", email_verified=False)
    # Okta's ID token is like this: it has the address, and leaves the verdict to userinfo.
    provider.set(claims={"email": f"{subject}@example.com", "groups": ["ops"]})
    assert "not verified" in refused(attempt(subject)[0], 403)


@pytest.fixture
def account_of(api, provider):
    """Sign in at the provider with other settings than the API's, and return what it vouches."""

    def run(coroutine):
        with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop running on this thread.
            return pool.submit(asyncio.run, coroutine).result()

    def ask(subject, **settings):
        common = {"oidc_client_id": "catalog", "oidc_client_secret": "shh"}
        settings = SsoSettings(
            oidc_issuer=provider.url, oidc_timeout_seconds=60, **common, **settings
        )
        client = oidc.Provider(settings, api.token)
        url, started = run(client.begin(f"{api.url}/sso/callback", "/"))
        (code,) = parse_qs(urlsplit(reach_callback(api.client(), subject, start=url)).query)["code"]
        return run(client.finish(started, code))

    return ask


def test_an_unverified_address_is_no_group(provider, account_of):
    claims = {"oidc_name_claim": "name", "oidc_groups_claim": "email"}
    subject = provider.account(name="Ana", email_verified=True)
    assert account_of(subject, **claims).groups == [f"{subject}@example.com"]
    for verdict in (False, "false"):
        with pytest.raises(Forbidden, match="not verified"):
            account_of(provider.account(name="Ana", email_verified=verdict), **claims)


@pytest.mark.parametrize(
    ("claim", "where", "claims"),
    [
        ("realm_access.roles", "accessClaims", {"realm_access": {"roles": ["ml"]}}),
        ("realm_access.roles", "claims", {"realm_access": {"roles": ["ml"]}}),
        (
            "resource_access.a.b.roles",
            "accessClaims",
            {"resource_access": {"a.b": {"roles": ["ml"]}}},
        ),
        ("https://example.com/roles", "claims", {"https://example.com/roles": ["ml"]}),
        ("hd", "claims", {"hd": "ml"}),
    ],
    ids=["keycloak", "keycloak-with-a-mapper", "keycloak-client", "dotted-name", "google"],
)
def test_groups_are_found_where_each_provider_puts_them(provider, account_of, claim, where, claims):
    provider.set(**{where: claims})
    assert account_of(provider.account("ops"), oidc_groups_claim=claim).groups == ["ml"]


def test_an_admin_ends_all_of_a_persons_access(api, provider, signed_in, attempt, served):
    subject = provider.account("ops")
    email, sessions = f"{subject}@example.com", [signed_in(subject), signed_in(subject)]
    token = api.client(ok(sessions[0].post("/me/tokens", json={"name": "ci"}))["token"])
    shared = ok(sessions[0].post("/tokens", json={"name": unique()}))["name"]
    assert [email, "admin", "1"] in [row[:3] for row in served("people", "list").rows]
    for holder in (*sessions, token):
        ok(holder.get("/models"))

    assert shared in served("people", "revoke", email).err
    for holder in (*sessions, token):
        refused(holder.get("/models"), 401)
    assert "ended the access" in refused(attempt(subject)[0], 403)

    served("people", "reset", email)
    ok(signed_in(subject).get("/models"))
    refused(token.get("/models"), 401)
    events = ok(api.http.get("/history"))["items"]
    actions = [event["action"] for event in events if event["person"] == email]
    assert actions == ["person-added", "person-reset", "person-revoked", "person-added"]


def test_a_name_has_one_owner(api, http, provider, signed_in, attempt):
    first = provider.account("ml")
    signed_in(first)
    for taken in (f"{first}@example.com", api.person("submitter").name, "admin"):
        assert "belongs to" in refused(attempt(provider.account("ml", email=taken))[0], 409)
    refused(http.post("/tokens", json={"name": f"{first}@example.com"}), 409)


def test_a_sign_in_returns_only_to_the_dashboard(attempt, provider):
    subject, other_site = provider.account("staff"), f"localhost:{provider.port}"
    for target in (f"http://{other_site}", f"//{other_site}", f"/\\{other_site}", "/sso/login"):
        assert attempt(subject, next=target)[0].headers["location"] == "/"


def test_neither_the_database_nor_the_log_has_anything_to_sign_in_with(api, provider, store):
    client = api.client()
    callback = reach_callback(client, provider.account("ml"))
    client.get(callback)
    token = ok(client.post("/me/tokens", json={"name": "x"}, headers=OWN_PAGE))["token"]
    query = parse_qs(urlsplit(callback).query)
    rows = store.db.read("MATCH (n:Person|Token|Session|Event) RETURN properties(n) AS properties")
    visible = json.dumps([rows, api.log()], default=str)
    cookies = [c.value for c in client.cookies.jar if c.name.startswith("catalog_session")]
    kept = [row["properties"].get("refresh_token") for row in rows]
    assert any(kept) and all(each.startswith("gAAAA") for each in filter(None, kept))  # Fernet's.
    for secret in (token, *cookies, *query["code"], *query["state"], '"shh"', "eyJhbGci"):
        assert secret not in visible


@pytest.mark.parametrize(
    ("variable", "value"),
    [("ISSUER", "http://provider.test"), ("ROLES", "ml=admin"), ("ROLES", "{}"), ("CLIENT_ID", "")],
)
def test_a_wrong_setting_is_named(monkeypatch, variable, value):
    good = {"ISSUER": "https://provider.test", "CLIENT_ID": "catalog", "ROLES": '{"a": "admin"}'}
    for name, text in (good | {variable: value}).items():
        monkeypatch.setenv(f"CATALOG_OIDC_{name}", text)
    with pytest.raises(InvalidInput, match=f"CATALOG_OIDC_{variable}"):
        SsoSettings.load()
