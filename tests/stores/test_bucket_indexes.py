"""What a cold start asks of a bucket, and what it tells the user."""

import gzip
import io
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import shapewire as sw
from shapewire._records import cold_start
from shapewire.cli import main
from shapewire.v1.records_pb2 import IndexProgress
from shapewire_server.records.items import claims, progress
from testkit.support import MIB, in_process
from testkit.tfrecords import example, flat, tfrecord

SLACK = 1000  # Headers and digests.
X = {"x": sw.Feature("string[]")}


@pytest.fixture
def node(tmp_path):
    """Makes a client with nothing in memory. All share one cache folder."""
    return lambda *flags: in_process("--cache-dir", tmp_path / "cache", *flags, retries=0)


@pytest.fixture
def put(s3, tmp_path):
    def put(sizes, pack=bytes):
        generator = random.Random(0)
        records = [generator.randbytes(size) for size in sizes]
        data = pack(tfrecord(records))
        return s3.put(f"{tmp_path.name}/file", data), records, len(data)

    return put


def test_large_records_are_indexed_by_their_headers(node, put, gateway):
    url, records, _ = put([10, MIB, MIB, 0, 10, MIB, MIB])
    with node() as client:
        data = client.dataset(url)
        assert gateway.bytes_asked < SLACK
        assert list(data) == records


@pytest.mark.parametrize(
    ("sizes", "pack"),
    [
        pytest.param([1000] * 3000, bytes, id="small"),
        pytest.param([1000] * 3000, lambda data: gzip.compress(data, 0), id="gzip"),
        pytest.param([MIB] * 2 + [1000] * 1000, bytes, id="large-then-small"),
    ],
)
def test_what_was_downloaded_for_the_index_is_not_downloaded_again(node, put, gateway, sizes, pack):
    url, records, size = put(sizes, pack)
    with node() as client:
        assert sorted(flat(client.dataset(url).batches(64, seed=1))) == sorted(records)
    assert 0.99 * size < gateway.bytes_asked < size + SLACK
    assert len(gateway.requests) < 40


def test_downloads_make_way_for_later_ones(node, s3, gateway):
    urls = [s3.put(f"kept/{n}", tfrecord([bytes([n]) * 1000] * 800)) for n in range(2)]
    with node("--memory-bytes", "16MiB") as client:
        for n, data in enumerate(map(client.dataset, urls)):
            gateway.requests.clear()
            assert (data[5], gateway.bytes_asked) == (bytes([n]) * 1000, 1)
        data = client.dataset(urls[0])
        gateway.requests.clear()
        assert (data[5], gateway.bytes_asked) == (bytes(1000), 1016)


def test_nodes_that_start_together_download_an_object_once(node, put, gateway, monkeypatch):
    url, _, size = put([1000] * 3000)
    has_waited, a_moment = Event(), claims._a_moment
    monkeypatch.setattr(claims, "_a_moment", lambda: has_waited.set() or a_moment())
    gateway.before = lambda request: request.range and has_waited.wait(30) and None
    with node() as one, node() as two, ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda client: len(client.dataset(url)), [one, two])) == [3000] * 2
    assert 0.99 * size < gateway.bytes_asked < size + SLACK


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def tfds(s3, tmp_path, monkeypatch):
    """A folder of two shards, whose indexing is reported however quick it is."""
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    info = {"name": "t", "splits": [{"name": "train", "shardLengths": ["3", "3"]}]}
    s3.put(f"{tmp_path.name}/dataset_info.json", json.dumps(info).encode())
    for at in range(2):
        name = f"{tmp_path.name}/t-train.tfrecord-0000{at}-of-00002"
        s3.put(name, tfrecord([example(x=[bytes(500_000)])] * 3))
    return f"s3://data/{tmp_path.name}"


@pytest.mark.parametrize("screen", [Terminal, io.StringIO])
@pytest.mark.parametrize(
    "start",
    [
        pytest.param(lambda client, url: client.dataset(f"{url}/*tfrecord*"), id="files"),
        pytest.param(lambda client, url: next(client.dataset(url, X).batches(6, 1)), id="batches"),
        pytest.param(lambda client, url: client.dataset(url, X).take([0, 5]), id="take"),
    ],
)
def test_a_cold_start_shows_progress_only_on_a_terminal(node, tfds, monkeypatch, screen, start):
    monkeypatch.setattr(sys, "stderr", shown := screen())
    with node() as client:
        assert start(client, tfds)
    lines = shown.getvalue().split("\r\x1b[K")
    assert any("% of 3.0 MB" in line for line in lines) == shown.isatty()
    assert lines[-1] == ""


def test_the_index_command_shows_progress(tfds, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", shown := Terminal())
    assert not main(["index", tfds])
    assert "% of 3.0 MB" in shown.getvalue()
    assert capsys.readouterr().out == "records: 6\n"


@pytest.mark.parametrize(("total", "warnings"), [(5, []), (603, ["603.0 GB", "about 10 min left"])])
def test_a_long_cold_start_is_logged_once(monkeypatch, caplog, total, warnings):
    start = cold_start.ColdStart()
    for second in range(1, 6):  # At 1 GB a second.
        monkeypatch.setattr(cold_start, "monotonic", lambda now=second: now)
        start.show(IndexProgress(indexed_bytes=second * 10**9, total_bytes=total * 10**9))
    assert len(caplog.messages) == bool(warnings)
    assert all(words in caplog.text for words in warnings)
