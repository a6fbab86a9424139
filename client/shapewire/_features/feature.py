"""Describes how to read one feature of tf.train.Example records."""

from __future__ import annotations

import copy
import re
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

from shapewire._base.buffers import Array
from shapewire._base.limits import MAX_RANK
from shapewire._base.options import COMPRESSION_NAMES, choose, compression_of
from shapewire._errors import InvalidArgumentError, located, quote
from shapewire._features.encodings import ENCODING_NAMES, ENCODING_NUMBERS
from shapewire._literal import Literal
from shapewire._literal.conversion import convert
from shapewire._shape import FREE, Shape, is_row_major, spell, whole_number
from shapewire._shape.element_types import STRING, type_name_of
from shapewire._shape.text import as_shape
from shapewire._strings import StringTensor, strings_from_message, strings_to_message
from shapewire.v1 import records_pb2

_TYPE_NAME = re.compile(r"\s*(\w+)\s*(?=\[)")
_TEXT = "text"


@dataclass(frozen=True, eq=False)
class Feature:
    """How to read one feature. Two that read alike are equal, however they are spelled.

    Attributes:
        shape: Its type and sizes in one record, such as "s64[]", "f32[2,3]" or "u8[?,?,3]". A `?`
            is a free size, which makes it ragged. With no encoding, integers and bools are cast
            from an int64_list, and floats from a float_list. One that does not fit is an error.
            The type "text" is read as "string" is, but is stored as text in Parquet and TFDS.
        encoding: For bytes values that hold arrays: "raw" for little-endian elements,
            "tensor_proto" for what `tf.io.serialize_tensor` writes, or "raw_with_shape" for TFDS's
            keys NAME/value and NAME/shape. Several values in a record are joined as rows.
        compression: Of each bytes value: "ZLIB", "GZIP", "ZSTD" or "AUTO".
        default: Stands in where the feature is missing, which is otherwise an error. A scalar
            fills a fixed shape, and `[]` is an empty ragged row.
        sequence: Reads a SequenceExample's feature list, a row a step, even if the context has the
            name too. Without it, the feature list is read where the context lacks the name.
        row_lengths: For TFDS's nested sequences, how many keys NAME/ragged_row_lengths_N there are.
    """

    shape: str | Shape
    encoding: str | None = None
    compression: str | None = None
    default: Any = None
    _: KW_ONLY
    sequence: bool = False
    row_lengths: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "default", copy.deepcopy(self.default))
        hash(self)  # Checks it now.

    def __eq__(self, other: object) -> bool:
        return (
            self._serialized == other._serialized if isinstance(other, Feature) else NotImplemented
        )

    def __hash__(self) -> int:
        return hash(self._serialized)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _serialized(self) -> bytes:
        return _unnamed_message(self).SerializeToString()


def feature_message(name: str, feature: Feature) -> records_pb2.Feature:
    message = records_pb2.Feature.FromString(feature._serialized)
    message.name = name
    return message


def is_text(feature: Feature) -> bool:
    named = _TYPE_NAME.match(str(feature.shape))
    return bool(named and named[1].lower() == _TEXT)


def _unnamed_message(feature: Feature) -> records_pb2.Feature:
    type_name, shape = _typed_shape(feature.shape)
    sizes = [FREE if size is None else size for size in shape.dimensions]
    if list(shape.is_dynamic_dimension) != [size == FREE for size in sizes]:
        raise InvalidArgumentError(
            f"a feature's sizes are fixed or ?, with no bounds; got {quote(str(feature.shape))}"
        )
    if not is_row_major(shape):
        raise InvalidArgumentError(f"a feature is row-major, with no E(n), but got {shape}")
    message = records_pb2.Feature(
        type=type_name,
        is_feature_list=bool(feature.sequence),
        row_lengths=whole_number("row_lengths", feature.row_lengths, 0, MAX_RANK),
        dimensions=sizes,
        encoding=choose("encoding", feature.encoding, ENCODING_NUMBERS)
        if feature.encoding
        else None,
        compression=compression_of(feature.compression),
    )
    if feature.default is not None:
        try:
            _set_default(message, convert(feature.default, type_name))
        except InvalidArgumentError as error:
            raise located(error, "the default") from None
    return message


def feature_of(message: records_pb2.Feature) -> Feature:
    """Returns the Feature that a message describes."""
    default = None
    if message.HasField("default_strings"):
        default = strings_from_message(message.default_strings).tolist()
    elif message.HasField("default_array"):
        default = Literal.from_proto(message.default_array).to_numpy().tolist()
    return Feature(
        spell(_TEXT if message.is_text else message.type, message.dimensions),
        ENCODING_NAMES.get(message.encoding),
        COMPRESSION_NAMES.get(message.compression),
        default,
        sequence=message.is_feature_list,
        row_lengths=message.row_lengths,
    )


def _typed_shape(shape: str | Shape) -> tuple[str, Shape]:
    """Parses a shape whose type may be a string's or NumPy's, which XLA's syntax lacks."""
    named = _TYPE_NAME.match(shape) if isinstance(shape, str) else None
    if not named:
        return as_shape(shape).element_type, as_shape(shape)
    type_name = STRING if named[1].lower() in ("bytes", _TEXT) else type_name_of(named[1])
    return type_name, as_shape(
        ("u8" if type_name == STRING else type_name) + named.string[named.end() :]
    )


def _set_default(message: records_pb2.Feature, default: Array | StringTensor) -> None:
    if message.dimensions[:1] == [FREE] and default.shape == (0,):
        default = default.reshape((0, *(max(0, size) for size in message.dimensions[1:])))
    if isinstance(default, StringTensor):
        message.default_strings.CopyFrom(strings_to_message(default))
    else:
        message.default_array.CopyFrom(Literal.from_numpy(default).to_proto())
