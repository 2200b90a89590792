"""The five examples: as scripts, and as the commands in their docstrings against a real stack."""

import ast
import json
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def example(number):
    (path,) = (ROOT / "examples").glob(f"{number}_*.py")
    return path


@pytest.fixture
def printed(capsys):
    def run(number):
        runpy.run_path(str(example(number)), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_module_dependencies(printed):
    output = printed(1)
    assert "layer2 is fed by: ['layer1']" in output
    assert "upstream of layer2: ['conv1', 'bn1', 'relu', 'maxpool', 'layer1']" in output
    assert "layer2 gets gradients from: ['layer3']" in output
    assert "layer1.0 runs: conv2d, batch_norm, relu, conv2d, batch_norm, add_, relu" in output


def test_pruning(printed):
    assert printed(6).splitlines() == [
        "11,689,512 parameters became 5,338,392",
        "torch.Size([1, 1000])",
        "148,704 parameters became 130,272",
        "torch.Size([1, 8, 100])",
    ]


def test_layer_graph(printed):
    output = printed(2)
    assert "connected: True" in output
    assert "layer2.1.bn1 is fed by: ['layer2.1.conv1']" in output
    assert "edges between all layers: 67" in output
    assert "AddmmBackward0 belongs to fc" in output


def test_everything_in_order(printed):
    lines = dict(line.split(": ") for line in printed(3).splitlines())
    assert list(lines) == ["linear", "view", "max_pool2d", "add", "relu", "conv2d"]
    assert "min -" in lines["relu"]
    assert "min 0.00" in lines["add"]


def test_hierarchy(printed):
    output = printed(4)
    assert output.splitlines()[2] == "max_pool2d in part1"
    assert output.count("subgraph") >= 2


def test_connections_as_a_file(printed):
    nodes = json.loads(printed(5))["nodes"]
    assert [(node["name"], node["inputs"], node["outputs"]) for node in nodes] == [
        ("fc", ["t0"], ["t1"]),
        ("add_", ["t1", "t0"], ["t2"]),
    ]


@pytest.mark.parametrize(
    ("number", "expected"),
    [(1, "layer3"), (2, "maxpool"), (3, "max_pool2d"), (4, "subgraph"), (5, '"add_"')],
)
def test_the_commands_in_each_example(stack, number, expected):
    lines = ast.get_docstring(ast.parse(example(number).read_text())).splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("catalog ")]
    outputs = [stack.run(*command, cwd=ROOT).stdout for command in commands]
    assert expected in outputs[-1]
