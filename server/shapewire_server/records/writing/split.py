"""One split that is being written."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shapewire._errors import FailedPreconditionError, InvalidArgumentError, file_error, quote
from shapewire._features import Feature, Image
from shapewire_server.records.writing.declaring import checked_features
from shapewire_server.records.writing.encoding import Framed, RecordEncoder
from shapewire_server.records.writing.folder import Draft
from shapewire_server.records.writing.layout import Layout
from shapewire_server.records.writing.shards import Shards

_SPLIT_NAME = re.compile(r"\w[\w-]{0,99}", re.ASCII)


class SplitWriter:
    """Threads may share it. They encode side by side, and append one at a time."""

    def __init__(
        self,
        folder: str,
        features: Mapping[str, Feature | Image],
        images: Mapping[str, Image],
        label_names: Mapping[str, Sequence[str]],
        split: str,
        shard_bytes: int,
        overwrite: bool,
    ) -> None:
        if not (isinstance(split, str) and _SPLIT_NAME.fullmatch(split)) or split.lower() == "all":
            raise InvalidArgumentError(
                "a split's name has letters, digits, '_' and '-', and is not 'all'; "
                f"got {quote(str(split))}"
            )
        layout = Layout.of(checked_features(features, images, label_names))
        self.count = 0
        self.is_open = True
        self._folder = folder
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._is_published = False
        try:
            self._draft = Draft(Path(os.path.abspath(folder)), split, overwrite)
            try:
                self._layout = layout.in_folder(*self._draft.declared())
                self._encoder = RecordEncoder(self._layout.fields())
                self._shards = Shards(self._draft.path, shard_bytes)
            except BaseException:
                self._draft.close()
                raise
        except OSError as error:
            raise file_error(error, folder) from None

    def write(self, record: Mapping[str, Any]) -> None:
        self._append([self._encoder.encode(record, self.count)])

    def write_batch(self, batch: Mapping[str, Any]) -> None:
        self._append(self._encoder.encode_batch(batch, self.count))

    def publish(self) -> None:
        if self._is_published:
            return
        self._check_process()
        with self._lock, self._ending():
            self._check_open()
            self._shards.finish()
            self._draft.publish(self._shards, self._layout.declared, self._layout.files)
            self._is_published = True

    def discard(self) -> None:
        """Does nothing in a forked process, since the files are its parent's."""
        if os.getpid() == self._process:
            with self._lock, self._ending():
                pass

    def _append(self, pieces: list[Framed]) -> None:
        self._check_process()
        with self._lock:
            self._check_open()
            try:
                for framed in pieces:
                    self._shards.append(framed)
                    self.count += len(framed.ends)
            except BaseException:  # Part of a record may have been written.
                with self._ending():
                    raise

    @contextmanager
    def _ending(self) -> Iterator[None]:
        """Clears the draft away after the block."""
        try:
            try:
                yield
            finally:
                if self.is_open:
                    self.is_open = False
                    self._shards.abandon()
                    self._draft.close()
        except OSError as error:
            raise file_error(error, self._folder) from None

    def _check_open(self) -> None:
        if not self.is_open:
            state = "is closed" if self._is_published else "has failed, and its split is discarded"
            raise FailedPreconditionError(f"the writer {state}")

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise FailedPreconditionError(
                "a writer belongs to the process that made it; send the records there, "
                "or give each process a split or a folder of its own"
            )
