"""Training with a callback gives the weights that training without one does."""

import random
import socket

import lightning
import pytest
import torch
import transformers
from torch import nn

import catalog
from catalog.callbacks import lightning as for_lightning
from catalog.callbacks import transformers as for_transformers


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


def with_lightning(folder, *callbacks):
    lightning.seed_everything(0, verbose=False)
    model = Regressor()
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", callbacks=list(callbacks), **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.rand(8, 4), 4, shuffle=True))
    return model


def with_transformers(folder, *callbacks):
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    config = transformers.BertConfig(num_hidden_layers=1, **sizes)
    model = transformers.BertForSequenceClassification(config)
    rows = [{"input_ids": torch.randint(9, (5,)), "labels": row % 2} for row in range(8)]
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


def assert_same(trained, plain):
    torch.testing.assert_close(trained.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert vars(trained).keys() == vars(plain).keys()


@TRAINERS
def test_the_first_step_is_published(client, name, tmp_path, train, callback_class, layer, feeder):
    callback = callback_class(name, client=client, tags=["run=1"])
    assert_same(train(tmp_path, callback), train(tmp_path))
    assert [item["path"] for item in client.feeders(name, layer)["items"]] == [feeder]
    assert (client.version(name)["mode"], client.version(name)["tags"]) == ("train", ["run=1"])
    assert callback.graph.document.backward.unreached == []
    train(tmp_path, callback)
    assert client.model(name)["versions"] == 1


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
