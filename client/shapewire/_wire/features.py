"""Which Feature messages are valid, and what each means."""

from __future__ import annotations

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MAX_FEATURES, MAX_RANK
from shapewire._base.options import checked_compression
from shapewire._errors import Error, InvalidArgumentError, located, quote
from shapewire._features.encodings import ENCODING_NAMES, ENCODINGS, Encoding
from shapewire._features.feature import feature_message, feature_of
from shapewire._literal import memory_of
from shapewire._literal.proto import read_literal_proto
from shapewire._shape import FREE, INT64_MAX, bounds_of, is_dynamic, is_row_major, spell
from shapewire._shape.element_types import ELEMENT_TYPES, STRING, type_name_of
from shapewire._strings import StringTensor, string_dimensions, strings_from_message
from shapewire._wire.images import ImageSpec
from shapewire.v1 import records_pb2, stream_pb2

Values: TypeAlias = ByteArray | StringTensor  # Elements in a row: their bytes, or their strings.


@dataclass(frozen=True)
class ColumnType:
    """What a feature is read into, however it is stored."""

    type_name: str
    dimensions: tuple[int, ...]  # In one record.

    @cached_property
    def levels(self) -> int:
        """How deep its lists are nested: it has one level for each size up to the last free one."""
        return max((at + 1 for at, size in enumerate(self.dimensions) if size == FREE), default=0)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Of a record, or of one item of the innermost lists."""
        return self.dimensions[self.levels :]

    @property
    def is_ragged(self) -> bool:
        return self.levels > 0

    @property
    def may_be_empty(self) -> bool:
        return self.dimensions[:1] == (FREE,)

    @cached_property
    def items(self) -> int:
        return math.prod(self.sizes)

    @property
    def item_size(self) -> int:
        """For a string, that of its offset."""
        return 8 if self.type_name == STRING else ELEMENT_TYPES[self.type_name].size

    def __str__(self) -> str:
        return spell(self.type_name, self.dimensions)


@dataclass(frozen=True)
class FeatureSpec(ColumnType):
    """A checked Feature message: a column's type, and how its values are stored."""

    encoding: str | None = None
    compression: stream_pb2.Compression = stream_pb2.COMPRESSION_UNSPECIFIED
    name: str = ""
    default: Values | None = None  # Its elements, or one element to fill a fixed shape with.
    needs_steps: bool = False  # Whether only a feature list will do.
    row_lengths: int = 0
    sequences: tuple[int, ...] = ()  # Those whose lengths its leading sizes are.
    is_only_checked: bool = False
    image: ImageSpec | None = None  # How to decode its strings.

    @cached_property
    def decoded(self) -> FeatureSpec:
        """The column that is sent: its images, if it has them, and otherwise itself."""
        if not self.image:
            return self
        dimensions = self.dimensions + self.image.dimensions
        return FeatureSpec(self.image.type_name, dimensions, name=self.name)


RAW_RECORD = FeatureSpec(STRING, ())  # The one column of a read with no features.


def sent_features(features: Sequence[FeatureSpec]) -> list[FeatureSpec]:
    """Returns the features whose columns are sent: those before any that is only checked."""
    return list(itertools.takewhile(lambda f: not f.is_only_checked, features)) or [RAW_RECORD]


def specs_of(messages: Sequence[records_pb2.Feature]) -> list[FeatureSpec]:
    if len(messages) > MAX_FEATURES:
        raise InvalidArgumentError(f"at most {MAX_FEATURES} features, but got {len(messages)}")
    specs: dict[str, FeatureSpec] = {}
    sent = sum(not message.is_only_checked for message in messages)
    for message in messages:
        try:
            if message.name in specs:
                raise InvalidArgumentError("it is listed twice")
            if message.is_only_checked != (len(specs) >= sent) or not sent:
                raise InvalidArgumentError("those that are only checked must follow the others")
            specs[message.name] = _spec_of(message)
        except Error as error:
            raise located(error, f"feature {quote(message.name)}") from None
    return list(specs.values())


def with_sequence_checks(
    messages: Sequence[records_pb2.Feature], declared: Sequence[records_pb2.Feature]
) -> list[records_pb2.Feature]:
    """Returns the messages, with the sequences of those that are as a TFDS folder declares them.

    If a sequence's length would rest only on declared widths, one more of its features is added as
    a check: one with a plain number for each item or, if nothing else would check it, any other.
    """
    by_name = {message.name: copy.deepcopy(message) for message in messages}
    chosen: dict[int, list[records_pb2.Feature]] = defaultdict(list)
    others: dict[int, list[records_pb2.Feature]] = defaultdict(list)
    for feature in (feature for feature in declared if feature.sequences):
        if not (own := by_name.get(feature.name)):
            others[feature.sequences[0]].append(feature)
        elif own == feature_message(feature.name, feature_of(feature)):
            own.sequences.extend(feature.sequences)
            chosen[feature.sequences[0]].append(feature)
    for sequence, features in chosen.items():
        if others[sequence] and all(len(feature.dimensions) > 1 for feature in features):
            check = copy.deepcopy(min(others[sequence], key=_costs))
            if len(features) == 1 or not any(_costs(check)):
                check.is_only_checked = True
                by_name[check.name] = check
    return list(by_name.values())


