"""The dashboard's pages for webhooks, people, lineage and history."""

import pytest
import standardwebhooks
from playwright.sync_api import expect

from catalog.registry import people
from catalog.settings.api import SsoSettings
from tests.registry.support import document, ok, publish, unique


@pytest.fixture
def page(new_page, api):
    page = new_page()
    headers = {"Authorization": f"Bearer {api.token}"}
    assert page.request.post("/api/v1/session", headers=headers).ok
    return page


@pytest.mark.slow
def test_an_admin_makes_tests_and_deletes_a_webhook(page, receiver, http):
    page.goto("/webhooks")
    page.get_by_role("button", name="New webhook").click()
    page.get_by_label("Address").fill(receiver.url)
    page.get_by_label("alias-set").check()
    page.get_by_role("button", name="Create").dblclick()
    verifier = standardwebhooks.Webhook(page.get_by_label("Signing secret").inner_text())
    card = page.get_by_role("region", name=receiver.url.removeprefix("http://"))
    expect(card).to_contain_text("Eventsalias-setFormat")

    receiver.answers = [500]
    card.get_by_role("button", name="Send a test").click()
    expect(card.get_by_role("alert")).to_contain_text("Answered 500")
    expect(card.locator("header")).to_contain_text("failing")
    card.locator("summary").click()
    card.get_by_role("button", name="Send again").click()
    expect(card.get_by_role("list", name="Deliveries")).to_contain_text("delivered")
    assert verifier.verify(receiver.received[1].body, receiver.received[1].headers)
    expect(card.locator("header")).to_contain_text("working")
    expect(card.get_by_role("alert")).to_have_count(0)
    made = [hook["url"] for hook in ok(http.get("/webhooks"))["items"]]
    assert made.count(f"{receiver.url}/") == 1

    card.get_by_role("button", name="Pause").click()
    expect(card.locator("header")).to_contain_text("paused")
    card.get_by_role("button", name="Resume").click()
    expect(card.get_by_role("button", name="Pause")).to_be_visible()

    card.get_by_role("button", name="Delete the webhook").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(card).to_have_count(0)


def test_an_admin_ends_a_persons_access(page, store):
    name = f"<b>{unique()}</b>"
    settings = SsoSettings(oidc_roles={"ml": "reader"})
    people.sign_in(store.db, people.Account("issuer", name, name, ["ml"]), settings)
    page.goto("/tokens")
    page.get_by_role("button", name=f"End all access of {name}").click()
    page.get_by_role("dialog").get_by_role("button", name="End access").click()
    expect(page.get_by_role("row", name=name)).to_contain_text("revoked")


def test_lineage_leads_both_ways_and_to_the_diff(page, http, name):
    child = unique()
    publish(http, name, document(4))
    publish(http, child, document(8), parent=name)
    page.goto(f"/models/{name}")
    page.get_by_role("region", name="Parent of").get_by_role("link", name=child).first.click()
    page.get_by_role("region", name="Derived from").get_by_role("link", name="Diff").click()
    page.wait_for_url(f"/compare?a={name}%3A1&b={child}%3A1")


def test_history_is_whole_outlives_its_model_and_names_tokens(page, api, http, name):
    long = "A long description. " * 20 + "The end."
    ana = api.person("submitter")
    publish(ana, name)
    ok(ana.patch(f"/models/{name}", json={"description": long}))
    ok(ana.delete(f"/models/{name}"))
    page.goto("/history")
    expect(page.get_by_text(f"token {ana.name} created")).to_be_visible()
    page.get_by_role("link", name=name).first.click()
    expect(page.get_by_role("note")).to_contain_text(f"deleted by {ana.name}")
    page.get_by_text("description: before and after").click()
    expect(page.get_by_role("region", name="After the change")).to_contain_text(long)


def test_signing_out_works_when_another_tab_has_done_so(page, api):
    alerts = []
    page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))
    page.goto("/history")
    sign_out = page.get_by_role("button", name="Sign out")
    expect(sign_out).to_be_visible()
    # This tab must not learn of it by asking.
    page.route("**/api/**", lambda route: route.request.method == "DELETE" and route.continue_())
    assert page.request.delete("/api/v1/session", headers={"Origin": api.url}).ok
    with page.expect_navigation(url=f"{api.url}/"):
        sign_out.click()
    page.unroute_all(behavior="ignoreErrors")
    assert alerts == []
