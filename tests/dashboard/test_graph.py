from xml.etree import ElementTree

import torch
from PIL import Image
from playwright.sync_api import expect
from torch import nn

from tests.analysis.models import Block


def node(page, name):
    return page.locator(f'.node[data-name="{name}"]')


def expect_marked(page, mark, names):
    marked = f'.node[data-mark="{mark}"]'
    for name in names:
        expect(page.locator(f'{marked}[data-name="{name}"]')).to_have_count(1)
    expect(page.locator(marked)).to_have_count(len(names))


def test_a_link_opens_a_layer_with_its_feeder_lit(page, resnet):
    page.goto(f"/models/{resnet}/1?layer=layer2.1.bn1")
    expect_marked(page, "selected", ["layer2.1.bn1"])
    expect_marked(page, "source", ["layer2.1.conv1"])
    # Of the two calls of that ReLU, only the first.
    expect_marked(page, "target", ["layer2.1.relu"])
    expect(node(page, "layer2.1.conv1")).to_be_in_viewport()

    details = page.get_by_role("complementary", name="Details")
    expect(details.get_by_role("region", name="Settings")).to_contain_text("num_features128")
    expect(details).to_contain_text("batchnorm.py:")

    page.get_by_role("button", name="Backward").click()
    expect_marked(page, "target", ["layer2.1.conv1"])
    page.go_back()

    details.get_by_text("Cypher: feeders").click()
    details.get_by_role("link", name="Open in the editor").first.click()
    expect(page.get_by_role("table", name="Result")).to_contain_text("layer2.1.conv1")


def test_search_and_upstream_work_by_keyboard_and_have_a_link(page, resnet):
    page.goto(f"/models/{resnet}/latest")
    expect(node(page, "layer1")).to_be_visible()
    expect(node(page, "layer1.0")).to_have_count(0)

    page.get_by_role("combobox", name="Find a layer").fill("layer1.0 conv")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect_marked(page, "selected", ["layer1.0.conv2"])
    page.get_by_role("button", name="Up and downstream").press("Enter")
    page.get_by_role("button", name="Open layer1.0.conv2").press("Enter")
    expect(node(page, "conv2d")).to_be_visible()

    page.reload()
    stem = ["x", "conv1", "bn1", "relu", "maxpool"]
    expect_marked(page, "source", [*stem, "layer1.0.conv1", "layer1.0.bn1", "layer1.0.relu"])
    node(page, "conv2d").get_by_role("button").press("Enter")
    expect(page.get_by_role("region", name="Takes")).to_contain_text("64×64×3×3")


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = (nn.Sequential(nn.Linear(4, 4), nn.ReLU()) for _ in range(32))
        self.blocks = nn.Sequential(*blocks)
        self.gate = Gate()

    def forward(self, x):
        return self.gate(self.blocks(x))


class Gate(nn.Module):
    def forward(self, x):
        return x * x.sum().item()


def test_runs_fold_blind_spots_show_and_the_picture_saves(page, publish, name):
    publish(name, Tower(), torch.ones(1, 4))
    page.goto(f"/models/{name}/1?colour=params")
    expect(node(page, "gate").get_by_role("button", name="1 blind spot")).to_be_visible()
    page.get_by_role("button", name="Open blocks", exact=True).click()
    expect(node(page, "blocks.0 … blocks.31")).to_contain_text("×32")

    def save(kind):
        page.get_by_text("Save", exact=True).click()
        with page.expect_download() as saving:
            page.get_by_role("button", name=f"Save as {kind}").click()
        return saving.value.path()

    svg = ElementTree.parse(save("SVG")).getroot()
    assert {"gate", "×32", "640"} <= set(svg.itertext())
    assert list(svg.itertext()).count("640") == 3  # On the pile, its list and the legend.
    with Image.open(save("PNG")) as png:
        assert abs(png.width - 2 * float(svg.get("width"))) <= 1
        assert len(png.getcolors(1 << 24)) > 50

    page.get_by_role("button", name="Open blocks.0 … blocks.31").click()
    expect(node(page, "blocks.31")).to_be_attached()


def test_an_unknown_layer_names_the_nearest_and_a_way_on(page, refusals, resnet):
    refusals.add(404)
    page.goto(f"/models/{resnet}/1?layer=layer2.1.bm1")
    expect(page.get_by_role("alert")).to_contain_text("layer2.1.bn1")
    page.get_by_role("link", name="Show the whole graph").click()
    expect(node(page, "fc")).to_be_visible()


