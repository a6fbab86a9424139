"""The formats that we recognise but do not read, each with its way on.

A few first bytes prove little, so ask only about a file that has already failed to read.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from shapewire._base.protobuf import read_varint
from shapewire._errors import InvalidArgumentError

SNIFFED_BYTES = 512  # Enough to tell what a file is.
_LEAST_EXPORT_VTABLE = 36  # Sixteen fields.


class _Unread(NamedTuple):
    what: str
    way_on: str
    recognises: Callable[[bytes], object]


def describe_unsupported(start: bytes) -> str | None:
    """Names the format for an error message, given a file's first `SNIFFED_BYTES`."""
    for what, way_on, recognises in _UNREAD:
        if recognises(start[:SNIFFED_BYTES]):
            return f"the file is {what}; {way_on}"
    return None


def _starts(pattern: bytes) -> Callable[[bytes], object]:
    return re.compile(pattern, re.DOTALL).match


def _text_starts(pattern: bytes) -> Callable[[bytes], object]:
    return _starts(rb"(?:\xef\xbb\xbf)?+\s*+(?:" + pattern + rb")")


def _zip_starts_with(member: bytes) -> Callable[[bytes], object]:
    return _starts(rb"PK\x03\x04.{26}" + member)


def _snappy_block_size(start: bytes) -> int | None:
    """What a block holds, if `start` is a big-endian u32 length and then a block of that length."""
    stored = int.from_bytes(start[:4], "big")
    with suppress(InvalidArgumentError, IndexError):
        size, position = read_varint(memoryview(start), 4)
        starts_with_literal = start[position] & 3 == 0
        # Snappy shrinks nothing more than 22 times, and grows nothing by more than a sixth.
        if starts_with_literal and size >= 16 and size // 22 <= stored <= 32 + size + size // 6:
            return size
    return None


def _is_tensorflow_snappy(start: bytes) -> bool:
    return start.startswith(b"\0") and _snappy_block_size(start) is not None


def _is_hadoop_snappy(start: bytes) -> bool:
    return _snappy_block_size(start[4:]) == int.from_bytes(start[:4], "big")


def _is_jax_export(start: bytes) -> bool:
    """Recognises a FlatBuffer whose root has many fields, the first being a small version."""
    with suppress(struct.error):
        (root,) = struct.unpack_from("<I", start)
        (vtable_size,) = struct.unpack_from("<i", start, root)
        if root - vtable_size in (4, 6) and vtable_size >= _LEAST_EXPORT_VTABLE:
            stated_size, _, first_field = struct.unpack_from("<3H", start, root - vtable_size)
            (version,) = struct.unpack_from("<H", start, root + first_field)
            return bool(stated_size == vtable_size and first_field and 0 < version < 64)
    return False


_DECOMPRESS = "decompress it first"
_VARINT = rb"[\x80-\xff]{0,4}[\x01-\x7f]"
_UNPACK = "unpack it first"
_DOWNLOAD = "download the data again"
_AS_HLO = 'in JAX, save lowered.as_text("hlo") instead'
_AS_TENSORS = "save its tensors as .safetensors or .npz"

