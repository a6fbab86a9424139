"""Regroups runs of records into batches. A run is mostly whole batches, which need no copy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shapewire._errors import DataLossError
from shapewire._features import Column, Ragged
from shapewire._features.ragged import levels_of, ragged_of, rows_of, shapes_of
from shapewire._strings import Offsets, StringTensor, offsets_of, trusted_strings


class Batcher:
    """Makes a batch of each of `sizes` in turn."""

    def __init__(self, sizes: Iterable[int]) -> None:
        self._sizes = iter(sizes)
        self._parts: list[list[Column]] = []
        self._lacking = 0  # How many more records the unfinished batch takes.

    def add(self, columns: Sequence[Column], count: int) -> Iterator[list[Column]]:
        start = 0
        while start < count:
            self._lacking = self._lacking or next(self._sizes, 0)
            if not self._lacking:
                raise DataLossError("the reply has more records than were asked for")
            stop = min(count, start + self._lacking)
            is_all = stop - start == count
            self._parts.append([c if is_all else rows_of(c, start, stop) for c in columns])
            self._lacking, start = self._lacking - (stop - start), stop
            if not self._lacking:
                yield from self.remainder()

    def remainder(self) -> Iterator[list[Column]]:
        parts, self._parts = self._parts, []
        if len(parts) == 1:
            yield parts[0]
        elif parts:
            yield [_joined(pieces) for pieces in zip(*parts, strict=True)]


def _joined(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    if isinstance(first, Ragged):
        values, splits = zip(*pieces, strict=True)
        return ragged_of(_joined(values), _joined_offsets(splits), _joined_shapes(pieces))
    if isinstance(first, StringTensor):
        data = np.concatenate([piece.data for piece in pieces])
        offsets = _joined_offsets([piece.offsets for piece in pieces])
        return trusted_strings(data, offsets, (sum(map(len, pieces)), *first.shape[1:]))
    return np.concatenate(pieces)


def _joined_offsets(pieces: Sequence[Offsets]) -> Offsets:
    return offsets_of(np.concatenate([np.diff(piece) for piece in pieces]))


def _joined_shapes(pieces: Sequence[Ragged]) -> Offsets | None:
    if all(shapes_of(piece) is None for piece in pieces):
        return None
    levels = len(levels_of(pieces[0])[1])
    return np.concatenate(
        [
            np.full((piece.num_rows, levels), -1) if (own := shapes_of(piece)) is None else own
            for piece in pieces
        ]
    )
