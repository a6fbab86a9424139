"""Every call resolves a source alike."""

import json
import shutil

import pytest

import shapewire as sw
from testkit.support import SAMPLES, run_cli
from testkit.tfrecords import flat

DETECT = SAMPLES / "tfds" / "detect"
ID = {"id": sw.Feature("s64[]")}


def ids(batches):
    return [number for batch in batches for number in batch["id"].tolist()]


@pytest.fixture
def detect(folder):
    shutil.copytree(DETECT, folder.path, dirs_exist_ok=True)
    folder.on_write()
    return folder


def test_each_call_takes_the_records_that_tfds_does(client, detect):
    slices = json.loads((SAMPLES / "tfds" / "detect.slices.json").read_text())
    del slices["default read order"]
    for split, wanted in [*slices.items(), (None, slices["train"])]:
        for source in (detect.source, [detect.source]):
            assert ids(client.read_examples(source, ID, 3, split=split)) == wanted
            records = flat(client.read_records(source, split=split))
            assert client.parse_examples(records, ID)["id"].tolist() == wanted
            assert client.inspect_records(source, split=split).count == len(wanted)


def test_a_local_folder_is_resolved_by_the_services(local):
    declared = local.dataset(DETECT)
    assert len(flat(local.read_records(DETECT))) == len(declared)
    assert local.inspect_records([DETECT]).features == declared.features
    shards = sorted(DETECT.glob("*/*/*.tfrecord-*"))
    assert [(file.source, file.split) for file in local.list_files(DETECT)] == [
        (str(shard), "train") for shard in shards
    ]


def test_a_folder_of_several_splits_is_never_mixed_unasked(local, remote):
    robot = SAMPLES / "tfds" / "rlds_robot"
    with pytest.raises(sw.InvalidArgumentError, match="say which split"):
        next(local.read_records(robot))
    assert {file.split for file in local.list_files(robot)} == {"train", "val"}
    with pytest.raises(sw.InvalidArgumentError, match="cannot be uploaded"):
        remote.read_records(robot / "1.0.0")


def test_a_split_of_other_files_is_refused(client, folder):
    with pytest.raises(sw.InvalidArgumentError, match="only a TFDS folder has splits"):
        next(client.read_records(folder.write_shards([2]), split="train"))


def test_a_read_in_order_checks_what_the_folder_states(client, detect):
    path = next(detect.path.rglob("dataset_info.json"))
    info = json.loads(path.read_text())
    info["splits"][0]["shardLengths"][1] = 5
    detect.write(path, json.dumps(info).encode())
    with pytest.raises(sw.DataLossError, match=r"00001-of-00003' has 4 records, but .* says 5"):
        list(client.read_records(detect.source))
    with pytest.warns(sw.DataWarning, match="says 5; skipped 1 records"):
        list(client.read_records(detect.source, skip_damaged=True))


def test_a_read_in_order_checks_the_lengths_of_steps(local):
    action = {"steps/action": sw.Feature("f32[?,2]")}
    with pytest.raises(sw.InvalidArgumentError, match="must agree in length"):
        next(local.read_examples(SAMPLES / "tfds" / "stale_features", action))


def test_index_takes_a_tfds_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEWIRE_CACHE_DIR", str(tmp_path))
    assert run_cli("index", DETECT).returncode == 0
    assert len(list(tmp_path.iterdir())) == 3


def test_a_queue_is_filled_from_a_split(local):
    queue = local.queue("split", ["s64"], [[]])
    assert queue.fill(DETECT, ID, split="train[2:7]") == 5
    assert queue.dequeue_many(5)[0].tolist() == ids(
        local.dataset(DETECT, ID, "train[2:7]").batches(5)
    )


def test_an_empty_slice_has_no_records(client, detect):
    assert list(client.read_records(detect.source, split="train[:0]")) == []
    assert client.inspect_records(detect.source, split="train[:0]").count == 0
