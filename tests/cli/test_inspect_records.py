import gzip
import json

import shapewire as sw
from testkit.support import SAMPLES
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
