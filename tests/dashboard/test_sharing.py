"""Pages that stay open while other people change the catalog."""

import os
import signal

import pytest
import torch
from playwright.sync_api import expect
from torch import nn

from tests.workers.jobs import ended, gated, job_of, started, submit


def two_versions(publish, name, **metadata):
    for width in (2, 30):
        publish(name, nn.Sequential(nn.Linear(2, width)), torch.ones(1, 2), **metadata)


def edit(page, title, **fields):
    page.get_by_role("button", name=f"Edit {title}").click()
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        dialog.get_by_label(label, exact=True).fill(value)
    return dialog


def save(dialog):
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)


def test_two_users_edit_at_once(page, colleague, publish, stack, name):
    two_versions(publish, name)
    for address, title, path in (
        (f"/models/{name}", name, f"/models/{name}"),
        (f"/models/{name}?tab=versions", "v1", f"/models/{name}/versions/1"),
    ):
        page.goto(address)
        colleague.goto(address)
        mine = edit(page, title, Tags="ads")
        save(edit(colleague, title, Description="Theirs"))
        save(mine)
        saved = stack.http.get(path).json()
        assert (saved["description"], saved["tags"]) == ("Theirs", ["ads"])


def test_a_conflict_stays_until_a_text_is_chosen(page, refusals, publish, stack, name):
    refusals.add(412)

    def colleague_saves(description):
        stack.http.patch(f"/models/{name}", json={"description": description}).raise_for_status()

    publish(name, nn.Linear(2, 2), torch.ones(1, 2), description="Old")
    page.goto(f"/models/{name}")
    dialog = edit(page, name, Description="Mine")
    colleague_saves("Theirs")
    page.reload()
    for again in ("Mine again", "Mine at last"):
        edit(page, name, Description=again)
        expect(dialog.locator("pre")).to_have_text(["Theirs", again])
        expect(dialog.get_by_role("button", name="Save")).to_be_disabled()
        page.keyboard.press("Escape")

    edit(page, name).get_by_role("button", name="Keep mine").click()

    # The choice was against that text, and not against one that comes between read and write.
    def race(route):
        if route.request.method == "PATCH":
            colleague_saves("Newer")
        route.continue_()

    page.route(f"**/api/v1/models/{name}", race)
    dialog.get_by_role("button", name="Save").click()
    expect(dialog.locator("pre")).to_have_text(["Newer", "Mine at last"])
    assert stack.http.get(f"/models/{name}").json()["description"] == "Newer"
    page.unroute(f"**/api/v1/models/{name}")
    dialog.get_by_role("button", name="Keep mine").click()
    save(dialog)
    assert stack.http.get(f"/models/{name}").json()["description"] == "Mine at last"


