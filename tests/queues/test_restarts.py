"""Stored queues, through SIGTERM and kill -9."""

import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

import shapewire as sw
from shapewire._queues import transfers
from testkit.restarts import storing
from testkit.support import MIB, run_cli, wait_until
from testkit.tfrecords import tfrecord
from testkit.unreliable import Relay

EITHER_WAY = pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])


def test_with_no_address_no_queue_is_durable():
    with sw.connect() as private:
        with pytest.raises(sw.FailedPreconditionError, match="shapewire serve"):
            private.queue("q", ["s8"], durable=True)
        private.queue("q", ["s8"])
        assert [queue.durable for queue in private.list_queues()] == [False]


@EITHER_WAY
def test_an_element_taken_just_before_a_restart_is_not_delivered_again(stored, how):
    queue = stored.client.queue("q", ["s32"], [[]])
    queue.enqueue([7])
    queue.close()
    with sw.connect(stored.address) as other:
        assert other.open_queue("q").dequeue() == (7,)
        stored.restart(how)
        with pytest.raises(sw.OutOfRangeError):
            queue.dequeue(timeout=20)


@EITHER_WAY
def test_queues_keep_their_settings_elements_and_handles(stored, how):
    client, large = stored.client, np.random.default_rng(0).integers(0, 255, (3, 3 * MIB), "u1")
    fifo = client.queue("fifo é", ["u8", "string"], [[3 * MIB], [2]], capacity=9)
    fifo.enqueue_many([large, [[b"a", b""], [b"\0", b"bc"], [b"", b"d"]]])
    fifo.dequeue()
    fifo.close()
    shapeless = client.queue("shapeless", ["bf16"], durable=True)
    shapeless.enqueue([[[1.5], [2.0]]])
    client.queue("shuffle", ["s8"], [[]], 5, "random_shuffle", 2, seed=-1).enqueue_many([[1, 2]])
    client.queue("deleted", ["s8"]).enqueue([1])
    client.delete_queue("deleted")
    before = client.list_queues()
    fleeting = client.queue("fleeting", ["s8"], durable=False)
    fleeting.enqueue([1])
    with pytest.raises(sw.InvalidArgumentError, match="exists with durable=False"):
        client.queue("fleeting", ["s8"], durable=True)

    stored.restart(how)
    assert shapeless.dequeue()[0].tolist() == [[1.5], [2.0]]
    shapeless.enqueue([0.5])
    assert client.list_queues() == before
    assert all(queue.durable for queue in before)
    rows, words = fifo.dequeue_up_to(5)
    assert np.array_equal(rows, large[1:])
    assert words.tolist() == [[b"\0", b"bc"], [b"", b"d"]]
    with pytest.raises(sw.NotFoundError, match="restarted"):
        fleeting.size()
    if how == signal.SIGTERM:
        assert b"closed,stored" in run_cli("queues", "--server", stored.address).stdout


@EITHER_WAY
def test_calls_in_flight_take_effect_once(tmp_path, how):
    records = [b"%d" % number for number in range(30)]
    (tmp_path / "records").write_bytes(tfrecord(records))
    with storing(tmp_path, "--data-root", tmp_path) as stored, ThreadPoolExecutor() as threads:
        full, filled, empty = (
            stored.client.queue(name, [kind], [[]], capacity=4)
            for name, kind in (("full", "s32"), ("filled", "string"), ("empty", "s32"))
        )
        empty.enqueue([1])
        producer = threads.submit(full.enqueue_many, [range(10)])
        filler = threads.submit(filled.fill, sw.ServerFile("records"), close=True)
        consumer = threads.submit(empty.dequeue_many, 2)
        assert full.dequeue_many(4)[0].tolist() == [0, 1, 2, 3]
        assert filled.dequeue_many(3)[0].tolist() == records[:3]
        wait_until(lambda: stored.metric("queue_waiters") == 3)

        stored.restart(how)
        empty.enqueue([2])
        assert consumer.result()[0].tolist() == [1, 2]
        assert full.dequeue_many(6)[0].tolist() == [4, 5, 6, 7, 8, 9]
        assert [record.tolist() for (record,) in filled] == records[3:]
        assert (producer.result(), filler.result(), full.size()) == (None, 30, 0)


