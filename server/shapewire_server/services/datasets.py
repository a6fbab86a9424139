"""The Datasets service."""

from __future__ import annotations

from collections.abc import AsyncIterator

import numpy as np

from shapewire._base.tasks import Task
from shapewire._wire.features import FeatureSpec
from shapewire.v1 import datasets_pb2
from shapewire_server.records import random_access
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.describing import describe
from shapewire_server.records.examples.readers import reader_for
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.runs import Run
from shapewire_server.rpc.call import Call, Service
from shapewire_server.services.records import send_runs

_BYTES_PER_NUMBER = 64  # While the records that a caller chose are being found.


async def describe_dataset(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.DatasetRequest)
    async for description in describe(call.inputs, call.catalog, request):
        await call.send(description)
        await call.flush()
    await call.finish()


async def read_epoch(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.EpochRequest)
    draws = (request.seed, request.epoch) if request.HasField("seed") else None
    excerpts, features, columns = await call.work.run(_prepare, call, request, draws)
    call.return_admission()
    runs = random_access.read_epoch(call, excerpts, columns, request)
    await send_runs(call, features, runs, narrows=request.takes_narrow_integers)


async def take_records(call: Call) -> None:
    request = await call.stream.header(datasets_pb2.TakeRequest)
    call.allowance.hold(_BYTES_PER_NUMBER * request.count)
    numbers = (await call.stream.read(8 * request.count)).view(np.int64)

    def start() -> Task[tuple[list[FeatureSpec], AsyncIterator[Run]]]:
        excerpts, features, columns = _prepare(call, request)
        return features, (yield from random_access.read_chosen(call, excerpts, columns, numbers))

    await send_runs(call, *await call.work.run(start))


def _prepare(
    call: Call,
    request: datasets_pb2.EpochRequest | datasets_pb2.TakeRequest,
    draws: tuple[int, int] | None = None,
) -> tuple[Excerpts, list[FeatureSpec], RunReader]:
    excerpts = Excerpts(request.excerpts, call.settings, call.catalog, call.allowance)
    return excerpts, *reader_for(request.features, call.allowance, draws)


DATASETS = Service(
    datasets_pb2.DESCRIPTOR.services_by_name["Datasets"],
    {"DescribeDataset": describe_dataset, "ReadEpoch": read_epoch, "TakeRecords": take_records},
)