@pytest.mark.slow
def test_a_page_outlasts_a_new_version_and_a_deleted_one(page, refusals, publish, stack, name):
    refusals.add(404)
    publish(name, nn.Linear(2, 2), torch.ones(1, 2))
    page.goto(f"/models/{name}")
    dialog = edit(page, name, Description="Half a thought")
    publish(name, nn.Linear(2, 3), torch.ones(1, 2))
    expect(page.get_by_role("region", name="Version 2")).to_be_visible()
    expect(dialog.get_by_label("Description")).to_have_value("Half a thought")
    save(dialog)

    page.goto(f"/models/{name}?version=2")
    expect(page.get_by_role("region", name="Similar models").get_by_role("status")).to_have_count(0)
    expect(page.get_by_role("region", name="Version 2")).to_be_visible()
    stack.http.delete(f"/models/{name}/versions/2").raise_for_status()
    expect(page.get_by_role("heading", name="No graph to show")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(1)


def test_open_pages_follow_a_moved_alias(page, colleague, publish, stack, name):
    def point(version):
        stack.http.put(f"/models/{name}/aliases/live", json={"version": version}).raise_for_status()

    two_versions(publish, name)
    point(1)
    page.goto(f"/models/{name}?version=live")
    colleague.goto(f"/models/{name}/live")
    expect(page.get_by_role("region", name="Version 1")).to_be_visible()
    expect(colleague.locator('.node[data-name="0"]')).to_contain_text("batch×2")

    point(2)
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as saving:
        page.get_by_role("link", name="Graph document").click()
    assert saving.value.suggested_filename.startswith(f"{name}-2.")
    expect(page.get_by_role("region", name="Version 2")).to_be_visible()
    expect(colleague.locator('.node[data-name="0"]')).to_contain_text("batch×30")


def test_an_archived_newest_version_gives_way_and_is_marked(page, publish, name):
    two_versions(publish, name)
    page.goto(f"/models/{name}?tab=versions")
    dialog = edit(page, "v2")
    dialog.get_by_label("Archived").check()
    save(dialog)
    page.get_by_role("link", name="About").click()
    expect(page.get_by_role("region", name="Version 1")).to_be_visible()

    row = page.get_by_role("row", name=name)
    page.goto(f"/models?q={name}&archived=false")
    expect(row).to_contain_text("v1")
    page.goto(f"/models?q={name}&archived=true")
    expect(row.filter(has_text="v2archived")).to_have_count(1)
    expect(row.filter(has_text="v1")).to_have_count(1)
    for address in (f"/models/{name}?version=latest", f"/models/{name}/latest"):
        page.goto(address)
        expect(page.get_by_text("v2 is archived")).to_be_visible()


def test_a_slip_in_team_is_caught_and_others_models_have_no_controls(visitor, publish, stack, name):
    two_versions(publish, name, team="vision")
    body = {"name": name, "role": "submitter", "team": "vision"}
    visitor.goto(f"/login#token={stack.http.post('/tokens', json=body).json()['token']}")
    expect(visitor.get_by_role("heading", name="Overview")).to_be_visible()
    visitor.goto(f"/models/{name}")
    for team in ("", "Vision"):
        edit(visitor, name, Team=team)
        visitor.keyboard.press("Escape")
        dialog = edit(visitor, name)
        dialog.get_by_role("button", name="Save").click()
        expect(dialog.get_by_label("Hand it over")).to_be_focused()
        assert stack.http.get(f"/models/{name}").json()["team"] == "vision"
        visitor.keyboard.press("Escape")
        visitor.reload()
    dialog = edit(visitor, name)
    expect(dialog).to_contain_text("there is a team “vision”")

    dialog.get_by_label("Hand it over").check()
    save(dialog)
    expect(visitor.get_by_role("link", name="Vision", exact=True)).to_be_visible()
    expect(visitor.get_by_role("button", name=f"Edit {name}")).to_have_count(0)


def test_the_rows_of_the_last_search_look_stale(page, resnet):
    page.goto(f"/models?q={resnet}")
    table = page.get_by_role("table", name="Models")
    expect(table).to_have_css("opacity", "1")
    held = []
    page.route("**/api/v1/search?*", lambda route: held.append(route))
    page.get_by_label("Search by name").fill("no such name")
    expect(table).to_have_css("opacity", "0.45")
    held[0].continue_()
    expect(page.get_by_text("No model matches")).to_be_visible()


@pytest.mark.slow
def test_a_job_whose_worker_is_dead_does_not_look_as_if_it_ran(page, stack, name, tmp_path):
    job = submit(stack.http, content=gated(tmp_path / "never"), name=name)
    started(stack.http, job)
    workers = stack.http.get("/workers").json()["items"]
    (pid,) = (each["pid"] for each in workers if each["id"] == job_of(stack.http, job)["worker"])
    status = page.locator(".page > header").get_by_role("status")
    page.goto(f"/jobs/{job}")
    expect(status).to_have_text("running")

    os.kill(pid, signal.SIGSTOP)
    try:
        expect(status).to_have_text("stalled")
        expect(page.get_by_role("note")).to_contain_text("is gone")
        page.get_by_role("link", name="Jobs", exact=True).click()
        expect(page.get_by_role("row", name=name)).to_contain_text("stalled")
        expect(page.get_by_text("No worker is running")).to_be_visible()
    finally:
        stack.http.post(f"/jobs/{job}/cancel")
        os.kill(pid, signal.SIGCONT)
    assert ended(stack.http, job)["status"] == "cancelled"
