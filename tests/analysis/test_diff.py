import random

import pytest
import torch
from torch import nn

import catalog
from catalog.graph.analysis.diff.alignment import align
from catalog.graph.render.review import diff_text
from catalog.graph.render.view import compare
from tests.analysis.models import (
    Block,
    image_graph,
    llama,
    llama_model,
    sequence,
    text_graph,
    traced,
    vision,
    weightless,
)

LISTS = ("added", "removed", "changed", "renamed", "rewired", "ops", "run")


def brief(a, b):
    """Return the parts of a diff that are not empty, each entry in a few words."""
    body = a.diff(b)

    def words(key, entry):
        if key == "renamed":
            return entry["before"], entry["path"], entry["count"]
        if key == "rewired":
            return entry["change"], entry["source"], entry["target"]
        if key == "ops":
            return entry["change"], entry["name"], entry["module"]
        return entry["what" if key == "run" else "path"]

    return {key: [words(key, entry) for entry in body[key]] for key in LISTS if body[key]}


def change_lines(body):
    """Return the lines of text that follow the summary."""
    return diff_text(body).partition("\n\n")[2].splitlines()


def test_the_same_structure_on_other_lines_is_identical():
    a = traced(lambda m, x: m.a(x).relu(), "a")
    b = traced(lambda m, x: m.a(x).relu(), "a")
    assert a.id != b.id
    assert a.diff(b)["identical"] and brief(a, b) == {}
    assert diff_text(a.diff(b)) == "No change."


def test_a_new_head_is_one_changed_layer():
    new = image_graph(weightless("resnet18", num_classes=10))
    assert brief(vision("resnet18"), new) == {"changed": ["fc"]}
    body = vision("resnet18").diff(new)
    assert body["params"]["change"] == -990 * 513
    assert body["flops"]["change"] == -990 * 512 * 2 * 2
    assert change_lines(body)[0].startswith("~ fc (Linear): out_features 1000 → 10, weight.shape")


def test_a_head_of_another_kind_is_one_changed_layer():
    model = weightless("resnet18")
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 10, device="meta")).eval()
    assert brief(vision("resnet18"), image_graph(model)) == {"changed": ["fc"]}


def test_a_dropped_residual_shows_though_no_module_differs():
    model = weightless("resnet18")
    block = model.layer1[0]
    block.forward = lambda x: block.relu(
        block.bn2(block.conv2(block.relu(block.bn1(block.conv1(x)))))
    )
    assert brief(vision("resnet18"), image_graph(model)) == {
        "ops": [("removed", "add_", "layer1.0")],
        "rewired": [("removed", "maxpool", "layer1.0.relu")],
    }


@pytest.mark.parametrize(("residuals", "line"), [((False, True), 2), ((True, False), 4)])
def test_of_two_residuals_the_dropped_one_is_named(residuals, line):
    (op,) = sequence(Block()).diff(sequence(Block(residuals=residuals)))["ops"]
    assert op["source"].endswith(f":{Block.forward.__code__.co_firstlineno + line}")


def test_a_lost_residual_is_a_few_edges_however_deep_the_model():
    blocks = [Block() for _ in range(20)]
    before = sequence(*blocks)
    blocks[10] = Block(residuals=(True, False))
    assert len(before.diff(sequence(*blocks))["rewired"]) == 2


def test_an_inserted_block_does_not_mark_every_later_one():
    blocks = [Block(width) for width in (2, 3, 4, 5)]
    before, after = sequence(*blocks), sequence(blocks[0], Block(9), *blocks[1:])
    assert brief(before, after) == {"added": ["1"], "renamed": [("1", "2", 3)]}
    assert brief(after, before) == {"removed": ["1"], "renamed": [("2", "1", 3)]}


def test_resnet34_is_eight_added_blocks():
    added = ["1.2", "2.2", "2.3", "3.2", "3.3", "3.4", "3.5", "4.2"]
    assert brief(vision("resnet18"), vision("resnet34")) == {"added": [f"layer{n}" for n in added]}


def test_changes_among_identical_blocks_stay_in_place():
    before = sequence(*(nn.Tanh() for _ in range(5)))
    after = sequence(nn.Tanh(), nn.ReLU(), nn.Tanh(), nn.ReLU(), nn.Tanh())
    assert brief(before, after) == {"changed": ["1", "3"]}


def test_renames_of_layers_and_of_a_block_that_also_changed():
    before = traced(lambda m, x: m.b(m.body(m.a(x))), "a", "b", body=Block())
    after = traced(lambda m, x: m.out(m.trunk(m.stem(x))), "stem", "out", trunk=Block(8))
    assert brief(before, after) == {
        "renamed": [("a", "stem", 1), ("b", "out", 1), ("body", "trunk", 1)],
        "changed": ["trunk.up", "trunk.down"],
    }


def test_a_like_layer_in_another_place_is_no_rename():
    before = traced(lambda m, x: m.b(m.first(x)), "first", "b")
    after = traced(lambda m, x: m.last(m.b(x)), "last", "b")
    assert brief(before, after) == {"added": ["last"], "removed": ["first"]}


def test_a_wrapped_model_has_moved():
    inner = traced(lambda m, x: m.body(x), body=Block())
    outer = traced(lambda m, x: m.wrapper(x), wrapper=nn.Sequential(Block(), nn.Linear(4, 4)))
    assert brief(inner, outer) == {"added": ["wrapper"], "renamed": [("body", "wrapper.0", 1)]}
    assert inner.diff(outer)["added"][0]["params"] == 20


