"""One rank of a training job, which saves its loader's state after each step.

rank.py DATA FOLDER RANK STEPS: it waits to be killed once it has taken that many steps.
"""

import json
import sys
import threading
from datetime import timedelta
from pathlib import Path

import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import shapewire as sw
from shapewire.torch import Batches

source, folder, rank, steps = sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:])
store = f"file://{folder}/meeting-{steps}"
torch.distributed.init_process_group("gloo", store, timedelta(seconds=60), 2, rank)
batches = Batches(sw.connect().dataset(source, {"n": sw.Feature("s64[]")}), 8, seed=1)
loader = StatefulDataLoader(batches, None, num_workers=2, multiprocessing_context="fork")
checkpoint, first_epoch = folder / f"rank-{rank}.pt", 0
if checkpoint.exists():
    first_epoch, state = torch.load(checkpoint, weights_only=False)
    loader.load_state_dict(state)
for epoch in range(first_epoch, 2):
    batches.set_epoch(epoch)
    for batch in loader:
        torch.distributed.all_reduce(torch.ones(1))  # Fails if a rank has fewer batches.
        torch.save((epoch, loader.state_dict()), checkpoint)
        print(json.dumps([epoch, batch["n"].tolist()]), flush=True)
        if not (steps := steps - 1):
            threading.Event().wait()