def test_a_server_that_is_slow_to_stop_uses_up_no_retry(stored):
    full, filled, empty, leased = (
        stored.client.queue(name, [kind], [[]], capacity=1)
        for name, kind in (("full", "s32"), ("filled", "string"), ("empty", "s32"), ("out", "s32"))
    )
    leased.enqueue([0])
    with ThreadPoolExecutor() as threads, leased.lease():  # A stopping server waits for its end.
        producer = threads.submit(full.enqueue_many, [[1, 2]])
        filler = threads.submit(filled.fill, tfrecord([b"a", b"b"]))
        consumer = threads.submit(empty.dequeue)
        wait_until(lambda: stored.metric("queue_waiters") == 3)

        stored.restart(signal.SIGTERM)
        assert [call.exception() for call in (producer, filler, consumer) if call.done()] == []
        empty.enqueue([3])
        assert full.dequeue_many(2)[0].tolist() == [1, 2]
        assert filled.dequeue_many(2)[0].tolist() == [b"a", b"b"]
        assert (producer.result(), filler.result(), consumer.result()) == (None, 2, (3,))


def test_replies_that_a_kill_took_are_recovered_however_long_it_lasts(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with (
        storing(tmp_path, address=address) as stored,
        Relay(address) as relay,
        sw.connect(relay.address, retries=0) as cut_off,
        ThreadPoolExecutor() as threads,
    ):
        source, sink = (stored.client.queue(name, ["s32"], [[]]) for name in ("source", "sink"))
        source.enqueue_many([[1, 2]])
        own_source, own_sink = map(cut_off.open_queue, ("source", "sink"))
        relay.drops_replies = True
        consumer, producer = threads.submit(own_source.dequeue), threads.submit(own_sink.enqueue, 7)
        wait_until(lambda: (source.size(), sink.size()) == (1, 1))
        relay.is_down, relay.drops_replies = True, False
        relay.cut()
        unheard = threads.submit(own_sink.enqueue, 8)
        wait_until(lambda: relay.refusals > 3)
        stored.restart()
        monkeypatch.setattr(transfers, "time", SimpleNamespace(time=lambda: time.time() + 290))
        relay.is_down = False
        assert (consumer.result(), producer.result(), unheard.result()) == ((1,), None, None)
        assert (source.dequeue(), sink.size(), sink.dequeue_many(2)[0].tolist()) == (
            (2,),
            2,
            [7, 8],
        )


def test_a_lease_can_be_acknowledged_after_a_restart_or_else_comes_back(stored):
    queue = stored.client.queue("q", ["s32"], [[]])
    queue.enqueue_many([[1, 2]])
    queue.close()
    overrun = ExitStack()
    with queue.lease() as (first,):
        assert (first, overrun.enter_context(queue.lease(seconds=1))) == (1, (2,))
        stored.restart()
    assert list(queue) == [(2,)]
    with pytest.raises(sw.FailedPreconditionError, match="ran out"):
        overrun.close()


def test_a_failed_fill_and_a_seed_hold_across_a_restart(stored):
    failed = stored.client.queue("failed", ["string"], [[]])
    with pytest.raises(sw.DataLossError):
        failed.fill(tfrecord([b"a", b"b"])[:-1], close=True)
    twins = [stored.client.queue(n, ["s64"], [[]], kind="random_shuffle", seed=3) for n in "ab"]
    orders = []
    for twin in twins:
        twin.enqueue_many([np.arange(5000)])
        orders.append(twin.dequeue_many(4000)[0].tolist())
        twin.dequeue_many(0)  # Acknowledges the batch, so that the block shrinks.
    wait_until(lambda: stored.metric("queue_stored_bytes") < 2 * 8 * 1001 + 100)
    twins[0].size()  # Its reply waits for a commit.

    stored.restart()
    first, second = (
        o + twin.dequeue_many(1000)[0].tolist() for o, twin in zip(orders, twins, strict=True)
    )
    assert first == second
    assert sorted(first) == list(range(5000))
    assert first[4000:] != sorted(first[4000:])
    assert failed.dequeue()[0].tolist() == b"a"
    with pytest.raises(sw.DataLossError, match="is incomplete"):
        failed.dequeue()


def test_ctrl_c_ends_a_dequeue_and_its_client_while_the_server_is_away(stored):
    stored.client.queue("work", ["s64"], [[]])
    program = f"""if True:
        import signal, shapewire as sw
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with sw.connect({stored.address!r}) as client:
            client.open_queue("work").dequeue()
    """
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as consumer:
        try:
            wait_until(lambda: stored.metric("queue_waiters"))
            stored.stop()
            consumer.send_signal(signal.SIGINT)
            assert consumer.wait(15) == -signal.SIGINT
        finally:
            consumer.kill()
