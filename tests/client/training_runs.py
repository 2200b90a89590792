"""Trains tiny models with and without a callback. Run as a module, it is one of two gloo ranks."""

import json
import random
import socket
import sys
import tempfile
from pathlib import Path

import lightning
import torch
import transformers
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, init_device_mesh
from torch.utils.checkpoint import checkpoint

import catalog
from catalog.callbacks import lightning as for_lightning
from catalog.callbacks import transformers as for_transformers

# A catalog that never answers.
SILENT = socket.create_server(("127.0.0.1", 0))


class Rounds(nn.Module):
    """Gives other numbers when compiled, as fused kernels and their dropout do."""

    def forward(self, x):
        return x * (1.01 if torch.compiler.is_compiling() else 1.0)


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.stem, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.mlp = nn.Sequential(
            nn.Linear(4, 8), Rounds(), nn.GELU(), nn.Dropout(0.5), nn.Linear(8, 4)
        )
        self.head = nn.Linear(4, 1)
        self._reentrant = reentrant

    def forward(self, x, labels):
        h = self.norm(self.stem(x))
        if self._reentrant is None:
            h = self.mlp(h)
        else:
            h = checkpoint(self.mlp, h, use_reentrant=self._reentrant)
        return {"loss": (self.head(h)[:, 0] - labels).square().mean()}


def shard(net):
    mesh = init_device_mesh("cpu", (distributed.get_world_size(),))
    for module in (net.mlp, net):
        fully_shard(module, mesh=mesh)


class Lit(lightning.LightningModule):
    def __init__(self, net, is_sharded):
        super().__init__()
        self.net, self.is_sharded, self.steps, self.losses = net, is_sharded, 0, []

    def configure_model(self):
        if self.is_sharded:
            shard(self.net)

    def training_step(self, batch):
        return self.note(self.net(batch["x"], batch["labels"])["loss"])

    @torch.compiler.disable
    def note(self, loss):
        self.steps += 1
        self.losses.append(loss.detach())
        self.log("loss", loss, sync_dist=True, on_epoch=True, batch_size=1)
        return loss * random.random() * self.steps * len(self.losses)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


def train(trainer, callbacks, *, compiled=None, reentrant=None, parallel=None):
    """Return the trained state. `compiled` is "mlp" or "all", and `parallel` "ddp" or "sharded"."""
    torch.compiler.reset()
    transformers.set_seed(0)
    net = Net(reentrant)
    rows = [{"x": torch.rand(4), "labels": torch.rand(())} for _ in range(24)]
    if compiled == "mlp":
        net.mlp.compile(backend="aot_eager")
    if trainer == "lightning":
        model = Lit(net, parallel == "sharded")
        strategies = {None: "auto", "ddp": "ddp", "sharded": ModelParallelStrategy(2, 1)}
        runner = lightning.Trainer(
            max_epochs=1,
            accelerator="cpu",
            devices=2 if parallel else 1,
            strategy=strategies[parallel],
            callbacks=callbacks,
            logger=False,
            enable_progress_bar=False,
            enable_checkpointing=False,
            enable_model_summary=False,
        )
        model = torch.compile(model, backend="aot_eager") if compiled == "all" else model
        runner.fit(model, torch.utils.data.DataLoader(rows, 4, shuffle=True))
        logged = runner.callback_metrics["loss_epoch"]
    else:
        if parallel == "sharded":
            shard(net)
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                max_steps=3,
                max_grad_norm=0,
                per_device_train_batch_size=4,
                use_cpu=True,
                report_to=[],
                save_strategy="no",
                disable_tqdm=True,
                torch_compile_backend="aot_eager" if compiled == "all" else None,
            )
            runner = transformers.Trainer(net, arguments, train_dataset=rows, callbacks=callbacks)
            if parallel == "sharded":  # Accelerate shards only on a GPU, and would add DDP.
                runner.accelerator.prepare_model = lambda model, **_: model
            logged = torch.tensor(runner.train().training_loss)
    state = [t.to_local() if isinstance(t, DTensor) else t for t in net.state_dict().values()]
    return [*state, logged, torch.get_rng_state()]


def compare(trainer, *, ranks=(0, 1), **how):
    """Say whether a callback on `ranks` leaves training as it is, and return its graph."""
    callback_class = {"lightning": for_lightning, "transformers": for_transformers}[trainer]
    client = catalog.Client(f"http://127.0.0.1:{SILENT.getsockname()[1]}", "token")
    callback = callback_class.CatalogCallback("net", client=client, wait_seconds=0.01)
    is_used = not distributed.is_initialized() or distributed.get_rank() in ranks
    watched = train(trainer, [callback] if is_used else [], **how)
    is_same = all(map(torch.equal, watched, train(trainer, [], **how)))
    return is_same, callback.graph


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    results = []
    for run in json.loads(sys.argv[1]):
        is_same, graph = compare(**run)
        results.append([is_same, graph and graph.to_json()])
    Path(sys.argv[2], f"{distributed.get_rank()}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()
