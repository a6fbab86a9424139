"""XLA's shapes and layouts. Both are checked when made, so everything else can trust them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from shapewire._base.limits import MAX_ARRAY_SHAPE_BYTES, MAX_RANK, MAX_TUPLE_DEPTH
from shapewire._errors import InvalidArgumentError, quote, shortened
from shapewire._shape.element_types import ELEMENT_TYPES, ElementType
from shapewire.v1 import xla_data_pb2

INT64_MAX = (1 << 63) - 1
FREE = -1  # A size that may differ from one queue element, or one record, to the next.
_NO_SIZE = -(1 << 63)  # How the protos spell `?` in a dimension and `*` in a tile.
_NOT_ARRAYS = ("tuple", "token", "opaque", "buffer")


@dataclass(frozen=True)
class Layout:
    """How an array lies in memory.

    `minor_to_major` lists the dimensions, fastest-varying first. `element_size_in_bits`, the
    `E(n)` of shape text, marks a packed source whose elements share bytes. The other attributes
    describe a device; they are kept, and never move host data. None in a tile is XLA's `*`.
    """

    minor_to_major: tuple[int, ...]
    tiles: tuple[tuple[int | None, ...], ...] = ()
    element_size_in_bits: int = 0
    memory_space: int = 0
    tail_padding_alignment_in_elements: int = 1
    split_configs: tuple[tuple[int, tuple[int, ...]], ...] = ()
    dynamic_shape_metadata_prefix_bytes: int = 0

    def __post_init__(self) -> None:
        order = tuple(whole_number("minor_to_major", number) for number in self.minor_to_major)
        if sorted(order) != list(range(len(order))):
            raise InvalidArgumentError(
                f"minor_to_major {{{_listed(order[:MAX_RANK])}}} "
                f"must list each dimension from 0 to {len(order) - 1} once"
            )
        tiles = tuple(
            tuple(None if size is None else whole_number("a tile size", size, 1) for size in tile)
            for tile in self.tiles
        )
        if not all(tiles):
            raise InvalidArgumentError("a tile needs at least one size")
        splits = tuple(
            (
                whole_number("a split dimension", dimension, 0, len(order) - 1),
                tuple(whole_number("a split index", index) for index in indices),
            )
            for dimension, indices in self.split_configs
        )
        whole_number("element_size_in_bits", self.element_size_in_bits)
        whole_number("memory_space", self.memory_space)
        whole_number("the tail padding", self.tail_padding_alignment_in_elements, 1)
        whole_number("the metadata prefix", self.dynamic_shape_metadata_prefix_bytes)
        vars(self).update(minor_to_major=order, tiles=tiles, split_configs=splits)

    @classmethod
    def from_proto(cls, message: xla_data_pb2.Layout) -> Layout:
        """Reads a Layout message."""
        if (
            message.HasField("physical_shape")
            or message.index_primitive_type
            or message.pointer_primitive_type
        ):
            raise InvalidArgumentError("the layout is sparse; only dense arrays are supported")
        if message.ByteSize() > MAX_ARRAY_SHAPE_BYTES:
            raise InvalidArgumentError(
                f"a layout is past the limit of {MAX_ARRAY_SHAPE_BYTES} bytes"
            )
        return cls(
            tuple(message.minor_to_major),
            tuple(_sizes_from_proto(tile.dimensions) for tile in message.tiles),
            message.element_size_in_bits,
            message.memory_space,
            message.tail_padding_alignment_in_elements or 1,
            tuple((split.dimension, tuple(split.split_indices)) for split in message.split_configs),
            message.dynamic_shape_metadata_prefix_bytes,
        )

    def to_proto(self) -> xla_data_pb2.Layout:
        """XLA's message for this layout."""
        return xla_data_pb2.Layout(
            minor_to_major=self.minor_to_major,
            tiles=[xla_data_pb2.Tile(dimensions=_sizes_to_proto(tile)) for tile in self.tiles],
            element_size_in_bits=self.element_size_in_bits,
            memory_space=self.memory_space,
            tail_padding_alignment_in_elements=self.tail_padding_alignment_in_elements,
            split_configs=[
                xla_data_pb2.SplitConfig(dimension=dimension, split_indices=indices)
                for dimension, indices in self.split_configs
            ],
            dynamic_shape_metadata_prefix_bytes=self.dynamic_shape_metadata_prefix_bytes,
        )

    def __str__(self) -> str:
        tiles = "".join(f"({_listed('*' if n is None else n for n in t)})" for t in self.tiles)
        splits = "".join(f"({number}:{_listed(at)})" for number, at in self.split_configs)
        padding = self.tail_padding_alignment_in_elements
        prefix = self.dynamic_shape_metadata_prefix_bytes
        attributes = [
            (tiles, f"T{tiles}"),
            (padding != 1, f"L({padding})"),
            (self.element_size_in_bits, f"E({self.element_size_in_bits})"),
            (self.memory_space, f"S({self.memory_space})"),
            (splits, f"SC{splits}"),
            (prefix, f"M({prefix})"),
        ]
        shown = "".join(text for is_set, text in attributes if is_set)
        return f"{{{_listed(self.minor_to_major)}{':' if shown else ''}{shown}}}"


