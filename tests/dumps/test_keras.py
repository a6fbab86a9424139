"""Keras's weights. Each file that is opened starts a process, so each test covers several cases."""

import io
import zipfile

import h5py
import numpy as np
import psutil
import pytest

import shapewire as sw
from shapewire_server.formats.dumps import hdf5
from shapewire_server.formats.dumps.keras_config import layer_names
from testkit.dump_files import keras_archive, keras_weights, values
from testkit.support import SAMPLES, expected, wait_until

KERAS = SAMPLES / "weights/keras"
RECORDED = expected("weights/keras")
POSITIONS = ["norm/0", "norm/1", "norm/2", "norm/3", "block/inner/0", "block/inner/1"]
POSITIONS += ["head/0", "head/1"]
KERNEL = np.arange(6, dtype="f4").reshape(2, 3)
DENSE = [("layers/dense", "head", [KERNEL])]


def as_recorded(tensors):
    return {n: {"dtype": t.dtype.name, "values": t.to_numpy().tolist()} for n, t in tensors.items()}


def listers():
    return [p for p in psutil.Process().children() if "hdf5_lister" in " ".join(p.cmdline())]


def test_an_archive_has_each_layers_weights_by_position(client, named, folder):
    (folder / "net.keras").write_bytes((KERAS / "net.keras").read_bytes())
    with client.open(named(folder / "net.keras")) as tensors:
        assert as_recorded(tensors) == dict(zip(POSITIONS, RECORDED.values(), strict=True))


def test_the_older_format_has_the_variables_names(remote):
    assert list(as_recorded(remote.load(KERAS / "net.h5")).items()) == list(RECORDED.items())


def test_before_keras_3_6_the_names_are_in_the_configuration(local):
    assert values(local, KERAS / "keras_3_5.keras") == {
        "dense_1/0": [[1]],
        "dense/0": [[2]],
        "block/inner/0": [[3]],
        "wrapper/layer/0": [[4]],
    }


def test_a_configuration_that_does_not_fit_the_file_gives_no_name():
    layers = [{"class_name": "Dense", "config": {"name": name}} for name in "ab"]
    model = {"class_name": "Sequential", "config": {"layers": layers}}
    paths = ["layers/dense", "layers/dense_1"]
    assert layer_names(model, paths) == dict(zip(paths, "ab", strict=True))
    assert layer_names(model, ["layers/dense", "layers/dense_2"]) == {}
    assert layer_names(model | {"class_name": "Custom"}, paths) == {}


def test_keras_2_names_start_at_their_layer(local):
    data = io.BytesIO()
    with h5py.File(data, "w") as file:
        file.attrs["layer_names0"] = np.array([b"conv1/conv", b"inner"])
        file.attrs["layer_names1"] = np.array([b"dense"])
        weights = {"conv1/conv": "conv1/conv/kernel:0", "inner": "dense/bias:0"}
        for at, (layer, weight) in enumerate((weights | {"dense": "net/dense/bias:0"}).items()):
            file[f"{layer}/{weight}"] = at
            file[layer].attrs["weight_names"] = np.array([weight.encode()])
    wanted = {"conv1/conv/kernel": 0, "inner/dense/bias": 1, "dense/bias": 2}
    assert values(local, data.getvalue()) == wanted
    with h5py.File(data, "a") as file:
        del file["inner/dense/bias:0"]
    with pytest.raises(sw.DataLossError, match=r"'/inner/dense/bias:0': it is listed, but missing"):
        local.load(data.getvalue())


def test_no_name_is_guessed_and_no_weight_is_lost(local, folder):
    layers = [
        ("", "net", [True]),
        ("a", "twin", list(range(11))),
        ("b", "twin", [1 + 2j]),
        ("layers/dense_1", None, [np.zeros((0, 2), "f2")]),
    ]
    (folder / "model.weights.h5").write_bytes(keras_weights(layers))
    with local.open(folder) as tensors:
        assert [(name, tensor.to_numpy().tolist()) for name, tensor in tensors.items()] == [
            *((f"twin/{at}", at) for at in range(11)),
            ("twin/0@1", 1 + 2j),
            ("layers/dense_1/0", []),
            ("net/0", True),
        ]
        assert "does not state every layer's name" in tensors.notes[0]


