"""NumPy's .npz: a ZIP archive of .npy files.

A sound member that is no tensor is left out. Damage refuses the file.
"""

from __future__ import annotations

import zipfile

from zlib_ng import zlib_ng

from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._wire.tensors import Tensor
from shapewire_server.formats.dumps import npy, zip_archive
from shapewire_server.formats.dumps.entries import LeftOut, Reading, naming
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import (
    IndexedTensor,
    StoredTensor,
    indexed_tensor,
    only_piece,
)
from shapewire_server.runtime.allowance import Allowance


def claims(file: IndexReader) -> bool:
    # An archive with no members starts with its end.
    return file.start.startswith((zip_archive.LOCAL_ENTRY, zip_archive.END))


def index(file: IndexReader, allowance: Allowance) -> Reading:
    listed = zip_archive.list_members(file, allowance)
    taken = 0
    for member in (member for member in listed if not member.filename.endswith("/")):
        with naming(member.filename):
            yield _describe(file, member)
        taken += member.compress_size
        if taken > file.size:  # So a small archive could unfold without end.
            raise InvalidArgumentError("the archive is broken: its members overlap")


def decode(stored: StoredTensor) -> Task[Tensor]:
    piece = only_piece(stored.pieces)
    stored.allowance.check(piece.inflated_size - npy.HEADER_BYTES, "the member")
    data = yield from stored.read()
    if piece.HasField("inflated_size"):
        data = yield from zip_archive.inflate(data, stored.allowance.allocate(piece.inflated_size))
    if zlib_ng.crc32(data.data) != piece.checksum:
        raise InvalidArgumentError("the archive is broken: the member's CRC-32 is wrong")
    return (yield from npy.read_file(data.data, stored.allowance))


def _describe(file: IndexReader, member: zipfile.ZipInfo) -> IndexedTensor | LeftOut:
    name = member.filename.removesuffix(".npy")
    if not zip_archive.is_readable(member):
        return LeftOut(name, "it is encrypted, or compressed in a way that NumPy never does")
    piece = zip_archive.piece_of(file, member)
    start = bytes(file.read(piece.offset, min(piece.size, npy.HEADER_BYTES), "the member"))
    if is_deflated := piece.HasField("inflated_size"):
        start = zip_archive.inflate_start(start, npy.HEADER_BYTES)
    if name == member.filename and not start.startswith(npy.MAGIC):
        return LeftOut(name, "it is not an .npy file")
    header = npy.read_header(start)
    if obstacle := header.obstacle():
        return LeftOut(name, obstacle)
    return indexed_tensor(
        name, header.announce(member.file_size if is_deflated else piece.size), piece
    )
