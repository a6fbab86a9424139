"""What every dump format gives: named tensors, and what else there is to say of the file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from shapewire._base.buffers import Bytes, view_bytes
from shapewire._base.limits import MAX_DUMP_TENSORS
from shapewire._base.tasks import Pause
from shapewire._errors import Error, InvalidArgumentError, ResourceExhaustedError, located, quote
from shapewire._literal import Literal, literal_over, members_of, memory_of
from shapewire._literal.proto import read_literal_task
from shapewire._shape import Shape, brief, host_bytes, on_host
from shapewire._shape.proto import Bounds
from shapewire._wire.tensors import Tensor, array_info
from shapewire.v1.dumps_pb2 import NamedTensor, Piece
from shapewire_server.formats.packed import PackedElements
from shapewire_server.runtime.allowance import Allowance


class LoadedTensor(NamedTuple):
    name: str
    tensor: Tensor
    missing_elements: int = 0


class LeftOut(NamedTuple):
    """A tensor that the file names, but whose values cannot be read."""

    name: str
    reason: str


class Note(NamedTuple):
    """A remark on the file as a whole. A tensor that it lacks is a LeftOut instead."""

    text: str


class Alias(NamedTuple):
    """What else the file calls a tensor."""

    name: str
    alias: str


class Unchecked(NamedTuple):
    """A ZIP member that holds all the tensors. Its CRC-32 is checked before any is given out."""

    member: Piece


class Metadata(NamedTuple):
    """The file's own metadata, as a JSON object of strings."""

    json: bytes


# What a format's reader yields. A NamedTensor is an `IndexedTensor`, whose bytes are not yet read.
Reading: TypeAlias = Iterator[
    LoadedTensor | NamedTensor | LeftOut | Note | Alias | Unchecked | Metadata | Pause
]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts a tensor's name in front of any error."""
    try:
        yield
    except Error as error:
        raise located(error, quote(name, 200)) from None


def check_tensor_count(count: int) -> None:
    if count > MAX_DUMP_TENSORS:
        raise ResourceExhaustedError(f"the file has more than {MAX_DUMP_TENSORS} tensors")


def require_size(what: str, wanted: int, size: int) -> None:
    if size != wanted:
        raise InvalidArgumentError(f"{what} needs {wanted} bytes, but has {size}")


def repeat_mark(repeat: int) -> str:
    """Returns the suffix, such as "@1", for names past the first partition or iteration."""
    return f"@{repeat}" if repeat else ""


class UniqueNames:
    """Gives a name that comes again, or is among those `taken`, its `repeat_mark`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.seen = Counter(taken)

    def add(self, name: str) -> str:
        unique = name
        while unique in self.seen:  # A file may have names that already end with a mark.
            unique = name + repeat_mark(self.seen[name])
            self.seen[name] += 1
        self.seen[unique] = 1
        return unique


def bounds_for(allowance: Allowance) -> Bounds:
    return Bounds(allowance.hold, MAX_DUMP_TENSORS)


def proto_entries(name: str, data: Bytes, allowance: Allowance, mark: str = "") -> Reading:
    """Yields the arrays in a serialized LiteralProto."""
    try:
        literal = yield from read_literal_task(data, bounds_for(allowance))
    except InvalidArgumentError as error:
        raise located(error, name + mark) from None
    yield from _leaves(name, literal, allowance, mark)


def at_its_bounds(shape: Shape, memory: Bytes) -> Literal:
    sizes = array_info(shape).dynamic_sizes
    return literal_over(on_host(shape), view_bytes(memory), sizes)


def packed_literal(
    shape: Shape, data: Bytes, allowance: Allowance, big_endian: bool = False
) -> Literal:
    """Reads `data`, which must be exactly the array. The result is a view where possible."""
    require_size(brief(shape), shape.byte_size, len(data))
    allowance.produce(host_bytes(shape), brief(shape))
    elements = PackedElements(shape, big_endian)
    if elements.needs_conversion:
        allowance.hold(2 * host_bytes(shape))
        data = elements.convert(view_bytes(data))[: host_bytes(shape)].data
    return at_its_bounds(shape, data)


def _leaves(name: str, literal: Literal, allowance: Allowance, mark: str) -> Iterator[LoadedTensor]:
    if literal.shape.is_array:
        allowance.produce(len(memory_of(literal)), brief(literal.shape))
        yield LoadedTensor(name + mark, literal)
    for index, member in enumerate(members_of(literal)):
        yield from _leaves(f"{name}/{index}", member, allowance, mark)
