"""Keeps records whole under Hugging Face Accelerate, whose `prepare` divides a loader by itself.

A prepared loader reads on the first rank alone. It joins as many batches as there are ranks, and
cuts every tensor in them into equal pieces, dropping or repeating rows to make that come out even.
It tells the data set nothing, so only the callers on the stack can show that it is at work.
"""

from __future__ import annotations

import inspect
import sys
from typing import Any

import shapewire as sw

_WAY_ON = (
    "leave the loader out of accelerator.prepare(), since Batches finds its own rank, and move "
    "each batch with accelerate.utils.send_to_device(batch, accelerator.device)"
)


def is_divided_by_accelerate(
    data: sw.Dataset, batch_size: int, shard: tuple[int, int] | None, drop_remainder: bool
) -> bool:
    """Whether a prepared loader is asking, and so must be given all the records.

    Raises FailedPreconditionError if it would lose, repeat or cut any.
    """
    loader = _calling_loader()
    if loader is None:
        return False
    if type(loader).__name__ == "IterableDatasetShard":
        problem: str | None = "with dispatch_batches=False, it would divide a rank's batches again"
    else:
        problem = _dispatch_problem(
            loader.state.num_processes, data, batch_size, shard, drop_remainder
        )
    if problem:
        raise sw.FailedPreconditionError(
            f"Accelerate cannot divide these batches: {problem}; {_WAY_ON}"
        )
    return True


def _dispatch_problem(
    ranks: int,
    data: sw.Dataset,
    batch_size: int,
    shard: tuple[int, int] | None,
    drop_remainder: bool,
) -> str | None:
    if ranks > 1 and shard not in (None, (0, 1)):
        return "it would read only the first rank's shard"
    for column in data._core._contents.specs:
        if column.is_ragged and column.type_name != "string":  # Strings become lists.
            name = column.name[:200]
            return f"it would cut the ragged feature {name!r} in the middle of its records"
    if batch_size % ranks or (len(data) % ranks and not drop_remainder):
        return (
            f"{len(data)} records in batches of {batch_size} do not divide evenly among {ranks} "
            "ranks, so it would drop or repeat some"
        )
    return None


def _calling_loader() -> Any:
    """Accelerate's object that divides the batches. A forked worker has its parent's stack too."""
    loaders = sys.modules.get("accelerate.data_loader")
    frame = loaders and inspect.currentframe()
    while loaders and frame:
        if frame.f_globals is vars(loaders):
            caller = frame.f_locals.get("self")
            if isinstance(caller, loaders.DataLoaderDispatcher | loaders.IterableDatasetShard):
                return caller
        frame = frame.f_back
    return None
