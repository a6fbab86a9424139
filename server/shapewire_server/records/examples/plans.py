"""What the native pass is told of each feature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shapewire._base.buffers import allocate
from shapewire._errors import InvalidArgumentError, quote
from shapewire._shape import FREE
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import StringTensor
from shapewire._wire.features import RAW_RECORD, FeatureSpec
from shapewire.v1 import stream_pb2
from shapewire_server.formats.numbers import number_format
from shapewire_server.formats.tensor_proto import TYPE_NAMES
from shapewire_server.native import _loops
from shapewire_server.native._loops import Form
from shapewire_server.native.libraries import LIBDEFLATE, RECORD_FINDER
from shapewire_server.records.examples.lists import (
    BYTES_LIST,
    FLOAT_LIST,
    INT64_LIST,
    LIST_TYPES,
)

_LIST_FORMS = {INT64_LIST: Form.INT64S, FLOAT_LIST: Form.FLOATS, BYTES_LIST: Form.STRINGS}
_ENCODED_FORMS = {"raw": Form.RAW, "tensor_proto": Form.TENSOR_PROTO}


def keys_of(feature: FeatureSpec) -> list[FeatureSpec]:
    """A spec for each key that the feature is stored under. The last key has its values."""

    def integers(key: str) -> FeatureSpec:
        default = None if feature.default is None else allocate(0)
        return FeatureSpec(f"{feature.name}/{key}", "s64", (FREE,), default=default)

    if feature.encoding == "raw_with_shape":
        return [integers("shape"), replace(feature, name=f"{feature.name}/value")]
    if not feature.row_lengths:
        return [feature]
    lengths = [integers(f"ragged_row_lengths_{level}") for level in range(feature.row_lengths)]
    name, dimensions = f"{feature.name}/ragged_flat_values", feature.dimensions[len(lengths) :]
    return [*lengths, replace(feature, name=name, dimensions=dimensions, row_lengths=0)]


def stored_kind(key: FeatureSpec) -> int:
    if key.encoding or key.type_name == STRING:
        return BYTES_LIST
    return FLOAT_LIST if ELEMENT_TYPES[key.type_name].is_float else INT64_LIST


def is_encoded(key: FeatureSpec) -> bool:
    return bool(key.encoding or key.compression)


def needs_python(key: FeatureSpec) -> bool:
    """Nested lists, ZSTD, TensorProtos of strings, and encoded types with spare bits to clear."""
    if key.levels > 1 or key.compression == stream_pb2.COMPRESSION_ZSTD:
        return True
    return bool(key.encoding) and (key.type_name == STRING or ELEMENT_TYPES[key.type_name].bits < 8)


def native_pass(keys: Sequence[FeatureSpec], is_deferred: Sequence[bool]) -> _loops.RecordPass:
    """With no keys, the one column is the records themselves."""
    names: dict[bytes, None] = {}
    for key in keys:
        if key.name.encode() in names:
            raise InvalidArgumentError(f"two features read the key {quote(key.name)}")
        names[key.name.encode()] = None
    plans = list(map(_plan, keys, is_deferred)) or [_plan(RAW_RECORD, False)]
    return _loops.RecordPass(RECORD_FINDER, LIBDEFLATE, list(names), plans)


def _plan(key: FeatureSpec, is_deferred: bool) -> _loops.ColumnPlan:
    kind = stored_kind(key)
    if is_deferred:
        type_name = STRING if kind == BYTES_LIST else key.type_name
        key = FeatureSpec(key.name, type_name, (FREE,), needs_steps=key.needs_steps)
    default, blocks = key.default, None
    if default is not None:
        blocks = default.tolist() if isinstance(default, StringTensor) else [default.tobytes()]
    is_cast = not key.encoding and key.type_name != LIST_TYPES[kind]
    return _loops.ColumnPlan(
        form=_ENCODED_FORMS[key.encoding] if key.encoding else _LIST_FORMS[kind],
        item_size=key.item_size,
        sizes=key.sizes,
        is_ragged=key.is_ragged,
        is_deferred=is_deferred,
        takes_context=not key.needs_steps,
        takes_zlib=key.compression in (stream_pb2.COMPRESSION_ZLIB, stream_pb2.COMPRESSION_AUTO),
        takes_gzip=key.compression in (stream_pb2.COMPRESSION_GZIP, stream_pb2.COMPRESSION_AUTO),
        cast=number_format(ELEMENT_TYPES[key.type_name]) if is_cast else None,
        dtypes=[n for n, name in TYPE_NAMES.items() if name == key.type_name]
        if key.encoding
        else (),
        default_blocks=blocks,
    )
