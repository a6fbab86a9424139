import gzip
import json
import shutil

import pytest

import shapewire as sw
from shapewire.cli import main
from testkit.support import SAMPLES
from testkit.tfds_folders import LFS_POINTER
from testkit.tfrecords import example, tfrecord

RECORDS = SAMPLES / "records"


def test_a_file_that_was_never_closed_shows_its_good_records_and_then_the_damage(cli):
    status, output = cli("inspect", RECORDS / "flushed-not-closed.tfrecord.gz")
    assert status == 1
    assert "records: 2\n" in output
    assert "'id': sw.Feature('s64[]')" in output
    assert "record 2 at offset 62: the GZIP stream is cut short" in output.splitlines()[-1]


def test_null_features_and_feature_lists_are_listed(cli):
    def kinds(name):
        report = json.loads(cli("inspect", RECORDS / name, "--json")[1])
        return {feature["name"]: feature["kinds"] for feature in report["features"]}

    assert kinds("null-feature.tfrecord") == {"id": ["int64_list"], "note": ["null"]}
    assert kinds("frames.tfrecord") == {"id": ["int64_list"], "frames": ["feature_list"]}


def test_lists_of_examples_are_not_examples(cli):
    report = json.loads(cli("inspect", RECORDS / "list-of-examples.tfrecord", "--json")[1])
    assert (report["records"], report["holds_examples"]) == (1, False)


def test_a_glob_or_a_folder_is_described_as_one(cli, tmp_path):
    (tmp_path / "part-0").write_bytes(tfrecord([example(x=[1])]))
    (tmp_path / "part-1").write_bytes(gzip.compress(tfrecord([example(x=[1, 2], y=[0.5])] * 2)))
    (tmp_path / "_SUCCESS").write_bytes(b"no records")
    for source in (tmp_path, tmp_path / "part-*"):
        status, output = cli("inspect", source)
        assert status == 0
        assert "compression: AUTO\nrecords: 3\n" in output
        assert "'x': sw.Feature('s64[?]')," in output
        assert "'y': sw.Feature('f32[?]', default=[])," in output


def test_feature_lists_and_free_sizes_are_shown(cli):
    assert "'audio': sw.Feature('f32[?,4]')," in cli("inspect", RECORDS / "sequence.tfrecord")[1]
    wanted = "sw.Feature('u8[?,?,3]', encoding='tensor_proto'),"
    assert wanted in cli("inspect", RECORDS / "tensors.tfrecord")[1]


def test_a_choice_of_tensors_is_not_ignored(cli):
    status, output = cli("inspect", RECORDS / "tensors.tfrecord", "--tensor", "image")
    assert (status, "this is a TFRecord file" in output) == (2, True)


def test_only_a_timeout_of_its_own_limits_an_inspection(cli, server):
    path = RECORDS / "sequence.tfrecord"
    assert "DEADLINE_EXCEEDED" in cli("inspect", path, "--timeout", 0)[1]
    with sw.connect(server.address, timeout=0) as client:
        assert client.inspect_records(path).holds_examples


def test_a_tfds_folder_shows_its_splits_and_what_it_declares(capsys):
    assert main(["inspect", str(SAMPLES / "tfds/detect_array_record")]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    info = json.loads((SAMPLES / "tfds/detect_array_record/1.0.0/dataset_info.json").read_text())
    count = sum(map(int, info["splits"][0]["shardLengths"]))
    assert {"format: array_record", f"train {count}"} <= set(lines)
    assert "'image': sw.Feature('string[]'), # image u8[?,?,3]" in lines
    assert "'label': sw.Feature('s64[]'), # class label" in lines


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "00001-of-00003' is missing"), (LFS_POINTER, "Git LFS pointer")],
    ids=["missing", "LFS"],
)
def test_a_broken_tfds_folder_is_not_taken_for_a_checkpoint(tmp_path, capsys, content, message):
    folder = shutil.copytree(SAMPLES / "tfds/detect", tmp_path / "detect")
    for shard in folder.glob("*/*/*-00001-of-00003"):
        shard.write_bytes(content) if content else shard.unlink()
    assert main(["inspect", str(folder)]) == 1
    complaint = capsys.readouterr().err
    assert message in complaint
    assert "checkpoint" not in complaint


def test_a_checkpoint_whose_data_is_a_git_lfs_pointer_says_so(tmp_path, capsys):
    folder = shutil.copytree(SAMPLES / "weights/saved_model/variables", tmp_path / "variables")
    for shard in folder.glob("*.data-*"):
        shard.write_bytes(LFS_POINTER)
    assert main(["inspect", str(folder)]) == 1
    assert "Git LFS pointer" in capsys.readouterr().err