# The first row that fits is the answer.
_UNREAD = [
    # What stands where the data should be.
    _Unread(
        "a Git LFS pointer",
        "fetch the data with git lfs pull",
        _text_starts(rb"version https://git-lfs\.github\.com/spec/"),
    ),
    _Unread(
        "a git-annex pointer",
        "fetch the data with git annex get",
        _starts(rb"(?:\.\./)*+(?:\.git)?/annex/objects/"),
    ),
    _Unread("a web page", _DOWNLOAD, _text_starts(rb"(?i:<!doctype html|<html)")),
    _Unread(
        "an object store's error reply",
        _DOWNLOAD,
        _text_starts(rb"<\?xml[^>]*+>\s*+<Error>"),
    ),
    # Compression and archives.
    _Unread("bzip2 data", _DECOMPRESS, _starts(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")),
    _Unread("xz data", _DECOMPRESS, _starts(rb"\xfd7zXZ\x00")),
    _Unread("LZ4 data", _DECOMPRESS, _starts(rb"\x04\x22\x4d\x18")),
    _Unread("Snappy data", _DECOMPRESS, _starts(rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY\x00")),
    _Unread("Hadoop's Snappy data", _DECOMPRESS, _is_hadoop_snappy),
    _Unread(
        "TensorFlow's Snappy data",
        'read it with tf.data.TFRecordDataset(path, "SNAPPY"), and write it as GZIP or plain',
        _is_tensorflow_snappy,
    ),
    _Unread("a tar archive", _UNPACK, _starts(rb".{257}ustar")),
    _Unread("a 7z archive", _UNPACK, _starts(rb"7z\xbc\xaf\x27\x1c")),
    # Data sets.
    _Unread(
        "an ArrayRecord or Riegeli file",
        'read it with array_record, or prepare the data set with file_format="tfrecord"',
        _starts(rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"),
    ),
    _Unread("a Parquet file", "read it with pyarrow.parquet", _starts(rb"PAR1")),
    _Unread("an Arrow file", "read it with pyarrow.ipc", _starts(rb"ARROW1\x00\x00")),
    _Unread("an Avro file", "read it with fastavro", _starts(rb"Obj\x01")),
    _Unread("an HDF5 file", "read it with h5py", _starts(rb"\x89HDF\r\n\x1a\n")),
    _Unread("a MATLAB file", "read it with scipy.io.loadmat", _starts(rb"MATLAB 5\.0 MAT-file")),
    _Unread(
        "an image", "read it with Pillow", _starts(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xdb-\xef]")
    ),
    # Programs and models.
    _Unread(
        "StableHLO or other MLIR text",
        _AS_HLO,
        _text_starts(
            rb'(?://[^\n]*+\s*+)*+(?:module\s++(?:@|attributes|\{)|func\.func\s|"builtin\.module"'
            rb"|#loc\d*+ = )"
        ),
    ),
    _Unread("StableHLO or other MLIR bytecode", _AS_HLO, _starts(rb"ML\xefR")),
    _Unread(
        "a SavedModel's graph",
        "name its folder to read its weights",
        _starts(rb"\x08\x01\x12[\x80-\xff]{1,4}[\x01-\x7f]\x0a"),
    ),
    _Unread(
        "a checkpoint's .meta file, which has only the graph",
        "name the checkpoint's prefix or folder to read its weights",
        # Its first field lists the graph's ops, perhaps after a version.
        _starts(rb"\x0a%s(?:\x0a.[ -~]*?)?\x12%s\x0a%s\x0a.[A-Z_]\w" % (3 * (_VARINT,))),
    ),
    _Unread(
        "a list of checkpoints",
        "name its folder to read the latest",
        _text_starts(rb"model_checkpoint_path:"),
    ),
    _Unread("a PyTorch checkpoint", _AS_TENSORS, _zip_starts_with(rb"[^\0/]*+/data\.pkl")),
    _Unread("a TensorFlow Lite model", "read it with LiteRT", _starts(rb".{4}TFL3")),
    _Unread(
        "a function that jax.export serialized",
        "load it with jax.export.deserialize, and call it with "
        'XLA_FLAGS="--xla_dump_to=FOLDER --xla_dump_hlo_snapshots"',
        _is_jax_export,
    ),
    _Unread("a GGUF model", "read it with the gguf package", _starts(rb"GGUF[\x01-\x09]\x00")),
    _Unread(
        "an ONNX model",
        "read it with the onnx package",
        _starts(rb"\x08[\x03-\x1f]\x12.(?:pytorch|[a-z0-9_]*onnx)"),
    ),
    _Unread(
        "a pickle, which is never read", _AS_TENSORS, _starts(rb"\x80[\x02-\x05][\x8a\x95(\]c}]")
    ),
    _Unread(
        "a ZIP archive",
        _UNPACK,
        _zip_starts_with(rb"(?![^\0]*\.npy)"),  # An .npz is read.
    ),
    _Unread("UTF-16 text", "save it as UTF-8", _starts(rb"\xff\xfe[^\0]\0|\xfe\xff\0[^\0]")),
]
