"""No call reads the values under a mask. `test_literal.py` has the calls that make tensors."""

import numpy as np
import pytest

import shapewire as sw
from testkit.support import SAMPLES

MASKED = np.ma.array([0, 1], mask=[False, True])


@pytest.mark.parametrize(
    "take",
    [
        pytest.param(lambda client: client.read_literal(MASKED, "s64[2]"), id="a source"),
        pytest.param(lambda client: sw.to_arrow({"a": MASKED}), id="a column"),
        pytest.param(lambda client: sw.Ragged(MASKED, np.array([0, 2])).to_padded(), id="rows"),
        pytest.param(
            lambda client: client.dataset(SAMPLES / "examples.tfrecord").take(MASKED), id="indices"
        ),
    ],
)
def test_masked_elements_are_refused(local, take):
    with pytest.raises(sw.InvalidArgumentError, match="masked elements"):
        take(local)
