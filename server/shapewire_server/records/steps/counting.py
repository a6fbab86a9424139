"""Indexes the steps of a data set's files side by side, and reports the episodes' lengths."""

from __future__ import annotations

from collections.abc import AsyncIterator

import numpy as np

from shapewire._base.tasks import Task
from shapewire._strings import Offsets
from shapewire.v1.datasets_pb2 import StepCounts
from shapewire_server.records.steps.series import Episodes
from shapewire_server.runtime.pool import Work, each

_LENGTHS_A_HEADER = 1 << 16


async def step_counts(episodes: Episodes, work: Work) -> AsyncIterator[StepCounts]:
    excerpts = episodes.excerpts
    numbers = range(len(excerpts.messages))
    await work.run(excerpts.indexing.expect, map(excerpts.pinned, numbers))

    def count(excerpt: int) -> Task[Offsets]:
        # It looks at the file and the cache even if it is at hand, since either may have changed.
        return np.diff((yield from episodes.load(excerpt)).first_steps)

    jobs = (work.run(count, at) async for at in each(numbers))
    async for job in work.ahead(jobs, work.workers):
        async for progress in excerpts.indexing.reports(work.waiter, job):
            yield StepCounts(indexing=progress)
        lengths = await job
        for at in range(0, len(lengths) if episodes.keys.counted else 0, _LENGTHS_A_HEADER):
            yield StepCounts(episode_lengths=lengths[at : at + _LENGTHS_A_HEADER].tolist())
