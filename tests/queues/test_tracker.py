"""Races and expiries that a test through a server could only wait for."""

import asyncio

import pytest

from shapewire.v1.queues_pb2 import SETTLEMENT_UNSPECIFIED as ASK
from shapewire_server.queues import tracked_requests
from shapewire_server.queues.elements import Block, Component
from shapewire_server.queues.queue import Dequeue, Enqueue, Queue
from shapewire_server.queues.spec import Spec
from shapewire_server.queues.tracked_requests import Delivery, Filling, Outcome, State
from shapewire_server.queues.tracker import RequestTracker


def empty_queue():
    return Queue("q", Spec("fifo", ("u8",), ((),)), lambda size: None)


def two_elements():
    return Enqueue([Block([Component((), b"ab", 1)], 2)])


def with_a_batch_taken():
    tracker, queue = RequestTracker(), empty_queue()
    queue.submit(two_elements())
    delivery = tracker.open(Delivery, b"id", queue)
    delivery.follow(Dequeue(2), lease_seconds=0)
    queue.submit(delivery.request)
    return tracker, queue, delivery


@pytest.mark.parametrize(("is_claimed", "size"), [(False, 2), (True, 0)])
def test_a_call_that_gives_up_leaves_a_claimed_batch_to_its_repeat(is_claimed, size):
    async def scenario():
        tracker, queue, delivery = with_a_batch_taken()
        with delivery.serving():
            if is_claimed:
                assert tracker.settle(b"id", ASK) == Outcome(holds_batch=True)
        assert (queue.size, tracker.batch_of(b"id") is delivery) == (size, is_claimed)

    asyncio.run(scenario())


@pytest.mark.parametrize("state", [State.HELD, State.SENT])
def test_an_expired_batch_returns_however_far_its_reply_got(monkeypatch, state):
    monkeypatch.setattr(tracked_requests, "REPLAY_SECONDS", 0)

    async def scenario():
        tracker, queue, delivery = with_a_batch_taken()
        with delivery.serving():
            delivery.reach(state)
        while tracker.batch_of(b"id"):
            await asyncio.sleep(0)
        outcome = tracker.settle(b"id", ASK)
        assert (queue.size, outcome.acknowledged) == (2, False)

    asyncio.run(scenario())


def test_a_fill_that_nobody_resumes_closes_its_queue_as_incomplete(monkeypatch):
    monkeypatch.setattr(tracked_requests, "REPLAY_SECONDS", 0)

    async def scenario():
        tracker, queue, request = RequestTracker(), empty_queue(), two_elements()
        filling = tracker.open(Filling, b"id", queue)
        filling.closes = True
        with filling.running() as attempt:
            filling.follow(attempt, request)
            queue.submit(request)
        assert not queue.is_closed
        while filling.state is State.HELD:
            await asyncio.sleep(0)
        assert "incomplete, since filling it failed: its caller went away" in queue.closing.failure
        assert tracker.settle(b"id", ASK) == Outcome(enqueued=2)

    asyncio.run(scenario())


@pytest.mark.parametrize(("is_durable", "seconds"), [(False, 60), (True, 360)])
def test_an_old_unknown_id_is_not_taken_for_one_that_never_arrived(is_durable, seconds):
    def ask(request_id, age):
        return tracker.settle(request_id, ASK, age, is_durable=is_durable)

    tracker = RequestTracker()
    assert ask(b"new", seconds - 1) == Outcome()
    assert ask(b"old", seconds + 1) == ask(b"old", 0) == Outcome(is_forgotten=True)
