"""TensorFlow's checkpoints, SavedModels and frozen graphs."""

import os
import shutil

import numpy as np
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from shapewire_server.formats import snappy
from shapewire_server.storage.local import LocalFile
from testkit.checkpoints import contents, table, write_checkpoint
from testkit.dump_files import values
from testkit.support import MIB, SAMPLES, expected, field

WEIGHTS = SAMPLES / "weights"
QUARTERS = [[(at, rows), (left, 2)] for at, rows in [(1, 2), (0, 1)] for left in (0, 2)]


def copied(sample, folder):
    return shutil.copytree(WEIGHTS / sample, folder / sample)


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def compress(data):
    return pyarrow.compress(data, "snappy", asbytes=True)


def assert_as_recorded(tensors, sample):
    recorded = {k: v for k, v in expected(f"weights/{sample}").items() if "values" in v}
    assert tensors.keys() == recorded.keys()
    for name, wanted in recorded.items():
        array = np.asarray(tensors[name])
        if wanted["dtype"] == "string":
            found = "string", np.vectorize(lambda item: item.decode("latin-1"), "O")(array).tolist()
        elif wanted["dtype"] == "complex128":
            found = array.dtype.name, str(array.item())
        else:
            found = array.dtype.name, array.tolist()
        assert (*found, list(array.shape)) == (wanted["dtype"], wanted["values"], wanted["shape"])


@pytest.mark.parametrize(
    ("sample", "path"),
    [
        ("tf1", ""),
        ("tf1", "model.ckpt-100"),
        ("tf1", "model.ckpt-100.index"),
        ("tf2", ""),
        ("tf2_maxshard", "ckpt-1"),
        ("saved_model", "variables"),
        ("saved_model", "variables/variables"),
    ],
)
def test_samples_hold_what_tensorflow_reads(client, named, folder, sample, path):
    source = named(copied(sample, folder) / path)
    assert_as_recorded(client.load(source), sample)
    with client.open(source) as tensors:
        assert tensors.format == "checkpoint"
        assert_as_recorded(tensors, sample)


def test_a_variant_is_left_out(client, named, folder):
    source, name = named(copied("tf2_iterator", folder)), "it/.ATTRIBUTES/ITERATOR_STATE"
    with pytest.warns(sw.DataWarning, match=f"'{name}': it is a variant"):
        assert_as_recorded(client.load(source, skip_unreadable=True), "tf2_iterator")
    tensors = client.open(source)
    assert (list(tensors.left_out), name in tensors) == ([name], False)
    with pytest.raises(KeyError, match="variant"):
        tensors[name]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4),
        np.arange(12).reshape(3, 4) % 3 == 0,
        np.array([b"x" * 40 * n for n in range(12)], object).reshape(3, 4),
    ],
    ids=["numbers", "pred", "strings"],
)
def test_slices_are_joined_across_shards(client, named, folder, array):
    prefix = write_checkpoint(folder / "c", {"w": array}, shards=3, slices={"w": QUARTERS})
    assert values(client, named(prefix)) == {"w": array.tolist()}


@pytest.mark.parametrize(
    ("slices", "message"),
    [(QUARTERS[:3], "have 10 of its 12 elements"), ([*QUARTERS[:3], [(1, 1), (1, 2)]], "overlaps")],
)
def test_slices_must_cover_each_element_once(client, named, folder, slices, message):
    prefix = write_checkpoint(folder / "c", {"w": np.ones((3, 4))}, slices={"w": slices})
    with pytest.raises(sw.DataLossError, match=f"'w': .*{message}"):
        client.load(named(prefix))


def test_every_flipped_bit_in_a_shard_is_data_loss(local, folder):
    words = np.array([b"a", b"", b"bc"], object)
    write_checkpoint(folder / "c", {"words": words, "flags": np.ones(2, bool)})
    for shard in [*folder.glob("*.data-*"), *copied("tf1", folder).glob("*.data-*")]:
        for position in range(shard.stat().st_size):
            flip(shard, position)
            with pytest.raises(sw.DataLossError, match=rf"^'[\w/]+': '{shard.name}'"):
                local.load(shard.parent)
            flip(shard, position)


def test_every_flipped_bit_and_cut_in_an_index_is_data_loss(local, folder):
    (index,) = copied("tf1", folder).glob("*.index")
    whole = index.read_bytes()
    padding = range(len(whole) - 42, len(whole) - 8)
    for position in range(len(whole)):
        index.write_bytes(whole[:position])
        with pytest.raises(sw.DataLossError, match=index.name):
            local.open(index.parent)
        if position not in padding:
            index.write_bytes(whole)
            flip(index, position)
            with pytest.raises(sw.DataLossError, match=index.name):
                local.open(index.parent)