@dataclass(frozen=True, repr=False)
class Shape:
    """The type, sizes and layout of an array, or a tuple of shapes, or a token.

    Attributes:
        element_type: XLA's name, such as "f32"; or "tuple", "token", "opaque" or "buffer".
        dimensions: Sizes in logical order. A dynamic one gives its bound, or None for `?`.
        layout: Row-major unless given. None for anything but an array.
        is_dynamic_dimension: One flag per dimension.
        tuple_shapes: The members of a tuple.
    """

    element_type: str
    dimensions: tuple[int | None, ...] = ()
    layout: Layout | None = None
    is_dynamic_dimension: tuple[bool, ...] = ()
    tuple_shapes: tuple[Shape, ...] = ()

    def __post_init__(self) -> None:
        sizes = tuple(self.dimensions)
        check_rank(len(sizes))
        vars(self).update(
            element_type=self.element_type.strip().lower(),
            dimensions=tuple(
                None if size is None else whole_number("a dimension's size", size) for size in sizes
            ),
            is_dynamic_dimension=tuple(map(bool, self.is_dynamic_dimension)),
            tuple_shapes=tuple(self.tuple_shapes),
        )
        if self.tuple_shapes and self.element_type not in ("tuple", "buffer"):
            raise InvalidArgumentError(f"only a tuple has members, not {quote(self.element_type)}")
        if self.is_array:
            self._complete_array()
        else:
            self._check_not_array()

    def _complete_array(self) -> None:
        rank = len(self.dimensions)
        flags = self.is_dynamic_dimension or tuple(size is None for size in self.dimensions)
        if len(flags) != rank:
            raise InvalidArgumentError(
                f"is_dynamic_dimension has {len(flags)} flags, but the rank is {rank}"
            )
        layout = self.layout or Layout(tuple(reversed(range(rank))))
        if len(layout.minor_to_major) != rank:
            raise InvalidArgumentError(
                f"layout {quote(str(layout))} has {len(layout.minor_to_major)} dimensions, "
                f"but the shape has {rank}"
            )
        vars(self).update(layout=layout, is_dynamic_dimension=flags)
        if any(n is None and not flag for n, flag in zip(self.dimensions, flags, strict=True)):
            raise InvalidArgumentError("a dimension with no size must be dynamic")
        known = math.prod(size for size in self.dimensions if size is not None)
        if known * element_of(self).size > INT64_MAX:
            raise InvalidArgumentError(f"{brief(self)} has more than 2^63 - 1 bytes")

    def _check_not_array(self) -> None:
        if self.element_type not in _NOT_ARRAYS:
            raise InvalidArgumentError(
                f"{quote(self.element_type)} is not an element type; "
                f"wanted one of {', '.join(ELEMENT_TYPES)}"
            )
        if self.dimensions or self.layout or self.is_dynamic_dimension:
            raise InvalidArgumentError(f"a {self.element_type} has no dimensions or layout")
        if self.element_type == "buffer" and [s.is_array for s in self.tuple_shapes] != [True]:
            raise InvalidArgumentError("a buffer holds exactly one array")
        if self._depth > MAX_TUPLE_DEPTH:
            raise InvalidArgumentError(f"tuples nest past the limit of {MAX_TUPLE_DEPTH}")

    @classmethod
    def parse(cls, text: str) -> Shape:
        """Reads XLA's shape text, such as `f32[2,3]{0,1}` or `(s32[], token[])`."""
        from shapewire._shape.text import parse_shape  # It builds on this module.

        return parse_shape(text)

    @classmethod
    def from_proto(cls, message: xla_data_pb2.Shape) -> Shape:
        """Reads a Shape message. An array with no layout is row-major."""
        number = message.element_type
        if not number or number not in xla_data_pb2.PrimitiveType.values():
            raise InvalidArgumentError(f"element_type {number} is not one of XLA's types")
        check_rank(max(len(message.dimensions), len(message.is_dynamic_dimension)))
        return cls(
            xla_data_pb2.PrimitiveType.Name(number).lower().removesuffix("_type"),
            _sizes_from_proto(message.dimensions),
            Layout.from_proto(message.layout) if message.HasField("layout") else None,
            tuple(message.is_dynamic_dimension) or (False,) * len(message.dimensions),
            tuple(map(cls.from_proto, message.tuple_shapes)),
        )

    def to_proto(self) -> xla_data_pb2.Shape:
        """The message that XLA writes for this shape, byte for byte."""
        return xla_data_pb2.Shape(
            element_type=self.element_type.upper().replace("OPAQUE", "OPAQUE_TYPE"),
            dimensions=_sizes_to_proto(self.dimensions),
            tuple_shapes=[member.to_proto() for member in self.tuple_shapes],
            layout=self.layout.to_proto() if self.layout else None,
            is_dynamic_dimension=self.is_dynamic_dimension,
        )

    @property
    def is_array(self) -> bool:
        """Whether it has elements of its own, which a tuple or a token does not."""
        return self.element_type in ELEMENT_TYPES

    @property
    def is_tuple(self) -> bool:
        """Whether it is made of `tuple_shapes`."""
        return self.element_type == "tuple"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy or ml_dtypes type of an array's elements."""
        return element_of(self).dtype

    @cached_property
    def element_count(self) -> int:
        """The number of elements in an array, at its bounds."""
        return math.prod(bounds_of(self))

    @cached_property
    def byte_size(self) -> int:
        """The bytes that an array takes in a packed source, allowing for `E(n)`."""
        bits = layout_of(self).element_size_in_bits or 8 * element_of(self).size
        return (self.element_count * bits + 7) // 8

    def __str__(self) -> str:
        if self.is_tuple:
            members = (
                f"/*index={index}*/{member}" if index and index % 5 == 0 else str(member)
                for index, member in enumerate(self.tuple_shapes)
            )
            return f"({', '.join(members)})"
        if self.element_type == "buffer":
            return f"b({self.tuple_shapes[0]})"
        layout = str(self.layout or "")
        return _without_layout(self) + ("" if layout == "{}" else layout)

    def __repr__(self) -> str:
        return f"Shape.parse({str(self)!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Leaves what is cached out of a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _element(self) -> ElementType:
        _require_array(self)
        return ELEMENT_TYPES[self.element_type]

    @cached_property
    def _brief(self) -> str:
        return shortened(_without_layout(self) if self.is_array else str(self), 120)

    @cached_property
    def _serialized(self) -> bytes:
        return self.to_proto().SerializeToString()

    @cached_property
    def _depth(self) -> int:
        return max((member._depth + 1 for member in self.tuple_shapes), default=0)


