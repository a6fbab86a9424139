"""The tensors in a checkpoint's shards: strings, narrow types, and variables saved in slices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from shapewire._base.buffers import ByteArray, allocate, shaped
from shapewire._base.limits import MAX_SLICES_OF_TENSOR
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, ResourceExhaustedError
from shapewire._literal import Literal, literal_over, memory_of
from shapewire._shape import Shape, bounds_of, brief, element_of, host_bytes, spell
from shapewire._shape.element_types import clear_unused_bits
from shapewire._strings import StringTensor, string_dimensions, trusted_strings
from shapewire._wire.tensors import Tensor
from shapewire.v1.dumps_pb2 import Piece
from shapewire.v1.stream_pb2 import TensorInfo
from shapewire_server.formats.dumps.checksums import crc_of, masked
from shapewire_server.formats.dumps.entries import require_size
from shapewire_server.formats.dumps.indexed import StoredTensor, array_shape, only_piece
from shapewire_server.formats.spans import Spans
from shapewire_server.formats.string_list import LengthsDecoder

_CRC_BYTES = 4

# Reads the piece at this position, which holds a tensor of these sizes.
ReadPiece: TypeAlias = Callable[[StoredTensor, int, tuple[int, ...]], Task[Tensor]]


def decode(stored: StoredTensor) -> Task[Tensor]:
    if any(piece.slice_sizes for piece in stored.pieces):
        return (yield from join_slices(stored, _read_piece))
    only_piece(stored.pieces)
    return (yield from _read_piece(stored, 0, whole_sizes(stored.info)))


def join_slices(stored: StoredTensor, read_piece: ReadPiece) -> Task[Tensor]:
    sizes = whole_sizes(stored.info)
    yield from _check_slices(stored, sizes)
    if len(stored.pieces) == 1:
        return (yield from read_piece(stored, 0, sizes))
    join = _join_strings if stored.info.HasField("strings") else _join_numbers
    return (yield from join(stored, sizes, read_piece))


def whole_sizes(info: TensorInfo) -> tuple[int, ...]:
    if info.HasField("strings"):
        return string_dimensions(info.strings.dimensions)
    return bounds_of(array_shape(info))


def _read_piece(stored: StoredTensor, index: int, sizes: tuple[int, ...]) -> Task[Tensor]:
    if stored.info.HasField("strings"):
        return (yield from _read_strings(stored, index, sizes))
    shape = Shape(array_shape(stored.info).element_type, sizes)
    return literal_over(shape, (yield from _read_numbers(stored, index, shape)))


def _read_numbers(stored: StoredTensor, index: int, shape: Shape) -> Task[ByteArray]:
    piece, element = stored.pieces[index], element_of(shape)
    require_size(brief(shape), host_bytes(shape), piece.size)
    data = yield from stored.read(index)
    stored.files.check_crc(piece, (yield from crc_of(data)))
    if element.bits < 8:
        stored.allowance.hold(len(data))
    return clear_unused_bits(data, element)


def _read_strings(stored: StoredTensor, index: int, sizes: tuple[int, ...]) -> Task[StringTensor]:
    """Reads varint lengths, their checksum, and the bytes. Checksums take the lengths as u32."""
    piece, count = stored.pieces[index], math.prod(sizes)
    stored.allowance.produce(max(0, piece.size - count - _CRC_BYTES), spell("string", sizes))
    data = yield from stored.read(index)
    try:
        lengths = LengthsDecoder(count, len(data), stored.allowance)
        lengths.feed(data.data)
        total = lengths.finish()
    except InvalidArgumentError as error:
        raise stored.files.damage(piece, error.message) from None
    rest = data[lengths.bytes_read :]
    stored.allowance.hold(12 * count)
    crc = yield from crc_of(np.diff(lengths.offsets).astype(np.uint32).view(np.uint8))
    if len(rest) != _CRC_BYTES + total or masked(crc) != rest[:_CRC_BYTES].view(np.uint32)[0]:
        raise stored.files.damage(piece, "the checksum of the strings' lengths is wrong")
    stored.files.check_crc(piece, (yield from crc_of(rest, crc)))
    return trusted_strings(rest[_CRC_BYTES:], lengths.offsets, sizes)


def _join_numbers(stored: StoredTensor, sizes: tuple[int, ...], read: ReadPiece) -> Task[Tensor]:
    shape = Shape(array_shape(stored.info).element_type, sizes)
    stored.allowance.reserve(host_bytes(shape), brief(shape))
    memory, element = allocate(host_bytes(shape)), f"V{element_of(shape).size}"
    whole = shaped(memory.view(element), sizes)
    for index, piece in enumerate(stored.pieces):
        part = yield from read(stored, index, tuple(piece.slice_sizes))
        assert isinstance(part, Literal)
        whole[_box(piece)] = memory_of(part).view(element).reshape(tuple(piece.slice_sizes))
        del part  # Before the next is read.
    return literal_over(shape, memory)


def _join_strings(stored: StoredTensor, sizes: tuple[int, ...], read: ReadPiece) -> Task[Tensor]:
    stored.allowance.hold(4 * 8 * math.prod(sizes))
    starts, ends = (shaped(np.empty(math.prod(sizes), np.int64), sizes) for _ in range(2))
    parts, position = [], 0
    for index, piece in enumerate(stored.pieces):
        part = yield from read(stored, index, tuple(piece.slice_sizes))
        assert isinstance(part, StringTensor)
        starts[_box(piece)] = position + part.offsets[:-1].reshape(part.shape)
        ends[_box(piece)] = position + part.offsets[1:].reshape(part.shape)
        parts.append(part.data)
        position += len(part.data)
    stored.allowance.hold(2 * position)
    strings = Spans(np.concatenate(parts), starts.ravel(), ends.ravel()).gather()
    return trusted_strings(strings.data, strings.offsets, sizes)


def _box(piece: Piece) -> tuple[slice, ...]:
    extents = zip(piece.slice_starts, piece.slice_sizes, strict=True)
    return tuple(slice(start, start + size) for start, size in extents)


def _check_slices(stored: StoredTensor, sizes: tuple[int, ...]) -> Task[None]:
    """Checks that the slices all exist and cover each element once, before any allocation."""
    pieces = stored.pieces
    if len(pieces) > MAX_SLICES_OF_TENSOR:
        raise ResourceExhaustedError(f"it has more than {MAX_SLICES_OF_TENSOR} slices")
    for piece in pieces:
        _check_inside(piece, sizes)
        stored.files.file_with(piece)
        yield None
    if not pieces:
        raise DataLossError("it has no slices")
    covered = sum(math.prod(piece.slice_sizes) for piece in pieces)
    if covered != math.prod(sizes):
        raise DataLossError(f"its slices have {covered} of its {math.prod(sizes)} elements")
    starts = np.array([piece.slice_starts for piece in pieces], np.int64)
    ends = starts + np.array([piece.slice_sizes for piece in pieces], np.int64)
    for at in range(1, len(pieces)):
        shared = np.minimum(ends[:at], ends[at]) - np.maximum(starts[:at], starts[at])
        if (shared > 0).all(axis=1).any():
            raise DataLossError(f"its slice at {starts[at].tolist()} overlaps another")
        yield None


def _check_inside(piece: Piece, sizes: Sequence[int]) -> None:
    starts, lengths = piece.slice_starts, piece.slice_sizes
    is_inside = len(starts) == len(lengths) == len(sizes) and all(
        0 <= start <= start + length <= size
        for start, length, size in zip(starts, lengths, sizes, strict=True)
    )
    if not is_inside:
        raise InvalidArgumentError(
            f"a slice of {lengths[:16]} at {starts[:16]} is outside {list(sizes[:16])}"
        )
