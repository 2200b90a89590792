"""A real browser on the real stack. Any console error, or request to another host, fails a test."""

import json
import re
import shutil
import uuid

import pytest
import torch
import torchvision
from playwright.sync_api import expect, sync_playwright

import catalog
from catalog_api.dashboard import STATIC

WAIT_MS = 120_000
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
# Left to itself, Chromium asks other hosts for updates.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Per module: while Playwright runs, its event loop would stand in the way of other tests' own.
@pytest.fixture(scope="module")
def browser():
    assert (STATIC / "index.html").exists(), "Run `npm install && npm run build` in api/dashboard."
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        found = next(filter(None, map(shutil.which, BROWSERS)), None)
        yield playwright.chromium.launch(executable_path=found, args=FLAGS)


@pytest.fixture
def refusals():
    """The HTTP statuses that a test provokes. The browser logs each as an error."""
    return set()


@pytest.fixture
def visitor(browser, stack, refusals):
    """A laptop's browser, signed out."""
    context = browser.new_context(base_url=stack.url, viewport={"width": 1280, "height": 800})
    context.set_default_timeout(WAIT_MS)
    page = context.new_page()
    faults = []

    def on_console(message):
        status = re.search(r"responded with a status of (\d+)", message.text)
        if message.type == "error" and not (status and int(status[1]) in refusals):
            faults.append(f"{message.text} at {message.location['url']}")

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith((stack.url, "data:")):
            faults.append(f"Requested {request.url}")

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def page(visitor, stack):
    """The same browser, signed in as an admin."""
    headers = {"Authorization": f"Bearer {stack.token}"}
    assert visitor.request.post("/api/v1/session", headers=headers).ok
    return visitor


@pytest.fixture
def colleague(browser, stack, name):
    """Another admin's browser."""
    token = stack.http.post("/tokens", json={"name": f"{name}-colleague", "role": "admin"})
    context = browser.new_context(base_url=stack.url)
    context.set_default_timeout(WAIT_MS)
    headers = {"Authorization": f"Bearer {token.json()['token']}"}
    assert context.request.post("/api/v1/session", headers=headers).ok
    yield context.new_page()
    context.close()


@pytest.fixture
def name():
    """A name that nothing in the shared catalog has."""
    return f"dash-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def publish(stack):
    def publish(name, model, example, **metadata):
        document = json.loads(catalog.trace(model.eval(), example).to_json())
        body = {"graph": document, **metadata}
        stack.http.post(f"/models/{name}/publish", json=body).raise_for_status()

    return publish


@pytest.fixture(scope="session")
def resnet(publish):
    """The name of a ResNet-18 whose second version has a new head."""
    name = f"dash-resnet-{uuid.uuid4().hex[:8]}"
    for classes in (1000, 10):
        publish(name, torchvision.models.resnet18(num_classes=classes), torch.zeros(1, 3, 64, 64))
    return name
