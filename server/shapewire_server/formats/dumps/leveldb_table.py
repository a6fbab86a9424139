"""LevelDB's sorted table, which is what a checkpoint's index is.

Blocks of entries come first, then a block that lists them, and then a footer that finds the list.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from shapewire._base.limits import MAX_CHECKPOINT_INDEX_BYTES, MAX_TENSOR_NAME_BYTES, MIB
from shapewire._base.protobuf import read_varint
from shapewire._errors import InvalidArgumentError, ResourceExhaustedError
from shapewire_server.formats import snappy
from shapewire_server.formats.dumps.checksums import masked
from shapewire_server.native.libraries import CRC32C
from shapewire_server.runtime.allowance import Allowance

FOOTER_BYTES = 48

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_TRAILER_BYTES = 5  # A block's compression, and its checksum.
_PLAIN, _SNAPPY = 0, 1
_LONGEST_KEY = 4 * MAX_TENSOR_NAME_BYTES  # A slice's has the name, escaped, and its extents.
_LARGEST_SNAPPY_BLOCK = 8 * MIB  # TensorFlow's have 256 KiB.


def ends_table(footer: memoryview, file_size: int) -> bool:
    """Whether the file is a table, and not another file that merely has one at its end."""
    with suppress(InvalidArgumentError):
        _, (offset, size) = _read_footer(footer)
        return offset + size + _TRAILER_BYTES + FOOTER_BYTES == file_size
    return False


def read_table(data: memoryview, allowance: Allowance) -> Iterator[tuple[bytes, memoryview]]:
    """Yields each key and value, in order. Any damage is an InvalidArgumentError."""
    blocks = _Blocks(data, allowance)
    unused, listing = _read_footer(data[-FOOTER_BYTES:])
    blocks.read(*unused)
    for _, handle in _entries(blocks.read(*listing)):
        offset, position = read_varint(handle)
        size, _ = read_varint(handle, position)
        yield from _entries(blocks.read(offset, size))


def _read_footer(footer: memoryview) -> tuple[tuple[int, int], tuple[int, int]]:
    """The offset and size of two blocks: one that TensorFlow leaves empty, and the list."""
    if len(footer) != FOOTER_BYTES or footer[-len(_MAGIC) :] != _MAGIC:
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
        if masked(CRC32C.extend(0, stored[:-4])) != int.from_bytes(stored[-4:], "little"):
            raise InvalidArgumentError(f"{size} bytes from {offset}: the checksum is wrong")
        block, compression = stored[:size], stored[size]
        if compression not in (_PLAIN, _SNAPPY):
            raise InvalidArgumentError(f"the block at {offset} has compression {compression}")
        if compression == _SNAPPY:
            size = snappy.stated_size(block)
            if size > _LARGEST_SNAPPY_BLOCK:
                raise ResourceExhaustedError(
                    f"a compressed block holds {size} bytes; the limit is {_LARGEST_SNAPPY_BLOCK}"
                )
        self._bytes_read += size + _TRAILER_BYTES
        check_index_size(self._bytes_read)
        if compression == _PLAIN:
            return block
        self._allowance.hold(size)
        return snappy.decompress(block)


def check_index_size(size: int) -> None:
    if size > MAX_CHECKPOINT_INDEX_BYTES:
        raise ResourceExhaustedError(
            f"the index has at least {size} bytes; the limit is {MAX_CHECKPOINT_INDEX_BYTES}"
        )


def _entries(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yields a block's keys and values. A key shares a prefix with the key before it.

    The offsets to search from, at the block's end, are not needed.
    """
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    if end < 0:
        raise InvalidArgumentError(f"a block of {len(block)} bytes cannot have {restarts} restarts")
    key, position = b"", 0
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
