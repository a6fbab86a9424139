"""A data set's batches, and any tensors, for PyTorch. Importing this imports torch."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import torch
import torch.distributed
import torch.utils.data

import shapewire as sw
from shapewire._wire.shards import batch_count
from shapewire.torch._accelerate import is_divided_by_accelerate
from shapewire.torch._epochs import EpochCounter
from shapewire.torch._tensors import to_torch

__all__ = ["Batches", "to_torch"]

_ONLY_STATEFUL = "workers have positions of their own; save and load them with StatefulDataLoader"


class Batches(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """For `DataLoader(batches, batch_size=None)`. Each pass over it is the next epoch.

    It divides the work by itself. The ranks together get each record once, and all get the same
    number of batches. With no seed, a rank's records come in file order, whatever the workers.

    Arrays become tensors, and strings lists of `bytes`. A ragged column becomes a Ragged of two
    tensors, or if its lists are nested, a list with an item for each record.

    Args:
        seed: Shuffles, anew each epoch. All ranks must have the same one.
        shard: `(index, count)`. By default, this process's rank in `torch.distributed`.
        drop_remainder: Gives only full batches, and leaves out the records that are left over.
        skip_damaged: As in `Dataset.batches`. With workers, they are the ones who call `on_skip`.
    """

    def __init__(
        self,
        data: sw.Dataset,
        batch_size: int,
        seed: int | None = None,
        shard: tuple[int, int] | None = None,
        drop_remainder: bool = False,
        *,
        skip_damaged: bool = False,
        on_skip: sw.OnSkip = None,
    ) -> None:
        self._skipping: dict[str, Any] = {"skip_damaged": skip_damaged, "on_skip": on_skip}
        # A mistake in the arguments shows here, and not in a worker.
        data.batches(batch_size, seed, shard=shard, drop_remainder=True, **self._skipping)
        self._data = data
        self._batch_size = batch_size
        self._seed = seed
        self._shard = shard and (shard[0], shard[1])
        self._shard_when_pickled = 0, 1
        self._drop_remainder = drop_remainder
        self._epochs = EpochCounter()
        self._loaded_in = 0  # The id of the process that loaded the state.
        self._loaded: Mapping[str, Any] | None = None
        self._current: _Pass | None = None

    def set_epoch(self, epoch: int) -> None:
        """Names the epoch that the next pass gives. Later passes count on from it."""
        self._epochs.name_next(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The position. Only torchdata's StatefulDataLoader can collect that of workers."""
        if not torch.utils.data.get_worker_info() and self._epochs.is_read_by_workers():
            raise sw.FailedPreconditionError(_ONLY_STATEFUL)
        if self._current:
            return self._current.state
        if self._loaded is not None:
            return dict(self._loaded)
        epoch = self._epochs.next_epoch()
        return self._reader()(range(epoch, epoch + 1), None).state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there.

        If that epoch is over and `set_epoch` has named a later one, the pass gives the later one.
        """
        self._loaded, self._loaded_in, self._current = copy.deepcopy(state), os.getpid(), None

    def __len__(self) -> int:
        shards = self._own_shard()[1]
        return batch_count(len(self._data), shards, self._batch_size, self._drop_remainder)

    def __iter__(self) -> Iterator[Any]:
        read = self._reader()
        if self._loaded is None:
            epoch = self._epochs.start_pass()
            self._current = _Pass(read, read(range(epoch, epoch + 1), None).state())
        else:
            self._current, self._loaded = self._resumed(read, self._loaded), None
        return self._current

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shard_when_pickled": self._own_shard(), "_current": None}

    def _resumed(self, read: _Reader, state: Mapping[str, Any]) -> _Pass:
        if self._loaded_in != os.getpid():
            raise sw.FailedPreconditionError(_ONLY_STATEFUL)
        state = read(range(sys.maxsize), state).state()  # This checks it.
        saved = state["epoch"]
        named = self._epochs.resume_pass(saved)
        if named is None:
            return _Pass(read, state)
        if torch.utils.data.get_worker_info():
            # A worker's state may be older than its loader's, which then replays the difference.
            return _Pass(read, state, then=lambda: named)
        if next(read(range(saved, saved + 1), state), None) is not None:
            raise sw.InvalidArgumentError(
                f"the state is in the middle of epoch {saved}, but set_epoch named {named}"
            )
        return _Pass(read, state, then=self._epochs.start_pass)

    def _reader(self) -> _Reader:
        worker, shard = torch.utils.data.get_worker_info(), self._own_shard()
        data, size, seed = self._data, self._batch_size, self._seed
        drop_remainder = self._drop_remainder
        part = (worker.id, worker.num_workers) if worker else None
        # A loader takes a batch from each worker in turn. Shuffled stretches cost less to read.
        options = self._skipping | {"part": part, "interleave": seed is None}
        return lambda epochs, state: data.batches(
            size, seed, epochs, shard, drop_remainder, state, **options
        )

    def _own_shard(self) -> tuple[int, int]:
        if is_divided_by_accelerate(
            self._data, self._batch_size, self._shard, self._drop_remainder
        ):
            return 0, 1
        if self._shard is not None:
            return self._shard
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._shard_when_pickled  # A spawned worker is in no process group.


_Reader = Callable[[range, Mapping[str, Any] | None], sw.Batches]


class _Pass:
    """The rest of the epoch of `state`, and after it the epoch that `then` gives, as tensors.

    Attributes:
        state: Just after the last batch that the caller got.
    """

    def __init__(
        self, read: _Reader, state: dict[str, Any], then: Callable[[], int] | None = None
    ) -> None:
        self.state = state
        self._read = read
        self._then = then
        self._batches: sw.Batches | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        # After an error or Ctrl-C there is no open read, and so the same batch is tried again.
        batches, self._batches = self._batches, None
        if batches is None:
            epoch = self.state["epoch"]
            batches = self._read(range(epoch, epoch + 1), self.state)
        if (batch := next(batches, None)) is None:
            if self._then is None:
                raise StopIteration
            epoch = self._then()
            self.state, self._then = self._read(range(epoch, epoch + 1), None).state(), None
            return self.__next__()
        tensors = to_torch(batch)
        self.state, self._batches = batches.state(), batches
        return tensors
