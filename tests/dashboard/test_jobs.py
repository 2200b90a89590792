import io
from zipfile import ZipFile

from playwright.sync_api import expect

FACTORY = b"""
import torch

def build():
    print("building <b>now</b>")
    return torch.nn.Sequential(torch.nn.Linear(3, 2))
"""


def status(page):
    return page.locator(".page > header").get_by_role("status")


def test_a_zoo_model_is_submitted_and_its_graph_opened(page, name):
    page.goto("/submit")
    page.get_by_label("Source", exact=True).fill("torchvision:resnet18")
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Submit").click()
    page.get_by_role("link", name="Open graph").click()
    expect(page.get_by_role("button", name="Open layer4")).to_be_visible()


def test_an_uploaded_file_is_traced_and_its_log_shown(page, stack, name):
    page.goto("/submit")
    page.get_by_role("button", name="Upload code").click()
    file = {"name": "my net.py", "mimeType": "text/x-python", "buffer": FACTORY}
    page.get_by_label("File").set_input_files(file)
    page.get_by_label("Factory").fill("build")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Inputs").fill("(5, 3)")
    page.get_by_role("button", name="Submit").click()
    expect(status(page)).to_have_text("ready")
    expect(page.get_by_role("log")).to_contain_text("building <b>now</b>")
    assert stack.http.get(f"/models/{name}").json()["params"] == 8


def test_a_zip_needs_the_file_of_its_factory(page, name):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("project/nets/model.py", FACTORY)
    page.goto("/submit")
    page.get_by_role("button", name="Upload code").click()
    file = {"name": "project.zip", "mimeType": "application/zip", "buffer": buffer.getvalue()}
    page.get_by_label("File").set_input_files(file)
    page.get_by_label("Factory").fill("build")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Inputs").fill("1x3")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("as in model.py:build")

    page.get_by_label("Factory").fill("nets/model.py:build")
    page.get_by_role("button", name="Submit").click()
    expect(status(page)).to_have_text("ready")


def test_a_page_whose_code_does_not_arrive_says_so_and_reloads(page, refusals):
    refusals.add(503)
    page.goto("/submit")
    page.route("**/assets/JobsPage-*", lambda route: route.fulfill(status=503))
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.get_by_role("heading", name="This page could not be fetched")).to_be_visible()

    page.unroute("**/assets/JobsPage-*")
    page.get_by_role("button", name="Reload").click()
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()


def test_a_waiting_job_says_why_and_is_cancelled_and_retried(page, stack, name):
    body = {"source": "torchvision:resnet18", "queue": name}
    job = stack.http.post(f"/models/{name}/versions", json=body).json()["job"]
    page.goto("/jobs?status=queued")
    page.get_by_role("link", name=f"{name}:1").click()
    expect(page.get_by_role("note")).to_contain_text(name)

    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_role("dialog").get_by_role("button")).to_have_text(["Let it run", "Stop it"])
    page.get_by_role("button", name="Stop it").click()
    expect(status(page)).to_have_text("cancelled")
    writes = []
    page.on("request", lambda request: request.method == "POST" and writes.append(request.url))
    page.get_by_role("button", name="Retry").dblclick()
    expect(status(page)).to_have_text("queued")
    assert len(writes) == 1
    stack.http.post(f"/jobs/{job}/cancel").raise_for_status()
    expect(status(page)).to_have_text("cancelled")
