"""What was never acknowledged goes back, and what a living caller got does not."""

import asyncio
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest

import shapewire as sw
from shapewire._queues import acknowledger, transfers
from testkit import support
from testkit.support import serving, wait_until
from testkit.unreliable import Relay, lose_a_reply

HOLD_SECONDS = 2
SHORT_HOLD = f"""if True:
    import shapewire as sw, shapewire_server.queues.tracked_requests as tracked
    from shapewire._queues import acknowledger, dequeue
    tracked.REPLAY_SECONDS = acknowledger.REPLAY_SECONDS = dequeue.REPLAY_SECONDS = {HOLD_SECONDS}
"""
EITHER_KIND = pytest.mark.parametrize("durable", [True, False], ids=["stored", "in-memory"])


@pytest.fixture(scope="module")
def server():
    """It takes a batch back after HOLD_SECONDS."""
    with pytest.MonkeyPatch.context() as patch:
        program = f"{SHORT_HOLD}    import shapewire.__main__"
        patch.setattr(support, "SHAPEWIRE", [sys.executable, "-c", program])
        with serving("--metrics-listen", "127.0.0.1:0") as running:
            patch.undo()
            yield running


@pytest.fixture
def client(server):
    with sw.connect(server.address) as connection:
        yield connection


@contextmanager
def consumer(server, name, *lines):
    """A process that runs the lines, with the queue as `queue`."""
    opening = f"queue = sw.connect({server.address!r}).open_queue({name!r})"
    command = [sys.executable, "-c", "\n".join([SHORT_HOLD, opening, *lines])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def send_to_a_paused_consumer(server, queue, process):
    wait_until(lambda: server.metrics()["shapewire_queue_waiters"])
    process.send_signal(signal.SIGSTOP)
    queue.enqueue([7])
    assert queue.size() == 0


@EITHER_KIND
def test_a_dead_consumers_element_comes_back_before_the_end(server, client, name, durable):
    queue = client.queue(name, ["s32"], [[]], durable=durable)
    with consumer(server, name, "queue.dequeue()") as process:
        send_to_a_paused_consumer(server, queue, process)
        queue.close()
    assert list(queue) == [(7,)]


def test_a_consumer_that_wakes_too_late_does_not_repeat_an_element(server, client, name):
    queue = client.queue(name, ["s32"], [[]])
    with consumer(server, name, "print(*queue.dequeue(), flush=True)") as process:
        send_to_a_paused_consumer(server, queue, process)
        assert queue.dequeue() == (7,)
        queue.enqueue([8])
        process.send_signal(signal.SIGCONT)
        assert process.stdout.readline() == "8\n"


@EITHER_KIND
@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(["queue.dequeue()", "input()"], id="idle"),
        pytest.param(["queue.dequeue()"], id="exit"),
        pytest.param(["queue.dequeue()", "raise SystemExit(3)"], id="failure"),
        pytest.param(
            [
                "import multiprocessing",
                "multiprocessing.get_context('spawn').Process(target=queue.dequeue).start()",
            ],
            id="spawned",
        ),
    ],
)
def test_an_element_that_was_returned_does_not_come_back(server, client, name, lines, durable):
    queue = client.queue(name, ["s32"], [[]], durable=durable)
    queue.enqueue([7])
    queue.close()
    with consumer(server, name, *lines):
        wait_until(lambda: queue.size() == 0)
        assert list(queue) == []


def test_a_forked_child_acknowledges_though_it_skips_atexit(server, client, name):
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue([7])
    queue.close()
    program = f"""if True:
        import multiprocessing, shapewire as sw
        client = sw.connect({server.address!r})
        take = lambda: print(*client.open_queue({name!r}).dequeue())
        multiprocessing.get_context("fork").Process(target=take).start()
    """
    assert subprocess.check_output([sys.executable, "-c", program]) == b"7\n"
    assert list(queue) == []


def test_a_blocked_event_loop_does_not_hold_up_an_acknowledgement(server, client, name):
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue([7])
    queue.close()

    async def scenario():
        async with sw.aio.connect(server.address) as own:
            assert await (await own.open_queue(name)).dequeue() == (7,)
            assert list(queue) == []  # This blocks the loop.

    asyncio.run(scenario())


def test_a_run_of_dequeues_carries_its_own_acknowledgements(server, client, name):
    def settles():
        return server.metrics().get('shapewire_calls_total{code="OK",method="Settle"}', 0)

    queue, before = client.queue(name, ["s32"], [[]], durable=False), settles()
    queue.enqueue_many([range(500)])
    queue.close()
    assert len(list(queue)) == 500
    assert settles() - before < 50  # The thread sends one only when this process stalls.


def test_a_private_queue_ends_for_one_client_once_another_has_its_element():
    with sw.connect() as own, pickle.loads(pickle.dumps(own)) as other:
        queue = own.queue("q", ["s32"], [[]])
        queue.enqueue([7])
        queue.close()
        assert other.open_queue("q").dequeue() == (7,)
        with pytest.raises(sw.OutOfRangeError):
            queue.dequeue(timeout=20)


def take_and_be_cut_off(relay, queue):
    """Dequeues one element, whose acknowledgement cannot get through."""
    add = acknowledger.Acknowledger.add

    def cut_and_add(self, receipt):
        relay.is_down = True
        relay.cut()
        add(self, receipt)

    with mock.patch.object(acknowledger.Acknowledger, "add", cut_and_add):
        return queue.dequeue()


def test_an_acknowledgement_outlasts_a_broken_connection(server, client, name):
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue([7])
    queue.close()
    with Relay(server.address) as relay, sw.connect(relay.address) as own:
        assert take_and_be_cut_off(relay, own.open_queue(name)) == (7,)
        wait_until(lambda: relay.refusals)
        relay.is_down = False
        assert list(queue) == []


def test_an_acknowledgement_that_came_too_late_is_an_error(server, client, name, monkeypatch):
    monkeypatch.setattr(acknowledger, "REPLAY_SECONDS", HOLD_SECONDS)
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue([7])
    with Relay(server.address) as relay, sw.connect(relay.address) as own:
        handle = own.open_queue(name)
        assert take_and_be_cut_off(relay, handle) == queue.dequeue() == (7,)
        relay.is_down = False
        with pytest.raises(sw.FailedPreconditionError, match="may be delivered again"):
            wait_until(lambda: not handle.dequeue_many(0))


def test_closing_with_no_way_to_acknowledge_is_an_error(server, client, name, monkeypatch):
    monkeypatch.setattr(acknowledger, "RECOVERY_SECONDS", 0.2)
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue([7])
    with Relay(server.address) as relay:
        own = sw.connect(relay.address)
        take_and_be_cut_off(relay, own.open_queue(name))
        with pytest.raises(sw.UnavailableError, match=r"out of reach.*may be delivered again"):
            own.close()
    assert queue.dequeue() == (7,)


def test_a_reply_that_was_lost_comes_back_though_its_client_closed_out_of_reach(
    server, client, name, monkeypatch
):
    queue = client.queue(name, ["s32"], durable=False)
    with Relay(server.address) as relay, ThreadPoolExecutor() as threads:
        own, taking = lose_a_reply(relay, server, queue, threads)
        wait_until(lambda: relay.refusals)  # The consumer has begun to ask, with full patience.
        monkeypatch.setattr(transfers, "RECOVERY_SECONDS", 0.2)
        own.close()
        assert isinstance(taking.exception(), sw.Error)
    assert queue.dequeue() == (7,)
