"""Each kind of queue, through a real server, against a plain list."""

import secrets
import signal
from contextlib import ExitStack, nullcontext

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import shapewire as sw


class AbandonedError(Exception):
    pass


class QueueMachine(RuleBasedStateMachine):
    def __init__(self, client, kind, restart=None):
        super().__init__()
        self.client, self.kind, self.name = client, kind, secrets.token_hex(8)
        self.restart_server = restart
        self.model = []  # Of (priority, serial), in order of arrival.
        self.leases = []
        self.serial = 0
        self.closed = self.has_restarted = False

    @initialize(capacity=st.integers(3, 8), minimum=st.integers(0, 2))
    def create(self, capacity, minimum):
        self.capacity, self.minimum = capacity, minimum * (self.kind == "random_shuffle")
        shapes = [[], [], [-1 if self.kind == "padding_fifo" else 2]]
        self.queue = self.client.queue(
            self.name,
            ["s64", "s32", "string"],
            shapes,
            capacity,
            self.kind,
            self.minimum,
            durable=bool(self.restart_server),
        )

    def words(self, serial):
        return [b"%d" % serial] * (serial % 3 if self.kind == "padding_fifo" else 2)

    @rule(priorities=st.lists(st.integers(-2, 2), min_size=1, max_size=5))
    def enqueue_many(self, priorities):
        # Serials in one batch agree modulo 3, so that their words have one shape.
        serials = [self.serial + 3 * at for at in range(len(priorities))]
        self.serial = serials[-1] + 1
        room = 0 if self.closed else max(0, self.capacity - len(self.model))
        error = sw.CancelledError if self.closed else sw.DeadlineExceededError
        with pytest.raises(error) if room < len(serials) else nullcontext() as caught:
            self.queue.enqueue_many(
                [priorities, serials, list(map(self.words, serials))], timeout=0
            )
        assert not caught or caught.value.enqueued == room
        self.model += list(zip(priorities, serials, strict=True))[:room]

    @rule(n=st.integers(1, 6), up_to=st.booleans())
    def dequeue_batch(self, n, up_to):
        method = self.queue.dequeue_up_to if up_to else self.queue.dequeue_many
        self.take(n, up_to, lambda: method(n, timeout=0))

    @rule(n=st.integers(1, 3))
    def start_lease(self, n):
        stack = ExitStack()
        if taken := self.take(n, True, lambda: stack.enter_context(self.queue.lease(n, timeout=0))):
            self.leases.append((stack, taken))

    @precondition(lambda self: self.leases)
    @rule(which=st.integers(0, 9), succeed=st.booleans())
    def end_lease(self, which, succeed):
        stack, taken = self.leases.pop(which % len(self.leases))
        if succeed:
            stack.close()
            return
        with pytest.raises(AbandonedError), stack:
            raise AbandonedError
        self.model = sorted(self.model + taken, key=lambda row: row[1])

    @precondition(lambda self: self.serial > 20)
    @rule()
    def close(self):
        with pytest.raises(sw.CancelledError) if self.closed else nullcontext():
            self.queue.close()
        self.closed = True

    @precondition(lambda self: self.restart_server and self.serial > 8 and not self.has_restarted)
    @rule(how=st.sampled_from([signal.SIGKILL, signal.SIGTERM]))
    def restart(self, how):
        self.restart_server(how)
        self.has_restarted = True  # Each takes half a second.

    def take(self, n, up_to, call):
        available = len(self.model) - (0 if self.closed else self.minimum)
        least = 1 if up_to and self.closed else n
        if available < least:
            leased = sum(len(taken) for _, taken in self.leases)
            is_over = self.closed and available + leased < least
            with pytest.raises(sw.OutOfRangeError if is_over else sw.DeadlineExceededError):
                call()
            return None
        priorities, serials, words = call()
        got = list(zip(priorities.tolist(), serials.tolist(), strict=True))
        assert len(got) == min(n, available)
        if self.kind != "random_shuffle":
            assert got == (sorted(self.model) if self.kind == "priority" else self.model)[:n]
        rows = list(map(self.words, serials))
        assert words.tolist() == [row + [b""] * (max(map(len, rows)) - len(row)) for row in rows]
        for row in got:
            self.model.remove(row)
        return got

    @invariant()
    def state_agrees(self):
        assert (self.queue.size(), self.queue.is_closed()) == (len(self.model), self.closed)

    def teardown(self):
        for stack, _ in self.leases:
            stack.close()
        self.client.delete_queue(self.name)


EACH_KIND = pytest.mark.parametrize("kind", ["fifo", "padding_fifo", "priority", "random_shuffle"])


@EACH_KIND
def test_a_queue_follows_its_model(client, kind):
    quick = settings(max_examples=12, stateful_step_count=40)
    run_state_machine_as_test(lambda: QueueMachine(client, kind), settings=quick)


@EACH_KIND
def test_a_stored_queue_follows_its_model_through_restarts(stored, kind):
    def restart(how):
        stored.restart(how)
        restarts.append(how)

    restarts, quick = [], settings(max_examples=4, stateful_step_count=40)
    run_state_machine_as_test(lambda: QueueMachine(stored.client, kind, restart), settings=quick)
    assert restarts
