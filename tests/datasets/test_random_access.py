"""Length, random access and the index behind them."""

import asyncio
import gzip
import os
import pickle

import grpc
import numpy as np
import pytest

import shapewire as sw
from shapewire.v1.datasets_pb2 import ReadEpochRequest
from shapewire.v1.datasets_pb2_grpc import DatasetsStub
from testkit.datasets_on_disk import NUMBER, numbers
from testkit.support import MIB, connected, in_process, rpc_error, run_cli
from testkit.tfrecords import example, tfrecord


def test_records_are_numbered_through_the_files(client, folder):
    folder.write("_SUCCESS", b"no records")
    folder.write(".crc", b"no records")
    data = client.dataset(folder.write_shards([3, 0, 400, 1], padding=5000), NUMBER)
    assert (len(data), data.features, data.label_names) == (404, NUMBER, {})
    assert [data[at]["n"] for at in (0, 3, np.int64(402), -1)] == [0, 3, 402, 403]
    chosen = np.random.default_rng(0).integers(0, 404, 1000)
    assert data.take(chosen)["n"].tolist() == chosen.tolist()
    assert data.take(iter([5, 5, -404]))["n"].tolist() == [5, 5, 0]
    assert data.take([])["n"].shape == (0,)
    assert [record["n"] for record in data.__getitems__([9, 2])] == [9, 2]
    with pickle.loads(pickle.dumps(client)) as copy:
        assert pickle.loads(pickle.dumps(copy.dataset(folder.source, NUMBER)))[7]["n"] == 7


def test_a_record_is_arrays_bytes_and_string_tensors_or_its_own_bytes(client, folder):
    records = [example(n=[1], s=[b"a"], r=[0.5, 1.5], w=[b"x", b"y"]), example()]
    folder.write("file", tfrecord(records))
    assert list(client.dataset(folder.source)) == records
    assert client.dataset(folder.source).take([1, 0]).tolist() == records[::-1]
    shapes = {"n": "s64[]", "s": "string[]", "r": "f32[?]", "w": "string[?]"}
    data = client.dataset(
        folder.source, {name: sw.Feature(shape) for name, shape in shapes.items()}
    )
    assert list(map(type, data[0].values())) == [np.ndarray, bytes, np.ndarray, sw.StringTensor]
    with pytest.raises(
        sw.InvalidArgumentError, match=r"file', record 1 at offset \d+: feature 'n'"
    ):
        data[1]


@pytest.mark.parametrize(
    ("indices", "error"),
    [
        ([3], IndexError),
        ([-4], sw.OutOfRangeError),
        ([0.5], ValueError),
        ([True], ValueError),
        (1, ValueError),
        ([[1], [1, 2]], ValueError),
    ],
)
def test_an_index_must_be_a_records_number(client, folder, indices, error):
    with pytest.raises(error) as caught:
        client.dataset(folder.write_shards([3])).take(indices)
    assert isinstance(caught.value, sw.Error)


def test_more_files_than_may_be_open_at_once(client, folder):
    data = client.dataset(folder.write_shards([2] * 200), NUMBER)
    chosen = np.random.default_rng(0).permutation(400)
    assert data.take(chosen)["n"].tolist() == chosen.tolist()


def test_a_compressed_file_has_a_length_but_no_random_access(client, folder):
    data = client.dataset(folder.write_shards([5, 6], gzip.compress), NUMBER)
    assert len(data) == 11
    with pytest.raises(sw.FailedPreconditionError, match=r"'shard-001' is compressed.*convert"):
        data[7]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_changed_file_is_noticed(client, folder, pack):
    data = client.dataset(folder.write_shards([5, 5], pack), NUMBER)
    assert numbers(data.batches(4)) == list(range(10))
    folder.write("shard-001", pack(tfrecord([example(n=[100])] * 8)))
    with pytest.raises(sw.DataLossError, match=r"shard-001.*changed"):
        list(data.batches(4, seed=1))
    assert numbers(client.dataset(folder.source, NUMBER).batches(4))[4:] == [4] + [100] * 8


def test_damage_is_named_and_no_short_batch_passes_as_whole(client, folder):
    content = bytearray(tfrecord([b"record"] * 10))
    content[6 * 22 + 13] ^= 1
    folder.write("file", content)
    data = client.dataset(folder.source)
    batches = data.batches(4)
    assert len(next(batches)) == 4
    for read in (lambda: next(batches), lambda: next(batches), lambda: data.take([9, 6])):
        with pytest.raises(sw.DataLossError, match="record 6 at offset 132: the checksum"):
            read()
    assert batches.state()["batch"] == 1
    folder.write("file", content[:-1])
    with pytest.raises(sw.DataLossError, match="record 9 at offset 198: the file is cut short"):
        client.dataset(folder.source)


def test_the_cache_spares_the_work_and_may_be_damaged_or_deleted(tmp_path, builds):
    (tmp_path / "data").mkdir()
    path, cache = tmp_path / "data" / "file", tmp_path / "cache"
    path.write_bytes(tfrecord([bytes(MIB), b"a", b"b"]))

    def is_built():
        builds.clear()
        with in_process("--cache-dir", cache) as client:
            assert client.dataset(path)[2] == b"b"
        return builds == ["file"]

    assert [is_built(), is_built()] == [True, False]
    (index,) = cache.iterdir()
    for spoil in (
        lambda: index.write_bytes(index.read_bytes().replace(b"\x10\x00\x10", b"\x11\x00\x10")),
        lambda: index.write_bytes(b""),
        index.unlink,
        lambda: path.chmod(0o400),
    ):
        spoil()
        assert [is_built(), is_built()] == [True, False]
    assert (list(cache.iterdir()), list(path.parent.iterdir())) == ([index], [path])
    os.utime(path, (1, 1))
    assert [is_built(), is_built()] == [True, False]


