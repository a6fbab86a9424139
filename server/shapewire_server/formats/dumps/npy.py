"""NumPy's .npy. Pickles are never read."""

from __future__ import annotations

import io
import math
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from shapewire._base.buffers import Array, Bytes, allocate, shaped
from shapewire._base.limits import CHUNK_BYTES, KIB
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._shape import Layout, Shape, brief, spell
from shapewire._shape.element_types import STRING, element_type_of
from shapewire._strings import StringTensor, string_dimensions, trusted_strings
from shapewire._wire.tensors import Tensor, array_info, values_info
from shapewire.v1.dumps_pb2 import Piece
from shapewire.v1.stream_pb2 import TensorInfo
from shapewire_server.formats.dumps.entries import Reading, packed_literal, require_size
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import (
    StoredTensor,
    indexed_tensor,
    is_stored_verbatim,
    only_piece,
)
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.locks import ProcessLock

MAGIC = np.lib.format.MAGIC_PREFIX
HEADER_BYTES = 16 * KIB
UNTYPED = "NumPy saved its elements with no type, as it does for bf16 and f8"

# ml_dtypes gives float8_e5m2 and complex32 these names, which NumPy itself cannot read back.
_FOREIGN_TYPE = re.compile(rb"('descr': '[<>|])(?:f(?=1')|c(?=4'))")
_STRINGS_AT_ONCE = 1 << 13
# Python 3.11's `ast`, which NumPy reads a header with, can fail when two threads are in it.
_EVALUATING = ProcessLock()


class Header(NamedTuple):
    sizes: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]
    length: int

    @property
    def is_untyped(self) -> bool:
        return self.dtype.kind == "V" and not self.dtype.names

    @property
    def layout(self) -> Layout | None:
        return Layout(tuple(range(len(self.sizes)))) if self.is_fortran_order else None

    @property
    def has_strings(self) -> bool:
        return self.dtype.kind in "SU"

    @property
    def shape(self) -> Shape:
        return Shape(element_type_of(self.dtype).name, self.sizes, self.layout)

    def announce(self, file_size: int) -> TensorInfo:
        """Refuses a file that is no tensor, or has the wrong size."""
        if obstacle := self.obstacle():
            raise InvalidArgumentError(obstacle)
        sizes = string_dimensions(self.sizes)
        what = spell(STRING, sizes) if self.has_strings else brief(self.shape)
        require_size(what, math.prod(sizes) * self.dtype.itemsize, file_size - self.length)
        return values_info(STRING, sizes, 0) if self.has_strings else array_info(self.shape)

    def obstacle(self) -> str | None:
        """Says why an undamaged array cannot be a tensor, if it cannot."""
        if self.dtype.hasobject:
            return "it holds pickled objects, which are never read"
        if self.is_untyped:
            return f"{UNTYPED}; save them as .safetensors"
        if self.dtype.names:
            return "it is a structured array; save each field as an array"
        if not self.has_strings:
            try:
                element_type_of(self.dtype)
            except InvalidArgumentError:
                return f"no element type stands for {self.dtype.name}; cast it first"
        return None


def claims(file: IndexReader) -> bool:
    return file.start.startswith(MAGIC)


def index(file: IndexReader, allowance: Allowance) -> Reading:
    header = read_header(file.start)
    if header.is_untyped:
        shape = spell("TYPE", header.sizes) + str(header.layout or "")
        raise InvalidArgumentError(
            f"{UNTYPED}; read it as a packed literal {shape} at offset {header.length}"
        )
    info, size = header.announce(file.size), file.size - header.length
    if header.dtype.isnative and not header.has_strings and is_stored_verbatim(header.shape):
        yield indexed_tensor(
            "array", info, Piece(offset=header.length, size=size), is_verbatim=True
        )
    else:
        yield indexed_tensor("array", info, Piece(size=file.size))


def decode(stored: StoredTensor) -> Task[Tensor]:
    only_piece(stored.pieces)
    return (yield from read_file((yield from stored.read()).data, stored.allowance))


def read_header(start: Bytes) -> Header:
    file = io.BytesIO(_FOREIGN_TYPE.sub(rb"\1V", bytes(start[:HEADER_BYTES]), count=1))
    try:
        with _EVALUATING():
            if np.lib.format.read_magic(file)[0] == 1:
                return Header(*np.lib.format.read_array_header_1_0(file), file.tell())
            return Header(*np.lib.format.read_array_header_2_0(file), file.tell())
    except Exception as error:  # NumPy evaluates the header, and lets through whatever that raises.
        raise InvalidArgumentError(f"the header is broken: {str(error)[:200]}") from None


def read_file(data: memoryview, allowance: Allowance) -> Task[Tensor]:
    header = read_header(data)
    header.announce(len(data))
    body = data[header.length :]
    if header.has_strings:
        return (yield from _read_strings(header, body, allowance))
    return packed_literal(header.shape, body, allowance, not header.dtype.isnative)


def _read_strings(header: Header, body: memoryview, allowance: Allowance) -> Task[StringTensor]:
    """Reads strings without their padding of NULs. Text becomes UTF-8, which is never longer."""
    sizes, width = string_dimensions(header.sizes), header.dtype.itemsize
    count = math.prod(sizes)
    allowance.reserve(len(body) + 8 * (count + 1), spell("string", sizes))
    data, offsets = allocate(len(body)), np.zeros(count + 1, np.int64)
    if body:
        padded = np.frombuffer(body, header.dtype)
        if header.is_fortran_order:
            padded = shaped(padded, sizes[::-1]).T
        step = max(1, min(_STRINGS_AT_ONCE, CHUNK_BYTES // width))
        for at in range(0, count, step):
            part = _unpadded(padded.flat[at : at + step])
            ends = offsets[at] + part.offsets
            data[ends[0] : ends[-1]], offsets[at : at + len(ends)] = part.data, ends
            yield None
    return trusted_strings(data[: offsets[-1]], offsets, sizes)


def _unpadded(padded: Array) -> StringTensor:
    if padded.dtype.kind == "U":
        code_points = padded.view(padded.dtype.byteorder + "u4")
        if code_points.max() > sys.maxunicode:
            raise InvalidArgumentError(f"{code_points.max():#x} is not a Unicode character")
    return StringTensor.from_values(padded.tolist())
