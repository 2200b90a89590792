"""The main path in the system's own Firefox, driven by Mozilla's Marionette client.

Playwright needs its own build of Firefox, or a newer one than the extended support release.
"""

import shutil
import socket

import pytest
from marionette_driver import By, Wait, errors
from marionette_driver.marionette import Marionette

WAIT_SECONDS = 120
# The catalog is at 127.0.0.1, so no name needs looking up, and Firefox reaches nothing else.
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


@pytest.fixture
def firefox(tmp_path):
    found = shutil.which("firefox-esr") or shutil.which("firefox")
    assert found, "Install Firefox, or run scripts/test.py."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = str(tmp_path / "gecko.log")
    driver = Marionette(
        bin=found, app="fxdesktop", port=port, headless=True, prefs=OFFLINE, gecko_log=log
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1400, height=900)
        yield driver
    finally:
        driver.cleanup()


def test_sign_in_submit_explore_edit_query_and_compare(firefox, stack, name, resnet):
    def find(xpath):
        wait = Wait(firefox, WAIT_SECONDS, ignored_exceptions=errors.NoSuchElementException)
        return wait.until(lambda _: firefox.find_element(By.XPATH, xpath), message=xpath)

    def press(words):
        find(f"//*[self::a or self::button][normalize-space()='{words}']").click()

    firefox.navigate(f"{stack.url}/login#token={stack.token}")
    press("Submit")
    find("//input[@name='source']").send_keys("torchvision:resnet18")
    find("//input[@name='name']").send_keys(name)
    find("//form//button[normalize-space()='Submit']").click()
    press("Open graph")

    find("//input[@aria-label='Find a layer']").send_keys("layer2.1.bn1")
    find("//li[@role='option'][contains(., 'layer2.1.bn1')]").click()
    find("//*[@data-name='layer2.1.conv1'][@data-mark='source']")
    assert "layer2.1.conv1" in find("//section[@aria-label='Feeders']//button").text

    find("//h1/a").click()
    press("Edit")
    find("//dialog//textarea").send_keys("Ranks **well**")
    press("Save")
    assert find("//*[@class='markdown']//strong").text == "well"

    firefox.navigate(f"{stack.url}/cypher?query=RETURN+1/$two&parameters=%7B%22two%22:2.0%7D")
    assert find("//table[@aria-label='Result']//td").text == "0.5"

    firefox.navigate(f"{stack.url}/compare?a={resnet}:1&b={resnet}:2")
    assert find("//*[@data-mark='changed']").get_attribute("data-name") == "fc"
