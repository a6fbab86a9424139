"""`convert` from records, to Parquet and to TFRecord."""

import gzip
import json
import zlib
from contextlib import chdir

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shapewire as sw
from shapewire._export import record_writers
from shapewire.cli import main
from testkit.support import MIB, SAMPLES, run_cli, serving
from testkit.tfrecords import example, sequence_example, tfrecord

pytestmark = pytest.mark.filterwarnings("always::shapewire.DataWarning")

RECORDS = [example(n=[n], xy=[n + 0.5, 2.0], tags=[b"t"] * n) for n in range(1, 5)]
COLUMNS = {
    "n": [1, 2, 3, 4],
    "tags": [[b"t"] * n for n in range(1, 5)],
    "xy": [[n + 0.5, 2.0] for n in range(1, 5)],
}


@pytest.fixture
def convert(tmp_path, capsys, monkeypatch):
    """Runs it in a folder with two shards, and gives its complaints."""
    monkeypatch.setattr("warnings.showwarning", None)  # The command sets it.
    (tmp_path / "train-0.tfrecord").write_bytes(tfrecord(RECORDS[:3]))
    (tmp_path / "train-1.tfrecord").write_bytes(gzip.compress(tfrecord(RECORDS[3:])))

    def run(*arguments, status=0):
        before = set(tmp_path.iterdir())
        assert main(["convert", *map(str, arguments)]) == status, capsys.readouterr().err
        assert not status or set(tmp_path.iterdir()) == before
        return capsys.readouterr().err

    with chdir(tmp_path):
        yield run


def table(path="out.parquet"):
    return pq.read_table(path).to_pydict()


@pytest.mark.parametrize("inputs", [["train-*"], ["."], ["train-0.tfrecord", "train-1.tfrecord"]])
def test_parquet_with_inferred_features(convert, inputs):
    assert convert(*inputs, "out.parquet") == ""
    assert table() == COLUMNS


def test_pandas_and_duckdb_open_it(convert):
    convert("train-*", "out.parquet")
    frame = pd.read_parquet("out.parquet")
    assert {name: [np.asarray(v).tolist() for v in frame[name]] for name in frame} == COLUMNS
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=offline) as database:
        rows = database.sql("select n, tags, xy from 'out.parquet'").fetchall()
    assert rows == list(zip(*COLUMNS.values(), strict=True))


def test_features_are_chosen_by_name_or_with_a_shape(convert):
    convert("train-*", "out.parquet", "--feature", "xy", "--feature", "n=u8[]")
    assert pq.read_schema("out.parquet").types[1] == pa.uint8()
    assert list(table().items()) == [("xy", COLUMNS["xy"]), ("n", COLUMNS["n"])]
    convert("train-*", "out.parquet", "--feature", "tags=u8[?]:raw", "--overwrite")
    assert table() == {"tags": [[ord("t")] * n for n in range(1, 5)]}
    assert "they have 'n', 'tags'" in convert("train-*", "x.parquet", "--feature", "N", status=1)


def test_a_type_that_parquet_lacks_needs_widen(convert):
    arguments = "train-*", "out.parquet", "--feature", "xy=bf16[2]"
    assert "--widen" in convert(*arguments, status=1)
    convert(*arguments, "--widen")
    assert table() == {"xy": COLUMNS["xy"]}


def test_a_missing_value_is_never_filled_in(convert, tmp_path):
    tensor = sw.to_tensor_proto(np.array([1, 2], np.int32))
    (tmp_path / "gaps").write_bytes(tfrecord([example(n=[7], t=[tensor]), example(other=[1])]))
    convert("gaps", "out.parquet")
    assert table() == {"n": [[7], []], "other": [[], [1]], "t": [[[1, 2]], []]}


def test_a_feature_that_is_always_empty_can_be_read_back(convert, tmp_path):
    (tmp_path / "unused").write_bytes(tfrecord([example(n=[n], boxes=[]) for n in range(3)]))
    convert("unused", "out.parquet")
    assert table() == {"boxes": [[], [], []], "n": [0, 1, 2]}


