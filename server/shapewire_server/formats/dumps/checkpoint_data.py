"""The tensors in a checkpoint's shards: strings, narrow types, and variables saved in slices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from shapewire._base.buffers import ByteArray, allocate, shaped
from shapewire._base.limits import MAX_SLICES_OF_TENSOR
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, ResourceExhaustedError
from shapewire._literal import Literal, literal_over
from shapewire._shape import Shape, bounds_of, brief, element_of, host_bytes, spell
from shapewire._shape.element_types import clear_unused_bits
from shapewire._strings import StringTensor, string_dimensions, trusted_strings
from shapewire._wire.tensors import Tensor
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.dumps.checksums import crc_of, masked
from shapewire_server.formats.dumps.entries import require_size
from shapewire_server.formats.dumps.indexed import StoredTensor, array_shape, only_piece
from shapewire_server.formats.spans import Spans
from shapewire_server.formats.string_list import LengthsDecoder

_CRC_BYTES = 4


def decode(stored: StoredTensor) -> Task[Tensor]:
    is_sliced = any(piece.slice_sizes for piece in stored.pieces)
    if not is_sliced:
        only_piece(stored.pieces)
    if stored.info.HasField("strings"):
        sizes = string_dimensions(stored.info.strings.dimensions)
        if is_sliced:
            return (yield from _join_strings(stored, sizes))
        return (yield from _read_strings(stored, 0, sizes))
    announced = array_shape(stored.info)
    shape = Shape(announced.element_type, bounds_of(announced))
    if is_sliced:
        return (yield from _join_numbers(stored, shape))
    return literal_over(shape, (yield from _read_numbers(stored, 0, shape)))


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


def _join_numbers(stored: StoredTensor, shape: Shape) -> Task[Literal]:
    yield from _check_slices(stored, bounds_of(shape))
    stored.allowance.reserve(host_bytes(shape), brief(shape))
    memory, element = allocate(host_bytes(shape)), f"V{element_of(shape).size}"
    whole = shaped(memory.view(element), bounds_of(shape))
    for index, piece in enumerate(stored.pieces):
        sizes = tuple(piece.slice_sizes)
        part = yield from _read_numbers(stored, index, Shape(shape.element_type, sizes))
        whole[_box(piece)] = part.view(element).reshape(sizes)
        del part  # Before the next is read.
    return literal_over(shape, memory)


def _join_strings(stored: StoredTensor, sizes: tuple[int, ...]) -> Task[StringTensor]:
    yield from _check_slices(stored, sizes)
    stored.allowance.hold(4 * 8 * math.prod(sizes))
    starts, ends = (shaped(np.empty(math.prod(sizes), np.int64), sizes) for _ in range(2))
    parts, position = [], 0
    for index, piece in enumerate(stored.pieces):
        part = yield from _read_strings(stored, index, tuple(piece.slice_sizes))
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
