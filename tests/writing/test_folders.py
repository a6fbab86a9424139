"""How `write_dataset` cuts shards, and adds a split to a folder whole or not at all."""

import gc
import itertools
import json
import os
import resource
import shutil
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import shapewire as sw
from testkit.datasets_on_disk import NUMBER, numbers
from testkit.support import MIB, SAMPLES
from testkit.tfrecords import example, tfrecord

METADATA = ["dataset_info.json", "features.json"]
RECORD_BYTES = len(tfrecord([example(n=[127])]))


def write(folder, values, split="train", features=NUMBER, **options):
    with sw.write_dataset(folder, features, split, shard_bytes=2 * RECORD_BYTES, **options) as out:
        for value in values:
            out.write({"n": value})


def splits_of(client, folder):
    info = folder / "dataset_info.json"
    names = (
        [split["name"] for split in json.loads(info.read_text())["splits"]] if info.exists() else []
    )
    return {name: numbers(client.dataset(folder, split=name).batches(100)) for name in names}


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def in_a_child(function):
    (child := get_context("fork").Process(target=function)).start()
    child.join()
    return child.exitcode


@pytest.mark.parametrize("batch_size", [1, 3, 8])
def test_shards_are_cut_by_size_however_the_records_come(local, tmp_path, batch_size):
    values = [bytes(size) for size in (2000, 400, 400, 400, 2000, 0, 0, 800)]
    with sw.write_dataset(tmp_path, {"s": sw.Feature("string[]")}, shard_bytes=1000) as out:
        for at in range(0, len(values), batch_size):
            out.write_batch({"s": sw.StringTensor.from_values(values[at : at + batch_size])})
    assert [len(local.dataset(path)) for path in sorted(tmp_path.glob("*-of-*"))] == [1, 2, 1, 1, 3]
    assert local.dataset(tmp_path).take(range(8))["s"].tolist() == values


def test_memory_does_not_grow_with_the_records(tmp_path):
    with sw.write_dataset(tmp_path, {"x": sw.Feature("f32[?]")}) as out:
        tracemalloc.start()
        for _ in range(2000):
            out.write({"x": np.zeros(2500, np.float32)})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < MIB


def test_a_split_may_be_empty(local, tmp_path):
    write(tmp_path, [])
    assert splits_of(local, tmp_path) == {"train": []}


def test_threads_may_share_a_writer(local, tmp_path):
    with sw.write_dataset(tmp_path, NUMBER, shard_bytes=5000) as out, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: out.write({"n": n}), range(1000)))
    assert sorted(splits_of(local, tmp_path)["train"]) == [*range(1000)]


def test_a_split_is_added_and_is_replaced_only_if_asked(local, tmp_path):
    write(tmp_path, range(3))
    write(tmp_path, [7], "test")
    with pytest.raises(sw.FailedPreconditionError, match=r"already has a split 'train'.*overwrite"):
        sw.write_dataset(tmp_path, NUMBER)
    with pytest.raises(sw.FailedPreconditionError, match=r"'n' is s64\[\], and not s32\[\]"):
        sw.write_dataset(tmp_path, {"n": sw.Feature("s32[]")}, overwrite=True)
    before = files_in(tmp_path)
    with sw.write_dataset(tmp_path, NUMBER, shard_bytes=2 * RECORD_BYTES, overwrite=True) as out:
        out.write_batch(local.dataset(tmp_path, split="train").take([2, 1, 0]))
    assert splits_of(local, tmp_path) == {"train": [2, 1, 0], "test": [7]}
    assert files_in(tmp_path) == before


def test_the_only_split_may_be_replaced_with_other_features(local, tmp_path):
    write(tmp_path, [0, 1, 1], label_names={"n": ["no", "yes"]})
    write(tmp_path, [0.1], features={"n": sw.Feature("f64[]")}, overwrite=True)
    assert splits_of(local, tmp_path) == {"train": [0.1]}
    assert len(files_in(tmp_path)) == len(METADATA) + 1


def test_a_split_is_added_to_a_folder_from_tfds_in_its_own_way(local, tmp_path):
    folder = shutil.copytree(SAMPLES / "tfds/rlds_robot", tmp_path / "copy") / "1.0.0"
    declared = (folder / "features.json").read_bytes()
    data = local.dataset(folder, split="train")
    episode = next(data[at] for at in range(len(data)) if len(data[at]["steps/reward"]))
    name = "steps/observation/joint_position"  # An f64, which TFDS stores in a float_list.
    with sw.write_dataset(folder, data.features | data.images, "more") as out:
        with pytest.raises(sw.InvalidArgumentError, match=r"would round 0\.1"):
            out.write(episode | {name: np.full_like(episode[name], 0.1)})
        out.write(episode)
    assert (folder / "features.json").read_bytes() == declared
    assert local.dataset(folder, split="more")[0][name].tolist() == episode[name].tolist()
    assert len(local.dataset(folder, split="train")) == len(data)


def test_of_two_writers_at_once_each_adds_its_split_or_fails(local, tmp_path):
    first, second, late = (sw.write_dataset(tmp_path, NUMBER, split) for split in "aba")
    other = sw.write_dataset(tmp_path, {"n": sw.Feature("f32[]")}, "c")
    for number, writer in enumerate([first, second, late, other]):
        writer.write({"n": number})
    first.close()
    second.close()
    for writer in (late, other):
        with pytest.raises(sw.FailedPreconditionError, match=r"already has|other features"):
            writer.close()
    assert splits_of(local, tmp_path) == {"a": [0], "b": [1]}
    assert len(files_in(tmp_path)) == len(METADATA) + 2


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    write(tmp_path / "1.0.0", [1])
    with pytest.raises(sw.FailedPreconditionError, match=r"holds '1\.0\.0' but no dataset_info"):
        sw.write_dataset(tmp_path, NUMBER, overwrite=True)
    assert files_in(tmp_path) == ["1.0.0"]


