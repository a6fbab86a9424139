"""How an epoch's records are divided into the batches of shards, and those among workers."""

from __future__ import annotations

from dataclasses import dataclass

from shapewire._errors import InvalidArgumentError
from shapewire._wire.file_lists import Shard


@dataclass(frozen=True)
class ShardBatches:
    """The batches of one shard's epoch."""

    record_count: int
    batch_size: int
    count: int

    @classmethod
    def of(
        cls, total: int, shard: Shard, batch_size: int, drop_remainder: bool, has_spares: bool
    ) -> ShardBatches:
        """Every shard gets the same number of batches, since ranks must keep in step.

        Args:
            has_spares: Whether the first shards take the records that equal shares leave over.
        """
        each, spare = divmod(total, shard.total)
        if drop_remainder:
            return cls(each - each % batch_size, batch_size, each // batch_size)
        if not has_spares:
            spare = 0
        count = -(-(each + bool(spare)) // batch_size)
        if count > each:
            way_on = "a batch_size of at least 2" if each else f"at most {total} shards"
            raise InvalidArgumentError(
                f"{shard.total} shards cannot have the same number of batches of up to "
                f"{batch_size}, and each of {total} records once; use {way_on}, leave records out "
                "with drop_remainder=True, or use part= if the readers need not keep in step"
            )
        return cls(each + (shard.number < spare), batch_size, count)

    def start_of(self, batch: int) -> int:
        """The position of a batch's first record, or the end if there is no such batch.

        A shard whose records would fill one batch too few keeps its last record for that batch.
        """
        if batch >= self.count:
            return self.record_count
        return min(batch * self.batch_size, self.record_count - 1)

    def size_of(self, batch: int) -> int:
        return self.start_of(batch + 1) - self.start_of(batch)

    def of_part(self, part: Shard, interleave: bool) -> range:
        """The numbers of one worker's batches."""
        if interleave:
            return range(part.number, self.count, part.total)
        # Earlier parts take the spare batches, so that workers who take turns end in step.
        each, longer = divmod(self.count, part.total)
        return range(*(each * at + min(at, longer) for at in (part.number, part.number + 1)))
