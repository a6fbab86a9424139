"""safetensors: a u64 length, a JSON header, then every tensor's bytes with no gaps."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.limits import MAX_SAFETENSORS_HEADER_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, quote
from shapewire._literal import Literal
from shapewire._shape import Shape, brief, element_of, whole_number, with_element_bits
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire._wire.tensors import array_info
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.dumps.entries import (
    Metadata,
    Reading,
    at_its_bounds,
    check_tensor_count,
    naming,
    require_size,
)
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import (
    StoredTensor,
    array_shape,
    indexed_tensor,
    is_stored_verbatim,
    only_piece,
)
from shapewire_server.runtime.allowance import Allowance

_TYPES = {e.safetensors: name for name, e in ELEMENT_TYPES.items() if e.safetensors}
_TYPES |= {"F4": "f4e2m1fn", "F6_E2M3": "f6e2m3fn", "F6_E3M2": "f6e3m2fn"}  # These share bytes.
_JSON_BYTES_PER_BYTE = 24
_GROUPS_AT_ONCE = 1 << 16


def claims(file: IndexReader) -> bool:
    return file.start[4:8] == bytes(4) and file.start[8:].lstrip(b" \t\r\n").startswith(b"{")


def index(file: IndexReader, allowance: Allowance) -> Reading:
    size = int.from_bytes(file.read(0, 8, "the header's length"), "little")
    file.require(8, size, "the header")
    whole_number("the header's length", size, 2, MAX_SAFETENSORS_HEADER_BYTES)
    text = bytes(file.read(8, size, "the header"))
    check_tensor_count(text.count(b'"data_offsets"'))
    header = parse_json_object(text, "the header", allowance)
    if (metadata := header.pop("__metadata__", None)) and isinstance(metadata, dict):
        yield Metadata(_as_strings(metadata))
    body_start, ranges = 8 + size, []
    body_bytes = file.size - body_start
    for name, described in header.items():
        with naming(name):
            shape, start, end = _describe(described, body_bytes)
            _check_size(shape, end - start)
        ranges.append((start, end))
        piece = Piece(offset=body_start + start, size=end - start)
        yield indexed_tensor(name, array_info(shape), piece, is_verbatim=is_stored_verbatim(shape))
    position = 0
    for start, end in [*sorted(ranges), (body_bytes, body_bytes)]:
        if start != position:
            raise InvalidArgumentError(f"the tensors overlap or leave a gap at byte {position}")
        position = end


def decode(stored: StoredTensor) -> Task[Literal]:
    shape = array_shape(stored.info)
    if element_of(shape).bits != 6:
        return (yield from stored.unpack(_packed(shape)))
    _check_size(shape, only_piece(stored.pieces).size)
    return (yield from _spread_f6(shape, (yield from stored.read()), stored.allowance))


def parse_json_object(text: bytes, what: str, allowance: Allowance) -> dict[str, Any]:
    allowance.hold(_JSON_BYTES_PER_BYTE * len(text))
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)
        "".join(header.keys()).encode()  # Refuses lone surrogates.
    except (ValueError, RecursionError, AttributeError) as error:
        raise InvalidArgumentError(f"{what} is not a JSON object: {error}") from None
    return dict(header)


def _as_strings(metadata: dict[str, Any]) -> bytes:
    """Gives the metadata as JSON strings. The library wants those, but some writers differ."""
    strings = {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()}
    return json.dumps(strings).encode()


def _describe(described: Any, body_bytes: int) -> tuple[Shape, int, int]:
    match described:
        case {"dtype": str(dtype), "shape": list(sizes), "data_offsets": [start, end]}:
            pass
        case _:
            raise InvalidArgumentError("wanted a dtype, a shape and two data_offsets")
    if dtype not in _TYPES:
        raise InvalidArgumentError(f"dtype {quote(dtype)} is not one of {', '.join(_TYPES)}")
    shape = Shape(_TYPES[dtype], tuple(sizes))
    end = whole_number("the end of its data (is the file cut short?)", end, 0, body_bytes)
    return shape, whole_number("the start of its data", start, 0, end), end


def _packed(shape: Shape) -> Shape:
    bits = element_of(shape).bits
    return with_element_bits(shape, bits) if bits in (4, 6) else shape


def _check_size(shape: Shape, size: int) -> None:
    require_size(brief(shape), _packed(shape).byte_size, size)
    if element_of(shape).bits == 6 and shape.element_count % 4:
        raise InvalidArgumentError(f"{brief(shape)} does not fill a whole number of bytes")


def _spread_f6(shape: Shape, data: ByteArray, allowance: Allowance) -> Task[Literal]:
    """Unpacks four elements from each three bytes, low bits first, as DLPack and ONNX do."""
    allowance.reserve(shape.element_count, brief(shape))
    memory = allocate(shape.element_count)
    stored, elements = data.reshape(-1, 3), memory.reshape(-1, 4)
    for at in range(0, len(stored), _GROUPS_AT_ONCE):
        low, middle, high = stored[at : at + _GROUPS_AT_ONCE].T
        spread = [low, low >> 6 | middle << 2, middle >> 4 | high << 4, high >> 2]
        elements[at : at + _GROUPS_AT_ONCE] = np.stack(spread, axis=1) & 0x3F
        yield None
    return at_its_bounds(shape, memory.data)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members
