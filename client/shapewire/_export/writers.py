"""The formats that we write. Each keeps the element type, or refuses and says what would."""

from __future__ import annotations

import json
import shlex
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath, PureWindowsPath
from typing import IO

import numpy as np

from shapewire._base.buffers import Array, bytes_of
from shapewire._base.limits import (
    MAX_DUMP_TENSORS,
    MAX_SAFETENSORS_HEADER_BYTES,
    MAX_TENSOR_NAME_BYTES,
)
from shapewire._base.options import choose
from shapewire._errors import InvalidArgumentError, printable, quote
from shapewire._export.outgoing import Outgoing, require_text
from shapewire._export.text_literal import write_text_literal
from shapewire._export.whole_file import whole_file
from shapewire._literal import Literal, literal_over, memory_of, view_of
from shapewire._literal.proto import write_literal_proto
from shapewire._literal.tensor_proto import write_tensor_proto
from shapewire._shape import Shape, element_of, host_bytes, is_dynamic, is_row_major
from shapewire._shape.element_types import ElementType
from shapewire._strings import StringTensor
from shapewire._wire.flags import UsageError
from shapewire._wire.tensors import Tensor

_METADATA_KEY = "__metadata__"
_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Writer:
    name: str
    endings: tuple[str, ...]
    write: Callable[[IO[bytes], Outgoing], None]
    holds: Callable[[ElementType], bool] = lambda element: True
    holds_many: bool = False
    holds_strings: bool = False
    holds_metadata: bool = False

    def can_hold(self, shape: Shape | tuple[int, ...]) -> bool:
        return self.holds(element_of(shape)) if isinstance(shape, Shape) else self.holds_strings


def writer_for(path: str, name: str | None = None, other_endings: Sequence[str] = ()) -> Writer:
    """Picks a writer by name or ending. An error also lists the caller's own `other_endings`."""
    if name is not None:
        return choose("format", name, {writer.name: writer for writer in WRITERS})
    ending = PurePath(path).suffix.lower()
    for writer in WRITERS:
        if ending in writer.endings:
            return writer
    endings = ", ".join(
        [*(ending for writer in WRITERS for ending in writer.endings), *other_endings]
    )
    raise UsageError(f"cannot tell a format from {quote(path, 200)}; end it with one of {endings}")


def fitted(writer: Writer, tensors: Outgoing, *, widen: bool) -> Outgoing:
    """Widens the tensors if asked, and checks by their shapes alone that `writer` holds them."""
    names = list(tensors.shapes)
    if not names:
        raise InvalidArgumentError("there are no tensors to write")
    if len(names) > 1 and not writer.holds_many:
        raise InvalidArgumentError(
            f"{writer.name} holds one tensor, but there are {len(names)}; write .safetensors or "
            f".npz, or choose one with --tensor: {', '.join(map(quote, names[:_NAMES_SHOWN]))}"
        )
    if widen:
        shapes = {name: _widened_shape(shape) for name, shape in tensors.shapes.items()}
        read = tensors.read
        tensors = replace(
            tensors, shapes=shapes, read=lambda names: map(_widened_tensor, read(names))
        )
    if misfits := [name for name in names if not writer.can_hold(tensors.shapes[name])]:
        raise _cannot_hold(writer, tensors.shapes[misfits[0]], misfits)
    return tensors


def check_metadata(writer: Writer, metadata: Mapping[str, str]) -> None:
    if metadata and not writer.holds_metadata:
        raise InvalidArgumentError(f"{writer.name} cannot hold metadata; write .safetensors")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise InvalidArgumentError(
                f"metadata must be strings, but has {quote(str({key: value}))}"
            )
        require_text("metadata", key + value)


def write(path: str, writer: Writer, tensors: Outgoing, *, overwrite: bool) -> None:
    """Writes the tensors that `fitted` returned. The file appears whole or not at all."""
    if writer.holds_many:
        _check_names(tensors)
    with whole_file(path, overwrite=overwrite) as file:
        writer.write(file, tensors)


def widened(array: Array, element: ElementType) -> Array:
    """Returns the same values in a type that NumPy itself has."""
    return array.astype(element.widened.dtype, copy=False)


def _check_names(tensors: Outgoing) -> None:
    """Refuses names, or a number of them, that `load` could not read back."""
    if len(tensors.shapes) > MAX_DUMP_TENSORS:
        raise InvalidArgumentError(
            f"there are {len(tensors.shapes)} tensors, but load reads at most {MAX_DUMP_TENSORS} "
            "from one file; write several files"
        )
    for name in tensors.shapes:
        require_text("a tensor's name", name)
        if len(name) > MAX_TENSOR_NAME_BYTES:
            raise InvalidArgumentError(
                f"the name {quote(name)} has {len(name)} characters, but load reads at most "
                f"{MAX_TENSOR_NAME_BYTES}; shorten it"
            )


def _widened_shape(shape: Shape | tuple[int, ...]) -> Shape | tuple[int, ...]:
    if not isinstance(shape, Shape):
        return shape
    return replace(shape, element_type=element_of(shape).widened.name)


def _widened_tensor(tensor: Tensor) -> Tensor:
    if isinstance(tensor, StringTensor) or element_of(tensor.shape).is_in_numpy:
        return tensor
    element = element_of(tensor.shape)
    array = widened(tensor.to_numpy(), element)
    return literal_over(Shape(element.widened.name, array.shape), bytes_of(array))


