"""Priority and shuffle queues keep batches as arrays. They must act as if they did not."""

import heapq
import random

import numpy as np
import pytest

from shapewire_server.queues.numbering import joined
from shapewire_server.queues.orders import Priority, Shuffle
from testkit.support import MIB, connected, wait_until


@pytest.mark.parametrize("pattern", ["wide", "ties", "falling"])
def test_priorities_leave_as_from_a_heap(pattern):
    chance, heap, added = np.random.default_rng(0), [], 0
    priorities = {
        "wide": chance.integers(-(2**63), 2**63, 60_000),
        "ties": chance.integers(0, 3, 60_000),
        "falling": -np.arange(60_000),
    }[pattern]
    order = Priority(lambda numbers: priorities[joined([numbers])])
    for _ in range(300):
        numbers = range(added, added + chance.choice([1, 5, 200, 200]))
        added = numbers.stop
        order.add(numbers)
        for number in numbers:
            heapq.heappush(heap, (priorities[number], number))
        count = min(len(heap), chance.choice([1, 1, 7, 150]))
        if chance.random() < 0.3:
            order.restore(order.take(count))
        wanted = sorted(heapq.heappop(heap)[1] for _ in range(count))
        assert sorted(joined(order.take(count)).tolist()) == wanted
    assert sorted(joined(order.take(len(heap))).tolist()) == sorted(number for _, number in heap)


def test_a_seed_gives_the_order_that_it_gave_in_the_first_release():
    order, reference, pool = Shuffle(5), random.Random(5), []
    for start, count in zip(range(0, 9000, 3000), (1, 4000, 4999), strict=True):
        order.add(range(start, start + 3000))
        pool += range(start, start + 3000)
        wanted = []
        for _ in range(count):
            chosen = reference.randrange(len(pool))
            pool[chosen], pool[-1] = pool[-1], pool[chosen]
            wanted.append(pool.pop())
        assert joined(order.take(count)).tolist() == wanted


@pytest.mark.parametrize("kind", ["priority", "random_shuffle"])
@pytest.mark.parametrize("width", [0, 3, 3000, 40_000])
def test_components_stay_together_while_their_blocks_shrink(client, name, kind, width):
    count = min(20_000, 4 * MIB // (width + 1))
    keys = np.random.default_rng(0).permutation(count)
    queue = client.queue(name, ["s64", "u8", "string"], [[], [width], [2]], kind=kind)

    def rows(keys):
        words = [[b"%d" % key, b"x" * (key % 4)] for key in keys.tolist()]
        return np.repeat(keys.astype("u1")[:, None], width, axis=1), words

    queue.enqueue_many([keys, *rows(keys)])
    queue.close()
    got = []
    for batch, table, words in queue.batches(count // 9):
        assert np.array_equal(table, rows(batch)[0])
        assert words.tolist() == rows(batch)[1]
        got += batch.tolist()
    assert (got if kind == "priority" else sorted(got)) == list(range(count))


def test_elements_that_stay_behind_do_not_keep_their_batches():
    with connected("--metrics-listen", "127.0.0.1:0") as (server, client):
        queue = client.queue("q", ["s64", "u8"], [[], [4096]], kind="priority")
        for _ in range(20):
            queue.enqueue_many([[1] + [0] * 199, np.zeros((200, 4096), "u1")])
            queue.dequeue_many(199)
        queue.dequeue_many(0)  # Acknowledges the last batch.
        wait_until(lambda: server.metrics()["shapewire_queue_used_bytes"] < 20 * 2 * 4096)


@pytest.mark.parametrize("kind", ["priority", "random_shuffle"])
def test_a_huge_call_makes_no_object_for_each_element(kind):
    """Such objects held up the server for seconds, and would need 500 MB here."""
    with connected("--queue-bytes", "32MiB", retries=0) as (_, client):
        queue = client.queue("q", ["s64"], [[]], kind=kind)
        keys = np.random.default_rng(0).permutation(400_000)
        queue.enqueue_many([keys])
        (got,) = queue.dequeue_many(len(keys))
        assert np.array_equal(got if kind == "priority" else np.sort(got), np.arange(len(keys)))
