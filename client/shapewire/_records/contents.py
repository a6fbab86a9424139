"""What a data set is made of: its excerpts and its features. It holds no connection."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from shapewire._base.secret import Secret
from shapewire._errors import (
    Error,
    InvalidArgumentError,
    OutOfRangeError,
    UnauthenticatedError,
    located,
    quote,
    quote_all,
    shortened,
)
from shapewire._features import Column, Feature, Image
from shapewire._features.feature import feature_of
from shapewire._features.ragged import records_of
from shapewire._literal.conversion import refuse_masked
from shapewire._records.plan import checked_split, feature_messages, listed, path_message
from shapewire._shape.element_types import STRING
from shapewire._sources import Sources
from shapewire._strings import Offsets, offsets_of
from shapewire._wire.features import sent_features, specs_of, with_sequence_checks
from shapewire._wire.images import image_message, image_of
from shapewire._wire.streams import Part
from shapewire._wire.tensors import offsets_bytes
from shapewire._wire.urls import without_secrets
from shapewire.v1 import datasets_pb2

_Wanted: TypeAlias = Mapping[str, Feature] | Sequence[str] | None


class RecordIndexError(OutOfRangeError, IndexError):
    """There is no such record. As an IndexError, it ends a loop over `data[i]`."""


class Contents:
    item = "record"
    windows: Sequence[datasets_pb2.Window] = ()

    def __init__(
        self,
        description: datasets_pb2.DatasetDescription,
        wanted: _Wanted,
        signed_urls: Secret[tuple[str, ...]] | None = None,
        decoded: Mapping[str, Image] | None = None,
    ) -> None:
        self._signed_urls = signed_urls or _take_secrets(description)
        self.features = _chosen(description, wanted)
        messages = [] if self.features is None else feature_messages(self.features)
        self.messages = with_sequence_checks(messages, description.features)
        self._description, self._decoded = description, dict(decoded or {})
        for message in self.messages:
            if image := self._decoded.get(message.name):
                declared = self.images.get(message.name)
                try:
                    if declared and message.name in description.label_names:
                        _check_keeps_classes(image, declared)
                    message.image.CopyFrom(image_message(image, declared))
                except Error as error:
                    raise located(error, f"feature {quote(message.name)}") from None
        self._stored = sent_features(specs_of(self.messages))
        self.specs = [feature.decoded for feature in self._stored]
        self.label_names = {
            name: list(labels.names) for name, labels in sorted(description.label_names.items())
        }
        self._bounds = offsets_of(
            np.array([s.stop - s.start for s in description.excerpts], np.int64)
        )
        self.count = int(self._bounds[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return Contents, (self._description, self.features, self._signed_urls, self._decoded)

    @cached_property
    def images(self) -> dict[str, Image]:
        """The images that the folder declares, among the features that are read as strings."""
        declared = self._description.images
        return {
            message.name: image_of(declared[message.name])
            for message in self.messages
            if message.name in declared and message.type == STRING and not message.is_only_checked
        }

    def decoding(self, images: Mapping[str, Image] | None) -> Contents:
        """Returns the same contents, with these features decoded too."""
        if images is None and not (images := dict.fromkeys(self.images, Image())):
            raise InvalidArgumentError(
                "no feature is declared as an image; name some, as in decode({'image': sw.Image()})"
            )
        if not isinstance(images, Mapping) or not all(
            isinstance(i, Image) for i in images.values()
        ):
            raise InvalidArgumentError(f"wanted a dict of Images, but got {quote(str(images))}")
        for name in images:
            if name not in (self.features or ()):
                raise no_feature(name, self.features or ())
        return self._with_decoded(self._decoded | dict(images))

    def _with_decoded(self, decoded: Mapping[str, Image]) -> Contents:
        return Contents(self._description, self.features, self._signed_urls, decoded)

    def check_not_random(self) -> None:
        for feature in self._stored:
            if feature.image:
                feature.image.check_not_random()

    @cached_property
    def excerpts(self) -> Sequence[datasets_pb2.Excerpt]:
        """The excerpts as a request names them, with the secrets of their URLs."""
        if not self._signed_urls:
            return self._description.excerpts
        if not (urls := self._signed_urls.reveal()):
            raise UnauthenticatedError(
                "this data set came from a pickle, which holds no login and no query of a URL; "
                "call client.dataset in this process instead"
            )
        copies = datasets_pb2.DatasetDescription(excerpts=self._description.excerpts).excerpts
        for excerpt, url in zip(copies, urls, strict=True):
            excerpt.source.local_path = url
        return copies

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a saved state knows the data by. A copy of it elsewhere has the same."""
        excerpts = self._description.excerpts
        return {
            "files": len(excerpts),
            "records": self.count,
            "names": digest_of([excerpt.name for excerpt in excerpts]),
            "sizes": digest_of([[excerpt.size, excerpt.is_compressed] for excerpt in excerpts]),
            "counts": digest_of([[s.record_count, s.start, s.stop] for s in excerpts]),
        }

    @property
    def digest(self) -> str:
        """Stands for `identity`. Grain's checkpoints hold it, so it must stay as it is."""
        return digest_of(list(self.identity.values()))

    @cached_property
    def checksums(self) -> str:
        """A digest of a few of the files' stored checksums, which a copy has too."""
        return digest_of([excerpt.content_digest.hex() for excerpt in self._description.excerpts])

    def numbers(self, indices: Iterable[int]) -> Offsets:
        """Checks the numbers of some records, and counts negative ones from the end."""
        refuse_masked(indices)
        is_iterator = isinstance(indices, Iterable) and not hasattr(indices, "__array__")
        try:
            given = np.asarray(list(indices) if is_iterator else indices)
        except ValueError:
            raise InvalidArgumentError(
                "wanted a flat list of whole numbers, but got lists"
            ) from None
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise InvalidArgumentError(
                f"wanted a flat list of whole numbers, but got {given.dtype} {list(given.shape)}"
            )
        is_outside = (given >= self.count) | (given < -self.count)
        if is_outside.any():
            raise RecordIndexError(
                f"there is no {self.item} {given[is_outside][0]} among {self.count}"
            )
        return given.astype(np.int64) % max(1, self.count)

    def take_request(self, numbers: Offsets) -> list[Part]:
        """Asks for these records, and names only the excerpts that hold them."""
        owners = np.searchsorted(self._bounds, numbers, "right") - 1
        touched, places = np.unique(owners, return_inverse=True)
        firsts = offsets_of(self._bounds[touched + 1] - self._bounds[touched])
        header = datasets_pb2.TakeRequest(
            excerpts=[self.excerpts[at] for at in touched.tolist()],
            features=self.messages,
            count=len(numbers),
            windows=self.windows,
        )
        return [header, offsets_bytes(numbers - self._bounds[owners] + firsts[places])]

    def batch(self, columns: Sequence[Column]) -> Any:
        if self.features is None:
            return columns[0]
        return dict(zip(self.features, columns, strict=True))

    def records(self, batch: Any, count: int) -> list[Any]:
        return list(batch) if self.features is None else records_of(batch, count)