# What the SDK and the server need of a shape. These are functions, so as not to be public API.


def array_from_proto(message: xla_data_pb2.Shape) -> Shape:
    """Reads an array's shape. A tuple is refused unbuilt, since it may have a million members."""
    if message.tuple_shapes:
        raise InvalidArgumentError(
            f"wanted an array shape, but got a tuple of {len(message.tuple_shapes)}"
        )
    return Shape.from_proto(message)


def serialized(shape: Shape) -> bytes:
    """Returns the bytes of `to_proto`, which are made only once."""
    return shape._serialized


def element_of(shape: Shape) -> ElementType:
    return shape._element


def layout_of(shape: Shape) -> Layout:
    _require_array(shape)
    assert shape.layout is not None
    return shape.layout


def bounds_of(shape: Shape) -> tuple[int, ...]:
    """Returns the sizes at which an array is stored. Refuses a dimension that has none."""
    _require_array(shape)
    if None in shape.dimensions:
        raise InvalidArgumentError(f"{brief(shape)} has a dimension with no size or bound")
    return cast("tuple[int, ...]", shape.dimensions)


def host_bytes(shape: Shape) -> int:
    """Returns an array's bytes in memory, where no element is narrower than a byte."""
    return shape.element_count * shape._element.size


def is_dynamic(shape: Shape) -> bool:
    return any(shape.is_dynamic_dimension)


