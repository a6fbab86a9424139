"""Keras's weights: an HDF5 file, alone or inside a .keras archive."""

from __future__ import annotations

import functools
import re
import zipfile
from collections.abc import Callable
from typing import Any, TypeAlias

from shapewire._base.limits import MAX_KERAS_CONFIG_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, ResourceExhaustedError, quote
from shapewire._shape import Shape, brief
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire._wire.model_files import KERAS_WEIGHTS
from shapewire._wire.tensors import Tensor, array_info
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.dumps import hdf5, keras_config, keras_names, zip_archive
from shapewire_server.formats.dumps.entries import (
    LeftOut,
    LoadedTensor,
    Note,
    Reading,
    Unchecked,
    UniqueNames,
    naming,
    packed_literal,
)
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import (
    IndexedTensor,
    StoredTensor,
    array_shape,
    indexed_tensor,
)
from shapewire_server.formats.dumps.safetensors import parse_json_object
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile
from shapewire_server.storage.memory import MemoryFile

_FIRST_MEMBER = re.compile(
    rb"PK\x03\x04.{26}(?:(?:metadata|config)\.json|model\.weights\.h5|assets/PK)(?!\.npy)",
    re.DOTALL,
)
_TYPES = {e.numpy_name: name for name, e in ELEMENT_TYPES.items() if e.is_in_numpy}
_OPAQUE_PAIR = "opaque2"
_CONFIG = "config.json"

_ReadConfig: TypeAlias = Callable[[], Task[dict[str, Any]]]


def claims(file: IndexReader) -> bool:
    return file.start.startswith(hdf5.MAGIC) or bool(_FIRST_MEMBER.match(file.start))


def index(file: IndexReader, allowance: Allowance) -> Reading:
    if file.start.startswith(hdf5.MAGIC):
        yield from _index_range(file.stored, 0, file.size, None, allowance)
        return
    if not file.start.startswith(zip_archive.LOCAL_ENTRY):
        raise InvalidArgumentError("wanted an HDF5 file, or a .keras archive")
    members = zip_archive.list_members(file, allowance)
    piece = zip_archive.piece_of(file, _member_named(KERAS_WEIGHTS, members))
    read_config = functools.partial(_read_config, file, members, allowance)
    if piece.HasField("inflated_size"):
        yield from _read_deflated(file, piece, read_config, allowance)
    else:
        yield Unchecked(piece)
        yield from _index_range(file.stored, piece.offset, piece.size, read_config, allowance)
    if any(member.filename.startswith("assets/") and member.file_size for member in members):
        yield Note("the archive also has assets, such as vocabularies; unzip it to get them")


def decode(stored: StoredTensor) -> Task[Tensor]:
    """Every weight is stored verbatim, so only a place that a client has changed comes here."""
    return (yield from stored.unpack(array_shape(stored.info)))


def _member_named(name: str, members: list[zipfile.ZipInfo]) -> zipfile.ZipInfo:
    found = [member for member in members if member.filename == name]
    if len(found) != 1 or not zip_archive.is_readable(found[0]):
        raise InvalidArgumentError(
            f"wanted an archive with one {name}, stored or deflated; unpack it first"
        )
    return found[0]


def _read_config(
    file: IndexReader, members: list[zipfile.ZipInfo], allowance: Allowance
) -> Task[dict[str, Any]]:
    if all(member.filename != _CONFIG for member in members):
        return {}
    piece = zip_archive.piece_of(file, _member_named(_CONFIG, members))
    if (size := max(piece.size, piece.inflated_size)) > MAX_KERAS_CONFIG_BYTES:
        raise ResourceExhaustedError(
            f"{_CONFIG} has {size} bytes; the limit is {MAX_KERAS_CONFIG_BYTES}"
        )
    text = yield from zip_archive.read_member(file.stored, piece, allowance)
    return parse_json_object(text.tobytes(), _CONFIG, allowance)


def _read_deflated(
    file: IndexReader, piece: Piece, read_config: _ReadConfig, allowance: Allowance
) -> Reading:
    """Reads all of an archive that was zipped again. Keras itself does not compress."""
    allowance.check(piece.inflated_size, KERAS_WEIGHTS)
    data = yield from zip_archive.read_member(file.stored, piece, allowance)
    for found in _index_range(MemoryFile(data.data), 0, len(data), read_config, allowance):
        if isinstance(found, IndexedTensor):
            (place,) = found.place.pieces
            values = data[place.offset : place.offset + place.size].data
            yield LoadedTensor(
                found.name, packed_literal(array_shape(found.tensor), values, allowance)
            )
        else:
            yield found


def _index_range(
    file: StoredFile, start: int, size: int, read_config: _ReadConfig | None, allowance: Allowance
) -> Reading:
    listed = yield from hdf5.list_objects(file, start, size, allowance)
    objects = {found.path: found for found in listed}
    if read_config and keras_names.lacks_names(objects):
        config = yield from read_config()
        keras_names.add_names(objects, keras_config.layer_names(config, objects))
    is_older, names = keras_names.is_older_format(objects), UniqueNames()
    for found in keras_names.named_weights(objects):
        if isinstance(found, Note):
            yield found
            continue
        name, weight = names.add(found[0]), found[1]
        if not (element_type := _element_type(weight, is_older)):
            yield LeftOut(name, weight.obstacle or f"its type is not known: {weight.dtype}")
            continue
        with naming(name):
            shape = Shape(element_type, tuple(weight.shape))
        if weight.size != shape.byte_size or weight.offset + weight.size > size:
            raise hdf5.damage(
                f"at {quote(f'/{weight.path}', 200)}",
                f"{brief(shape)} cannot be {weight.size} bytes from {weight.offset}, of {size}",
            )
        piece = Piece(offset=start + weight.offset, size=weight.size)
        yield indexed_tensor(name, array_info(shape), piece, is_verbatim=True)


def _element_type(weight: hdf5.Hdf5Object, is_older_format: bool) -> str | None:
    # HDF5 has no bf16. The older format does not mark it, but Keras has no other such type.
    is_marked = weight.attributes.get("dtype") == ["bfloat16"]
    if weight.dtype == _OPAQUE_PAIR and (is_marked or is_older_format):
        return "bf16"
    return _TYPES.get(weight.dtype)
