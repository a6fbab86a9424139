"""How records are divided among shards, a shard's into batches, and those among workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from shapewire._errors import InvalidArgumentError

T = TypeVar("T")


class Shard(NamedTuple):
    """One of `total` shares that together hold each record once. A worker's part is one too."""

    number: int = 0
    total: int = 1

    @classmethod
    def of(cls, number: int, total: int, what: str = "shard") -> Shard:
        """Checks a request's fields, in which a total of 0 means 1."""
        if number >= (total or 1):
            raise InvalidArgumentError(
                f"{what} {number} does not exist among {total or 1}, counted from 0"
            )
        return cls(number, total or 1)

    def length_in(self, records: int) -> int:
        """Returns its number of an epoch's records. The first shards take the spare ones."""
        return records // self.total + (self.number < records % self.total)

    def divide(self, files: Sequence[T]) -> tuple[Sequence[T], Shard]:
        """Returns the files to read, and the shard to take of their records.

        Shards take turns at whole files if that comes out even, and otherwise at records.
        """
        if len(files) % self.total:
            return files, self
        return files[self.number :: self.total], Shard()

    def of_records(self, seen: int) -> slice:
        """Returns this shard's turns among the records that follow the first `seen`."""
        return slice((self.number - seen) % self.total, None, self.total)


class Turns(NamedTuple):
    """The batches of a worker who takes turns. Its own positions count only their records."""

    worker: Shard
    batch_size: int

    def count_before(self, position: int) -> int:
        """Returns how many of the shard's first `position` records are in these batches."""
        rounds, rest = divmod(position, self.worker.total * self.batch_size)
        in_last_round = min(max(0, rest - self.worker.number * self.batch_size), self.batch_size)
        return rounds * self.batch_size + in_last_round

    def in_shard(self, own: Any) -> Any:
        """Returns where its own position, or an array of them, lies in the shard's order."""
        batch, at = divmod(own, self.batch_size)
        return (batch * self.worker.total + self.worker.number) * self.batch_size + at


def batch_count(records: int, shards: int, batch_size: int, drop_remainder: bool) -> int:
    """Returns the number of batches that every shard has, since ranks must keep in step."""
    whole, rest = divmod(records, shards * batch_size)
    return whole + (rest > 0 and not drop_remainder)


@dataclass(frozen=True)
class ShardBatches:
    """The batches of one shard's epoch."""

    record_count: int
    batch_size: int
    count: int

    @classmethod
    def of(cls, total: int, shard: Shard, batch_size: int, drop_remainder: bool) -> ShardBatches:
        count = batch_count(total, shard.total, batch_size, drop_remainder)
        if drop_remainder:
            return cls(count * batch_size, batch_size, count)
        if count > (each := total // shard.total):
            way_on = "a batch_size of at least 2" if each else f"at most {total} shards"
            raise InvalidArgumentError(
                f"{shard.total} shards cannot have the same number of batches of up to "
                f"{batch_size}, and each of {total} records once; use {way_on}, leave records out "
                "with drop_remainder=True, or use part= if the readers need not keep in step"
            )
        return cls(shard.length_in(total), batch_size, count)

    def start_of(self, batch: int) -> int:
        """Returns the position of a batch's first record, or the end if there is no such batch.

        A shard whose records would fill one batch too few keeps its last record for that batch.
        """
        if batch >= self.count:
            return self.record_count
        return min(batch * self.batch_size, self.record_count - 1)

    def size_of(self, batch: int) -> int:
        return self.start_of(batch + 1) - self.start_of(batch)

    def of_part(self, part: Shard, interleave: bool) -> range:
        """Returns the numbers of one worker's batches."""
        if interleave:
            return range(part.number, self.count, part.total)
        # Earlier parts take the spare batches, so that workers who take turns end in step.
        each, longer = divmod(self.count, part.total)
        return range(*(each * at + min(at, longer) for at in (part.number, part.number + 1)))