def test_a_feature_of_two_kinds_is_not_left_out_silently(convert, tmp_path):
    (tmp_path / "mixed").write_bytes(tfrecord([example(n=[1], x=[1]), example(n=[2], x=[0.5])]))
    assert "inferred for 'x': each is not of one kind" in convert("mixed", "out.parquet", status=1)
    convert("mixed", "out.parquet", "--feature", "n")
    assert table() == {"n": [1, 2]}


def test_other_records_are_kept_whole_and_none_need_features(convert, tmp_path):
    (tmp_path / "raw").write_bytes(tfrecord([b"\xff", b"\xfe"]))
    convert("raw", "out.parquet")
    assert table() == {"record": [b"\xff", b"\xfe"]}
    (tmp_path / "empty").touch()
    assert "no records" in convert("empty", "out.parquet", "--overwrite", status=1)
    convert("empty", "out.parquet", "--feature", "n=s64[]", "--overwrite")
    assert table() == {"n": []}


def test_a_tfds_folder(convert, local):
    robot = SAMPLES / "tfds" / "rlds_robot"
    assert "say which split" in convert(robot, "out.parquet", status=1)
    convert(robot, "out.parquet", "--split", "val")
    (batch,) = local.dataset(robot, split="val").batches(100)
    assert table() == {name: column.tolist() for name, column in batch.items()} | {
        "episode_metadata/file_path": ["/ep/6", "/ep/7"],
        "steps/language_instruction": [["pick up cup 6"] * 3, ["pick up cup 7"]],
    }
    convert(SAMPLES / "tfds" / "detect", "out.parquet", "--feature", "id", "--overwrite")
    slices = json.loads((SAMPLES / "tfds" / "detect.slices.json").read_text())
    assert sorted(table()["id"]) == sorted(slices["default read order"])
    convert(robot, "out.tfrecord", "--split", "train")
    shards = sorted(robot.glob("*/*-train.tfrecord*"))
    with open("out.tfrecord", "rb") as joined:
        assert joined.read() == b"".join(shard.read_bytes() for shard in shards)


def test_row_groups_are_bounded_in_bytes(convert, tmp_path, monkeypatch):
    monkeypatch.setattr(record_writers, "_ROW_GROUP_BYTES", MIB)
    (tmp_path / "large").write_bytes(tfrecord([example(x=[b""])] + [example(x=[bytes(MIB)])] * 30))
    convert("large", "out.parquet")
    metadata = pq.read_metadata("out.parquet")
    rows = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    assert sum(rows) == 31
    assert max(rows) <= 6


@pytest.mark.parametrize(
    ("arguments", "unpack"),
    [
        (["out.tfrecord"], bytes),
        (["out.tfrecord.gz"], gzip.decompress),
        (["out", "--to", "tfrecord", "--compression", "zlib"], zlib.decompress),
    ],
)
def test_records_are_copied(convert, tmp_path, arguments, unpack):
    convert("train-*", *arguments)
    assert unpack((tmp_path / arguments[0]).read_bytes()) == tfrecord(RECORDS)


def test_damage_leaves_no_output_unless_it_is_skipped_and_named(convert, tmp_path):
    content = bytearray(tfrecord(RECORDS))
    content[len(tfrecord(RECORDS[:1])) + 14] ^= 1
    (tmp_path / "damaged").write_bytes(content[:-1])
    for arguments in (["out.tfrecord"], ["out.parquet", "--feature", "n=s64[]"]):
        assert "DATA_LOSS" in convert("damaged", *arguments, status=1)
        report = convert("damaged", *arguments, "--skip-damaged").splitlines()
        assert ["record 1" in report[0], "record 3" in report[1]] == [True, True]
        assert report[2:] == ["records kept: 2; places skipped: 2"]
    assert (tmp_path / "out.tfrecord").read_bytes() == tfrecord(RECORDS[0:3:2])
    assert table() == {"n": [1, 3]}
    assert "repair the file first" in convert("damaged", "x.parquet", "--skip-damaged", status=1)
    (tmp_path / "text").write_text("These are no records at all.")
    assert "no record could" in convert("text", "x.tfrecord", "--skip-damaged", status=1)


