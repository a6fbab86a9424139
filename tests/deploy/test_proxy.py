"""The shipped nginx configuration, in front of real servers. Only its addresses are changed."""

import asyncio
import itertools
import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import numpy as np
import pytest

import shapewire as sw
from shapewire._rpc import transport
from testkit import support
from testkit.support import MIB, ROOT, Server, program, serving, wait_until
from testkit.tfrecords import flat, tfrecord

DECODER_HOSTS, QUEUE_HOST = ["127.0.0.2", "127.0.0.3"], "127.0.0.4"
READS = 'shapewire_calls_total{code="OK",method="ReadLiteralStream"}'


@contextmanager
def name_server(hosts):
    """Answers as Docker's DNS does: one address for each replica."""

    def answer():
        with suppress(OSError):
            while packet := listener.recvfrom(512):
                query, sender = packet
                addresses = hosts[query[13 : 13 + query[12]].decode()]
                reply = query[:2] + struct.pack(">5H", 0x8180, 1, len(addresses), 0, 0) + query[12:]
                for address in addresses:
                    reply += struct.pack(">3HIH", 0xC00C, 1, 1, 600, 4) + socket.inet_aton(address)
                listener.sendto(reply, sender)

    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        threading.Thread(target=answer, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


class Cluster(NamedTuple):
    address: str
    client: sw.Client
    decoders: list
    queue_server: Server
    start: Callable  # Takes a host, and starts a further server there.


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path) as running:
        yield running


