"""The other servers: Arrow Flight, TensorFlow's, and gRPC with no work behind it."""

import socket
import sys
from contextlib import contextmanager

import grpc
import numpy as np

from benchmarks.harness import process
from shapewire._rpc.transport import CHANNEL_OPTIONS

CHUNK = 1 << 20
SERVICE = "the tf.data service"


def serve_flight(path):
    import pyarrow as pa
    from pyarrow import flight

    class Server(flight.FlightServerBase):
        def do_get(self, context, ticket):
            data = pa.memory_map(path).read_buffer()
            column = pa.Array.from_buffers(pa.float32(), data.size // 4, [None, data])
            batches = pa.table([column], ["values"]).to_batches(CHUNK // 4)
            return flight.RecordBatchStream(pa.Table.from_batches(batches))

    running = Server("grpc://127.0.0.1:0")
    print(f"grpc://127.0.0.1:{running.port}", flush=True)
    running.serve()


def serve_tensorflow():
    import tensorflow as tf

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    running = tf.distribute.Server({"queues": [address]}, protocol="grpc")
    print(f"grpc://{address}", flush=True)
    running.join()


def serve_data():
    import tensorflow as tf

    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.partition("://")[2]))
    print(dispatcher.target, flush=True)
    worker.join()


def served(dataset, address, batches):
    """The data set, as `serve_data` runs it. Compression would only slow it on loopback.

    It ends with its last batch. Left alone, the client asks only once a second if the job is over.
    """
    import tensorflow as tf

    service = tf.data.experimental.service
    through = service.distribute(service.ShardingPolicy.OFF, address, compression=None)
    return dataset.apply(through).take(batches).prefetch(tf.data.AUTOTUNE)


def serve_bare():
    import uvloop

    from shapewire_server.runtime.allocator import keep_chunks_in_the_heap
    from shapewire_server.server import GRPC_OPTIONS

    async def download(request, context):
        chunk = bytes(CHUNK)
        for at in range(0, int(request), CHUNK):
            await context.write(chunk[: int(request) - at])

    async def echo(requests, context):
        async for request in requests:
            await context.write(request)

    async def answer(request, context):
        return bytes(int(request[:8]))

    async def give_back(request, context):
        return request

    async def main():
        running = grpc.aio.server(options=GRPC_OPTIONS)
        methods = {
            "Download": grpc.unary_stream_rpc_method_handler(download),
            "Echo": grpc.stream_stream_rpc_method_handler(echo),
            "Answer": grpc.unary_unary_rpc_method_handler(answer),
            "Return": grpc.unary_unary_rpc_method_handler(give_back),
        }
        running.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])
        print(f"127.0.0.1:{running.add_insecure_port('127.0.0.1:0')}", flush=True)
        await running.start()
        await running.wait_for_termination()

    keep_chunks_in_the_heap()
    uvloop.run(main())


class Bare:
    """grpcio moving ready-made bytes, with shapewire's own settings."""

    def __init__(self, channel):
        self._channel = channel
        self._answer = channel.unary_unary("/Bare/Answer")

    def download(self, size):
        return _into_one_array(self._channel.unary_stream("/Bare/Download")(b"%d" % size), size)

    def echo(self, data):
        chunks = (data[at : at + CHUNK] for at in range(0, len(data), CHUNK))
        return _into_one_array(self._channel.stream_stream("/Bare/Echo")(chunks), len(data))

    def call(self, sent=0, received=0):
        return self._answer(b"%08d" % received + bytes(sent))


@contextmanager
def bare_grpc():
    with (
        process(__name__, "bare") as (address, _),
        grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel,
    ):
        yield Bare(channel)


def _into_one_array(chunks, size):
    array, at = np.empty(size, np.uint8), 0
    for chunk in chunks:
        array.data[at : at + len(chunk)] = chunk
        at += len(chunk)
    return array[:at]


if __name__ == "__main__":
    globals()[f"serve_{sys.argv[1]}"](*sys.argv[2:])
