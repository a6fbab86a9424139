"""The shards of a TFDS folder's split, as they are in the store."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Callable

from shapewire._base.limits import MAX_FILES
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, NotFoundError, located, quote
from shapewire._wire.file_lists import TFDS_INFO
from shapewire_server.records.resolving.tfds_folder import TfdsFolder
from shapewire_server.records.resolving.tfds_splits import (
    Split,
    StatedRecords,
    slices_of,
    splits_in,
)
from shapewire_server.storage import PinnedFile


def open_shards(
    folder: TfdsFolder,
    splits: dict[str, Split],
    wanted: str,
    count_records: Callable[[list[PinnedFile]], Task[list[int]]],
) -> Task[list[tuple[PinnedFile, StatedRecords]]]:
    """Opens the shards that a slice such as "train[:10%]+test" takes, and says what it takes.

    Args:
        count_records: Is asked about the shards of a split whose lengths are not stated.
    """
    splits = dict(splits)
    for name in splits_in(splits, wanted):
        if not splits[name].lengths:
            splits[name] = yield from _counted(folder, splits[name], count_records)
    try:
        parts = list(itertools.islice(slices_of(splits, wanted), MAX_FILES + 1))
    except Error as error:
        raise located(error, quote(folder.path, 200)) from None
    shards = []
    for name, stated in parts:
        split = splits[stated.split]
        file = _open(folder, split, name, len(split.lengths))
        # An ArrayRecord file of no records still has a footer.
        if file.version.size and not stated.length and (yield from count_records([file])) != [0]:
            raise DataLossError(f"{quote(file.name, 200)} is not empty, but its stated length is 0")
        shards.append((file, stated))
        yield None
    return shards


def _counted(
    folder: TfdsFolder, split: Split, count_records: Callable[[list[PinnedFile]], Task[list[int]]]
) -> Task[Split]:
    found = _present(folder, split)
    totals = {split.shard_count} if split.shard_count else found.keys()
    if len(totals) != 1:
        problem = "has no shards" if not found else "has the shards of several sets"
        raise (DataLossError if found else NotFoundError)(
            f"{quote(folder.path, 200)} {problem} for split {quote(split.name)}, such as "
            f"{quote(split.shard_name(0, max(found, default=1)), 200)}, and states no lengths"
        )
    (total,) = totals
    files = []
    for at in range(total):
        files.append(_open(folder, split, split.shard_name(at, total), total))
        yield None
    lengths = yield from count_records(files)
    if split.record_count not in (0, sum(lengths)):
        raise DataLossError(
            f"{quote(folder.path, 200)}: split {quote(split.name)} has {sum(lengths)} records, "
            f"but {TFDS_INFO} says {split.record_count}"
        )
    return split._replace(lengths=lengths)


def _open(folder: TfdsFolder, split: Split, name: str, total: int) -> PinnedFile:
    path = folder.path_of(name)
    try:
        return PinnedFile(folder.store, path, folder.store.open(path).version)
    except NotFoundError:
        found, where = _present(folder, split), quote(folder.path, 200)
    if found and total not in found:
        other = max(found, key=found.__getitem__)
        raise DataLossError(
            f"{where}: {TFDS_INFO} states {total} shards for split {quote(split.name)}, but the "
            f"files are of a set of {other}, such as {quote(split.shard_name(0, other), 200)}; "
            "restore the description that belongs to them, or name the files by a glob"
        )
    raise NotFoundError(
        f"the shard {quote(name, 200)} is missing from {where}, which has {found.get(total, 0)} "
        f"of the {total}; restore it, or choose a slice of the split that leaves it out"
    )


def _present(folder: TfdsFolder, split: Split) -> dict[int, int]:
    """Returns how many shards the folder has of each set, by the set's full number."""
    folder.path_of(split.template)
    paths = folder.store.matching_inside(folder.path, split.pattern)
    return split.sets_among(list(map(posixpath.basename, paths)))
