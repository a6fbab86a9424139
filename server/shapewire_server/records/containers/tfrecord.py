"""Tells a file from one with the same size whose records differ, by a few of its checksums.

Saved states hold these digests, so nothing here may change what a file gives.
"""

from __future__ import annotations

import hashlib

from shapewire._base.buffers import allocate
from shapewire._base.tasks import Task
from shapewire_server.formats.record_ranges import FOOTER_BYTES, HEADER_BYTES
from shapewire_server.formats.tfrecord import starts_with_header
from shapewire_server.storage import StoredFile

_MOST_FILES = 32
_FIRST_RECORDS = 2
_TAIL_BYTES = 32  # These hold the last record's checksum, or that of a whole compressed file.


def files_to_digest(count: int) -> list[int]:
    """Chooses a few of a data set's files, evenly from the first to the last."""
    if count <= _MOST_FILES:
        return list(range(count))
    return [at * (count - 1) // (_MOST_FILES - 1) for at in range(_MOST_FILES)]


def content_digest(file: StoredFile) -> Task[bytes]:
    """Hashes the checksums of the first records, and the end of the file."""
    size = file.version.size
    header, tail = allocate(min(HEADER_BYTES, size)), allocate(min(_TAIL_BYTES, size))
    yield from file.read_ranges([(0, header), (size - len(tail), tail)])
    digest, offset = hashlib.sha256(tail.data), 0
    for _ in range(_FIRST_RECORDS):
        if not starts_with_header(header.tobytes()):
            break
        offset += HEADER_BYTES + int.from_bytes(header[:8].tobytes(), "little") + FOOTER_BYTES
        if offset + HEADER_BYTES > size:
            break
        checksum_and_header = allocate(FOOTER_BYTES + HEADER_BYTES)
        yield from file.read(offset - FOOTER_BYTES, checksum_and_header)
        digest.update(checksum_and_header.data)
        header = checksum_and_header[FOOTER_BYTES:]
    return digest.digest()[:8]
