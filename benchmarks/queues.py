"""Queues, beside TensorFlow's FIFOQueue on its own gRPC server."""

import multiprocessing

import numpy as np

from benchmarks.harness import OURS, Row, client_of, process, race
from benchmarks.peers import bare_grpc

PEER = "TensorFlow's server"


def queues(folder, scale, rounds):
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    batch = np.random.default_rng(0).standard_normal((256 * scale, 1024), np.float32)
    theirs = tf.queue.FIFOQueue(-1, [tf.float32], [[1024]], shared_name="bench")
    many, one = tf.placeholder(tf.float32, batch.shape), tf.placeholder(tf.float32, [1024])
    with (
        client_of() as client,
        bare_grpc() as bare,
        process("benchmarks.peers", "tensorflow") as (address, _),
        tf.Session(address) as session,  # It must close before its server does.
    ):
        ours, local = client.queue("bench", ["f32"], [[1024]]), multiprocessing.Queue()

        def timed(value, pairs, put, take, tf_put, tf_take):
            def repeated(put, take, is_right=lambda got: np.array_equal(got, value)):
                def run():
                    return [(put(value), take())[1] for _ in range(pairs)]

                return run, lambda results: all(map(is_right, results))

            pieces = [min(value.nbytes, 1 << 20)] * max(1, value.nbytes >> 20)
            contenders = {
                OURS: repeated(lambda value: put([value]), lambda: take()[0]),
                PEER: repeated(tf_put, session.make_callable(tf_take)),
                "multiprocessing.Queue": repeated(local.put, local.get),
                "bare gRPC": repeated(
                    lambda _: [bare.call(sent=size) for size in pieces],
                    lambda: sum(len(bare.call(received=size)) for size in pieces),
                    value.nbytes.__eq__,
                ),
            }
            return race(contenders, rounds)

        tf_put, tf_take = (
            session.make_callable(theirs.enqueue_many(many), [many]),
            theirs.dequeue_many(len(batch)),
        )
        seconds = timed(
            batch, 20, ours.enqueue_many, lambda: ours.dequeue_many(len(batch)), tf_put, tf_take
        )
        yield Row(
            "Queue, batches of 4 KiB elements",
            20 * batch.nbytes / 1e6,
            "MB/s",
            PEER,
            1.2,
            seconds,
            "bare gRPC",
        )

        tf_put, pairs = session.make_callable(theirs.enqueue(one), [one]), 200 * scale
        seconds = timed(batch[0], pairs, ours.enqueue, ours.dequeue, tf_put, theirs.dequeue())
        yield Row("Queue, one element at a time", pairs, "pairs/s", PEER, 1.2, seconds, "bare gRPC")
