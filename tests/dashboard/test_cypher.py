from playwright.sync_api import expect


def run(page, query):
    page.get_by_role("textbox", name="Query").press("ControlOrMeta+a")
    page.keyboard.insert_text(query)
    page.keyboard.press("ControlOrMeta+Enter")


def test_a_query_is_run_saved_and_pinned_to_the_overview(page, resnet, name):
    page.goto(f"/cypher?model={resnet}")
    run(page, "MATCH (m:Module {graph: $graph, type: 'Conv2d'}) RETURN m.type, count(*) AS layers")
    cells = page.get_by_role("table", name="Result").get_by_role("cell")
    expect(cells).to_have_text(["Conv2d", "20"])
    page.get_by_role("button", name="Chart").click()
    expect(page.get_by_role("application")).to_contain_text("Conv2d")

    title = f"{name} (Conv2d, by count)"
    page.get_by_role("button", name="Save the query").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill(title)
    dialog.get_by_label("Pin to the overview").check()
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)

    page.get_by_role("link", name="Overview").click()
    pinned = page.get_by_role("region", name=title)
    expect(pinned.get_by_role("application")).to_contain_text("Conv2d")
    pinned.get_by_role("button", name="Unpin").click()
    expect(pinned).to_have_count(0)


def test_paths_are_drawn_errors_explained_and_history_kept(page, refusals, resnet):
    refusals.add(400)
    page.goto("/cypher?display=graph")
    run(page, "MATCH p = ()-[:FEEDS]->(:Module {graph: $graph, path: 'bn1'}) RETURN p")
    expect(page.get_by_role("note")).to_contain_text("Pick it above")
    page.get_by_role("combobox", name="Model for $graph").fill(resnet)
    page.get_by_role("option", name=resnet).click()
    expect(page.locator(".node")).to_contain_text(["conv1", "bn1"])
    expect(page.locator(".wire")).to_have_count(1)

    run(page, "MATCH (m RETURN m")
    expect(page.get_by_role("alert")).to_contain_text("column 10")

    page.reload()
    page.get_by_role("button", name="History").click()
    page.get_by_role("link", name="RETURN p").first.click()
    expect(page.get_by_role("textbox", name="Query")).to_contain_text("RETURN p")
