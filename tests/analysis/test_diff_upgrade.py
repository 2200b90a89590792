"""An upgrade alone is no change, and hides no edit that version 1 could see."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import catalog
from catalog.graph.format.equivalence import same_graph
from tests.analysis.test_diff import brief
from tests.analysis.upgrade_models import MODELS, Model, example

pytestmark = pytest.mark.filterwarnings("ignore")
STORED = json.loads((Path(__file__).parents[1] / "stored" / "graphs-v1.json").read_text())


def stored(name):
    return catalog.Graph.from_json(json.dumps(STORED[name]))


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_graph_and_a_new_trace_are_identical(name):
    old, new = stored(name), catalog.trace(*example(name))
    assert (old.document.version, new.document.version) == (1, 3)
    assert brief(old, new) == brief(new, old) == {}
    assert same_graph(old.document, new.document)
    body = old.diff(new, max={"flops": "0", "params": "0"})
    assert body["identical"] and not any(budget["exceeded"] for budget in body["budgets"])


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("list of tensors", lambda m, x: torch.cat([m.a(x), m.b(x)], 0)),
        ("keyword tensors", lambda m, x: torch.sub(other=m.a(x), input=m.b(x), alpha=2)),
        ("credential", lambda m, x: (m.b(h := m.a(x)), h)),
        ("credential", lambda m, x: m.b(torch.no_grad()(m.a)(x))),
    ],
)
def test_an_edit_made_with_the_upgrade_shows(name, run):
    new = catalog.trace(Model(run, api_key="made-up"), torch.ones(3, 4))
    assert brief(stored(name), new) and not same_graph(stored(name).document, new.document)


def test_what_only_version_2_counts_is_no_growth():
    model, inputs = example("dynamic int8")
    body = stored("dynamic int8").diff(catalog.trace(nn.Sequential(model, nn.ReLU()), inputs))
    assert [block["path"] for block in body["added"]] == ["1"]
    assert body["params"] == {"before": 40, "after": 40, "change": 0}
    assert body["flops"] == {"before": 192, "after": 192, "change": 0}
