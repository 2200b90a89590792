"""The main path in the system's own Firefox, which Playwright drives by WebDriver BiDi."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.dashboard.test_graph import expect_marked

# The catalog is at 127.0.0.1, so no name needs looking up, and Firefox can reach nothing else.
OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


@pytest.fixture(scope="module")
def browser(playwright):
    found = shutil.which("firefox-esr") or shutil.which("firefox")
    assert found, "Install Firefox, or run scripts/test.py."
    firefox = playwright.firefox.launch(
        channel="moz-firefox", executable_path=found, firefox_user_prefs=OFFLINE
    )
    yield firefox
    firefox.close()


def test_sign_in_submit_explore_edit_query_and_compare(visitor, stack, name, resnet):
    page = visitor
    page.goto(f"{stack.url}/login#token={stack.token}")
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Submit").click()
    page.get_by_label("Source", exact=True).fill("torchvision:resnet18")
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Submit").click()
    page.get_by_role("link", name="Open graph").click()

    page.get_by_role("combobox", name="Find a layer").fill("layer2.1.bn1")
    page.get_by_role("option", name="layer2.1.bn1").click()
    expect_marked(page, "source", ["layer2.1.conv1"])
    expect(page.get_by_role("region", name="Feeders")).to_contain_text("layer2.1.conv1")

    page.get_by_role("heading", level=1).get_by_role("link").click()
    page.get_by_role("button", name=f"Edit {name}").click()
    page.get_by_label("Description").last.fill("Ranks **well**")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.locator(".markdown strong")).to_have_text("well")

    page.get_by_role("link", name="Cypher").click()
    page.get_by_role("textbox", name="Query").press_sequentially("RETURN 1 / $two AS half")
    page.get_by_label("Parameters").fill('{"two": 2.0}')
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("table", name="Result").get_by_role("cell")).to_have_text(["0.5"])

    page.goto(f"{stack.url}/compare?a={resnet}:1&b={resnet}:2")
    expect_marked(page, "changed", ["fc"])
