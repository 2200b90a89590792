import torch
from playwright.sync_api import expect
from torch import nn


def test_search_filters_and_sorting_live_in_the_address(page, publish, name):
    publish(f"{name}-a", nn.Sequential(nn.Linear(2, 2), nn.Tanh()), torch.ones(1, 2))
    publish(f"{name}-b", nn.Sequential(nn.Linear(2, 900), nn.ReLU()), torch.ones(1, 2))
    names = page.get_by_role("table", name="Models").locator("a.strong")

    page.goto("/models?sort=name")
    page.get_by_label("Search by name").fill(name)
    expect(names).to_have_text([f"{name}-a", f"{name}-b"])
    page.get_by_role("button", name="Parameters").click()
    expect(names).to_have_text([f"{name}-b", f"{name}-a"])

    page.get_by_role("button", name="Structure and filters").click()
    page.get_by_label("Chain").fill("Linear -> Tanh")
    expect(names).to_have_text([f"{name}-a"])
    page.reload()
    expect(page.get_by_label("Chain")).to_have_value("Linear -> Tanh")
    expect(names).to_have_text([f"{name}-a"])

    page.get_by_label("Parameters from").fill("lots")
    expect(page.get_by_role("alert")).to_contain_text("10M")
    page.get_by_label("Parameters from").fill("1.5K")
    expect(page.get_by_text("No model matches")).to_be_visible()


def test_a_model_is_edited_aliased_and_deleted(page, publish, stack, name):
    publish(name, nn.Linear(2, 2), torch.ones(1, 2))
    dialog = page.get_by_role("dialog")
    page.goto(f"/models/{name}")
    page.get_by_role("button", name=f"Edit {name}").click()
    dialog.get_by_label("Description").fill("Ranks **well**")
    dialog.get_by_label("Tags").fill("ads, live")
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator(".markdown strong")).to_have_text("well")

    page.get_by_role("link", name="Versions").click()
    page.get_by_role("button", name="Point an alias at v1").click()
    dialog.get_by_role("textbox").fill("production")
    page.keyboard.press("Enter")
    expect(page.get_by_role("table", name="Versions")).to_contain_text("@production")
    model = stack.http.get(f"/models/{name}").json()
    assert (model["tags"], model["aliases"]) == (["ads", "live"], {"production": 1})
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("@production → v1")).to_be_visible()

    page.get_by_role("link", name="About").click()
    page.get_by_role("button", name=f"Delete {name}").click()
    dialog.get_by_role("textbox").fill(name)
    dialog.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("heading", name="Models", exact=True)).to_be_visible()
    assert stack.http.get(f"/models/{name}").status_code == 404


def test_markup_in_names_and_descriptions_stays_text(page, publish, stack, name):
    markup = "<b id=markup>bold</b>"
    model = nn.Sequential()
    model.add_module(markup, nn.Linear(2, 2))
    description = f"Hello {markup} [link](javascript:void(0)) ![picture]({stack.url}/favicon.svg)"
    publish(name, model, torch.ones(1, 2), description=description, tags=[markup])

    page.goto(f"/models/{name}")
    shown = page.locator(".markdown")
    expect(shown).to_contain_text(markup)
    expect(shown.get_by_role("link")).to_have_text(["picture"])
    expect(page.locator("#markup, .markdown img")).to_have_count(0)
    page.get_by_role("link", name="Open graph").click()
    expect(page.locator(".node", has_text=markup)).to_be_visible()
    expect(page.locator("#markup")).to_have_count(0)


def test_the_tree_the_ops_and_an_export(page, resnet):
    page.goto(f"/models/{resnet}?version=1&tab=modules")
    tree = page.get_by_role("table", name="Modules")
    expect(tree.get_by_role("row", name="ResNet")).to_contain_text("11.7M")
    tree.get_by_role("button", name="layer1", exact=True).click()
    expect(tree.get_by_role("row", name="BasicBlock")).to_have_count(2)

    page.goto(f"/models/{resnet}?tab=ops&module=layer1.0")
    block = ["conv2d", "batch_norm", "relu", "conv2d", "batch_norm", "add_", "relu"]
    ops = page.get_by_role("table", name="Ops").get_by_role("button")
    expect(ops).to_have_text(block)
    page.get_by_role("button", name="Reversed").click()
    expect(ops).to_have_text(block[::-1])

    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as saving:
        page.get_by_role("link", name="DOT").click()
    assert "digraph" in saving.value.path().read_text()


def test_every_page_fits_a_small_laptop_and_the_theme_is_kept(page, resnet):
    page.set_viewport_size({"width": 1024, "height": 700})
    page.goto("/")
    body = page.locator("body")
    light = body.evaluate("body => getComputedStyle(body).backgroundColor")
    page.get_by_role("button", name="Switch to dark").click()
    page.reload()

    for section in ("Overview", "Models", "Compare", "Cypher", "Submit", "Jobs", "Tokens"):
        page.get_by_role("navigation", name="Main").get_by_role("link", name=section).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(section)
        expect(page.locator(".loading")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(body).not_to_have_css("background-color", light)
        assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")
