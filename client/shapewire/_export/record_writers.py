"""Writes batches of records as TFRecord or Parquet, in memory that does not grow with them."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import IO, Any

from shapewire._base.extras import import_extra
from shapewire._base.limits import MIB
from shapewire._strings import StringTensor

WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}  # The compressions that TensorFlow reads.

_ROW_GROUP_BYTES = 64 * MIB


def write_tfrecord(
    file: IO[bytes], batches: Iterable[StringTensor], compression: str | None
) -> None:
    pieces = map(_framed, batches)
    if not compression:
        file.writelines(pieces)
        return
    zlib = import_extra("zlib_ng.zlib_ng", "server")
    compressor = zlib.compressobj(wbits=WINDOW_BITS[compression])
    file.writelines(map(compressor.compress, pieces))
    file.write(compressor.flush())


def write_parquet(file: IO[bytes], batches: Iterator[Any]) -> None:
    """Writes `pyarrow.RecordBatch`es, of which there must be at least one."""
    arrow, parquet = import_extra("pyarrow", "arrow"), import_extra("pyarrow.parquet", "arrow")
    first = next(batches)
    with parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        group, size = [], 0
        for batch in itertools.chain([first], batches):
            group.append(batch)
            size += batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(arrow.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(arrow.Table.from_batches(group))


def _framed(batch: StringTensor) -> bytes:
    crc_of = import_extra("google_crc32c", "server").value

    def checksum(data: bytes) -> bytes:
        crc = crc_of(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    pieces = []
    for record in batch.tolist():
        length = struct.pack("<Q", len(record))
        pieces += [length, checksum(length), record, checksum(record)]
    return b"".join(pieces)
