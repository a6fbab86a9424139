"""The order of one shard's epoch, as a series of blocks.

Users keep positions in these orders in their checkpoints. Nothing here may change what a seed
gives: neither the sizes, nor the words that are hashed, nor a rounding.
`docs/datasets.md` describes them.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from shapewire._base.limits import MIB
from shapewire._base.tasks import Pause, Task
from shapewire._strings import Offsets
from shapewire._wire.shards import Shard, Turns
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance

PLAIN_BLOCK_BYTES = 256 * MIB
COMPRESSED_BLOCK_BYTES = 128 * MIB
BLOCK_ITEMS = 1 << 20
STRATA = 2048  # At least this many in a block, unless it has fewer items.
INTERLEAVED_FILES = 16
_UNSHUFFLED_BLOCK_BYTES = 8 * MIB  # This one may change.


class ShuffleBlock(NamedTuple):
    """Items that are read from their files together."""

    numbers: Offsets  # Rising.
    order: Offsets | None = None  # Indices into `numbers`, to give in turn. None gives all.


Blocks: TypeAlias = Iterator[ShuffleBlock | Pause]


class _Section(NamedTuple):
    """Neighbouring items of one excerpt."""

    excerpt: int
    start: int  # An item's number in the data set.
    stop: int


class Items(Protocol):
    """What an order needs to know of the items of a data set, which lie in several excerpts."""

    count: int
    bounds: Offsets  # The number of each excerpt's first item, and then the count of all.
    has_compressed: bool
    allowance: Allowance

    @property
    def stored_bytes(self) -> int: ...

    def has_large_chunks(self) -> Task[bool]:
        """Says whether reading one item costs reading very many of its neighbours."""

    def offsets(self, excerpt: int, start: int, stop: int) -> Task[Offsets]:
        """Returns where each of these items starts in its file, and where the last ends."""


@dataclass(frozen=True)
class Epoch:
    items: Items
    seed: int | None
    number: int
    shard: Shard

    @property
    def even_share(self) -> int:
        """How many items every shard has. The first shards then have one spare item each."""
        return self.items.count // self.shard.total

    def blocks(self, start: int, stop: int) -> Blocks:
        """Gives the blocks that hold these positions of the shard's order."""
        interleaves = self.seed is not None and (yield from self._is_best_read_forwards())
        if start < (even_stop := min(stop, self.even_share)):
            if self.seed is None:
                yield from self._in_file_order(start, even_stop)
            elif interleaves:
                yield from self._interleaved(start, even_stop)
            else:
                yield from self._stratified(start, even_stop)
        if start <= self.even_share < stop:
            yield ShuffleBlock(np.array([self._spare_item(interleaves)]))

    def blocks_in_turns(self, turns: Turns, start: int, stop: int) -> Blocks:
        """Gives the blocks for these positions, which count only the items of `turns`."""
        first = turns.in_shard(start)
        for block in self.blocks(first, turns.in_shard(stop - 1) + 1):
            if isinstance(block, ShuffleBlock) and turns.worker.total > 1:
                order = np.arange(len(block.numbers)) if block.order is None else block.order
                own = np.arange(turns.count_before(first), turns.count_before(first + len(order)))
                order, first = order[turns.in_shard(own) - first], first + len(order)
                yield ShuffleBlock(block.numbers, order) if len(order) else None
            else:
                yield block

    def _is_best_read_forwards(self) -> Task[bool]:
        """Says whether each block of a stratified order would decompress most of the data."""
        if self.items.has_compressed:
            return True
        is_large = self.items.stored_bytes > PLAIN_BLOCK_BYTES
        return is_large and (yield from self.items.has_large_chunks())

    def _spare_item(self, interleaves: bool) -> int:
        """Returns this shard's one of the items that the even shares leave over."""
        after_shares = self.shard.total * self.even_share + self.shard.number
        if self.seed is None:
            return after_shares
        if not interleaves:
            turn = int.from_bytes(self._bytes(8, "strata"), "little")
            return (after_shares + turn) % self.items.count
        at = self.shard.number if self.shard.number < self._spares_before_shares() else after_shares
        (section,) = self._sections(self._shuffled_excerpts(), at, at + 1)
        return section.start

    def _in_file_order(self, start: int, stop: int) -> Blocks:
        first = self.shard.number * self.even_share
        for section in self._sections(
            range(len(self.items.bounds) - 1), first + start, first + stop
        ):
            (cuts,) = yield from self._cuts([section], _UNSHUFFLED_BLOCK_BYTES)
            for low, high in itertools.pairwise(cuts):
                if low < high:
                    yield ShuffleBlock(np.arange(low, high))

    def _stratified(self, start: int, stop: int) -> Blocks:
        """Shuffles plain files, so that each block samples all of the data evenly.

        A lane is one block of one shard. The items are rotated by a random amount and cut into
        strata. Each stratum has one span of neighbouring items for each lane.
        """
        total, count = self.items.count, self.even_share
        by_bytes = _ceiling(count * self.items.stored_bytes, total * PLAIN_BLOCK_BYTES)
        blocks = min(count, max(by_bytes, _ceiling(count, BLOCK_ITEMS)))
        lanes, (least, longer) = blocks * self.shard.total, divmod(count, blocks)
        span = max(1, least // STRATA)
        strata = least // span
        turn, *shifts = np.frombuffer(self._bytes(8 * (1 + strata), "strata"), "<u8").tolist()
        self.items.allowance.hold(8 * lanes)
        slots, offsets = self._shuffled(lanes, "lanes"), np.array([s % lanes for s in shifts])
        for block in range(max(start // (least + 1), (start - longer) // least), blocks):
            first = block * least + min(block, longer)
            size, lane = least + (1 if block < longer else 0), self.shard.number * blocks + block
            if first >= stop:
                return
            firsts = (np.arange(strata) * lanes + (slots[lane] + offsets) % lanes) * span
            # What the strata leave over comes after them, lane by lane.
            rest = self.shard.number * count + first + (lanes - lane) * strata * span
            numbers = np.concatenate(
                [
                    (firsts[:, None] + np.arange(span)).ravel(),
                    np.arange(rest, rest + size - strata * span),
                ]
            )
            numbers += turn % total
            wrapped = int(np.searchsorted(numbers, total))
            numbers = np.concatenate([numbers[wrapped:] - total, numbers[:wrapped]])
            order = self._shuffled(size, "window", lane)[
                max(0, start - first) : stop - first
            ].copy()
            yield ShuffleBlock(numbers, order)

    def _interleaved(self, start: int, stop: int) -> Blocks:
        """Shuffles compressed files, which can only be read forwards.

        The excerpts are shuffled and then divided among the shards. A shard reads its own in
        groups, and each block has the next part of every file of a group.
        """
        # So that no shard always has the same stretch.
        self.items.allowance.hold(8 * self.shard.total)
        stretch = int(self._shuffled(self.shard.total, "stretches")[self.shard.number])
        passed = self._spares_before_shares() + stretch * self.even_share
        sections = self._sections(self._shuffled_excerpts(), passed, passed + self.even_share)
        groups, first = _ceiling(len(sections), INTERLEAVED_FILES), 0
        for group in range(groups):
            own = sorted(
                sections[len(sections) * group // groups : len(sections) * (group + 1) // groups]
            )
            if first + (size := sum(section.stop - section.start for section in own)) <= start:
                first += size
                continue
            cuts = yield from self._cuts(own, COMPRESSED_BLOCK_BYTES)
            for at in range(len(cuts[0]) - 1):
                size = sum(int(cut[at + 1] - cut[at]) for cut in cuts)
                if size and first + size > start:
                    numbers = np.concatenate([np.arange(*cut[at : at + 2]) for cut in cuts])
                    order = self._shuffled(size, "round", self.shard.number, group, at)
                    order = order[max(0, start - first) : stop - first].copy()
                    yield ShuffleBlock(numbers, order)
                first += size
                if first >= stop:
                    return

    def _shuffled_excerpts(self) -> list[int]:
        excerpts: list[int] = self._shuffled(len(self.items.bounds) - 1, "excerpts").tolist()
        return excerpts

    def _spares_before_shares(self) -> int:
        """Returns how many spare items come first. It is random, so that none is always last."""
        spare = self.items.count % self.shard.total
        return int.from_bytes(self._bytes(8, "spare"), "little") % (spare + 1)

    def _sections(self, excerpts: Sequence[int], start: int, stop: int) -> list[_Section]:
        """Returns the items at those positions, if the excerpts are joined in this order."""
        sections, bounds, position = [], self.items.bounds.tolist(), 0
        for excerpt in excerpts:
            first, size = bounds[excerpt], bounds[excerpt + 1] - bounds[excerpt]
            low, high = max(0, start - position), min(size, stop - position)
            if low < high:
                sections.append(_Section(excerpt, first + low, first + high))
            position += size
        return sections

    def _cuts(self, sections: Sequence[_Section], block_bytes: int) -> Task[list[Offsets]]:
        """Divides each section evenly by bytes, among as many blocks as all of them together need.

        An item goes to the block in which it starts. Only one index is in hand at a time.
        """
        extents = []
        for section in sections:
            extents.append((yield from self.items.offsets(*section))[[0, -1]].tolist())
        blocks = max(
            _ceiling(sum(end - start for start, end in extents), block_bytes),
            _ceiling(sum(section.stop - section.start for section in sections), BLOCK_ITEMS),
        )
        cuts = []
        for section, (start, end) in zip(sections, extents, strict=True):
            evenly = [start + (end - start) * at // blocks for at in range(blocks + 1)]
            found = np.searchsorted((yield from self.items.offsets(*section)), evenly)
            cuts.append(section.start + found)
        return cuts

    def _bytes(self, size: int, *purpose: object) -> bytes:
        key = " ".join(map(str, (self.seed, self.number, *purpose)))
        return hashlib.shake_128(key.encode()).digest(size)

    def _shuffled(self, count: int, *purpose: object) -> Offsets:
        items = np.arange(count)
        _loops.permute(int.from_bytes(self._bytes(8, *purpose), "little"), items)
        return items


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