@pytest.mark.parametrize("size", [9 * MIB + 5, 17 * MIB + 5])
def test_a_large_tensor_is_checked_though_it_is_read_in_parts(client, named, folder, size):
    large = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    prefix = write_checkpoint(folder / "c", {"large": large, "small": np.ones(1)})
    tensors = client.open(named(prefix))
    assert np.array_equal(tensors["large"], large)
    flip(folder / "c.data-00000-of-00001", 5 * MIB)
    with pytest.raises(sw.DataLossError, match=r"'large': 'c\.data-00000-of-00001'.*checksum"):
        next(tensors.read())
    assert tensors["small"].to_numpy() == 1


def test_tensors_that_are_read_ahead_come_in_order_and_are_checked(client, named, folder):
    random = np.random.default_rng(0)
    arrays = {name: random.integers(0, 256, 5 * MIB + 1, np.uint8) for name in "abcde"}
    tensors = client.open(named(write_checkpoint(folder / "c", arrays)))
    order = ["c", "b", "a", "d", "e"]
    for wanted, (name, tensor) in zip(order, tensors.read(order), strict=True):
        assert name == wanted
        assert np.array_equal(tensor, arrays[name])
    flip(folder / "c.data-00000-of-00001", 18 * MIB)
    with pytest.raises(sw.DataLossError, match=r"'d'.*checksum"):
        list(tensors.read(order))


def test_a_shard_that_is_cut_while_it_is_read_is_data_loss(local, folder, monkeypatch):
    tensors = local.open(write_checkpoint(folder / "c", {"w": np.ones(5 * MIB, np.uint8)}))
    read_with_crc = LocalFile.read_with_crc

    def cutting(file, offset, target):
        os.truncate(folder / "c.data-00000-of-00001", MIB)
        return read_with_crc(file, offset, target)

    monkeypatch.setattr(LocalFile, "read_with_crc", cutting)
    with pytest.raises(sw.DataLossError, match=r"'w'.*c\.data-00000-of-00001.*changed"):
        tensors["w"]


@pytest.mark.parametrize(("size", "message"), [(None, "is missing"), (900, "cut short")])
def test_a_lost_shard_is_named_and_spares_the_others(client, named, folder, size, message):
    shard = copied("tf2_maxshard", folder) / "ckpt-1.data-00001-of-00003"
    if size:
        os.truncate(shard, size)
    else:
        shard.unlink()
    tensors = client.open(named(shard.parent))
    with pytest.raises(sw.DataLossError, match=f"'w/.ATTRIBUTES.*'{shard.name}'.*{message}"):
        client.load(named(shard.parent))
    assert tensors["b/.ATTRIBUTES/VARIABLE_VALUE"].to_numpy().tolist() == [1, 2]


def test_six_thousand_tensors(local, folder):
    arrays = {f"layer_{n}/kernel": np.int32([n, -n]) for n in range(6000)}
    with local.open(write_checkpoint(folder / "c", arrays, shards=40)) as tensors:
        assert list(tensors) == sorted(arrays)
        assert all(np.array_equal(tensor, arrays[name]) for name, tensor in tensors.items())


def test_an_index_may_be_compressed(client, named, folder):
    arrays = {f"encoder/layer_{n}/bias": np.int32(n) for n in range(50)}
    assert (
        values(client, named(write_checkpoint(folder / "c", arrays, compress=compress))) == arrays
    )


@settings(max_examples=50)
@given(st.lists(st.tuples(st.binary(max_size=400), st.integers(1, 40))))
def test_snappy_reads_what_its_library_writes(runs):
    data = b"".join(piece * count for piece, count in runs * 2)
    assert snappy.decompress(memoryview(compress(data))) == data


@pytest.mark.parametrize(
    "stated", ["/home/else/run/c-1", r"D:\\runs\\c-1", "../../c-1", "gone/c-1", "./c-1"]
)
def test_the_latest_is_looked_for_inside_its_folder(client, named, folder, stated):
    for step in (1, 2):
        write_checkpoint(folder / f"c-{step}", {"step": np.int32(step)})
    text = f'model_checkpoint_path: "{stated}"\r\nall_model_checkpoint_timestamps: 1.5\r\n'
    (folder / "checkpoint").write_text(text)
    assert values(client, named(folder)) == {"step": 1}


def test_a_folder_that_leaves_doubt_is_refused(client, named, folder):
    with pytest.raises(sw.InvalidArgumentError, match="a folder with no checkpoint"):
        client.open(named(folder))
    with pytest.raises(sw.NotFoundError):
        client.open(named(folder / "c-1"))
    write_checkpoint(folder / "c-1", {"step": np.int32(1)})
    assert values(client, named(folder)) == {"step": 1}
    write_checkpoint(folder / "c-2", {"step": np.int32(2)})
    with pytest.raises(sw.InvalidArgumentError, match=r"has 2 checkpoints.*'c-2\.index'"):
        client.open(named(folder))
    (folder / "checkpoint").write_text('model_checkpoint_path: "c-3"')
    with pytest.raises(sw.NotFoundError, match="lacks 'c-3'"):
        client.open(named(folder))


