"""Commands on saved graphs, and how every command fails."""

import inspect
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from torch import nn

import catalog
from catalog.cli.commands import app
from tests.client import toys

HOSTILE = "[bold red]x\x1b]0;title\x07\x9b2J\u202e\nfake row"


def test_trace_then_ask(cli):
    ran = cli("trace", f"{toys.__file__}:Net", "-i", "(1, 3)", "-a", "blocks=1", "-o", "n.json")
    assert "4 layers" in ran.out
    assert cli("feeders", "n.json", "head").rows == [
        ["stem", "Linear", "add"],
        ["blocks.0.act", "ReLU", "add"],
    ]


def test_a_question_traces_a_source(cli):
    Path("net.py").write_text(
        "import torch\nfrom torch import nn\n"
        "build = lambda: (nn.Sequential(nn.Linear(3, 3), nn.ReLU()), torch.ones(2, 3))"
    )
    assert cli("feeders", "net.py:build", "1").rows == [["0", "Linear"]]
    assert cli("costliest", "net.py:build", "--by", "saved_bytes").rows
    assert cli("diff", "net.py:build", "net.py:build", "--json").json["identical"]
    assert cli("export", "net.py:build", "--format", "dot").out.startswith("digraph")
    assert "--trust" in cli("tree", "./net.pt", status=2).err


def test_an_empty_answer_says_when_the_layer_never_ran(cli, saved):
    assert "ran no op" in cli("feeders", saved / "leaky.json", "spare").err
    assert "ran no op" not in cli("feeders", saved / "net.json", "stem").err


def test_what_a_model_prints_stays_out_of_the_result(cli):
    Path("loud.py").write_text(
        "import os, torch\nprint('python')\nos.write(1, b'c')\nbuild = lambda: torch.nn.ReLU()"
    )
    ran = cli("trace", "loud.py:build", "-i", "3", "-o", "-")
    assert [op.name for op in catalog.Graph.from_json(ran.out).ops] == ["relu"]


def test_a_failed_trace_leaves_the_old_file(cli):
    Path("kept.json").write_text("old")
    ran = cli("trace", f"{toys.__file__}:Net", "-i", "1x9", "-o", "kept.json", status=2)
    assert "self.stem(x)" in ran.err
    assert Path("kept.json").read_text() == "old"


def test_code_and_saved_graphs_are_not_written_over(cli, saved):
    Path("model.py").write_text(code := "import torch\nbuild = torch.nn.ReLU")
    Path("net.json").write_text(graph := (saved / "net.json").read_text())
    for command in (
        ("trace", "model.py:build", "-i", "3", "-o", "model.py"),
        ("export", "net.json", "-o", "model.py"),
        ("check", "net.json", "--write-baseline", "model.py"),
        ("check", "net.json", "--write-baseline", "net.json"),
    ):
        assert "That would replace" in cli(*command, status=2).err
    assert (Path("model.py").read_text(), Path("net.json").read_text()) == (code, graph)


@pytest.mark.parametrize(
    ("name", "format"), [("a.SVG", "svg"), ("a.layers.json", "layers"), ("a", "json")]
)
def test_an_export_goes_by_the_name_of_its_file(cli, saved, name, format):
    cli("export", saved / "net.json", "-o", name)
    graph = catalog.Graph.from_json((saved / "net.json").read_text())
    assert Path(name).read_text() == graph.export(format)


@pytest.mark.parametrize("command", ["edges", "draw"])
def test_a_misspelt_type_is_pointed_out(cli, saved, command):
    assert "Nearest: ReLU" in cli(command, saved / "net.json", "--type", "Linear,RelU").err
    assert cli(command, saved / "net.json", "--type", "Linear,ReLU").err == ""


def test_tables(cli, saved):
    net = saved / "net.json"
    assert [row[0] for row in cli("upstream", net, "head", "--depth", 1).rows[:2]] == [
        "stem",
        "blocks",
    ]
    assert "Model input: x (t0) 1×3 float32" in cli("feeders", net, "stem").out
    assert cli("consumers", net, "blocks.0.act", "--grad").rows == [["blocks.0.fc", "Linear"]]
    assert "No path leads from head to stem" in cli("path", net, "head", "stem").err
    assert cli("tree", net, "--depth", 0).rows[0][:5] == ["(root)", "Net", "1", "batch×2", "66"]
    ops = cli("ops", net, "--module", "blocks.0", "--reverse").rows
    assert [row[1] for row in ops] == ["add", "relu", "linear"]
    assert re.search("Aten .*addmm", cli("op", net, 0).out)
    assert cli("costliest", net, "--by", "params", "-n", 1).rows[0][0] == "blocks.0.fc"
    assert "blocks.1.fc" in cli("draw", net, "--type", "Linear").out


def test_export_writes_exact_bytes(cli, saved):
    assert cli("export", saved / "net.json").out == (saved / "net.json").read_text()
    cli("export", saved / "net.json", "--format", "dot", "-o", "net.dot")
    assert Path("net.dot").read_text().startswith("digraph")


@pytest.mark.parametrize(
    "question",
    [
        *(f"{walk} head" for walk in ("feeders", "consumers", "upstream", "downstream")),
        *("path stem head", "tree", "ops", "op 0", "costliest", "draw", "export", "findings"),
        "feeders head --json",
    ],
)
def test_blind_spots_are_always_shown(cli, saved, question):
    verb, *rest = question.split()
    assert re.search(
        r"escape in \(root\) at \S*toys.py:\d+", cli(verb, saved / "leaky.json", *rest).err
    )


