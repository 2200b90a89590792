from contextlib import nullcontext

import pytest
import torch

import catalog
from tests import cases

MODES = {"grad": nullcontext, "no_grad": torch.no_grad, "inference": torch.inference_mode}


@pytest.mark.parametrize("name", cases.EXPECTED)
@pytest.mark.parametrize(
    ("mode", "backward"), [("grad", True), ("no_grad", False), ("inference", True)]
)
def test_edges_and_blind_spots(name, mode, backward):
    model, args, kwargs = getattr(cases, name)()
    with MODES[mode]():
        graph = catalog.trace(model, args, kwargs, backward=backward)
    assert graph.edges() == cases.EXPECTED[name]
    assert {spot.kind for spot in graph.blind_spots} == (
        {"escape"} if name in cases.ESCAPES else set()
    )
    assert catalog.Graph.from_json(graph.to_json()).to_json() == graph.to_json()


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_record_agrees(name):
    model, args, kwargs = getattr(cases, name)()
    with catalog.record(model) as run:
        model(*args, **kwargs)
    assert run.graph.edges() == cases.EXPECTED[name]


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_feeders_and_consumers_agree_with_edges(name):
    graph = catalog.trace(*getattr(cases, name)())
    layers = [module.path for module in graph.modules if module.is_layer]
    assert {(u, v) for v in layers for u in graph.feeders(v)} == graph.edges()
    assert {(u, v) for u in layers for v in graph.consumers(u)} == graph.edges()


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_fresh_models_give_the_same_document(name):
    first, second = (catalog.trace(*getattr(cases, name)()).to_json() for _ in range(2))
    assert first == second
