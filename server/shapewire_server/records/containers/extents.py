"""Reads chosen stretches of a file into one buffer, with few requests."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MIB
from shapewire._base.tasks import Task
from shapewire._strings import Offsets, offsets_of
from shapewire_server.formats.spans import Spans
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import PinnedFile

_REQUEST_BYTES = 4 * MIB


def room_for(starts: Offsets, ends: Offsets, allowance: Allowance) -> tuple[ByteArray, Offsets]:
    """Returns a buffer for the extents, and their bounds in it."""
    bounds = allowance.allocate(8 * (len(starts) + 1)).view(np.int64)
    bounds[0] = 0
    np.cumsum(ends - starts, out=bounds[1:])
    return allowance.allocate(int(bounds[-1])), bounds


def read_local(
    file: _loops.ClosedFile | None, starts: Offsets, ends: Offsets, into: ByteArray
) -> bool:
    """Reads a local file in one call. After a False, `read_extents` can say what is wrong."""
    try:
        return bool(file and _loops.read_extents(file, starts, ends, into))
    except OSError:
        return False


def read_extents(
    pinned: PinnedFile,
    starts: Offsets,
    ends: Offsets,
    largest_gap: int,
    into: ByteArray,
    bounds: Offsets,
    allowance: Allowance,
) -> Task[None]:
    """Reads rising extents. It may read `largest_gap` unwanted bytes to save a request."""
    file, gaps = pinned.open(), starts[1:] - ends[:-1]
    is_cut = gaps > largest_gap
    if not gaps[~is_cut].any():
        yield from file.read_ranges(
            (offset + at, target[at : at + _REQUEST_BYTES])
            for offset, target in neighbours(starts, ends, into, bounds)
            for at in range(0, len(target), _REQUEST_BYTES)
        )
        return
    # Requests cover the gaps too, so they go to scratch memory, about as much as is wanted.
    most = min(_REQUEST_BYTES, max(largest_gap, len(into)))
    is_cut |= np.diff(starts // most) > 0
    firsts = np.flatnonzero(np.concatenate([[True], is_cut, [True]]))
    sizes = ends[firsts[1:] - 1] - starts[firsts[:-1]]
    turns = offsets_of(sizes)[:-1] // max(most, len(into) // 2)
    for _, turn in itertools.groupby(range(len(sizes)), turns.__getitem__):
        requests = [(slice(*firsts[at : at + 2]), allowance.allocate(sizes[at])) for at in turn]
        yield from file.read_ranges((starts[own.start], scratch) for own, scratch in requests)
        while requests:
            own, scratch = requests.pop()
            wanted = Spans(scratch, starts[own] - starts[own.start], ends[own] - starts[own.start])
            wanted.copy_to(into, bounds[own])


def neighbours(
    starts: Offsets, ends: Offsets, into: ByteArray, bounds: Offsets
) -> Iterator[tuple[int, ByteArray]]:
    """Gives each stretch of extents with no gap: its offset, and where it goes."""
    firsts = np.flatnonzero(starts[1:] != ends[:-1]) + 1
    for first, stop in itertools.pairwise([0, *firsts.tolist(), len(starts)]):
        yield int(starts[first]), into[bounds[first] : bounds[stop]]
