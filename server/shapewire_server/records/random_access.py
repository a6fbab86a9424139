"""Reads part of an epoch, or some chosen records."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator

import numpy as np

from shapewire._base.tasks import Pause, Task
from shapewire._errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    OutOfRangeError,
    quote,
)
from shapewire._strings import Offsets
from shapewire._wire.file_lists import Shard
from shapewire.v1 import datasets_pb2
from shapewire_server.formats.spans import first_true
from shapewire_server.records.decoding import Decoding
from shapewire_server.records.examples.columns import ColumnReader
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.items.fetching import PendingWindow, WindowReader
from shapewire_server.records.items.orders import Epoch, ShuffleBlock, Turns
from shapewire_server.records.runs import Run
from shapewire_server.records.selection import RecordSelection
from shapewire_server.runtime.feed import Feed
from shapewire_server.runtime.scope import Scope

_SMALL_WINDOWS_AHEAD = 2  # For each busy worker.


def read_epoch(
    scope: Scope, excerpts: Excerpts, columns: ColumnReader, request: datasets_pb2.EpochRequest
) -> AsyncIterator[Run]:
    shard = Shard(request.shard_index, request.shard_count or 1)
    epoch = Epoch(
        excerpts, request.seed if request.HasField("seed") else None, request.epoch, shard
    )
    batch_size = min(request.batch_size, excerpts.count) or 1
    turns = Turns(request.turn_index, request.turn_count or 1, batch_size)
    for what, (number, total, *_) in [("shard", shard), ("turn", turns)]:
        if number >= total:
            raise InvalidArgumentError(f"there is no {what} {number} among {total}")
    if not request.start <= request.stop <= (length := turns.count_before(epoch.length)):
        raise InvalidArgumentError(
            f"the order has {length} records, and so no positions from {request.start} to "
            f"{request.stop}"
        )
    if turns.total == 1:
        windows = epoch.windows(request.start, request.stop)
    else:
        windows = epoch.windows_in_turns(turns, request.start, request.stop)
    decoding = Decoding(scope, columns, request.start, batch_size)
    reader = WindowReader(excerpts, scope.work, scope.allowance)

    def started_windows() -> Iterator[PendingWindow | Pause]:
        for window in windows:
            if isinstance(window, ShuffleBlock):
                is_spare = epoch.seed is not None and scope.budget.is_ample
                yield (yield from reader.start(window, scope.budget.total // 8 if is_spare else 0))
            else:
                yield window

    def ahead() -> int:
        return (
            _SMALL_WINDOWS_AHEAD * decoding.pace()
            if epoch.seed is None
            else min(1, decoding.pace())
        )

    async def arrived() -> AsyncIterator[list[RecordSelection]]:
        async for pending in Feed(scope.work, started_windows(), ahead):
            yield [await scope.work.run(pending.arrived) if pending.arrivals else pending.records]

    return decoding.runs(arrived(), lambda: False)


def find_chosen(scope: Scope, excerpts: Excerpts, numbers: Offsets) -> Task[RecordSelection]:
    if (at := first_true((numbers < 0) | (numbers >= excerpts.count))) is not None:
        raise OutOfRangeError(f"there is no record {numbers[at]} among {excerpts.count}")
    if excerpts.has_compressed:
        for excerpt in np.unique(np.searchsorted(excerpts.bounds, numbers, "right") - 1):
            if (message := excerpts.messages[excerpt]).is_compressed:
                raise FailedPreconditionError(
                    f"{quote(message.name, 200)} is compressed, so each record would cost reading "
                    "all before it; use batches, or make a plain copy with `shapewire convert`"
                )
    window = ShuffleBlock(*np.unique(numbers, return_inverse=True))
    pending = yield from WindowReader(excerpts, scope.work, scope.allowance).start(window)
    return (yield from pending.arrived())
