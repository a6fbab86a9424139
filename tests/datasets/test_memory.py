"""Readers stay inside the memory that docs/deployment.md states, and hold less when it is short."""

import gzip
import os
import subprocess
import sys

import pytest

import shapewire as sw
from testkit.datasets_on_disk import NUMBER, Folder, numbers
from testkit.support import MIB, connected, in_process, measures_memory
from testkit.tfrecords import example, tfrecord

PADDED = NUMBER | {"pad": sw.Feature("string[]")}


@measures_memory
def test_a_shuffle_holds_one_index_at_a_time(tmp_path):
    """The 40 indexes take 305 MiB."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "0").write_bytes(tfrecord([b""]) * 1_000_000)
    for number in range(1, 40):
        os.link(tmp_path / "data" / "0", tmp_path / "data" / str(number))
    flags = "--data-root", tmp_path, "--cache-dir", tmp_path / "cache", "--memory-bytes", "128MiB"
    with connected(*flags, "--workers", 2) as (server, client):
        assert len(next(client.dataset(sw.ServerFile("data")).batches(256, seed=1))) == 256
        assert server.peak_memory() < (128 + 128 // 8 + 150) * MIB


@measures_memory
@pytest.mark.usefixtures("fixed_window")
def test_idle_readers_are_charged_for_all_that_they_hold(tmp_path):
    (tmp_path / "data").write_bytes(tfrecord([bytes(100)]) * 1_000_000)
    flags = "--data-root", tmp_path, "--memory-bytes", "256MiB", "--workers", 2
    with connected(*flags, retries=0) as (server, client):
        data, readers = client.dataset(sw.ServerFile("data")), []
        with pytest.raises(sw.ResourceExhaustedError, match="--memory-bytes"):  # noqa: PT012
            for seed in range(30):
                readers.append(data.batches(32, seed))
                next(readers[-1])
        assert len(readers) > 6
        assert server.peak_memory() < (256 + 256 // 8 + 150 + 2 * len(readers)) * MIB


def test_take_is_one_call_under_the_limit(client_with, tmp_path):
    source = Folder(tmp_path, "data").write_shards([10], padding=MIB)
    with client_with("--data-root", tmp_path, "--max-tensor-bytes", "32MiB") as client:
        data = client.dataset(source, PADDED)
        assert data.take([*range(10)] * 3)["n"].tolist() == [*range(10)] * 3
        with pytest.raises(sw.ResourceExhaustedError, match=r"40 records.*--max-tensor-bytes"):
            data.take([*range(10)] * 4)
        assert len(client.dataset(source, NUMBER).take([*range(10)] * 4)["n"]) == 40


@measures_memory
@pytest.mark.parametrize("feature", [["string[]"], ["u8[1048576]", "raw"]])
def test_take_makes_no_second_copy(tmp_path, feature):
    Folder(tmp_path, "data").write_shards([10], padding=MIB)
    program = f"""
import shapewire as sw
peak = lambda: int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10
data = sw.connect().dataset("data", {{"pad": sw.Feature(*{feature})}})
data.take(range(10))
before = peak()
assert len(data.take([*range(10)] * 60)["pad"]) == 600
print(peak() - before)
"""
    environment = os.environ | {"SHAPEWIRE_MEMORY_BYTES": "512MiB", "SHAPEWIRE_WORKERS": "2"}
    growth = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert 500 < int(growth) < 750


@pytest.mark.parametrize(("count", "padding"), [(200_000, 100), (60, 400_000)])
def test_readers_of_a_bucket_take_less_each_and_keep_their_order(
    s3, gateway, local, tmp_path, count, padding
):
    """Each reader's block is 24 MB or more, and six would not fit."""
    folder = Folder(tmp_path, "data")
    folder.write_shards([count // 2] * 2, padding=padding)
    url = s3.put_folder(tmp_path.name, folder.path)
    with in_process("--memory-bytes", "96MiB", "--workers", 2, retries=0) as client:
        readers = [client.dataset(url, NUMBER).batches(count // 20, seed) for seed in range(6)]
        in_step = [[next(reader) for reader in readers] for _ in range(3)]
    same = local.dataset(folder.path, NUMBER)
    for seed, batches in enumerate(zip(*in_step, strict=True)):
        assert numbers(batches) == numbers(same.batches(count, seed))[: 3 * (count // 20)]


def test_compressed_files_of_large_records_are_not_all_held_at_once(tmp_path):
    """A block has one record of each file, which makes 640 MiB."""
    folder = Folder(tmp_path, "data")
    for n in range(16):
        folder.write(f"{n:02}", gzip.compress(tfrecord([example(n=[n], pad=[bytes(40 * MIB)])]), 1))
    with in_process("--memory-bytes", "448MiB", "--workers", 2, retries=0) as client:
        data = client.dataset(folder.path, NUMBER)
        order = numbers(data.batches(1, seed=1))
        assert numbers(data.batches(1, seed=1, part=(3, 16))) == [order[3]]
    assert sorted(order) == list(range(16)) != order
