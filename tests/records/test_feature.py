"""A Feature is a value."""

import pickle

import numpy as np
import pytest

import shapewire as sw
from testkit.tfrecords import example


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (sw.Feature("float32[2]"), sw.Feature("f32[2]")),
        (sw.Feature(sw.Shape.parse("s8[2]")), sw.Feature(" S8[2]")),
        (sw.Feature("u8[?]", "RAW", "zlib"), sw.Feature("u8[?]", "raw", "ZLIB")),
        (sw.Feature("s64[?]", default=[]), sw.Feature("s64[?]", default=np.int64([]))),
        (
            sw.Feature("f32[2]", default=np.float32([1, np.nan])),
            sw.Feature("f32[2]", default=[1, np.nan]),
        ),
    ],
)
def test_two_that_read_alike_are_equal(one, other):
    assert one == other == pickle.loads(pickle.dumps(one))
    assert len({one, other}) == 1


def test_two_that_read_differently_are_not():
    features = [
        sw.Feature("f32[2]"),
        sw.Feature("f32[?]"),
        sw.Feature("f32[2]", "raw"),
        sw.Feature("f32[2]", sequence=True),
        sw.Feature("f32[2]", default=np.float32([1, 2])),
        sw.Feature("f32[2]", default=np.float32([1, 3])),
    ]
    assert [features.index(feature) for feature in features] == list(range(6))
    assert "f32[2]" not in features


def test_the_default_is_copied(client):
    feature = sw.Feature("s64[2]", default=(default := [1, 2]))
    default[0] = 9
    assert feature.default == [1, 2]
    assert client.parse_examples([example()], {"x": feature})["x"].tolist() == [[1, 2]]
