"""Variables' names, V1 checkpoints, .meta files and sharded safetensors."""

import asyncio
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
import shapewire.aio
from testkit.checkpoints import object_graph, table, v1_contents, write_checkpoint
from testkit.dump_files import values
from testkit.support import SAMPLES

WEIGHTS = SAMPLES / "weights"
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))


def test_an_exported_keras_model_has_its_variables_names(client, named, folder):
    path = named(shutil.copytree(WEIGHTS / "keras_export", folder / "variables"))
    names = ["encoder/kernel", "encoder/bias", "norm/gamma", "norm/beta", "norm/moving_mean"]
    by_key = client.load(path)
    with client.open(path, names="variables") as opened:
        for tensors in (opened, client.load(path, names=" Variables")):
            for at, name in enumerate(names):
                key = f"variables/{at}/.ATTRIBUTES/VARIABLE_VALUE"
                assert tensors[f"net/{name}"] == by_key[key]
    assert by_key["variables/2/.ATTRIBUTES/VARIABLE_VALUE"].to_numpy().tolist() == [1, 1]


def test_asyncio_has_the_names_too():
    async def gamma():
        async with (
            shapewire.aio.connect() as client,
            client.open(WEIGHTS / "keras_export", names="variables") as tensors,
        ):
            return await tensors["net/norm/gamma"]

    assert asyncio.run(gamma()).to_numpy().tolist() == [1, 1]


def test_variables_of_one_name_all_stay_reachable(local, tmp_path):
    graph = object_graph({"b": "x", "a": "x", "c": "x@1", "d": "plain", "gone": "y"})
    arrays = {"a": 1.0, "b": 2.0, "c": 3.0, "d": 4.0, "plain": 5.0, OBJECT_GRAPH: graph}
    loaded = local.load(write_checkpoint(tmp_path / "c", arrays), names="variables")
    del loaded[OBJECT_GRAPH]
    found = {name: tensor.to_numpy().item() for name, tensor in loaded.items()}
    assert found == {"x": 2, "x@1": 1, "x@1@1": 3, "plain@1": 4, "plain": 5}


def test_a_damaged_object_graph_stops_only_the_names(local, tmp_path):
    arrays = {"a": 1.0, OBJECT_GRAPH: np.array(b"\x0a\x7f", object)}
    prefix = write_checkpoint(tmp_path / "c", arrays)
    assert "a" in local.load(prefix)
    with pytest.raises(sw.InvalidArgumentError, match=f"{OBJECT_GRAPH}.*127 bytes"):
        local.load(prefix, names="variables")
    with pytest.raises(sw.InvalidArgumentError, match="names must be one of keys, variables"):
        local.load(prefix, names="layers")


def test_a_v1_checkpoint_is_read_and_its_slices_joined(client, named, folder):
    wanted = {"w": np.arange(24).reshape(4, 6).tolist(), "s": [b"a", b"bc"]}
    wanted |= {"h": [1, 2], "b": [True, False]}
    path = shutil.copy(WEIGHTS / "v1_slices.ckpt", folder)
    assert values(client, (WEIGHTS / "v1_slices.ckpt").read_bytes()) == wanted
    for source in (named(path), named(folder)):
        with client.open(source) as tensors:
            assert {name: np.asarray(t).tolist() for name, t in tensors.items()} == wanted


def test_a_folders_latest_checkpoint_may_be_v1(local):
    assert local.open(WEIGHTS / "tf1_v1format").format == "checkpoint_v1"


def test_no_damage_to_a_v1_checkpoint_gives_other_values(local):
    data = (WEIGHTS / "v1_slices.ckpt").read_bytes()
    at = data.index(np.float32(23).tobytes())
    with pytest.raises(sw.DataLossError, match="checksum is wrong"):
        local.load(data[:at] + b"\1" + data[at + 1 :])
    with pytest.raises(sw.DataLossError, match="cut short"):
        local.load(data[:-1])
    short = v1_contents({"w": np.ones(2, "f4")}) | {b"": v1_contents({"w": np.ones(3, "f4")})[b""]}
    with pytest.raises(sw.DataLossError, match=r"'w'.*do not fill a slice of \[3\]"):
        local.load(table(short))


def test_a_meta_file_leads_to_its_checkpoint(client, named, folder):
    meta = shutil.copytree(WEIGHTS / "tf1_meta", folder / "run") / "model.ckpt.meta"
    assert values(client, named(meta)) == {"conv/weights": [[0, 1, 2], [3, 4, 5]]}
    meta.with_suffix(".index").unlink()
    with pytest.raises(sw.InvalidArgumentError, match="only the graph; name the checkpoint"):
        client.load(named(meta))


