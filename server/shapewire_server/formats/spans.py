"""Many byte strings inside one buffer, and errors that belong to one of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._errors import DataLossError, Error, InvalidArgumentError
from shapewire._strings import Offsets, StringTensor, offsets_of, trusted_strings
from shapewire_server.native import _loops


class ItemError(Exception):
    """One item of a batch is bad. The caller knows what the user calls that item.

    Attributes:
        is_skippable: Whether the fault is the item's own, as damage is, and not the request's.
    """

    def __init__(
        self, index: int | np.integer[Any], error: Error, *, is_skippable: bool = False
    ) -> None:
        super().__init__(index, error)
        self.index = int(index)
        self.error = error
        self.is_skippable = is_skippable or isinstance(error, DataLossError)


def bad_item(index: int, message: str) -> ItemError:
    return ItemError(index, InvalidArgumentError(message))


@dataclass(frozen=True)
class Spans:
    """Item `i` is `data[starts[i]:ends[i]]`. Items may leave gaps, or repeat."""

    data: ByteArray
    starts: Offsets
    ends: Offsets

    @classmethod
    def of(cls, data: ByteArray, offsets: Offsets) -> Spans:
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def single(cls, data: Bytes) -> Spans:
        return cls.of(view_bytes(data), np.array([0, len(data)], np.int64))

    @property
    def lengths(self) -> Offsets:
        return self.ends - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | np.ndarray[Any, Any]) -> Spans:
        starts, ends = self.starts[chosen], self.ends[chosen]
        return Spans(self.data, np.ascontiguousarray(starts), np.ascontiguousarray(ends))

    def item(self, index: int) -> memoryview:
        return self.data[self.starts[index] : self.ends[index]].data

    def gather(self) -> StringTensor:
        """The items back to back: a view if they already are, or else a copy."""
        offsets = offsets_of(self.lengths)
        if len(self) and np.array_equal(self.starts[1:], self.ends[:-1]):
            data = self.data[self.starts[0] : self.ends[-1]]
        else:
            data = allocate(int(offsets[-1]))
            self.copy_to(data, offsets)
        return trusted_strings(data, offsets, (len(self),))

    def copy_to(self, out: ByteArray, targets: Offsets) -> None:
        _loops.copy_spans(self.data, self.starts, self.ends, out, targets)


def first_true(flags: np.ndarray[Any, Any]) -> int | None:
    return int(flags.argmax()) if flags.any() else None
