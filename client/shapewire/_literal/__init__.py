"""XLA's literal: an array with its shape and layout, a tuple of literals, or a token."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shapewire._base.buffers import Array, ByteArray, Bytes, bytes_of, shaped
from shapewire._base.protobuf import parse_message
from shapewire._errors import InvalidArgumentError
from shapewire._literal.conversion import refuse_masked
from shapewire._shape import Shape, bounds_of, brief, host_bytes, is_dynamic, layout_of, on_host
from shapewire._shape.element_types import clear_unused_bits, element_type_of
from shapewire._shape.text import as_shape
from shapewire.v1 import xla_data_pb2

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class Literal:
    """A value with an XLA shape. Make one with the class methods, or get one from a client."""

    def __init__(
        self,
        shape: Shape,
        *,
        _memory: ByteArray | None = None,
        _dynamic_sizes: Sequence[int] = (),
        _members: Sequence[Literal] = (),
    ) -> None:
        if shape.is_array and _memory is None:
            raise TypeError("make a Literal with Literal.from_numpy or Literal.from_proto")
        self._shape = shape
        # The elements in physical order, at the full bounds.
        self._memory = np.empty(0, np.uint8) if _memory is None else _memory
        self._dynamic_sizes = tuple(_dynamic_sizes) if is_dynamic(shape) else ()
        self._members = tuple(_members)
        if is_dynamic(shape):
            check_sizes(shape, self._dynamic_sizes, "dynamic_sizes are")

    @classmethod
    def from_numpy(cls, array: ArrayLike, shape: str | Shape | None = None) -> Literal:
        """Copies an array, none of whose elements may be masked.

        Args:
            shape: Gives the literal a layout or dynamic bounds. It must fit the array's type and
                sizes: nothing is cast.
        """
        refuse_masked(array)
        try:
            values = np.asarray(array)
        except ValueError as error:
            raise InvalidArgumentError(f"the value is not an array: {error}") from None
        element = element_type_of(values.dtype)
        target = Shape(element.name, values.shape) if shape is None else on_host(as_shape(shape))
        if target.element_type != element.name:
            raise InvalidArgumentError(f"the array is {element.name}, not {brief(target)}")
        check_sizes(target, values.shape, "the array's sizes are")
        if not values.dtype.isnative:
            values = values.astype(element.dtype)
        memory = np.zeros(host_bytes(target), np.uint8)
        _logical_view(memory, target, values.shape)[...] = values
        return cls(target, _memory=clear_unused_bits(memory, element), _dynamic_sizes=values.shape)

    @classmethod
    def from_tuple(cls, members: Iterable[Literal]) -> Literal:
        """A tuple of these literals, in which `literal[i]` is a member."""
        members = tuple(members)
        shape = Shape("tuple", tuple_shapes=tuple(member.shape for member in members))
        return cls(shape, _members=members)

    @classmethod
    def token(cls) -> Literal:
        """XLA's token, which orders operations and has no data."""
        return cls(Shape("token"))

    @classmethod
    def from_proto(cls, message: xla_data_pb2.Literal | Bytes) -> Literal:
        """Reads a Literal or an xla.LiteralProto, as a message or as serialized bytes."""
        from shapewire._literal.proto import read_literal_proto  # It builds on this module.

        if isinstance(message, bytes | bytearray | memoryview):
            return read_literal_proto(bytes(message))
        if not hasattr(message, "SerializeToString"):
            raise InvalidArgumentError(
                f"wanted a Literal message or its bytes, but got {type(message).__name__}"
            )
        return read_literal_proto(message.SerializeToString())

    def to_proto(self) -> xla_data_pb2.Literal:
        """The message that XLA writes for this literal. Protobuf limits it to 2 GiB."""
        return parse_message(xla_data_pb2.Literal, self.to_proto_bytes())

    def to_proto_bytes(self) -> bytes:
        """`to_proto().SerializeToString()`, with one copy of the data instead of four."""
        from shapewire._literal.proto import literal_proto_bytes

        return literal_proto_bytes(self)

    @property
    def shape(self) -> Shape:
        """The element type, sizes and layout."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy or ml_dtypes type of an array's elements."""
        return self._shape.dtype

    def to_numpy(self) -> Array:
        """The elements in logical order: writable, C-contiguous, and cut to any dynamic sizes.

        A row-major literal shares its memory with the result; any other is copied.
        """
        view = view_of(self)
        if not view.flags.c_contiguous:
            return view.copy()
        if not view.flags.writeable:
            self._memory = self._memory.copy()
        return view_of(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.to_numpy()
        if copy is False and array.size and not np.may_share_memory(array, self._memory):
            raise ValueError(f"a literal of shape {self._shape} cannot be viewed without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __getitem__(self, index: int) -> Literal:
        """A tuple's member."""
        return self._tuple_members()[index]

    def __iter__(self) -> Iterator[Literal]:
        return iter(self._tuple_members())

    def __eq__(self, other: object) -> bool:
        """Compares the shapes, and the bits within any dynamic sizes. So a NaN equals itself."""
        if not isinstance(other, Literal):
            return NotImplemented
        if self._shape != other._shape or self._dynamic_sizes != other._dynamic_sizes:
            return False
        if self._shape.is_array:
            return np.array_equal(bytes_of(view_of(self)), bytes_of(view_of(other)))
        return self._members == other._members

    def __repr__(self) -> str:
        return f"<Literal {self._shape}>"

    def _tuple_members(self) -> tuple[Literal, ...]:
        if not self._shape.is_tuple:
            raise InvalidArgumentError(
                f"{brief(self._shape)} is not a tuple; index the result of to_numpy() instead"
            )
        return self._members


# What the SDK and the server need of a literal. These are functions, so as not to be public API.


def literal_over(shape: Shape, memory: ByteArray, dynamic_sizes: Sequence[int] = ()) -> Literal:
    """Wraps `memory` as a literal. It holds the elements in physical order, at the bounds."""
    return Literal(shape, _memory=memory, _dynamic_sizes=dynamic_sizes)


def memory_of(literal: Literal) -> ByteArray:
    return literal._memory


def dynamic_sizes_of(literal: Literal) -> tuple[int, ...]:
    return literal._dynamic_sizes


def members_of(literal: Literal) -> tuple[Literal, ...]:
    """Returns a tuple's members. An array or a token has none."""
    return literal._members


def view_of(literal: Literal) -> Array:
    """Views the elements in logical order, cut to any dynamic sizes."""
    shape = literal.shape
    if not shape.is_array:
        hint = "; take a member with literal[i]" if shape.is_tuple else ""
        raise InvalidArgumentError(f"{brief(shape)} is not an array{hint}")
    return _logical_view(literal._memory, shape, literal._dynamic_sizes)


def _logical_view(memory: ByteArray, shape: Shape, sizes: Sequence[int]) -> Array:
    major_to_minor = layout_of(shape).minor_to_major[::-1]
    physical = shaped(memory.view(shape.dtype), [bounds_of(shape)[axis] for axis in major_to_minor])
    logical = physical.transpose([major_to_minor.index(axis) for axis in range(physical.ndim)])
    live_corner: tuple[Any, ...] = (*map(slice, sizes), ...)
    return np.asarray(logical[live_corner])


def check_sizes(shape: Shape, sizes: Sequence[int], subject: str) -> None:
    fits = len(sizes) == len(bounds_of(shape)) and all(
        0 <= size <= bound if dynamic else size == bound
        for size, bound, dynamic in zip(
            sizes, bounds_of(shape), shape.is_dynamic_dimension, strict=True
        )
    )
    if not fits:
        raise InvalidArgumentError(f"{subject} {list(sizes[:32])}, which do not fit {brief(shape)}")
