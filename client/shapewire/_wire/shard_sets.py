"""Finds gaps among files that are numbered as `train-00003-of-00008` is."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from shapewire._base.limits import MAX_FILES
from shapewire._errors import NotFoundError, quote

_NUMBERED = re.compile(r"(.*-)([0-9]{1,9})-of-([0-9]{1,9})(?![0-9])([^/]*)", re.DOTALL)


class _ShardName(NamedTuple):
    start: str
    number: str
    total: str
    ending: str


def check_shard_sets(paths: Iterable[str], name_pattern: str) -> None:
    """Raises NotFoundError for a gap in a set that the pattern would have matched whole."""
    sets = defaultdict(list)
    for match in filter(None, map(_NUMBERED.fullmatch, paths)):
        shard = _ShardName(*match.groups())
        sets[shard.start, shard.total].append(shard)
    for shards in sets.values():
        if len(shards) == int(shards[0].total) and _first_missing(shards) is None:
            continue  # Whole, though each name may end in a hash of its own.
        by_ending = defaultdict(list)
        for shard in shards:
            by_ending[shard.ending].append(shard)
        for alike in by_ending.values():
            _check_set(alike, name_pattern)


def _check_set(shards: list[_ShardName], name_pattern: str) -> None:
    if (missing := _first_missing(shards)) is None:
        return
    start, _, total, ending = shards[0]
    width = min(len(shard.number) for shard in shards)

    def path_of(number: int) -> str:
        return f"{start}{number:0{width}}-of-{total}{ending}"

    names = (posixpath.basename(path_of(number)) for number in _numbers(shards)[:MAX_FILES])
    if all(fnmatch.fnmatchcase(name, name_pattern) for name in names):
        folder, name = posixpath.split(path_of(missing))
        raise NotFoundError(
            f"the shard {quote(name, 200)} is missing from {quote(folder or '.', 200)}, which has "
            f"{len(shards)} of the {int(total)}; restore it, or pass a list of the files to read"
        )


def _numbers(shards: list[_ShardName]) -> range:
    """Returns the numbers of the whole set. Most writers count from 0, and some from 1."""
    total = int(shards[0].total)
    found = {int(shard.number) for shard in shards}
    return range(1, total + 1) if total in found and 0 not in found else range(total)


def _first_missing(shards: list[_ShardName]) -> int | None:
    found = {int(shard.number) for shard in shards}
    return next((number for number in _numbers(shards) if number not in found), None)
