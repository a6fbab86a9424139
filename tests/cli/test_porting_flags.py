"""--names and --transpose, and the inputs that an output may not replace."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
from testkit.support import SAMPLES

SOURCE = {
    "conv/kernel": np.arange(24.0).reshape(1, 2, 3, 4),
    "depthwise/kernel": np.arange(6.0).reshape(1, 2, 3, 1),
    "dense/kernel": np.arange(4.0).reshape(2, 2),
    "dense/bias": np.arange(2.0),
}
RULES = "--transpose depth* 2,3,0,1 --transpose */kernel 3,2,0,1 --transpose */kernel 1,0"
RULES = [*RULES.split(), "--rename", "/kernel", ".weight"]
local_only = pytest.mark.parametrize("cli", ["local"], indirect=True)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("source.npz", **SOURCE)


def test_each_tensor_takes_the_first_rule_of_its_rank(cli):
    assert cli("convert", "source.npz", "port.safetensors", *RULES) == (0, "")
    port = safetensors.numpy.load_file("port.safetensors")
    assert {name: array.tolist() for name, array in port.items()} == {
        "conv.weight": np.einsum("hwio->oihw", SOURCE["conv/kernel"]).tolist(),
        "depthwise.weight": np.einsum("hwim->imhw", SOURCE["depthwise/kernel"]).tolist(),
        "dense.weight": [[0, 2], [1, 3]],
        "dense/bias": [0, 1],
    }
    assert cli("diff", "source.npz", "port.safetensors", *RULES)[0] == 0
    np.savez("wrong.npz", **port | {"dense.weight": SOURCE["dense/kernel"]})
    status, shown = cli("diff", "source.npz", "wrong.npz", *RULES)
    assert (status, shown.splitlines()[-1]) == (1, "1 of 4 tensors differ")


@local_only
def test_a_transpose_keeps_the_type_and_heeds_the_layout(cli, local):
    array = np.array([[1, 2, 3], [4, 5, 6]], ml_dtypes.bfloat16)
    sw.save("in.pb", {"x": sw.Literal.from_numpy(array, "bf16[<=4,3]{0,1}")})
    assert cli("convert", "in.pb", "out.safetensors", "--transpose", "*", "1, 0") == (0, "")
    assert local.load("out.safetensors")["literal"] == sw.Literal.from_numpy(array.T)


@local_only
@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("*.weight 1,0", "matches none"),
        ("*/bias 1,0", "'dense/bias' has 1"),
        ("*/kernel 0,1", "changes nothing"),
        ("*/kernel 1,1", "each axis from 0 to 1 once"),
        ("*/kernel T", "axes such as 1,0"),
        ("*/kernel 1,0 --exclude dense/*", "for rank 2"),
        ("* 3,2,0,1 --transpose depth* 2,3,0,1", "put it before them"),
    ],
)
def test_a_rule_that_changes_nothing_is_an_error(cli, tmp_path, rules, message):
    for command, other in [("convert", "out.npz"), ("diff", "source.npz")]:
        status, shown = cli(command, "source.npz", other, "--transpose", *rules.split())
        assert (status == 2 or (status, command) == (1, "convert"), message in shown) == (
            True,
            True,
        )
    assert not (tmp_path / "out.npz").exists()


@local_only
def test_inspect_shows_names_beside_keys(cli):
    model, key = SAMPLES / "weights/keras_export", "variables/2/.ATTRIBUTES/VARIABLE_VALUE"
    rows = [line.split()[:2] for line in cli("inspect", model)[1].splitlines()]
    assert (rows[1], rows[4]) == (["name", "variable"], [key, "net/norm/gamma"])
    shown = cli("inspect", model, "--names", "variables", "--tensor", "*/gamma", "--list", "--json")
    assert json.loads(shown[1])["tensors"] == [
        {"name": "net/norm/gamma", "alias": key, "shape": "f32[2]{0}"}
    ]


@local_only
@pytest.mark.parametrize("source", ["model", "model/model.safetensors.index.json"])
def test_a_shard_that_an_index_names_is_never_replaced(cli, tmp_path, source):
    (tmp_path / "model").mkdir()
    safetensors.numpy.save_file({"a": np.ones(1)}, "model/part.safetensors")
    index = {"weight_map": {"a": "part.safetensors"}}
    (tmp_path / "model/model.safetensors.index.json").write_text(json.dumps(index))
    status, shown = cli("convert", source, "model/part.safetensors", "--overwrite")
    assert (status, "belongs to the input" in shown) == (1, True)
    shutil.copy("model/part.safetensors", "model/earlier.safetensors")
    assert cli("convert", source, "model/earlier.safetensors", "--overwrite") == (0, "")
