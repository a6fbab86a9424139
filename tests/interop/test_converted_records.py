"""Others read what `convert` writes. Optional: `make interop` installs them."""

import os

import pytest

from testkit.support import run_cli
from testkit.tfrecords import example, tfrecord

RECORDS = [example(n=[n], xy=[n + 0.5, 2.0], tags=[b"t"] * n) for n in range(1, 4)]


@pytest.mark.parametrize(("ending", "compression"), [("", ""), (".gz", "GZIP"), (".zlib", "ZLIB")])
def test_tensorflow_reads_a_repaired_file(tmp_path, ending, compression):
    tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed; see `make interop`")
    output, damaged = tmp_path / f"out.tfrecord{ending}", tfrecord([*RECORDS, b"", b"cut"])[:-1]
    assert run_cli("convert", "-", output, "--skip-damaged", stdin=damaged).returncode == 0
    records = tf.data.TFRecordDataset(str(output), compression).as_numpy_iterator()
    assert list(records) == [*RECORDS, b""]


def test_hugging_face_datasets_opens_the_parquet(tmp_path):
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    # Not "datasets" alone, which the folder tests/datasets would answer to.
    load = pytest.importorskip("datasets.load", reason="see `make interop`")
    output = tmp_path / "out.parquet"
    assert run_cli("convert", "-", output, stdin=tfrecord(RECORDS)).returncode == 0
    rows = load.load_dataset("parquet", data_files=str(output), cache_dir=str(tmp_path))["train"]
    assert list(rows) == [{"n": n, "xy": [n + 0.5, 2.0], "tags": [b"t"] * n} for n in range(1, 4)]
