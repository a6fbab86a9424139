import asyncio
import fcntl
import math
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from grpc import StatusCode

import shapewire as sw
from shapewire._queues import transfers
from shapewire.v1 import queues_pb2, queues_pb2_grpc
from testkit import support
from testkit.support import MIB, connected, rpc_error, wait_until
from testkit.unreliable import Relay, lose_a_reply

PRODUCERS, EACH = 3, 1000
# A server whose commits wait for as long as another process has the lock on the file GATE.
GATED_SERVER = """if True:
    import fcntl, os, runpy
    from shapewire_server.queues.stored.database import Database

    def change(*arguments, change=Database.change):
        with open(os.environ["GATE"]) as gate:
            fcntl.flock(gate, fcntl.LOCK_SH)
        change(*arguments)

    Database.change = change
    runpy.run_module("shapewire", run_name="__main__")
"""


@pytest.mark.parametrize("kind", ["fifo", "random_shuffle"])
@pytest.mark.parametrize("durable", [True, False], ids=["stored", "in-memory"])
def test_every_element_arrives_once_through_timeouts_and_cuts(server, client, name, kind, durable):
    queue = client.queue(name, ["s64", "u8"], [[], [100]], 40, kind, durable=durable)
    timeouts = []

    def produce(index):
        chance, rest = random.Random(index), np.arange(index * EACH, (index + 1) * EACH)
        with sw.connect(relay.address, retries=30) as own:
            handle = own.open_queue(name)
            while len(rest):
                batch = rest[: chance.randint(1, 25)]
                try:
                    handle.enqueue_many([batch, np.zeros((len(batch), 100), "u1")], timeout=0.002)
                    rest = rest[len(batch) :]
                except sw.DeadlineExceededError as error:
                    timeouts.append(error)
                    rest = rest[error.enqueued :]

    def consume(index):
        chance, got = random.Random(-index), []
        with sw.connect(relay.address, retries=30) as own, suppress(sw.OutOfRangeError):
            handle = own.open_queue(name)
            while True:
                try:
                    got += handle.dequeue_up_to(chance.randint(1, 50), timeout=0.001)[0].tolist()
                except sw.DeadlineExceededError as error:
                    timeouts.append(error)
        return got

    with Relay(server.address) as relay, ThreadPoolExecutor(6) as threads:
        sizes = random.Random(0)
        for direction in ("up", "down"):
            relay.cut_after(9000, direction, then=lambda: sizes.randint(10_000, 50_000))
        consumers = [threads.submit(consume, index) for index in range(3)]
        try:
            list(threads.map(produce, range(PRODUCERS)))
        finally:
            queue.close()
        shares = [consumer.result() for consumer in consumers]
    assert relay.cuts > 15
    assert len(timeouts) > 15
    assert sorted(value for share in shares for value in share) == list(range(PRODUCERS * EACH))
    if kind == "fifo":
        for share in shares:
            for producer in range(PRODUCERS):
                own = [value for value in share if value // EACH == producer]
                assert own == sorted(own)


def test_a_batch_whose_call_is_cut_during_its_commit_goes_to_no_other_consumer(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(support, "SHAPEWIRE", [sys.executable, "-c", GATED_SERVER])
    monkeypatch.setenv("GATE", str(tmp_path / "gate"))
    with (
        open(tmp_path / "gate", "w") as gate,
        connected("--metrics-listen", "127.0.0.1:0") as (server, client),
        Relay(server.address) as relay,
        sw.connect(relay.address) as own,
        ThreadPoolExecutor() as threads,
    ):
        queue = client.queue("q", ["s32"], [[]])
        queue.enqueue_many([[1, 2]])
        handle = own.open_queue("q")
        fcntl.flock(gate, fcntl.LOCK_EX)
        first = threads.submit(handle.dequeue)
        wait_until(lambda: server.metrics()['shapewire_queue_elements{kind="fifo"}'] == 1)
        relay.is_down = True
        relay.cut()
        wait_until(lambda: not server.metrics()["shapewire_calls_running"])
        fcntl.flock(gate, fcntl.LOCK_UN)
        second = queue.dequeue()
        relay.is_down = False
        assert (first.result(), second) == ((1,), (2,))


def test_a_batch_that_is_cut_again_and_again_goes_to_no_other_consumer(
    server, client, name, monkeypatch
):
    queue, others = client.queue(name, ["u8"], [[MIB]], durable=False), []
    queue.enqueue_many([np.arange(2, dtype="u1").repeat(MIB).reshape(2, MIB)])

    pause = transfers.Transfer._pause_or_raise

    async def pause_while_another_takes(transfer, error):
        relay.cut_after(math.inf)
        others.append(queue.dequeue()[0][0])
        await pause(transfer, error)

    monkeypatch.setattr(transfers.Transfer, "_pause_or_raise", pause_while_another_takes)
    with Relay(server.address) as relay, sw.connect(relay.address) as own:
        handle = own.open_queue(name)
        relay.cut_after(MIB // 2, then=lambda: MIB // 2)
        assert (handle.dequeue()[0][0], others) == (0, [1])


def test_a_large_batch_survives_cuts_in_both_directions(server, name):
    rows = np.random.default_rng(0).integers(0, 255, (6, MIB), "u1")
    with Relay(server.address) as relay, sw.connect(relay.address) as client:
        queue = client.queue(name, ["u8"], [[MIB]])
        relay.cut_after(3 * MIB, "up")
        queue.enqueue_many([rows])
        relay.cut_after(3 * MIB, "down")
        assert np.array_equal(queue.dequeue_many(6)[0], rows)
        assert (relay.cuts, queue.size()) == (2, 0)


def test_cancelled_dequeues_take_nothing_and_keep_the_order(server, name):
    async def scenario():
        async with sw.aio.connect(server.address) as client:
            queue, got, cancelled = await client.queue(name, ["s32"], [[]]), [], 0
            await queue.enqueue_many([range(600)])
            chance = random.Random(0)
            while len(got) < 600:
                task = asyncio.create_task(queue.dequeue_many(3))
                await asyncio.wait([task], timeout=chance.choice([0, 0, 0.001, 0.002, 5]))
                task.cancel()
                try:
                    got += (await task)[0].tolist()
                except asyncio.CancelledError:
                    cancelled += 1
            assert got == list(range(600))
            assert cancelled > 15

    asyncio.run(scenario())


def test_a_killed_lease_holders_batch_comes_back_even_to_a_closed_queue(server, client, name):
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue_many([[1, 2, 3]])
    queue.close()
    program = f"""if True:
        import shapewire as sw
        with sw.connect({server.address!r}).open_queue({name!r}).lease(3, seconds=1) as (batch,):
            print(batch, flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as holder:
        assert holder.stdout.readline() == b"[1 2 3]\n"
        holder.kill()
    assert [batch.tolist() for (batch,) in queue.batches(2)] == [[1, 2], [3]]


def test_a_lease_that_overran_says_so(client, name):
    queue = client.queue(name, ["s32"])
    queue.enqueue([7])
    with pytest.raises(sw.FailedPreconditionError, match="ran out"), queue.lease(seconds=0.05):
        assert queue.dequeue() == (7,)


def test_a_settled_request_that_arrives_late_does_nothing(channel, client, name):
    queue, stub = client.queue(name, ["s32"]), queues_pb2_grpc.QueuesStub(channel)
    queue.enqueue([7])
    assert stub.Settle(queues_pb2.SettleRequest(request_id=b"late")) == queues_pb2.SettleResponse()
    request = queues_pb2.DequeueRequest(header={"queue": {"name": name}}, end={})
    request.header.request_id = b"late"
    with rpc_error(StatusCode.FAILED_PRECONDITION, "used before"):
        list(stub.Dequeue(iter([request])))
    request.header.request_id = b""
    assert [reply.chunk for reply in stub.Dequeue(iter([request]))] == [b"\7\0\0\0"]
    assert queue.size() == 0


def test_closing_a_client_returns_what_its_unfinished_dequeues_took(server, client, name):
    queue = client.queue(name, ["s32"], [[]])

    async def scenario():
        async with sw.aio.connect(server.address) as own:
            handle = await own.open_queue(name)
            await handle.enqueue([1])
            abandoned = asyncio.create_task(handle.dequeue_many(2))
            await asyncio.to_thread(wait_until, lambda: queue.size() == 0)
            queue.enqueue([2])  # Blocks this loop, so the reply is on its way but unread.
            abandoned.cancel()
            blocked = asyncio.create_task(handle.dequeue_many(9))
        return await asyncio.gather(abandoned, blocked, return_exceptions=True)

    cancelled, closed = asyncio.run(scenario())
    assert (type(cancelled), isinstance(closed, sw.Error)) == (asyncio.CancelledError, True)
    assert queue.dequeue_many(2, timeout=5)[0].tolist() == [1, 2]


def test_closing_a_client_outlasts_a_blip_to_put_a_batch_back(server, client, name):
    queue = client.queue(name, ["s32"])
    with Relay(server.address) as relay, ThreadPoolExecutor() as threads:
        own, consumer = lose_a_reply(relay, server, queue, threads)
        threading.Timer(0.3, setattr, [relay, "is_down", False]).start()
        own.close()
        assert isinstance(consumer.exception(), sw.FailedPreconditionError)
    assert queue.dequeue(timeout=0) == (7,)


def test_closing_a_client_tells_a_blocked_enqueue_how_many_went_in(server, client, name):
    queue = client.queue(name, ["s32"], [[]], capacity=3)
    with sw.connect(server.address) as own, ThreadPoolExecutor() as threads:
        producer = threads.submit(own.open_queue(name).enqueue_many, [range(10)])
        wait_until(queue.size)
        own.close()
        assert producer.exception().enqueued == 3


def test_an_upload_that_is_always_cut_gives_up(server, name):
    with Relay(server.address) as relay, sw.connect(relay.address, retries=2) as own:
        queue = own.queue(name, ["u8"])
        relay.cut_after(2 * MIB, "up", then=lambda: 2 * MIB)
        with pytest.raises(sw.UnavailableError) as caught:
            queue.enqueue([np.zeros(8 * MIB, "u1")])
        assert (caught.value.enqueued, relay.cuts) == (0, 4)


def test_a_long_upload_is_not_taken_for_a_paused_process(server, name, monkeypatch):
    def a_minute_has_passed():
        monkeypatch.setattr(transfers, "time", SimpleNamespace(time=lambda: time.time() + 61))
        return math.inf

    with Relay(server.address) as relay, sw.connect(relay.address) as own:
        queue = own.queue(name, ["u8"], [[MIB]], durable=False)
        relay.cut_after(MIB, "up", then=a_minute_has_passed)
        queue.enqueue_many([np.zeros((20, MIB), "u1")])
        assert (relay.cuts, queue.size()) == (1, 20)


def test_an_attempt_to_connect_that_hangs_does_not_use_up_the_patience(server, client, name):
    queue = client.queue(name, ["s32"], durable=False)
    with Relay(server.address) as relay, ThreadPoolExecutor() as threads:
        own, consumer = lose_a_reply(relay, server, queue, threads)
        relay.ignores_next, relay.is_down = True, False
        with own:
            assert (consumer.result(), relay.ignores_next) == ((7,), False)


def test_a_batch_that_could_not_be_put_back_at_once_goes_back_before_the_next(server, client, name):
    client.queue(name, ["s32"], [[]]).enqueue_many([[1, 2]])
    with Relay(server.address) as relay, sw.connect(relay.address) as own:
        queue = own.open_queue(name)
        with suppress(KeyboardInterrupt), queue.lease():
            relay.is_down = True
            relay.cut()
            raise KeyboardInterrupt
        relay.is_down = False
        assert queue.dequeue() == (1,)
