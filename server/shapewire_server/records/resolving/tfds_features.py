"""The features of a TFDS data set, from its features.json."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from shapewire._base.limits import MAX_FEATURES, MAX_TUPLE_DEPTH
from shapewire._errors import InvalidArgumentError, quote
from shapewire._features import Feature
from shapewire._features.feature import feature_message
from shapewire._shape import FREE, spell
from shapewire._shape.element_types import ELEMENT_TYPES, STRING, type_name_of
from shapewire._wire.features import specs_of
from shapewire.v1 import images_pb2, records_pb2

_ENCODINGS = {"none": (None, None), "bytes": ("raw", None), "zlib": ("raw", "ZLIB")}
_TFDS_PACKAGE = "tensorflow_datasets."
_TENSORS = ("tensor", "audio", "boundingBox")


@dataclass
class Schema:
    """The features that a folder declares, and for each that cannot be read, what it is."""

    features: list[records_pb2.Feature] = field(default_factory=list)
    label_files: dict[str, str] = field(default_factory=dict)  # Where class names may be.
    left_out: dict[str, str] = field(default_factory=dict)
    images: dict[str, images_pb2.Image] = field(default_factory=dict)


def read_features(root: Any) -> Schema:
    """Raises KeyError, TypeError or the like if the JSON is not of the known form."""
    if "type" in root and "content" in root:
        raise InvalidArgumentError(
            'it is in the oldest style, with "type" and "content"; pass features of your own '
            "(`shapewire inspect` on a shard prints some), or save it again with TFDS 4.5 or later"
        )
    found = Schema()
    _visit(found, root, _Within(itertools.count()))
    return found


class _Within(NamedTuple):
    """Where a node lies."""

    numbers: Iterator[int]  # Gives each sequence its own.
    path: tuple[str, ...] = ()
    lengths: tuple[int, ...] = ()  # Of the sequences around it.
    sequences: tuple[int, ...] = ()  # Their numbers.
    depth: int = 0
    foreign_class: str = ""  # The outermost class around it that is not one of TFDS's own.

    def member(self, name: str) -> _Within:
        return self._replace(path=(*self.path, name), depth=self.depth + 1)

    def sequence(self, length: int) -> _Within:
        return self._replace(
            lengths=(*self.lengths, length),
            sequences=(*self.sequences, next(self.numbers)),
            depth=self.depth + 1,
        )


def _visit(found: Schema, node: Any, within: _Within) -> None:
    if within.depth > MAX_TUPLE_DEPTH or len(found.features) > MAX_FEATURES:
        raise InvalidArgumentError(
            f"it has over {MAX_FEATURES} features, or nests them over {MAX_TUPLE_DEPTH} deep"
        )
    own_class = str(node.get("pythonClassName") or _TFDS_PACKAGE + "feature")
    if not (own_class.startswith(_TFDS_PACKAGE) or within.foreign_class):
        within = within._replace(foreign_class=own_class)
    if "featuresDict" in node:
        for name, child in node["featuresDict"].get("features", {}).items():
            _visit(found, child, within.member(name))
    elif "sequence" in node:
        length = int(node["sequence"].get("length", 0))
        _visit(found, node["sequence"]["feature"], within.sequence(length))
    elif "translation" in node:
        varies = node["translation"].get("variableLanguagesPerExample")
        within = within.sequence(FREE) if varies else within
        for name in ("language", "translation") if varies else node["translation"]["languages"]:
            _visit(found, {"text": {}}, within.member(name))
    else:
        _add_leaf(found, node, within, within.foreign_class or own_class)


def _add_leaf(found: Schema, node: Any, within: _Within, python_class: str) -> None:
    name = "/".join(within.path)
    try:
        if within.foreign_class:
            raise InvalidArgumentError("only its own Python class knows what its values mean")
        message = feature_message(name, _leaf(node, within.lengths))
        message.sequences.extend(within.sequences)
        specs_of([message])
    except InvalidArgumentError as error:
        found.left_out[name] = f"a {python_class.rpartition('.')[2][:100]}: {error}"
        return
    found.features.append(message)
    if image := _image(node):
        found.images[name] = image
    if "classLabel" in node or "label" in node.get("image", {}):
        stem = "-".join(part.replace("/", ".") for part in within.path)
        found.label_files[name] = f"{stem}.labels.txt"


def _image(node: Any) -> images_pb2.Image | None:
    """Returns how an image, or each frame of a video, is declared. None for anything else."""
    declared = node.get("image") or node.get("video") or {}
    sizes = _sizes(declared)[1 if "video" in node else 0 :]
    if len(sizes) != 3:  # An animated GIF has a fourth.
        return None
    height, width = sizes[:2] if min(sizes[:2]) > 0 else (0, 0)
    type_name = type_name_of(declared.get("dtype") or "uint8")
    return images_pb2.Image(height=height, width=width, channels=max(0, sizes[2]), type=type_name)


def _leaf(node: Any, lengths: tuple[int, ...]) -> Feature:
    kind = next((kind for kind in _TENSORS if kind in node), None)
    if "text" in node or "image" in node or node.get("audio", {}).get("lazyDecode"):
        return _feature(STRING, (), lengths)
    if "video" in node:  # A sequence of encoded frames.
        return _feature(STRING, (), (*lengths, _sizes(node["video"])[0]))
    if "classLabel" in node:
        return _feature("s64", (), lengths)
    if kind is None:
        raise InvalidArgumentError("only its own Python class knows how it is stored")
    tensor = node[kind]
    encoding = tensor.get("encoding", "none").lower()
    if encoding not in _ENCODINGS:
        raise InvalidArgumentError(f"its encoding {quote(encoding)} is not known")
    type_name = STRING if tensor["dtype"] == "object" else type_name_of(tensor["dtype"])
    return _feature(type_name, _sizes(tensor), lengths, encoding, tensor.get("optional", False))


def _feature(
    type_name: str,
    sizes: Sequence[int],
    lengths: Sequence[int],
    stored_as: str = "none",
    is_optional: bool = False,
) -> Feature:
    encoding, compression = _ENCODINGS[stored_as]
    if encoding and sizes.count(FREE) > 1:
        encoding = "raw_with_shape"
    if not encoding and FREE in lengths and FREE in sizes:
        raise InvalidArgumentError("its free size is not stored for each step")
    dimensions = (*(lengths if len(lengths) < 2 else [FREE] * len(lengths)), *sizes)
    default = None
    if is_optional:
        default = [] if FREE in dimensions else _least(type_name)
    row_lengths = max(0, len(lengths) - 1)
    return Feature(
        spell(type_name, dimensions), encoding, compression, default, row_lengths=row_lengths
    )


def _sizes(tensor: Any) -> list[int]:
    return [int(size) for size in tensor.get("shape", {}).get("dimensions", [])]


def _least(type_name: str) -> object:
    """Returns what TFDS gives for an optional value that is None."""
    if type_name in (STRING, "pred"):
        return b"" if type_name == STRING else False
    element = ELEMENT_TYPES[type_name]
    if element.is_integer:
        return element.integer_range[0]
    if not element.is_in_numpy:
        raise InvalidArgumentError(f"TFDS has no value for a missing {type_name}")
    return float(np.finfo(element.dtype).min)
