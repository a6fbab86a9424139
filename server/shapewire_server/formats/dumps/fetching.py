"""Reads the tensors that an index lists, for every format that has one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from shapewire._base.buffers import ByteArray, allocate, view_bytes
from shapewire._base.tasks import Task
from shapewire._errors import Error
from shapewire._shape import brief, host_bytes
from shapewire._wire.tensors import string_count, tensor_bytes, tensor_info
from shapewire.v1.dumps_pb2 import NamedTensor, Piece
from shapewire_server.formats.dumps import zip_archive
from shapewire_server.formats.dumps.checksums import crc_of
from shapewire_server.formats.dumps.entries import naming, require_size
from shapewire_server.formats.dumps.indexed import (
    IndexedTensor,
    StoredTensor,
    array_shape,
    only_piece,
)
from shapewire_server.formats.dumps.pieces import PieceFiles
from shapewire_server.formats.dumps.table import IndexedFormat
from shapewire_server.formats.owned_buffers import fit_to_keep
from shapewire_server.native.libraries import CRC32C
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.scope import JOB_BYTES

_GROUP_TENSORS = 256


class Fetched(NamedTuple):
    header: NamedTensor
    arrays: list[ByteArray]  # Fresh, so that a caller in this process may keep them.


@dataclass
class Group:
    """Consecutive tensors that one job reads. A large tensor has a group to itself."""

    tensors: list[IndexedTensor] = field(default_factory=list)
    size: int = 0

    @property
    def is_large(self) -> bool:
        """Whether the group needs more memory than a call's admission gives one job."""
        return self.size > JOB_BYTES

    @property
    def is_large_and_verbatim(self) -> bool:
        return self.is_large and self.tensors[0].place.is_verbatim


def grouped(tensors: Iterable[IndexedTensor], allowance: Allowance) -> Task[list[Group]]:
    """Groups tensors in order, left-out ones included. Refuses any that is past the cap."""
    groups = [last := Group()]
    for tensor in tensors:
        with naming(tensor.name):
            size = _checked_size(tensor, allowance) if tensor.HasField("tensor") else 0
        is_full = last.size + size > JOB_BYTES or len(last.tensors) == _GROUP_TENSORS
        if last.tensors and is_full:
            groups.append(last := Group())
        last.tensors.append(tensor)
        last.size += size
        yield None
    return groups


def fetch(
    described: IndexedFormat, files: PieceFiles, group: Group, allowance: Allowance
) -> Task[list[Fetched]]:
    """Reads and decodes a group. --max-tensor-bytes applies to each tensor by itself."""
    already_read = iter([] if group.is_large else (yield from _read_together(files, group)))
    fetched = []
    for tensor in group.tensors:
        if not tensor.HasField("tensor"):
            fetched.append(Fetched(tensor, []))
            continue
        own = list(itertools.islice(already_read, len(tensor.place.pieces)))
        stored = StoredTensor(tensor.tensor, tensor.place.pieces, files, allowance.for_batch(), own)
        with naming(tensor.name):
            fetched.append((yield from _decode(described, tensor, stored)))
    return fetched


def fetch_verbatim(files: PieceFiles, tensor: IndexedTensor) -> Task[Fetched]:
    """Reads a large tensor for a caller in this process to keep, so the budget is not charged."""
    (piece,) = tensor.place.pieces
    with naming(tensor.name):
        reader = VerbatimPiece(files, piece)
        yield from reader.fill(0, whole := allocate(piece.size))
        reader.check()
    return Fetched(NamedTensor(name=tensor.name, tensor=tensor.tensor), [whole])


def check_archive(files: PieceFiles, member: Piece, allowance: Allowance) -> Task[None]:
    """Checks the one checksum of an archive's member that holds all of its tensors."""
    yield from zip_archive.check_member(files.file_with(member), member, allowance)


class VerbatimPiece:
    """Reads a large piece that needs no decoding, in ranges that go straight into the reply."""

    def __init__(self, files: PieceFiles, piece: Piece) -> None:
        self._files, self._piece = files, piece
        self.file = files.file_with(piece)
        self._crcs: list[tuple[int, int, int]] = []  # The start, CRC and size of each range.

    def fill(self, at: int, target: ByteArray) -> Task[None]:
        if self._piece.HasField("checksum"):
            crc = yield from self.file.read_with_crc(self._piece.offset + at, target)
            self._crcs.append((at, crc, len(target)))
        else:
            yield from self.file.read(self._piece.offset + at, target)

    def check(self) -> None:
        """Checks the checksum, once all of the piece has been read."""
        if self._piece.HasField("checksum"):
            whole = 0
            for _, crc, size in sorted(self._crcs):
                whole = CRC32C.join(whole, crc, size)
            self._files.check_crc(self._piece, whole)


def _read_together(files: PieceFiles, group: Group) -> Task[list[ByteArray]]:
    try:
        return (yield from files.read_small([p for t in group.tensors for p in t.place.pieces]))
    except Error:
        # Only now, since going through the tensors in order may open each shard many times.
        for tensor in group.tensors:
            with naming(tensor.name):
                for piece in tensor.place.pieces:
                    files.file_with(piece)
        raise


def _checked_size(tensor: IndexedTensor, allowance: Allowance) -> int:
    info, pieces = tensor.tensor, tensor.place.pieces
    if info.HasField("strings") and not tensor.place.is_verbatim:
        what, size = "the index of its strings", 8 * string_count(info.strings)
    else:
        shape = array_shape(info)
        what, size = brief(shape), host_bytes(shape)
    if tensor.place.is_verbatim:
        require_size(what, size, only_piece(pieces).size)
    allowance.check(size, what)
    return max(size, sum(max(piece.size, piece.inflated_size) for piece in pieces))


def _decode(described: IndexedFormat, tensor: IndexedTensor, stored: StoredTensor) -> Task[Fetched]:
    if tensor.place.is_verbatim:
        info, arrays = tensor.tensor, [(yield from stored.read())]
        if stored.pieces[0].HasField("checksum"):
            stored.files.check_crc(stored.pieces[0], (yield from crc_of(arrays[0])))
    else:
        decoded = yield from described.decode(stored)
        info = tensor_info(decoded)
        arrays = [fit_to_keep(view_bytes(data)) for data in tensor_bytes(decoded)]
    return Fetched(NamedTensor(name=tensor.name, tensor=info), arrays)
