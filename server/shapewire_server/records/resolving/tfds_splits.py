"""The splits of a TFDS data set, from its dataset_info.json, and slices of them."""

from __future__ import annotations

import glob
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from shapewire._base.limits import MAX_FILE_RECORDS, MAX_FILES
from shapewire._errors import InvalidArgumentError, quote, quote_all, shortened

USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_OPEN_WORD = re.compile(r"\{(?:SHARD_INDEX|NUM_SHARDS)\}")
_BOUND = r"(-?[0-9][0-9_]{0,30}(?:\.[0-9]{0,30})?)(%|shard)?"
_SLICE = re.compile(rf"([\w-]+)(?:\[(?:{_BOUND})?(:)?(?:{_BOUND})?\])?")


class Split(NamedTuple):
    """What a folder says of one split. Old folders state less, and such a number is 0."""

    name: str
    template: str  # Of its shards' names, with only SHARD_INDEX and NUM_SHARDS left open.
    lengths: list[int]
    shard_count: int
    record_count: int

    @property
    def shard_names(self) -> list[str]:
        return [self.shard_name(at, len(self.lengths)) for at in range(len(self.lengths))]

    @property
    def pattern(self) -> str:
        """A glob for its shards, however many they are."""
        return _OPEN_WORD.sub("*", glob.escape(self.template))

    def shard_name(self, index: int, total: int) -> str:
        width = max(5, len(str(total)))
        name = self.template.replace("{NUM_SHARDS}", f"{total:0{width}}")
        return name.replace("{SHARD_INDEX}", f"{index:0{width}}")

    def sets_among(self, file_names: list[str]) -> dict[int, int]:
        """Counts the files that are its shards, by how many shards their names say there are."""
        template = posixpath.basename(self.template)
        words = _OPEN_WORD.findall(template)
        form = re.compile("([0-9]{5,6})".join(map(re.escape, _OPEN_WORD.split(template))))
        numbers = [match.groups() for match in map(form.fullmatch, file_names) if match]
        if "{NUM_SHARDS}" not in words:
            return {len(numbers): len(numbers)} if numbers else {}
        return Counter(int(own[words.index("{NUM_SHARDS}")]) for own in numbers)


class StatedRecords(NamedTuple):
    """What a folder says of one shard, and which of its records a split takes."""

    split: str
    length: int
    start: int
    stop: int


def read_splits(info: Any, file_format: str) -> dict[str, Split]:
    """Raises KeyError, TypeError or the like if the JSON is not of the known form."""
    splits = {}
    for split in info.get("splits", []):
        lengths = [int(length) for length in split.get("shardLengths", [])]
        shard_count = len(lengths) or int(split.get("numShards", 0))
        if not (0 <= shard_count <= MAX_FILES and all(0 <= n <= MAX_FILE_RECORDS for n in lengths)):
            raise InvalidArgumentError(
                f"a split has over {MAX_FILES} shards, or an impossible length"
            )
        template = split.get("filepathTemplate") or USUAL_TEMPLATE
        for word, text in [
            ("DATASET", info["name"]),
            ("SPLIT", split["name"]),
            ("FILEFORMAT", file_format),
        ]:
            template = shortened(template.replace(f"{{{word}}}", text[:1000]), 4096)
        template = template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
        if len(_OPEN_WORD.findall(template)) > 4:
            raise InvalidArgumentError(f"{quote(template, 200)} is not a template of shards' names")
        record_count = int(split.get("statistics", {}).get("numExamples", 0))
        splits[split["name"]] = Split(split["name"], template, lengths, shard_count, record_count)
    return splits


def splits_in(splits: dict[str, Split], wanted: str) -> list[str]:
    """Returns the names of the splits that a slice reads. `slices_of` says if it is wrong."""
    if not wanted.strip() and len(splits) != 1:
        return []
    named = {part.partition("[")[0] for part in _parts(wanted)}
    return [name for name in splits if name in named or "all" in named]


def _parts(wanted: str) -> list[str]:
    return "".join((wanted.strip() or "all").split()).split("+")


def slices_of(splits: dict[str, Split], wanted: str) -> Iterator[tuple[str, StatedRecords]]:
    """Gives the shards of a split such as "train[:10%]+test", or of the only one, by name."""
    if not splits:
        raise InvalidArgumentError("it has no splits")
    names = quote_all(splits)
    if not wanted.strip() and len(splits) != 1:
        raise InvalidArgumentError(f"say which split to read, or 'all'; it has {names}")
    for part in _parts(wanted):
        match = _SLICE.fullmatch(part)
        if not match:
            raise _unreadable(part)
        if part != "all" and match[1] not in splits:
            raise InvalidArgumentError(f"there is no split {quote(match[1])}; it has {names}")
        for name in splits if part == "all" else [match[1]]:
            lengths = splits[name].lengths
            firsts = [0, *itertools.accumulate(lengths)]
            start, stop = _bounds(match, firsts)
            for at, (length, first) in enumerate(zip(lengths, firsts, strict=False)):
                low, high = max(0, start - first), min(length, stop - first)
                if low < high or not length:  # That it is empty has yet to be checked.
                    stated = StatedRecords(name, length, low if length else 0, max(0, high))
                    yield splits[name].shard_name(at, len(lengths)), stated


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
