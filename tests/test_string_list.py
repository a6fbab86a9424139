import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapewire as sw
from shapewire.v1 import xla_data_pb2
from shapewire_server.formats.string_list import LengthsDecoder
from shapewire_server.runtime.allowance import Allowance, Unmetered
from testkit.support import b64, varint, vectors


def encode(strings):
    return b"".join([*(varint(len(string)) for string in strings), *strings])


@vectors("string_lists")
def test_string_lists_match_tensorflow(client, case):
    encoded = b64(case["encoded"])
    if case.get("error") or "quirk" in case:
        with pytest.raises(sw.InvalidArgumentError, match=r"\d"):
            client.decode_string_list(encoded, case["count"])
        return
    strings = list(map(b64, case["strings"]))
    for source in (encoded, io.BufferedReader(io.BytesIO(encoded))):  # Of known and unknown size.
        assert client.decode_string_list(source, case["count"]).tolist() == strings
    assert (client.encode_string_list(strings) == encoded) == case["canonical"]


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1), st.integers(1, 7))
def test_lengths_may_be_cut_anywhere(lengths, step):
    data = b"".join(map(varint, lengths))
    decoder = LengthsDecoder(len(lengths), None, Allowance(1 << 20, Unmetered()))
    for at in range(0, len(data), step):
        decoder.feed(data[at : at + step])
    assert decoder.finish() == sum(lengths)
    assert np.diff(decoder.offsets).tolist() == lengths


def test_a_list_of_many_chunks(client):
    random = np.random.default_rng(0)
    strings = [b"x" * size for size in random.integers(0, 140, 1_100_000) // 130 * 130]
    encoded = encode(strings)
    assert client.encode_string_list(strings) == encoded
    assert client.decode_string_list(encoded, len(strings)).tolist() == strings


@pytest.mark.parametrize("wrap", [bytes, lambda data: io.BufferedReader(io.BytesIO(data))])
@pytest.mark.parametrize(
    ("data", "count", "message"),
    [
        (b"\1\2ab", 2, "add up to 3 bytes, but 2 follow"),
        (b"\1\2abcd", 2, "add up to 3 bytes, but 4 follow"),
        (b"\1\x80", 2, "ends inside that of string 1, after 2 bytes"),
    ],
)
def test_errors_give_the_numbers(client, wrap, data, count, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.decode_string_list(wrap(data), count)


def test_a_huge_count_is_refused_before_allocating(client):
    with pytest.raises(sw.InvalidArgumentError, match="has only 1"):
        client.decode_string_list(b"\0", 2**60)


def test_the_incremental_forms(client):
    encoder = client.string_list_encoder()
    encoder.append(b"a")
    encoder.append(xla_data_pb2.Tile(dimensions=[7]))
    assert encoder.finalize() == b"\1\3a\x0a\1\7"
    with pytest.raises(sw.FailedPreconditionError):
        encoder.append(b"late")

    decoder = client.string_list_decoder(b"\1\0\2abc", 3)
    assert decoder.sizes.tolist() == [1, 0, 2]
    assert (decoder.read(), list(decoder)) == (b"a", [b"", b"bc"])
    with pytest.raises(sw.OutOfRangeError):
        decoder.read()
