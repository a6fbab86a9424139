"""LevelDB's sorted table, which is what a checkpoint's index is, and all of a V1 checkpoint.

Blocks of entries come first, then a block that lists them, and then a footer that finds the list.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from shapewire._base.limits import MAX_CHECKPOINT_INDEX_BYTES, MAX_TENSOR_NAME_BYTES, MIB
from shapewire._base.protobuf import read_varint
from shapewire._errors import InvalidArgumentError, ResourceExhaustedError
from shapewire_server.formats import snappy
from shapewire_server.formats.dumps.checksums import masked
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.native.libraries import CRC32C
from shapewire_server.runtime.allowance import Allowance

_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_TRAILER_BYTES = 5  # A block's compression, and its checksum.
_PLAIN, _SNAPPY = 0, 1
_LONGEST_KEY = 4 * MAX_TENSOR_NAME_BYTES  # A slice's has the name, escaped, and its extents.
_LARGEST_SNAPPY_BLOCK = 8 * MIB  # TensorFlow's have 256 KiB.


class BlockRange(NamedTuple):
    """Where a block is stored, with its trailer."""

    last_key: bytes  # No key in the block is later, and every key in the next block is.
    offset: int
    size: int


def is_table(file: IndexReader) -> bool:
    """Whether the file is a table, and not another file that merely has one at its end."""
    with suppress(InvalidArgumentError):
        _, (offset, size) = _read_footer(_footer_of(file))
        return offset + size + _TRAILER_BYTES + _FOOTER_BYTES == file.size
    return False


def read_table(data: memoryview, allowance: Allowance) -> Iterator[tuple[bytes, memoryview]]:
    """Yields each key and value, in order. Any damage is an InvalidArgumentError."""
    blocks = _Blocks(data, allowance)
    unused, listing = _read_footer(data[-_FOOTER_BYTES:])
    blocks.read(*unused)
    for _, handle in _entries(blocks.read(*listing)):
        yield from _entries(blocks.read(*_read_handle(handle)))


def list_blocks(file: IndexReader, allowance: Allowance) -> Iterator[BlockRange]:
    """Yields a table's blocks in order, and reads none. Any damage is an InvalidArgumentError."""
    _, (offset, size) = _read_footer(_footer_of(file))
    file.require(offset, size + _TRAILER_BYTES, "the list of blocks")
    check_index_size(size)
    stored = file.read(offset, size + _TRAILER_BYTES, "the list of blocks")
    for last_key, handle in _entries(open_block(stored, offset, allowance)):
        offset, size = _read_handle(handle)
        file.require(offset, size + _TRAILER_BYTES, "a block")
        yield BlockRange(last_key, offset, size + _TRAILER_BYTES)


def open_block(stored: memoryview, offset: int, allowance: Allowance) -> memoryview:
    """Checks a block against its trailer, and decompresses it. `offset` is only for errors."""
    size = len(stored) - _TRAILER_BYTES
    if size < 0 or masked(CRC32C.extend(0, stored[:-4])) != int.from_bytes(stored[-4:], "little"):
        raise InvalidArgumentError(f"{size} bytes from {offset}: the checksum is wrong")
    block, compression = stored[:size], stored[size]
    if compression == _PLAIN:
        return block
    if compression != _SNAPPY:
        raise InvalidArgumentError(f"the block at {offset} has compression {compression}")
    if (size := snappy.stated_size(block)) > _LARGEST_SNAPPY_BLOCK:
        raise ResourceExhaustedError(
            f"a compressed block holds {size} bytes; the limit is {_LARGEST_SNAPPY_BLOCK}"
        )
    allowance.hold(size)
    return snappy.decompress(block)


def find_value(block: memoryview, key: bytes) -> memoryview | None:
    """Looks a key up in an open block, from the last restart that is not past it."""

    def key_at(restart: int) -> bytes:
        return next((found for found, _ in _entries(block, restart)), b"")

    restarts = block[_end_of_entries(block) : -4].cast("I")
    before = bisect.bisect_right(restarts, key, key=key_at)
    for found, value in _entries(block, restarts[before - 1] if before else 0):
        if found >= key:
            return value if found == key else None
    return None


def _read_handle(handle: memoryview) -> tuple[int, int]:
    offset, position = read_varint(handle)
    return offset, read_varint(handle, position)[0]


def _footer_of(file: IndexReader) -> memoryview:
    return file.read_up_to(max(0, file.size - _FOOTER_BYTES), _FOOTER_BYTES)


def _read_footer(footer: memoryview) -> tuple[tuple[int, int], tuple[int, int]]:
    """The offset and size of two blocks: one that TensorFlow leaves empty, and the list."""
    if len(footer) != _FOOTER_BYTES or footer[-len(_MAGIC) :] != _MAGIC:
        raise InvalidArgumentError("it does not end as an index does; is it cut short?")
    numbers, position = [], 0
    for _ in range(4):
        number, position = read_varint(footer, position)
        numbers.append(number)
    return (numbers[0], numbers[1]), (numbers[2], numbers[3])


class _Blocks:
    def __init__(self, data: memoryview, allowance: Allowance) -> None:
        self._data, self._allowance = data, allowance
        self._bytes_read = 0

    def read(self, offset: int, size: int) -> memoryview:
        stored = self._data[offset : offset + size + _TRAILER_BYTES]
        if len(stored) != size + _TRAILER_BYTES:
            raise InvalidArgumentError(f"a block of {size} bytes from {offset} passes the end")
        block = open_block(stored, offset, self._allowance)
        self._bytes_read += len(block) + _TRAILER_BYTES
        check_index_size(self._bytes_read)
        return block


def check_index_size(size: int) -> None:
    if size > MAX_CHECKPOINT_INDEX_BYTES:
        raise ResourceExhaustedError(
            f"the index has at least {size} bytes; the limit is {MAX_CHECKPOINT_INDEX_BYTES}"
        )


def _end_of_entries(block: memoryview) -> int:
    """Finds the restarts that end a block: the offsets of the entries that share no key bytes."""
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    if end < 0:
        raise InvalidArgumentError(f"a block of {len(block)} bytes cannot have {restarts} restarts")
    return end


def _entries(block: memoryview, position: int = 0) -> Iterator[tuple[bytes, memoryview]]:
    """Yields a block's keys and values. A key shares a prefix with the key before it."""
    key, end = b"", _end_of_entries(block)
    while position < end:
        shared, position = read_varint(block, position)
        fresh, position = read_varint(block, position)
        value_size, key_start = read_varint(block, position)
        value_start = key_start + fresh
        position = value_start + value_size
        if shared > len(key) or position > end or shared + fresh > _LONGEST_KEY:
            raise InvalidArgumentError("an entry does not fit its block, or its key is too long")
        key = key[:shared] + block[key_start:value_start]
        yield key, block[value_start:position]
