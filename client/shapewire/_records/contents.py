"""What a data set is made of: its excerpts and its features. It holds no connection."""

from __future__ import annotations

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from shapewire._errors import InvalidArgumentError, OutOfRangeError, quote, quote_all, shortened
from shapewire._features import Column, Feature, Ragged
from shapewire._features.feature import feature_message, feature_of
from shapewire._literal.conversion import refuse_masked
from shapewire._records.plan import feature_messages, listed
from shapewire._records.signed_urls import SignedUrls
from shapewire._rpc.sources import as_source
from shapewire._shape.element_types import STRING
from shapewire._sources import ServerFile, Sources
from shapewire._strings import Offsets, StringTensor, offsets_of
from shapewire._wire.features import specs_of
from shapewire._wire.file_lists import is_plain_text
from shapewire._wire.streams import Part
from shapewire._wire.tensors import offsets_bytes
from shapewire._wire.urls import is_url
from shapewire.v1 import datasets_pb2, records_pb2, stream_pb2

_Wanted: TypeAlias = Mapping[str, Feature] | Sequence[str] | None


class RecordIndexError(OutOfRangeError, IndexError):
    """Python ends a loop over `data[i]` at an IndexError."""


class Contents:
    def __init__(
        self,
        description: datasets_pb2.DatasetDescription,
        wanted: _Wanted,
        signed_urls: SignedUrls | None = None,
    ) -> None:
        self._signed_urls = signed_urls or SignedUrls.take_from(description)
        self.features = _chosen(description, wanted)
        self.messages = [] if self.features is None else feature_messages(self.features)
        self.messages += _join_sequences(self.messages, description.features)
        self.specs = specs_of(self.messages)
        self.label_names = {
            name: list(labels.names) for name, labels in sorted(description.label_names.items())
        }
        self._description = description
        self._bounds = offsets_of(
            np.array([s.stop - s.start for s in description.excerpts], np.int64)
        )
        self.count = int(self._bounds[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return Contents, (self._description, self.features, self._signed_urls)

    def raw(self) -> Contents:
        """The same records unparsed, even a TFDS folder's."""
        return Contents(datasets_pb2.DatasetDescription(excerpts=self.excerpts), None)

    @cached_property
    def excerpts(self) -> Sequence[datasets_pb2.Excerpt]:
        """As requests name them."""
        excerpts = self._description.excerpts
        return self._signed_urls.signed(excerpts) if self._signed_urls else excerpts

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a saved state knows the data by. A copy of it elsewhere has the same."""
        excerpts = self._description.excerpts
        return {
            "files": len(excerpts),
            "records": self.count,
            "names": _digest([excerpt.name for excerpt in excerpts]),
            "sizes": _digest([[excerpt.size, excerpt.is_compressed] for excerpt in excerpts]),
            "counts": _digest([[s.record_count, s.start, s.stop] for s in excerpts]),
        }

    @property
    def digest(self) -> str:
        """Stands for `identity`. Grain's checkpoints hold it, so it must stay as it is."""
        return _digest(list(self.identity.values()))

    @cached_property
    def checksums(self) -> str:
        """A digest of a few of the files' stored checksums, which a copy has too."""
        return _digest([excerpt.content_digest.hex() for excerpt in self._description.excerpts])

    def numbers(self, indices: Iterable[int]) -> Offsets:
        """Checks them, and counts negative ones from the end."""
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
            raise RecordIndexError(f"there is no record {given[is_outside][0]} among {self.count}")
        return given.astype(np.int64) % max(1, self.count)

    def take_request(self, numbers: Offsets) -> list[Part]:
        """It names only the excerpts that have those records."""
        owners = np.searchsorted(self._bounds, numbers, "right") - 1
        touched, places = np.unique(owners, return_inverse=True)
        firsts = offsets_of(self._bounds[touched + 1] - self._bounds[touched])
        header = datasets_pb2.TakeRequest(
            excerpts=[self.excerpts[at] for at in touched.tolist()],
            features=self.messages,
            count=len(numbers),
        )
        return [header, offsets_bytes(numbers - self._bounds[owners] + firsts[places])]

    def batch(self, columns: Sequence[Column]) -> Any:
        """Names the columns. Any after the features' own were read only as a check."""
        if self.features is None:
            return columns[0]
        return dict(zip(self.features, columns, strict=False))

    def records(self, batch: Any, count: int) -> list[Any]:
        if self.features is None:
            return list(batch)
        rows = zip(*(_rows(column, count) for column in batch.values()), strict=True)
        return [dict(zip(batch, row, strict=True)) for row in rows]


def dataset_request(
    files: Sources, features: _Wanted, split: str | None, *, private: bool
) -> datasets_pb2.DatasetRequest:
    if isinstance(features, Mapping):
        specs_of(feature_messages(features))  # Before the files are indexed, which may take long.
    elif features is not None and not (isinstance(features, list | tuple) and features):
        raise InvalidArgumentError(
            f"features are a dict, a list of names or None, but got {quote(str(features))}"
        )
    if split is not None and not (isinstance(split, str) and split.isprintable()):
        raise InvalidArgumentError(f"a split is text such as 'train', but got {quote(str(split))}")
    return datasets_pb2.DatasetRequest(
        sources=[path_message(file, private=private) for file in listed(files)],
        split=split,
        has_own_features=isinstance(features, Mapping),
    )


def path_message(file: object, *, private: bool) -> stream_pb2.Source:
    """For a file, pattern or folder that the services are to find by themselves."""
    if not isinstance(file, ServerFile | str | os.PathLike):
        raise InvalidArgumentError(
            f"a data set is read many times, so it needs paths, but got {type(file).__name__}; "
            "write that to a file, or use read_examples"
        )
    if isinstance(file, ServerFile) or is_url(file):
        return as_source(file, private=private).message()
    path = os.fsdecode(file)
    if not private:
        raise InvalidArgumentError(
            f"a server cannot see the local path {quote(path, 200)}; pass a ServerFile under its "
            "--data-root, or connect with no address"
        )
    if not path or not is_plain_text(path):
        raise InvalidArgumentError(f"the path {quote(path)} is empty, or has control characters")
    is_pattern = glob.escape(path) != path and not os.path.lexists(path)
    folder = glob.escape(os.getcwd()) if is_pattern else os.getcwd()
    return stream_pb2.Source(local_path=os.path.join(folder, path))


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
            raise InvalidArgumentError(
                f"there is no feature {quote(str(name))}; it has {quote_all(known)}"
            )
    return {name: feature_of(known[name]) for name in wanted or known}


def _join_sequences(
    messages: Sequence[records_pb2.Feature], declared: Sequence[records_pb2.Feature]
) -> list[records_pb2.Feature]:
    """Marks the sequences of the features that are read as declared, so their lengths are checked.

    Returns the features to read as well: for a sequence whose length would rest only on declared
    widths, one that has a plain number for each item.
    """
    by_name = {message.name: message for message in messages}
    unchecked: set[int] = set()
    counted: set[int] = set()
    counters: dict[int, records_pb2.Feature] = {}
    for feature in (feature for feature in declared if feature.sequences):
        sequence, has_width = feature.sequences[0], len(feature.dimensions) > 1
        if not (own := by_name.get(feature.name)):
            if not (has_width or feature.encoding or feature.type == STRING):
                counters[sequence] = feature
        elif own == feature_message(feature.name, feature_of(feature)):
            own.sequences.extend(feature.sequences)
            (unchecked if has_width else counted).add(sequence)
    return [counters[sequence] for sequence in sorted(unchecked - counted) if sequence in counters]


def _rows(column: Column, count: int) -> list[Any]:
    if isinstance(column, Ragged):
        return column.rows()
    if isinstance(column, StringTensor):
        return list(column)
    return [column[at, ...] for at in range(count)]


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
