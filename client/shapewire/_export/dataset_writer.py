"""Writes TFDS folders. The work is in the server's package, beside the readers of the format."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from shapewire._base.limits import MIB
from shapewire._errors import InvalidArgumentError, quote, warn
from shapewire._features import Feature, Image
from shapewire._shape import whole_number
from shapewire._wire.file_lists import is_plain_text
from shapewire._wire.urls import is_url

if TYPE_CHECKING:
    from shapewire_server.writer import SplitWriter


def write_dataset(
    folder: str | os.PathLike[str],
    features: Mapping[str, Feature | Image],
    split: str = "train",
    *,
    images: Mapping[str, Image] | None = None,
    label_names: Mapping[str, Sequence[str]] | None = None,
    shard_bytes: int = 256 * MIB,
    overwrite: bool = False,
) -> DatasetWriter:
    """Starts one split of a TFDS folder of TFRecord shards. It needs the `server` extra.

    The split appears when the writer is closed, and not at all if its `with` block fails.

        with sw.write_dataset("robot/1.0.0", data.features, images=data.images) as out:
            out.write(data[0])

    Args:
        folder: A local one, which is new, empty, or a TFDS folder with the same features.
        features: By name. Those under "steps/" are RLDS's steps, and start with a free size.
        images: Declares the values of string features, of any shape, to be images.
        label_names: For each "s64" feature or image of class labels, the name of each class.
        shard_bytes: The most that a shard holds, unless one record is larger.
        overwrite: Replaces a split of the same name.

    Raises:
        FailedPreconditionError: The folder has that split, other features, or other files.
    """
    if not isinstance(folder, str | os.PathLike) or is_url(folder):
        raise InvalidArgumentError("the folder must be a local path; upload it once it is written")
    if not (path := os.fsdecode(folder)) or not is_plain_text(path):
        raise InvalidArgumentError(f"the path {quote(path)} is empty, or has control characters")
    from shapewire_server.writer import SplitWriter

    size = whole_number("shard_bytes", shard_bytes, 1)
    return DatasetWriter(
        SplitWriter(path, features, images or {}, label_names or {}, split, size, overwrite)
    )


class DatasetWriter:
    """Writes the records of one split, in order. Get one from `write_dataset`."""

    def __init__(self, split: SplitWriter) -> None:
        self._split = split
        weakref.finalize(self, _discard_unclosed, split, os.getpid())

    def write(self, record: Mapping[str, Any]) -> None:
        """Writes one record, which is a dict such as `data[i]` gives.

        An array must have its feature's type, and plain numbers must fit it. An Image takes encoded
        bytes, or an array to store as a PNG. A feature with a default may be None or left out.

        Raises:
            InvalidArgumentError: A value does not fit. Nothing is written, and the writer goes on.
        """
        self._split.write(record)

    def write_batch(self, batch: Mapping[str, Any]) -> None:
        """Writes the records of a batch such as `batches` gives, or after an error, none of them.

        Each column is an array, a StringTensor, a Ragged, or a list with a value for each record.
        """
        self._split.write_batch(batch)

    def close(self) -> None:
        """Adds the split to the folder, once all of it is on the disk."""
        self._split.publish()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._split.discard()


def _discard_unclosed(split: SplitWriter, process: int) -> None:
    if split.is_open and os.getpid() == process:
        split.discard()
        warn(f"a writer was never closed, so its {split.count} records were discarded")