def is_row_major(shape: Shape) -> bool:
    layout = layout_of(shape)
    order = layout.minor_to_major
    return order == tuple(reversed(range(len(order)))) and not layout.element_size_in_bits


def on_host(shape: Shape) -> Shape:
    """Removes `E(n)` from an array's shape, since a literal's elements never share a byte."""
    return with_element_bits(shape, 0)


def with_element_bits(shape: Shape, bits: int) -> Shape:
    layout = layout_of(shape)
    if layout.element_size_in_bits == bits:
        return shape
    return replace(shape, layout=replace(layout, element_size_in_bits=bits))


def brief(shape: Shape) -> str:
    """Spells a shape briefly, for an error's message."""
    return shape._brief


def spell(type_name: str, sizes: Iterable[object]) -> str:
    """Spells a type and its sizes, such as `f32[?,3]`."""
    return f"{type_name}[{_listed('?' if size in (None, FREE) else size for size in sizes)}]"


def _without_layout(shape: Shape) -> str:
    sizes = (
        f"<={size}" if dynamic and size is not None else size
        for size, dynamic in zip(shape.dimensions, shape.is_dynamic_dimension, strict=True)
    )
    return spell(shape.element_type, sizes)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise InvalidArgumentError(f"rank {rank} is past the limit of {MAX_RANK}")


def _require_array(shape: Shape) -> None:
    if not shape.is_array:
        raise InvalidArgumentError(f"wanted an array shape, but got {brief(shape)}")


def whole_number(what: str, value: object, least: int = 0, most: int = INT64_MAX) -> int:
    if isinstance(value, int | np.integer) and least <= value <= most:
        return int(value)
    wanted = f"from {least} to {'2^63 - 1' if most == INT64_MAX else most}"
    got = value if isinstance(value, int | np.integer) else quote(str(value))
    raise InvalidArgumentError(f"{what} must be a whole number {wanted}, but is {got}")


def _listed(items: Iterable[object]) -> str:
    return ",".join(map(str, items))


def _sizes_from_proto(sizes: Sequence[int]) -> tuple[int | None, ...]:
    return tuple(None if size == _NO_SIZE else size for size in sizes)


def _sizes_to_proto(sizes: Sequence[int | None]) -> list[int]:
    return [_NO_SIZE if size is None else size for size in sizes]
