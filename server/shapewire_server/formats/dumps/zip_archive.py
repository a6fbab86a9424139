"""ZIP archives, as .npz and .keras files are: their members, and where each one's bytes are."""

from __future__ import annotations

import io
import struct
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from zlib_ng import zlib_ng

from shapewire._base.buffers import ByteArray, Bytes, view_bytes
from shapewire._base.limits import CHUNK_BYTES, KIB
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, InvalidArgumentError
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.dumps.entries import check_tensor_count
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile

_DIRECTORY_ENTRY, LOCAL_ENTRY = b"PK\1\2", b"PK\3\4"
END, _ZIP64_END = b"PK\5\6", b"PK\6\6"
# The records that end an archive: each one's mark, and the number of members that it states.
_END_RECORD = struct.Struct("<4s6xH10x")
_ZIP64_END_RECORD = struct.Struct("<4s28xQ36x")  # With the locator that follows it.
_LONGEST_COMMENT = 1 << 16
_MEMBER_OBJECT_BYTES = 1 * KIB
_ENCRYPTED, _UTF8_NAME = 1, 1 << 11  # Flags.
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # Its mark, and the sizes of the two parts that follow.
_RAW_DEFLATE = -15


def list_members(file: IndexReader, allowance: Allowance) -> list[zipfile.ZipInfo]:
    with _broken_archive(), zipfile.ZipFile(_Directory(file, allowance)) as archive:
        listed = archive.infolist()
    _check_count(file, len(listed))
    return listed


def is_readable(member: zipfile.ZipInfo) -> bool:
    is_known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return is_known and not member.flag_bits & _ENCRYPTED


def piece_of(file: IndexReader, member: zipfile.ZipInfo) -> Piece:
    piece = Piece(offset=_data_offset(file, member), size=member.compress_size, checksum=member.CRC)
    if member.compress_type == zipfile.ZIP_DEFLATED:
        piece.inflated_size = member.file_size
    return piece


def check_member(file: StoredFile, piece: Piece, allowance: Allowance) -> Task[None]:
    """Reads through a member that is not compressed, to check its CRC-32."""
    crc = 0
    for block in file.blocks(piece.offset, allowance, piece.offset + piece.size):
        if block is None or isinstance(block, Future):
            yield block
        else:
            crc = zlib_ng.crc32(block.data, crc)
            yield None
    _check_crc(piece, crc)


def read_member(file: StoredFile, piece: Piece, allowance: Allowance) -> Task[ByteArray]:
    """Reads all of a member into memory, and checks it."""
    data = allowance.allocate(piece.size)
    yield from file.read(piece.offset, data)
    if piece.HasField("inflated_size"):
        data = yield from inflate(data, allowance.allocate(piece.inflated_size))
    _check_crc(piece, zlib_ng.crc32(data.data))
    return data


def _check_crc(piece: Piece, crc: int) -> None:
    if crc != piece.checksum:
        raise DataLossError(
            f"the archive is damaged: the CRC-32 of the {piece.size} bytes from {piece.offset} is "
            "wrong; copy or save it again"
        )


def inflate_start(packed: bytes, size: int) -> bytes:
    with _broken_archive():
        return zlib_ng.decompressobj(_RAW_DEFLATE).decompress(packed, size)


def inflate(packed: ByteArray, out: ByteArray) -> Task[ByteArray]:
    inflater, filled = zlib_ng.decompressobj(_RAW_DEFLATE), 0
    for at in range(0, len(packed), CHUNK_BYTES):
        rest: Bytes = packed[at : at + CHUNK_BYTES].data
        while not inflater.eof:
            with _broken_archive():
                part = inflater.decompress(rest, CHUNK_BYTES)
            if len(part) > len(out) - filled:
                raise InvalidArgumentError("the archive is broken: the member passes its size")
            if not part:
                break
            out[filled : filled + len(part)] = view_bytes(part)
            filled, rest = filled + len(part), inflater.unconsumed_tail
            yield None
    return out[:filled]


def _check_count(file: IndexReader, listed: int) -> None:
    """Checks the number of members. A wrong length in one entry hides the rest from zipfile."""
    for comment_bytes in (0, _LONGEST_COMMENT):  # Few archives end with a comment.
        size = _ZIP64_END_RECORD.size + _END_RECORD.size + comment_bytes
        tail = bytes(file.read_up_to(max(0, file.size - size), size))
        end = tail.rfind(END, 0, len(tail) - _END_RECORD.size + len(END))
        if end >= _ZIP64_END_RECORD.size:
            break
    if end < 0:
        raise DataLossError("the archive is damaged: its last record is cut short")
    _, stated = _END_RECORD.unpack_from(tail, end)
    is_right = stated == listed % (1 << 16)  # Some writers let this count wrap around.
    if (start := end - _ZIP64_END_RECORD.size) >= 0 and tail.startswith(_ZIP64_END, start):
        _, stated = _ZIP64_END_RECORD.unpack_from(tail, start)
        is_right = stated == listed
    if not is_right:
        raise DataLossError(
            f"the archive is damaged: it states {stated} members, but its directory lists "
            f"{listed}; copy or save it again"
        )


def _data_offset(file: IndexReader, member: zipfile.ZipInfo) -> int:
    """Finds a member's data, which follows the local header that the directory points to."""
    name_start = max(0, member.header_offset) + _LOCAL_HEADER.size
    fixed = file.read(name_start - _LOCAL_HEADER.size, _LOCAL_HEADER.size, "the member's header")
    mark, name_size, extra_size = _LOCAL_HEADER.unpack(fixed)
    encoding = "utf-8" if member.flag_bits & _UTF8_NAME else "cp437"
    name = str(file.read(name_start, name_size, "the member's name"), encoding, "replace")
    if mark != LOCAL_ENTRY or name != member.orig_filename:
        raise InvalidArgumentError("the archive is broken: the directory and the member disagree")
    offset: int = name_start + name_size + extra_size
    file.require(offset, member.compress_size, "the member")
    return offset


@contextmanager
def _broken_archive() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # zipfile has no one error for a broken archive.
        raise InvalidArgumentError(f"the archive is broken: {str(error)[:200]}") from None


class _Directory(io.RawIOBase):
    """The file object from which zipfile reads the archive's directory.

    zipfile reads it all at once, and then builds an object for each member. This class counts the
    members in between.
    """

    def __init__(self, file: IndexReader, allowance: Allowance) -> None:
        self._file, self._allowance = file, allowance
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        piece = self._file.read_up_to(self._position, self._file.size if size < 0 else size)
        self._position += len(piece)
        self._allowance.hold(2 * len(piece))
        data = bytes(piece)
        members = data.count(_DIRECTORY_ENTRY)
        check_tensor_count(members)
        self._allowance.hold(_MEMBER_OBJECT_BYTES * members)
        return data
