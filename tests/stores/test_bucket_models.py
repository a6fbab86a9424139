"""Models of several files, Keras files and dump folders in a bucket."""

import json

import numpy as np
import safetensors.numpy

from shapewire.cli import main
from testkit.dump_files import keras_archive, keras_weights
from testkit.support import MIB, SAMPLES


def test_shards_are_found_beside_their_index(s3, own):
    s3.put("sharded/part.safetensors", safetensors.numpy.save({"a": np.arange(3)}))
    index = json.dumps({"weight_map": {"a": "part.safetensors"}}).encode()
    url = s3.put("sharded/model.safetensors.index.json", index)
    for source in (url, url.rpartition("/")[0]):
        assert own.open(source)["a"].to_numpy().tolist() == [0, 1, 2]


def test_a_keras_archive_is_listed_in_part_and_checked_once(s3, gateway, own):
    layers = [("layers/dense", "head", [np.ones(MIB, "f4"), np.arange(3)])]
    tensors = own.open(s3.put("net.keras", keras_archive(keras_weights(layers))))
    assert gateway.bytes_asked < MIB
    for _ in range(2):
        assert tensors["head/1"].to_numpy().tolist() == [0, 1, 2]
    assert 4 * MIB < gateway.bytes_asked < 5 * MIB


def test_dump_folders_are_compared(s3, capsys, monkeypatch):
    monkeypatch.setattr("warnings.showwarning", None)  # `main` replaces it.
    snapshot = (SAMPLES / "named.snapshot.pb").read_bytes()
    url = s3.put("dump/module_0000.jit_step.snapshot.7.pb", snapshot).rpartition("/")[0]
    assert main(["diff", url, url]) == 0
    assert capsys.readouterr().out.endswith("0 of 1 runs differ\n")
