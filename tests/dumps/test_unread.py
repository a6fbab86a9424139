import bz2
import io
import lzma
import pickle
import tarfile

import pytest

import shapewire as sw
from shapewire_server.formats.unsupported import describe_unsupported
from testkit.support import SAMPLES

SNAPPY = (SAMPLES / "snappy.tfrecord").read_bytes()
STABLEHLO = b"module @jit_f attributes {mhlo.num_partitions = 1 : i32} {\n  func.func @main() {"


def tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("weights.npy"))
    return file.getvalue()


FILES = {
    "TensorFlow's Snappy.*GZIP": SNAPPY,
    "Hadoop's Snappy": SNAPPY[4:5].rjust(4, b"\0") + SNAPPY,
    "bzip2 data; decompress": bz2.compress(b"abc"),
    "xz data; decompress": lzma.compress(b"abc"),
    "ArrayRecord": bytes.fromhex("83af70d10d884a3f") + bytes(56),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "web page": b"\n<!DOCTYPE html>\n<html><title>Sign in</title></html>",
    "error reply": b"<?xml version='1.0'?><Error><Code>AccessDenied</Code></Error>",
    r'StableHLO.*as_text\("hlo"\)': STABLEHLO,
    "MLIR text": b'// RUN: opt %s\r\n\r\n#loc1 = loc("x")\r\n' + STABLEHLO,
    "tar archive": tar(),
    "pickle": pickle.dumps({"weights": [1.0]}),
    "jax.export serialized.*deserialize": (SAMPLES / "doubling.jax_export").read_bytes(),
    ".meta file.*prefix": (SAMPLES / "weights/tf1_meta/model.ckpt.meta").read_bytes(),
    "UTF-16": "f32[] 1".encode("utf-16"),
}


@pytest.mark.parametrize("message", FILES)
def test_a_file_that_is_not_read_is_named_with_its_way_on(client, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.load(FILES[message])


@pytest.mark.parametrize("message", ["xz data; decompress", "git lfs pull"])
def test_it_is_named_where_compressed_data_was_wanted(client, message):
    with pytest.raises(sw.DataLossError, match=f"wanted GZIP.*{message}"):
        client.load(FILES[message], compression="GZIP")


def test_a_tfrecord_header_with_a_wrong_checksum_passes_for_nothing():
    headers = (length.to_bytes(8, "little") + b"abcd" + bytes(8) for length in range(1 << 16))
    assert not any(map(describe_unsupported, headers))


@pytest.mark.parametrize("message", list(FILES)[:8])
def test_it_is_named_where_records_were_wanted(client, message):
    with pytest.raises(sw.DataLossError, match=message):
        list(client.read_records(FILES[message]))


def test_a_large_file_is_named_without_being_read(client_with, tmp_path):
    with open(tmp_path / "model.gguf", "wb") as file:
        file.write(b"GGUF\3\0\0\0")
        file.truncate(5 << 30)
    with (
        client_with("--memory-bytes", "64MiB", "--data-root", tmp_path) as client,
        pytest.raises(sw.InvalidArgumentError, match="a GGUF model"),
    ):
        client.load(sw.ServerFile("model.gguf"))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["_CHECKPOINT_METADATA", "state/manifest.ocdbt"], "Orbax.*restore it"),
        (["100/_CHECKPOINT_METADATA", "200/_CHECKPOINT_METADATA"], "Orbax"),
        (["checkpoint", "_METADATA"], "Orbax"),
        (["module_0000.jit_f.snapshot.5.pb"], "XLA dump folder.*shapewire diff"),
    ],
)
def test_a_folder_that_is_not_read_is_named_with_its_way_on(client, named, folder, paths, message):
    for path in paths:
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(b"\x81\xa1w\x01")
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.load(named(folder))
