"""Which keys a feature is stored under, and what the native pass is told of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shapewire._errors import InvalidArgumentError, quote
from shapewire._shape import FREE
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import StringTensor
from shapewire._wire.features import RAW_RECORD, FeatureSpec
from shapewire.v1 import stream_pb2
from shapewire_server.formats.numbers import number_format
from shapewire_server.native import _loops
from shapewire_server.native.libraries import LIBDEFLATE, RECORD_FINDER
from shapewire_server.records.codecs import CODECS
from shapewire_server.records.codecs.contract import lengths_key
from shapewire_server.records.codecs.tensor_proto import dtypes_of
from shapewire_server.records.examples.lists import BYTES_LIST, FLOAT_LIST, INT64_LIST, LIST_TYPES


def keys_of(feature: FeatureSpec) -> list[FeatureSpec]:
    """Returns a spec for each key that the feature is stored under. The last has its values."""
    if not (nesting := feature.row_lengths):
        return CODECS[feature.encoding].keys(feature)
    lengths = [lengths_key(feature, f"ragged_row_lengths_{level}") for level in range(nesting)]
    name, dimensions = f"{feature.name}/ragged_flat_values", feature.dimensions[nesting:]
    return [*lengths, replace(feature, name=name, dimensions=dimensions, row_lengths=0)]


def stored_kind(key: FeatureSpec) -> int:
    if key.encoding or key.type_name == STRING:
        return BYTES_LIST
    return FLOAT_LIST if ELEMENT_TYPES[key.type_name].is_float else INT64_LIST


def is_encoded(key: FeatureSpec) -> bool:
    return bool(key.encoding or key.compression)


def needs_python(key: FeatureSpec) -> bool:
    """Says whether the native pass must always defer the key to `finishing`."""
    is_beyond_it = key.levels > 1 or key.compression == stream_pb2.COMPRESSION_ZSTD
    return is_beyond_it or CODECS[key.encoding].native_form(key) is None


def native_pass(keys: Sequence[FeatureSpec], is_deferred: Sequence[bool]) -> _loops.RecordPass:
    """Prepares the pass. With no keys, its one column is the records themselves."""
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
        key = FeatureSpec(type_name, (FREE,), name=key.name, needs_steps=key.needs_steps)
    default, blocks = key.default, None
    if default is not None:
        blocks = default.tolist() if isinstance(default, StringTensor) else [default.tobytes()]
    form = CODECS[key.encoding].native_form(key)
    assert form is not None
    is_cast = not key.encoding and key.type_name != LIST_TYPES[kind]
    return _loops.ColumnPlan(
        form=form,
        item_size=key.item_size,
        sizes=key.sizes,
        is_ragged=key.is_ragged,
        is_deferred=is_deferred,
        takes_context=not key.needs_steps,
        takes_zlib=key.compression in (stream_pb2.COMPRESSION_ZLIB, stream_pb2.COMPRESSION_AUTO),
        takes_gzip=key.compression in (stream_pb2.COMPRESSION_GZIP, stream_pb2.COMPRESSION_AUTO),
        cast=number_format(ELEMENT_TYPES[key.type_name]) if is_cast else None,
        dtypes=dtypes_of(key) if key.encoding else (),
        default_blocks=blocks,
    )
