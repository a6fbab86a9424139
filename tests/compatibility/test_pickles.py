"""Values that a release pickled still load. Clients and handles need not."""

import pickle

import numpy as np
import pytest

import shapewire as sw
from testkit.support import DATA


def values():
    """The calls that made what each file in `tests/data/pickles` holds."""
    strings = sw.StringTensor.from_values([[b"a", b""], [b"\0", b"bc"]])
    dynamic = sw.Literal.from_numpy(np.float32([[1, 2]]), "f32[<=3,2]{0,1}")
    column_major = sw.Literal.from_numpy(np.int8([[1, 2], [3, 4]]), "s8[2,2]{0,1}")
    error = sw.ResourceExhaustedError("busy", retryable=True)
    error.enqueued = 3
    decoder = sw.StringListDecoder(strings.reshape(-1))
    decoder.read()
    return {
        "shape": sw.Shape.parse("(bf16[2,<=3]{0,1:T(2,*)S(1)}, token[])"),
        "layout": sw.Layout((0, 1), element_size_in_bits=4),
        "dynamic": dynamic,
        "tuple": sw.Literal.from_tuple([column_major, sw.Literal.token()]),
        "strings": strings,
        "ragged": sw.Ragged(np.int64([1, 2, 3]), np.int64([0, 1, 3])),
        "feature": sw.Feature("u16[?,2]", "raw", "ZLIB", default=[]),
        "file": sw.ServerFile("a/b"),
        "info": sw.QueueInfo("q", ("s64",), ((),), 5, "fifo", 0, None, 2, False),
        "error": error,
        "warning": sw.DataWarning("gaps"),
        "decoder": decoder,
    }


@pytest.mark.parametrize("release", ["9cef864"])
def test_each_kind_of_value_loads(release):
    loaded, fresh = pickle.loads((DATA / "pickles" / f"{release}.pickle").read_bytes()), values()
    for name in ("shape", "layout", "dynamic", "tuple", "strings", "feature", "file", "info"):
        assert loaded[name] == fresh[name], name
        assert repr(loaded[name]) == repr(fresh[name]), name
    assert loaded["dynamic"].to_numpy().tolist() == [[1, 2]]
    assert loaded["tuple"][0].to_numpy().tolist() == [[1, 2], [3, 4]]
    assert loaded["tuple"].to_proto_bytes() == fresh["tuple"].to_proto_bytes()
    assert [row.tolist() for row in loaded["ragged"].rows()] == [[1], [2, 3]]
    error = loaded["error"]
    assert (type(error), str(error)) == (sw.ResourceExhaustedError, "busy")
    assert (error.retryable, error.enqueued) == (True, 3)
    assert type(loaded["warning"]) is sw.DataWarning
    assert list(loaded["decoder"]) == [b"", b"\0", b"bc"]
