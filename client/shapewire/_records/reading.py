"""Carries out a plan: receives its runs, resumes if the connection breaks, and makes batches."""

from __future__ import annotations

import itertools
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import Protocol, TypeVar

from shapewire._errors import DataLossError, Error
from shapewire._features import Column
from shapewire._records.batches import Batcher
from shapewire._records.cold_start import next_run
from shapewire._records.plan import RecordsPlan, SkipReporter
from shapewire._records.position import EpochPlan
from shapewire._rpc.coroutines import closing_in_any_order
from shapewire._rpc.retries import Deadline
from shapewire._rpc.session import Session
from shapewire._wire.columns import Receiver
from shapewire._wire.features import FeatureSpec
from shapewire._wire.streams import Part, StreamReader
from shapewire.v1 import records_pb2

T = TypeVar("T")


class Plan(Protocol):
    """A request for runs, which can go on from the last of them."""

    method: str
    features: Sequence[FeatureSpec]
    repeatable: bool
    report: SkipReporter

    def parts(self) -> Iterable[Part]: ...

    def note(self, run: records_pb2.RecordRun) -> None: ...


async def read_one_batch(
    features: Sequence[FeatureSpec], count: int, reply: StreamReader
) -> list[Column]:
    """Joins all the runs of a reply."""
    receiver, batcher = Receiver(features), Batcher([count])
    batches: list[list[Column]] = []
    while run := await next_run(reply):
        batches += batcher.add(await receiver.read(reply, run), run.count)
    if count and not batches:
        raise DataLossError(f"the reply has fewer than the {count} records that were asked for")
    return batches[0] if count else receiver.empty()


async def read_batches(
    session: Session,
    plan: RecordsPlan,
    as_batch: Callable[[list[Column]], T],
    drop_remainder: bool,
    timeout: float | None,
) -> AsyncGenerator[T, None]:
    batcher, failure = Batcher(itertools.repeat(plan.request.batch_size)), None
    with closing_in_any_order():
        async with aclosing(read_runs(session, plan, Deadline(timeout))) as runs:
            try:
                async for columns, count in runs:
                    for batch in batcher.add(columns, count):
                        yield as_batch(batch)
            except Error as error:
                failure = error
    if not drop_remainder:
        for batch in batcher.remainder():
            yield as_batch(batch)
    if failure:
        raise failure


async def read_epoch(session: Session, plan: EpochPlan) -> AsyncGenerator[list[Column], None]:
    """Gives the plan's batches. A record that was skipped leaves its batch one short."""
    batcher, position = Batcher(plan.batch_sizes, Receiver(plan.features).empty), plan.position
    with closing_in_any_order():
        # A run that only skips a record may still finish a batch.
        async with aclosing(read_runs(session, plan, Deadline(None), with_empty=True)) as runs:
            async for columns, count in runs:
                skipped, position = plan.position - position - count, plan.position
                for batch in itertools.chain(batcher.skip(skipped), batcher.add(columns, count)):
                    yield batch


async def read_runs(
    session: Session, plan: Plan, deadline: Deadline, *, with_empty: bool = False
) -> AsyncGenerator[tuple[list[Column], int], None]:
    backoff, fingerprint = session.backoff(deadline), None
    receiver = Receiver(plan.features)
    while True:
        process = os.getpid()
        try:
            exchange = session.exchange(plan.method, plan.parts(), deadline)
            with closing_in_any_order():
                async with exchange as reply:
                    while run := await next_run(reply):
                        if fingerprint not in (None, run.fingerprint):
                            raise DataLossError("the files changed before the read could resume")
                        columns = await receiver.read(reply, run)
                        plan.note(run)
                        plan.report(run.dropped)  # First, since the caller may stop at a batch.
                        fingerprint = run.fingerprint
                        if run.count:
                            backoff = session.backoff(deadline)
                        if run.count or with_empty:
                            yield columns, run.count
            return
        except Error as error:
            if not plan.repeatable:
                raise
            if os.getpid() == process:  # A forked child just takes the read over.
                await backoff.wait_or_raise(error)
