"""A file is known by more than its size and time, and a change of its attributes is no damage."""

import json
import os
import shutil

import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
from testkit.datasets_on_disk import NUMBER, numbers
from testkit.support import in_process, wait_until
from testkit.tfrecords import example, flat, tfrecord

ENDS = [bytes(10_000)]  # Two versions with this at each end differ only in the middle.


def write(path, content):
    """Gives every version the same time, as tar and image layers do."""
    earlier = path.stat().st_ctime_ns if path.exists() else None
    path.write_bytes(content)

    def has_later_ctime():
        os.utime(path, (1, 1))
        return path.stat().st_ctime_ns != earlier

    wait_until(has_later_ctime)  # Some file systems' clocks tick slowly.


def rename_over(path, content):
    write(path.with_name("new"), content)
    path.with_name("new").replace(path)


def delete_and_write(path, content):
    path.unlink()
    write(path, content)


def write_tfds(path, values):
    path.mkdir()
    info = {"name": "t", "splits": [{"name": "train", "shardLengths": [str(len(values))]}]}
    (path / "dataset_info.json").write_text(json.dumps(info))
    write(path / "t-train.tfrecord-00000-of-00001", tfrecord(example(n=[n]) for n in values))


replacements = pytest.mark.parametrize("replace", [write, rename_over, delete_and_write])
harmless_changes = pytest.mark.parametrize(
    "touch",
    [
        pytest.param(lambda path: path.chmod(0o400), id="chmod"),
        pytest.param(lambda path: os.link(path, path.with_name("link")), id="hard-link"),
        pytest.param(lambda path: path.read_bytes(), id="read"),
    ],
)


@pytest.fixture
def place(data_root, tmp_path):
    """A path under the data root, and the source that names it."""
    (data_root / tmp_path.name).mkdir()
    return data_root / tmp_path.name / "data", sw.ServerFile(f"{tmp_path.name}/data")


@replacements
def test_a_new_data_set_sees_a_replacement_and_an_open_one_refuses_it(client, place, replace):
    path, source = place
    write(path, tfrecord(ENDS + [b"x" * 48] * 2 + ENDS))
    old = client.dataset(source)
    assert old[1] == b"x" * 48
    replace(path, tfrecord(records := ENDS + [b"y" * 16] * 4 + ENDS))
    assert list(client.dataset(source)) == records
    with pytest.raises(sw.DataLossError, match="changed"):
        old[0]


def test_a_chmod_does_not_hide_a_later_rewrite(client, place):
    path, source = place
    write(path, tfrecord([b"old"]))
    data = client.dataset(source)
    path.chmod(0o600)
    write(path, tfrecord([b"new"]))
    with pytest.raises(sw.DataLossError, match="changed"):
        data[0]


@replacements
def test_an_open_tensor_file_refuses_a_replacement(client, place, replace):
    def weights(value):
        ends = np.zeros(10_000, np.float32)
        return safetensors.numpy.save({"a": ends, "b": np.float32([value]), "c": ends})

    path, source = place
    write(path, weights(1))
    old = client.open(source)
    replace(path, weights(2))
    assert client.open(source)["b"].to_numpy() == 2
    with pytest.raises(sw.DataLossError, match="changed"):
        old["b"]


@replacements
def test_an_upload_refuses_a_replacement(remote, tmp_path, replace):
    write(path := tmp_path / "file", tfrecord([*ENDS, b"old", *ENDS]))

    class Replacing:
        """An earlier source, which is uploaded first."""

        def read(self, size):
            replace(path, tfrecord([*ENDS, b"new", *ENDS]))
            return b""

    with pytest.raises(sw.DataLossError, match="changed"):
        flat(remote.read_records([Replacing(), path]))


@harmless_changes
def test_training_goes_on_after_a_harmless_change(client, place, touch):
    path, source = place
    write(path, tfrecord(records := [bytes([n]) * 10_000 for n in range(20)]))
    data = client.dataset(source)
    touch(path)
    assert data[3] == records[3]
    assert sorted(flat(data.batches(4, seed=1))) == records


@harmless_changes
def test_open_files_go_on_after_a_harmless_change(client, place, touch):
    path, source = place
    write(path, content := safetensors.numpy.save({"a": np.float32([1])}))
    with client.open(source) as tensors, client.open_packed(source) as packed:
        touch(path)
        assert tensors["a"].to_numpy() == 1
        assert packed.read("u8[]").to_numpy() == content[0]


@pytest.mark.usefixtures("fixed_window")
@harmless_changes
def test_a_stream_goes_on_after_a_harmless_change(client_with, tmp_path, touch):
    write(path := tmp_path / "file", tfrecord(records := [bytes(100_000)] * 800))
    with client_with(retries=0) as client:
        batches = client.read_records(path, 1)
        first = next(batches).tolist()
        touch(path)
        assert first + flat(batches) == records


def test_an_identical_copy_of_a_tfds_folder_is_read(client, place):
    path, source = place
    write_tfds(path, [7, 8])
    assert numbers(client.dataset(source, NUMBER).batches(2)) == [7, 8]
    copy = shutil.copytree(path, path.with_name("copy"))
    shutil.rmtree(path)
    copy.rename(path)
    assert numbers(client.dataset(source, NUMBER).batches(2)) == [7, 8]


def test_a_link_that_is_moved_leads_to_its_new_folder(client, place):
    link, source = place

    def read_through_link_to(name):
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        return numbers(client.dataset(source, NUMBER).batches(2))

    write_tfds(link.with_name("one"), [1, 1])
    write_tfds(link.with_name("two"), [2, 2])
    assert [read_through_link_to("one"), read_through_link_to("two")] == [[1, 1], [2, 2]]
    link.with_name("two").rename(link.with_name("renamed"))
    assert read_through_link_to("renamed") == [2, 2]


def test_the_cache_on_disk_is_not_taken_for_a_replacement(tmp_path):
    for records in ([b"x" * 48] * 2, [b"y" * 16] * 4):
        write(tmp_path / "file", tfrecord(ENDS + records + ENDS))
        with in_process("--cache-dir", tmp_path / "cache") as client:
            assert list(client.dataset(tmp_path / "file"))[1:-1] == records


def test_another_replica_serves_a_data_set_even_after_a_chmod(remote, local, place):
    path, source = place
    write(path, tfrecord([b"a", b"b"]))
    contents = remote.dataset(source)._core._contents
    path.chmod(0o400)
    elsewhere = local.dataset(source)
    elsewhere._core._contents = contents
    assert list(elsewhere) == [b"a", b"b"]
