"""Chooses how TFDS is to store each feature, so that both it and we read every value exactly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from shapewire._errors import InvalidArgumentError, located, quote, quote_all
from shapewire._features import Feature, Image
from shapewire._features.encodings import ENCODINGS
from shapewire._features.feature import feature_message, is_text
from shapewire._shape import FREE
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import StringTensor
from shapewire._wire.features import FeatureSpec, specs_of
from shapewire_server.records.resolving.tfds_features import least_value

Node: TypeAlias = dict[str, Any]  # Of features.json.

_STEPS = "steps"
_TFDS_FEATURES = "tensorflow_datasets.core.features"
_ALWAYS_AS_BYTES = ("f64", "c64", "c128")  # A float_list would round or refuse these.
_NEVER_AS_BYTES = (STRING, "u32")  # TensorFlow cannot decode these from bytes.


@dataclass(frozen=True)
class Wanted:
    """One feature as the caller gave it, checked."""

    feature: Feature | None  # None if it was given only as an Image.
    image: Image | None
    spec: FeatureSpec  # For an image, that of its encoded bytes.
    label_names: list[str] | None

    @property
    def is_of_steps(self) -> bool:
        return self.spec.name.startswith(f"{_STEPS}/")


def checked_features(
    features: Mapping[str, Feature | Image],
    images: Mapping[str, Image],
    label_names: Mapping[str, Sequence[str]],
) -> dict[str, Wanted]:
    if not isinstance(features, Mapping) or not features:
        raise InvalidArgumentError("features must map at least one name to a Feature or an Image")
    for what, by_name in {"images": images, "label_names": label_names}.items():
        if not isinstance(by_name, Mapping):
            raise InvalidArgumentError(f"{what} must be a dict, by the features' names")
        if unknown := [str(name) for name in by_name if name not in features]:
            raise InvalidArgumentError(f"{what} has {quote_all(unknown)}, but features does not")
    wanted = {}
    for name, given in features.items():
        try:
            wanted[name] = _checked(name, given, images.get(name), label_names.get(name))
        except InvalidArgumentError as error:
            raise located(error, f"feature {quote(str(name))}") from None
    return wanted


def _checked(
    name: str, given: Feature | Image, image: Image | None, labels: Sequence[str] | None
) -> Wanted:
    if not (isinstance(name, str) and name.isprintable() and all(name.split("/"))):
        raise InvalidArgumentError("a name is printable text, with something around each '/'")
    if isinstance(given, Image):
        spec = FeatureSpec(STRING, (FREE,) if name.startswith(f"{_STEPS}/") else (), name=name)
        feature, image = None, given
    elif isinstance(given, Feature):
        feature, (spec,) = given, specs_of([feature_message(name, given)])
    else:
        raise InvalidArgumentError(f"wanted a Feature or an Image, but got {type(given).__name__}")
    if image is not None and not (isinstance(image, Image) and spec.type_name == STRING):
        raise InvalidArgumentError("images must map the names of string features to Images")
    if labels is None:
        return Wanted(feature, image, spec, None)
    if not image and (spec.type_name != "s64" or spec.encoding):
        raise InvalidArgumentError(f"a class label is s64 with no encoding, but this is {spec}")
    names = list(labels) if isinstance(labels, list | tuple) else []
    are_lines = all(isinstance(n, str) and n and n == n.strip() and n.isprintable() for n in names)
    if not (names and are_lines and len(set(names)) == len(names)):
        raise InvalidArgumentError(
            "label names are a list of distinct, printable texts, with no space at either end"
        )
    return Wanted(feature, image, spec, names)


def declare(features: Mapping[str, Wanted]) -> Node:
    """Returns the content of features.json."""
    root = _dictionary()
    for name, wanted in features.items():
        members, rest = root["featuresDict"]["features"], name
        try:
            if wanted.is_of_steps and _STEPS in features:
                raise InvalidArgumentError(f"it lies inside the feature {_STEPS!r}")
            # Beside a feature "image", "image/id" cannot be nested, and so keeps its slash.
            while "/" in rest and (path := name[: name.index("/", -len(rest))]) not in features:
                parent, _, rest = rest.partition("/")
                if path == _STEPS:
                    steps = _sequence(_dictionary(), FREE, "dataset_feature.Dataset")
                    node = members.setdefault(parent, steps)["sequence"]["feature"]
                else:
                    node = members.setdefault(parent, _dictionary())
                members = node["featuresDict"]["features"]
            members[rest] = _node(wanted)
        except InvalidArgumentError as error:
            raise located(error, f"feature {quote(name)}") from None
    return root


def _node(wanted: Wanted) -> Node:
    """Declares one feature. For one of the steps, that is a single step's value."""
    spec, outer = wanted.spec, int(wanted.is_of_steps)
    if outer and not spec.may_be_empty:
        raise InvalidArgumentError(
            f"a feature of the steps starts with a free size, as f32[?,7] does, but this is {spec}"
        )
    depth = len(spec.dimensions)
    classes = {"numClasses": str(len(wanted.label_names))} if wanted.label_names else None
    if wanted.image:
        node = _image(wanted.image, classes)
    elif classes:
        node = _class("class_label_feature.ClassLabel", classLabel=classes)
    elif wanted.feature and is_text(wanted.feature) and _suits_text(spec):
        node = _class("text_feature.Text", text={})
    else:
        depth = _sequence_depth(spec, outer)
        node = _tensor(spec, depth)
    for length in reversed(spec.dimensions[outer:depth]):
        node = _sequence(node, length if depth == 1 else FREE)  # TFDS misreads other nested ones.
    return node


