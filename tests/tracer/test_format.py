"""What format version 3 adds, and how older documents are lifted to it."""

import json

import msgspec
import numpy as np
import pytest
import torch
from torch import nn

import catalog
from catalog.graph.format import older

ALL = [None, None, None]
ROWS = torch.tensor([1, 0])


class Runs(nn.Module):
    def __init__(self, run):
        super().__init__()
        self.run = run

    def forward(self, x, rows=None):
        return self.run(x) if rows is None else self.run(x, rows)


def assigned(subscript, value):
    def run(x, rows):
        y = x.clone()
        y[subscript(rows)] = value(x)
        return y

    return run


def as_version(graph, version):
    return catalog.Graph.from_json(msgspec.json.encode(older.lower(graph.document, version)))


def test_the_records_that_older_versions_share_with_today_keep_their_fields():
    shared = (older.BlindSpot, older.Call, older.GradOp, older.Output, older.Unregistered)
    shared += (older.Backward, older.Tensor, older.Module)
    assert [" ".join(record.__struct_fields__) for record in shared] == [
        "kind module source detail",
        "module number parent via inputs outputs arguments",
        "name op feeds leaves",
        "name tensor reads",
        "type module source params trainable_params",
        "ops unreached hidden loss",
        "name shape dtype role label trainable checksum dynamic_dims",
        "path type bases lookalikes aliases settings owns calls is_layer inlined params "
        "trainable_params flops uncounted_ops output_bytes source config volatile",
    ], "Copy the record as it was into format/older.py."


# The code, its index, and the older versions whose text has only that reading.
@pytest.mark.parametrize(
    ("run", "index", "lifted_from"),
    [
        (lambda x, r: x[0], [0], {1, 2}),
        (lambda x, r: x[np.int64(-1), 1], [-1, 1], {1, 2}),
        (lambda x, r: x[[0, 1]], ["list"], {1, 2}),
        (
            lambda x, r: x[..., 1:, None, ::2],
            ["...", [1, None, None], None, [None, None, 2]],
            {1, 2},
        ),
        (lambda x, r: x[None], [None], {1, 2}),
        (lambda x, r: x[True], [True], {1, 2}),
        (lambda x, r: x[()], [], {1, 2}),
        (lambda x, r: x[:, [0, 2]], [ALL, "list"], {1, 2}),
        (lambda x, r: x[:, r], [ALL, "tensor"], {1, 2}),
        (lambda x, r: x[r, r], ["tensor", "tensor"], {2}),
        (lambda x, r: x[r, np.array([0, 1])], ["tensor", "list"], set()),
        (lambda x, r: x[:, np.array([0, 1])], [ALL, "list"], set()),
        (lambda x, r: x[: r[0]], [[None, "tensor", None]], set()),
        (lambda x, r: x[:, [r[0], r[1]]], None, set()),
        (assigned(lambda r: (0, slice(2)), lambda x: 1.0), [0, [None, 2, None]], {1, 2}),
        (assigned(lambda r: (0, 1), lambda x: x.sum()), [0, 1], {1, 2}),
        (assigned(lambda r: r, lambda x: x[0]), ["tensor"], {2}),
        (assigned(lambda r: [0, 1], lambda x: 1.0), ["list"], set()),
    ],
)
def test_a_subscript_is_data_and_is_lifted_only_where_it_is_certain(run, index, lifted_from):
    graph = catalog.trace(Runs(run), (torch.rand(3, 4), ROWS))
    assert catalog.Graph.from_json(graph.to_json()).ops[-1].index == index
    for version in (1, 2):
        old = as_version(graph, version)
        assert old.ops[-1].index == (index if version in lifted_from else None)
        assert old.diff(graph)["identical"] and graph.diff(old)["identical"]
        assert "index" not in json.loads(old.to_json())["ops"][-1]


def test_equal_numbers_in_a_tuple_and_a_list_are_two_subscripts():
    graph = catalog.trace(Runs(lambda x: x[0, 1] + x[[0, 1]]), torch.rand(3, 4))
    assert [op.index for op in graph.ops] == [[0, 1], ["list"], None]


def test_vmap_levels_are_counted_and_unknown_in_older_documents():
    model = Runs(lambda x: torch.vmap(lambda m: torch.vmap(torch.sin)(m).cos())(x).exp())
    graph = catalog.trace(model, torch.rand(2, 3, 4))
    assert {op.name: op.vmap_levels for op in graph.ops} == {"sin": 2, "cos": 1, "exp": 0}
    assert {op.vmap_levels for op in as_version(graph, 2).ops} == {None}
    assert as_version(graph, 2).fingerprint == graph.fingerprint


def test_named_dimensions_are_kept_by_tensor_and_compared_where_both_have_them():
    def trace(**options):
        return catalog.trace(Runs(torch.matmul), (torch.rand(2, 5), torch.rand(5, 5)), **options)

    named = trace(batch_dims={"x": 0}, length_dims={"x": -1, "rows": (0, 1)}, causal=True)
    document = catalog.Graph.from_json(named.to_json()).document
    assert (document.batch_dims, document.causal) == ({"t0": [0]}, True)
    assert document.length_dims == {"t0": [1], "t1": [0, 1]}
    plain = trace()
    assert (plain.document.batch_dims, plain.document.causal) == (None, None)
    assert trace(batch_dims={}).document.batch_dims == {}
    assert plain.diff(named)["identical"]
    changes = named.diff(trace(batch_dims={"x": 1}, causal=False))["run"]
    assert len(changes) == 2 and "batch_dims" in str(changes) and "causal" in str(changes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_dims": 0}, "by their input"),
        ({"batch_dims": {"x": "0"}}, "by their input"),
        ({"batch_dims": {"src": 0}}, "It has x"),
        ({"length_dims": {"x": 2}}, "no dimension 2"),
        ({"length_dims": {"x": (0, 1)}}, "differ in size"),
        ({"batch_dims": {"x": 1}, "length_dims": {"x": -1}}, "in both"),
        ({"causal": "yes"}, "True, False or None"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(catalog.CatalogError, match=message):
        catalog.trace(Runs(torch.sin), torch.rand(2, 3), **options)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda d: d.update(batch_dims={"ghost": [0]}),
        lambda d: d.update(length_dims={"t0": [2]}),
        lambda d: d["ops"][0].update(index=[[0, 1]]),
        lambda d: d["ops"][0].update(index=[[0, 1, 0]]),
        lambda d: d["ops"][0].update(index=["rows"]),
        lambda d: d["ops"][0].update(vmap_levels=-1),
        lambda d: d.update(version=2),
        lambda d: d.update(gaps=["flops"]),
    ],
)
def test_impossible_facts_are_refused(spoil):
    document = json.loads(catalog.trace(Runs(lambda x: x[0]), torch.rand(2, 3)).to_json())
    spoil(document)
    with pytest.raises(catalog.CatalogError, match="graph document"):
        catalog.Graph.from_json(json.dumps(document))