def _costs(feature: records_pb2.Feature) -> tuple[bool, bool, bool]:
    """Says in which ways a feature is more than a plain number for each item, the worst first."""
    return bool(feature.encoding), feature.type == STRING, len(feature.dimensions) > 1


def _spec_of(message: records_pb2.Feature) -> FeatureSpec:
    if message.encoding not in records_pb2.Encoding.values():
        raise InvalidArgumentError(f"encoding {message.encoding} is not a value of Encoding")
    spec = FeatureSpec(
        type_name_of(message.type),
        tuple(message.dimensions),
        ENCODING_NAMES.get(message.encoding),
        checked_compression(message.compression),
        message.name,
        needs_steps=message.is_feature_list,
        row_lengths=message.row_lengths,
        sequences=tuple(message.sequences[: len(message.dimensions)]),
        is_only_checked=message.is_only_checked,
        image=ImageSpec.of(message.image) if message.HasField("image") else None,
    )
    encoding = ENCODINGS[spec.encoding]
    _check_sizes(spec)
    if spec.image:
        if spec.type_name != STRING:
            raise InvalidArgumentError(f"only strings can be decoded as images, but it is {spec}")
        _check_sizes(spec.decoded)
    _check_free_sizes(spec, encoding)
    if not spec.encoding and spec.type_name in ("c64", "c128"):
        raise InvalidArgumentError(
            f"an Example's lists hold no complex numbers; {spec.type_name} needs an encoding"
        )
    if spec.type_name == STRING and not encoding.holds_strings:
        raise InvalidArgumentError("strings cannot be raw elements; leave the encoding out")
    if spec.compression and not spec.encoding and spec.type_name != STRING:
        raise InvalidArgumentError("only bytes can be compressed; give the encoding too")
    if message.WhichOneof("default_value"):
        return replace(spec, default=_default(message, spec))
    return spec


def _check_sizes(column: ColumnType) -> None:
    known = string_dimensions([size for size in column.dimensions if size != FREE])
    if len(column.dimensions) >= MAX_RANK or (column.is_ragged and 0 in known):
        raise InvalidArgumentError(f"{column} has too many dimensions, or ragged rows of nothing")
    if column.item_size * math.prod(size for size in known if size) > INT64_MAX:
        raise InvalidArgumentError(f"the sizes of {column} are too large to count in 63 bits")


def _check_free_sizes(spec: FeatureSpec, encoding: Encoding) -> None:
    if spec.needs_steps and not spec.dimensions:
        raise InvalidArgumentError(f"a feature list needs a size for its steps, but is {spec}")
    if spec.needs_steps and (spec.row_lengths or encoding.has_shape_key):
        raise InvalidArgumentError("a feature list has neither row lengths nor stored shapes")
    if encoding.has_shape_key and (spec.row_lengths or spec.levels < 2):
        raise InvalidArgumentError(
            f"{spec.encoding} is for a free size after the first, with no row lengths; got {spec}"
        )
    nested = spec.dimensions[: spec.row_lengths + 1]
    if spec.row_lengths and nested.count(FREE) <= spec.row_lengths:
        raise InvalidArgumentError(
            f"row_lengths={spec.row_lengths} needs {spec.row_lengths + 1} leading free sizes, "
            f"but got {spec}"
        )
    if not encoding.stores_shapes and spec.dimensions[spec.row_lengths + 1 :].count(FREE) > 1:
        raise InvalidArgumentError(
            f"a value's length settles one free size after the first, but {spec} has more; "
            "it needs an encoding that stores the shape"
        )


def _default(message: records_pb2.Feature, spec: FeatureSpec) -> Values:
    values: Values
    if message.HasField("default_strings"):
        strings = strings_from_message(message.default_strings)
        type_name, sizes, values = STRING, strings.shape, strings.reshape(-1)
    else:
        literal = read_literal_proto(message.default_array.SerializeToString())
        shape = literal.shape
        if is_dynamic(shape) or not is_row_major(shape):
            raise InvalidArgumentError(f"a default must be static and row-major, but is {shape}")
        type_name, sizes, values = shape.element_type, bounds_of(shape), memory_of(literal)
    if spec.levels > 1:
        if type_name != spec.type_name or not spec.may_be_empty or sizes[:1] != (0,):
            raise InvalidArgumentError(
                f"the default of {spec} can only be [], and only if its first size is free"
            )
        return values
    is_rows = bool(sizes) and sizes[1:] == spec.sizes
    fits = is_rows if spec.is_ragged else sizes in (spec.sizes, ())
    if type_name != spec.type_name or not fits:
        raise InvalidArgumentError(f"the default must be {spec}, but is {spell(type_name, sizes)}")
    return values
