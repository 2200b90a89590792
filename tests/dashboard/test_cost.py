import re

import torch
from playwright.sync_api import expect
from torch import nn

import catalog


def test_the_cost_tab_follows_the_batch_and_colours_the_graph(page, stack, name):
    model = nn.Sequential(nn.Linear(250, 1000), nn.Tanh(), nn.Linear(1000, 1))
    profile = catalog.profile(model, torch.rand(2, 250))
    with catalog.Client(stack.url, stack.token) as client:
        client.publish(profile.graph, name=name)
        page.goto(f"/models/{name}?tab=cost")
        expect(page.get_by_role("heading", name="No profile yet")).to_be_visible()
        client.add_profile(name, profile)
    page.reload()

    peak = page.get_by_label("Peak", exact=True)
    expect(peak).to_have_text(f"{profile.peak_bytes() / 1e6:.3g} MB")
    page.get_by_label("Batch, in powers of two").fill("12")
    expect(peak).to_have_text(f"{profile.peak_bytes(batch=4096) / 1e6:.3g} MB")
    page.get_by_role("button", name="Inference").click()
    page.get_by_label("Fits in").fill("1GiB")
    expect(page.get_by_text(f"{profile.max_batch('1GiB', train=False):,}")).to_be_visible()
    expect(peak).to_contain_text("MiB")
    expect(page.locator(".recharts-area")).to_have_count(3)
    page.get_by_label("Fits in").fill("24")
    expect(page.get_by_role("alert")).to_contain_text("24GiB or 24GB")
    page.get_by_label("Batch", exact=True).fill("0")
    expect(page.get_by_role("alert")).to_contain_text("Batch must be")

    slowest = max("012", key=profile.seconds)
    first = page.get_by_role("region", name="Slowest layers").get_by_role("row").nth(1)
    expect(first.get_by_role("link")).to_have_text(slowest)
    page.get_by_role("button", name="Saved memory").click()
    page.get_by_role("link", name="Show on the graph").click()
    # The Tanh keeps its result: 2,000 floats.
    expect(page.locator(".react-flow__node", has_text="Tanh")).to_contain_text("8 kB")
    page.get_by_role("combobox", name="Colour by").select_option("time")
    expect(page.locator(".react-flow__node", has_text="Tanh")).to_contain_text(re.compile("[µm]s"))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        return (q @ k.mT).softmax(-1) @ v


def test_an_op_or_a_layer_has_one_time_on_every_page(page, refusals, stack, name):
    refusals.add(500)
    profile = catalog.profile(nn.Sequential(Attention()), torch.rand(1, 256, 8))
    with catalog.Client(stack.url, stack.token) as client:
        client.publish(profile.graph, name=name)
        client.add_profile(name, profile)
    details = page.get_by_role("complementary", name="Details")
    for subject in ("softmax", "0.qkv"):
        page.goto(f"/models/{name}?tab=cost&by=backward")
        link = page.get_by_role("link", name=subject, exact=True)
        time = page.get_by_role("row").filter(has=link).get_by_role("cell").nth(2).inner_text()
        page.route("**/view/costs?*", lambda route: route.fulfill(status=500), times=1)
        link.click()
        page.get_by_role("alert").get_by_role("button", name="Try again").click()
        expect(page.locator('.node[data-mark="selected"]')).to_contain_text(time)
        expect(details).to_contain_text(f"Backward time{time}")
        expect(page.get_by_role("note")).to_contain_text("Time of the backward pass")