def test_diff_exit_code(cli, saved):
    net, wider = saved / "net.json", saved / "wider.json"
    cli("diff", net, net, "--exit-code")
    assert "out_features" in cli("diff", net, wider).out
    changed = cli("diff", net, wider, "--exit-code", "--json", status=1).json["changed"]
    assert [module["path"] for module in changed] == ["head"]
    cli("diff", net, "missing.json", "--exit-code", status=2)


def test_check_against_a_baseline(cli, saved):
    leaky = saved / "leaky.json"
    assert "No findings, in eval mode" in cli("check", saved / "net.json").out
    assert "never_ran in spare" in cli("check", leaky, status=1).out
    cli("check", leaky, "--write-baseline", "accepted.json")
    assert "No findings beyond" in cli("check", leaky, "--baseline", "accepted.json").out
    assert "no longer found" in cli("check", saved / "net.json", "--baseline", "accepted.json").err

    baseline = json.loads(Path("accepted.json").read_text())
    del baseline["accepted"]["never_ran"]
    Path("accepted.json").write_text(json.dumps(baseline), encoding="utf-16")
    ran = cli("check", leaky, "--baseline", "accepted.json", "--json", status=1)
    assert [finding["kind"] for finding in ran.json["unaccepted"]] == ["never_ran"]
    assert "typo.json" in cli("check", leaky, "--baseline", "typo.json", status=2).err


@pytest.mark.parametrize(
    "question", ["tree", "ops", "op 0", "costliest", "draw", "findings", "upstream out", "op 9"]
)
def test_names_cannot_steer_the_terminal(cli, question):
    model = nn.Sequential()
    model.add_module(HOSTILE, nn.Linear(3, 3))
    model.add_module("out", nn.ReLU())
    model[0].add_module(HOSTILE, nn.Linear(1, 1))
    Path("odd.json").write_text(toys.traced(model).to_json())
    verb, *rest = question.split()
    ran = cli(verb, "odd.json", *rest, status=2 * (question == "op 9"))
    assert not re.search("[\x1b\x07\x9b\u202e]|^fake row", ran.out + ran.err, re.M)
    assert "[bold red]x" in ran.out or ran.status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("feeders resnet18 fc", "catalog up"),
        ("feeders Res/Net fc", "not a model name"),
        ("feeders missing.json fc", "no file missing.json"),
        ("feeders junk.json fc", "junk.json: This is not a graph document"),
        ("feeders {net} haed", "Nearest: head"),
        ("export {net} --format png", "graphml"),
        ("similar {net}", "Publish the graph first"),
        ("submit {net}", "use `publish`"),
        ("submit weights.ckpt", "def build():"),
        ("publish {net} --input 1x3", "traced already"),
        ("submit timm:x --arg width", "NAME=VALUE"),
        ("trace timm:x -o nowhere/x.json", "no folder nowhere"),
        ("search --min-params many", "25M"),
        ("alias get ranker", "ranker@production"),
    ],
)
def test_failures_give_one_message(cli, saved, arguments, message):
    Path("junk.json").write_text("{}")
    ran = cli(*arguments.format(net=saved / "net.json").split(), status=2)
    assert ran.err.startswith("Error: ")
    assert message in ran.err
    assert ran.out == ""


def test_a_mistyped_command_gets_the_nearest(cli):
    assert "Did you mean 'feeders'" in cli("feedrs", status=2).err


def test_every_command_has_help_and_is_in_the_manual(cli):
    overview = cli("--help").out
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    for name in app.commands:
        assert re.search(rf"^  {name} +[A-Z]", overview, re.M)
        assert f"Usage: catalog {name}" in cli(name, "--help").out
        assert re.search(rf"(`|catalog ){name}\b", manual), name


def test_every_command_takes_the_options_that_it_declares():
    groups = [app, *(group for group in app.commands.values() if hasattr(group, "commands"))]
    for command in [command for group in groups for command in group.commands.values()]:
        names = [parameter.name for parameter in command.params]
        assert len(set(names)) == len(names), command.name
        if command not in groups:
            inspect.signature(command.callback).bind(**dict.fromkeys(names))


def test_a_closed_pipe_ends_quietly(command, saved):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*command, "ops", saved / "net.json"], stdout=writing, stderr=-1)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_ends_with_one_line(command, tmp_path):
    os.mkfifo(tmp_path / "slow.json")
    process = subprocess.Popen(
        [*command, "ops", tmp_path / "slow.json"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with (tmp_path / "slow.json").open("w"):  # Opens once the command is reading.
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[1].strip() == b"Interrupted."
    assert process.returncode == 130


def test_the_client_never_loads_torch(saved):
    code = (
        "import sys, catalog, catalog.client.manifest, catalog.client.bundle\n"
        f"catalog.Client().findings({str(saved / 'net.json')!r})\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_a_question_about_a_saved_graph_loads_little(command, saved):
    python, *rest = command
    arguments = [python, "-X", "importtime", *rest, "feeders", saved / "net.json", "head"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "msgspec" in loaded
    assert not loaded & {"torch", "pydantic", "rich", "yaml", "neo4j", "networkx"}
