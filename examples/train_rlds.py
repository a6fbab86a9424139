"""Trains a small policy on the shuffled steps of an RLDS folder, with no TensorFlow.

python examples/train_rlds.py examples/data/rlds_robot
torchrun --nproc-per-node 2 examples/train_rlds.py examples/data/rlds_robot --checkpoint policy.pt
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

import shapewire as sw
from shapewire.torch import to_torch

IMAGE, STATE, ACTION = "steps/observation/image", "steps/observation/state", "steps/action"
SIDE, FRAMES, HORIZON, BATCH, SAVE_EVERY = 16, 2, 4, 4, 20


def action_statistics(episodes):
    """Returns the mean and the deviation of all the actions. This reads no image."""
    actions, total, squares = episodes.steps({ACTION: 0}), 0, 0
    for batch in actions.batches(4096):
        values = batch[ACTION].astype(np.float64)
        total, squares = total + values.sum(0), squares + np.square(values).sum(0)
    mean = total / len(actions)
    deviation = np.sqrt(np.maximum(squares / len(actions) - np.square(mean), 1e-12))
    return torch.tensor(mean).float(), torch.tensor(deviation).float()


def loss_of(model, batch, mean, deviation):
    observed = torch.cat([batch[IMAGE].flatten(1) / 255 - 0.5, batch[STATE]], dim=1)
    wanted = (batch[ACTION] - mean) / deviation
    errors = (model(observed).view_as(wanted) - wanted).square()
    return errors[~batch[f"{ACTION}_is_pad"]].mean()  # Past an episode's end there is no action.


def save(checkpoint, update, model, optimizer, batches):
    """Writes one file for all the ranks, so that they always resume from the same update."""
    states = [batches.state()]
    if distributed.is_initialized():
        states *= distributed.get_world_size()
        distributed.all_gather_object(states, batches.state())
    if not distributed.is_initialized() or distributed.get_rank() == 0:
        weights = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(weights | {"update": update, "batches": states}, f"{checkpoint}.part")
        os.replace(f"{checkpoint}.part", checkpoint)


def train(episodes, updates, checkpoint=None):
    is_distributed = distributed.is_initialized()
    rank, ranks = (
        (distributed.get_rank(), distributed.get_world_size()) if is_distributed else (0, 1)
    )
    mean, deviation = action_statistics(episodes)
    steps = episodes.steps({IMAGE: range(1 - FRAMES, 1), STATE: 0, ACTION: range(HORIZON)})
    steps = steps.decode({IMAGE: sw.Image((SIDE, SIDE))})

    torch.manual_seed(0)
    inputs = steps[0][IMAGE].size + steps[0][STATE].size
    model = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, steps[0][ACTION].size))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    done, state = 0, None
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done, state = saved["update"], saved["batches"][rank % len(saved["batches"])]
    shared = nn.parallel.DistributedDataParallel(model) if is_distributed else model

    batches = steps.batches(BATCH, seed=0, epochs=None, shard=(rank, ranks), state=state)
    losses = []
    for update in range(done + 1, updates + 1):
        loss = loss_of(shared, to_torch(next(batches)), mean, deviation)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if update % SAVE_EVERY == 0 or update == updates:
            if rank == 0:
                print(f"update {update}: loss {np.mean(losses):.4f}")
            losses.clear()
            if checkpoint:
                save(checkpoint, update, model, optimizer, batches)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--updates", type=int, default=200)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    options = parser.parse_args()
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    with sw.connect() as client:
        train(client.dataset(options.folder, split="train"), options.updates, options.checkpoint)
