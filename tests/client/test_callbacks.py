"""Training with a callback gives the weights that training without one does."""

import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import lightning
import pytest
import torch
import transformers
from torch import nn

import catalog
from catalog.callbacks import lightning as for_lightning
from catalog.callbacks import transformers as for_transformers
from catalog.callbacks.first_step import _differs_in_sizes_alone
from tests.client.training_runs import compare
from tests.versions import fails_before


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
        self.head = nn.Linear(4, 1)

    def training_step(self, batch):
        loss = self.head(self.body(batch * random.random())).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


def with_lightning(folder, *callbacks, length=4):
    lightning.seed_everything(0, verbose=False)
    model = Regressor()
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", callbacks=list(callbacks), **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.rand(2 * length, 4), length, shuffle=True))
    return model


def with_transformers(folder, *callbacks, length=5):
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    config = transformers.BertConfig(num_hidden_layers=1, **sizes)
    model = transformers.BertForSequenceClassification(config)
    rows = [{"input_ids": torch.randint(9, (length,)), "labels": row % 2} for row in range(8)]
    arguments = transformers.TrainingArguments(
        folder, max_steps=3, use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True
    )
    transformers.Trainer(model, arguments, train_dataset=rows, callbacks=list(callbacks)).train()
    return model


TRAINERS = pytest.mark.parametrize(
    ("train", "callback_class", "layer", "feeder"),
    [
        (with_lightning, for_lightning.CatalogCallback, "head", "body.2"),
        (with_transformers, for_transformers.CatalogCallback, "classifier", "dropout"),
    ],
    ids=["lightning", "transformers"],
)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def nothing_compiled():
    """A callback rehearses once the process has compiled anything, as other tests may have."""
    torch.compiler.reset()


def assert_same(trained, plain):
    torch.testing.assert_close(trained.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert vars(trained).keys() == vars(plain).keys()


@TRAINERS
def test_the_first_step_is_published(client, name, tmp_path, train, callback_class, layer, feeder):
    callback = callback_class(name, client=client, wait_seconds=300, tags=["run=1"])
    assert_same(train(tmp_path, callback), train(tmp_path))
    assert [item["path"] for item in client.feeders(name, layer)["items"]] == [feeder]
    assert (client.version(name)["mode"], client.version(name)["tags"]) == ("train", ["run=1"])
    assert callback.graph.document.backward.unreached == []
    train(tmp_path, callback)
    assert client.model(name)["versions"] == 1


@TRAINERS
def test_another_first_batch_is_no_new_version_and_tags_and_a_parent_are_recorded(
    client, name, tmp_path, train, callback_class, layer, feeder
):
    def published(**details):
        callback = callback_class(name, client=client, wait_seconds=300, **details)
        train(tmp_path, callback, length=next(lengths))
        return client.version(f"{name}:{callback.published['version']}")

    lengths = iter([3, 6, 7, 9])
    published(tags=["run=1"])
    version = published(tags=["run=2"])
    assert (version["number"], version["tags"]) == (1, ["run=1", "run=2"])
    client.publish(catalog.trace(nn.ReLU(), torch.ones(1)), f"{name}-base")
    for _ in range(2):
        version = published(parent=f"{name}-base")
        assert (version["number"], version["parent"]) == (2, f"{name}-base:1")


def test_a_padded_batch_of_another_size_is_the_same_model():
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))

    def step(*size):
        ids, mask = torch.randint(9, size), torch.ones(size, dtype=torch.long)
        mask[0, -1] = 0
        with catalog.record(model) as run:
            model(input_ids=ids, attention_mask=mask, labels=ids, use_cache=False)
        return run.graph

    for size in ((2, 9), (2, 4), (3, 8), (4, 7)):
        assert _differs_in_sizes_alone(step(2, 7), step(*size))


