"""Small work stays on the event loop, and everything else leaves it."""

import asyncio
import zlib

import grpc
import pytest

from shapewire.v1 import decoder_pb2_grpc, stream_pb2
from shapewire.v1.decoder_pb2 import (
    DecodeCompressedRequest,
    DecodeStringListRequest,
    EncodeStringListRequest,
    ReadLiteralRequest,
)
from shapewire_server.rpc.access import Tokens
from shapewire_server.rpc.dispatcher import Dispatcher
from shapewire_server.rpc.resources import Resources
from shapewire_server.rpc.stalls import StallTimer
from shapewire_server.services.decoder import DECODER
from shapewire_server.settings import private_settings
from testkit.support import MIB


def call_counting_jobs(request):
    """Returns the reply from a server in this process, and how many jobs its workers got."""
    settings, jobs = private_settings({}, sharers=1), []
    resources = Resources(settings)
    submit = resources.pool.submit
    resources.pool.submit = lambda job: (jobs.append(job), submit(job))

    async def call():
        server = grpc.aio.server()
        dispatcher = Dispatcher(resources, None, Tokens(settings), None)
        server.add_generic_rpc_handlers([dispatcher.handler_for(DECODER)])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        try:
            async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
                method = request.DESCRIPTOR.name.removesuffix("Request")
                return await getattr(decoder_pb2_grpc.DecoderStub(channel), method)(request)
        finally:
            await server.stop(None)
            resources.pool.close()

    return asyncio.run(call()), len(jobs)


def strings(*values):
    return stream_pb2.StringTensor(
        dimensions=[len(values)], lengths=map(len, values), data=b"".join(values)
    )


@pytest.mark.parametrize(("size", "leaves"), [(4096, False), (MIB, True)])
def test_a_literal_goes_to_a_worker_only_if_it_is_large(size, leaves):
    data = bytes(range(256)) * (size // 256)
    request = ReadLiteralRequest(
        source={"data": b"skip" + data + b"rest"}, packed={"shape_text": f"u8[{size}]", "offset": 4}
    )

    reply, jobs = call_counting_jobs(request)

    assert (reply.u8s, bool(jobs)) == (data, leaves)


@pytest.mark.parametrize(("count", "leaves"), [(100, False), (10_000, True)])
def test_a_string_list_goes_to_a_worker_only_if_it_has_many_strings(count, leaves):
    message, encoded = strings(*[b"ab"] * count), b"\2" * count + b"ab" * count

    decoded, decoding_jobs = call_counting_jobs(
        DecodeStringListRequest(source={"data": encoded}, count=count)
    )
    written, encoding_jobs = call_counting_jobs(EncodeStringListRequest(strings=message))

    assert (decoded.strings, bool(decoding_jobs)) == (message, leaves)
    assert (written.encoded, bool(encoding_jobs)) == (encoded, leaves)


@pytest.mark.parametrize(
    ("size", "leaves"), [(100, False), (65_533, False), (65_534, True), (3 * MIB, True)]
)
def test_a_small_request_that_expands_into_much_goes_to_a_worker(size, leaves):
    plain = b"abc", bytes(size)
    request = DecodeCompressedRequest(
        input=strings(*map(zlib.compress, plain)), compression=stream_pb2.COMPRESSION_ZLIB
    )
    assert request.ByteSize() < 4096

    reply, jobs = call_counting_jobs(request)

    assert (reply.output, bool(jobs)) == (strings(*plain), leaves)


def test_one_timer_ends_each_stalled_step_and_no_other():
    async def scenario():
        timer, never = StallTimer(0.02), asyncio.get_running_loop().create_future
        assert await timer.watch(asyncio.sleep(0, "in time")) == "in time"
        first = asyncio.create_task(timer.watch(never()))
        await asyncio.sleep(0.01)  # So that the timer must be set again for the second.
        second, cancelled = (asyncio.create_task(timer.watch(never())) for _ in range(2))
        await asyncio.sleep(0)
        cancelled.cancel()
        return await asyncio.gather(first, second, cancelled, return_exceptions=True)

    outcomes = asyncio.run(scenario())

    assert list(map(type, outcomes)) == [TimeoutError, TimeoutError, asyncio.CancelledError]
