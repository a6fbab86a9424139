"""The constants in a graph's functions, and in a SavedModel."""

import shutil

import numpy as np
import pytest

import shapewire as sw
from testkit.dump_files import values
from testkit.support import SAMPLES, field

KERNEL = "constants/__inference_<lambda>/kernel"
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def constant(name, value):
    attribute = field(1, b"value") + field(2, field(8, sw.to_tensor_proto(value)))
    return field(1, name) + field(2, b"Const") + field(5, attribute)


def function(name, *nodes):
    return field(1, field(1, field(1, name)) + b"".join(field(3, node) for node in nodes))


def graph(*functions):
    return field(1, constant(b"bias", np.float32([5, 6]))) + field(2, b"".join(functions))


@pytest.fixture
def model(folder):
    return shutil.copytree(SAMPLES / "weights/constant_kernel", folder / "model")


def test_names_in_functions_do_not_depend_on_how_they_were_numbered_or_ordered(client):
    first, second = constant(b"k", np.int32(1)), constant(b"k", np.int32(2))
    wanted = {"bias": [5, 6], "body/k": 1, "body/k@1": 2}
    assert values(client, graph(function(b"body_9", first), function(b"body_10", second))) == wanted
    assert values(client, graph(function(b"body_7", second), function(b"body_3", first))) == wanted


def test_a_saved_model_gives_its_variables_and_its_constant_weights(client, named, model):
    loaded = values(client, named(model))
    _, bias, kernel = loaded
    assert (kernel, loaded[kernel], loaded[bias]) == (KERNEL, [[1, 2], [3, 4], [5, 6]], [0.5, -0.5])
    with client.open(named(model)) as tensors:
        assert list(tensors) == list(loaded)
        order = [bias, kernel, bias]
        assert [np.asarray(t).tolist() for _, t in tensors.read(order)] == [*map(loaded.get, order)]
    assert list(client.load(named(model / "variables"))) == [OBJECT_GRAPH, bias]


def test_a_saved_model_needs_no_variables(client, named, folder):
    model = shutil.copytree(SAMPLES / "weights/only_constants", folder / "model")
    assert list(client.open(named(model))) == [OBJECT_GRAPH, KERNEL]
    shutil.rmtree(model / "variables")
    assert values(client, named(model)) == {KERNEL: [[1, 2], [3, 4]]}
    assert client.open(named(model))[KERNEL].to_numpy().tolist() == [[1, 2], [3, 4]]


def test_only_floats_of_several_elements_are_weights(client, named, folder):
    arrays = {b"one": np.ones((1, 1)), b"sizes": np.int32([2, 3]), b"half": np.float16([1, 2])}
    saved = field(2, field(2, graph(function(b"f", *map(constant, arrays, arrays.values())))))
    (folder / "saved_model.pb").write_bytes(saved)
    assert values(client, named(folder)) == {"constants/bias": [5, 6], "constants/f/half": [1, 2]}


def test_a_saved_model_may_be_text(client, named, folder):
    tensor = "dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: [1, 2]"
    node = f'name: "w" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }}'
    text = f"saved_model_schema_version: 1 meta_graphs {{ graph_def {{ node {{ {node} }} }} }}"
    (folder / "saved_model.pbtxt").write_text(text)
    assert values(client, named(folder)) == {"constants/w": [1, 2]}


def test_a_saved_model_that_has_lost_its_variables_says_so(client, named, model):
    shutil.rmtree(model / "variables")
    with pytest.raises(sw.InvalidArgumentError, match=r"lacks variables/variables\.index"):
        client.load(named(model))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:5000], "only 4995 remain"),
        (lambda data: b"", "holds no graph"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["cut", "empty", "pointer"],
)
def test_a_broken_graph_is_named_with_the_way_on(client, named, model, damage, message):
    path = model / "saved_model.pb"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(
        sw.InvalidArgumentError, match=f"'saved_model.pb': .*{message}.*'variables'"
    ):
        client.load(named(model))
