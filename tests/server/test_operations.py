import json
import os
import queue
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import shapewire as sw
from shapewire.v1 import decoder_pb2, decoder_pb2_grpc
from testkit.support import MIB, SAMPLES, SHAPEWIRE, connected, run_cli, wait_until

METRICS = "--metrics-listen", "127.0.0.1:0"
STATUS = health_pb2.HealthCheckResponse


def start_upload(channel):
    """A call in progress, and the queue of its further frames."""
    frames = queue.SimpleQueue()
    header = {"source": {"upload": {}}, "compression": "COMPRESSION_NONE"}
    frames.put(decoder_pb2.DecompressStreamRequest(header=header, chunk=bytes(MIB)))
    call = decoder_pb2_grpc.DecoderStub(channel).DecompressStream(iter(frames.get, None))
    call.add_done_callback(lambda _: frames.put(None))
    next(call)
    return call, frames


def is_listening(address):
    host, _, port = address.rpartition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///localhost"])
def test_loopback_never_goes_through_a_proxy(server, host):
    address = server.address.replace("127.0.0.1", host)
    with socket.create_server(("127.0.0.1", 0)) as mute_proxy:
        proxy = f"http://127.0.0.1:{mute_proxy.getsockname()[1]}"
        environment = os.environ | {"https_proxy": proxy, "no_proxy": "", "no_grpc_proxy": ""}
        assert run_cli("health", "--server", address, env=environment).stdout == b"SERVING\n"


def test_sigterm_drains():
    with connected(*METRICS, retries=0) as (server, client), ThreadPoolExecutor() as threads:
        channel = grpc.insecure_channel(server.address)
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == STATUS.SERVING
        client.queue('full "é', ["s8"], durable=False).enqueue_many([[1, 2, 3]])
        waiter = threads.submit(client.queue("empty", ["s8"], durable=False).dequeue)
        wait_until(lambda: server.metrics()["shapewire_queue_waiters"] == 1)
        running, frames = start_upload(channel)

        server.process.terminate()
        assert next(watch).status == STATUS.NOT_SERVING
        assert isinstance(waiter.exception(), sw.UnavailableError)
        wait_until(lambda: not is_listening(server.address))
        assert run_cli("health", "--server", server.address).returncode == 1
        with pytest.raises(sw.UnavailableError):
            client.read_literal(b"\1", "u8[]")

        frames.put(decoder_pb2.DecompressStreamRequest(chunk=b"!", end={"total_bytes": MIB + 1}))
        assert b"".join(frame.chunk for frame in running) == b"!"
        assert server.process.wait(10) == 0
        dropped = [e for e in map(json.loads, server.log().splitlines()) if e["event"] != "call"]
        assert [(e["event"], e["queue"], e["elements"]) for e in dropped] == [
            ("queue_dropped", 'full "é', 3)
        ]


def test_a_connection_with_no_call_does_not_use_up_the_grace_period():
    with connected("--grace-seconds", 600) as (server, client):
        host, _, port = server.address.rpartition(":")
        with socket.create_connection((host, int(port))):  # As a caller who has yet to speak.
            client.list_queues()  # Connections are accepted in order.
            server.process.terminate()
            assert server.process.wait(10) == 0


def test_the_grace_period_ends():
    with connected("--grace-seconds", 0.2) as (server, _):
        running, _ = start_upload(grpc.insecure_channel(server.address))
        server.process.terminate()
        assert server.process.wait(10) == 0
        assert running.code() == grpc.StatusCode.UNAVAILABLE


