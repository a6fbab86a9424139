"""The splits of a TFDS data set, from its dataset_info.json, and slices of them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from shapewire._base.limits import MAX_FILE_RECORDS, MAX_FILES
from shapewire._errors import InvalidArgumentError, quote, quote_all, shortened

_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_BOUND = r"(-?[0-9][0-9_]{0,30}(?:\.[0-9]{0,30})?)(%|shard)?"
_SLICE = re.compile(rf"([\w-]+)(?:\[(?:{_BOUND})?(:)?(?:{_BOUND})?\])?")


class ShardFile(NamedTuple):
    name: str
    length: int


class StatedRecords(NamedTuple):
    """What a folder says of one shard, and which of its records a split takes."""

    split: str
    length: int
    start: int
    stop: int


def read_splits(info: Any, file_format: str) -> dict[str, list[ShardFile]]:
    """Raises KeyError, TypeError or the like if the JSON is not of the known form."""
    splits = {}
    for split in info.get("splits", []):
        lengths = [int(length) for length in split.get("shardLengths", [])]
        if len(lengths) > MAX_FILES or not all(0 <= n <= MAX_FILE_RECORDS for n in lengths):
            raise InvalidArgumentError(
                f"a split has over {MAX_FILES} shards, or an impossible length"
            )
        template = split.get("filepathTemplate") or _USUAL_TEMPLATE
        for word, text in [
            ("DATASET", info["name"]),
            ("SPLIT", split["name"]),
            ("FILEFORMAT", file_format),
        ]:
            template = shortened(template.replace(f"{{{word}}}", text[:1000]), 4096)
        template = template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
        width = max(5, len(str(len(lengths))))
        template = template.replace("{NUM_SHARDS}", f"{len(lengths):0{width}}")
        splits[split["name"]] = [
            ShardFile(template.replace("{SHARD_INDEX}", f"{index:0{width}}"), length)
            for index, length in enumerate(lengths)
        ]
    return splits


def slices_of(
    splits: dict[str, list[ShardFile]], wanted: str
) -> Iterator[tuple[str, StatedRecords]]:
    """Gives the shards of a split such as "train[:10%]+test", or of the only one, by name."""
    names = quote_all(splits)
    if not wanted.strip() and len(splits) != 1:
        raise InvalidArgumentError(f"say which split to read, or 'all'; it has {names}")
    for part in "".join((wanted.strip() or "all").split()).split("+"):
        match = _SLICE.fullmatch(part)
        if not match:
            raise _unreadable(part)
        if part != "all" and match[1] not in splits:
            raise InvalidArgumentError(f"there is no split {quote(match[1])}; it has {names}")
        for name in splits if part == "all" else [match[1]]:
            if not (files := splits[name]):
                raise InvalidArgumentError(
                    f"split {quote(name)} states no shards' lengths; name its files by a glob"
                )
            firsts = [0, *itertools.accumulate(file.length for file in files)]
            start, stop = _bounds(match, firsts)
            for file, first in zip(files, firsts, strict=False):
                low, high = max(0, start - first), min(file.length, stop - first)
                if low < high or not file.length:  # That it is empty has yet to be checked.
                    yield (
                        file.name,
                        StatedRecords(name, file.length, low if file.length else 0, max(0, high)),
                    )


def _bounds(match: re.Match[str], firsts: list[int]) -> tuple[int, int]:
    """Returns a slice's records. `firsts` has each shard's first, and then the count of all."""
    _, low, low_unit, colon, high, high_unit = match.groups()
    unit, count = low_unit or high_unit, firsts[-1]
    if match[0] == match[1]:
        return 0, count
    if (low_unit and high_unit and low_unit != high_unit) or not (
        colon or (unit == "shard" and not high)
    ):
        raise _unreadable(match[0])
    try:
        if unit == "%":
            bounds = [round(float(text) * count / 100) if text else None for text in (low, high)]
        else:
            bounds = [int(text) if text else None for text in (low, high)]
    except ValueError:
        raise _unreadable(match[0]) from None
    size = len(firsts) - 1 if unit == "shard" else count
    start, stop, _ = slice(*bounds).indices(size)
    if not colon:
        stop = start + 1
    if max(stop, *(abs(bound or 0) for bound in bounds)) > size or start > stop:
        things = "shards" if unit == "shard" else "records"
        raise InvalidArgumentError(f"{quote(match[0])} does not lie within its {size} {things}")
    return (firsts[start], firsts[stop]) if unit == "shard" else (start, stop)


def _unreadable(part: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        "wanted a split such as train, train[2:7], train[:10%] or train[1shard], "
        f"but got {quote(part)}"
    )