def test_two_versions_are_one_graph_beside_their_changes(page, resnet):
    page.goto(f"/models/{resnet}")
    page.locator(".page > header").get_by_role("link", name="Compare").click()
    expect_marked(page, "changed", ["fc"])
    changed = page.get_by_role("region", name="Changed")
    expect(changed).to_contain_text("out_features: 1000 → 10")

    page.get_by_role("button", name="Swap").click()
    expect(changed).to_contain_text("out_features: 10 → 1000")


def test_a_click_on_a_change_opens_down_to_it(page, publish, name):
    for width in (4, 8):
        publish(name, nn.Sequential(*(Block(width) for _ in range(5))), torch.ones(1, 4))
    page.goto(f"/compare?a={name}:1&b={name}:2&open=-")
    changes = page.get_by_role("region", name="What changed")
    expect(changes.get_by_role("listitem")).to_have_count(2)
    changes.get_by_role("listitem").filter(has_text="*.up").get_by_text("5 places").click()
    changes.get_by_role("button", name="3.up").click()
    expect_marked(page, "changed", ["3.up", "3.down"])
    expect(node(page, "3.up")).to_be_in_viewport()


def test_an_input_lights_all_downstream_and_a_slip_keeps_the_graph_on_a_phone(page, resnet):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/models/{resnet}/1?light=all")
    node(page, "x").get_by_role("button").click()
    expect(page.locator('.node[data-name="fc"][data-mark="target"]')).to_have_count(1)
    assert page.locator(".canvas").bounding_box()["width"] == 390

    search = page.get_by_role("combobox", name="Find a layer")
    search.fill("layer")
    expect(page.get_by_role("listbox")).to_contain_text("more. Type to narrow them")
    search.fill("lyaer")
    search.press("Enter")
    expect(page.get_by_role("listbox")).to_have_text("Nothing matches")
    expect_marked(page, "selected", ["x"])


def test_a_reused_layer_is_all_its_calls_or_one(page, refusals, resnet):
    refusals.add(500)
    page.goto(f"/models/{resnet}/1")
    page.route("**/tree?*", lambda route: route.fulfill(status=500), times=1)
    search = page.get_by_role("combobox", name="Find a layer")
    search.fill("layer2.1.relu")
    page.get_by_role("button", name="Try again").click()
    page.get_by_role("option", name="layer2.1.relu").click()
    details = page.get_by_role("complementary", name="Details")
    feeders = details.get_by_role("region", name="Feeders").get_by_role("button")
    expect(details).to_contain_text("layer2.1.reluReLU, all its calls")
    expect(feeders).to_have_count(3)

    details.get_by_role("button", name="#0", exact=True).click()
    expect(details).to_contain_text("layer2.1.relu#0ReLU, call 0")
    expect(feeders).to_have_text(["layer2.1.bn1"])


class Scaled(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale, self.inner = scale, nn.Linear(4, 4)

    def forward(self, x):
        x = self.inner(x).clamp(min=self.scale)
        return self.inner(x).clamp(min=2 * self.scale)


def test_each_of_two_like_ops_is_reached_in_a_block_that_changed_too(page, publish, name):
    for scale in (1, 3):
        publish(name, nn.Sequential(Scaled(scale)), torch.ones(1, 4))
    page.goto(f"/compare?a={name}:1&b={name}:2&open=-")
    changes = page.get_by_role("region", name="What changed").get_by_role("button", name="op clamp")
    for place in (1, 0):
        changes.nth(place).click()
        expect(node(page, "clamp").nth(place).locator(".halo")).to_have_count(1)

    page.locator(".canvas").hover()
    page.mouse.wheel(0, 3000)
    expect(node(page, "clamp").first).not_to_be_in_viewport()
    changes.first.click()
    expect(node(page, "clamp").first).to_be_in_viewport()


def test_shapes_follow_the_batch_and_a_layer_lights_those_that_share_its_channels(page, resnet):
    page.goto(f"/models/{resnet}/1?layer=layer1.0.conv1&light=channels")
    expect(node(page, "layer1.0.conv1")).to_contain_text("batch×64×16×16")
    details = page.get_by_role("complementary", name="Details")
    expect(details).to_contain_text("batch×64×16×16 1×64×16×16")
    expect_marked(page, "coupled", ["layer1.0.bn1", "layer1.0.conv2"])

    node(page, "fc").get_by_role("button").first.press("Enter")
    expect(details.get_by_role("region", name="Shares channels")).to_contain_text("output")
