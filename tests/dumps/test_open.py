"""`open` reads a tensor when it is asked for, and `save` writes one at a time."""

import asyncio
import gzip
import os
import pickle
import shutil
from unittest import mock

import grpc
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
from shapewire.v1 import dumps_pb2, stream_pb2
from shapewire.v1.dumps_pb2_grpc import DumpsStub
from shapewire_server.storage.local import LocalFile, OwnFiles
from testkit.checkpoints import write_checkpoint
from testkit.dump_files import described, npy, npz, safetensors_file
from testkit.support import MIB, SAMPLES, field, rpc_error, varint

ARRAYS = {"b": np.float32([[1, 2, 3]]), "a": np.array([True, False]), "c": np.zeros((0, 2), "u1")}
SAVERS = {
    "safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
    "npz": lambda path, arrays: path.write_bytes(npz(**arrays)),
    "deflated npz": lambda path, arrays: path.write_bytes(npz(np.savez_compressed, **arrays)),
    "checkpoint": write_checkpoint,
}
each_indexed_format = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


@pytest.fixture
def requests(monkeypatch):
    """The size of each read that this process's services make of a file."""
    sizes, read_into = [], LocalFile.read_into

    def counting(file, offset, target):
        sizes.append(len(target))
        read_into(file, offset, target)

    monkeypatch.setattr(LocalFile, "read_into", counting)
    return sizes


def noise(size):
    return np.random.default_rng(size).integers(0, 256, size, np.uint8)


def listed(tensors):
    return {name: np.asarray(tensor).tolist() for name, tensor in tensors}


@each_indexed_format
def test_an_open_file_is_a_mapping(client, named, folder, save):
    save(folder / "f", ARRAYS)
    with client.open(named(folder / "f")) as tensors:
        assert {name: str(shape) for name, shape in tensors.shapes.items()} == {
            "a": "pred[2]{0}",
            "b": "f32[1,3]{1,0}",
            "c": "u8[0,2]{1,0}",
        }
        assert (len(tensors), "a" in tensors, tensors.get("d")) == (3, True, None)
        assert dict(tensors) == dict(tensors.items()) == client.load(named(folder / "f"))
        assert list(tensors.values()) == [tensors[name] for name in tensors]
        assert listed(tensors.items()) == listed(ARRAYS.items())
        (_, first), _, (_, again) = tensors.read(["b", "a", "b"])
        first.to_numpy()[:] = 0
        assert again.to_numpy().tolist() == [[1, 2, 3]]
        with pytest.raises(KeyError, match="d"):
            next(tensors.read(["a", "d"]))
    with pytest.raises(sw.FailedPreconditionError, match="closed"):
        tensors["a"]


def test_strings_have_only_their_dimensions(client, named, folder):
    words = np.array([[b"a", b"", b"ccc"]], object)
    with client.open(named(write_checkpoint(folder / "c", {"words": words}))) as tensors:
        assert (tensors.shapes["words"], tensors["words"].tolist()) == ((1, 3), words.tolist())


@pytest.mark.parametrize("name", ["mixed.unoptimized_framed.pb", "mixed.snapshot.pb", "s4.literal"])
def test_a_dump_opens_to_what_it_loads(client, named, folder, name):
    loaded = client.load(SAMPLES / name)
    with client.open(named(shutil.copy(SAMPLES / name, folder))) as tensors:
        assert list(tensors.items()) == list(loaded.items())
        assert tensors.shapes == {name: tensor.shape for name, tensor in loaded.items()}


def test_what_cannot_be_read_in_parts_is_read_whole(client, named, folder):
    data = safetensors.numpy.save(ARRAYS, {"by": "me"})
    (folder / "f.gz").write_bytes(gzip.compress(data))
    for tensors in (client.open(data), client.open(named(folder / "f.gz"), compression="GZIP")):
        assert (listed(tensors.items()), tensors.metadata) == (listed(ARRAYS.items()), {"by": "me"})


def test_with_an_address_a_path_must_be_the_servers(remote):
    with pytest.raises(sw.InvalidArgumentError, match=r"ServerFile.*or send all of it with load"):
        remote.open(SAMPLES / "s4.literal")


@pytest.mark.parametrize("address", ["server", None])
def test_asyncio(server, folder, address):
    prefix = write_checkpoint(folder / "c", ARRAYS | {"large": noise(5 * MIB)})
    source = sw.ServerFile(f"{folder.name}/c") if address else prefix

    async def main():
        async with (
            sw.aio.connect(address and server.address) as client,
            client.open(source) as tensors,
        ):
            assert tensors.shapes["b"].dimensions == (1, 3)
            b, large = await asyncio.gather(tensors["b"], tensors["large"])
            assert np.array_equal(b, ARRAYS["b"])
            assert np.array_equal(large, noise(5 * MIB))
            assert listed([pair async for pair in tensors.read(ARRAYS)]) == listed(ARRAYS.items())

    asyncio.run(main())