def _cannot_hold(
    writer: Writer, first: Shape | tuple[int, ...], names: list[str]
) -> InvalidArgumentError:
    what = first.element_type if isinstance(first, Shape) else "strings"
    ways = "write " + " or ".join(other.endings[0] for other in WRITERS if other.can_hold(first))
    if isinstance(first, Shape) and not element_of(first).is_in_numpy:
        wide = element_of(first).widened.name
        ways += f", or store it exactly as {wide} with --widen (widen=True)"
    them = "it" if len(names) == 1 else f"all {len(names)} misfits"
    flags = (f"--exclude {shlex.quote(printable(name))}" for name in names[:_NAMES_SHOWN])
    return InvalidArgumentError(
        f"{writer.name} cannot hold {what}; {ways}, or leave {them} out: {' '.join(flags)}"
    )


def _next_literal(tensors: Iterator[Tensor]) -> Literal:
    literal = next(tensors)
    assert isinstance(literal, Literal)
    return literal


def _only_literal(tensors: Outgoing) -> Literal:
    return _next_literal(tensors.read(tensors.shapes))


def _write_npy(file: IO[bytes], tensors: Outgoing) -> None:
    np.save(file, _only_literal(tensors).to_numpy(), allow_pickle=False)


def _write_npz(file: IO[bytes], tensors: Outgoing) -> None:
    for name in tensors.shapes:
        path = PureWindowsPath(name)  # It knows both separators, and drives.
        if path.anchor or ".." in path.parts or not name.isprintable():
            raise InvalidArgumentError(
                f"{quote(name)} is not safe as a name in an archive; write .safetensors, "
                "or change it with --rename"
            )
    values = tensors.read(tensors.shapes)
    # Not np.savez, which takes names as keywords and has two of its own.
    with zipfile.ZipFile(file, "w") as archive:
        for name in tensors.shapes:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _next_literal(values).to_numpy(), allow_pickle=False)


def _write_safetensors(file: IO[bytes], tensors: Outgoing) -> None:
    if _METADATA_KEY in tensors.shapes:
        raise InvalidArgumentError(
            f"safetensors keeps the name {_METADATA_KEY} for the file's metadata; write .npz, "
            "or change it with --rename"
        )
    shapes = {name: _live_shape(tensors, name) for name in tensors.shapes}
    # The widest elements go first, so that every tensor is aligned with no padding.
    stored = sorted(shapes, key=lambda name: -element_of(shapes[name]).size)
    entries: dict[str, object] = {_METADATA_KEY: dict(tensors.metadata)} if tensors.metadata else {}
    entries |= dict.fromkeys(shapes)
    position = 0
    for name in stored:
        end = position + host_bytes(shapes[name])
        entries[name] = {
            "dtype": element_of(shapes[name]).safetensors,
            "shape": shapes[name].dimensions,
            "data_offsets": [position, end],
        }
        position = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > MAX_SAFETENSORS_HEADER_BYTES:
        raise InvalidArgumentError(
            f"the names and metadata take {len(header)} bytes, but load reads at most "
            f"{MAX_SAFETENSORS_HEADER_BYTES}; shorten them, or write several files"
        )
    file.write(struct.pack("<Q", len(header)) + header)
    values = tensors.read(stored)
    for _ in stored:
        _write_elements(file, _next_literal(values))


def _live_shape(tensors: Outgoing, name: str) -> Shape:
    """Returns a tensor's actual shape. A dynamic array has to be read for that."""
    shape = tensors.shapes[name]
    assert isinstance(shape, Shape)
    if not is_dynamic(shape):
        return shape
    return Shape(shape.element_type, view_of(_next_literal(tensors.read([name]))).shape)


def _write_elements(file: IO[bytes], literal: Literal) -> None:
    # A row-major literal needs no dtype, and so no slow import for bf16.
    is_plain = is_row_major(literal.shape) and not is_dynamic(literal.shape)
    file.write((memory_of(literal) if is_plain else bytes_of(view_of(literal))).data)


def _write_packed(file: IO[bytes], tensors: Outgoing) -> None:
    _write_elements(file, _only_literal(tensors))


def _write_literal_proto(file: IO[bytes], tensors: Outgoing) -> None:
    file.writelines(write_literal_proto(_only_literal(tensors)))


def _write_tensor_proto(file: IO[bytes], tensors: Outgoing) -> None:
    file.writelines(write_tensor_proto(next(tensors.read(tensors.shapes))))


def _write_text(file: IO[bytes], tensors: Outgoing) -> None:
    write_text_literal(file, _only_literal(tensors))


WRITERS = [
    Writer(
        "safetensors",
        (".safetensors",),
        _write_safetensors,
        lambda element: element.safetensors is not None,
        holds_many=True,
        holds_metadata=True,
    ),
    Writer("npy", (".npy",), _write_npy, lambda element: element.is_in_numpy),
    Writer("npz", (".npz",), _write_npz, lambda element: element.is_in_numpy, holds_many=True),
    Writer("literal_proto", (".pb",), _write_literal_proto),
    Writer(
        "tensor_proto",
        (".tensorproto",),
        _write_tensor_proto,
        lambda element: element.tensorflow is not None,
        holds_strings=True,
    ),
    Writer("text_literal", (".txt",), _write_text),
    Writer("packed", (".bin", ".raw"), _write_packed),
]