@contextmanager
def running_cluster(tmp_path, *shared_flags):
    nginx = program("nginx")
    version = re.search(r"[\d.]+", subprocess.getoutput(f"'{nginx}' -v"))[0]
    if tuple(map(int, version.split("."))) < (1, 27, 3) and not os.environ.get("CI"):
        pytest.skip(f"nginx {version} is older than 1.27.3")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:

        def start(host, *flags):
            flags = "--listen", f"{host}:{port}", "--metrics-listen", "127.0.0.1:0", *flags
            return stack.enter_context(serving("--data-root", tmp_path, *shared_flags, *flags))

        decoders = [start(host, "--max-queues", 0) for host in DECODER_HOSTS]
        queue_server = start(QUEUE_HOST, "--queue-dir", tmp_path / "queues")
        resolver = stack.enter_context(
            name_server({"decoder": DECODER_HOSTS, "queues": [QUEUE_HOST]})
        )
        config = (ROOT / "deploy/proxy/nginx.conf").read_text().replace("/tmp/", f"{tmp_path}/")
        config = config.replace("127.0.0.11", resolver).replace("listen ", "listen 127.0.0.1:")
        (tmp_path / "nginx.conf").write_text(config.replace("50051", str(port)))
        command = [nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"]
        command += ["-g", "user root;"] * (os.geteuid() == 0)  # Or it wants a group "nobody".
        proxy = stack.enter_context(subprocess.Popen(command))
        stack.callback(proxy.terminate)
        client = stack.enter_context(sw.connect(f"127.0.0.1:{port}"))
        assert client.list_queues() == []
        yield Cluster(f"127.0.0.1:{port}", client, decoders, queue_server, start)


def test_both_replicas_work_and_killing_one_fails_no_call(cluster):
    _, client, decoders, queue_server, _ = cluster
    data, is_over, rounds = os.urandom(6 * MIB), threading.Event(), []
    items = [zlib.compress(data[at : at + 50_000], 1) for at in range(0, MIB, 50_000)]

    def load():
        while not is_over.is_set():
            assert client.read_literal(data, f"u8[{len(data)}]").to_numpy().tobytes() == data
            assert data.startswith(bytes(client.decode_compressed(items, "ZLIB").data))
            rounds.append(1)

    with ThreadPoolExecutor() as threads:
        loads = [threads.submit(load) for _ in range(4)]
        try:
            wait_until(lambda: all(decoder.metrics().get(READS, 0) >= 3 for decoder in decoders))
            wait_until(lambda: decoders[0].metrics()["shapewire_calls_running"])
            decoders[0].process.kill()
            before = len(rounds)
            wait_until(lambda: len(rounds) > before + 20 or any(task.done() for task in loads))
        finally:
            is_over.set()
        assert [task.result() for task in loads] == [None] * 4
    assert READS not in queue_server.metrics()


def test_a_queue_is_the_same_from_every_connection_and_waits_pass_through(cluster):
    address, client, _, queue_server, _ = cluster
    queue = client.queue("shared", ["s32"], [[]])

    async def scenario():
        async with sw.aio.connect(address) as first, sw.aio.connect(address) as second:
            handles = [await other.open_queue("shared") for other in (first, second)]
            waiters = [asyncio.create_task(handle.dequeue()) for handle in handles * 150]
            all_wait = lambda: queue_server.metrics()["shapewire_queue_waiters"] == 300  # noqa: E731
            await asyncio.to_thread(wait_until, all_wait)
            queue.enqueue_many([range(300)])
            return sorted(int(value) for (value,) in await asyncio.gather(*waiters))

    assert asyncio.run(scenario()) == list(range(300))


def test_a_stored_queue_and_its_waiting_call_outlast_a_rollout(cluster, tmp_path):
    queue, old = cluster.client.queue("stored", ["s32"], [[]]), cluster.queue_server
    queue.enqueue([1])
    with ThreadPoolExecutor() as threads:
        consumer = threads.submit(queue.dequeue_many, 2)
        wait_until(lambda: old.metrics()["shapewire_queue_waiters"])
        old.process.terminate()
        assert old.process.wait(10) == 0
        producer = threads.submit(queue.enqueue, [2])
        cluster.start(QUEUE_HOST, "--queue-dir", tmp_path / "queues")
        assert (consumer.result()[0].tolist(), producer.result(), queue.size()) == ([1, 2], None, 0)


def test_long_streams_and_errors_pass_through(cluster):
    client = cluster.client
    array = np.arange(50 * MIB, dtype="u4")
    assert np.array_equal(client.read_literal(array, f"u32[{array.size}]"), array)
    with pytest.raises(sw.InvalidArgumentError, match="line 2"):
        client.read_text_literal(b"f32[1]\nbad\n" + b"(0): 1\n" * 3_000_000)


def write_records(folder):
    """Far more than a fixed window and the sockets on the way can hold."""
    records = [b"%08d" % number * 8192 for number in range(1000)]
    (folder / "records").write_bytes(tfrecord(records))
    return records


@pytest.mark.usefixtures("fixed_window")
def test_no_call_fails_while_every_replica_is_replaced_under_open_readers(tmp_path):
    records, is_over, calls = write_records(tmp_path), threading.Event(), []

    def call_on():
        # One retry is for a call that crosses the server's GOAWAY. The next must find a replica.
        with sw.connect(cluster.address, retries=1) as client:
            while not is_over.is_set():
                calls.append(client.read_literal(b"\7", "u8[]").to_numpy())

    def open_reader():
        batches = cluster.client.read_records(sw.ServerFile("records"), batch_size=10)
        return itertools.chain([next(batches)], batches)

    with (
        running_cluster(tmp_path, "--grace-seconds", 2) as cluster,
        ThreadPoolExecutor() as threads,
    ):
        readers = [open_reader() for _ in range(2)]
        assert [old.metrics()["shapewire_calls_running"] for old in cluster.decoders] == [1, 1]
        caller = threads.submit(call_on)
        try:
            for host, old in zip(DECODER_HOSTS, cluster.decoders, strict=True):
                before = len(calls)
                old.process.terminate()
                assert old.process.wait(10) == 0
                # Its reader kept it alive for the whole grace period, and calls went on meanwhile.
                assert '"ReadRecords", "code": "OK"' not in old.log()
                assert len(calls) > before + 20
                # With two replicas a retry would hide that the proxy went on choosing this one.
                assert old.log().count('"ReadLiteralStream", "code": "UNAVAILABLE"') <= 2
                new = cluster.start(host)
                wait_until(lambda new=new: READS in new.metrics() or caller.done())
        finally:
            is_over.set()
            caller.result()
        assert all(flat(reader) == records for reader in readers)


@pytest.mark.usefixtures("fixed_window")
def test_only_stall_seconds_ends_a_slow_reader(tmp_path, monkeypatch):
    records = write_records(tmp_path)
    pinging_often = """if True:
        from shapewire._base import limits
        limits.KEEPALIVE_SECONDS = 1
        import shapewire.__main__
    """
    monkeypatch.setattr(support, "SHAPEWIRE", [sys.executable, "-c", pinging_often])
    hasty = {
        name: 1000 if "keepalive" in name or "ping_timeout" in name else value
        for name, value in transport.CHANNEL_OPTIONS
    }
    monkeypatch.setattr(transport, "CHANNEL_OPTIONS", list(hasty.items()))
    with (
        running_cluster(tmp_path, "--stall-seconds", 4) as cluster,
        sw.connect(cluster.address, retries=0) as client,  # A resumed read would hide a drop.
        sw.connect(cluster.address, retries=0) as other,
    ):
        stalled = other.read_records(sw.ServerFile("records"))
        next(stalled)
        got = []
        for batch in client.read_records(sw.ServerFile("records"), batch_size=10):
            got += batch.tolist()
            if len(got) < 170:
                time.sleep(0.35)
        assert got == records
        timed_out = 'shapewire_calls_total{code="UNAVAILABLE",method="ReadRecords"}'
        wait_until(lambda: any(timed_out in decoder.metrics() for decoder in cluster.decoders))
