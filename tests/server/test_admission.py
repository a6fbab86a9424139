import asyncio
import threading
import zlib
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import grpc
import pytest

import shapewire as sw
from shapewire.v1 import decoder_pb2, decoder_pb2_grpc
from shapewire_server.runtime.allowance import Allowance, Unmetered
from shapewire_server.runtime.budget import MemoryBudget, Reservation
from shapewire_server.runtime.machine import usable_cpus, usable_memory
from shapewire_server.runtime.pool import Work, WorkerPool
from shapewire_server.runtime.waiting import LoopWaiter
from testkit.support import FIXED_WINDOW, MIB, connected, rpc_error

ONE_ADMISSION = ["--memory-bytes", "8MiB"]


@contextmanager
def occupying(server):
    """A call that has been admitted, and then neither sends nor ends."""
    done = threading.Event()

    def frames():
        header = {"source": {"upload": {}}, "compression": "COMPRESSION_NONE"}
        yield decoder_pb2.DecompressStreamRequest(header=header, chunk=bytes(MIB))
        done.wait()

    with grpc.insecure_channel(server.address) as channel:
        call = decoder_pb2_grpc.DecoderStub(channel).DecompressStream(frames())
        next(call)
        try:
            yield call
        finally:
            call.cancel()
            done.set()


def test_calls_wait_their_turn_and_are_refused_past_the_backlog():
    with connected(*ONE_ADMISSION, "--backlog", 1, retries=0) as (server, client):
        with ThreadPoolExecutor() as threads:
            with occupying(server):
                calls = [threads.submit(client.read_literal, b"\5", "u8[]") for _ in range(2)]
                refused = next(as_completed(calls))
                assert isinstance(refused.exception(), sw.ResourceExhaustedError)
                assert refused.exception().retryable
                calls.remove(refused)
                assert not calls[0].done()
            assert calls[0].result().to_numpy() == 5
        with occupying(server), pytest.raises(sw.DeadlineExceededError):
            client.read_literal(b"\5", "u8[]", timeout=0.05)
        assert client.read_literal(b"\5", "u8[]").to_numpy() == 5


def test_a_stalled_sender_gives_its_memory_back():
    with (
        connected(*ONE_ADMISSION, "--stall-seconds", 0.3) as (server, client),
        occupying(server) as call,
    ):
        assert client.read_literal(b"\5", "u8[]").to_numpy() == 5
        with rpc_error(grpc.StatusCode.UNAVAILABLE, "sent nothing for 0.3 seconds"):
            list(call)


def test_a_stalled_reader_gives_its_memory_back():
    header = {"source": {"data": zlib.compress(bytes(200 * MIB), 1)}, "compression": 1}
    with connected(*ONE_ADMISSION, "--stall-seconds", 0.3) as (server, client):
        stub = decoder_pb2_grpc.DecoderStub(grpc.insecure_channel(server.address, [FIXED_WINDOW]))
        call = stub.DecompressStream(
            iter([decoder_pb2.DecompressStreamRequest(header=header, end={})])
        )
        next(call)
        assert client.read_literal(b"\5", "u8[]").to_numpy() == 5
        with rpc_error(grpc.StatusCode.UNAVAILABLE, "read nothing"):
            list(call)


def test_a_call_that_could_never_fit_is_not_retried(client_with):
    with client_with(*ONE_ADMISSION) as client, pytest.raises(sw.ResourceExhaustedError) as caught:
        client.read_text_literal(b"f32[4000000]")
    assert "--memory-bytes is 8388608" in str(caught.value)
    assert not caught.value.retryable


