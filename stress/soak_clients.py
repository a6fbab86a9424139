"""The soak's clients. Each piece of work checks its own result."""

import asyncio
import collections
import functools
import gzip
import os
import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager, suppress

import grpc
import numpy as np

import shapewire as sw
from shapewire.v1 import decoder_pb2, decoder_pb2_grpc
from stress import reads
from stress.reads import ITEMS, NUMBERS, PLAIN, TEXT
from testkit.support import SAMPLES

BOMB = gzip.compress(bytes(1 << 20)) * 1000
IDS = {"id": sw.Feature("s64[]"), "depth": sw.Feature("u16[4,4]", "raw", "ZLIB")}
RECONNECT_SECONDS = 5
CUT_OFF = ("UNAVAILABLE", "CANCELLED", "NOT_FOUND")  # The last is for a queue in memory.
# What an overloaded server may rightly answer to anything.
REFUSALS = (sw.ResourceExhaustedError, sw.DeadlineExceededError, sw.UnavailableError)


def write_files(folder):
    reads.write_files(folder)
    (folder / "examples").write_bytes((SAMPLES / "examples.tfrecord").read_bytes() * 1000)


@contextmanager
def outage(folder):
    """Tells the clients, by a file, until when the server was away."""
    marker = folder / "outage"
    marker.touch()
    os.utime(marker, (0, time.time() + 1e6))
    yield
    marker.touch()


def met_an_outage(folder, started):
    marker = folder / "outage"
    return marker.exists() and marker.stat().st_mtime + RECONNECT_SECONDS > started


@contextmanager
def failing(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"wanted {kind.__name__}")


async def packed(own):
    count = own.chance.randrange(len(NUMBERS))
    source = own.chance.choice([NUMBERS, sw.ServerFile("numbers")])
    literal = await own.client.read_literal(source, f"u32[{count}]", offset=0)
    assert np.array_equal(literal, NUMBERS[:count])


async def text(own):
    source, compression = own.chance.choice([(TEXT, None), (sw.ServerFile("text.gz"), "GZIP")])
    literal = await own.client.read_text_literal(source, compression=compression)
    assert np.array_equal(literal, -np.arange(100_000))


async def compressed(own):
    assert (await own.client.decode_compressed(ITEMS, "AUTO")).tolist() == PLAIN
    assert (await own.client.decode_arrays(ITEMS, "u32[2000]", "ZLIB")).tobytes() == b"".join(PLAIN)
    async with own.client.open_packed(gzip.compress(b"\1\2"), compression="GZIP") as reader:
        assert (await reader.read("u16[]")).to_numpy() == 0x0201


async def strings(own):
    encoded = await own.client.encode_string_list(PLAIN)
    assert encoded == b"\xc0\x3e" * 200 + b"".join(PLAIN)
    assert (await own.client.decode_string_list(encoded, 200)).tolist() == PLAIN


async def tensors(own):
    values = NUMBERS[: own.chance.randrange(1, len(NUMBERS))]
    assert np.array_equal(await own.client.parse_tensor(sw.to_tensor_proto(values)), values)
    loaded = await own.client.load(sw.Literal.from_numpy(values.view("f4")).to_proto_bytes())
    assert np.array_equal(loaded["literal"].to_numpy().view("u4"), values)


async def records(own):
    batches = own.client.read_examples(sw.ServerFile("examples"), IDS)
    assert [n async for batch in batches for n in batch["id"].tolist()] == list(range(6)) * 1000
    assert (await own.client.inspect_records(sw.ServerFile("examples"))).count == 6000


async def epoch(own):
    data = await own.client.dataset(reads.any_shards(own.chance), reads.FEATURES)
    batches = [batch async for batch in data.batches(100, seed=own.chance.getrandbits(64))]
    assert sorted(reads.numbers_in(batches)) == list(range(reads.RECORDS))


def on_a_thread(read):
    @functools.wraps(read)
    async def work(own):
        await asyncio.to_thread(read, own.blocking, own.chance)

    return work


async def queues(own):
    name = f"{own.name}-{own.chance.random()}"
    queue = await own.client.queue(name, ["s64", "u16"], [[], [4, 4]], 1000, durable=False)
    try:
        await queue.enqueue([7, np.zeros((4, 4), "u2")])
        async with queue.lease() as (number, _):
            assert (number, await queue.size()) == (7, 0)
        await queue.fill(SAMPLES / "examples.tfrecord", IDS)
        await queue.close()
        assert [batch.tolist() async for batch, _ in queue.batches(4)] == [[0, 1, 2, 3], [4, 5]]
    finally:
        await own.client.delete_queue(name)