@pytest.mark.parametrize("flags", [[], ["--to", "parquet"], ["--skip-damaged"]])
def test_a_shard_is_never_the_output(convert, tmp_path, flags):
    shard = (tmp_path / "train-1.tfrecord").read_bytes()
    assert "not overwritten" in convert("train-0.tfrecord", "train-1.tfrecord", *flags, status=1)
    assert (tmp_path / "train-1.tfrecord").read_bytes() == shard


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["out.tfrecord", "--feature", "n"], "--feature is not for tfrecord"),
        (["out.parquet", "--tensor", "n"], "--tensor is not for parquet"),
        (["out.parquet", "--transpose", "n", "1,0"], "--transpose is not for parquet"),
        (["out.tfrecord", "--names", "variables"], "--names is not for tfrecord"),
        (["out.npy", "--skip-damaged"], "--skip-damaged is not for tensors"),
        (["train-1.tfrecord", "out.npy"], "several files"),
        (["out.tfrecord.zst"], "TensorFlow reads no ZSTD"),
        (["out.csv"], ".parquet, .tfrecord"),
    ],
)
def test_a_flag_is_never_ignored(convert, arguments, words):
    assert words in convert("train-0.tfrecord", *arguments, status=2)


def test_pipes_and_servers(convert, server, data_root, tmp_path):
    done = run_cli("convert", "-", "-", "--to", "parquet", stdin=tfrecord(RECORDS))
    assert table(pa.BufferReader(done.stdout)) == COLUMNS
    convert("train-*", "out.parquet", "--server", server.address)
    assert table() == COLUMNS
    (data_root / "to-convert").write_bytes(tfrecord(RECORDS))
    convert("to-convert", "far.parquet", "--server", server.address, "--server-file")
    assert table("far.parquet") == COLUMNS


def test_a_server_with_no_data_root_is_not_taken_for_a_tfds_folder(convert):
    with serving() as running:
        flags = "--skip-damaged", "--server-file", "--server", running.address
        assert "--data-root" in convert("shards", "out.tfrecord", *flags, status=1)


def test_from_a_bucket(convert, s3, gateway):
    s3.put("convert/shard", tfrecord(RECORDS))
    convert("s3://data/convert", "out.parquet")
    assert table() == COLUMNS


def test_a_feature_list_can_be_chosen_where_the_context_has_its_name(convert, tmp_path):
    (tmp_path / "both").write_bytes(tfrecord([sequence_example({"n": [1]}, n=[[1, 5], [1, 6]])]))
    assert "NAME=SHAPE:sequence" in convert("both", "out.parquet", status=1)
    convert("both", "out.parquet", "--feature", "n=s64[?,2]:sequence")
    assert table() == {"n": [[[1, 5], [1, 6]]]}


def test_text_is_text_in_parquet(convert, tmp_path):
    records = [example(caption=["café".encode(), b""], blob=[b"\xff"])]
    (tmp_path / "texts").write_bytes(tfrecord(records))
    convert("texts", "out.parquet", "--feature", "caption=text[2]", "--feature", "blob")
    assert table() == {"caption": [["café", ""]], "blob": [b"\xff"]}
    assert "not UTF-8" in convert("texts", "bad.parquet", "--feature", "blob=text[]", status=1)
    convert(SAMPLES / "tfds/rlds_robot", "robot.parquet", "--split", "all")
    columns = pq.read_schema("robot.parquet")
    assert columns.field("steps/language_instruction").type.value_type == pa.large_string()
    assert columns.field("steps/observation/image").type.value_type == pa.large_binary()
