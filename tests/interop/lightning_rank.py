"""One rank under Lightning, which prints what it trained on and what it evaluated."""

import json
import sys

import lightning
import torch
from torch.utils.data import DataLoader

import shapewire as sw
from shapewire.torch import Batches


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.seen = {"training": []}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def on_train_epoch_start(self):
        self.seen["training"].append([])

    def training_step(self, batch, index):
        self.seen["training"][-1].append(batch["n"].tolist())
        return self.weight * batch["n"].sum()

    def on_validation_epoch_start(self):
        self.seen["evaluation"] = []

    def validation_step(self, batch, index):
        self.seen["evaluation"] += batch["n"].tolist()


data, model = sw.connect().dataset(sys.argv[1], {"n": sw.Feature("s64[]")}), Recorder()
training, evaluation = (
    DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context="fork")
    for batches in (Batches(data, 17, seed=1), Batches(data, 17))
)
lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=3,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(model, training, evaluation)
print(json.dumps(model.seen))
