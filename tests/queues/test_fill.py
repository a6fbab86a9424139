"""A fill through a link that breaks."""

import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import shapewire as sw
from testkit.support import wait_until
from testkit.tfrecords import tfrecord
from testkit.unreliable import Relay

RECORDS = [b"%05d" % number * 200 for number in range(6000)]


@pytest.mark.parametrize("way", ["server file", "upload"])
def test_a_fill_resumes_with_every_record_and_report_once(server, client, name, data_root, way):
    data, damaged, reports = bytearray(tfrecord(RECORDS)), [7, 2500, 5999], []
    for number in damaged:
        data[number * 1016 + 100] ^= 1
    (data_root / name).write_bytes(data)
    source = sw.ServerFile(name) if way == "server file" else data_root / name
    queue, got, chance = client.queue(name, ["string"], [[]], capacity=300), [], random.Random(0)
    with (
        Relay(server.address) as relay,
        sw.connect(relay.address) as own,
        ThreadPoolExecutor() as threads,
    ):
        options = {"close": True, "skip_damaged": True, "on_skip": reports.append}
        fill = threads.submit(own.open_queue(name).fill, source, **options)
        for (batch,) in queue.batches(500, timeout=30):
            got += batch.tolist()
            if chance.random() < 0.7:
                relay.cut()
        assert (fill.result(), relay.cuts > 5) == (5997, True)
    assert got == [record for number, record in enumerate(RECORDS) if number not in damaged]
    assert [f"record {n}" in str(e) for n, e in zip(damaged, reports, strict=True)] == [True] * 3


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize(
    ("cause", "kind", "words"),
    [
        ("a pipe", sw.UnavailableError, "no answer"),
        ("a changed file", sw.DataLossError, "files changed before the fill could resume"),
        ("a closed client", sw.FailedPreconditionError, "client"),
    ],
)
def test_a_fill_that_cannot_resume_has_its_count(
    server, client, name, data_root, cause, kind, words
):
    (data_root / name).write_bytes(tfrecord(RECORDS[:50]))
    source = Pipe(tfrecord(RECORDS[:50])) if cause == "a pipe" else sw.ServerFile(name)
    queue = client.queue(name, ["string"], [[]], capacity=10)
    with (
        Relay(server.address) as relay,
        sw.connect(relay.address) as own,
        ThreadPoolExecutor() as threads,
    ):
        fill = threads.submit(own.open_queue(name).fill, source, close=True)
        wait_until(queue.size)
        (data_root / name).write_bytes(tfrecord(RECORDS[50:101]))
        if cause == "a closed client":
            own.close()
        relay.cut()
        with pytest.raises(kind, match=words) as caught:
            fill.result()
    assert (caught.value.enqueued, caught.value.retryable) == (10, False)
    assert queue.dequeue_many(10)[0].tolist() == RECORDS[:10]
    with pytest.raises(sw.DataLossError, match="is incomplete"):
        queue.dequeue(timeout=5)


@pytest.mark.parametrize("way", ["read", "fill"])
def test_an_error_from_on_skip_is_not_taken_for_a_broken_link(server, name, way):
    def report(damage):
        raise sw.UnavailableError("the queue of reports is away", retryable=True)

    data = bytearray(tfrecord(RECORDS[:3]))
    data[1016 + 100] ^= 1
    with sw.connect(server.address) as own:  # Unlike `client`, it retries.
        read = own.read_records if way == "read" else own.queue(name, ["string"], [[]]).fill
        with pytest.raises(sw.UnavailableError, match="the queue of reports is away"):
            list(read(bytes(data), skip_damaged=True, on_skip=report))
