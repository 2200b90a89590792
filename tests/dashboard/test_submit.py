"""The submit page loses nothing that was typed, and sends nothing twice."""

import os

import torch
from playwright.sync_api import expect
from torch import nn

from tests.dashboard.test_jobs import FACTORY, status


def send(page):
    page.get_by_role("button", name="Submit").click()


def test_a_saved_model_survives_navigation_and_failure(page, stack, name, tmp_path):
    torch.save(nn.Sequential(nn.Linear(3, 2)), tmp_path / "best.pt")
    page.goto("/submit")
    page.get_by_role("button", name="Upload a model").click()
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "best.pt")
    send(page)
    expect(page.get_by_label("Name")).to_be_focused()  # An upload has no name of its own.
    page.get_by_label("Name").fill(name)
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Name")).to_have_value(name)
    send(page)
    expect(status(page)).to_have_text("failed")
    expect(page.get_by_role("alert")).to_contain_text("under Inputs")

    page.get_by_role("link", name="Edit and send again").click()
    expect(page.get_by_text("This sends best.pt as uploaded before")).to_be_visible()
    page.get_by_label("Inputs").fill("1x3")
    send(page)
    expect(status(page)).to_have_text("ready")
    assert stack.http.get(f"/models/{name}").json()["latest"] == 2


def test_a_changed_file_is_named_and_a_lost_answer_adds_no_version(
    page, stack, name, tmp_path, refusals
):
    refusals.add(502)
    (file := tmp_path / "model.py").write_bytes(FACTORY)
    page.goto("/submit")
    page.get_by_role("button", name="Upload code").click()
    page.get_by_label("File", exact=True).set_input_files(file)
    for label, text in {"Factory": "build", "Name": name, "Inputs": "1x3"}.items():
        page.get_by_label(label).fill(text)
    page.get_by_label("File", exact=True).evaluate("input => input.files[0].lastModified")
    file.write_bytes(FACTORY + b"# Edited.\n")
    os.utime(file, (0, 0))
    send(page)
    expect(page.get_by_role("alert")).to_contain_text("model.py was changed")

    def lose_the_answer(route):
        route.fetch()
        route.fulfill(status=502)

    page.get_by_label("File", exact=True).set_input_files(file)
    page.route("**/versions", lose_the_answer, times=1)
    send(page)
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    send(page)
    expect(status(page)).to_have_text("ready")
    assert stack.http.get(f"/models/{name}").json()["versions"] == 1


def test_a_sent_form_is_empty_and_a_corrected_one_sends_what_it_shows(page, stack, name):
    def sent():
        expect(status(page)).to_have_text("queued")
        job = page.url.rpartition("/")[2]
        stack.http.post(f"/jobs/{job}/cancel").raise_for_status()
        return stack.http.get(f"/jobs/{job}/submission").json()

    def attach(file):
        upload = {"name": file, "mimeType": "text/x-python", "buffer": FACTORY}
        page.get_by_label("File", exact=True).set_input_files(upload)

    page.goto("/submit")
    page.get_by_role("button", name="Upload a model").click()
    attach("old.py")
    page.get_by_role("button", name="Upload code").click()  # The file stays.
    page.get_by_text("More options").click()
    # No worker takes this queue, so the job waits.
    fields = {"Factory": "build", "Name": name, "Queue": name, "Git commit": "abc"}
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_label("Measure time and memory too").check()
    page.get_by_label("Autocast").select_option("bfloat16")
    send(page)
    expect(status(page)).to_have_text("queued")
    page.go_back()
    for label in ("Name", "Git commit", "Queue"):
        expect(page.get_by_label(label, exact=True)).to_have_value("")
    page.go_forward()
    assert sent()["submission"]["source"] == "old.py:build"

    page.get_by_role("link", name="Edit and send again").click()
    attach("new.py")
    expect(page.get_by_role("note").first).to_contain_text("with your changes")
    send(page)
    again = sent()
    assert again["model"] == name
    expected = {"source": "new.py:build", "autocast": "bfloat16", "git_commit": "abc"}
    assert again["submission"].items() >= expected.items()
