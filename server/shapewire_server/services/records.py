"""The Records service."""

from __future__ import annotations

from collections.abc import AsyncIterable, Callable, Sequence

from shapewire._errors import InvalidArgumentError
from shapewire._wire.columns import NARROWED_BYTES, Announcer
from shapewire._wire.features import FeatureSpec
from shapewire._wire.streams import OwnedBuffers
from shapewire._wire.tensors import row_major_info
from shapewire.v1 import records_pb2, stream_pb2
from shapewire_server.formats.numbers import narrowest
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.decoding import Decoding
from shapewire_server.records.examples.readers import image_reader_for, reader_for
from shapewire_server.records.inspection import inspect_files
from shapewire_server.records.runs import Run
from shapewire_server.records.selection import RecordSelection
from shapewire_server.records.streaming import Read
from shapewire_server.rpc.call import Call, Service
from shapewire_server.runtime.pool import each
from shapewire_server.services.string_messages import receive_offsets


async def read_records(call: Call) -> None:
    request = await call.stream.header(records_pb2.RecordsRequest)
    read = await Read.start(call.inputs, request)
    call.return_admission()
    if request.HasField("cursor"):
        await call.send(
            records_pb2.RecordRun(position=request.cursor.position, fingerprint=read.fingerprint)
        )
        await call.flush()

    def describe(run: Run, header: records_pb2.RecordRun) -> None:
        header.fingerprint = read.fingerprint
        if cursor := read.cursor_after(run):
            header.cursor.CopyFrom(cursor)

    await send_runs(
        call, read.features, read.runs(), describe, narrows=request.takes_narrow_integers
    )


async def parse_examples(call: Call) -> None:
    header = await call.stream.header(records_pb2.ParseExamplesHeader)
    if not header.features:
        raise InvalidArgumentError("the request has no features")
    features, columns = await call.work.run(reader_for, header.features, call.allowance)
    await send_runs(call, features, await _runs_of_upload(call, header.input, columns))


async def decode_images_stream(call: Call) -> None:
    header = await call.stream.header(records_pb2.DecodeImagesHeader)
    features, columns = image_reader_for(header.image)
    await send_runs(call, features, await _runs_of_upload(call, header.input, columns))


async def _runs_of_upload(
    call: Call, strings: stream_pb2.StringsInfo, columns: RunReader
) -> AsyncIterable[Run]:
    offsets = await receive_offsets(call, strings)
    call.allowance.hold(strings.data_bytes)
    items = RecordSelection.of_strings(await call.stream.borrow(strings.data_bytes), offsets)
    return Decoding(call, columns).runs_at_once(each([[items]]), len(items))


async def inspect_records(call: Call) -> None:
    header = await call.stream.header(records_pb2.InspectRecordsHeader)
    summary, damage = await inspect_files(call.inputs, header)
    await call.send(summary)
    if damage:
        await call.flush()
        raise damage
    await call.finish()


async def send_runs(
    call: Call,
    features: Sequence[FeatureSpec],
    runs: AsyncIterable[Run],
    describe: Callable[[Run, records_pb2.RecordRun], None] = lambda run, header: None,
    *,
    narrows: bool = False,
) -> None:
    """Sends the whole reply. `describe` may add to each header."""
    announcer = Announcer(features)
    async for run in runs:
        header = announcer.header(run.count, run.buffers)
        header.position = run.position
        header.dropped.extend(run.dropped)
        describe(run, header)
        buffers = list(run.buffers)
        for tensor, at in announcer.wide if narrows and run.count else ():
            if len(buffers[at]) >= NARROWED_BYTES:
                type_name, buffers[at] = narrowest(buffers[at])
                sizes = tuple(header.tensors[tensor].array.dimensions)
                header.tensors[tensor].CopyFrom(row_major_info(type_name, sizes))
        await call.send(header, OwnedBuffers(*buffers))
        await call.flush()
        run.release()
    await call.finish()


RECORDS = Service(
    records_pb2.DESCRIPTOR.services_by_name["Records"],
    {
        "ReadRecords": read_records,
        "InspectRecords": inspect_records,
        "ParseExamples": parse_examples,
        "DecodeImagesStream": decode_images_stream,
    },
)