@pytest.fixture
def sharded(folder):
    arrays = {FIRST: {"a": np.array([1.0]), "b": np.array([2])}, SECOND: {"c": np.array([3.0])}}
    for shard, tensors in arrays.items():
        safetensors.numpy.save_file(tensors, folder / shard, {"format": "pt"})
    write_index(folder, {name: shard for shard in arrays for name in arrays[shard]})
    return folder


def write_index(folder, shard_of):
    text = json.dumps({"metadata": {"total_size": 24}, "weight_map": shard_of}, indent=2)
    (folder / INDEX).write_text(text, "utf-8-sig", newline="\r\n")


@pytest.mark.parametrize("name", ["", INDEX])
def test_shards_open_by_their_folder_or_their_index(client, named, sharded, name):
    assert values(client, named(sharded / name)) == {"a": [1], "b": [2], "c": [3]}
    with client.open(named(sharded / name)) as tensors:
        assert (tensors["c"].to_numpy(), tensors.metadata) == ([3], {"format": "pt"})
        safetensors.numpy.save_file({"c": np.array([4.0])}, sharded / SECOND, {"format": "pt"})
        with pytest.raises(sw.DataLossError, match="changed since it was opened"):
            tensors["c"]


def test_each_shard_and_the_index_may_be_a_link_into_a_cache(local, sharded, tmp_path):
    for number, path in enumerate(list(sharded.iterdir())):
        path.symlink_to(shutil.move(path, tmp_path / f"blob{number}"))
    assert values(local, sharded / INDEX) == {"a": [1], "b": [2], "c": [3]}


@pytest.mark.parametrize("shard", ["../x", "/x", "..", "a\\..\\x", "%2e%2e%2fx", "", "s3://b/x"])
def test_no_name_in_an_index_leads_outside(local, sharded, shard):
    write_index(sharded, {"a": FIRST, "c": shard})
    with pytest.raises(sw.InvalidArgumentError, match="a file beside the index"):
        local.load(sharded)


def test_an_index_and_its_shards_must_agree(client, named, sharded):
    write_index(sharded, {"a": FIRST, "c": SECOND})
    assert values(client, named(sharded)) == {"a": [1], "b": [2], "c": [3]}
    write_index(sharded, {"a": SECOND})
    with pytest.raises(sw.DataLossError, match=f"{SECOND}' lacks 'a'"):
        client.load(named(sharded))
    (sharded / SECOND).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(sw.InvalidArgumentError, match=f"{SECOND}.*git lfs pull"):
        client.load(named(sharded))
    (sharded / SECOND).unlink()
    with pytest.raises(sw.DataLossError, match=f"{SECOND}' is missing"):
        client.load(named(sharded))


def test_a_folder_with_no_index_must_hold_one_whole_model(local, sharded):
    (sharded / INDEX).unlink()
    (sharded / SECOND).unlink()
    with pytest.raises(sw.NotFoundError, match=r"has shards.*but lacks"):
        local.load(sharded)
    (sharded / FIRST).rename(sharded / "model.safetensors")
    assert values(local, sharded) == {"a": [1], "b": [2]}
    shutil.copy(sharded / "model.safetensors", sharded / "other.safetensors")
    with pytest.raises(sw.InvalidArgumentError, match="2 sets of weights"):
        local.load(sharded)


@pytest.mark.parametrize("index", [INDEX, "model.safetensors.index.fp16.json"])
def test_shards_do_not_hide_a_whole_file_of_the_same_model(local, sharded, index):
    (sharded / INDEX).rename(sharded / index)
    safetensors.numpy.save_file({"a": np.array([9.0])}, sharded / "model.safetensors")
    with pytest.raises(sw.InvalidArgumentError, match=r"2 sets of weights.*'model\.safetensors'"):
        local.load(sharded)


def test_an_index_may_have_just_one_file(local, folder):
    safetensors.numpy.save_file({"a": np.array([9.0])}, folder / "model.safetensors")
    write_index(folder, {"a": "model.safetensors"})
    assert values(local, folder) == {"a": [9]}


def test_an_index_cannot_be_sent(remote, sharded):
    for source in (sharded / INDEX, (sharded / INDEX).read_bytes()):
        with pytest.raises(sw.InvalidArgumentError, match="ServerFile"):
            remote.load(source)