def test_metrics_and_the_log_count_calls_and_keep_no_data():
    with connected(*METRICS, "--workers", 2, "--memory-bytes", "64MiB") as (server, client):
        client.read_literal(bytes(MIB), f"u8[{MIB}]")
        with pytest.raises(sw.InvalidArgumentError, match="private"):
            client.read_text_literal(b"f32[1]\n(0): private")
        client.queue("work", ["s8"], kind="random_shuffle").enqueue_many([[1, 2]])
        running, _ = start_upload(grpc.insecure_channel(server.address))
        assert server.metrics()["shapewire_memory_used_bytes"] == 16 * MIB
        running.cancel()
        wait_until(lambda: server.metrics()["shapewire_memory_used_bytes"] == 0)

        metrics, method = server.metrics(), 'method="ReadLiteralStream"'
        for code in ("OK", "INVALID_ARGUMENT"):
            assert metrics[f'shapewire_calls_total{{code="{code}",{method}}}'] == 1
        assert metrics[f"shapewire_call_seconds_count{{{method}}}"] == 2
        for way in ("received", "sent"):
            assert MIB < metrics[f"shapewire_{way}_bytes_total{{{method}}}"] < MIB + 200
        assert metrics['shapewire_queue_elements{kind="random_shuffle"}'] == 2
        assert (metrics["shapewire_workers"], metrics["shapewire_calls_running"]) == (2, 0)

        wait_until(lambda: server.log().count("\n") == 5)
        first = json.loads(server.log().splitlines()[0])
        assert (first["method"], first["code"], first["bytes_sent"] > MIB) == (
            "ReadLiteralStream",
            "OK",
            True,
        )
        assert "private" not in server.log() + str(metrics)


def test_a_calls_line_has_its_queue_path_token_and_ids_as_text(tmp_path):
    (tmp_path / "tokens").write_text("one-secret\ntwo-secret name=trainer\n")
    name, path, trace = 'é "q"', 'a\n{"event": "forged"}\x1b', "4bf92f3577b34da6a3ce929d0e0e4736"
    flags = "--token-file", tmp_path / "tokens", "--data-root", SAMPLES
    with connected(*flags, token="two-secret") as (server, client):
        client.queue(name, ["s8"], durable=False).enqueue([1])
        next(client.read_records(sw.ServerFile("examples.tfrecord")))
        client.dataset(sw.ServerFile("examples.tfrecord"))[0]
        read = decoder_pb2_grpc.DecoderStub(grpc.insecure_channel(server.address)).ReadLiteral
        metadata = {
            "authorization": "Bearer one-secret",
            "traceparent": f"00-{trace}-00f067aa0ba902b7-01",
            "x-request-id": '"' * 600,
        }
        for named in (path, "https://host/a?signature=secret"):
            request = decoder_pb2.ReadLiteralRequest(source={"path": named}, text={})
            with pytest.raises(grpc.RpcError):
                read(request, metadata=list(metadata.items()))
        wait_until(lambda: server.log().count('"ReadLiteral"') == 2)
        lines = list(map(json.loads, server.log().splitlines()))
        assert server.log().isascii()
        assert "secret" not in server.log()
    assert {
        (line["method"], line["token"], line.get("queue"), line.get("path")) for line in lines
    } == {
        ("OpenQueue", "trainer", name, None),
        ("Enqueue", "trainer", name, None),
        ("ReadRecords", "trainer", None, "examples.tfrecord"),
        ("DescribeDataset", "trainer", None, "examples.tfrecord"),
        ("TakeRecords", "trainer", None, "examples.tfrecord"),
        ("ReadLiteral", "line 1", None, path),
        ("ReadLiteral", "line 1", None, None),
    }
    assert (lines[-1]["trace_id"], lines[-1]["request_id"]) == (trace, '"' * 512 + "...")


def test_each_of_the_oldest_queues_has_a_depth_and_the_rest_share_one():
    def depths():
        found = server.metrics().items()
        return {key.partition("queue=")[2]: n for key, n in found if "_queue_depth" in key}

    with connected(*METRICS) as (server, client):
        names = ['z "\\', *map(str, range(257))]
        queues = [client.queue(name, ["s8"], durable=False) for name in names]
        for at, count in ((0, 3), (-2, 4), (-1, 5)):
            queues[at].enqueue_many([[0] * count])
        assert len(depths()) == 257
        assert {key: n for key, n in depths().items() if n} == {r'"z \"\\"}': 3, '""}': 9}
        client.delete_queue(names[0])
        assert {key: n for key, n in depths().items() if n} == {'"255"}': 4, '""}': 5}


def test_a_log_that_nobody_reads_does_not_stop_the_server():
    command = [*SHAPEWIRE, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            with sw.connect(server.stdout.readline().split()[2], timeout=10) as client:
                assert not any(client.list_queues() for _ in range(1000))
            server.terminate()
            assert server.wait(10) == 0
        finally:
            server.kill()
