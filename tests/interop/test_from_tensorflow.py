"""The two sides of each row in docs/from-tensorflow.md give the same values."""

from collections.abc import Generator

import numpy as np
import pytest

import shapewire as sw
from testkit.doc_tables import names_of_the_page, rows_under

tf = pytest.importorskip("tensorflow", reason="see `make interop`")


@pytest.fixture(scope="module")
def names():
    with names_of_the_page() as names:
        yield names | {"tf": tf}


def plain(value):
    """As lists, with the element type of each array of numbers."""
    match value:
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case tf.data.Dataset() | Generator():
            return [plain(batch) for batch in value]
        case tf.SparseTensor():
            return tf.RaggedTensor.from_sparse(value).to_list()
        case tf.RaggedTensor():
            return value.to_list()
        case tf.Tensor():
            return plain(value.numpy())
        case sw.Literal():
            return plain(value.to_numpy())
        case np.ndarray() if value.dtype != object:
            return value.dtype, value.tolist()
        case bytes():
            return value
    return value.tolist()


@pytest.mark.parametrize(("theirs", "ours"), rows_under("Reading and parsing"))
def test_calls_agree(names, theirs, ours):
    assert plain(eval(ours, names)) == plain(eval(theirs, names))


@pytest.mark.parametrize(("key", "theirs", "ours"), rows_under("Features"))
def test_features_agree(names, key, theirs, ours):
    got = names["client"].parse_examples(names["records"], {key: eval(ours, names)})
    assert plain(got) == plain(tf.io.parse_example(names["records"], {key: eval(theirs, names)}))
