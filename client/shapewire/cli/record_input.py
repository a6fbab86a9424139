"""The records that `convert` reads: which files, which features, and in runs of bounded size."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from typing import Any

from shapewire import Client
from shapewire._blocking.for_commands import record_runs
from shapewire._errors import (
    DataLossError,
    InvalidArgumentError,
    located,
    quote,
    warn,
)
from shapewire._export.tables import TableSchema
from shapewire._features import Column, Feature
from shapewire._features.arrow import RAW_COLUMN
from shapewire._sources import SourceLike
from shapewire.cli.progress import Progress

_TYPED_FEATURE = re.compile(r"(.*)=( *\w+ *\[.*\]) *((?::\w*){0,3})", re.DOTALL)


def add_feature_argument(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--feature",
        metavar="NAME[=SHAPE]",
        action="append",
        help="only these columns; after a shape such as f32[?,3] or text[] may come :ENCODING, "
        ":COMPRESSION, and for a SequenceExample's feature list, :sequence",
    )


class RecordInput:
    """The input of one conversion.

    Attributes:
        count: How many records have been given.
        skips: How many times damage was passed over.
    """

    def __init__(
        self,
        client: Client,
        sources: list[SourceLike],
        options: argparse.Namespace,
        progress: Progress,
    ) -> None:
        self.count = self.skips = 0
        self._progress = progress
        self._client = client
        self._sources = sources
        self._options = options

    def records(self) -> Iterator[Any]:
        """The raw records, as one StringTensor after another."""
        return (records for (records,) in self._columns(None))

    def tables(self) -> Iterator[Any]:
        """At least one `pyarrow.RecordBatch`."""
        schema, widen = self._schema(), self._options.widen
        for columns in self._columns(schema.features or None):
            batch = dict(zip(schema.features or [RAW_COLUMN], columns, strict=True))
            yield schema.to_arrow(batch, widen=widen)
        if not self.count:
            if not schema.features:
                raise InvalidArgumentError("there are no records; give --feature NAME=SHAPE")
            yield schema.to_arrow(self._client.parse_examples([], schema.features), widen=widen)

    def _columns(self, features: dict[str, Feature] | None) -> Iterator[list[Column]]:
        on_skip = self._report if self._options.skip_damaged else None
        runs = record_runs(self._client, self._sources, self._options.split, features, on_skip)
        for columns, count in runs:
            self.count += count
            self._progress.records = self.count
            yield columns
        if self.skips and not self.count:
            raise DataLossError("no record could be saved")

    def _report(self, damage: DataLossError) -> None:
        self.skips += 1
        warn(damage.message)

    def _schema(self) -> TableSchema:
        chosen = chosen_features(self._options)
        untyped = [name for name, feature in chosen.items() if not feature]
        declared, found = {}, {}
        if untyped or not chosen:
            declared = self._declared(untyped)
            found = declared or self._inferred(untyped)
        features = {name: chosen.get(name) or found[name] for name in chosen or found}
        return TableSchema(features, declared)

    def _declared(self, wanted: list[str]) -> dict[str, Feature]:
        """Returns a TFDS folder's own features, and none for any other source."""
        if not splits_of(self._client, self._sources):
            return {}
        return (
            self._client.dataset(self._sources, wanted or None, self._options.split).features or {}
        )

    def _inferred(self, wanted: list[str]) -> dict[str, Feature]:
        try:
            info = self._client.inspect_records(
                self._sources, split=self._options.split, timeout=self._options.timeout
            )
        except DataLossError as damage:
            raise DataLossError(
                f"{damage.message}; features cannot be inferred past that: repair the file first "
                "(to .tfrecord, with --skip-damaged), or give each as --feature NAME=SHAPE"
            ) from None
        return info.pick(wanted) if wanted else info.features


def splits_of(client: Client, sources: list[SourceLike]) -> list[str]:
    """Returns the splits of a TFDS folder, and none for any other source."""
    try:
        files = client.list_files(sources)
    except InvalidArgumentError:  # They are to be uploaded. Any other cause will come up again.
        return []
    return list(dict.fromkeys(file.split for file in files if file.split))


def chosen_features(options: argparse.Namespace) -> dict[str, Feature | None]:
    """Returns what --feature names, with None for one that has no shape."""
    return dict(map(_parsed, options.feature or ()))


def _parsed(text: str) -> tuple[str, Feature | None]:
    if not (match := _TYPED_FEATURE.fullmatch(text)):
        return text, None
    words = match[3].split(":")[1:]
    stored = [word or None for word in words if word != "sequence"]
    encoding, compression, extra = [*stored, None, None, None][:3]
    try:
        if extra:
            raise InvalidArgumentError(f"wanted 'sequence' or nothing, but got {quote(extra)}")
        return match[1], Feature(match[2], encoding, compression, sequence="sequence" in words)
    except InvalidArgumentError as error:
        raise located(error, f"--feature {quote(text)}") from None
