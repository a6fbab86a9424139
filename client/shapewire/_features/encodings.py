"""The encodings of a feature's bytes values, and what each allows. The server has their codecs."""

from __future__ import annotations

from typing import NamedTuple

from shapewire.v1 import records_pb2


class Encoding(NamedTuple):
    number: records_pb2.Encoding
    holds_strings: bool = False
    stores_shapes: bool = False  # If not, a value's length can settle only one free size.
    has_shape_key: bool = False  # Whether the shapes lie in a key of their own.


ENCODINGS: dict[str | None, Encoding] = {
    None: Encoding(records_pb2.ENCODING_UNSPECIFIED, holds_strings=True),
    "raw": Encoding(records_pb2.ENCODING_RAW),
    "tensor_proto": Encoding(
        records_pb2.ENCODING_TENSOR_PROTO, holds_strings=True, stores_shapes=True
    ),
    "raw_with_shape": Encoding(
        records_pb2.ENCODING_RAW_WITH_SHAPE, stores_shapes=True, has_shape_key=True
    ),
}
ENCODING_NAMES = {encoding.number: name for name, encoding in ENCODINGS.items()}
ENCODING_NUMBERS = {name: encoding.number for name, encoding in ENCODINGS.items() if name}
