"""Decodes one share into runs, and finds exactly which records stand in the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, ResourceExhaustedError, located
from shapewire_server.formats.records.columns import ColumnReader
from shapewire_server.formats.records.splits import Records, between, count_of
from shapewire_server.formats.records.tfrecord import Damage
from shapewire_server.formats.spans import ItemError
from shapewire_server.records.cutting import Share
from shapewire_server.runtime.allowance import Allowance

_RUNS_PER_JOB = 256


@dataclass(frozen=True)
class Run:
    """Good records, or with none, a report of what was skipped."""

    position: int  # In the read, just after its last record.
    last: Records | None = None  # Ends with the last record that it passed, if it passed any.
    count: int = 0
    buffers: Sequence[ByteArray] = ()
    dropped: Sequence[str] = ()
    memory: Allowance | None = None

    def release(self) -> None:
        """Whoever takes a run does this, once its buffers are sent or dropped."""
        if self.memory:
            self.memory.release_all()


@dataclass
class Decoded:
    runs: list[Run] = field(default_factory=list)
    failure: Error | None = None  # Comes after the runs.
    rest: Share | None = None  # Left for another job, to keep this one small.


@dataclass(frozen=True)
class Decoder:
    columns: ColumnReader
    allowance: Allowance
    skip_damaged: bool
    most_bytes: int  # After this much output, a job leaves the rest of its share to another.

    def decode(self, share: Share) -> Task[Decoded]:
        """The first try nearly always decodes the whole share. Only a fault takes more."""
        decoded, (position, splits) = Decoded(), share
        size, reach = 0, count_of(splits)
        while splits and not decoded.failure:
            if size > self.most_bytes or len(decoded.runs) >= _RUNS_PER_JOB:
                decoded.rest = Share(position, splits)
                break
            run, error = yield from self._good_start(position, splits, reach)
            if isinstance(error, ResourceExhaustedError) and decoded.runs:
                size, error = self.most_bytes + 1, None  # It may fit once those have gone.
            passed = run.count
            if run.count:
                decoded.runs.append(run)
                size += sum(map(len, run.buffers))
            if error:
                (bad,) = between(splits, passed, passed + 1)
                passed += 1
                damage = Damage(located(error, bad.place(0)), "the record")
                self._note(decoded, damage, position + passed, bad)
            # Trying all the rest again after each bad record would take quadratic time.
            position, splits, reach = position + passed, between(splits, passed), 2 * run.count + 1
            yield None
        return decoded

    def report(self, position: int, damage: Damage) -> Decoded:
        decoded = Decoded()
        self._note(decoded, damage, position, None)
        return decoded

    def _good_start(
        self, position: int, splits: list[Records], reach: int
    ) -> Task[tuple[Run, Error | None]]:
        """Up to `reach` good records, and what is wrong with the next, if that stopped them."""
        count, error = min(reach, count_of(splits)), None
        while count:
            some, memory = between(splits, 0, count), self.allowance.for_batch()
            try:
                buffers = yield from self.columns.read(some, memory)
            except ItemError as bad:  # An earlier record may be bad too.
                count, error = bad.index, bad.error
            except ResourceExhaustedError as shortage:  # Too large together, but fewer may fit.
                count, error = count // 2, shortage.with_traceback(None) if count == 1 else None
            else:
                return Run(position + count, some[-1], count, buffers, memory=memory), error
            memory.release_all()
        return Run(position), error

    def _note(self, decoded: Decoded, damage: Damage, position: int, last: Records | None) -> None:
        if self.skip_damaged and isinstance(damage.error, DataLossError):
            report = f"{damage.error}; skipped {damage.dropped}"
            decoded.runs.append(Run(position, last, dropped=[report]))
        else:
            decoded.failure = damage.error
