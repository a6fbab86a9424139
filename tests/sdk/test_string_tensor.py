import numpy as np
import pytest

import shapewire as sw

VALUES = [[b"a\0", b"", b"\xff"], [b"\0", b"four", b"five!"]]


@pytest.mark.parametrize(
    "key",
    [
        0,
        -1,
        (1, 1),
        (0, -3),
        np.s_[:],
        np.s_[1:],
        np.s_[2:1],
        np.s_[::-1],
        np.s_[:, 1],
        [1, 0],
        ...,
        (),
    ],
    ids=repr,
)
def test_indexing_agrees_with_an_object_array(key):
    got, wanted = sw.StringTensor.from_values(VALUES)[key], np.array(VALUES, object)[key]
    if isinstance(wanted, bytes):
        assert got == wanted
    else:
        assert (got.shape, got.tolist()) == (wanted.shape, wanted.tolist())


def test_the_buffers_are_the_strings_back_to_back():
    strings = sw.StringTensor.from_values(np.array(VALUES, object))
    assert strings.offsets.tolist() == [0, 2, 2, 3, 4, 8, 13]
    assert bytes(strings.data) == b"a\0\xff\0fourfive!"
    assert [list(row) for row in strings] == VALUES == np.asarray(strings).tolist()
    assert strings.reshape(-1).tolist() == VALUES[0] + VALUES[1]


def test_rank_zero_is_bare_bytes():
    scalar = sw.StringTensor.from_values(b"x\0")
    assert (scalar.shape, scalar.tolist(), scalar[()]) == ((), b"x\0", b"x\0")


def test_arrow_wraps_it_without_a_copy():
    pa = pytest.importorskip("pyarrow")
    strings = sw.StringTensor.from_values(VALUES)[1]
    buffers = [None, pa.py_buffer(strings.offsets), pa.py_buffer(strings.data)]
    wrapped = pa.Array.from_buffers(pa.large_binary(), strings.size, buffers)
    assert wrapped.to_pylist() == VALUES[1]
    assert wrapped.buffers()[2].address == strings.data.ctypes.data


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([b"a", 3], "element 1 must be bytes, but is int"),
        ([[b"a"], []], "row 1 has shape"),
        (np.array([b"a\0"]), "trailing NUL"),
    ],
)
def test_what_is_not_a_tensor_of_strings_is_refused(values, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.StringTensor.from_values(values)


@pytest.mark.parametrize("offsets", [[1, 3], [0, 2], [0, 4, 3], []])
def test_offsets_must_cover_the_data_in_order(offsets):
    with pytest.raises(sw.InvalidArgumentError):
        sw.StringTensor(b"abc", offsets)
