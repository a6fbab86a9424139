"""The folder in which the indexes of files are cached.

A cached index is a header and then the offsets. A missing, stale or damaged one is made again.
"""

from __future__ import annotations

import hashlib
import os
import struct
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
from zlib_ng import zlib_ng

from shapewire.v1 import stream_pb2
from shapewire_server.records.containers.contract import Index
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile

_MAGIC = b"SWINDEX1"
_HEADER = struct.Struct("<8sQqQ")  # The magic, the file's size and version, and its compression.
_CHECKSUM_BYTES = 8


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
    if len(body) <= _HEADER.size or checksum != _checksum(body):
        return None
    *stated, compression = _HEADER.unpack_from(body)
    if stated != [_MAGIC, *file.version]:
        return None
    offsets = np.frombuffer(body, np.int64, offset=_HEADER.size)
    return Index(offsets, cast("stream_pb2.Compression", compression))


def save_index(folder: Path, file: StoredFile, index: Index) -> None:
    """Writes the index to the folder, or does nothing if that cannot be written."""
    parts = _HEADER.pack(_MAGIC, *file.version, index.compression), index.offsets.data
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as draft:
            draft.writelines([*parts, _checksum(*parts)])
            draft.flush()
            os.replace(draft.name, _path(folder, file))


def _path(folder: Path, file: StoredFile) -> Path:
    return folder / f"{hashlib.sha256(os.fsencode(file.identity)).hexdigest()[:32]}.index"


def _checksum(*parts: bytes | memoryview) -> bytes:
    crc = 0
    for part in parts:
        crc = zlib_ng.crc32(part, crc)
    return crc.to_bytes(_CHECKSUM_BYTES, "little")
