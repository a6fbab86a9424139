"""Tensors that an index lists: where each is stored, and its bytes for a format to decode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._literal import Literal, literal_over, memory_of
from shapewire._shape import Shape, array_from_proto, brief, element_of, on_host
from shapewire._wire.tensors import announced_shape
from shapewire.v1.dumps_pb2 import NamedTensor, Piece, TensorPlace
from shapewire.v1.stream_pb2 import TensorInfo
from shapewire_server.formats.dumps.entries import packed_literal, require_size
from shapewire_server.formats.dumps.pieces import PieceFiles
from shapewire_server.runtime.allowance import Allowance

IndexedTensor: TypeAlias = NamedTensor  # One with a `place`.


def indexed_tensor(
    name: str, info: TensorInfo, *pieces: Piece, is_verbatim: bool = False
) -> IndexedTensor:
    return NamedTensor(
        name=name, tensor=info, place=TensorPlace(pieces=pieces, is_verbatim=is_verbatim)
    )


def is_stored_verbatim(shape: Shape) -> bool:
    """Whether stored bytes need no decoding. Types under 8 bits must be unpacked or masked."""
    return element_of(shape).bits >= 8


def array_shape(info: TensorInfo) -> Shape:
    """The checked shape of an array. A client hands `info` back, so it may be anything."""
    shape = array_from_proto(info.array) if info.array.tuple_shapes else announced_shape(info)
    return on_host(shape)


def only_piece(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) != 1:
        raise InvalidArgumentError(f"wanted a place with one piece, but it has {len(pieces)}")
    return pieces[0]


@dataclass(frozen=True)
class StoredTensor:
    """One tensor, for its format to decode. Neither `info` nor `pieces` can be trusted."""

    info: TensorInfo
    pieces: Sequence[Piece]
    files: PieceFiles
    allowance: Allowance
    already_read: Sequence[ByteArray] = ()  # Small tensors are read with their neighbours.

    def read(self, index: int = 0) -> Task[ByteArray]:
        """Reads one piece into fresh memory, which is charged to the allowance."""
        if self.already_read:
            return self.already_read[index]
        self.files.file_with(self.pieces[index])
        data = self.allowance.allocate(self.pieces[index].size)
        yield from self.files.read_into(self.pieces[index], data)
        return data

    def unpack(self, packed: Shape) -> Task[Literal]:
        """Reads the tensor's only piece as a packed literal of this shape."""
        require_size(brief(packed), packed.byte_size, only_piece(self.pieces).size)
        data = yield from self.read()
        full = packed_literal(packed, data.data, self.allowance)
        return literal_over(full.shape, memory_of(full), self.info.dynamic_sizes)