def _suits_text(spec: FeatureSpec) -> bool:
    """TFDS's Text is one string and never None, and sequences of it keep only one fixed length."""
    is_nested = len(spec.dimensions) > 1
    return set(spec.dimensions) == {FREE} if is_nested else not _is_optional(spec)


def _sequence_depth(spec: FeatureSpec, least: int) -> int:
    """Returns how many of a feature's leading sizes are sequences. The rest are a tensor's."""
    if spec.dimensions.count(FREE) < 2:
        return least
    if not spec.encoding or spec.type_name in _NEVER_AS_BYTES:
        return spec.levels
    if spec.row_lengths:
        depth = spec.row_lengths + 1
        return depth if spec.dimensions[depth:].count(FREE) < 2 else spec.levels
    return least if ENCODINGS[spec.encoding].stores_shapes else 1


def _tensor(spec: FeatureSpec, depth: int) -> Node:
    dtype, encoding = STRING, "none"
    if spec.type_name != STRING:
        element = ELEMENT_TYPES[spec.type_name]
        if not (element.is_in_numpy or element.name == "bf16"):
            raise InvalidArgumentError(
                f"TFDS has no {element.name}; store it exactly as {element.widened.name}"
            )
        dtype = element.numpy_name
    if spec.type_name not in _NEVER_AS_BYTES and (
        spec.encoding or spec.type_name in _ALWAYS_AS_BYTES
    ):
        encoding = "zlib" if spec.compression else "bytes"
    tensor = {"shape": _shape(spec.dimensions[depth:]), "dtype": dtype, "encoding": encoding}
    if encoding == "none" and _is_optional(spec):
        return _class("tensor_feature.Tensor", tensor=tensor | {"optional": True})
    return _class("tensor_feature.Tensor", tensor=tensor)


def _is_optional(spec: FeatureSpec) -> bool:
    """Says whether the default is the one value that TFDS gives for None."""
    if spec.default is None or spec.is_ragged or spec.type_name == "bf16":
        return False
    if isinstance(spec.default, StringTensor):
        return not len(spec.default.data)
    values = spec.default.view(ELEMENT_TYPES[spec.type_name].dtype)
    return bool((values == least_value(spec.type_name)).all())


def _image(image: Image, classes: Node | None) -> Node:
    channels, type_name = image.channels or 3, image.dtype or "u8"
    if type_name == "f32" and channels != 1:
        raise InvalidArgumentError(
            "TFDS stores a float image only with channels=1; declare others as a Feature"
        )
    shape = _shape((*(image.size or (FREE, FREE)), channels))
    content = {"shape": shape, "dtype": ELEMENT_TYPES[type_name].numpy_name}
    if type_name != "u8" or channels in (2, 4):  # Others may be given as JPEGs.
        content["encodingFormat"] = "png"
    if classes:
        if channels != 1 or type_name == "f32":
            raise InvalidArgumentError("an image of class labels has one channel, of u8 or u16")
        return _class("labeled_image.LabeledImage", image=content | {"label": classes})
    return _class("image_feature.Image", image=content)


def _dictionary() -> Node:
    return _class("features_dict.FeaturesDict", featuresDict={"features": {}})


def _sequence(feature: Node, length: int, name: str = "sequence_feature.Sequence") -> Node:
    return _class(name, sequence={"feature": feature, "length": str(length)})


def _shape(sizes: Sequence[int]) -> Any:
    return {"dimensions": list(map(str, sizes))} if sizes else {}


def _class(name: str, **content: Any) -> Node:
    return {"pythonClassName": f"{_TFDS_FEATURES}.{name}", **content}
