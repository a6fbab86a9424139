"""Decodes one input into runs, and finds exactly which records stand in the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, ResourceExhaustedError, located
from shapewire_server.formats.record_ranges import Damage, Records, between, count_of
from shapewire_server.formats.spans import ItemError
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.cutting import RunInput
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
        """Gives the run's memory back. Call it once the buffers are sent or dropped."""
        if self.memory:
            self.memory.release_all()


@dataclass
class Decoded:
    runs: list[Run] = field(default_factory=list)
    failure: Error | None = None  # Comes after the runs.
    rest: RunInput | None = None  # Left for another job, to keep this one small.


@dataclass(frozen=True)
class Decoder:
    columns: RunReader
    allowance: Allowance
    skip_damaged: bool
    most_bytes: int  # After this much output, a job leaves the rest of its input to another.
    way_on: str = ""  # Ends the error for a record that could have been skipped.

    def decode(self, run_input: RunInput) -> Task[Decoded]:
        """Decodes the input in one try, or after a fault in as many as it takes."""
        decoded, (position, ranges) = Decoded(), run_input
        size, reach = 0, count_of(ranges)
        while ranges and not decoded.failure:
            if size > self.most_bytes or len(decoded.runs) >= _RUNS_PER_JOB:
                decoded.rest = RunInput(position, ranges)
                break
            run, fault = yield from self._good_start(position, ranges, reach)
            if fault and isinstance(fault.error, ResourceExhaustedError) and decoded.runs:
                size, fault = self.most_bytes + 1, None  # It may fit once those have gone.
            passed = run.count
            if run.count:
                decoded.runs.append(run)
                size += sum(map(len, run.buffers))
            if fault:
                (bad,) = between(ranges, passed, passed + 1)
                passed += 1
                damage = Damage(located(fault.error, bad.place(0)), "the record")
                self._note(decoded, damage, fault.is_skippable, Run(position + passed, bad))
            # Trying all the rest again after each bad record would take quadratic time.
            position, ranges, reach = position + passed, between(ranges, passed), 2 * run.count + 1
            yield None
        return decoded

    def report(self, position: int, damage: Damage) -> Decoded:
        decoded = Decoded()
        self._note(decoded, damage, isinstance(damage.error, DataLossError), Run(position))
        return decoded

    def _good_start(
        self, position: int, ranges: list[Records], reach: int
    ) -> Task[tuple[Run, ItemError | None]]:
        """Decodes up to `reach` good records, and says what is wrong with the next, if anything."""
        count, fault = min(reach, count_of(ranges)), None
        while count:
            some, memory = between(ranges, 0, count), self.allowance.for_batch()
            try:
                buffers = yield from self.columns.read(some, memory)
            except ItemError as bad:  # An earlier record may be bad too.
                count, fault = bad.index, ItemError(0, bad.error, is_skippable=bad.is_skippable)
            except ResourceExhaustedError as shortage:  # Too large together, but fewer may fit.
                fault = ItemError(0, shortage.with_traceback(None)) if count == 1 else None
                count //= 2
            else:
                return Run(position + count, some[-1], count, buffers, memory=memory), fault
            memory.release_all()
        return Run(position), fault

    def _note(self, decoded: Decoded, damage: Damage, is_skippable: bool, past_it: Run) -> None:
        if self.skip_damaged and is_skippable:
            report = f"{damage.error}; skipped {damage.dropped}"
            decoded.runs.append(replace(past_it, dropped=[report]))
        elif self.way_on and is_skippable:
            decoded.failure = type(damage.error)(f"{damage.error.message}; {self.way_on}")
        else:
            decoded.failure = damage.error