def test_no_name_leads_outside_the_data_root(client, folder, tmp_path):
    outside = write_checkpoint(tmp_path / "c", {"secret": np.int32(7)})
    for stated in (outside, os.path.relpath(outside, folder)):
        (folder / "checkpoint").write_text(f'model_checkpoint_path: "{stated}"')
        with pytest.raises(sw.NotFoundError):
            client.load(sw.ServerFile(folder.name))
    shutil.copy(tmp_path / "c.index", folder)
    (folder / "c.data-00000-of-00001").symlink_to(tmp_path / "c.data-00000-of-00001")
    with pytest.raises(sw.PermissionDeniedError, match="outside the data root"):
        client.load(sw.ServerFile(folder.name))


def test_each_file_may_be_a_link_into_a_cache(local, folder):
    for number, path in enumerate((WEIGHTS / "tf1").iterdir()):
        (folder / path.name).symlink_to(shutil.copy(path, folder / f"blob{number}"))
    assert_as_recorded(local.load(folder / "model.ckpt-100.index"), "tf1")


@pytest.mark.parametrize(
    ("sample", "path", "message"),
    [
        ("tf1", "model.ckpt-100.data-00000-of-00001", "one shard.*name its prefix"),
        ("tf1", "checkpoint", "name its folder"),
        ("saved_model", "saved_model.pb", "SavedModel's graph; name its folder"),
    ],
)
def test_other_files_are_named_with_the_way_on(client, named, folder, sample, path, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.load(named(copied(sample, folder) / path))


def test_a_checkpoint_cannot_be_sent(remote):
    index = WEIGHTS / "tf2/ckpt-1.index"
    for source in (index.parent, index, index.with_suffix(""), index.read_bytes()):
        with pytest.raises(sw.InvalidArgumentError, match="ServerFile"):
            remote.load(source)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({b"": field(1, 1) + field(2, 1)}, sw.InvalidArgumentError, "big-endian"),
        ({b"": field(1, 1) + field(3, field(2, 2))}, sw.InvalidArgumentError, "version 2"),
        ({b"x": field(1, 1) + field(3, 5)}, sw.InvalidArgumentError, "shard 5 of 1"),
        ({b"x": field(1, 1) + field(5, 3)}, sw.InvalidArgumentError, "needs 4 bytes, but has 3"),
        ({b"x": field(1, 1) + field(7, b"")}, sw.DataLossError, "lacks its slice"),
        ({b"x": field(1, 1) + field(7, b"") * 10_001}, sw.ResourceExhaustedError, "10000 slices"),
        ({b"x" * 4097: field(1, 1)}, sw.InvalidArgumentError, "too long"),
        (
            {b"x": field(9, bytes(MIB))},
            sw.ResourceExhaustedError,
            "'x': its entry is past the limit",
        ),
    ],
    ids=range(8),
)
def test_an_index_that_cannot_be_followed(client, named, folder, changes, error, message):
    prefix = write_checkpoint(folder / "c", {"w": np.ones(1)})
    (folder / "c.index").write_bytes(table(contents({"w": np.ones(1)})[0] | changes))
    with pytest.raises(error, match=message):
        client.load(named(prefix))


def test_an_index_past_the_limit_is_not_read(client, named, folder):
    with open(folder / "c.index", "wb") as index:
        index.truncate(128 * MIB + 1)
    with pytest.raises(sw.ResourceExhaustedError, match="the limit is 134217728"):
        client.open(named(folder))


def test_a_compressed_block_past_the_limit_is_not_unpacked(client, named, folder):
    (folder / "c.index").write_bytes(table({b"": bytes(8 * MIB)}, compress))
    with pytest.raises(sw.ResourceExhaustedError, match="the limit is 8388608"):
        client.open(named(folder))


def test_slices_are_counted_as_they_are_found(local, folder, monkeypatch):
    monkeypatch.setattr("shapewire_server.formats.dumps.checkpoint.MAX_CHECKPOINT_SLICES", 3)
    prefix = write_checkpoint(folder / "c", {"w": np.ones((3, 4))}, slices={"w": QUARTERS})
    with pytest.raises(sw.ResourceExhaustedError, match="more than 3 slices"):
        local.open(prefix)


def test_a_frozen_graph_gives_its_constants(client):
    assert_as_recorded(client.load(WEIGHTS / "frozen.pb"), "frozen")


def test_a_graph_in_text_says_what_it_lacks(client):
    def constant(name, tensor):
        value = f'attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }}'
        return f'name: "{name}" op: "Const" attr {{ key: "dtype" value {{ type: 3 }} }} {value}'

    text = f"""
        node {{ name: "v" op: "VariableV2" }}
        node {{ {constant("c", "dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: 4")} }}
        node {{ {constant("list", "dtype: DT_VARIANT")} }}
        library {{ function {{ node_def {{ {constant("inner", "dtype: DT_INT32")} }} }} }}
        versions {{ producer: 27 }}"""
    graph = client.open(text.encode())
    assert (graph.format, list(graph), graph["c"].to_numpy().tolist()) == (
        "graph_def_text",
        ["c", "inner"],
        [4, 4],
    )
    assert "not frozen" in graph.left_out["v"]
    assert "it is a variant" in graph.left_out["list"]
