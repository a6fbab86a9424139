"""Indexes the steps of a data set's files side by side, and reports the episodes' lengths."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import AsyncIterator

import numpy as np

from shapewire._base.tasks import Task
from shapewire._strings import Offsets
from shapewire.v1.datasets_pb2 import StepCounts
from shapewire_server.records.steps.series import Episodes
from shapewire_server.runtime.pool import Job, Work, each

_LENGTHS_A_HEADER = 1 << 16


async def step_counts(episodes: Episodes, work: Work) -> AsyncIterator[StepCounts]:
    unreported: deque[int] = deque()

    def note(size: int) -> None:
        unreported.append(size)
        work.waiter.wake()

    def has_news(job: Job[Offsets]) -> bool:
        return job.is_done or bool(unreported)

    def count(excerpt: int) -> Task[Offsets]:
        # It looks at the file and the cache even if it is at hand, since either may have changed.
        return np.diff((yield from episodes.load(excerpt, note)).first_steps)

    jobs = (work.run(count, at) async for at in each(range(len(episodes.excerpts.messages))))
    async for job in work.ahead(jobs, work.workers):
        while not job.is_done or unreported:
            await work.waiter.until(functools.partial(has_news, job))
            if size := sum(unreported.popleft() for _ in range(len(unreported))):
                yield StepCounts(indexed_bytes=size)
        lengths = await job
        for at in range(0, len(lengths) if episodes.keys.counted else 0, _LENGTHS_A_HEADER):
            yield StepCounts(episode_lengths=lengths[at : at + _LENGTHS_A_HEADER].tolist())