@each_indexed_format
def test_only_the_index_and_what_is_asked_for_are_read(local, folder, requests, save):
    save(folder / "f", {"a": noise(2 * MIB), "b": noise(MIB), "c": noise(3 * MIB)})
    tensors = local.open(folder / "f")
    assert sum(requests) < MIB // 4
    requests.clear()
    assert np.array_equal(tensors["b"], noise(MIB))
    assert MIB <= sum(requests) < 1.01 * MIB


def test_a_framed_snapshot_has_an_index(local, folder, requests):
    shape = sw.Shape.parse(f"u8[{MIB}]").to_proto().SerializeToString()
    argument = len(shape).to_bytes(8, "little") + shape + noise(MIB).tobytes()
    descriptor = field(2, field(1, 1) + field(2, len(argument)))
    message = field(1, bytes(MIB)) + field(2, descriptor * 3)
    (folder / "f").write_bytes(varint(len(message)) + message + argument * 3)
    tensors = local.open(folder / "f")
    assert sum(requests) < MIB // 4
    assert np.array_equal(tensors["arguments/2"], noise(MIB))


@each_indexed_format
def test_small_tensors_share_their_requests(local, folder, requests, save):
    save(folder / "f", {f"{n:04}": noise(1000) for n in range(1000)})
    assert len(list(local.open(folder / "f").values())) == 1000
    assert len(requests) < 20


def test_tensors_that_alternate_between_many_shards_open_each_seldom(local, folder):
    prefix = write_checkpoint(folder / "c", {f"{n:03}": np.ones(1) for n in range(250)}, shards=50)
    with mock.patch.object(OwnFiles, "open", autospec=True, side_effect=OwnFiles.open) as opening:
        assert len(local.load(f"{prefix}.index")) == 250
    assert opening.call_count == 51


@each_indexed_format
def test_the_cap_is_for_each_tensor(client_with, folder, save):
    save(folder / "f", {name: np.zeros(MIB, "u1") for name in "abc"})
    save(folder / "g", {"small": np.zeros(1), "large": np.zeros(MIB + 1, "u1")})
    with client_with("--max-tensor-bytes", "1MiB", "--data-root", folder) as client:
        assert len(client.load(sw.ServerFile("f"))) == 3
        tensors = client.open(sw.ServerFile("g"))
        assert tensors["small"].to_numpy() == 0
        with pytest.raises(sw.ResourceExhaustedError, match=r"'large'.*--max-tensor-bytes"):
            tensors["large"]


def test_a_file_may_be_larger_than_the_memory_budget(client_with, folder):
    arrays = {f"pred{n}": noise(3 * MIB) < 9 for n in range(8)} | {"large": noise(40 * MIB)}
    safetensors.numpy.save_file(arrays, folder / "f")
    (folder / "array").write_bytes(npy(arrays["large"]))
    with client_with("--memory-bytes", "32MiB", "--data-root", folder) as client:
        loaded = client.load(sw.ServerFile("f"))
        assert all(np.array_equal(loaded[name], array) for name, array in arrays.items())
        assert client.load(sw.ServerFile("array"))["array"] == loaded["large"]


@each_indexed_format
def test_a_file_that_is_replaced_is_never_mixed_with_the_old(client, named, folder, save):
    save(folder / "f", {"w": np.float32([1])})
    tensors = client.open(named(folder / "f"))
    save(folder / "f", {"w": np.float32([2])})
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    with pytest.raises(sw.DataLossError, match="'w'"):
        tensors["w"]


def test_an_open_file_can_be_pickled(client, named, folder):
    tensors = client.open(named(write_checkpoint(folder / "c", ARRAYS)))
    assert listed(pickle.loads(pickle.dumps(tensors)).items()) == listed(ARRAYS.items())