def test_a_block_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write(tmp_path / "new/1.0.0", (6 // n for n in (3, 2, 1, 0)))
    assert files_in(tmp_path) == []


def test_a_writer_that_is_dropped_says_so(tmp_path):
    out = sw.write_dataset(tmp_path, NUMBER)
    out.write({"n": 1})
    with pytest.warns(sw.DataWarning, match="never closed, so its 1 records were discarded"):  # noqa: PT031
        del out
        gc.collect()
    assert files_in(tmp_path) == []


def test_after_a_failed_write_the_split_cannot_appear(tmp_path):
    def fill_the_disk():
        out = sw.write_dataset(tmp_path, {"s": sw.Feature("string[]")})
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
        with pytest.raises(sw.Error, match="File too large"):
            out.write({"s": bytes(4 * MIB)})
        with pytest.raises(sw.FailedPreconditionError, match="discarded"):
            out.close()

    assert in_a_child(fill_the_disk) == 0
    assert files_in(tmp_path) == []


def test_a_forked_process_neither_writes_nor_disturbs(local, tmp_path):
    def try_to_write():
        with pytest.raises(sw.FailedPreconditionError, match="belongs to the process"), out:
            out.write({"n": 2})
        out._split._shards._file.close()  # As its exit would.

    with sw.write_dataset(tmp_path, NUMBER) as out:
        out.write({"n": 1})
        assert in_a_child(try_to_write) == 0
    assert splits_of(local, tmp_path) == {"train": [1]}


def kill_9():
    os.kill(os.getpid(), signal.SIGKILL)


def ctrl_c():
    raise KeyboardInterrupt


def stop_at(step, stop):
    """Has this process call `stop` in place of its change number `step` to any folder."""
    steps = itertools.count()

    def counted(function):
        def call(*arguments, **options):
            if next(steps) == step:
                stop()
            return function(*arguments, **options)

        return call

    for name in ("replace", "link", "symlink", "unlink", "rmdir"):
        setattr(os, name, counted(getattr(os, name)))


@pytest.mark.parametrize(
    "before",
    [{}, {"train": [7, 8, 9], "test": [6]}],
    ids=["new", "replaced"],
)
def test_kill_9_at_any_step_leaves_the_split_whole_or_as_it_was(local, tmp_path, before):
    def killed_at(step):
        stop_at(step, kill_9)
        write(folder, range(3), overwrite=True)

    after = before | {"train": [0, 1, 2]}
    for step in itertools.count():
        folder = tmp_path / f"d{step}"
        for split, values in before.items():
            write(folder, values, split)
        status = in_a_child(lambda: killed_at(step))  # noqa: B023
        found = splits_of(local, folder)
        assert found in ([before, after] if status else [after])
        if not found:
            with pytest.raises(sw.Error, match=r"no files of records|no splits"):
                local.dataset(folder)
        write(folder, [5], "next")  # This clears up.
        shards = sum(-(-len(values) // 2) for values in found.values()) + 1
        assert splits_of(local, folder) == found | {"next": [5]}
        assert len(files_in(folder)) == len(METADATA) + shards
        if not status:
            break
        assert status == -signal.SIGKILL
    assert step > 5


@pytest.mark.parametrize("stop", [kill_9, ctrl_c])
def test_a_split_and_its_features_are_replaced_in_one_step(local, tmp_path, stop):
    def write_one(split, name, value, labels):
        options = {"label_names": {name: labels}, "overwrite": True}
        with sw.write_dataset(folder, {name: sw.Feature("s64[]")}, split, **options) as out:
            out.write({name: value})

    def stopped_at(step):
        stop_at(step, stop)
        write_one("train", *new)

    def train():
        data = local.dataset(folder, split="train")
        ((name, value),) = data[0].items()
        return name, value, data.label_names[name]

    old, new, outcomes = ("a", 0, ["no", "yes"]), ("b", 2, ["x", "y", "z"]), []
    for step in itertools.count():
        folder = tmp_path / f"d{step}"
        write_one("train", *old)
        status = in_a_child(lambda: stopped_at(step))  # noqa: B023
        outcomes.append(found := train())
        write_one("next", *found)  # This clears up.
        assert train() == found
        others = [name for name in files_in(folder) if "-of-" not in name]
        assert others == [f"{found[0]}.labels.txt", *METADATA]
        assert len(files_in(folder)) == len(others) + 2
        assert not any(path.is_symlink() for path in folder.iterdir())
        if not status:
            break
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == [old, new]


@pytest.mark.parametrize(("stated", "old"), [({"numShards": "1"}, [7]), ({}, [7, 8, 9])])
def test_a_split_that_states_no_lengths_is_replaced_in_one_step(local, tmp_path, stated, old):
    def killed_at(step):
        stop_at(step, kill_9)
        write(folder, [0], overwrite=True)

    for step in itertools.count():
        write(folder := tmp_path / f"d{step}", old)
        info = folder / "dataset_info.json"
        splits = {"splits": [{"name": "train", **stated}]}
        info.write_text(json.dumps(json.loads(info.read_text()) | splits))
        status = in_a_child(lambda: killed_at(step))  # noqa: B023
        write(folder, [5], "next")  # This clears up.
        assert (found := splits_of(local, folder)["train"]) in ([old, [0]] if status else [[0]])
        assert len(files_in(folder)) == len(METADATA) + -(-len(found) // 2) + 1
        if not status:
            break
