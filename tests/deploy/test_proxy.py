"""The shipped nginx configuration, in front of real servers. Only its addresses are changed."""

import asyncio
import os
import re
import socket
import struct
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest

import shapewire as sw
from support import MIB, ROOT, program, serving, wait_until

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


@pytest.fixture
def cluster(tmp_path):
    nginx = program("nginx")
    version = re.search(r"[\d.]+", subprocess.getoutput(f"'{nginx}' -v"))[0]
    if tuple(map(int, version.split("."))) < (1, 27, 3) and not os.environ.get("CI"):
        pytest.skip(f"nginx {version} is older than 1.27.3")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:

        def start(host, *flags):
            flags = "--listen", f"{host}:{port}", "--metrics-listen", "127.0.0.1:0", *flags
            return stack.enter_context(serving(*flags))

        decoders = [start(host, "--max-queues", 0) for host in DECODER_HOSTS]
        queue_server = start(QUEUE_HOST)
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
        yield f"127.0.0.1:{port}", client, decoders, queue_server


def test_both_replicas_work_and_killing_one_fails_no_call(cluster):
    _, client, decoders, queue_server = cluster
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
    address, client, _, queue_server = cluster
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


def test_long_streams_and_errors_pass_through(cluster):
    _, client, _, _ = cluster
    array = np.arange(50 * MIB, dtype="u4")
    assert np.array_equal(client.read_literal(array, f"u32[{array.size}]"), array)
    with pytest.raises(sw.InvalidArgumentError, match="line 2"):
        client.read_text_literal(b"f32[1]\nbad\n" + b"(0): 1\n" * 3_000_000)
