"""Against real TensorFlow. Optional: `make interop` installs it."""

import subprocess
import sys

import numpy as np
import pytest

import shapewire as sw

tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed; see `make interop`")

TYPES = {"s64": tf.int64, "f32": tf.float32, "string": tf.string}


def random_values(random, name, count):
    if name == "string":
        return [random.bytes(random.integers(5)) for _ in range(count)]
    if name == "f32":
        return random.standard_normal(count, np.float32).tolist()
    return (random.integers(-(2**63), 2**63, count) >> random.integers(0, 64, count)).tolist()


@pytest.mark.parametrize("seed", range(40))
def test_random_specs_match_parse_example(client, tmp_path, seed):
    random, ours, theirs = np.random.default_rng(seed), {}, {}
    examples = [tf.train.Example() for _ in range(random.integers(1, 300))]
    for key in map(str, range(random.integers(1, 7))):
        name, sizes = (
            str(random.choice(list(TYPES))),
            random.integers(1, 4, random.integers(3)).tolist(),
        )
        is_ragged, is_optional, count = (
            random.random() < 0.4,
            random.random() < 0.5,
            int(np.prod(sizes)),
        )
        if is_ragged:
            ours[key] = sw.Feature(f"{name}[?]", default=[] if is_optional else None)
            theirs[key] = tf.io.RaggedFeature(TYPES[name], row_splits_dtype=tf.int64)
        else:
            default = np.array(random_values(random, name, count), object).reshape(sizes).tolist()
            default = default if is_optional else None
            ours[key] = sw.Feature(f"{name}{sizes}", default=default)
            theirs[key] = tf.io.FixedLenFeature(sizes, TYPES[name], default)
        for example in examples:
            if not is_optional or random.random() < 0.7:
                kind = {"s64": "int64_list", "f32": "float_list", "string": "bytes_list"}[name]
                values = getattr(example.features.feature[key], kind)
                values.SetInParent()
                values.value.extend(
                    random_values(random, name, random.integers(5) if is_ragged else count)
                )
    path, compression = str(tmp_path / "file"), ["", "GZIP", "ZLIB"][seed % 3]
    with tf.io.TFRecordWriter(path, compression) as writer:
        for example in examples:
            writer.write(example.SerializeToString())

    wanted = tf.data.TFRecordDataset(path, compression).batch(32)
    for batch, serialized in zip(client.read_examples(path, ours, 32), wanted, strict=True):
        for key, tensor in tf.io.parse_example(serialized, theirs).items():
            if isinstance(tensor, tf.RaggedTensor):
                assert [row.tolist() for row in batch[key].rows()] == tensor.to_list()
            else:
                assert batch[key].tolist() == tensor.numpy().tolist()


@pytest.mark.parametrize(
    "dtype", ["bool", "bfloat16", "complex128", "uint64", "int4", "float8_e4m3fn"]
)
def test_tensorflow_reads_our_tensor_protos(dtype):
    array = np.arange(6).reshape(2, 3).astype(tf.as_dtype(dtype).as_numpy_dtype)
    parsed = tf.io.parse_tensor(sw.to_tensor_proto(array.T), tf.as_dtype(dtype)).numpy()
    assert (parsed.shape, parsed.tobytes()) == ((3, 2), array.T.tobytes())


@pytest.mark.parametrize("order", ["tensorflow, shapewire", "shapewire, tensorflow"])
def test_the_two_import_in_either_order(order):
    program = f"import {order}; print(shapewire.connect().read_literal(b'a', 'u8[]').to_numpy())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "97\n"
