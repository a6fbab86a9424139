"""Reads each `Piece`, a range of bytes, from the indexed file or a shard beside it."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, NotFoundError, quote
from shapewire._wire.file_lists import INDEX_ENDING
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.dumps.checksums import masked
from shapewire_server.storage import StoredFile, Version

_WIDEST_GAP = 256 * KIB  # Reading through this costs less than another request.
_LONGEST_MERGED_RANGE = 2 * MIB
_READ_BYTES = 8 * MIB
_OPEN_FILES = 32
# No separator, and nothing that a URL gives a meaning to: %2e%2e%2f is "../" to a web server.
_PLAIN_FILE_NAME = re.compile(r"(?!\.+\Z)[^/\\%?#]{1,255}")


def own_name(path: str) -> str:
    """A file's quoted name. Its folder is left out, since a long one would crowd out the name."""
    return quote(PurePosixPath(path).name, 200) if path else "the file"


def version_text(file: StoredFile) -> str:
    return " ".join(map(str, file.version))


def check_unchanged(file: StoredFile, version: str) -> None:
    """Refuses a file whose content is not what it was when `version_text` gave `version`."""
    try:
        size, tag = map(int, version.split(" "))
    except ValueError:
        size = tag = -1
    if not file.has_content_of(Version(size, tag)):
        raise DataLossError(
            f"{quote(file.name, 200)} has changed since it was opened; open it again"
        )


def shard_path(index_path: str, shard: str) -> str:
    """Returns the path of a file that an index names, which must be in the index's own folder."""
    if not _PLAIN_FILE_NAME.fullmatch(shard) or not shard.isprintable():
        raise InvalidArgumentError(
            f"wanted the name of a file beside the index, but got {quote(shard, 200)}"
        )
    return posixpath.join(posixpath.dirname(index_path), shard)


def missing_shard(path: str) -> DataLossError:
    return DataLossError(f"the shard {own_name(path)} is missing")


class PieceFiles:
    """The files that hold the pieces of one index. Any thread may use it.

    Args:
        name: The name of the file that has the index.
        open_file: Opens that file, or one beside it, by name.
    """

    def __init__(self, name: str, open_file: Callable[[str], StoredFile]) -> None:
        self._name = name
        self._open_file = functools.lru_cache(_OPEN_FILES)(open_file)

    def file_with(self, piece: Piece) -> StoredFile:
        """Opens the file that holds the piece. Raises DataLossError unless all of it is there."""
        try:
            file = self._open_file(self._path_of(piece))
        except NotFoundError:
            if not (piece.ending or piece.shard):
                raise
            raise missing_shard(self._path_of(piece)) from None
        if piece.shard:
            check_unchanged(file, piece.shard_version)
        if piece.offset + piece.size > file.version.size:
            raise self.damage(piece, f"the file is cut short, to {file.version.size} bytes")
        return file

    def read_into(self, piece: Piece, target: ByteArray) -> Task[None]:
        starts = range(0, piece.size, _READ_BYTES)
        ranges = ((piece.offset + at, target[at : at + _READ_BYTES]) for at in starts)
        yield from self.file_with(piece).read_ranges(ranges)

    def read_small(self, pieces: Sequence[Piece]) -> Task[list[ByteArray]]:
        """Reads each piece into fresh memory, with one request for those close together."""
        arrays = [allocate(piece.size) for piece in pieces]
        by_file = itertools.groupby(_merged_ranges(pieces), lambda merged: _file_of(merged.whole))
        for _, of_one_file in by_file:
            merged = list(of_one_file)
            ranges = (
                (whole.offset, allocate(whole.size) if len(members) > 1 else arrays[members[0]])
                for whole, members in merged
            )
            unfilled = iter(merged)
            furthest = max((whole for whole, _ in merged), key=lambda p: p.offset + p.size)
            for filled in self.file_with(furthest).fill(ranges):
                if not isinstance(filled, np.ndarray):
                    yield filled
                    continue
                whole, members = next(unfilled)
                for member in members:
                    if arrays[member] is not filled:
                        start = pieces[member].offset - whole.offset
                        arrays[member][:] = filled[start : start + len(arrays[member])]
                yield None
        return arrays

    def check_crc(self, piece: Piece, crc: int) -> None:
        if masked(crc) != piece.checksum:
            raise self.damage(piece, "the checksum is wrong")

    def damage(self, piece: Piece, fault: str) -> DataLossError:
        return DataLossError(
            f"{self.name_of(piece)}, {piece.size} bytes from {piece.offset}: {fault}"
        )

    def name_of(self, piece: Piece) -> str:
        """Returns the quoted name of the file that holds the piece."""
        return own_name(self._path_of(piece))

    def _path_of(self, piece: Piece) -> str:
        if piece.shard:
            return shard_path(self._name, piece.shard)
        return self._name.removesuffix(INDEX_ENDING) + piece.ending if piece.ending else self._name


class _MergedRange(NamedTuple):
    """One range to read, and the positions in a list of the pieces that it covers."""

    whole: Piece
    members: list[int]


def _file_of(piece: Piece) -> tuple[str, str, str]:
    return piece.ending, piece.shard, piece.shard_version


def _merged_ranges(pieces: Sequence[Piece]) -> list[_MergedRange]:
    merged: list[_MergedRange] = []
    ranges = ((_file_of(piece), piece.offset, piece.size, at) for at, piece in enumerate(pieces))
    for file, offset, size, member in sorted(ranges):
        if not size:
            continue
        if merged and _file_of(whole := merged[-1].whole) == file:
            start = offset - whole.offset
            if start <= whole.size + _WIDEST_GAP and start + size <= _LONGEST_MERGED_RANGE:
                whole.size = max(whole.size, start + size)
                merged[-1].members.append(member)
                continue
        ending, shard, version = file
        whole = Piece(ending=ending, shard=shard, shard_version=version, offset=offset, size=size)
        merged.append(_MergedRange(whole, [member]))
    return merged
