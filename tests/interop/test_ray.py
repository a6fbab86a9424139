"""On a real local Ray. Optional: `make interop` installs it."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import chdir

import numpy as np
import psutil
import pytest

import shapewire as sw
from testkit.buckets import cloud_at
from testkit.datasets_on_disk import NUMBER, Folder
from testkit.local_ray import local_ray
from testkit.support import ROOT, SAMPLES
from testkit.tfds_folders import WITH_NONES, write_with_nones
from testkit.tfrecords import example, tfrecord

pytest.importorskip("ray.data", reason="Ray is not installed; see `make interop`")
import shapewire.ray

PADDED = NUMBER | {"pad": sw.Feature("string[]")}


@pytest.fixture(scope="module", autouse=True)
def cluster(s3):
    with cloud_at(s3.address), local_ray(cpus=2):
        yield


@pytest.fixture(scope="module")
def large(data_root):
    """One plain file of 100 MB."""
    folder = Folder(data_root, "for-ray")
    folder.write_shards([1000], padding=100_000)
    return folder


def numbers(dataset):
    return sorted(row["n"] for row in dataset.select_columns("n").take_all())


def task_count(dataset):
    return int(re.search(r"ReadShapewire.*?: (\d+) tasks executed", dataset.stats())[1])


def test_ray_listens_on_loopback_alone():
    addresses = {
        connection.laddr.ip
        for process in psutil.Process().children(recursive=True)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_each_kind_of_column(tmp_path):
    records = [example(n=[n], grid=[n + 0.5] * 6, tags=[b"t"] * n) for n in range(4)]
    records[0] = example(n=[0], grid=[0.5] * 6)
    (tmp_path / "a").write_bytes(tfrecord(records[:3]))
    (tmp_path / "b").write_bytes(gzip.compress(tfrecord(records[3:])))
    inferred = shapewire.ray.read_examples(tmp_path)
    assert [row["tags"] for row in inferred.take_all()] == [[b"t"] * n for n in range(4)]
    features = NUMBER | {"grid": sw.Feature("bf16[2,3]")}
    empty = shapewire.ray.read_examples(tmp_path, {"absent": sw.Feature("s64[0]", default=0)})
    assert empty.take_batch(9)["absent"].shape == (4, 0)
    with pytest.raises(sw.InvalidArgumentError, match="widen=True"):
        shapewire.ray.read_examples(tmp_path, features)
    batch = shapewire.ray.read_examples(tmp_path, features, widen=True).take_batch(9)
    assert batch["grid"].dtype == np.float32
    assert batch["grid"].tolist() == [[[n + 0.5] * 3] * 2 for n in batch["n"]]


@pytest.mark.parametrize("way", ["in each worker", "by address", "by client"])
def test_a_large_plain_file_becomes_several_tasks(large, server, remote, way):
    address = {"by address": server.address, "by client": remote}.get(way)
    source = large.source if address else large.path
    dataset = shapewire.ray.read_examples(source, NUMBER, address, override_num_blocks=4)
    dataset = dataset.materialize()
    assert task_count(dataset) == 4
    assert numbers(dataset) == list(range(1000))


def test_a_tfds_folder(local):
    robot = SAMPLES / "tfds" / "rlds_robot"
    rows = shapewire.ray.read_examples(robot, split="train").take_all()
    data = local.dataset(robot, split="train")
    assert rows[0].keys() == data.features.keys()
    assert [list(row["steps/reward"]) for row in rows] == [e["steps/reward"].tolist() for e in data]
    assert shapewire.ray.read_examples(SAMPLES / "tfds" / "detect", ["id"]).columns() == ["id"]


def test_a_bucket(s3, tmp_path):
    folder = Folder(tmp_path, "data")
    folder.write_shards([5, 0, 6], gzip.compress)
    assert numbers(shapewire.ray.read_examples(s3.put_folder("ray", folder.path))) == [*range(11)]


@pytest.mark.parametrize("padding", [0, 8 << 20], ids=["whole-file", "parts"])
@pytest.mark.parametrize("numbers", [range(6), range(4, -1, -1)], ids=["longer", "reversed"])
def test_a_file_that_changed_since_the_plan_is_refused(tmp_path, padding, numbers):
    folder = Folder(tmp_path, "data")
    folder.write_shards([5], padding=padding)
    dataset = shapewire.ray.read_examples(folder.path, NUMBER, override_num_blocks=2)
    folder.write("shard-000", tfrecord(example(n=[n], pad=[bytes(padding)]) for n in numbers))
    with pytest.raises(sw.DataLossError, match="changed since the read was planned"):
        dataset.take_all()


def test_a_tfds_folder_that_changed_since_the_plan_is_refused(tmp_path):
    robot = shutil.copytree(SAMPLES / "tfds" / "rlds_robot", tmp_path / "robot")
    dataset = shapewire.ray.read_examples(robot, split="train")
    first, second, *_ = sorted(robot.glob("*/*-train.tfrecord*"))
    shutil.copy(second, first)
    with pytest.raises(sw.DataLossError, match="changed since the read was planned"):
        dataset.take_all()


@pytest.mark.parametrize("blocks", [1, 2], ids=["whole-file", "part"])
def test_a_worker_that_is_killed_in_mid_task_repeats_nothing(large, tmp_path, blocks):
    killed = tmp_path / "killed"

    def die_once(batch):
        if 400 in batch["n"] and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch

    dataset = shapewire.ray.read_examples(large.path, PADDED, override_num_blocks=blocks)
    dataset.context.target_max_block_size = 1 << 20  # So that blocks leave before the end.
    dataset = dataset.map_batches(die_once, batch_size=None).materialize()
    assert killed.exists()
    assert re.search(r"ReadShapewire->MapBatches", dataset.stats())  # It was the reader that died.
    assert numbers(dataset) == list(range(1000))


def test_the_example_in_the_docs():
    page = (ROOT / "docs/arrow.md").read_text()
    (program,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    with chdir(ROOT):
        exec(program, {})


def test_a_missing_extra_gives_its_command():
    program = "import sys; sys.modules['ray'] = None; import shapewire.ray"
    assert b"[ray]" in subprocess.run([sys.executable, "-c", program], capture_output=True).stderr


def test_nothing_is_made_up_for_a_missing_value(tmp_path):
    folder = Folder(tmp_path, "optional")
    write_with_nones(folder)
    (block,) = shapewire.ray.read_examples(folder.path).iter_batches(batch_format="pyarrow")
    assert block.to_pydict() == WITH_NONES
    records = [example(x=[sw.to_tensor_proto(np.float32([3, 4]))]), example()]
    (tmp_path / "file").write_bytes(tfrecord(records))
    (block,) = shapewire.ray.read_examples(tmp_path / "file").iter_batches(batch_format="pyarrow")
    assert block.to_pydict() == {"x": [[[3, 4]], []]}
