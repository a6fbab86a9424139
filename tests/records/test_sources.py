"""Where records come from: lists of sources, files that change, and reads that resume."""

import io
import math
import os
import zlib

import numpy as np
import pytest

import shapewire as sw
from shapewire.v1 import records_pb2, records_pb2_grpc
from testkit.support import MIB, connected
from testkit.tfrecords import example, flat, tfrecord
from testkit.unreliable import Relay


def numbered(version, count=3000):
    return [bytes([version]) + number.to_bytes(3) * 2700 for number in range(count)]


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "subfolder").mkdir()
    for name in "abc":
        (tmp_path / f"{name}.tfrecord").write_bytes(tfrecord([name.encode()]))
    return [str(tmp_path / f"{name}.tfrecord") for name in "cab"]


@pytest.mark.parametrize("collect", [np.array, iter, tuple, lambda paths: np.array(paths, object)])
def test_any_iterable_of_paths_is_a_list_of_sources(client, paths, collect):
    assert flat(client.read_records(collect(paths), skip_damaged=True)) == [b"c", b"a", b"b"]


def test_globs_pass_over_empty_folders(client, paths, tmp_path):
    assert flat(client.read_records(tmp_path / "*")) == [b"a", b"b", b"c"]
    assert sorted(flat(client.read_records(tmp_path.glob("*.tfrecord")))) == [b"a", b"b", b"c"]


def test_a_nameless_source_is_named_by_its_place(client):
    class Reset(io.RawIOBase):
        def read(self, size):
            raise ConnectionResetError(104, "Connection reset by peer")

    with pytest.raises(sw.UnavailableError, match=r"'source 1'.*reset by peer"):
        list(client.read_records([b"", Reset()]))
    with pytest.raises(sw.DataLossError, match="'source 2', record 0"):
        list(client.read_records([b"", b"", tfrecord([b"a"])[:-1]]))


@pytest.mark.parametrize("source_of", [lambda path: sw.ServerFile(path.name), str])
def test_a_resumed_read_never_joins_two_versions_of_a_file(server, data_root, source_of):
    path, records = data_root / "replaced", []
    path.write_bytes(tfrecord(numbered(1, 6000)))
    os.utime(path, (1, 1))
    (data_root / "new").write_bytes(tfrecord(numbered(2, 6000)))

    def replace():
        (data_root / "new").replace(path)
        return math.inf

    with Relay(server.address) as relay, sw.connect(relay.address) as client:
        relay.cut_after(20 * MIB, then=replace)
        with pytest.raises(sw.DataLossError, match="changed"):  # noqa: PT012
            for batch in client.read_records(source_of(path), 10):
                records += batch.tolist()
    assert records
    assert records == numbered(1, len(records))


@pytest.mark.usefixtures("fixed_window")
@pytest.mark.parametrize("pack", [bytes, lambda data: zlib.compress(data, 0)])
def test_a_file_that_is_rewritten_in_place_is_noticed(client_with, tmp_path, pack):
    path = tmp_path / "rewritten"
    path.write_bytes(pack(tfrecord(numbered(1, 10_000))))
    os.utime(path, (1, 1))
    versions = set()
    with client_with(retries=0) as client:
        batches = client.read_records(path, 10, skip_damaged=True)
        next(batches)
        with open(path, "r+b") as file:
            file.write(pack(tfrecord(numbered(2, 10_000))))
        with pytest.raises(sw.DataLossError, match="changed"):  # noqa: PT012
            for batch in batches:
                versions |= {record[0] for record in batch}
    assert versions <= {1}


def test_a_cursor_seeks_past_what_was_read(channel, data_root):
    data = tfrecord([b"first", b"second"])
    (data_root / "seek").write_bytes(data + tfrecord([bytes(MIB)] * 2 + [b"last"]))
    stub, offset = records_pb2_grpc.RecordsStub(channel), len(data) + 2 * (MIB + 16)
    with open(data_root / "seek", "r+b") as file:  # Starting over would meet this.
        file.seek(len(data))
        file.write(b"damage")
    header = {
        "sources": [{"path": "seek"}],
        "cursor": {"offset": offset, "record": 4, "position": 4},
    }
    frames = list(stub.ReadRecords(iter([records_pb2.ReadRecordsRequest(header=header, end={})])))
    assert [f.header.position for f in frames if f.HasField("header")] == [4, 5]
    assert b"".join(frame.chunk for frame in frames).endswith(b"last")


@pytest.mark.parametrize("pack", [bytes, lambda data: zlib.compress(data, 0)])
@pytest.mark.parametrize("shard", [None, (1, 3)])
def test_an_upload_resumes_where_it_was_cut(server, pack, shard):
    records = numbered(1)
    sources = [pack(tfrecord(records[:1000])), io.BytesIO(pack(tfrecord(records[1000:])))]
    with Relay(server.address) as relay, sw.connect(relay.address) as client:
        relay.cut_after(3 * MIB, then=lambda: 3 * MIB)
        assert flat(client.read_records(sources, 7, shard=shard)) == (
            records[1::3] if shard else records
        )
        assert relay.cuts >= 2


def test_two_hundred_readers_may_be_open_in_one_thread(client_with, tmp_path):
    records = numbered(1, 800)
    (tmp_path / "file").write_bytes(tfrecord(records))
    with client_with("--data-root", tmp_path, "--workers", 16, "--memory-bytes", "1GiB") as client:
        readers = [client.read_records(sw.ServerFile("file"), 2, timeout=60) for _ in range(200)]
        for wanted in (records[:2], records[2:4]):
            assert all(next(reader).tolist() == wanted for reader in readers)
        assert flat(readers[-1]) == records[4:]


def test_a_call_that_open_readers_starve_says_so(tmp_path):
    (tmp_path / "file").write_bytes(tfrecord([bytes(3 * MIB)] * 20))
    with connected("--data-root", tmp_path, "--memory-bytes", "16MiB", retries=0) as (_, client):
        readers = [client.read_records(sw.ServerFile("file"), 1, timeout=60) for _ in range(20)]
        # If all can start, it is because earlier ones were refused their next records.
        with pytest.raises(sw.ResourceExhaustedError, match="--memory-bytes"):
            [*map(next, readers), *map(flat, readers)]


def test_a_request_may_pass_the_size_of_one_message(client, data_root):
    name = "n" * 200
    (data_root / name).write_bytes(tfrecord([example(y=[1])]))
    assert len(next(client.read_records([sw.ServerFile(name)] * 25_000, 1))) == 1
    default = np.arange(2 * MIB, dtype=np.float32)
    features = {"x": sw.Feature(f"f32[{default.size}]", default=default)}
    assert np.array_equal(next(client.read_examples(sw.ServerFile(name), features))["x"], [default])
    with pytest.raises(sw.ResourceExhaustedError, match="at most 100000 files"):
        next(client.read_records([sw.ServerFile("x")] * 100_001))
