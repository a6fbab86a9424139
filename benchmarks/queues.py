"""Queues: in memory beside TensorFlow's FIFOQueue on its gRPC server, and stored beside Valkey."""

import multiprocessing
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import numpy as np

from benchmarks.harness import OURS, Row, client_of, process, race
from benchmarks.peers import bare_grpc

TENSORFLOW, VALKEY = "TensorFlow's server", "Valkey, appendfsync always"
BARE, FSYNC = "bare gRPC", "write and fsync"
BATCH_PAIRS = 20


def batch_of(scale):
    return np.random.default_rng(0).standard_normal((256 * scale, 1024), np.float32)


def in_and_out(value, pairs, put, take, is_right=None):
    def run():
        return [(put(value), take())[1] for _ in range(pairs)]

    is_right = is_right or (lambda got: np.array_equal(got, value))
    return run, lambda results: all(map(is_right, results))


def through(queue, value, pairs):
    if value.ndim == 1:
        return in_and_out(
            value, pairs, lambda one: queue.enqueue([one]), lambda: queue.dequeue()[0]
        )
    return in_and_out(
        value,
        pairs,
        lambda batch: queue.enqueue_many([batch]),
        lambda: queue.dequeue_many(len(value))[0],
    )


def queues(folder, scale, rounds):
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    batch = batch_of(scale)
    theirs = tf.queue.FIFOQueue(-1, [tf.float32], [[1024]], shared_name="bench")
    many, one = tf.placeholder(tf.float32, batch.shape), tf.placeholder(tf.float32, [1024])
    with (
        client_of() as client,
        bare_grpc() as bare,
        process("benchmarks.peers", "tensorflow") as (address, _),
        tf.Session(address) as session,  # It must close before its server does.
    ):
        ours = client.queue("bench", ["f32"], [[1024]], durable=False)
        local = multiprocessing.Queue()

        def timed(value, pairs, tf_put, tf_take):
            pieces = [min(value.nbytes, 1 << 20)] * max(1, value.nbytes >> 20)
            contenders = {
                OURS: through(ours, value, pairs),
                TENSORFLOW: in_and_out(value, pairs, tf_put, session.make_callable(tf_take)),
                "multiprocessing.Queue": in_and_out(value, pairs, local.put, local.get),
                BARE: in_and_out(
                    value,
                    pairs,
                    lambda _: [bare.call(sent=size) for size in pieces],
                    lambda: sum(len(bare.call(received=size)) for size in pieces),
                    value.nbytes.__eq__,
                ),
            }
            return race(contenders, rounds)

        tf_put = session.make_callable(theirs.enqueue_many(many), [many])
        seconds = timed(batch, BATCH_PAIRS, tf_put, theirs.dequeue_many(len(batch)))
        title, megabytes = "Queue, batches of 4 KiB elements", BATCH_PAIRS * batch.nbytes / 1e6
        yield Row(title, megabytes, "MB/s", TENSORFLOW, 1.2, seconds)

        tf_put, pairs = session.make_callable(theirs.enqueue(one), [one]), 200 * scale
        seconds = timed(batch[0], pairs, tf_put, theirs.dequeue())
        yield Row("Queue, one element at a time", pairs, "pairs/s", TENSORFLOW, 1.2, seconds)


def stored_queues(folder, scale, rounds):
    """Both store in the same temporary folder, so set TMPDIR to the disk that is to be measured."""
    batch = batch_of(scale)
    with (
        client_of("--queue-dir", folder / "queues") as client,
        valkey(folder) as theirs,
        (folder / "plain").open("wb", buffering=0) as plain,
    ):
        ours = client.queue("bench", ["f32"], [[1024]], durable=True)

        def push(rows):  # As views, in one command. Its reply waits for the fsync.
            theirs.rpush("bench", *(row.data for row in np.atleast_2d(rows).view(np.uint8)))

        def synced(data):
            written = os.pwrite(plain.fileno(), data, 0)
            os.fsync(plain.fileno())
            return written

        def timed(value, pairs):
            def pop():
                items = theirs.lpop("bench", value.size // 1024)
                return np.frombuffer(b"".join(items), np.float32).reshape(value.shape)

            contenders = {
                OURS: through(ours, value, pairs),
                VALKEY: in_and_out(value, pairs, push, pop),
                FSYNC: in_and_out(value, pairs, synced, lambda: synced(b"x"), (1).__eq__),
            }
            return race(contenders, rounds)

        title = "Stored queue, batches of 4 KiB elements"
        megabytes = BATCH_PAIRS * batch.nbytes / 1e6
        yield Row(title, megabytes, "MB/s", VALKEY, 1, timed(batch, BATCH_PAIRS))
        title, pairs = "Stored queue, one element at a time", 50 * scale
        yield Row(title, pairs, "pairs/s", VALKEY, None, timed(batch[0], pairs))


@contextmanager
def valkey(folder):
    """With hiredis installed, the client parses replies in C."""
    import redis

    if not shutil.which("valkey-server"):
        raise SystemExit("the benchmark of stored queues needs valkey-server on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
    command += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    command += ["--auto-aof-rewrite-percentage", "0"]  # Its log just grows, which costs it least.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            with redis.Redis("127.0.0.1", port) as client:
                yield client
        finally:
            server.kill()