def test_bare_grpc_fetches_what_load_left_in_place(channel, folder):
    (folder / "f").write_bytes(safetensors_file({"w": described("U8", [2], 0, 2)}, b"hi"))
    stub, end = DumpsStub(channel), stream_pb2.End()
    header = dumps_pb2.LoadHeader(source={"path": f"{folder.name}/f"}, leave_in_place=True)
    (listing,) = stub.Load(iter([dumps_pb2.LoadRequest(header=header, end=end)]))
    tensor = listing.header

    def fetch():
        header = dumps_pb2.FetchHeader(file=tensor.file, tensors=[tensor])
        frames = stub.Fetch(iter([dumps_pb2.FetchRequest(header=header, end=end)]))
        return b"".join(frame.chunk for frame in frames)

    assert (listing.chunk, fetch()) == (b"", b"hi")
    tensor.place.pieces[0].ending = "/../../../other"
    with rpc_error(grpc.StatusCode.PERMISSION_DENIED, "outside the data root"):
        fetch()
    tensor.file.source.local_path = str(folder / "f")
    with rpc_error(grpc.StatusCode.PERMISSION_DENIED, "local paths"):
        fetch()


def test_save_takes_arrays_of_any_kind(tmp_path):
    tensors = {
        "transposed": np.arange(6, dtype=">i2").reshape(2, 3).T,
        "list": [1.5],
        "dynamic": sw.Literal.from_numpy(np.uint8([[1], [2]]), "u8[<=3,<=2]{0,1}"),
        "bf16": np.array(3, ml_dtypes.bfloat16),
    }
    sw.save(tmp_path / "a.safetensors", tensors, metadata={"by": "me"})
    sw.save(tmp_path / "a", tensors, format="npz", widen=True)
    with safetensors.safe_open(tmp_path / "a.safetensors", "numpy") as written:
        assert (written.metadata(), written.get_tensor("bf16").dtype.name) == (
            {"by": "me"},
            "bfloat16",
        )
        assert listed((name, written.get_tensor(name)) for name in tensors) == listed(
            tensors.items()
        )
    with np.load(tmp_path / "a") as written:
        assert listed(written.items()) == listed(tensors.items())


@pytest.mark.parametrize("ending", ["safetensors", "npz", "npy", "pb", "tensorproto", "txt"])
@pytest.mark.parametrize("sizes", [(), (0,), (2, 0), (1,), (2, 1)], ids=str)
def test_load_reads_what_save_writes(local, tmp_path, ending, sizes):
    for dtype in ("?", "u1", "i4", "i8", "f2", "f4", "c8"):
        sw.save(path := tmp_path / f"a.{ending}", {"é" * 4096: np.zeros(sizes, dtype)})
        (loaded,) = map(np.asarray, local.load(path).values())
        assert (loaded.shape, loaded.dtype, loaded.any()) == (sizes, dtype, False)


def test_save_copies_an_open_checkpoint_without_its_object_graph(local, tmp_path):
    with local.open(SAMPLES / "weights/tf2_maxshard") as tensors:
        sw.save(tmp_path / "a.safetensors", tensors)
        written = safetensors.numpy.load_file(tmp_path / "a.safetensors")
        assert tensors.keys() - written.keys() == {"_CHECKPOINTABLE_OBJECT_GRAPH"}
        assert listed(written.items()) == listed(tensors.read(written))


@pytest.mark.parametrize(
    ("name", "tensors", "options", "message"),
    [
        ("a.npz", {"words": ["x"]}, {}, "cannot hold strings"),
        ("a.npz", {"a": 1}, {"metadata": {"by": "me"}}, "cannot hold metadata"),
        ("a.safetensors", {"a": 1}, {"metadata": {"step": 1}}, "metadata must be strings"),
        ("a.safetensors", {0: 1}, {}, "name must be text"),
        ("a.safetensors", {"a": np.zeros(1, "M8[s]")}, {}, "'a': .*not an element type"),
        ("a.safetensors", {}, {}, "no tensors"),
        ("a.npy", np.ones(1), {}, "wanted a mapping"),
        ("a.npz", {"n" * 4097: 1}, {}, "4097 characters, but load reads at most 4096"),
        ("a.safetensors", {"n" * 4097: 1}, {}, "4097 characters"),
        ("a.safetensors", {"a": 1}, {"metadata": {"by": "m" * 32 * MIB}}, "at most 33554432"),
        ("a.safetensors", {"a": 1}, {"metadata": {"by": "\udc80"}}, "metadata must be text"),
        ("a.npz", dict.fromkeys(map(str, range(100_001)), np.ones(1)), {}, "at most 100000"),
        ("a.npy", {"a": np.ma.array([1, 2], mask=[0, 1])}, {}, "'a': .*masked elements"),
        ("a.tensorproto", {"a": np.ma.array(["x"], mask=[1])}, {}, "'a': .*masked elements"),
        ("a.h5", {"a": 1}, {}, "cannot tell a format"),
    ],
)
def test_save_refuses_what_it_cannot_write(tmp_path, name, tensors, options, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.save(tmp_path / name, tensors, **options)
    assert os.listdir(tmp_path) == []
