"""Answers that come from a graph's document, and the limits on that work."""

import pytest
import torch
from torch import nn

import catalog
from catalog.errors import TooLarge
from catalog.projection.pool import DocumentPool
from catalog.settings.queries import DocumentSettings
from tests.questions.support import residual_net, stored
from tests.registry.support import all_pages, document, ok, refused, running_api


def test_edges_name_a_misspelt_type(http, resnet_name):
    answer = ok(http.get(f"/models/{resnet_name}/versions/1/edges?types=Conv2D,Linear"))
    assert ["Nearest: Conv2d" in warning for warning in answer["warnings"]] == [True]


def test_a_long_list_comes_in_pages(http, store):
    graph = residual_net(340)
    route = f"/models/{stored(store, graph)}/versions/1/ops"
    assert all_pages(http, route, limit=1000) == graph.list_ops()["items"]


def test_a_graph_with_stale_nodes_is_answered_from_its_document(http, store):
    graph = residual_net(2)
    base = f"/models/{stored(store, graph)}/versions/1"
    spoil = "MATCH (g:Graph {id: $id})-[:ROOT]->()-[:HAS_CHILD]->(m) SET g.layout = 1, m.type = '?'"
    store.db.write(spoil, id=graph.id)
    for route, expected in [
        ("consumers?of=stem", graph.related("consumers", "stem")),
        ("feeders?of=head&by=call", graph.related("feeders", "head", by="call")),
        ("tree", graph.tree()),
        ("edges", graph.ask("edges")),
    ]:
        assert ok(http.get(f"{base}/{route}"))["items"] == expected["items"]
    assert ok(http.get(f"{base}/ops/1"))["op"] == graph.op(1)["op"]


def test_work_over_a_limit_is_refused_with_its_setting(services, store, tmp_path):
    base = f"/models/{stored(store, residual_net(8))}/versions/1"
    limits = {"CATALOG_DOCUMENT_LINKS": "35", "CATALOG_DOCUMENT_HTML_OPS": "10"}
    with running_api(tmp_path, **services.env, **limits) as api:
        assert "HTML_OPS" in refused(api.http.get(f"{base}/export?format=html"), 413)
        for route in ("edges", "export?format=dot"):
            assert "CATALOG_DOCUMENT_LINKS" in refused(api.http.get(f"{base}/{route}"), 413)
        assert len(ok(api.http.get(f"{base}/edges?depth=1"))["items"]) == 9


class Unregistered(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.spare = [nn.Linear(2, 2)], nn.LayerNorm(2)

    def forward(self, x):
        return self.layers[0](x)


def test_any_http_client_gets_every_finding(http, store):
    name = stored(store, catalog.trace(Unregistered().eval(), torch.ones(2, 2)))
    body = ok(http.get(f"/models/{name}/versions/1/findings?limit=1000"))
    assert {item["kind"] for item in body["items"]} == {"never_ran", "unregistered_module"}


def test_a_process_that_outgrows_its_memory_is_ended():
    pool = DocumentPool(DocumentSettings(document_memory_bytes=1, document_slots=1))
    for _ in range(2):  # The slot is free again.
        with pytest.raises(TooLarge, match="CATALOG_DOCUMENT_MEMORY_BYTES"):
            pool.run(len, [], "")


def test_stages_and_publishing_are_held_to_the_pools_limits(services, resnet_name, tmp_path):
    limits = {"CATALOG_DOCUMENT_MEMORY_BYTES": "1", "CATALOG_PUBLISH_MEMORY_BYTES": "1"}
    with running_api(tmp_path, **services.env, **limits) as api:
        published = api.http.post("/models/too-large/publish", json={"graph": document()})
        assert "CATALOG_PUBLISH_MEMORY_BYTES" in refused(published, 413)
        stages = api.http.get(f"/models/{resnet_name}/versions/1/stages?count=8")
        assert "CATALOG_DOCUMENT_MEMORY_BYTES" in refused(stages, 413)
