"""The order of one shard's epoch, as a series of windows.

Users keep positions in these orders in their checkpoints. Nothing here may change what a seed
gives: neither the sizes, nor the keys, nor a rounding. `docs/datasets.md` describes them.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Pause, Task
from shapewire._strings import Offsets
from shapewire._wire.file_lists import Shard
from shapewire_server.native import _loops
from shapewire_server.records.items.excerpts import Excerpts

PLAIN_BLOCK_BYTES = 256 * MIB
COMPRESSED_BLOCK_BYTES = 128 * MIB
BLOCK_ITEMS = 1 << 20
STRATA = 2048  # At least this many in a window, unless it has fewer records.
INTERLEAVED_FILES = 16
# These two change no order, and so may change.
_UNSHUFFLED_BLOCK_BYTES = 8 * MIB
_LEAST_RANGE_BYTES = 256 * KIB  # A smaller batch is not worth a request of its own.


class ShuffleBlock(NamedTuple):
    """Records that are read from their files together."""

    numbers: Offsets  # Rising.
    order: Offsets | None = None  # Indices into `numbers`, to give in turn. None gives all.


Blocks: TypeAlias = Iterator[ShuffleBlock | Pause]


class _Section(NamedTuple):
    """Neighbouring records of one excerpt."""

    excerpt: int
    start: int  # A record's number in the data set.
    stop: int


class Turns(NamedTuple):
    """Batch `number` of every `total` batches. Its own positions count only their records."""

    number: int = 0
    total: int = 1
    batch_size: int = 1

    def count_before(self, position: int) -> int:
        """How many of the shard's first `position` records are in these batches."""
        rounds, rest = divmod(position, self.total * self.batch_size)
        in_last_round = min(max(0, rest - self.number * self.batch_size), self.batch_size)
        return rounds * self.batch_size + in_last_round

    def in_shard(self, own: Any) -> Any:
        """Where one of its own positions, or an array of them, lies in the shard's order."""
        batch, at = divmod(own, self.batch_size)
        return (batch * self.total + self.number) * self.batch_size + at