async def stored_queue(own):
    """Each client has one for the whole run, and no restart excuses anything that it does."""
    kind = random.Random(own.name).choice(["fifo", "priority"])
    queue = await own.client.queue(own.name, ["s64", "u32"], [[], [256]], kind=kind, durable=True)
    serials = np.arange(own.tally["in"], own.tally["in"] + own.chance.randrange(1, 500))
    try:
        await queue.enqueue_many([serials, NUMBERS[serials[:, None] % 1000 + np.arange(256)]])
        own.tally["in"] += len(serials)
        async with queue.lease(1, seconds=60) as first:
            rest = await queue.dequeue_many(own.tally["in"] - own.tally["out"] - 1)
    except sw.Error as error:
        if isinstance(error, REFUSALS) and error.retryable:  # It is known to have done nothing.
            raise
        raise AssertionError("a call on a stored queue failed") from error
    serials, rows = map(np.concatenate, zip(first, rest, strict=True))
    assert serials.tolist() == list(range(own.tally["out"], own.tally["in"]))
    assert np.array_equal(rows, serials[:, None] % 1000 + np.arange(256))
    own.tally["out"] = own.tally["in"]


async def unary(own):
    """One call a turn: a bare stub never retries, so several in a row seldom all get in."""
    stub, hello = own.stub, zlib.compress(b"hello")
    match own.chance.randrange(4):
        case 0:
            request = decoder_pb2.ReadLiteralRequest(source={"data": TEXT}, text={})
            assert (await stub.ReadLiteral(request)).s32s[99] == -99
        case 1:
            request = decoder_pb2.DecodeCompressedRequest(
                input={"lengths": [len(hello)], "data": hello}, compression=1
            )
            assert (await stub.DecodeCompressed(request)).output.data == b"hello"
        case 2:
            request = decoder_pb2.EncodeStringListRequest(strings={"lengths": [1], "data": b"a"})
            assert (await stub.EncodeStringList(request)).encoded == b"\1a"
        case 3:
            request = decoder_pb2.DecodeStringListRequest(source={"data": b"\1a"}, count=1)
            assert (await stub.DecodeStringList(request)).strings.data == b"a"


async def bad_input(own):
    kind, call = own.chance.choice(
        [
            (
                sw.InvalidArgumentError,
                lambda: own.client.read_text_literal(TEXT + b"?\n" + TEXT * 4),
            ),
            (
                sw.DataLossError,
                lambda: own.client.decode_compressed([*ITEMS, ITEMS[0][:-1]], "ZLIB"),
            ),
            (sw.ResourceExhaustedError, lambda: own.client.decode_compressed([BOMB], "GZIP")),
            (sw.OutOfRangeError, lambda: own.client.read_literal(b"", "f32[9]")),
            (sw.InvalidArgumentError, lambda: own.client.load(own.chance.randbytes(100_000))),
        ]
    )
    with failing(kind):
        await call()


async def cancelled(own):
    with suppress(TimeoutError):
        work = own.chance.choice([packed, text, compressed, tensors, records, epoch])
        await asyncio.wait_for(work(own), own.chance.uniform(0, 0.5))


async def stalled_reader(own):
    if own.chance.random() < 0.2:
        batches = own.client.read_records([sw.ServerFile("examples")] * 50)
        async with aclosing(batches):
            assert len(await anext(batches)) == 256
            await asyncio.sleep(3)


async def shrinking_file(own):
    path = own.folder / f"shrinking-{own.name}"
    NUMBERS.tofile(path)
    asyncio.get_running_loop().call_later(own.chance.uniform(0, 0.5), path.write_bytes, b"")
    try:
        with suppress(sw.DataLossError, sw.OutOfRangeError):
            literal = await own.client.read_literal(
                sw.ServerFile(path.name), f"u32[{len(NUMBERS)}]"
            )
            assert np.array_equal(literal, NUMBERS)
    finally:
        await asyncio.sleep(0.5)


WORK = [packed, text, compressed, strings, tensors, records, queues, unary, bad_input, cancelled]
WORK += [stalled_reader, shrinking_file, stored_queue, epoch, *map(on_a_thread, reads.READS)]
Own = collections.namedtuple("Own", "name chance folder client blocking stub tally")


async def one_client(address, blocking, folder, name, ends, counts):
    async with (
        sw.aio.connect(address, retries=2) as client,
        grpc.aio.insecure_channel(address) as bare,
    ):
        stub = decoder_pb2_grpc.DecoderStub(bare)
        own = Own(name, random.Random(name), folder, client, blocking, stub, collections.Counter())
        while (started := time.time()) < ends:
            work = own.chance.choice(WORK)
            try:
                await work(own)
                counts[work.__name__] += 1
            except (sw.Error, grpc.RpcError) as error:
                is_ours = isinstance(error, sw.Error)
                code = error.code if is_ours else error.code()
                is_answer = not is_ours or error._answered  # The server itself must refuse.
                if is_answer and code in (kind.code for kind in REFUSALS):
                    counts[f"refused: {code.name}"] += 1
                elif code.name in CUT_OFF and met_an_outage(folder, started):
                    counts["cut off by a restart"] += 1
                else:
                    raise


def run(address, folder, seed, clients, ends):
    async def together():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(clients))
        names = [f"{seed}-{index}" for index in range(clients)]
        await asyncio.gather(
            *(one_client(address, blocking, folder, name, ends, counts) for name in names)
        )

    counts = collections.Counter()
    with sw.connect(address, retries=2) as blocking:
        asyncio.run(together())
    return counts


async def delete_queues(address):
    async with sw.aio.connect(address) as client:
        for queue in await client.list_queues():
            await client.delete_queue(queue.name)