def test_with_nowhere_to_write_the_index_stays_in_memory(tmp_path, builds):
    (tmp_path / "file").write_bytes(tfrecord([b"a", b"b"]))
    with in_process("--cache-dir", tmp_path / "file" / "cache") as client:
        data = client.dataset(tmp_path / "file")
        assert (data[1], len(client.dataset(tmp_path / "file")), builds) == (b"b", 2, ["file"])


def test_local_paths_are_fixed_when_the_data_set_is_made(local, tmp_path, monkeypatch):
    (tmp_path / "[a]").mkdir()
    (tmp_path / "[a]" / "part-0").write_bytes(tfrecord([b"a"]))
    monkeypatch.chdir(tmp_path / "[a]")
    made = [local.dataset(source) for source in ("part-0", "part-*", ".", ["part-0"])]
    monkeypatch.chdir("/")
    assert [list(data) for data in made] == [[b"a"]] * 4


def test_a_source_that_cannot_be_a_data_set_is_refused_with_the_way_on(remote, local, folder):
    folder.write_shards([1])
    for client, arguments, error, message in [
        (remote, [folder.path], sw.InvalidArgumentError, "pass a ServerFile"),
        (local, [b""], sw.InvalidArgumentError, "needs paths"),
        (local, [folder.path, ["n"]], sw.InvalidArgumentError, "only a TFDS folder has features"),
        (
            local,
            [folder.path, None, "train"],
            sw.InvalidArgumentError,
            "only a TFDS folder has splits",
        ),
        (local, [folder.path / "none"], sw.NotFoundError, "none"),
        (remote, [sw.ServerFile("..")], sw.PermissionDeniedError, "outside"),
    ]:
        with pytest.raises(error, match=message):
            client.dataset(*arguments)


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_asyncio_data_set(server, folder, is_remote):
    source = folder.write_shards([4, 6])

    async def scenario():
        async with sw.aio.connect(server.address if is_remote else None) as client:
            data = await client.dataset(source if is_remote else folder.path, NUMBER)
            assert (len(data), (await data[5])["n"]) == (10, 5)
            assert (await data.take([9, 0]))["n"].tolist() == [9, 0]
            batches = data.batches(3, seed=1, epochs=2)
            first, state = await anext(batches), batches.state()
            await batches.close()
            rest = [batch async for batch in data.batches(3, seed=1, epochs=2, state=state)]
            assert sorted(numbers([first, *rest])) == sorted([*range(10)] * 2)

    asyncio.run(scenario())


@pytest.mark.parametrize("index", [slice(1, 3), "n", 1.0, (0, 1)])
def test_an_index_is_one_number(local, folder, index):
    folder.write_shards([3])
    with pytest.raises(sw.InvalidArgumentError, match=r"one record's number.*take\(\)"):
        local.dataset(folder.path)[index]


def test_the_index_command_fills_the_cache(folder, tmp_path):
    folder.write_shards([3, 4])
    done = run_cli("index", folder.path, env=os.environ | {"SHAPEWIRE_CACHE_DIR": str(tmp_path)})
    assert (done.returncode, done.stdout, len(list(tmp_path.iterdir()))) == (0, b"records: 7\n", 2)


def test_files_are_listed_without_being_indexed(client, folder, builds):
    folder.write("a", tfrecord([b"record"]))
    folder.write("b", gzip.compress(b"no records"))
    folder.write("c", b"")
    assert client.list_files(folder.source) == [
        sw.FileInfo(sw.ServerFile(f"{folder.path.name}/{name}"), size, name == "b")
        for name, size in [("a", 22), ("b", 30), ("c", 0)]
    ]
    assert not builds


def test_an_index_and_an_order_count_against_the_memory(tmp_path):
    (tmp_path / "empty").write_bytes(gzip.compress(tfrecord([b""]) * 100_000, 1) * 20)
    with connected("--data-root", tmp_path, "--memory-bytes", "16MiB", retries=0) as (
        server,
        client,
    ):
        with pytest.raises(sw.ResourceExhaustedError, match="--memory-bytes"):
            client.dataset(sw.ServerFile("empty"))
        stated = {"source": {"path": "empty"}, "size": 2**60, "record_count": 2**40, "stop": 2**40}
        header = {"excerpts": [stated], "seed": 1, "stop": 1}
        stub = DatasetsStub(grpc.insecure_channel(server.address))
        with rpc_error(grpc.StatusCode.RESOURCE_EXHAUSTED, "--memory-bytes"):
            list(stub.ReadEpoch(iter([ReadEpochRequest(header=header, end={})])))


def test_a_name_may_have_any_kind_of_space(local, tmp_path):
    (tmp_path / "a\u3000b").write_bytes(tfrecord([b"a"]))
    assert list(local.dataset(tmp_path / "a\u3000b")) == [b"a"]
