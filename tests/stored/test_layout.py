"""A change to what is made from a document must raise LAYOUT, or stored graphs never get it."""

import hashlib
import json

import catalog
from catalog.projection.rows import Rows
from catalog.projection.schema import LAYOUT, LINKS, NODES
from tests.stored.releases import HERE

DOCUMENTS = ["graph-v1.json", "0.1.0/graph.json", "graph-v2.json"]
# A LAYOUT, and the digest of all that it makes from those documents.
PINNED = (3, "9e798b473fb84899")


def projection(name):
    rows = Rows(catalog.Graph.from_json((HERE / name).read_bytes()))
    tables = [*rows.nodes.values(), *rows.links.values(), [rows.graph]]
    return [sorted(map(canonical, table)) for table in tables]


def canonical(row):
    """The last digits of a float can differ between machines."""
    rounded = json.loads(json.dumps(row), parse_float=lambda digits: f"{float(digits):.5g}")
    return json.dumps(rounded, sort_keys=True)


def test_projections_change_only_with_their_stamp():
    made = [NODES, list(LINKS.items()), *map(projection, DOCUMENTS)]
    digest = hashlib.sha256(json.dumps(made, sort_keys=True).encode()).hexdigest()[:16]
    assert (LAYOUT, digest) == PINNED, (
        "Nodes, findings, summaries or fingerprints have changed. Unless this LAYOUT has not been "
        "released, raise it in catalog/projection/schema.py. Then pin the new pair here."
    )
