"""One rank under Accelerate, which prints what it got from each kind of loader."""

import json
import sys

from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

import shapewire as sw
from shapewire.torch import Batches


def loader(shape="s64[]", batch_size=8, shard=None, **options):
    data = sw.connect().dataset(sys.argv[1], {"n": sw.Feature(shape)})
    return DataLoader(Batches(data, batch_size, seed=1, shard=shard), batch_size=None, **options)


def two_epochs(batches):
    try:
        return [[batch["n"].tolist() for batch in batches] for _ in range(2)]
    except sw.FailedPreconditionError as error:
        return str(error)


if __name__ == "__main__":
    accelerator = Accelerator()
    prepare = accelerator.prepare
    loaders = {
        "unprepared": loader(),
        "prepared": prepare(loader()),
        "prepared, with forked workers": prepare(
            loader(num_workers=2, multiprocessing_context="fork")
        ),
        "prepared, spawned": prepare(
            loader(num_workers=1, multiprocessing_context="spawn", persistent_workers=True)
        ),
        "odd batches": prepare(loader(batch_size=7)),
        "ragged": prepare(loader("s64[?]", shard=(0, 1))),
        "own shard": prepare(loader(shard=(accelerator.process_index, 2))),
        "not dispatched": prepare_data_loader(DataLoader(loader().dataset), dispatch_batches=False),
    }
    seen = {name: two_epochs(batches) for name, batches in loaders.items()}
    print(json.dumps(seen | {"length": len(loaders["prepared"])}))
