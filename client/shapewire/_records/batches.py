"""Regroups runs of records into batches. A run is mostly whole batches, which need no copy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from shapewire._base.buffers import GrowingBuffer, bytes_of, shaped
from shapewire._errors import DataLossError
from shapewire._features import Column, Ragged
from shapewire._features.ragged import levels_of, ragged_of, rows_of, shapes_of
from shapewire._strings import Offsets, StringTensor, offsets_of, trusted_strings

# A batch_size may be far larger than the data, so room for all is made only from this near.
_MOST_GROWTH = 64


class Batcher:
    """Makes a batch of each of `sizes` in turn.

    Args:
        empty: Gives the columns of a batch whose records were all skipped.
    """

    def __init__(self, sizes: Iterable[int], empty: Callable[[], list[Column]] = list) -> None:
        self._sizes = iter(sizes)
        self._empty = empty
        self._unfinished: list[_GrowingColumn] = []
        self._count = self._lacking = 0  # Of the unfinished batch: so far, and to come.

    def add(self, columns: Sequence[Column], count: int) -> Iterator[list[Column]]:
        start = 0
        while start < count:
            stop = start + self._take_room(count - start)
            rows = [c if stop - start == count else rows_of(c, start, stop) for c in columns]
            if not (self._lacking or self._unfinished):
                yield rows
            else:
                self._count += stop - start
                self._unfinished = self._unfinished or list(map(_GrowingColumn, rows))
                for column, more in zip(self._unfinished, rows, strict=True):
                    column.add(more, 1 + self._lacking / self._count)
                if not self._lacking:
                    yield from self.remainder()
            start = stop

    def skip(self, count: int) -> Iterator[list[Column]]:
        """Leaves the places of `count` records empty."""
        while count:
            count -= self._take_room(count)
            if not self._lacking:
                yield from self.remainder() if self._unfinished else [self._empty()]

    def remainder(self) -> Iterator[list[Column]]:
        unfinished, self._unfinished, self._count = self._unfinished, [], 0
        if unfinished:
            yield [column.finished() for column in unfinished]

    def _take_room(self, most: int) -> int:
        """Takes up to `most` places in the unfinished batch, or else in the next."""
        self._lacking = self._lacking or next(self._sizes, 0)
        if not self._lacking:
            raise DataLossError("the reply has more records than were asked for")
        taken = min(most, self._lacking)
        self._lacking -= taken
        return taken


class _GrowingColumn:
    """Copies rows in as they arrive, so that a batch and all of its runs are never held at once."""

    def __init__(self, like: Column) -> None:
        values, levels = levels_of(like)
        self._dtype = None if isinstance(values, StringTensor) else values.dtype
        self._sizes = values.shape[1:]
        self._is_fixed = not levels and self._dtype is not None
        self._rows = 0
        self._data = GrowingBuffer()
        # Those of each level's lists, from the outside in, and then those of the strings.
        self._lengths: list[list[Offsets]] = [
            [] for _ in range(len(levels) + (self._dtype is None))
        ]
        self._shapes: list[Offsets] = []

    def add(self, rows: Column, growth: float) -> None:
        """Copies in more rows. The whole batch will have `growth` times the records so far."""
        values, levels = levels_of(rows)
        if len(levels) > 1 and isinstance(rows, Ragged):
            own = shapes_of(rows)
            self._shapes.append(np.full((rows.num_rows, len(levels)), -1) if own is None else own)
        if isinstance(values, StringTensor):
            data, levels = values.data, [*levels, values.offsets]
        else:
            data = bytes_of(values)
        for lengths, offsets in zip(self._lengths, levels, strict=True):
            lengths.append(np.diff(offsets))
        self._rows += len(values)
        expected = (self._data.size + len(data)) * growth * (1 if self._is_fixed else 1.25)
        self._data.extend(len(data), round(expected) if growth <= _MOST_GROWTH else 0)[:] = data

    def finished(self) -> Column:
        levels = [offsets_of(np.concatenate(lengths)) for lengths in self._lengths]
        shape, data = (self._rows, *self._sizes), self._data.contents
        column: Column
        if self._dtype is None:
            column = trusted_strings(data, levels.pop(), shape)
        else:
            column = shaped(data.view(self._dtype), shape)
        while levels:
            splits = levels.pop()
            shapes = np.concatenate(self._shapes) if self._shapes and not levels else None
            column = ragged_of(column, splits, shapes)
        return column
