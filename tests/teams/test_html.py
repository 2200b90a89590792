"""The graph as one file: that it answers as the server does, and that it works with no network."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import torchvision
from playwright.sync_api import expect
from torch import nn

import catalog
from catalog.errors import Unavailable
from catalog.graph.graph import Graph
from catalog.graph.render import view as server
from catalog.graph.render.exports import html
from catalog.stack.node import path_with_node
from tests.dashboard.test_graph import expect_marked
from tests.registry.support import document, publish

HERE = Path(__file__).parent
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;<!--"


class Tangle(nn.Module):
    """Lists walked in step, a shared layer, a loop, an idle module, and several outputs."""

    def __init__(self):
        super().__init__()
        act = nn.ReLU()
        self.blocks = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), act) for _ in range(4)))
        self.downs = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        self.ups = nn.ModuleList(nn.Sequential(nn.Linear(4, 4)) for _ in range(2))
        self.cell, self.idle = nn.GRUCell(4, 4), nn.Linear(4, 4)
        self.frozen = nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x, mask):
        skip = x = self.blocks(self.frozen(x))
        for down, up in zip(self.downs, self.ups, strict=True):
            x = up(down(x).tanh() * mask) + x
        state = x
        for _ in range(10):
            state = self.cell(x, state)
        left, right = torch.cat([state, skip], 1).tanh().chunk(2, 1)
        return {"state": self.downs[0](left) + skip, "skip": right}


@pytest.fixture(scope="module")
def resnet():
    return catalog.trace(torchvision.models.resnet18().eval(), torch.zeros(1, 3, 32, 32))


def page_answers(work):
    """Run the page's code on each (graph, requests)."""
    path = path_with_node()
    done = subprocess.run(
        [shutil.which("node", path=path), HERE / "answers.mjs"],
        cwd=HERE.parents[1] / "api/dashboard",
        env={**os.environ, "PATH": path},
        input=json.dumps([(html.graph_data(graph.structure), asked) for graph, asked in work]),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def requests_about(graph):
    """Yield a view and its lighting for each name and for some nodes, and the four questions."""
    chance = random.Random(0)
    for grad in (False, True):
        nodes, _ = server.all_open(graph.structure, grad).nodes()
        groups = [node["id"] for node in nodes if node["open"]]
        calls = [node["name"] for node in nodes if node["kind"] == "module" and node["name"]]
        names = [name for module in graph.modules[1:] for name in (module.path, *module.aliases)]
        for name in dict.fromkeys([*names, *calls]):
            query = {"open": chance.sample(groups, len(groups) // 2), "reveal": name, "grad": grad}
            yield "view", query
            yield "view/lighting", {**query, "reach": chance.choice(["direct", "all"])}
        for node in chance.sample(nodes, min(len(nodes), 30)):
            query = {"open": chance.sample(groups, len(groups) * 3 // 4), "grad": grad}
            yield "view", query
            yield "view/lighting", {**query, "node": node["id"], "reach": "all"}
        ports = [n["name"] for n in nodes if n["kind"] in ("input", "output") and n["name"]]
        for name in dict.fromkeys([*calls, *(call.partition("#")[0] for call in calls), *ports]):
            for question in ("feeders", "consumers", "upstream", "downstream"):
                yield question, {"of": name, "grad": grad}


def check_answers(graph, requests, answers):
    def shown(body):
        items = [(item["path"], item["type"], item["through"]) for item in body["items"]]
        inputs, outputs = [i["label"] for i in body["inputs"]], [o["name"] for o in body["outputs"]]
        return items, inputs, outputs, body["unknown"]

    def lit(body):
        return body["nodes"], {tuple(edge.values()) for edge in body["edges"]}

    for (route, query), answer in zip(requests, answers, strict=True):
        grad, reveal = query["grad"], query.get("reveal")
        if route == "view":
            # The page opens a run of blocks to show one of them, where the server splits it.
            opened = answer["open"]
            expected = json.loads(json.dumps(server.view(graph, opened, reveal, grad)))
            assert answer == expected, query
            assert reveal or opened == [n for n in opened if n in query["open"]]
        elif route == "view/lighting":
            direct = query["reach"] == "direct"
            expected = server.lighting(graph, opened, reveal, grad, query.get("node"), direct)
            assert lit(answer) == lit(expected), query
        else:
            expected = graph.related(route, query["of"], by="call", grad=grad)
            assert shown(answer) == shown(expected), (route, query)


def test_the_page_answers_as_the_server_does(resnet):
    graphs = [
        resnet,
        catalog.trace(Tangle(), (torch.ones(1, 4), torch.ones(4))),
        Graph.from_json((HERE.parent / "stored/graph-v1.json").read_bytes()),
    ]
    work = [(graph, list(requests_about(graph))) for graph in graphs]
    for (graph, requests), answers in zip(work, page_answers(work), strict=True):
        check_answers(graph, requests, answers)


@pytest.fixture
def offline(browser, tmp_path):
    """Open HTML as a file. A request for anything else, a dialog or an error fails the test."""
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(40_000)
    page, file = context.new_page(), tmp_path / "page.html"
    own = (file.as_uri(), "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))

    def open_page(text):
        file.write_text(text, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def find(page, name):
    page.get_by_role("combobox", name="Find a layer").fill(name)
    page.get_by_role("option").first.click()


def test_the_file_opens_searches_selects_and_lights(offline, resnet):
    page = offline(resnet.export("html"))
    page.get_by_role("button", name="Open layer1", exact=True).click()
    expect(page.get_by_role("button", name="Open layer1.0", exact=True)).to_be_visible()

    find(page, "layer2.1.bn1")
    expect(page.get_by_role("region", name="Feeders")).to_contain_text("layer2.1.conv1")
    expect_marked(page, "source", ["layer2.1.conv1"])
    expect_marked(page, "target", ["layer2.1.relu"])
    page.get_by_role("button", name="Open layer2.1.bn1", exact=True).click()
    page.locator('.node[data-name="batch_norm"]').click()
    expect(page.get_by_role("region", name="Takes")).to_contain_text("layer2.1.bn1.weight")

    page.get_by_role("button", name="Backward").click()
    find(page, "fc")
    expect(page.get_by_role("region", name="Gradients go to")).to_contain_text("avgpool")
    page.get_by_text("Save", exact=True).click()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save as SVG").click()
    assert "avgpool" in saved.value.path().read_text()


# ELK passes a worker's reply on by a timer. This keeps the reply between the two until `release()`.
HOLD_NEXT_LAYOUT = """() => {
  const [post, timer] = [Worker.prototype.postMessage, setTimeout];
  Worker.prototype.postMessage = function (message) {
    Worker.prototype.postMessage = post;
    const receive = this.onmessage;
    this.onmessage = (reply) => {
      this.onmessage = receive;
      window.setTimeout = (passOn) => (window.release = passOn);
      receive(reply);
      window.setTimeout = timer;
    };
    post.call(this, message);
  };
}"""


def test_leaving_a_layout_as_it_finishes_does_not_stop_the_next(offline, resnet):
    page = offline(resnet.export("html"))
    expect(page.get_by_role("button", name="Open layer1", exact=True)).to_be_visible()
    page.evaluate(HOLD_NEXT_LAYOUT)
    page.get_by_role("button", name="Backward").click()
    page.wait_for_function("() => 'release' in window")
    page.get_by_role("button", name="Forward").click()
    expect(page.locator(".stage")).to_have_attribute("aria-busy", "false")
    page.evaluate("() => release()")

    page.get_by_role("button", name="Open layer1", exact=True).click()
    expect(page.get_by_role("button", name="Open layer1.0", exact=True)).to_be_visible()


def test_a_notebook_shows_the_same_with_names_as_text(offline):
    model = type(HOSTILE, (nn.Sequential,), {})()
    model.add_module(HOSTILE, nn.Linear(4, 4))
    model.add_module("last", nn.ReLU())
    graph = catalog.trace(model, torch.ones(1, 4), backward=False)
    frame = offline(f'<meta charset="utf-8">{graph._repr_html_()}').frame_locator("iframe")
    expect(frame.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    find(frame, "last")
    expect(frame.get_by_role("region", name="Feeders")).to_contain_text(HOSTILE)
    frame.get_by_role("button", name="Backward").click()
    expect(frame.get_by_role("alert").first).to_contain_text("backward")
    expect(frame.locator("img")).to_have_count(0)


def test_without_the_built_view_a_notebook_falls_back_to_the_drawing(resnet, monkeypatch, tmp_path):
    monkeypatch.setattr(html, "VIEWER", tmp_path)
    html._viewer.cache_clear()
    assert resnet._repr_html_() is None
    with pytest.raises(Unavailable, match="npm run build"):
        resnet.export("html")


def test_the_commands_and_the_server_write_the_same_file(served, http, name, tmp_path):
    saved = json.dumps(document())
    graph = Graph.from_json(saved)
    expected = graph.export("html", title=f"{name}:1")
    assert f"<title>{name}:1</title>" in expected
    (tmp_path / "saved.json").write_text(saved)
    publish(http, name, json.loads(saved))
    served("view", "saved.json")
    served("view", f"{name}:1")
    served("export", f"{name}:1", "-o", "exported.html")
    assert (tmp_path / "saved.html").read_text(encoding="utf-8") == graph.export("html")
    for file in (f"{name}-1.html", "exported.html"):
        assert (tmp_path / file).read_text(encoding="utf-8") == expected
    sent = http.get(f"/models/{name}/versions/1/export?format=html")
    assert sent.text == expected
    assert sent.headers["content-disposition"].startswith("attachment")

    served("view", "torch.nn:Tanh", "--input", "1x4", "-o", "traced.html")
    assert "<title>Tanh</title>" in (tmp_path / "traced.html").read_text(encoding="utf-8")
    served("view", "saved.json")
    (tmp_path / "saved.html").write_text("A page of my own")
    assert "would replace" in served("view", "saved.json", status=2).err
    assert "traced already" in served("view", name, "--input", "1x4", status=2).err
