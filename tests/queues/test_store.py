"""The folder of stored queues: a full disk, damage, and its format."""

import asyncio
import dataclasses
import gzip
import random
import resource
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import numpy as np
import pytest

import shapewire as sw
from shapewire.v1 import queues_pb2, queues_pb2_grpc
from shapewire_server.queues.registry import Registry
from shapewire_server.queues.stored.database import Database, Row
from shapewire_server.queues.stored.recovery import Recovery
from shapewire_server.queues.stored.writer import Writer
from shapewire_server.runtime.budget import MemoryBudget
from testkit import support
from testkit.restarts import storing
from testkit.support import DATA, MIB, run_cli, wait_until

VERSION_1 = gzip.decompress((DATA / "queue-store-1.sqlite.gz").read_bytes())


def folder_with(parent, content):
    (parent / "queues").mkdir(exist_ok=True)
    (parent / "queues/queues.sqlite").write_bytes(content)
    return parent / "queues"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_store_of_version_1_opens_whole(tmp_path):
    """Its server was killed with a lease, a batch, a blocked enqueue and a fill under way."""
    folder_with(tmp_path, VERSION_1)
    with storing(tmp_path) as stored, grpc.insecure_channel(stored.address) as channel:
        client, stub = stored.client, queues_pb2_grpc.QueuesStub(channel)
        assert [dataclasses.astuple(queue)[:-1] for queue in client.list_queues()] == [
            ("failed", ("string",), ((),), None, "fifo", 0, None, 1, True),
            ("fifo é", ("s32", "string"), ((), (2,)), 9, "fifo", 0, None, 3, True),
            ("filling", ("string",), ((),), 2, "fifo", 0, None, 2, False),
            ("full", ("u8",), None, 1, "fifo", 0, None, 1, False),
            ("padded", ("f32",), ((-1,),), None, "padding_fifo", 0, None, 2, False),
            ("priority", ("s64",), ((),), None, "priority", 0, None, 398, False),
            ("shuffle", ("s16",), ((),), 10, "random_shuffle", 1, -7, 4, False),
        ]

        def settle(request_id, settlement=None):
            reply = stub.Settle(
                queues_pb2.SettleRequest(request_id=request_id, settlement=settlement)
            )
            return reply.enqueued, reply.holds_batch, reply.acknowledged

        assert settle(b"added") == (5, False, False)
        assert settle(b"spent") == (0, False, True)
        assert settle(b"blocked") == (1, False, False)
        assert settle(b"fill") == (2, True, False)
        for request_id in (b"leased", b"held"):
            assert settle(request_id) == (0, True, False)
            settle(request_id, queues_pb2.SETTLEMENT_RETURN)

        def drained(name):
            queue = client.open_queue(name)
            queue.close(cancel_pending_enqueues=True)
            return [component.tolist() for component in queue.dequeue_up_to(1000)]

        assert drained("fifo é") == [[1, 2, 3, 4], [[b"%d" % n, b""] for n in (1, 2, 3, 4)]]
        assert drained("padded") == [[[0.5, 0], [1.5, 2.5]]]
        assert drained("priority") == [list(range(600, 1000))]
        assert sorted(*drained("shuffle")) == [1, 2, 3, 4]
        assert (drained("filling"), drained("failed")) == ([[b"a", b"b"]], [[b"a"]])
        assert client.open_queue("full").dequeue()[0].tolist() == [1, 2]
        with pytest.raises(sw.DataLossError, match="is incomplete"):
            client.open_queue("failed").dequeue()


def opened(folder):
    """Every element's bytes, as a server would have them."""

    async def read():
        with closing(Database(folder)) as database, database.reading():
            queues = Registry(MemoryBudget("", MIB, 1, 0), 9)
            Recovery(Writer(database, pytest.fail, ()), queues).run()
            return [
                (queue.name, queue.spec, queue.size, queue.is_closed, bytes(component.data))
                for queue in queues
                for block in queue.block_store
                for component in block.components
            ]

    return asyncio.run(read())


def test_damage_is_refused_and_left_as_it_is_or_else_changes_nothing(tmp_path):
    wanted, refusals, chance = opened(folder_with(tmp_path, VERSION_1)), 0, random.Random(0)
    used = np.frombuffer(VERSION_1, "u1").nonzero()[0]
    pages = range(0, len(VERSION_1), 16384)
    places = [*chance.sample(used.tolist(), 60), *(p + at for p in pages[:4] for at in (0, 4, 9))]
    for place in places:
        damaged = bytearray(VERSION_1)
        damaged[place] ^= 1 << chance.randrange(8)
        before = files_in(folder := folder_with(tmp_path, damaged))
        try:
            assert opened(folder) == wanted
        except (sw.DataLossError, sw.FailedPreconditionError):
            assert files_in(folder) == before
            refusals += 1
    assert refusals > 20


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(b"", "does not start as a store", id="empty"),
        pytest.param(VERSION_1[:-16384], "are damaged", id="cut"),
        pytest.param(VERSION_1.replace(b"padding_fifo", b"padding_lifo"), "checksum", id="changed"),
        pytest.param(VERSION_1[:63] + b"\2" + VERSION_1[64:], "version 2, but", id="newer"),
    ],
)
def test_a_server_refuses_a_bad_store_with_the_cause(tmp_path, content, words):
    folder = folder_with(tmp_path, content)
    result = run_cli("serve", "--listen", "127.0.0.1:0", "--queue-dir", folder)
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (1, b"", 1)
    assert words in result.stderr.decode()
    assert files_in(folder) == {"queues.sqlite": content}


