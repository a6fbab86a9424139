"""The records that `convert` reads: which files, which features, and in pieces of bounded size."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator
from typing import Any

from shapewire import Client
from shapewire._blocking.for_commands import Runs, file_runs, tfds_runs
from shapewire._errors import (
    DataLossError,
    InvalidArgumentError,
    TfdsFolderError,
    UnimplementedError,
    located,
    quote,
    warn,
)
from shapewire._export.tables import TableSchema
from shapewire._features import Column, Feature
from shapewire._features.arrow import RAW_COLUMN
from shapewire._sources import ServerFile, SourceLike
from shapewire._wire.flags import UsageError
from shapewire._wire.urls import is_url
from shapewire.cli.progress import Progress

_TYPED_FEATURE = re.compile(r"(.*)=( *\w+ *\[.*\]) *(?::(\w*)(?::(\w+))?)?", re.DOTALL)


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
        self._is_tfds = bool(options.split) or is_tfds(client, sources)
        if self._is_tfds and options.skip_damaged:
            raise UsageError(
                "--skip-damaged takes a TFDS folder's shards by a glob, not the folder"
            )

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
        for columns, count in self._runs(features):
            self.count += count
            self._progress.records = self.count
            yield columns
        if self.skips and not self.count:
            raise DataLossError("no record could be saved")

    def _runs(self, features: dict[str, Feature] | None) -> Runs:
        if self._is_tfds:
            return tfds_runs(self._client, self._sources, features, self._options.split)
        on_skip = self._report if self._options.skip_damaged else None
        return file_runs(self._client, self._sources, features, on_skip)

    def _report(self, damage: DataLossError) -> None:
        self.skips += 1
        warn(damage.message)

    def _schema(self) -> TableSchema:
        chosen = dict(map(_parsed, self._options.feature or ()))
        untyped = [name for name, feature in chosen.items() if not feature]
        if chosen and not untyped:
            found = {}
        elif self._is_tfds:
            data = self._client.dataset(self._sources, untyped or None, self._options.split)
            found = data.features or {}
        else:
            found = self._inferred(untyped)
        features = {name: chosen.get(name) or found[name] for name in chosen or found}
        return TableSchema(features, found if self._is_tfds else {})

    def _inferred(self, wanted: list[str]) -> dict[str, Feature]:
        try:
            info = self._client.inspect_records(self._sources, timeout=self._options.timeout)
        except DataLossError as damage:
            raise DataLossError(
                f"{damage.message}; features cannot be inferred past that: repair the file first "
                "(to .tfrecord, with --skip-damaged), or give each as --feature NAME=SHAPE"
            ) from None
        return info.pick(wanted) if wanted else info.features


def is_tfds(client: Client, sources: list[SourceLike]) -> bool:
    source = sources[0]
    may_be_folder = isinstance(source, ServerFile) or is_url(source) or os.path.isdir(str(source))
    if len(sources) > 1 or not may_be_folder:
        return False
    try:
        client.list_files(source)
    except TfdsFolderError:
        return True
    except (InvalidArgumentError, UnimplementedError):
        pass  # A server cannot see the folder, or is too old to list it. It may yet read it.
    return False


def _parsed(text: str) -> tuple[str, Feature | None]:
    if not (match := _TYPED_FEATURE.fullmatch(text)):
        return text, None
    try:
        return match[1], Feature(match[2], match[3] or None, match[4])
    except InvalidArgumentError as error:
        raise located(error, f"--feature {quote(text)}") from None
