"""The shipped nginx configuration, in front of real servers. Only its addresses are changed."""

import asyncio
import io
import itertools
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import shapewire as sw
from shapewire._rpc import transport
from shapewire.cli import main
from shapewire.v1 import decoder_pb2, decoder_pb2_grpc
from testkit import support
from testkit.support import MIB, ROOT, Server, program, serving, wait_until
from testkit.tfrecords import example, flat, tfrecord
from testkit.unreliable import Relay

DECODER_HOSTS, QUEUE_HOST = ["127.0.0.2", "127.0.0.3"], "127.0.0.4"
READS = 'shapewire_calls_total{code="OK",method="ReadLiteralStream"}'
HOUR = 3600  # No test lasts so long. Only `skip_an_hour` ends such a wait.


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


@pytest.fixture
def timed_servers(monkeypatch):
    """The servers that the test starts obey `skip_an_hour`, and ping every second."""
    command = [sys.executable, Path(__file__).with_name("timed_server.py")]
    monkeypatch.setattr(support, "SHAPEWIRE", command)


def skip_an_hour(server):
    server.process.send_signal(signal.SIGUSR1)
    assert server.process.stdout.readline() == "skipped\n"


def is_listening(address):
    host, _, port = address.rpartition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def reaches_both_kinds_of_server(client):
    with suppress(sw.UnavailableError):
        return (client.list_queues(), client.encode_string_list([b""])) == ([], b"\0")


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
            flags = "--data-root", tmp_path, "--grace-seconds", HOUR, *shared_flags, *flags
            return stack.enter_context(serving(*flags))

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
        wait_until(lambda: reaches_both_kinds_of_server(client))
        yield Cluster(f"127.0.0.1:{port}", client, decoders, queue_server, start)


class HeldFile(io.BytesIO):
    """Its upload stops after the first megabytes, until `goes_on` is set."""

    def __init__(self, data):
        super().__init__(data)
        self.goes_on = threading.Event()

    def read(self, size):
        if self.tell() >= 3 * MIB:
            self.goes_on.wait()
        return super().read(size)


def test_both_replicas_work_and_killing_one_fails_no_call(cluster):
    _, client, decoders, queue_server, _ = cluster
    data, is_over, rounds = os.urandom(6 * MIB), threading.Event(), []
    items = [zlib.compress(data[at : at + 50_000], 1) for at in range(0, MIB, 50_000)]
    held, shape = HeldFile(data), f"u8[{len(data)}]"

    def busy_decoders():
        return [decoder for decoder in decoders if decoder.metrics()["shapewire_calls_running"]]

    def load():
        while not is_over.is_set():
            assert client.read_literal(data, shape).to_numpy().tobytes() == data
            assert data.startswith(bytes(client.decode_compressed(items, "ZLIB").data))
            rounds.append(1)

    with ThreadPoolExecutor(5) as threads:
        upload = threads.submit(client.read_literal, held, shape)
        try:
            wait_until(busy_decoders)
            (victim,) = busy_decoders()
            loads = [threads.submit(load) for _ in range(4)]
            wait_until(lambda: all(decoder.metrics().get(READS, 0) >= 3 for decoder in decoders))
            victim.process.kill()
            victim.process.wait()
            before = len(rounds)
            wait_until(lambda: len(rounds) > before + 20 or any(task.done() for task in loads))
        finally:
            is_over.set()
            held.goes_on.set()
        assert upload.result().to_numpy().tobytes() == data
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
        assert old.process.wait() == 0  # The waiting call does not hold it for the grace period.
        producer = threads.submit(queue.enqueue, [2])
        cluster.start(QUEUE_HOST, "--queue-dir", tmp_path / "queues")
        assert (consumer.result()[0].tolist(), producer.result(), queue.size()) == ([1, 2], None, 0)


def test_health_is_that_of_the_server_behind_each_service(cluster, capsys):
    def status_of(service):
        try:
            return health.Check(health_pb2.HealthCheckRequest(service=service), timeout=20).status
        except grpc.RpcError as error:
            return error.code()

    health = health_pb2_grpc.HealthStub(grpc.insecure_channel(cluster.address))
    services, asking = ["shapewire.v1.Queues", "shapewire.v1.Records", ""], ["health", "--server"]
    serving_status = health_pb2.HealthCheckResponse.SERVING
    assert list(map(status_of, services)) == [serving_status] * 3
    assert main([*asking, cluster.address]) == 0
    watch = health.Watch(health_pb2.HealthCheckRequest(service=services[0]))
    assert next(watch).status == serving_status

    cluster.queue_server.process.terminate()
    assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
    watch.cancel()
    cluster.queue_server.process.wait()
    assert list(map(status_of, services)) == [grpc.StatusCode.UNAVAILABLE, *[serving_status] * 2]
    assert main([*asking, cluster.address, "--service", "Decoder"]) == 0
    assert main([*asking, cluster.address]) == 1
    assert "the service Queues" in capsys.readouterr().err


def test_long_streams_and_errors_pass_through(cluster):
    client = cluster.client
    array = np.arange(50 * MIB, dtype="u4")
    assert np.array_equal(client.read_literal(array, f"u32[{array.size}]"), array)
    with pytest.raises(sw.InvalidArgumentError, match="line 2"):
        client.read_text_literal(b"f32[1]\nbad\n" + b"(0): 1\n" * 3_000_000)