def test_a_second_server_or_a_missing_file_is_refused(stored):
    queue = stored.client.queue("q", ["s8"])
    before = files_in(stored.folder)
    result = run_cli("serve", "--listen", stored.address, "--queue-dir", stored.folder)
    assert (result.returncode, b"in use by another server" in result.stderr) == (1, True)
    assert files_in(stored.folder) == before
    with sw.connect(stored.address, retries=0) as other:
        assert other.open_queue(queue.name).size() == 0
    stored.stop()
    (stored.folder / "queues.sqlite").unlink()
    with pytest.raises(sw.DataLossError, match="is missing"):
        Database(stored.folder)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_enqueues_loses_nothing_and_can_be_drained(stored):
    def batch(number, rows):
        return [np.full(rows, number), np.full((rows, 1000), number % 256, "u1")]

    def add_for_ever(rows):
        while True:
            queue.enqueue_many(batch(len(added), rows))
            added.extend([len(added)] * rows)

    def fill_up():
        """Ever smaller batches, until not one element fits."""
        for rows in (1000, 30, 1):
            with pytest.raises(sw.ResourceExhaustedError, match="has no room") as caught:
                add_for_ever(rows)
            assert caught.value.enqueued == 0

    def allow(size):
        resource.prlimit(stored.server.process.pid, resource.RLIMIT_FSIZE, (size, size))

    queue, added, got = stored.client.queue("q", ["s64", "u8"], [[], [1000]]), [], []
    crowd = stored.client.queue("crowd", ["s8"], [[]], kind="random_shuffle")
    crowd.enqueue_many([np.ones(100_000, "i1")])
    allow(12 * MIB)
    fill_up()
    stored.client.queue("in memory", ["s64", "u8"], durable=False).enqueue(batch(0, 1000))
    assert crowd.dequeue_many(100_000)[0].sum() == 100_000  # Noting that takes 800 KB.
    for _ in range(20):
        got += queue.dequeue_many(200)[0].tolist()
    before = len(added)
    fill_up()
    assert len(added) > before + 2000

    stored.restart()
    queue.close()
    for numbers, rows in queue.batches(1000):
        assert np.array_equal(rows[:, -1], numbers % 256)
        got += numbers.tolist()
    assert got == added


def test_the_journal_keeps_its_reserve_where_sqlite_would_trim_it(tmp_path, monkeypatch):
    def connect_as_on_macos(*arguments, connect=sqlite3.connect, **options):
        sql = connect(*arguments, **options)
        sql.executescript("PRAGMA journal_size_limit = 32768")
        return sql

    monkeypatch.setattr(sqlite3, "connect", connect_as_on_macos)
    with closing(Database(tmp_path)) as database:
        database.add([], [Row(1, b"element")], 0)
        assert (tmp_path / "queues.sqlite-journal").stat().st_size >= 4 * MIB


def test_space_is_reused_and_a_smaller_server_still_opens_the_store(stored):
    queue, rows = stored.client.queue("q", ["u8"], [[MIB]]), np.ones((2, MIB), "u1")
    for _ in range(20):
        queue.enqueue_many([rows])
        queue.dequeue_many(2)
    queue.enqueue_many([rows])
    assert stored.metric("queue_stored_bytes") == 2 * MIB
    assert 8 * MIB < stored.metric("queue_file_bytes") < 16 * MIB
    assert stored.metric("queue_commit_seconds_count") >= 2 * 20

    stored.stop(signal.SIGTERM)
    stored.start("--queue-bytes", "1MiB", "--max-queues", 0)
    assert np.array_equal(queue.dequeue_many(2)[0], rows)
    wait_until(lambda: stored.metric("queue_stored_bytes") == 0)


def test_a_failing_disk_ends_the_server_before_it_replies(tmp_path, monkeypatch):
    failing_on_elements = """if True:
        import sqlite3
        from shapewire_server.queues.stored.database import Database
        put = Database._put
        def put_or_fail(self, table, rows):
            if table == "chunks" and rows and self._folder.with_name("failing").exists():
                raise sqlite3.OperationalError("disk I/O error")
            put(self, table, rows)
        Database._put = put_or_fail
        import shapewire.__main__
    """
    monkeypatch.setattr(support, "SHAPEWIRE", [sys.executable, "-c", failing_on_elements])
    with storing(tmp_path) as stored, ThreadPoolExecutor() as threads:
        queue = stored.client.queue("q", ["s8"], [[]])
        queue.enqueue([1])
        (tmp_path / "failing").touch()
        producer = threads.submit(queue.enqueue, [2])
        assert stored.server.process.wait(20) == 1
        assert '"queue_store_failed"' in stored.server.log()
        assert not producer.done()
        (tmp_path / "failing").unlink()
        stored.start()
        assert (producer.result(), queue.size()) == (None, 2)