@dataclass(frozen=True)
class Epoch:
    excerpts: Excerpts
    seed: int | None
    number: int
    shard: Shard

    @property
    def count(self) -> int:
        """How many records every shard has. The first shards then have one spare record each."""
        return self.excerpts.count // self.shard.total

    @property
    def length(self) -> int:
        """How many records this shard has, its spare one included."""
        return self.count + (self.shard.number < self.excerpts.count % self.shard.total)

    def windows(self, start: int, stop: int) -> Blocks:
        """The windows that hold these positions of the shard's order."""
        if start < (even_stop := min(stop, self.count)):
            if self.seed is None:
                yield from self._in_file_order(start, even_stop)
            elif self.excerpts.has_compressed:
                yield from self._interleaved(start, even_stop)
            else:
                yield from self._stratified(start, even_stop)
        if start <= self.count < stop:
            yield ShuffleBlock(np.array([self._spare_record()]))

    def windows_in_turns(self, turns: Turns, start: int, stop: int) -> Blocks:
        """`windows`, for positions among the records of `turns`."""
        if start == stop:
            return
        batch_bytes = turns.batch_size * self.excerpts.stored_bytes // self.excerpts.count
        reads_past_others = self.excerpts.has_compressed or batch_bytes < _LEAST_RANGE_BYTES
        first = turns.in_shard(start)
        for window in self.windows(first, turns.in_shard(stop - 1) + 1):
            if not isinstance(window, ShuffleBlock):
                yield window
                continue
            order = np.arange(len(window.numbers)) if window.order is None else window.order
            own = np.arange(turns.count_before(first), turns.count_before(first + len(order)))
            order, first = order[turns.in_shard(own) - first], first + len(order)
            if not len(order):
                yield None
            elif reads_past_others:
                yield ShuffleBlock(window.numbers, order)
            else:
                yield ShuffleBlock(*np.unique(window.numbers[order], return_inverse=True))

    def _spare_record(self) -> int:
        """This shard's one of the records that the even shares leave over."""
        after_shares = self.shard.total * self.count + self.shard.number
        if self.seed is None:
            return after_shares
        if not self.excerpts.has_compressed:
            turn = int.from_bytes(self._bytes(8, "strata"), "little")
            return (after_shares + turn) % self.excerpts.count
        at = self.shard.number if self.shard.number < self._spares_before_shares() else after_shares
        (section,) = self._sections(self._shuffled_excerpts(), at, at + 1)
        return section.start

    def _in_file_order(self, start: int, stop: int) -> Blocks:
        first = self.shard.number * self.count
        for section in self._sections(
            range(len(self.excerpts.messages)), first + start, first + stop
        ):
            offsets = yield from self._offsets(section)
            rounds = _rounds_for([offsets], _UNSHUFFLED_BLOCK_BYTES)
            for low, high in itertools.pairwise(_cuts(offsets, rounds)):
                if low < high:
                    yield ShuffleBlock(np.arange(section.start + low, section.start + high))

    def _stratified(self, start: int, stop: int) -> Blocks:
        """The shuffle of plain files, in which each window samples all of the data evenly.

        A lane is one window of one shard. The records are rotated by a random amount and cut into
        strata. Each stratum has one block of neighbouring records for each lane.
        """
        total, count = self.excerpts.count, self.count
        by_bytes = _ceiling(count * self.excerpts.stored_bytes, total * PLAIN_BLOCK_BYTES)
        windows = min(count, max(by_bytes, _ceiling(count, BLOCK_ITEMS)))
        lanes, (least, longer) = windows * self.shard.total, divmod(count, windows)
        block = max(1, least // STRATA)
        strata = least // block
        turn, *shifts = np.frombuffer(self._bytes(8 * (1 + strata), "strata"), "<u8").tolist()
        self.excerpts.allowance.hold(8 * lanes)
        slots, offsets = self._shuffled(lanes, "lanes"), np.array([s % lanes for s in shifts])
        for window in range(max(start // (least + 1), (start - longer) // least), windows):
            first = window * least + min(window, longer)
            size, lane = least + (1 if window < longer else 0), self.shard.number * windows + window
            if first >= stop:
                return
            firsts = (np.arange(strata) * lanes + (slots[lane] + offsets) % lanes) * block
            # What the strata leave over comes after them, lane by lane.
            rest = self.shard.number * count + first + (lanes - lane) * strata * block
            numbers = np.concatenate(
                [
                    (firsts[:, None] + np.arange(block)).ravel(),
                    np.arange(rest, rest + size - strata * block),
                ]
            )
            numbers += turn % total
            wrapped = int(np.searchsorted(numbers, total))
            numbers = np.concatenate([numbers[wrapped:] - total, numbers[:wrapped]])
            order = self._shuffled(size, "window", lane)
            yield ShuffleBlock(numbers, order[max(0, start - first) : stop - first])

    def _interleaved(self, start: int, stop: int) -> Blocks:
        """The shuffle of compressed files, which can only be read forwards.

        The excerpts are shuffled and then divided among the shards. A shard reads its own in
        groups, and each window has the next part of every file of a group.
        """
        # So that no shard always has the same stretch.
        self.excerpts.allowance.hold(8 * self.shard.total)
        stretch = int(self._shuffled(self.shard.total, "stretches")[self.shard.number])
        passed = self._spares_before_shares() + stretch * self.count
        sections = self._sections(self._shuffled_excerpts(), passed, passed + self.count)
        groups, first = _ceiling(len(sections), INTERLEAVED_FILES), 0
        for group in range(groups):
            own = sorted(
                sections[len(sections) * group // groups : len(sections) * (group + 1) // groups]
            )
            if first + (size := sum(section.stop - section.start for section in own)) <= start:
                first += size
                continue
            all_offsets = []
            for section in own:
                all_offsets.append((yield from self._offsets(section)))
            rounds = _rounds_for(all_offsets, COMPRESSED_BLOCK_BYTES)
            cuts = [
                section.start + _cuts(offsets, rounds)
                for section, offsets in zip(own, all_offsets, strict=True)
            ]
            for at in range(rounds):
                size = sum(int(cut[at + 1] - cut[at]) for cut in cuts)
                if size and first + size > start:
                    numbers = np.concatenate([np.arange(*cut[at : at + 2]) for cut in cuts])
                    order = self._shuffled(size, "round", self.shard.number, group, at)
                    yield ShuffleBlock(numbers, order[max(0, start - first) : stop - first])
                first += size
                if first >= stop:
                    return

    def _shuffled_excerpts(self) -> list[int]:
        excerpts: list[int] = self._shuffled(len(self.excerpts.messages), "excerpts").tolist()
        return excerpts

    def _spares_before_shares(self) -> int:
        """In the shuffled excerpts. It is random, so that the spare records are not always last."""
        spare = self.excerpts.count % self.shard.total
        return int.from_bytes(self._bytes(8, "spare"), "little") % (spare + 1)

    def _sections(self, excerpts: Sequence[int], start: int, stop: int) -> list[_Section]:
        """The records at those positions, if the excerpts are joined in this order."""
        sections, bounds, position = [], self.excerpts.bounds.tolist(), 0
        for excerpt in excerpts:
            first, size = bounds[excerpt], bounds[excerpt + 1] - bounds[excerpt]
            low, high = max(0, start - position), min(size, stop - position)
            if low < high:
                sections.append(_Section(excerpt, first + low, first + high))
            position += size
        return sections

    def _offsets(self, section: _Section) -> Task[Offsets]:
        """Where each of the section's records starts in its file, and where the last ends."""
        file = yield from self.excerpts.file(section.excerpt)
        first = self.excerpts.first_in_file(section.excerpt)
        return file.index.offsets[section.start - first : section.stop - first + 1]

    def _bytes(self, size: int, *purpose: object) -> bytes:
        key = " ".join(map(str, (self.seed, self.number, *purpose)))
        return hashlib.shake_128(key.encode()).digest(size)

    def _shuffled(self, count: int, *purpose: object) -> Offsets:
        items = np.arange(count)
        _loops.permute(int.from_bytes(self._bytes(8, *purpose), "little"), items)
        return items


def _rounds_for(all_offsets: Sequence[Offsets], window_bytes: int) -> int:
    size = sum(int(offsets[-1] - offsets[0]) for offsets in all_offsets)
    count = sum(len(offsets) - 1 for offsets in all_offsets)
    return max(_ceiling(size, window_bytes), _ceiling(count, BLOCK_ITEMS))


def _cuts(offsets: Offsets, rounds: int) -> Offsets:
    """Divides records evenly by bytes. Each goes to the round in which it starts."""
    start, size = int(offsets[0]), int(offsets[-1] - offsets[0])
    return np.searchsorted(offsets, [start + size * at // rounds for at in range(rounds + 1)])


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
