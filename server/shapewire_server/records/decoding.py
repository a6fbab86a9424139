"""From records that have been found to runs, in order, on all workers."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import aclosing

from shapewire._errors import Error
from shapewire_server.formats.record_ranges import Damage, Records
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.cutting import Cutter, RunInput
from shapewire_server.records.runs import Decoded, Decoder, Run
from shapewire_server.runtime.pool import Job
from shapewire_server.runtime.scope import Scope
from shapewire_server.runtime.waiting import without_frames

_Found = AsyncIterable[Sequence[Records | Damage]]  # What each step found.


class Decoding:
    """Decodes the records of one call.

    Args:
        position: Where the first record that it will be given comes in the read.
    """

    def __init__(
        self,
        scope: Scope,
        columns: RunReader,
        position: int = 0,
        batch_size: int = 1,
        *,
        skip_damaged: bool = False,
        way_on: str = "",
    ) -> None:
        self._scope = scope
        self._cutter = Cutter(
            position, batch_size, columns, scope.budget.total, scope.allowance.limit
        )
        self._decoder = Decoder(
            columns, scope.allowance, skip_damaged, self._cutter.most_bytes, way_on
        )
        self._inputs_taken = 0

    def pace(self) -> int:
        """Returns how far to work ahead: little at first, so that an idle reader holds little."""
        if not self._scope.budget.is_ample:
            return 0
        return min(self._scope.work.workers, self._inputs_taken + 1)

    async def runs(
        self, found: _Found, is_finding_hard: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[Run]:
        """Gives the records as runs. While `is_finding_hard()`, a worker is left to find more."""
        work = self._scope.work

        def jobs_ahead() -> int:
            return min(self.pace(), work.workers - 1 if is_finding_hard() else work.workers)

        async for job in work.waiter.ahead(self._jobs(found), jobs_ahead):
            decoded = await job
            self._inputs_taken += 1
            while True:
                decoded.runs.reverse()
                while decoded.runs:
                    yield decoded.runs.pop()
                if decoded.failure:
                    raise decoded.failure
                if not decoded.rest:
                    break
                decoded = await work.run(self._decoder.decode, decoded.rest)

    async def runs_at_once(
        self, found: AsyncIterable[Sequence[Records]], count: int
    ) -> AsyncIterator[Run]:
        """Gives the runs for a caller who wants all `count` records as one result.

        Every worker starts at once, and the runs together count against --max-tensor-bytes.
        """
        allowance, what = self._scope.allowance, f"a batch of {count} records"
        allowance.check(count * self._decoder.columns.fixed_bytes, what)
        self._inputs_taken = self._scope.work.workers

        async def spread() -> AsyncIterator[Sequence[Records]]:
            async for step in found:
                self._cutter.spread(step[0], self._scope.work.workers)
                yield step

        size = 0
        async for run in self.runs(spread()):
            allowance.check(size := size + sum(map(len, run.buffers)), what)
            yield run

    async def _jobs(self, found: _Found) -> AsyncIterator[Job[Decoded]]:
        run = self._scope.work.run
        async with aclosing(self._inputs(found)) as inputs:
            async for run_input in inputs:
                if isinstance(run_input, RunInput):
                    yield run(self._decoder.decode, run_input)
                else:
                    yield run(self._decoder.report, self._cutter.position, run_input)
                    if not self._decoder.skip_damaged:
                        return

    async def _inputs(self, found: _Found) -> AsyncGenerator[RunInput | Damage, None]:
        cutter, failure = self._cutter, None
        try:
            async for step in found:
                for records in step:
                    if isinstance(records, Records):
                        cutter.add(records)
                    else:
                        for run_input in cutter.inputs(to_the_end=True):
                            yield run_input
                        yield records
                for run_input in cutter.inputs(to_the_end=False):
                    yield run_input
        except Error as error:  # The records before it are good.
            failure = without_frames(error)
        for run_input in cutter.inputs(to_the_end=True):
            yield run_input
        if failure:
            raise failure