def dataset_request(
    files: Sources, features: _Wanted, split: str | None, *, private: bool
) -> datasets_pb2.DatasetRequest:
    if isinstance(features, Mapping):
        specs_of(feature_messages(features))  # Before the files are indexed, which may take long.
    elif features is not None and not (isinstance(features, list | tuple) and features):
        raise InvalidArgumentError(
            f"features are a dict, a list of names or None, but got {quote(str(features))}"
        )
    return datasets_pb2.DatasetRequest(
        sources=[path_message(file, private=private) for file in listed(files)],
        split=checked_split(split),
        has_own_features=isinstance(features, Mapping),
    )


def _check_keeps_classes(image: Image, declared: Image) -> None:
    is_resized = image.size not in (None, declared.size) or image.fit != "stretch"
    if is_resized and image.method != "nearest":
        raise InvalidArgumentError(
            f"its pixels are class labels, which {image.method} resizing would blend into other "
            "classes; give method='nearest'"
        )


def _take_secrets(description: datasets_pb2.DatasetDescription) -> Secret[tuple[str, ...]] | None:
    """Removes the logins and queries of the excerpts' URLs, and returns the whole URLs."""
    urls = tuple(excerpt.source.local_path for excerpt in description.excerpts)
    if (shown := tuple(map(without_secrets, urls))) == urls:
        return None
    for excerpt, url in zip(description.excerpts, shown, strict=True):
        excerpt.source.local_path = url
    # Its owner includes the versions, since another query may name another file.
    return Secret(
        hashlib.sha256(description.SerializeToString(deterministic=True)).hexdigest(), urls
    )


def _chosen(
    description: datasets_pb2.DatasetDescription, wanted: _Wanted
) -> dict[str, Feature] | None:
    if isinstance(wanted, Mapping):
        return dict(wanted)
    if not description.is_tfds:
        if wanted is not None:
            raise InvalidArgumentError(
                "only a TFDS folder has features to pick by name; pass a dict of Features, "
                "such as inspect_records gives"
            )
        return None
    known = {message.name: message for message in description.features}
    left_out = dict(sorted(description.left_out.items()))
    if unreadable := [name for name in wanted or left_out if name in left_out]:
        causes = "; ".join(f"{quote(name)} is {left_out[name]}" for name in unreadable)
        raise InvalidArgumentError(
            f"some features cannot be read: {shortened(causes, 1000)}. Name the features that you "
            "want, or give each as a Feature to get its stored values (--feature NAME[=SHAPE]). "
            f"The others are {quote_all(known)}"
        )
    for name in wanted or ():
        if name not in known:
            raise no_feature(name, known)
    return {name: feature_of(known[name]) for name in wanted or known}


def no_feature(name: object, known: Iterable[str]) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"there is no feature {quote(str(name))}; it has {quote_all(known)}"
    )


def digest_of(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
