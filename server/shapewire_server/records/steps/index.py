"""Builds a file's index of steps, and keeps it in the cache folder.

A cached index is each episode's own index (native/step_index.h), a table of where those lie, and a
footer. It is read from there a little at a time, so only the table takes memory. A missing, stale
or damaged one is made again.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray, allocate, view_bytes
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, located
from shapewire._strings import Offsets, offsets_of
from shapewire_server.formats.record_ranges import Damage, FilePosition, Origin, RecordRange
from shapewire_server.native import _loops
from shapewire_server.native._loops import RecordFault
from shapewire_server.native.libraries import CRC32C, RECORD_FINDER
from shapewire_server.records.containers.contract import Container
from shapewire_server.records.examples.lists import not_an_example
from shapewire_server.records.items.index_cache import (
    STAMP_BYTES,
    cache_key,
    is_stamp_of,
    stamp_of,
    write_whole,
)
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.pool import Work, finished
from shapewire_server.storage import PinnedFile, StoredFile
from shapewire_server.storage.local import LocalFile, open_regular

_MAGIC = b"SWSTEPS1"
_FOOTER = struct.Struct(f"<8s{STAMP_BYTES}sQ")  # The magic, the file's stamp and its episodes.
_CHECKSUM = struct.Struct("<Q")  # Of all before it.
_COLUMNS = 4  # Of the table: see EpisodeFile in native/step_lookup.h.
_INDEXER = _loops.StepIndexer(RECORD_FINDER, CRC32C)


class StepIndex(NamedTuple):
    content: _loops.ClosedFile | ByteArray  # In memory only if the cache cannot be written.
    table: Offsets

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + (
            len(self.content) if isinstance(self.content, np.ndarray) else 0
        )


class _Indexed(NamedTuple):
    """The indexes of some neighbouring episodes."""

    content: ByteArray
    sizes: Offsets  # For each, of its entries and of its cells.
    record_starts: Offsets


def build_steps(
    container: Container,
    file: PinnedFile,
    work: Work,
    allowance: Allowance,
    on_bytes: Callable[[int], None],
) -> Task[StepIndex]:
    """Reads the file once. Every worker takes a share of checking and indexing its records."""
    scanner = container.scanner(
        Origin(file.name), file.version.size, FilePosition(), allowance, False
    )
    jobs: list[Future[_Indexed]] = []
    for step in scanner.read(file):
        if not isinstance(step, list):
            yield step
            continue
        for found in step:
            if isinstance(found, Damage):
                raise found.error
            if found:
                jobs.append(work.spawn(_index(found, allowance, on_bytes)))
            yield from finished(jobs[-1 - work.workers] if len(jobs) > work.workers else None)
    yield from jobs
    parts = [job.result() for job in jobs]
    none = np.empty(0, np.int64)
    bounds = offsets_of(np.concatenate([none, *(part.sizes for part in parts)]))
    record_starts = np.concatenate([none, *(part.record_starts for part in parts)])
    content = allowance.allocate(int(bounds[-1]))
    np.concatenate([content[:0], *(part.content for part in parts)], out=content)
    return StepIndex(
        content, np.stack([bounds[:-1:2], bounds[1::2], bounds[2::2], record_starts], 1)
    )


def _index(
    records: RecordRange, allowance: Allowance, on_bytes: Callable[[int], None]
) -> Task[_Indexed]:
    yield None
    sizes, scratch = np.empty(2 * len(records), np.int64), allowance.for_batch()
    scratch.hold(0 if records.is_in_memory else records.longest)
    fault, at, content = _INDEXER.index(records.native(), sizes)
    scratch.release_all()
    if fault == RecordFault.NONE:
        on_bytes(records.extent(len(records)))
        return _Indexed(allowance.adopt(content.data), sizes, records.starts + records.base_offset)
    size = len(records.read(at, allowance))  # If the file has changed, that is the error.
    error: Error = DataLossError("the file could not be read")
    if fault == RecordFault.CHECKSUM:
        error = DataLossError(f"the checksum of its {size} bytes is wrong")
    elif fault == RecordFault.NOT_AS_PLANNED:
        error = not_an_example()
    raise located(error, records.place(at))


def save_steps(folder: Path, file: StoredFile, index: StepIndex) -> None:
    """Writes an index that is in memory to the folder, or does nothing if that cannot be done."""
    assert isinstance(index.content, np.ndarray)
    footer = _FOOTER.pack(_MAGIC, stamp_of(file), len(index.table))
    parts, crc = [index.content, index.table.ravel().view(np.uint8), view_bytes(footer)], 0
    for part in parts:
        crc = CRC32C.extend(crc, part)
    write_whole(steps_path(folder, file), [*(part.data for part in parts), _CHECKSUM.pack(crc)])


def load_steps(folder: Path, file: StoredFile, allowance: Allowance) -> Task[StepIndex | None]:
    path = os.path.realpath(steps_path(folder, file))
    try:
        return (yield from _checked(open_regular(path, path, None, path), file, allowance))
    except (OSError, DataLossError):
        return None


def steps_path(folder: Path, file: StoredFile) -> Path:
    return folder / f"{cache_key(file)}.steps"


def _checked(cached: LocalFile, file: StoredFile, allowance: Allowance) -> Task[StepIndex | None]:
    size, tail = cached.version.size, allocate(_FOOTER.size + _CHECKSUM.size)
    if size < len(tail):
        return None
    cached.read_into(size - len(tail), tail)
    magic, stamp, episodes = _FOOTER.unpack_from(tail.data)
    table_start = size - len(tail) - 8 * _COLUMNS * episodes
    if magic != _MAGIC or table_start < 0 or not is_stamp_of(stamp, file):
        return None
    crc = 0
    for block in cached.blocks(0, allowance, size - _CHECKSUM.size):
        if isinstance(block, np.ndarray):
            crc = CRC32C.extend(crc, block)
        yield None
    table = np.empty((episodes, _COLUMNS), np.int64)
    cached.read_into(table_start, table.ravel().view(np.uint8))
    bounds, record_starts = np.append(table[:, :-1], table_start), table[:, -1]
    is_sound = bounds[0] == 0 and (bounds[:-1] <= bounds[1:]).all()
    is_sound = is_sound and ((record_starts >= 0) & (record_starts <= file.version.size)).all()
    is_whole = (crc,) == _CHECKSUM.unpack_from(tail.data, _FOOTER.size)
    return StepIndex(cached.way_back(), table) if is_sound and is_whole else None
