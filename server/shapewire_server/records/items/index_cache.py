"""The folder in which the indexes of files are cached, which many machines may share or copy.

A cached index is a header, a stamp and then the offsets. A missing, stale or damaged one is made
again. `cache_key` says where to look for a file's index, and `is_stamp_of` whether to trust it.
"""

from __future__ import annotations

import hashlib
import os
import secrets
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
from zlib_ng import zlib_ng

from shapewire._base.buffers import allocate
from shapewire._base.limits import KIB
from shapewire.v1 import stream_pb2
from shapewire_server.formats.tfrecord import FRAMING
from shapewire_server.records.containers.contract import Index
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile
from shapewire_server.storage.local import LocalFile

_MAGIC = b"SWINDEX2"
# The file's size and version. For a local one, also its inode, and hashes of its place and samples.
_STAMP = struct.Struct("<QqQ8s8s")
STAMP_BYTES = _STAMP.size
_HEADER = struct.Struct(f"<8sQ{_STAMP.size}s")  # The magic, the compression and the stamp.
_CHECKSUM_BYTES = 8
_SAMPLES, _SAMPLE_BYTES = 32, 8 * KIB


def cache_key(file: StoredFile) -> str:
    """Returns a file name that is the same on every machine, and for a copy that kept its time.

    Two contents may have one key, so store `stamp_of` with whatever is cached under it.
    """
    if not isinstance(file, LocalFile):
        return _hash(file.identity).hex()
    modified = file.status.st_mtime_ns
    # Archives and image layers give many files one time in whole seconds, which proves nothing.
    version = None if modified % 10**9 else file.version.tag
    name = os.path.basename(file.identity)
    return _hash(name, file.version.size, modified, file.native.ends_checksum, version).hex()


def stamp_of(file: StoredFile) -> bytes:
    """Returns what `is_stamp_of` needs in order to know the file, or a copy of it, again."""
    if not isinstance(file, LocalFile):
        return _STAMP.pack(*file.version, 0, b"", b"")
    return _STAMP.pack(*file.version, file.status.st_ino, _place(file), _samples(file))


def is_stamp_of(stamp: bytes, file: StoredFile) -> bool:
    """Says whether a stamp found under the file's key is of this version, or of its original."""
    size, tag, inode, place, samples = _STAMP.unpack(stamp)
    if (size, tag) == file.version:
        return True
    if not isinstance(file, LocalFile):
        return False
    # The original itself, or what took its place, may have been rewritten and its time set back.
    is_copy = inode != file.status.st_ino and place != _place(file)
    return bool(is_copy and samples == _samples(file))


def load_index(folder: Path, file: StoredFile, allowance: Allowance) -> Index | None:
    path, memory = _path(folder, file), allowance.for_batch()
    try:
        memory.hold(path.stat().st_size)
        content = path.read_bytes()
    except OSError:
        return None
    finally:
        memory.release_all()  # The catalog has room of its own.
    body, checksum = memoryview(content)[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if len(body) <= _HEADER.size or len(body) % 8 or checksum != _checksum(body):
        return None
    magic, compression, stamp = _HEADER.unpack_from(body)
    if magic != _MAGIC or not is_stamp_of(stamp, file):
        return None
    offsets = np.frombuffer(body, np.int64, offset=_HEADER.size)
    is_whole = offsets.min() == 0 and (compression or offsets[-1] == file.version.size)
    if not (is_whole and (np.diff(offsets) >= sum(FRAMING)).all()):
        return None
    return Index(offsets, cast("stream_pb2.Compression", compression))


def save_index(folder: Path, file: StoredFile, index: Index) -> None:
    """Writes the index to the folder, or does nothing if that cannot be written."""
    parts = _HEADER.pack(_MAGIC, index.compression, stamp_of(file)), index.offsets.data
    write_whole(_path(folder, file), [*parts, _checksum(*parts)])


def write_whole(path: Path, parts: list[bytes | memoryview]) -> None:
    """Replaces a file of the cache in one step, or does nothing if that cannot be written."""
    folder = path.parent
    # Unlike tempfile's, these permissions follow the umask, so other users can be let in.
    draft = folder / f"{secrets.token_hex(16)}.draft"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as writing:
                writing.writelines(parts)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _path(folder: Path, file: StoredFile) -> Path:
    return folder / f"{cache_key(file)}.index"


def _place(file: LocalFile) -> bytes:
    return _hash(socket.gethostname(), file.identity)[:8]


def _samples(file: LocalFile) -> bytes:
    """Hashes pieces that are spread evenly over the file, and that cover all of a small one."""
    size, digest = file.version.size, hashlib.sha256()
    step = max(_SAMPLE_BYTES, size // _SAMPLES)
    for at in range(0, size, step):
        file.read_into(at, piece := allocate(min(_SAMPLE_BYTES, size - at)))
        digest.update(piece.data)
    return digest.digest()[:8]


def _hash(*values: object) -> bytes:
    return hashlib.sha256(ascii(values).encode()).digest()[:16]


def _checksum(*parts: bytes | memoryview) -> bytes:
    crc = 0
    for part in parts:
        crc = zlib_ng.crc32(part, crc)
    return crc.to_bytes(_CHECKSUM_BYTES, "little")
