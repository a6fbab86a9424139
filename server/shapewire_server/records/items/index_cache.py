"""Where each record of a file starts, and the folder in which that is cached.

A cached index is a header and then the offsets. A missing, stale or damaged one is made again.
"""

from __future__ import annotations

import hashlib
import os
import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from zlib_ng import zlib_ng

from shapewire._base.tasks import Task
from shapewire._strings import Offsets
from shapewire.v1 import stream_pb2
from shapewire_server.formats.record_ranges import HEADER_BYTES, Origin, RecordRange
from shapewire_server.formats.tfrecord import FilePosition
from shapewire_server.records.containers.tfrecord_scanner import RecordFile
from shapewire_server.records.resolving import PinnedFile
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile

_MAGIC = b"SWINDEX1"
_HEADER = struct.Struct("<8sQqQ")  # The magic, the file's size and version, and its compression.
_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class Index:
    offsets: Offsets  # Where each record starts, and then the end, after decompression.
    compression: stream_pb2.Compression

    @property
    def count(self) -> int:
        return len(self.offsets) - 1


def build_index(
    stored: PinnedFile, allowance: Allowance, on_bytes: Callable[[int], None]
) -> Task[Index]:
    """It checks each header, but no record's data. `on_bytes` hears of the progress."""
    file = RecordFile(Origin(stored.name), stored.version.size, FilePosition(), allowance, False)
    offsets, end, memory = [], 0, allowance.for_batch()
    for step in file.read(stored):
        if not isinstance(step, list):
            yield step
            continue
        for found in step:
            if not isinstance(found, RecordRange):
                raise found.error
            memory.hold(2 * found.starts.nbytes)  # Joining them makes a copy.
            offsets.append(found.starts + (found.base_offset - HEADER_BYTES))
            on_bytes(found.end_offset - end)
            end = found.end_offset
        yield None
    index = Index(np.concatenate([*offsets, np.array([end], np.int64)]), file.compression)
    memory.release_all()  # The catalog has room of its own.
    return index


def load_index(folder: Path, file: StoredFile) -> Index | None:
    try:
        content = _path(folder, file).read_bytes()
    except OSError:
        return None
    body, checksum = memoryview(content)[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if len(body) <= _HEADER.size or checksum != _checksum(body):
        return None
    *stated, compression = _HEADER.unpack_from(body)
    if stated != [_MAGIC, *file.version]:
        return None
    offsets = np.frombuffer(body, np.int64, offset=_HEADER.size)
    return Index(offsets, cast("stream_pb2.Compression", compression))


def save_index(folder: Path, file: StoredFile, index: Index) -> None:
    """With nowhere to write, it does nothing."""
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
