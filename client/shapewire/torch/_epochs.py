"""Counts the passes over a data set, for a DataLoader's process and its workers together.

A loader with workers tells the data set nothing when a pass starts: each worker just iterates its
own copy. So the count is kept in an unnamed temporary file, which all the copies share.
"""

from __future__ import annotations

import fcntl
import multiprocessing
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch.utils.data

_MOST_OPEN_PASSES = 16


@dataclass
class _Count:
    """The passes of one rank."""

    next_epoch: int = 0
    is_named: bool = False  # Whether `set_epoch` chose `next_epoch`.
    has_workers: bool = False  # Whether the last pass had any.
    # The passes that some workers have yet to join: the epoch, and how many are to come.
    open_passes: dict[tuple[int, int, int], tuple[int, int]] = field(default_factory=dict)


class EpochCounter:
    """Processes that inherit it share it, each rank with a count of its own. A copy is separate."""

    def __init__(self, next_epoch: int = 0, is_named: bool = False) -> None:
        with tempfile.TemporaryFile() as file:
            self._adopt(os.dup(file.fileno()), os.getpid())
        self._store({self._maker: _Count(next_epoch, is_named)})

    def next_epoch(self) -> int:
        with self._count() as count:
            return count.next_epoch

    def is_read_by_workers(self) -> bool:
        with self._count() as count:
            return count.has_workers

    def name_next(self, epoch: int) -> None:
        with self._count() as count:
            count.next_epoch, count.is_named = epoch, True

    def start_pass(self) -> int:
        """Returns the epoch of a new pass. Every worker of one pass gets the same."""
        worker = torch.utils.data.get_worker_info()
        # A loader draws one seed for each pass, and adds each worker's id to it.
        seed, workers = (worker.seed - worker.id, worker.num_workers) if worker else (0, 1)
        self._passes += worker is not None  # Persistent workers keep their seed, so count too.
        key = seed, workers, self._passes
        with self._count() as count:
            count.has_workers = worker is not None
            if key in count.open_passes:
                epoch, to_come = count.open_passes.pop(key)
            else:
                epoch, to_come = count.next_epoch, workers
                count.next_epoch, count.is_named = epoch + 1, False
            if to_come > 1:
                count.open_passes[key] = epoch, to_come - 1
            if len(count.open_passes) > _MOST_OPEN_PASSES:
                del count.open_passes[next(iter(count.open_passes))]
            return epoch

    def resume_pass(self, saved_epoch: int) -> int | None:
        """Counts on from a saved pass. Returns the later epoch that was named, if any was.

        That epoch stays the next, since StatefulDataLoader drops a resumed pass that had ended.
        """
        with self._count() as count:
            count.has_workers = torch.utils.data.get_worker_info() is not None
            if count.is_named and count.next_epoch > saved_epoch:
                return count.next_epoch
            count.next_epoch, count.is_named = saved_epoch + 1, False
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        with self._count() as count:
            return EpochCounter, (count.next_epoch, count.is_named)

    def _reduce_for_child(self) -> tuple[Any, ...]:
        return EpochCounter._inherit, (DupFd(self._descriptor), self._maker)

    @classmethod
    def _inherit(cls, descriptor: Any, maker: int) -> EpochCounter:
        counter = cls.__new__(cls)
        counter._adopt(descriptor.detach(), maker)
        return counter

    def _adopt(self, descriptor: int, maker: int) -> None:
        self._descriptor, self._maker, self._passes = descriptor, maker, 0
        weakref.finalize(self, os.close, descriptor)

    @contextmanager
    def _count(self) -> Iterator[_Count]:
        """This rank's count, under a lock that ends with its holder. Changes to it are kept."""
        parent = torch.utils.data.get_worker_info() and multiprocessing.parent_process()
        rank = parent.pid if parent else os.getpid()
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            size = os.fstat(self._descriptor).st_size
            counts = pickle.loads(os.pread(self._descriptor, size, 0))
            first = counts[self._maker]
            yield counts.setdefault(rank, _Count(first.next_epoch, first.is_named))
            self._store(counts)
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def _store(self, counts: dict[int, _Count]) -> None:
        os.pwrite(self._descriptor, pickle.dumps(counts), 0)


ForkingPickler.register(EpochCounter, EpochCounter._reduce_for_child)
