import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import shapewire as sw
from shapewire._shape.element_types import ELEMENT_TYPES
from testkit.support import MIB, connected, run_cli, serving, wait_until


def test_every_type_passes_through_unchanged(client, name):
    arrays = [np.ones((3, 2), element.dtype) for element in ELEMENT_TYPES.values()]
    queue = client.queue(name, [*ELEMENT_TYPES, "String"], [[2]] * (len(arrays) + 1))
    queue.enqueue_many([*arrays, [[b"\0", b""]] * 3])
    *got, strings = pickle.loads(pickle.dumps(queue)).dequeue_many(2)
    assert [(a.dtype, a.tobytes()) for a in got] == [(a.dtype, a[:2].tobytes()) for a in arrays]
    assert strings.tolist() == [[b"\0", b""]] * 2
    assert all(array.flags.writeable for array in got)


@pytest.mark.parametrize(
    ("dtype", "value", "wanted"),
    [
        ("u64", [2**64 - 1, 0], [2**64 - 1, 0]),
        ("s4", -8, -8),
        ("f32", [0.1, 3, float("inf")], [float(np.float32(0.1)), 3, float("inf")]),
        (ml_dtypes.bfloat16, [], []),
        ("complex64", [1j, 2], [1j, 2]),
        ("pred", [True], [True]),
        ("s16", [np.int16(1), 2], [1, 2]),
        ("u16", np.array([1], ">u2"), [1]),
    ],
)
def test_plain_numbers_convert_when_they_fit(client, name, dtype, value, wanted):
    queue = client.queue(name, [dtype])
    queue.enqueue([value])
    assert queue.dequeue()[0].tolist() == wanted


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("f32", np.zeros(2)),
        ("f32", [np.zeros(2)]),
        ("f32", np.float64(1)),
        ("s64", np.int32(1)),
        ("u8", 256),
        ("u8", [-1]),
        ("s64", 2**63),
        ("s32", 1.0),
        ("pred", 1),
        ("f32", 1e39),
        ("f32", 2**24 + 1),
        ("f64", 10**400),
        ("f32", 1j),
        ("f8e4m3fn", float("inf")),
        ("f4e2m1fn", 100.0),
        ("f32", "1"),
        ("f32", None),
        ("s32", [[1], [2, 3]]),
        ("string", 1),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_nothing_is_cast_silently(client, name, dtype, value):
    queue = client.queue(name, ["s8", dtype])
    with pytest.raises(sw.InvalidArgumentError, match=r"^component 1: "):
        queue.enqueue([0, value])
    assert queue.size() == 0


def test_padding_works_at_any_rank(client, name):
    queue = client.queue(name, ["s16"], [[None, 1, 1, 1, -1]], kind="padding_fifo")
    for shape in ((2, 1, 1, 1, 1), (1, 1, 1, 1, 2), (0, 1, 1, 1, 3)):
        queue.enqueue([np.full(shape, 258, "i2")])
    wanted = [[[258, 0, 0], [258, 0, 0]], [[258, 258, 0], [0, 0, 0]], [[0, 0, 0]] * 2]
    assert queue.dequeue_many(3)[0].squeeze().tolist() == wanted


def test_a_batch_too_large_to_pad_stays_queued(client, name):
    queue = client.queue(name, ["u8"], [[-1, -1]], kind="padding_fifo")
    for shape in ((MIB, 1), (1, MIB)):
        queue.enqueue([np.zeros(shape, "u1")])
    with pytest.raises(sw.ResourceExhaustedError, match="padded batch"):
        queue.dequeue_many(2)
    assert queue.dequeue()[0].shape == (MIB, 1)


def test_a_seed_fixes_the_shuffle_whatever_times_out(client, name):
    def order(seed, interrupt):
        queue = client.queue(name, ["s32"], [[]], kind="random_shuffle", seed=seed)
        queue.enqueue_many([range(50)])
        if interrupt:
            with pytest.raises(sw.DeadlineExceededError):
                queue.dequeue_many(51, timeout=0)
        (values,) = queue.dequeue_many(50)
        client.delete_queue(name)
        return values.tolist()

    assert order(0, False) == order(0, True) != order(1, False) != list(range(50))


def test_a_batch_may_pass_the_capacity_and_close_waits_its_turn(client, name):
    queue = client.queue(name, ["s32"], [[]], capacity=2)
    with ThreadPoolExecutor() as threads:
        producer = threads.submit(queue.enqueue_many, [range(7)])
        wait_until(lambda: queue.size() == 2)
        with pytest.raises(sw.DeadlineExceededError):
            queue.close(timeout=0.01)
        closer = threads.submit(queue.close)
        assert not queue.is_closed()
        assert queue.dequeue_many(6)[0].tolist() == list(range(6))
        assert (producer.result(), closer.result()) == (None, None)
    assert [value for (value,) in queue] == [6]