def test_a_unary_batch_of_nearly_4_mib_passes_through(cluster):
    text = bytes(4 * MIB - 1000)
    request = decoder_pb2.DecoderParseExamplesRequest(
        examples=[example(text=[text])], features=[{"name": "text", "type": "string"}]
    )
    with grpc.insecure_channel(cluster.address) as channel:
        reply = decoder_pb2_grpc.DecoderStub(channel).ParseExamples(request)
    assert reply.tensors["text"].strings == [text]


def write_records(folder):
    """Far more than a fixed window and the sockets on the way can hold."""
    records = [b"%08d" % number * 8192 for number in range(1000)]
    (folder / "records").write_bytes(tfrecord(records))
    return records


@pytest.mark.usefixtures("fixed_window", "timed_servers")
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

    with running_cluster(tmp_path) as cluster, ThreadPoolExecutor() as threads:
        readers = [open_reader() for _ in range(2)]
        assert [old.metrics()["shapewire_calls_running"] for old in cluster.decoders] == [1, 1]
        caller = threads.submit(call_on)
        try:
            for host, old in zip(DECODER_HOSTS, cluster.decoders, strict=True):
                old.process.terminate()
                wait_until(lambda old=old: not is_listening(old.address))
                # Its reader keeps it alive for the whole grace period, and calls go on meanwhile.
                before = len(calls)
                wait_until(lambda before=before: len(calls) > before + 20 or caller.done())
                assert old.metrics()["shapewire_calls_running"] == 1
                skip_an_hour(old)
                assert old.process.wait() == 0
                assert '"ReadRecords", "code": "OK"' not in old.log()
                # With two replicas a retry would hide that the proxy went on choosing this one.
                assert old.log().count('"ReadLiteralStream", "code": "UNAVAILABLE"') <= 2
                new = cluster.start(host)
                wait_until(lambda new=new: READS in new.metrics() or caller.done())
        finally:
            is_over.set()
            caller.result()
        assert all(flat(reader) == records for reader in readers)


@pytest.mark.usefixtures("fixed_window", "timed_servers")
def test_only_stall_seconds_ends_a_slow_reader(tmp_path):
    records = write_records(tmp_path)
    timed_out = 'shapewire_calls_total{code="UNAVAILABLE",method="ReadRecords"}'
    with (
        running_cluster(tmp_path, "--stall-seconds", 1.5 * HOUR) as cluster,
        sw.connect(cluster.address, retries=0) as client,  # A resumed read would hide a drop.
    ):

        def skip_an_hour_everywhere():
            for decoder in cluster.decoders:
                skip_an_hour(decoder)

        # The read lasts longer than --stall-seconds, but neither of its pauses does.
        slow = client.read_records(sw.ServerFile("records"), batch_size=10)
        got = []
        for batches in (1, 69):
            got += flat(itertools.islice(slow, batches))
            skip_an_hour_everywhere()
        assert got + flat(slow) == records

        stalled = client.read_records(sw.ServerFile("records"))
        next(stalled)

        def has_timed_out():
            skip_an_hour_everywhere()
            return any(timed_out in decoder.metrics() for decoder in cluster.decoders)

        wait_until(has_timed_out)


@pytest.mark.usefixtures("fixed_window", "timed_servers")
def test_pings_do_not_end_a_slow_reader(tmp_path, monkeypatch):
    """nginx answers no ping of the server's while the reader has not taken what came before it."""
    records = write_records(tmp_path)
    usual = transport.CHANNEL_OPTIONS
    hasty = {
        name: 1000 if "keepalive" in name or "ping_timeout" in name else value
        for name, value in usual
    }
    flags = "--metrics-listen", "127.0.0.1:0", "--stall-seconds", HOUR
    with (
        running_cluster(tmp_path, "--stall-seconds", HOUR) as cluster,
        serving(*flags, env={"PING_TIMEOUT_MS": "1000"}) as impatient,
    ):
        monkeypatch.setattr(transport, "CHANNEL_OPTIONS", list(hasty.items()))
        with sw.connect(cluster.address, retries=0) as client:  # A resumed read would hide a drop.
            slow = client.read_records(sw.ServerFile("records"), batch_size=10)
            got = next(slow).tolist()
            monkeypatch.setattr(transport, "CHANNEL_OPTIONS", usual)  # For the other clients.
            for _ in range(6):
                wait_for_a_ping_to_time_out(impatient)
                got += flat(itertools.islice(slow, 8))  # Lets a ping out, behind more data.
            assert got + flat(slow) == records


def wait_for_a_ping_to_time_out(server):
    """Opens a call that answers no ping, and returns once the server has dropped it for that."""
    held = HeldFile(bytes(6 * MIB))
    with (
        Relay(server.address) as relay,
        ThreadPoolExecutor() as threads,
        sw.connect(relay.address, retries=0) as client,
    ):
        try:
            threads.submit(client.read_literal, held, f"u8[{6 * MIB}]")
            wait_until(lambda: server.metrics()["shapewire_calls_running"])
            relay.drops_replies = True
            wait_until(lambda: not server.metrics()["shapewire_calls_running"])
        finally:
            held.goes_on.set()
