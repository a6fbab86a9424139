"""Weights that real TensorFlow saves. Optional: `make interop` installs it."""

import numpy as np
import pyarrow
import pytest
import safetensors.numpy

import shapewire as sw
from testkit.checkpoints import write_checkpoint
from testkit.support import run_cli

tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed; see `make interop`")

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
TYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (4, 8, 16, 32, 64)]
TYPES += ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16", "float32", "float64"]
TYPES += ["bool", "complex64", "complex128"]


def described(array):
    array = np.asarray(array)
    if array.dtype.kind in "OS":
        return array.shape, array.tolist()
    return array.shape, array.dtype, array.tobytes()


def assert_as_tensorflow_reads(tensors, prefix, but=()):
    reader = tf.train.load_checkpoint(str(prefix))
    assert tensors.keys() == reader.get_variable_to_shape_map().keys() - set(but)
    for name, tensor in tensors.items():
        assert described(tensor) == described(reader.get_tensor(name)), name


@pytest.fixture(scope="module")
def model():
    layers = tf.keras.layers
    return tf.keras.Sequential(
        [
            layers.Input((8, 8, 3)),
            layers.Conv2D(4, 3),
            layers.BatchNormalization(),
            layers.Flatten(),
            layers.Dense(10_000),
        ]
    )


def test_a_keras_model_converts_to_safetensors_that_the_library_reads(model, tmp_path):
    model.export(tmp_path / "saved", verbose=False)
    done = run_cli("convert", tmp_path / "saved", tmp_path / "weights.safetensors")
    assert (done.returncode, done.stderr) == (0, b"")
    converted = safetensors.numpy.load_file(tmp_path / "weights.safetensors")
    assert_as_tensorflow_reads(converted, tmp_path / "saved/variables/variables", [OBJECT_GRAPH])
    assert set(map(described, model.get_weights())) <= set(map(described, converted.values()))
    assert run_cli("diff", tmp_path / "saved", tmp_path / "weights.safetensors").returncode == 0


@pytest.mark.parametrize("as_text", [False, True])
def test_a_frozen_keras_model_gives_its_constants(local, model, tmp_path, as_text):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    traced = tf.function(model).get_concrete_function(tf.TensorSpec((1, 8, 8, 3)))
    graph = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    loaded = local.load(tf.io.write_graph(graph, str(tmp_path), "frozen", as_text))
    constants = {node.name: node.attr["value"].tensor for node in graph.node if node.op == "Const"}
    assert list(loaded) == list(constants)
    for name, tensor in constants.items():
        assert described(loaded[name]) == described(tf.make_ndarray(tensor))


def test_a_normalization_layers_mean_and_variance_are_read(local, tmp_path):
    layer = tf.keras.layers.Normalization(mean=[1.0, 2.0, 3.0], variance=[4.0, 5.0, 6.0])
    model = tf.keras.Sequential([tf.keras.layers.Input((3,)), layer])
    model(np.ones((1, 3)))
    model.export(tmp_path / "saved", verbose=False)
    loaded = local.load(tmp_path / "saved")
    constants = [loaded[name].to_numpy() for name in loaded if name.startswith("constants/")]
    assert sorted(array.tolist() for array in constants) == [[[1, 2, 3]], [[4, 5, 6]]]


def save(prefix, names, arrays, slices=None):
    tensors = [tf.constant(array) for array in arrays]
    slices = slices or [""] * len(names)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=slices, tensors=tensors
    )


def test_every_plain_type(local, tmp_path):
    arrays = [np.arange(6).reshape(2, 3).astype(tf.as_dtype(name).as_numpy_dtype) for name in TYPES]
    save(tmp_path / "c", TYPES, arrays)
    loaded = local.load(tmp_path / "c")
    assert [described(loaded[name]) for name in TYPES] == list(map(described, arrays))


def test_six_thousand_tensors(remote, data_root):
    names = [f"model/encoder/block_{n}/attention/output/kernel" for n in range(6000)]
    save(data_root / "many", names, [np.full(n % 5, n, "f4") for n in range(6000)])
    with remote.open(sw.ServerFile("many")) as tensors:
        assert_as_tensorflow_reads(tensors, data_root / "many")


def test_slices_with_large_extents_and_strings(local, tmp_path):
    numbers = np.arange(20_000 * 70, dtype="f4").reshape(20_000, 70)
    words = np.array([[b"a", b"bc", b""], [b"d" * 200, b"e", b"f"]], object)
    save(
        tmp_path / "c",
        ["né", "né", "né", "s", "s"],
        [numbers[9000:], numbers[:9000, :64], numbers[:9000, 64:], words[:, :1], words[:, 1:]],
        [
            "20000 70 9000,11000:-",
            "20000 70 0,9000:0,64",
            "20000 70 0,9000:64,6",
            "2 3 -:0,1",
            "2 3 -:1,2",
        ],
    )
    assert list(map(described, local.load(tmp_path / "c").values())) == [
        described(numbers),
        described(words),
    ]


def test_a_checkpoint_cut_into_shards_by_size(local, tmp_path):
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=3000)
    variables = [tf.Variable(tf.random.normal(shape)) for shape in [(7, 33, 21), (5000,), ()]]
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    prefix = tf.train.Checkpoint(v=variables).save(tmp_path / "c", options)
    assert len(list(tmp_path.glob("*.data-*"))) > 10
    assert_as_tensorflow_reads(local.load(tmp_path), prefix)


def test_tensorflow_reads_what_the_other_tests_write(tmp_path):
    arrays = {"words": np.array([b"a", b"bc"], object), "w": np.arange(6.0).reshape(2, 3)}
    slices = {"w": [[(0, 2), (0, 1)], [(0, 2), (1, 2)]]}
    for compress in (None, lambda data: pyarrow.compress(data, "snappy", asbytes=True)):
        prefix = write_checkpoint(tmp_path / "c", arrays, 2, slices, compress)
        assert_as_tensorflow_reads(arrays, prefix)


def test_a_v1_checkpoint_of_many_blocks(local, tmp_path):
    types = ["float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64"]
    arrays = {name: np.arange(-3, 3).astype(name) for name in [*types, "bool", "complex64"]}
    arrays |= {f"small/{n}": np.full((n % 5, 40), n, "f4") for n in range(2000)}
    arrays |= {"a/large": np.arange(500_000, dtype="f4"), "scalar": np.float32(7)}
    tf.raw_ops.SaveSlices(
        filename=str(tmp_path / "c"),
        tensor_names=list(arrays),
        shapes_and_slices=[""] * len(arrays),
        data=list(map(tf.constant, arrays.values())),
    )
    loaded = local.load(tmp_path / "c")
    assert {n: described(t) for n, t in loaded.items()} == {
        n: described(array) for n, array in arrays.items()
    }


def test_each_keras_format_has_the_models_weights_under_their_layers_names(local, model, tmp_path):
    model.save(tmp_path / "m.keras")
    model.save(tmp_path / "unzipped", zipped=False)
    model.save_weights(tmp_path / "m.weights.h5")
    model.save(tmp_path / "m.h5")
    weights = [(layer.name, *w) for layer in model.layers for w in enumerate(layer.weights)]
    by_position = {f"{layer}/{at}": described(w) for layer, at, w in weights}
    by_name = {f"{layer}/{w.name}": described(w) for layer, _, w in weights}
    for name in ("m.keras", "unzipped", "m.weights.h5", "m.h5"):
        loaded = {n: described(t) for n, t in local.load(tmp_path / name).items()}
        assert loaded == (by_name if name == "m.h5" else by_position)
