from playwright.sync_api import expect


def write(page, query):
    page.get_by_role("textbox", name="Query").press("ControlOrMeta+a")
    page.keyboard.insert_text(query)


def run(page, query):
    write(page, query)
    page.keyboard.press("ControlOrMeta+Enter")


def test_a_query_is_run_saved_and_pinned_to_the_overview(page, resnet, name):
    page.goto(f"/cypher?model={resnet}")
    run(page, "MATCH (m:Module {graph: $graph, type: 'Conv2d'}) RETURN m.type, count(*) AS layers")
    cells = page.get_by_role("table", name="Result").get_by_role("cell")
    expect(cells).to_have_text(["Conv2d", "20"])
    page.get_by_role("button", name="Chart").click()
    expect(page.get_by_role("figure")).to_contain_text("Conv2d")

    title = f"{name} (Conv2d, by count)"
    page.get_by_role("button", name="Save the query").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill(title)
    dialog.get_by_label("Pin to the overview").check()
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)

    page.get_by_role("link", name="Overview").click()
    pinned = page.get_by_role("region", name=title)
    expect(pinned.get_by_role("figure")).to_contain_text("Conv2d")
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


def save_as(page, title):
    page.get_by_role("button", name="Save the query").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Name")).to_have_value("")
    dialog.get_by_label("Name").fill(title)
    dialog.get_by_role("button", name="Save").click()
    return dialog


def test_saving_never_replaces_a_query_unasked(page, refusals, stack, name):
    refusals.add(412)
    page.goto("/cypher")
    run(page, "RETURN 'mine'")
    theirs = {"query": "RETURN 'theirs'", "description": "Theirs"}
    stack.http.put(f"/queries/{name}", json=theirs).raise_for_status()
    dialog = save_as(page, name)
    expect(dialog.get_by_role("alert")).to_contain_text("exists")
    dialog.get_by_role("button", name="Cancel").click()
    assert stack.http.get(f"/queries/{name}").json()["query"] == theirs["query"]

    expect(save_as(page, f"{name} 1")).to_have_count(0)
    run(page, "RETURN 'unrelated'")
    expect(save_as(page, f"{name} 2")).to_have_count(0)
    assert stack.http.get(f"/queries/{name} 1").json()["query"] == "RETURN 'mine'"

    expect(page.get_by_role("button", name=f"Update {name} 2")).to_be_visible()
    run(page, "RETURN 'changed'")
    expect(page.get_by_role("table", name="Result")).to_contain_text("changed")
    stack.http.put(f"/queries/{name} 2", json=theirs).raise_for_status()
    page.reload()
    page.get_by_role("button", name=f"Update {name} 2").click()
    expect(dialog.locator("pre")).to_have_text(["RETURN 'theirs'", "RETURN 'changed'"])
    expect(dialog.get_by_role("button", name="Update")).to_be_disabled()
    dialog.get_by_role("button", name="Keep mine").click()
    dialog.get_by_role("button", name="Update").click()
    expect(dialog).to_have_count(0)
    saved = stack.http.get(f"/queries/{name} 2").json()
    assert (saved["query"], saved["description"]) == ("RETURN 'changed'", "Theirs")


def test_an_update_changes_only_what_was_touched(page, refusals, stack, resnet, name):
    refusals.add(422)
    route = f"/queries/{name}"
    chart = {"query": "RETURN 'a', 1", "display": "chart", "pinned": True}
    stack.http.put(route, json=chart).raise_for_status()
    page.goto("/cypher")
    page.get_by_role("button", name="Saved").click()
    page.get_by_role("link", name=name).click()
    page.get_by_role("button", name="Table").click()
    page.get_by_role("combobox", name="Model for $graph", exact=True).fill(resnet)
    page.get_by_role("option", name=resnet).click()
    run(page, "RETURN 'b', 2")
    dialog = page.get_by_role("dialog")
    page.get_by_role("button", name=f"Update {name}").click()
    stack.http.patch(route, json={"pinned": False}).raise_for_status()
    dialog.get_by_role("button", name="Update").click()
    expect(dialog).to_have_count(0)
    expected = {"query": "RETURN 'b', 2", "display": "chart", "pinned": False, "model": None}
    assert stack.http.get(route).json().items() >= expected.items()

    write(page, "RETURN $limit")
    page.get_by_role("button", name=f"Update {name}").click()
    dialog.get_by_label("Pin to the overview").check()
    dialog.get_by_role("button", name="Update").click()
    expect(dialog.get_by_role("alert")).to_contain_text("$limit")
    assert stack.http.get(route).json().items() >= expected.items()


def test_numbers_keep_their_type_and_a_typed_model_is_used(page, stack, resnet):
    page.goto(f"/cypher?model={resnet}:2")
    page.get_by_label("Parameters").fill('{"two": 2.0, "big": 9007199254740993}')
    write(page, "RETURN 1 / $two, $two, $big, $graph")
    page.get_by_role("combobox", name="Model for $graph", exact=True).fill(f"{resnet}:1")
    page.get_by_role("button", name="Run").click()
    first = stack.http.get(f"/models/{resnet}/versions/1").json()["graph"]
    cells = page.get_by_role("table", name="Result").get_by_role("cell")
    expect(cells).to_have_text(["0.5", "2.0", "9,007,199,254,740,993", first])


def test_unrun_text_outlives_the_page_and_enter_starts_a_line(page):
    page.goto("/cypher")
    editor = page.get_by_role("textbox", name="Query")
    editor.press_sequentially("MATCH (m:Mod")
    expect(page.get_by_role("option", name="Model", exact=True)).to_be_visible()
    editor.press("Enter")
    editor.press_sequentially("x")
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_role("link", name="Cypher").click()
    expect(editor.locator(".cm-line")).to_have_text(["MATCH (m:Mod", "x"])

    page.goto("/cypher?query=EXPLAIN+RETURN+1")
    expect(page.get_by_role("note")).to_contain_text("does not run it")
    page.get_by_role("button", name="History").click()
    expect(page.get_by_role("link", name="MATCH (m:Mod")).to_be_visible()
