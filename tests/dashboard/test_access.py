import pytest
from playwright.sync_api import expect


@pytest.fixture
def reader(stack, name):
    return stack.http.post("/tokens", json={"name": name, "role": "reader"}).json()["token"]


def test_the_printed_link_signs_in_and_leaves_no_token_behind(visitor, refusals, stack):
    visitor.goto(f"/login#token={stack.token}")
    expect(visitor.get_by_role("heading", name="Overview")).to_be_visible()

    assert visitor.url == f"{stack.url}/"
    (cookie,) = visitor.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert stack.token not in visitor.evaluate("JSON.stringify([localStorage, sessionStorage])")

    refusals.add(401)  # The overview may be asking again just as the session ends.
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Token")).to_be_visible()
    assert visitor.context.cookies() == []


def test_a_shared_link_opens_once_a_reader_signs_in(visitor, refusals, resnet, reader):
    refusals.add(401)
    visitor.goto(f"/models/{resnet}?tab=versions")
    visitor.get_by_label("Token").fill("wrong")
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("alert")).to_contain_text("token")

    visitor.get_by_label("Token").fill(reader)
    visitor.keyboard.press("Enter")
    versions = visitor.get_by_role("table", name="Versions")
    expect(versions.get_by_role("row")).to_have_count(3)
    expect(versions.get_by_role("button")).to_have_count(0)
    expect(visitor.get_by_role("navigation", name="Main")).not_to_contain_text("Submit")
    expect(visitor.get_by_role("navigation", name="Main")).not_to_contain_text("Tokens")


def test_a_revoked_token_leads_back_to_signing_in(visitor, refusals, stack, name, reader):
    refusals.add(401)
    visitor.goto(f"/login#token={reader}")
    visitor.get_by_role("link", name="Jobs").click()
    expect(visitor.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    stack.http.delete(f"/tokens/{name}").raise_for_status()
    expect(visitor.get_by_label("Token")).to_be_visible()


def test_an_admin_makes_and_revokes_a_token(page, stack, name):
    page.goto("/tokens")
    page.get_by_role("button", name="New token").click()
    page.get_by_label("Name").fill(name)
    page.get_by_label("Role").select_option("submitter")
    page.get_by_role("button", name="Create").click()
    headers = {"Authorization": f"Bearer {page.locator('.notice code').inner_text()}"}
    assert stack.http.get("/session", headers=headers).json()["identity"]["role"] == "submitter"

    page.get_by_role("button", name=f"Revoke {name}").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("table", name="Tokens")).not_to_contain_text(name)
    assert stack.http.get("/models", headers=headers).status_code == 401


@pytest.mark.parametrize("leaving", ["signs out", "is revoked"])
def test_the_next_person_gets_nothing_of_the_last(visitor, refusals, stack, name, leaving):
    refusals.add(401)

    def sign_in(person):
        made = stack.http.post("/tokens", json={"name": person, "role": "submitter"})
        visitor.get_by_label("Token").fill(made.json()["token"])
        visitor.keyboard.press("Enter")
        expect(visitor.get_by_role("navigation", name="Main")).to_contain_text(person)

    visitor.goto("/cypher")
    sign_in(f"{name}-first")
    editor = visitor.get_by_role("textbox", name="Query")
    editor.fill("RETURN 'private'")
    editor.press("ControlOrMeta+Enter")
    expect(visitor.get_by_role("table", name="Result")).to_contain_text("private")
    editor.press("ControlOrMeta+a")
    visitor.keyboard.insert_text("RETURN 'private too'")
    visitor.get_by_role("link", name="Submit", exact=True).click()
    visitor.get_by_label("Name").fill("private")
    if leaving == "signs out":
        visitor.get_by_role("button", name="Sign out").click()
    else:
        stack.http.delete(f"/tokens/{name}-first").raise_for_status()

    sign_in(f"{name}-second")
    assert "private" not in visitor.evaluate("JSON.stringify([localStorage, sessionStorage])")
    visitor.get_by_role("link", name="Submit", exact=True).click()
    expect(visitor.get_by_label("Name")).to_have_value("")
    visitor.get_by_role("link", name="Cypher").click()
    visitor.get_by_role("button", name="History").click()
    expect(visitor.get_by_role("heading", name="No history")).to_be_visible()
    expect(editor).not_to_contain_text("private")
