"""The Datasets service."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, TypeAlias

import numpy as np

from shapewire._base.tasks import Task
from shapewire._wire.features import FeatureSpec
from shapewire.v1 import datasets_pb2, records_pb2
from shapewire_server.records import random_access
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.describing import describe
from shapewire_server.records.examples.readers import reader_for
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.items.progress import Indexing
from shapewire_server.records.runs import Run
from shapewire_server.records.steps.counting import step_counts
from shapewire_server.records.steps.keys import step_keys
from shapewire_server.records.steps.series import Episodes, Steps
from shapewire_server.rpc.call import Call, Service
from shapewire_server.runtime.pool import Job
from shapewire_server.services.records import send_runs

_BYTES_PER_NUMBER = 64  # While the records that a caller chose are being found.

_Request: TypeAlias = (
    datasets_pb2.EpochRequest | datasets_pb2.TakeRequest | datasets_pb2.StepsRequest
)


async def describe_dataset(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.DatasetRequest)
    async for description in describe(call.inputs, call.catalog, request):
        await call.send(description)
        await call.flush()
    await call.finish()


async def count_steps(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.StepsRequest)
    episodes = await call.work.run(_episodes, call, request, Indexing())
    async for counts in step_counts(episodes, call.work):
        await call.send(counts)
        await call.flush()
    await call.finish()


async def read_epoch(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.EpochRequest)
    draws = (request.seed, request.epoch) if request.HasField("seed") else None
    indexing = Indexing()
    items, features, columns = await call.work.run(_prepare, call, request, indexing, draws)
    call.return_admission()
    start = call.work.run(random_access.read_epoch, call, items, columns, request)
    await _report_indexing(call, indexing, start, request.start)
    await send_runs(call, features, await start, narrows=request.takes_narrow_integers)


async def take_records(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.TakeRequest)
    call.allowance.hold(_BYTES_PER_NUMBER * request.count)
    numbers = (await call.stream.read(8 * request.count)).view(np.int64)
    indexing = Indexing()

    def start() -> Task[tuple[list[FeatureSpec], AsyncIterator[Run]]]:
        items, features, columns = _prepare(call, request, indexing)
        return features, (yield from random_access.read_chosen(call, items, columns, numbers))

    await _report_indexing(call, indexing, job := call.work.run(start), 0)
    await send_runs(call, *await job)


async def _report_indexing(call: Call, indexing: Indexing, job: Job[Any], position: int) -> None:
    async for progress in indexing.reports(call.work.waiter, job):
        await call.send(records_pb2.RecordRun(position=position, indexing=progress))
        await call.flush()


def _prepare(
    call: Call,
    request: datasets_pb2.EpochRequest | datasets_pb2.TakeRequest,
    indexing: Indexing,
    draws: tuple[int, int] | None = None,
) -> tuple[Excerpts | Steps, list[FeatureSpec], RunReader]:
    if not request.windows:
        return _excerpts(call, request, indexing), *reader_for(
            request.features, call.allowance, draws
        )
    episodes = _episodes(call, request, indexing)
    return Steps(episodes), *reader_for(episodes.keys.step_features, call.allowance, draws)


def _excerpts(call: Call, request: _Request, indexing: Indexing) -> Excerpts:
    excerpts = Excerpts(request.excerpts, call.settings, call.catalog, call.allowance)
    excerpts.indexing = indexing
    return excerpts


def _episodes(call: Call, request: _Request, indexing: Indexing) -> Episodes:
    keys = step_keys(request.features, request.windows)
    return Episodes(_excerpts(call, request, indexing), keys, call.step_catalog, call.work)


DATASETS = Service(
    datasets_pb2.DESCRIPTOR.services_by_name["Datasets"],
    {
        "DescribeDataset": describe_dataset,
        "CountSteps": count_steps,
        "ReadEpoch": read_epoch,
        "TakeRecords": take_records,
    },
)
