"""One rule for `inspect_records`, `convert` and Ray: nothing is made up, and nothing is dropped."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import shapewire as sw
from testkit.datasets_on_disk import Folder
from testkit.support import SAMPLES, field, run_cli
from testkit.tfds_folders import WITH_NONES, write_with_nones
from testkit.tfrecords import example, sequence_example, tfrecord


def read_as_inferred(client, records):
    features = client.inspect_records(tfrecord(records)).features
    return {
        name: column.tolist() for name, column in client.parse_examples(records, features).items()
    }


@pytest.mark.parametrize("value", [np.float32([3, 4]), np.int32(7), np.array([b"a"], object)])
def test_a_tensor_that_a_record_lacks_is_an_empty_list(client, value):
    records = [example(n=[0], x=[sw.to_tensor_proto(value)]), example(n=[1])]
    assert read_as_inferred(client, records) == {"n": [0, 1], "x": [[value.tolist()], []]}


@pytest.mark.parametrize(
    "records",
    [
        pytest.param([example(n=[0], x=[1]), example(n=[1], x=[b"one"])], id="two kinds"),
        pytest.param([sequence_example({"n": [0], "x": [1]}, x=[[2], [3]])], id="in both maps"),
    ],
)
def test_a_key_that_no_feature_reads_is_an_error_unless_it_is_not_picked(client, records):
    info = client.inspect_records(tfrecord(records))
    assert "x" in [key.name for key in info.keys]
    with pytest.raises(sw.InvalidArgumentError, match="no feature can be inferred for 'x'"):
        info.features  # noqa: B018
    assert info.pick(["n"]) == {"n": sw.Feature("s64[]")}
    with pytest.raises(sw.NotFoundError, match="no record has a feature 'N'; they have 'n', 'x'"):
        info.pick(["N"])


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(field(1, 1) + field(3, 4) + field(20, b"http"), id="version, user and URL"),
        pytest.param(field(1, 3), id="one small number"),
        pytest.param(field(1, 3) + field(2, b""), id="a number and an empty string"),
        pytest.param(field(1, 3) + field(7, 5), id="no shape"),
        pytest.param(
            field(1, 3) + field(2, b"") + field(7, 5) + field(20, b"a"), id="one more field"
        ),
        pytest.param(field(1, 1) + field(2, b"") + field(4, b"abc"), id="content of another size"),
    ],
)
def test_some_other_protobuf_stays_bytes(client, value):
    assert read_as_inferred(client, [example(meta=[value])] * 2) == {"meta": [value] * 2}


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_optional_value_of_none_is_a_null_in_parquet(server, data_root, tmp_path, is_remote):
    folder = Folder(data_root, tmp_path.name)
    write_with_nones(folder)
    source = (
        [tmp_path.name, "--server", server.address, "--server-file"] if is_remote else [folder.path]
    )
    done = run_cli("convert", source[0], tmp_path / "out.parquet", *source[1:])
    assert (done.returncode, done.stderr) == (0, b"")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == WITH_NONES


def test_convert_checks_the_lengths_of_steps_and_writes_only_what_was_chosen(tmp_path):
    def convert(name, *flags):
        arguments = SAMPLES / "tfds" / name, tmp_path / "out.parquet", "--feature", "steps/action"
        return run_cli("convert", *arguments, *flags)

    assert b"must agree in length" in convert("stale_features").stderr
    assert convert("rlds_robot", "--split", "val").returncode == 0
    assert pq.read_table(tmp_path / "out.parquet").column_names == ["steps/action"]
