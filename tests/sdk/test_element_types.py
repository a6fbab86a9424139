import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import shapewire as sw
from shapewire._shape.element_types import ELEMENT_TYPES, element_type_of


@pytest.mark.parametrize("element", ELEMENT_TYPES.values(), ids=ELEMENT_TYPES)
def test_the_table_agrees_with_ml_dtypes(element):
    dtype = element.dtype
    assert element.size == dtype.itemsize
    assert element_type_of(dtype) is element_type_of(dtype.name) is element
    if element.is_integer:
        assert element.integer_range == (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    if not element.is_float:
        return

    def pattern(value):
        with np.errstate(all="ignore"):
            held = np.array([value]).astype(dtype)
        is_held = np.array_equal(held.astype(float), [value], equal_nan=True)
        return int.from_bytes(held.tobytes(), "little") * is_held

    info = ml_dtypes.finfo(dtype)
    patterns = map(pattern, [float(info.max), np.inf, np.nan])
    assert element.float_bits == (info.nmant, info.minexp, *patterns, float(info.min) < 0)


def test_a_type_that_ml_dtypes_lacks_is_an_error_only_as_an_array(monkeypatch):
    monkeypatch.delattr(ml_dtypes, "int2", raising=False)
    monkeypatch.delitem(vars(ELEMENT_TYPES["s2"]), "dtype", raising=False)
    with sw.connect() as client:
        literal = client.read_literal(b"\x01", "s2[1]")
    assert sw.Literal.from_proto(literal.to_proto()).shape == literal.shape
    with pytest.raises(sw.FailedPreconditionError, match=r"s2 needs ml_dtypes\.int2.*--upgrade"):
        literal.to_numpy()


def test_u8_is_one_byte():
    assert element_type_of("u8").dtype == np.uint8


def test_the_sdk_imports_nothing_slow_or_foreign():
    unwanted = "{'ml_dtypes', 'shapewire_server', 'tensorflow', 'torch', 'jax', 'matplotlib'}"
    program = f"import sys, shapewire.cli; print({unwanted} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
