"""From the arguments of a read to its request."""

from __future__ import annotations

import copy
import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from shapewire._base.buffers import Bytes
from shapewire._errors import DataLossError, Error, InvalidArgumentError, quote, warn
from shapewire._features import Feature
from shapewire._features.feature import feature_message
from shapewire._rpc.sources import Source, as_source
from shapewire._shape import whole_number
from shapewire._sources import ServerFile, SourceLike, Sources
from shapewire._strings import StringTensor
from shapewire._wire.features import FeatureSpec, sent_features, specs_of
from shapewire._wire.file_lists import is_plain_text, matching_paths, shards_in
from shapewire._wire.globs import LocalTree
from shapewire._wire.shards import Shard
from shapewire._wire.streams import Part
from shapewire._wire.urls import is_url
from shapewire.v1 import records_pb2, stream_pb2

OnSkip: TypeAlias = Callable[[DataLossError], object] | None


class RecordsPlan:
    """A read of TFRecord files, checked and ready to be sent."""

    method = "Records/ReadRecords"

    def __init__(
        self,
        files: Sources,
        features: Mapping[str, Feature] | None,
        shard: tuple[int, int] | None,
        skip_damaged: bool,
        on_skip: OnSkip,
        *,
        split: str | None = None,
        private: bool,
    ) -> None:
        self.report = SkipReporter(skip_damaged, on_skip)
        part, named = shard_of(shard), list(_expanded(files, private))
        if not named:
            raise InvalidArgumentError("the list of sources is empty")
        places: Sequence[int] = range(len(named))
        if not any(isinstance(file, ServerFile | Source) or is_url(file) for file in named):
            places, part = part.divide(places)  # As the server would, uploading less.
        messages = [] if features is None else feature_messages(features)
        self._sources = [
            file
            if isinstance(file := named[at], Source)
            else as_source(file, private=private, name=f"source {at}" if len(named) > 1 else "")
            for at in places
        ]
        self.features: Sequence[FeatureSpec] = sent_features(specs_of(messages))
        self.repeatable = all(source.repeatable for source in self._sources)
        self.request = records_pb2.RecordsRequest(
            sources=[source.message() for source in self._sources],
            features=messages,
            shard_index=part.number,
            shard_count=part.total,
            skip_damaged=bool(skip_damaged),
            split=checked_split(split),
            takes_narrow_integers=not private,
        )

    def note(self, run: records_pb2.RecordRun) -> None:
        """Makes the request one for the records after this run."""
        if run.HasField("cursor"):
            self.request.cursor.CopyFrom(run.cursor)

    def parts(
        self, wrap: Callable[[records_pb2.RecordsRequest], Message] = lambda request: request
    ) -> Iterable[Part]:
        """Returns one attempt's whole request. `wrap` makes its first header."""
        request, cursor = copy.deepcopy(self.request), self.request.cursor
        uploads: list[Iterable[Bytes]] = []
        for at, (source, message) in enumerate(zip(self._sources, request.sources, strict=True)):
            if message.HasField("upload"):
                if at < cursor.source:
                    uploads.append([])
                else:
                    start = cursor.offset if at == cursor.source and cursor.is_plain else 0
                    message.upload.first_byte = start
                    uploads.append(source.chunks(start))

        def in_order() -> Iterator[Part]:
            yield wrap(request)
            for at, chunks in enumerate(uploads):
                if at:
                    yield Empty()
                yield from chunks

        is_at_hand = all(isinstance(chunks, list) for chunks in uploads)
        return list(in_order()) if is_at_hand else in_order()


class SkipReporter:
    """Tells the caller what a read has skipped: through `on_skip`, or else by a warning."""

    def __init__(self, skip_damaged: bool, on_skip: OnSkip) -> None:
        if on_skip and not skip_damaged:
            raise InvalidArgumentError("on_skip needs skip_damaged=True")
        self.skips = bool(skip_damaged)
        self._on_skip = on_skip

    def __call__(self, dropped: Iterable[str]) -> None:
        for message in dropped:
            if not self._on_skip:
                warn(message)
                continue
            try:
                self._on_skip(DataLossError(message))
            except Error as error:
                error.retryable = False  # A retry would go on past the damage, and lose this.
                raise


def shard_of(shard: tuple[int, int] | None, what: str = "shard") -> Shard:
    if shard is None:
        return Shard()
    if not (isinstance(shard, tuple | list) and len(shard) == 2):
        raise InvalidArgumentError(f"{what} is (index, count), but got {quote(str(shard))}")
    count = whole_number(f"the {what} count", shard[1], 1, (1 << 32) - 1)
    return Shard(whole_number(f"the {what} index", shard[0], 0, count - 1), count)


def checked_split(split: str | None) -> str | None:
    if split is not None and not (isinstance(split, str) and split.isprintable()):
        raise InvalidArgumentError(f"a split is text such as 'train', but got {quote(str(split))}")
    return split


def _expanded(files: Sources, private: bool) -> Iterator[SourceLike | Source]:
    """Expands a folder or a glob only if its files must be uploaded. The server does the rest."""
    for file in listed(files):
        if not isinstance(file, str | os.PathLike) or is_url(file):
            yield file
        elif private:
            is_several = os.path.isdir(file) or LocalTree().is_pattern(os.fsdecode(file))
            yield Source(path_message(file, private=True)) if is_several else file
        elif os.path.isdir(path := os.fsdecode(file)):
            yield from shards_in(path, matching_paths)
        else:
            yield from matching_paths(path)


def path_message(file: object, *, private: bool) -> stream_pb2.Source:
    """Names a file, pattern or folder that the services are to find by themselves."""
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
    is_pattern = LocalTree().is_pattern(path)
    folder = glob.escape(os.getcwd()) if is_pattern else os.getcwd()
    return stream_pb2.Source(local_path=os.path.join(folder, path))


def listed(files: Any) -> Iterable[Any]:
    if isinstance(files, np.ndarray):
        if files.dtype.kind == "S":
            return map(os.fsdecode, files.ravel().tolist())
        return files.ravel().tolist() if files.dtype.kind in "OUT" else [files]
    # A set's order differs between processes, and so would shards.
    if isinstance(files, set | frozenset):
        return sorted(files, key=str)
    if isinstance(files, str) or hasattr(files, "read") or not isinstance(files, Iterable):
        return [files]
    try:
        memoryview(cast("Any", files))
    except TypeError:
        return files
    return [files]


def feature_messages(features: Mapping[str, Feature]) -> list[records_pb2.Feature]:
    if not isinstance(features, Mapping) or not features:
        raise InvalidArgumentError("features must map at least one name to a Feature")
    for name, feature in features.items():
        if not isinstance(name, str) or not isinstance(feature, Feature):
            raise InvalidArgumentError(
                f"features must map names to Features, but {quote(str(name))} "
                f"maps to {type(feature).__name__}"
            )
    StringTensor.from_values(list(features))  # Refuses a name that is not valid text.
    return [feature_message(name, feature) for name, feature in features.items()]