def test_cancelling_pending_enqueues_says_how_many_went_in(client, name):
    queue = client.queue(name, ["s32"], [[]], capacity=2)
    with ThreadPoolExecutor() as threads:
        producer = threads.submit(queue.enqueue_many, [range(7)])
        wait_until(lambda: queue.size() == 2)
        queue.close(cancel_pending_enqueues=True)
        with pytest.raises(sw.CancelledError, match="2 of 7 elements went in"):
            producer.result()


def test_a_waiting_batch_holds_up_later_dequeues(client, name):
    queue = client.queue(name, ["s32"], [[]])
    queue.enqueue([1])
    with ThreadPoolExecutor() as threads:
        batch = threads.submit(queue.dequeue_many, 3)
        wait_until(lambda: queue.size() == 0)
        queue.enqueue([2])
        with pytest.raises(sw.DeadlineExceededError):
            queue.dequeue(timeout=0.01)
        queue.close()
        assert isinstance(batch.exception(), sw.OutOfRangeError)
    assert queue.dequeue_up_to(3)[0].tolist() == [1, 2]


def test_a_thousand_blocked_dequeues_hold_up_nothing(server, name):
    def have_all_arrived():
        return server.metrics()["shapewire_queue_waiters"] == 1000

    async def scenario():
        async with sw.aio.connect(server.address) as client:
            queue = await client.queue(name, ["s32"], [[]])
            waiters = [asyncio.create_task(queue.dequeue()) for _ in range(1000)]
            await asyncio.to_thread(wait_until, have_all_arrived)
            for _ in range(20):
                assert (await client.read_literal(b"\1", "u8[]")).to_numpy() == 1
            assert not any(waiter.done() for waiter in waiters)
            await queue.enqueue_many([range(1002)])
            assert sorted(int(value) for (value,) in await asyncio.gather(*waiters)) == list(
                range(1000)
            )
            await queue.close()
            async with queue.lease() as (value,):
                assert value == 1000
            assert [batch.tolist() async for (batch,) in queue.batches(5)] == [[1001]]

    asyncio.run(scenario())


@pytest.mark.parametrize("kind", ["fifo", "random_shuffle"])
def test_queued_bytes_and_queues_are_limited_and_decoding_goes_on(kind):
    flags = "--memory-bytes", "16MiB", "--max-queues", 1
    with connected(*flags, retries=0) as (_, client):
        queue, megabyte = (
            client.queue("a", ["u8"], [[MIB // 4]], kind=kind),
            np.zeros((4, MIB // 4), "u1"),
        )
        with pytest.raises(sw.ResourceExhaustedError, match="--max-queues"):
            client.queue("b", ["u8"])

        def fill():
            for count in range(9):
                try:
                    queue.enqueue_many([megabyte])
                except sw.ResourceExhaustedError as error:
                    return count, str(error)

        count, message = fill()
        assert 6 <= count <= 7
        assert "--queue-bytes" in message
        assert client.read_literal(bytes(9 * MIB), f"u8[{9 * MIB}]").to_numpy().size == 9 * MIB
        queue.dequeue_many(4 * count)
        assert fill()[0] == count
        client.delete_queue("a")
        queue = client.queue("a", ["u8"], [[MIB // 4]], kind=kind)
        assert fill()[0] == count


def test_a_mismatch_shows_both_sides(client, name):
    client.queue(name, ["f32"], [[2]], capacity=3)
    both = (
        r"fifo of \(f32\[2\]\), capacity 3, but was opened as fifo of \(s32\[2\]\), capacity None"
    )
    with pytest.raises(sw.InvalidArgumentError, match=both):
        client.queue(name, [np.int32], [[2]])


def test_an_old_handle_never_reaches_a_new_queue(tmp_path):
    listen = "--listen", f"unix:{tmp_path}/socket"
    with sw.connect(listen[1]) as client, ThreadPoolExecutor() as threads:
        with serving(*listen):
            deleted = client.queue("q", ["s32"], [[]])
            deleted.enqueue([1])
            waiter = threads.submit(deleted.dequeue_many, 2)
            wait_until(lambda: deleted.size() == 0)
            client.delete_queue("q")
            assert isinstance(waiter.exception(), sw.NotFoundError)
            restarted = client.queue("q", ["s32"], [[]], durable=False)
            with pytest.raises(sw.NotFoundError, match="was deleted"):
                deleted.size()
        with serving(*listen):
            client.queue("q", ["s32"], [[]])
            with pytest.raises(sw.NotFoundError, match="restarted"):
                restarted.dequeue()


def test_the_cli_lists_and_deletes(server, client, name):
    client.queue(name, ["f32", "string"], [[None], []], 5, "padding_fifo").enqueue([[1.0], b""])
    listed = run_cli("queues", "--server", server.address).stdout.decode()
    assert f"{name} padding_fifo 1 5 open,stored f32[?], string[]" in " ".join(listed.split())
    statuses = [
        run_cli("queues", "delete", name, "--server", server.address).returncode for _ in "12"
    ]
    assert statuses == [0, 1]
