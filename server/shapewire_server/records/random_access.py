"""Reads a data set by the numbers of its records or steps: part of an epoch, or chosen ones."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Iterator

import numpy as np

from shapewire._base.tasks import Pause, Task
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError, quote
from shapewire._strings import Offsets
from shapewire._wire.shards import Shard, Turns
from shapewire.v1 import datasets_pb2
from shapewire_server.formats.spans import first_true
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.decoding import Decoding
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.items.fetching import BlockFetcher, Portion
from shapewire_server.records.items.orders import Epoch, ShuffleBlock
from shapewire_server.records.runs import Run
from shapewire_server.records.selection import RecordSelection
from shapewire_server.records.steps.fetching import StepFetcher
from shapewire_server.records.steps.series import Steps
from shapewire_server.runtime.feed import Feed
from shapewire_server.runtime.pool import Job, each
from shapewire_server.runtime.scope import Scope

_SMALL_BLOCKS_AHEAD = 2  # For each busy worker.


def read_epoch(
    scope: Scope, items: Excerpts | Steps, columns: RunReader, request: datasets_pb2.EpochRequest
) -> Task[AsyncIterator[Run]]:
    seed = request.seed if request.HasField("seed") else None
    epoch = Epoch(items, seed, request.epoch, Shard.of(request.shard_index, request.shard_count))
    batch_size = min(request.batch_size, items.count) or 1
    turns = Turns(Shard.of(request.turn_index, request.turn_count, "turn"), batch_size)
    length = turns.count_before(epoch.shard.length_in(items.count))
    if not request.start <= request.stop <= length:
        raise InvalidArgumentError(
            f"the order has {length} records, and so no positions from {request.start} to "
            f"{request.stop}"
        )
    decoding = Decoding(
        scope,
        columns,
        request.start,
        batch_size,
        skip_damaged=request.skip_damaged,
        way_on="skip_damaged would pass over it",
    )

    def portions() -> Iterator[Portion | Pause]:
        fetcher = (
            StepFetcher(items, scope) if isinstance(items, Steps) else BlockFetcher(items, scope)
        )
        for block in epoch.blocks_in_turns(turns, request.start, request.stop):
            if isinstance(block, ShuffleBlock):
                is_spare = seed is not None and scope.budget.is_ample
                yield from fetcher.portions(block, scope.budget.total // 8 if is_spare else 0)
            else:
                yield block

    def ahead() -> int:
        are_small = seed is None or isinstance(items, Steps)
        return _SMALL_BLOCKS_AHEAD * decoding.pace() if are_small else min(1, decoding.pace())

    # Files are indexed on the way to the first portion, while the caller reports the progress.
    rest = portions()
    for first in rest:
        if isinstance(first, RecordSelection | Job):
            return decoding.runs(_arrived(scope, itertools.chain(iter([first]), rest), ahead))
        yield first
    return decoding.runs(each([]))


def read_chosen(
    scope: Scope, items: Excerpts | Steps, columns: RunReader, numbers: Offsets
) -> Task[AsyncIterator[Run]]:
    _check_chosen(items, numbers)
    if isinstance(items, Steps):
        portions = StepFetcher(items, scope).chosen(numbers)
    else:
        block = ShuffleBlock(*np.unique(numbers, return_inverse=True))
        portions = BlockFetcher(items, scope).portions(block)
    decoding = Decoding(scope, columns)
    while not isinstance(first := next(portions), RecordSelection | Job):
        yield first
    if isinstance(first, RecordSelection) and len(first) == len(numbers):
        return decoding.runs_at_once(each([[first]]), len(numbers))  # This saves a hand-over.
    arrived = _arrived(scope, itertools.chain([first], portions), lambda: 0)
    return decoding.runs_at_once(arrived, len(numbers))


async def _arrived(
    scope: Scope, portions: Iterator[Portion | Pause], ahead: Callable[[], int]
) -> AsyncIterator[list[RecordSelection]]:
    async for portion in Feed(scope.work, portions, ahead):
        yield [portion if isinstance(portion, RecordSelection) else await portion]


def _check_chosen(items: Excerpts | Steps, numbers: Offsets) -> None:
    if (at := first_true((numbers < 0) | (numbers >= items.count))) is not None:
        raise OutOfRangeError(f"there is no record {numbers[at]} among {items.count}")
    if isinstance(items, Excerpts) and items.has_compressed:
        for excerpt in np.unique(np.searchsorted(items.bounds, numbers, "right") - 1):
            if (message := items.messages[excerpt]).is_compressed:
                raise FailedPreconditionError(
                    f"{quote(message.name, 200)} is compressed, so each record would cost reading "
                    "all before it; use batches, or make a plain copy with `shapewire convert`"
                )