def test_rewiring_alone():
    before = traced(lambda m, x: (h := m.a(x), m.b(h), m.c(h))[1:], *"abc")
    after = traced(lambda m, x: (h := m.b(m.a(x)), m.c(h)), *"abc")
    assert brief(before, after) == {"rewired": [("removed", "a", "c"), ("added", "b", "c")]}


@pytest.mark.parametrize(
    ("before", "after", "what"),
    [
        (lambda m, x: m.a(x) * 2, lambda m, x: m.a(x) * 3, "argument other"),
        (lambda m, x: m.a(x).softmax(dim=0), lambda m, x: m.a(x).softmax(dim=1), "argument dim"),
        (lambda m, x: m.a(x).view(3, 4), lambda m, x: m.a(x).view(4, 3), "argument shape"),
        (lambda m, x: m.a(x) - x, lambda m, x: x - m.a(x), "inputs"),
        (lambda m, x: m.a(x).chunk(2, 1)[0] + 1, lambda m, x: m.a(x).chunk(2, 1)[1] + 1, "inputs"),
    ],
)
def test_a_changed_functional_op(before, after, what):
    a, b = traced(before, "a"), traced(after, "a")
    assert list(brief(a, b)) == ["ops"]
    (op,) = a.diff(b)["ops"]
    assert (op["change"], op["changes"][0]["what"]) == ("changed", what)


def test_another_input_size_or_mode_is_one_line():
    assert brief(vision("resnet18"), vision("resnet18", 32)) == {"run": ["input x"]}
    training = image_graph(weightless("resnet18").train())
    assert brief(vision("resnet18"), training) == {"run": ["mode"]}
    longer = text_graph(llama_model(2), length=9)
    assert brief(llama(2), longer) == {"run": ["input input_ids", "input attention_mask"]}


def test_functional_dropout_follows_the_mode_and_a_cast_follows_the_weights():
    def forward(m, x):
        return m.b(nn.functional.dropout(m.a(x), training=m.training))

    assert brief(traced(forward, *"ab"), traced(forward, *"ab", train=True)) == {"run": ["mode"]}
    assert brief(llama(2), text_graph(llama_model(2).bfloat16())) == {"changed": [""]}


def test_a_changed_argument_shows_beside_a_changed_input_size():
    a = traced(lambda m, x: m.a(x).view(3, 2, 2).softmax(1), "a")
    b = traced(lambda m, x: m.a(x).view(5, 2, 2).softmax(2), "a", size=(5, 4))
    assert brief(a, b) == {"ops": [("changed", "softmax", "")], "run": ["input x"]}


def test_freezing_a_container_is_one_change_and_so_is_tying():
    blocks = [Block(), Block()]
    before = sequence(*blocks)
    blocks[0].requires_grad_(False)
    frozen = sequence(*blocks)
    assert brief(before, frozen) == {"changed": ["0"]}
    blocks[1].mix.weight = blocks[1].up.weight
    assert brief(frozen, sequence(*blocks)) == {"changed": ["1.mix"]}


def test_swapped_outputs_and_reordered_work_are_not_nothing():
    base = traced(lambda m, x: (m.a(x), m.b(x)), "a", "b")
    assert brief(base, traced(lambda m, x: (m.a(x), m.b(x))[::-1], "a", "b")) == {
        "run": ["outputs"]
    }
    reordered = traced(lambda m, x: (m.b(x), m.a(x))[::-1], "a", "b")
    assert brief(base, reordered) == {"run": ["order of ops"]}


def test_a_change_in_every_block_is_one_line_of_text():
    def graph(width):
        return traced(lambda m, x: m.all(x), all=nn.Sequential(*(Block(width) for _ in range(6))))

    lines = change_lines(graph(4).diff(graph(8)))
    assert [line.split()[1] for line in lines] == ["all.*.up", "all.*.down"]
    assert lines[0].endswith("[6 places]")


def test_long_sequences_are_paired_without_the_quadratic_table():
    first, second = [("a",), ("b",)] * 5000, [("b",), ("a",)] * 5000
    pairs = align(first, second, [0])
    assert len(pairs) == 9_999  # All but one item at either end, in order.
    assert all(first[row] == second[column] for row, column in pairs)


def run_program(steps):
    def forward(m, x):
        values = [x]
        for kind, first, second in steps:
            a, b = values[first % len(values)], values[second % len(values)]
            functions = {"add": torch.add, "sub": torch.sub, "scale": lambda a, _, n=second: a * n}
            values.append(functions[kind](a, b) if kind in functions else getattr(m, kind)(a))
        return values[-1]

    names = sorted({kind for kind, *_ in steps} & {"p", "q"})
    return traced(forward, *names, **({"r": Block()} if any(s[0] == "r" for s in steps) else {}))


@pytest.mark.parametrize("seed", range(40))
def test_a_diff_is_empty_only_for_equal_fingerprints(seed):
    rng = random.Random(seed)

    def step():
        return (
            rng.choice(["add", "sub", "scale", "p", "q", "r"]),
            rng.randrange(9),
            rng.randrange(9),
        )

    steps = [step() for _ in range(6)]
    edited, place = list(steps), rng.randrange(6)
    edited[place : place + rng.randrange(2)] = [step() for _ in range(rng.randrange(2))]
    a, b = run_program(steps), run_program(edited)
    for first, second in ((a, b), (b, a)):
        same = first.fingerprint == second.fingerprint
        assert first.diff(second)["identical"] == same == (not brief(first, second))
        drawn = compare(first, second)
        ids = [node["id"] for node in drawn["nodes"]]
        assert len(ids) == len(set(ids))
        assert {edge[end] for edge in drawn["edges"] for end in ("source", "target")} <= set(ids)
    assert brief(a, b).get("added") == brief(b, a).get("removed")
    assert brief(a, catalog.Graph.from_json(a.to_json())) == {}