def test_only_plain_bytes_of_the_file_itself_are_read(local, folder):
    other, raw = str(folder / "other.h5"), folder / "raw"
    with h5py.File(other, "w") as file:
        file["x"] = KERNEL
    raw.write_bytes(KERNEL.tobytes())

    def add_others(file):
        group = file["layers/dense/vars"]
        group["link"] = h5py.ExternalLink(other, "x")
        group["soft"] = h5py.SoftLink("/layers/dense/vars/link")
        group["loop"] = file["layers"]
        group.create_dataset("external", (2, 3), "f4", external=[(str(raw), 0, 24)])
        layout = h5py.VirtualLayout((2, 3), "f4")
        layout[:] = h5py.VirtualSource(other, "x", (2, 3))
        group.create_virtual_dataset("virtual", layout)
        group.create_dataset("plugin", (2,), "f4", compression=32001, allow_unknown_filter=True)
        group.create_dataset("unwritten", (2,), "f4")
        group["swapped"], group["text"] = KERNEL.astype(">f4"), "words"
        group["opaque"] = np.zeros(2, "V2")

    with local.open(keras_weights(DENSE, add_others)) as tensors:
        assert list(tensors) == ["head/0"]
        reasons = {"link": "another file", "soft": "soft link", "loop": "second link"}
        reasons |= {"external": "other files", "virtual": "other files", "plugin": "h5repack"}
        reasons |= {"unwritten": "never written", "swapped": ">f4", "text": "plain"}
        for name, reason in (reasons | {"opaque": "not known"}).items():
            assert reason in tensors.left_out[f"head/{name}"]


def test_a_flipped_bit_in_an_archive_shows_at_every_read(remote, folder):
    data = bytearray(keras_archive(keras_weights(DENSE)))
    data[data.index(KERNEL.tobytes())] ^= 1
    (folder / "m.keras").write_bytes(data)
    with remote.open(sw.ServerFile(f"{folder.name}/m.keras")) as tensors:
        for _ in range(2):
            with pytest.raises(sw.DataLossError, match="CRC-32"):
                tensors["head/0"]
    with pytest.raises(sw.DataLossError, match="CRC-32"):
        remote.load(data)


def test_an_archive_that_was_zipped_again_is_read(local):
    data = keras_archive(keras_weights(DENSE), zipfile.ZIP_DEFLATED)
    assert values(local, data) == {"head/0": KERNEL.tolist()}


def test_cut_files_and_other_hdf5_files_are_named(local):
    with pytest.raises(sw.DataLossError, match=r"damaged at '/'.*truncated"):
        local.load(keras_weights(DENSE)[:-100])
    with pytest.raises(sw.InvalidArgumentError, match="the archive is broken"):
        local.load(keras_archive(keras_weights(DENSE))[:-100])
    with pytest.raises(sw.InvalidArgumentError, match="not Keras's; read it with h5py"):
        local.load(keras_weights([], lambda file: file.create_dataset("x", data=1)))


def test_deep_nesting_is_refused(local):
    with pytest.raises(sw.ResourceExhaustedError, match="nested more than 64 deep"):
        local.load(keras_weights([("/".join("a" * 70), "deep", [1])]))


@pytest.mark.parametrize(
    ("h5py_source", "error", "message"),
    [
        ("raise ModuleNotFoundError('no h5py')", sw.FailedPreconditionError, "keras extra"),
        ("import os; os.kill(os.getpid(), 9)", sw.DataLossError, "h5py crashed"),
        ("import time; time.sleep(60)", sw.DeadlineExceededError, ""),
    ],
    ids=["missing", "crashing", "stuck"],
)
def test_trouble_in_h5py_is_an_error_that_leaves_no_process(
    local, tmp_path, monkeypatch, h5py_source, error, message
):
    (tmp_path / "h5py.py").write_text(h5py_source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(error, match=message or None):
        local.load(hdf5.MAGIC, timeout=20 if message else 0.2)
    wait_until(lambda: not listers())
