"""A client with no address runs the services in its caller's process, and leaves no mark there."""

import asyncio
import io
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapewire as sw
from testkit.support import in_process, wait_until
from testkit.tfrecords import example, flat, tfrecord

RECORDS = [number.to_bytes(4) * 2000 for number in range(3000)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("in-process") / "records"
    path.write_bytes(tfrecord(RECORDS))
    return path


def run_program(text, *arguments, **environment):
    command = [sys.executable, "-c", textwrap.dedent(text), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=60, env=os.environ | environment)
    assert (done.returncode, done.stderr.decode()) == (0, "")


class StuckFile(io.RawIOBase):
    """A pipe whose writer has stopped."""

    def __init__(self):
        self.is_read, self.is_over = threading.Event(), threading.Event()

    def read(self, size):
        self.is_read.set()
        self.is_over.wait()
        return b""

    def close(self):
        self.is_over.set()


def test_it_needs_no_socket_or_process_and_changes_nothing_global(path):
    program = """
        import gc, os, signal, sys, threading
        import psutil, shapewire as sw

        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            collector = gc.get_freeze_count(), gc.get_threshold(), gc.isenabled()
            return handlers, collector, dict(os.environ), os.nice(0), sys.getswitchinterval()

        before, process = state(), psutil.Process()
        with sw.connect() as client:
            assert threading.active_count() == 1
            assert sum(map(len, client.read_records(sys.argv[1]))) == 3000
            assert threading.active_count() > 1
            assert not process.children() and not process.net_connections("all")
            assert not process.open_files()
            assert {os.getpriority(os.PRIO_PROCESS, t.id) for t in process.threads()} == {before[3]}
        assert threading.active_count() == 1
        assert state() == before
        assert "shapewire_server.runtime.allocator" not in sys.modules  # It would tune malloc.
    """
    run_program(program, path)


def test_an_idle_client_never_wakes(path):
    program = """
        import sys, threading, time
        import shapewire as sw

        def switches():
            paths = [f"/proc/self/task/{t.native_id}/status" for t in threading.enumerate()[1:]]
            return [[line for line in open(path) if "ctxt_switches" in line] for path in paths]

        client = sw.connect()
        reader = client.read_records(sys.argv[1], 1)
        next(reader)
        for _ in range(20):  # Its workers may still be reading ahead.
            before = switches()
            time.sleep(0.5)  # There is no event for nothing happening.
            if before and switches() == before:
                break
        else:
            sys.exit("the threads keep waking")
    """
    run_program(program, path)


def test_results_own_their_memory(client):
    data = bytearray(range(256)) * 4096 * 5
    records = bytearray(tfrecord([example(x=[1, 2], s=[b"ab"])]))
    features = {"x": sw.Feature("s64[2]"), "s": sw.Feature("string[?]")}

    def results():
        batch = next(client.read_examples(records, features))
        return [
            client.read_literal(data, "u8[16]", offset=0).to_numpy(),
            client.read_literal(data, f"u8[{len(data)}]").to_numpy(),
            client.decode_compressed(sw.StringTensor(data, [0, len(data)]), None).data,
            client.decode_arrays(sw.StringTensor(data, [0, len(data)]), f"u8[{len(data)}]", None),
            client.decode_compressed([zlib.compress(data)], "ZLIB").data,
            client.decode_string_list(memoryview(data)[4:9], 1).data,
            next(client.read_records(records)).data,
            batch["x"],
            batch["s"].values.data,
            batch["s"].row_splits,
        ]

    first, second = results(), results()
    inputs = [np.frombuffer(data, "u1"), np.frombuffer(records, "u1")]
    for array in first:
        assert array.flags.writeable
        assert not any(np.may_share_memory(array, other) for other in second + inputs)


def test_a_timeout_ends_a_call_that_waits_for_a_pipe(client):
    with StuckFile() as pipe, pytest.raises(sw.DeadlineExceededError):
        client.read_literal(pipe, "u8[]", timeout=0.1)
    assert client.read_literal(b"\1", "u8[]").to_numpy() == 1


def test_a_timeout_of_0_ends_even_the_quickest_call(client):
    for _ in range(100):
        with pytest.raises(sw.DeadlineExceededError):
            client.read_literal(b"\1", "u8[]", timeout=0)


def test_closing_ends_another_threads_call():
    with StuckFile() as pipe, sw.connect() as client, ThreadPoolExecutor() as threads:
        call = threads.submit(client.read_literal, pipe, "u8[]")
        pipe.is_read.wait()
        client.close()
        assert isinstance(call.exception(), sw.FailedPreconditionError)


def test_ctrl_c_ends_a_call_and_spares_the_client():
    is_interrupted = threading.Event()

    def interrupt(pipe):
        pipe.is_read.wait()
        while not is_interrupted.is_set():  # Python misses a signal that comes just as it blocks.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            is_interrupted.wait(2)

    # There is room for one call, so the second shows that the first gave its memory back.
    with StuckFile() as pipe, in_process("--memory-bytes", "8MiB") as client:
        threading.Thread(target=interrupt, args=(pipe,)).start()
        with pytest.raises(KeyboardInterrupt):
            client.read_literal(pipe, "u8[]")
        is_interrupted.set()
        assert client.read_literal(b"\1", "u8[]", timeout=20).to_numpy() == 1


def test_cancelling_ends_an_asyncio_call_and_spares_the_client(monkeypatch, path):
    monkeypatch.setenv("SHAPEWIRE_MEMORY_BYTES", "8MiB")

    async def scenario(pipe):
        async with sw.aio.connect() as client:
            call = asyncio.create_task(client.read_literal(pipe, "u8[]"))
            await asyncio.to_thread(pipe.is_read.wait)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            return flat([batch async for batch in client.read_records(path, timeout=20)])

    with StuckFile() as pipe:
        assert asyncio.run(scenario(pipe)) == RECORDS


def in_a_fork(job):
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_both_sides_of_a_fork_finish_a_read(local, path):
    for taken in (1, 5, 20):
        batches = local.read_records(path, 100)
        start = flat(next(batches) for _ in range(taken))

        def finish(start=start, batches=batches):
            assert start + flat(batches) == RECORDS
            assert local.read_literal(b"\1", "u8[]").to_numpy() == 1

        in_a_fork(finish)
        finish()


def test_a_fork_works_while_other_threads_are_reading(local, path):
    is_over = threading.Event()

    def read():
        assert flat(local.read_records(path, 10)) == RECORDS

    def keep_reading():
        while not is_over.is_set():
            read()

    with ThreadPoolExecutor() as threads:
        reader = threads.submit(keep_reading)
        try:
            for _ in range(10):
                in_a_fork(read)
        finally:
            is_over.set()
        reader.result()


def test_copies_share_the_queues_whichever_starts_their_server():
    program = """
        import multiprocessing, pickle
        import shapewire as sw

        with sw.connect() as client:
            def produce():
                client.queue("shared", ["s64"], [[]]).enqueue([1])

            child = multiprocessing.get_context("fork").Process(target=produce)
            child.start()
            child.join()
            with pickle.loads(pickle.dumps(client)) as copy:
                copy.open_queue("shared").enqueue([2])
            assert client.open_queue("shared").dequeue_many(2)[0].tolist() == [1, 2]
    """
    run_program(program)


def test_a_copy_has_the_originals_limits():
    with in_process("--max-tensor-bytes", 4) as client:
        copy = pickle.loads(pickle.dumps(client))
    with copy, pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes is 4"):
        copy.read_literal(bytes(5), "u8[5]")


@pytest.mark.parametrize("name", ["a#b", "a?b", "%41"])
def test_the_temporary_folder_may_have_any_name(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("t") / name
    folder.mkdir()
    program = "import shapewire as sw; assert sw.connect().list_queues() == []"
    run_program(program, TMPDIR=str(folder))
    wait_until(lambda: not any(folder.iterdir()))


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("face", ["blocking", "asyncio"])
def test_an_iterator_may_be_left_unfinished_at_exit(server, path, is_remote, face):
    program = """
        import asyncio, sys
        import shapewire as sw

        face, path, address = *sys.argv[1:3], sys.argv[3] or None

        async def main():
            global readers  # The loop closes their generators in no fixed order.
            client = sw.aio.connect(address)
            readers = [client.read_records(path, 1) for _ in range(10)]
            await asyncio.gather(*map(anext, readers))

        if face == "asyncio":
            asyncio.run(main())
        else:
            batches = sw.connect(address).read_records(path, 1)
            next(batches)
    """
    run_program(program, face, path, server.address if is_remote else "")


def test_exit_waits_for_the_workers_of_a_client_that_was_dropped_unclosed():
    """One that was still in native code would abort the process."""
    program = """
        import atexit, gc, threading, time
        atexit.register(lambda: all(t.name == "MainThread" for t in threading.enumerate()) or 1 / 0)
        import shapewire as sw
        from shapewire_server.runtime.pool import Work
        from shapewire_server.runtime.waiting import ThreadWaiter

        client = sw.connect()
        pool = client._core._session._services()._resources.pool
        Work(pool, 1, ThreadWaiter()).run(time.sleep, 0.3)
        del client, pool
        gc.collect()
    """
    run_program(program)
