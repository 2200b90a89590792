import torch
from playwright.sync_api import expect
from torch import nn

import catalog


class Centre(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim

    def forward(self, x):
        return x - x.mean(self.dim, keepdim=True)


def test_a_model_says_what_is_wrong_and_one_click_leads_to_the_op(page, stack, name):
    with catalog.Client(stack.url, stack.token) as client:
        for dim in (1, 0):
            model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.ReLU(), Centre(dim)))
            client.publish(catalog.trace(model.eval(), torch.rand(3, 4), check=True), name=name)
    findings = page.get_by_role("region", name="Findings")
    page.goto(f"/models/{name}?version=1")
    expect(findings.get_by_role("heading")).to_have_text("No errors found")
    expect(findings.get_by_role("listitem")).to_contain_text(["Batch held", "not tested"])

    page.goto(f"/models/{name}")
    expect(findings.get_by_role("heading")).to_have_text("1 error")
    expect(findings).to_contain_text("Batch broken")
    findings.get_by_role("list", name="Errors").get_by_role("link").click()
    at_fault = page.locator(".node[data-error]")
    expect(at_fault).to_have_attribute("data-mark", "selected")
    expect(at_fault).to_have_attribute("data-name", "mean")
    page.get_by_role("button", name="Close all").click()
    expect(at_fault).to_have_attribute("data-name", "1")

    page.goto(f"/compare?a={name}:1&b={name}:2")
    expect(page.get_by_role("region", name="Invariants")).to_contain_text("Batch held → broken")
