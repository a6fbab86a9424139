"""The numbers of a list as another type. NumPy and ml_dtypes give the expected values."""

import ml_dtypes
import numpy as np
import pytest

import shapewire as sw
from shapewire._shape.element_types import element_type_of
from testkit.tfrecords import example, tfrecord

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32)]
FLOATS = ["float64", "float16", "bfloat16", "float4_e2m1fn", "float6_e2m3fn", "float8_e3m4"]
FLOATS += [
    f"float8_e{kind}" for kind in ("4m3", "4m3fn", "4m3fnuz", "4m3b11fnuz", "5m2", "5m2fnuz")
]


def cast(client, values, name):
    features = {"x": sw.Feature(f"{name}[{len(values)}]")}
    return client.parse_examples([example(x=values)], features)["x"][0]


@pytest.mark.parametrize("name", INTEGERS)
def test_an_integer_must_fit(client, name):
    limits = ml_dtypes.iinfo(element_type_of(name).dtype)
    values = [limits.min, limits.max, 0, 1] * 400
    result = cast(client, values, name)
    assert (result.dtype.name, result.tobytes()) == (name, np.array(values, name).tobytes())
    for beyond in (limits.min - 1, limits.max + 1, -(2**63)):
        with pytest.raises(
            sw.InvalidArgumentError, match=f"item 0: feature 'x': {beyond} does not"
        ):
            cast(client, [*values, beyond], name)


def test_bools_are_0_or_1_and_u64_takes_the_bits(client):
    assert cast(client, [0, 1], "bool").tolist() == [False, True]
    assert cast(client, [-1, 5], "u64").tolist() == [2**64 - 1, 5]
    with pytest.raises(sw.InvalidArgumentError, match="2 does not fit pred"):
        cast(client, [2], "pred")


@pytest.mark.parametrize("name", FLOATS)
def test_a_float_is_rounded_once(client, name):
    # Every bf16 is among these, and so is every midpoint of the narrower types.
    patterns = np.arange(1 << 16, dtype="u4")[:, None] << 16 | np.uint32([0, 1, 0x1000, 0x8000])
    values = patterns.ravel().view("f4")
    largest = float(ml_dtypes.finfo(element_type_of(name).dtype).max)
    values = values[np.abs(values) <= min(largest, 3e38)]
    assert cast(client, values.tolist(), name).tobytes() == values.astype(name).tobytes()


def test_only_what_was_not_finite_becomes_so(client):
    assert str(cast(client, [np.inf, np.nan, 65519.0], "f16").tolist()) == "[inf, nan, 65504.0]"
    for value, name in [(65520.0, "f16"), (np.inf, "f8e4m3fn"), (np.nan, "f4e2m1fn")]:
        with pytest.raises(sw.InvalidArgumentError, match=f"{value} does not fit {name}"):
            cast(client, [value], name)


def test_integers_and_floats_are_not_cast_to_each_other(client):
    with pytest.raises(sw.InvalidArgumentError, match=r"wanted int64_list .*float_list of 1"):
        cast(client, [1.0], "s32")
    with pytest.raises(sw.InvalidArgumentError, match=r"wanted float_list .*int64_list of 1"):
        cast(client, [1], "f64")


@pytest.mark.parametrize("last", [0, 255, 256, 65536, -1, 2**31, -(2**63)])
def test_integers_that_travel_narrower_arrive_as_they_were(client, last):
    values = [1] * 19_999 + [last]
    data = tfrecord([example(fixed=values, ragged=values)] * 2)
    features = {"ragged": sw.Feature("s64[?,2]"), "fixed": sw.Feature("s64[20000]")}
    (batch,) = client.read_examples(data, features)
    assert (batch["fixed"].dtype, batch["fixed"].tolist()) == (np.int64, [values] * 2)
    assert batch["ragged"].values.dtype == np.int64
    assert [row.ravel().tolist() for row in batch["ragged"].rows()] == [values] * 2
