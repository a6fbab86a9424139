"""What `inspect_records` and `list_files` give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from shapewire._base.options import COMPRESSION_NAMES
from shapewire._errors import InvalidArgumentError, NotFoundError, quote, quote_all
from shapewire._features import Feature
from shapewire._features.feature import feature_of
from shapewire._sources import ServerFile
from shapewire._wire.urls import without_secrets
from shapewire.v1 import datasets_pb2, records_pb2


@dataclass(frozen=True, repr=False)
class FileInfo:
    """One file of records.

    Attributes:
        source: Names it alone: an absolute path, a URL or a ServerFile.
        size: In bytes, as it is stored.
        digest: Of a few of its stored checksums. A copy has the same, and a rewrite has another.
        split: The one that it belongs to, if it is a shard of a TFDS folder.
    """

    source: str | ServerFile
    size: int
    is_compressed: bool
    digest: str = field(default="", compare=False)
    split: str | None = None

    def __repr__(self) -> str:
        shown = without_secrets(self.source) if isinstance(self.source, str) else self.source
        return f"FileInfo({shown!r}, size={self.size}, is_compressed={self.is_compressed})"


@dataclass(frozen=True)
class FeatureInfo:
    """One key, over all the records.

    Attributes:
        kinds: Such as "int64_list", "null" or "feature_list"; several if the records differ.
        records: How many have it.
        min_length: The fewest values in its list, or steps in its feature list.
        feature: Reads it from every record. If some lack it, it is ragged and their rows are
            empty. None if they differ in kind, or if only a Python class of its own can decode it.
        declared_as: What a TFDS folder says its values are, if that is more than `feature` does,
            such as "image u8[64,64,3]" or "class label".
    """

    name: str
    kinds: tuple[str, ...]
    records: int
    min_length: int
    max_length: int
    feature: Feature | None
    declared_as: str | None = None


@dataclass(frozen=True)
class RecordsInfo:
    """What some files of records hold.

    Attributes:
        compression: "GZIP", "ZLIB", "ZSTD" or None, or "AUTO" if the files differ.
        holds_examples: Whether every record is an Example or a SequenceExample.
        keys: In the order of their names.
        format: "tfrecord" or "array_record".
        splits: For a TFDS folder, how many records each split has, by name.
    """

    count: int
    compression: str | None
    holds_examples: bool
    keys: tuple[FeatureInfo, ...]
    format: str = "tfrecord"
    splits: Mapping[str, int] = field(default_factory=dict, hash=False)

    @property
    def features(self) -> dict[str, Feature]:
        """For `read_examples`: `pick` of all the keys."""
        return self.pick(key.name for key in self.keys)

    def pick(self, names: Iterable[str]) -> dict[str, Feature]:
        """The features of these names, for `read_examples`.

        Raises:
            NotFoundError: No record has one of them.
            InvalidArgumentError: No one Feature reads all that the records have under a name.
        """
        by_name: dict[str, Feature | None] = {}
        for key in self.keys:
            by_name[key.name] = None if key.name in by_name else key.feature
        features, unclear = {}, []
        for name in dict.fromkeys(names):
            if name not in by_name:
                raise NotFoundError(
                    f"no record has a feature {quote(str(name))}; they have {quote_all(by_name)}"
                )
            if feature := by_name[name]:
                features[name] = feature
            else:
                unclear.append(name)
        if unclear:
            raise InvalidArgumentError(
                f"no feature can be inferred for {quote_all(unclear)}: each is not of one kind, or "
                "needs its own Python class. Name the features that you want, or give each as a "
                "Feature (--feature NAME[=SHAPE]). For the feature list of a name that the context "
                "has too, add sequence=True (--feature NAME=SHAPE:sequence)"
            )
        return features


def file_info(excerpt: datasets_pb2.Excerpt) -> FileInfo:
    source = excerpt.source.local_path or ServerFile(excerpt.source.path)
    return FileInfo(
        source,
        excerpt.size,
        excerpt.is_compressed,
        excerpt.content_digest.hex(),
        excerpt.split or None,
    )


def records_info(summary: records_pb2.RecordsSummary) -> RecordsInfo:
    keys = (
        FeatureInfo(
            key.name,
            tuple(key.kinds),
            key.record_count,
            key.min_length,
            key.max_length,
            feature_of(key.reader) if key.HasField("reader") else None,
            key.declared_as or None,
        )
        for key in summary.features
    )
    compression = COMPRESSION_NAMES.get(summary.compression)
    return RecordsInfo(
        summary.record_count,
        compression,
        summary.holds_examples,
        tuple(keys),
        summary.container,
        dict(sorted(summary.splits.items())),
    )
