"""TensorFlow's string list: every length as a varint, then every string."""

from __future__ import annotations

import numpy as np

from shapewire._base.buffers import Bytes, allocate
from shapewire._base.limits import MAX_LENGTH_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._strings import Offsets
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance

STRING_LIST = "the string list"
_LENGTHS_PER_STEP = 1 << 18


def encode_lengths(offsets: Offsets) -> Task[list[Bytes]]:
    pieces: list[Bytes] = []
    for first in range(0, len(offsets) - 1, _LENGTHS_PER_STEP):
        some = offsets[first : first + _LENGTHS_PER_STEP + 1]
        out = allocate(MAX_LENGTH_BYTES * len(some))
        count, size = _loops.encode_lengths(some, out)
        if count < len(some) - 1:
            raise InvalidArgumentError(
                f"string {first + count} has {some[count + 1] - some[count]} bytes, "
                "but a string list holds at most 2^32 - 1 in each"
            )
        pieces.append(out[:size].tobytes())
        yield None
    return pieces


def decode_whole(encoded: Bytes, count: int, allowance: Allowance) -> tuple[Offsets, bytes]:
    """Returns the offsets and the strings of a list that is all in memory."""
    lengths = LengthsDecoder(count, len(encoded), allowance)
    strings = lengths.feed(encoded)
    lengths.check_rest(len(encoded) - lengths.bytes_read)
    allowance.produce(len(strings), STRING_LIST)
    return lengths.offsets, bytes(strings)


class LengthsDecoder:
    """Reads the lengths at the front of a list, from blocks cut anywhere."""

    def __init__(self, count: int, source_bytes: int | None, allowance: Allowance) -> None:
        if source_bytes is not None and count > source_bytes:
            raise InvalidArgumentError(
                f"the lengths of {count} strings need at least {count} bytes, "
                f"but the string list has only {source_bytes}"
            )
        allowance.check(8 * count, f"the index of {count} strings")
        allowance.hold(8 * count)
        self.offsets = allocate(8 * (count + 1)).view(np.int64)
        self.offsets[0] = 0
        self.bytes_read = 0
        self._count = count
        self._done = 0
        self._cut_length = b""

    @property
    def is_done(self) -> bool:
        return self._done == self._count

    def feed(self, block: Bytes) -> Bytes:
        """Reads lengths from a block, and returns whatever follows the last length."""
        data = memoryview(self._cut_length + block if self._cut_length else block)
        count, size, is_too_large = _loops.decode_lengths(data, self.offsets[self._done :])
        self._done += count
        self.bytes_read += size
        if is_too_large:
            raise InvalidArgumentError(
                f"the length of string {self._done}, at byte {self.bytes_read}, passes 32 bits"
            )
        self._cut_length = b"" if self.is_done else bytes(data[size:])
        return data[size:] if self.is_done else b""

    def finish(self) -> int:
        """Returns the sum of the lengths."""
        if not self.is_done:
            place = "inside" if self._cut_length else "before"
            raise InvalidArgumentError(
                f"wanted {self._count} lengths, but the string list ends {place} that of string "
                f"{self._done}, after {self.bytes_read + len(self._cut_length)} bytes"
            )
        return int(self.offsets[-1])

    def check_rest(self, size: int) -> None:
        if size != self.finish():
            raise InvalidArgumentError(
                f"the lengths of {self._count} strings add up to {self.finish()} bytes, "
                f"but {size} follow them; is the count right?"
            )