def test_growth_never_waits_and_calls_are_admitted_in_order():
    async def scenario():
        budget = MemoryBudget("--memory-bytes", total=100, admission_bytes=20, backlog=9)

        async def admit():
            reservation = Reservation(budget)
            try:
                await reservation.admit(LoopWaiter())
            except BaseException:
                reservation.close()
                raise
            return reservation

        first, second = await admit(), await admit()
        first.hold(55)
        with pytest.raises(sw.ResourceExhaustedError) as caught:
            second.hold(30)
        assert caught.value.retryable
        waiting = [asyncio.create_task(admit()) for _ in range(3)]
        await asyncio.sleep(0)
        waiting[0].cancel()
        first.close()
        third = await waiting[1]
        assert not waiting[2].done()
        for reservation in (second, third):
            reservation.close()
        (await waiting[2]).close()
        assert budget.used == 0

    asyncio.run(scenario())


def test_a_call_does_not_wait_for_memory_that_only_idle_readers_hold():
    async def scenario():
        budget = MemoryBudget("--memory-bytes", total=100, admission_bytes=20, backlog=9)
        reader = Reservation(budget)
        await reader.admit(LoopWaiter())
        reader.return_admission()
        reader.hold(81)
        with pytest.raises(sw.ResourceExhaustedError, match="readers of records hold 81 of"):
            await Reservation(budget).admit(LoopWaiter())

    asyncio.run(scenario())


@pytest.mark.parametrize("step", ["hold", "release"])
def test_a_buffer_can_be_freed_while_another_thread_waits_for_the_budget(step):
    """The garbage collector may free one on the very thread that has the budget's lock."""
    is_waiting, may_go_on = threading.Event(), threading.Event()

    def wait_for_the_lock(size):
        if size == 1:
            is_waiting.set()
            may_go_on.wait()

    budget = Unmetered()
    allowance = Allowance(MIB, budget)
    buffers = [allowance.allocate(100)]
    setattr(budget, step, wait_for_the_lock)
    with ThreadPoolExecutor(2) as threads:
        threads.submit(getattr(allowance, step), 1)
        try:
            assert is_waiting.wait(10)
            threads.submit(buffers.clear).result(10)
        finally:
            may_go_on.set()


def test_a_long_job_takes_turns_and_its_memory_outlives_it():
    async def scenario():
        pool, idle, ended = WorkerPool(1), asyncio.Event(), threading.Event()

        def endless():
            try:
                while True:
                    yield
            finally:
                ended.set()

        large = Work(pool, 2, LoopWaiter())
        large.run(endless)
        assert await Work(pool, 2, LoopWaiter()).run(len, "small") == 5
        large.stop(idle.set)
        assert not idle.is_set()
        await idle.wait()
        assert ended.is_set()
        pool.close()

    asyncio.run(scenario())


def test_one_call_uses_every_worker_and_keeps_its_order():
    async def scenario():
        pool, all_busy = WorkerPool(3), threading.Barrier(3, timeout=20)

        async def items():
            for item in range(9):
                yield item

        def job(item):
            all_busy.wait()
            return item

        assert [item async for item in Work(pool, 4, LoopWaiter()).map(job, items())] == list(
            range(9)
        )
        pool.close()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    "files",
    [
        {
            "cgroup": "0::/pod/box",
            "pod/cpu.max": "50000 100000",
            "pod/box/cpu.max": "max 100000",
            "pod/box/memory.max": "1234",
        },
        {
            "cgroup": "2:cpu,cpuacct:/a\n1:memory:/a",
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/a/memory.limit_in_bytes": "1234",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_defaults_follow_the_cgroup(tmp_path, files):
    for name, content in files.items():
        path = tmp_path / ("proc/self" if name == "cgroup" else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    assert (usable_cpus(tmp_path), usable_memory(tmp_path)) == (1, 1234)


def test_a_job_that_waits_for_a_future_holds_no_worker():
    async def scenario():
        pool, answer, idle = WorkerPool(1), Future(), asyncio.Event()

        def waiting(future):
            yield future
            return future.result()

        work = Work(pool, 2, LoopWaiter())
        answered, _ = work.run(waiting, answer), work.run(waiting, Future())
        assert await work.run(len, "small") == 5
        answer.set_result(7)
        assert await answered == 7
        work.stop(idle.set)
        await idle.wait()
        pool.close()

    asyncio.run(scenario())