def test_an_edit_is_a_new_version_whatever_the_batch(client, name, tmp_path, monkeypatch):
    with_lightning(tmp_path, for_lightning.CatalogCallback(name, client=client, wait_seconds=300))
    monkeypatch.setattr(nn.Dropout, "forward", lambda _, x: x.relu())
    with_lightning(
        tmp_path, for_lightning.CatalogCallback(name, client=client, wait_seconds=300), length=3
    )
    assert client.model(name)["versions"] == 2


def assert_is_the_models_own(graph, trainer):
    prefix = "net." if trainer == "lightning" else ""
    assert graph.feeders(f"{prefix}mlp.0") == [f"{prefix}norm"]
    assert (f"{prefix}mlp.0", f"{prefix}norm") in graph.grad_edges()
    assert {module.type for module in graph.modules} >= {"Net", "Sequential"}
    assert graph.findings()["items"] == []
    assert graph.document.backward.hidden == []
    assert graph.modules[0].calls == (trainer == "transformers")


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["lightning", "transformers"])
@pytest.mark.parametrize(("compiled", "reentrant"), [("mlp", False), ("mlp", True), ("all", None)])
def test_compiled_training_is_unchanged_and_recorded(trainer, compiled, reentrant):
    is_same, graph = compare(trainer, compiled=compiled, reentrant=reentrant)
    assert is_same
    assert_is_the_models_own(graph, trainer)


def test_a_compiled_step_that_runs_its_own_optimizer_is_not_rehearsed(caplog):
    class Manual(Regressor):
        def training_step(self, batch):
            steps.append(self.manual_backward(self.head(batch).sum()))
            self.optimizers().step()

    steps, model, callback = [], Manual(), for_lightning.CatalogCallback("manual")
    model.automatic_optimization = False
    torch.compile(torch.sin)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", callbacks=[callback], **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.rand(8, 4), 4))
    assert (len(steps), callback.graph) == (2, None)
    assert "without torch.compile" in caplog.text


@pytest.mark.slow
@fails_before("torch", "2.7", "fully_shard needs a GPU")
def test_two_processes_train_as_they_do_without_a_callback(tmp_path):
    mixes = [
        {"parallel": "ddp", "reentrant": False},
        {"parallel": "ddp", "compiled": "all"},
        {"parallel": "sharded", "reentrant": False},
        {"parallel": "sharded", "compiled": "mlp", "reentrant": False},
    ]
    runs = [
        {"trainer": trainer, **mix} for trainer in ("lightning", "transformers") for mix in mixes
    ]
    # A rehearsal on one rank would leave the other waiting for its collectives.
    runs.append(runs[-1] | {"ranks": [0]})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "tests.client.training_runs", json.dumps(runs), tmp_path]
    ranks = [
        subprocess.Popen(
            command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}, cwd=Path(__file__).parents[2]
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert second == [[True, None]] * len(runs)
    assert [is_same for is_same, _ in first] == [True] * len(runs)
    assert first.pop()[1] is None
    graphs = [catalog.Graph.from_json(document) for _, document in first]
    for run, graph in zip(runs, graphs, strict=False):
        assert_is_the_models_own(graph, run["trainer"])
    for graph in graphs[5:]:
        assert graphs[4].diff(graph)["identical"]


@TRAINERS
def test_a_catalog_that_never_answers_stops_nothing(
    tmp_path, caplog, train, callback_class, layer, feeder
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = catalog.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "token")
        callback = callback_class("ranker", client=client, wait_seconds=0.1)
        assert_same(train(tmp_path, callback), train(tmp_path))
    assert "ranker may not be published" in caplog.text
    assert callback.graph.feeders(layer) == [feeder]


def test_other_ranks_record_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(lightning.Trainer, "is_global_zero", False)
    monkeypatch.setattr(transformers.Trainer, "is_world_process_zero", lambda _: False)
    first, second = for_lightning.CatalogCallback("a"), for_transformers.CatalogCallback("a")
    with_lightning(tmp_path, first)
    with_transformers(tmp_path, second)
    assert (first.graph, second.graph) == (None, None)
