import gzip
import hashlib
import zlib

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_stream import Inflater, zstd
from shapewire_server.runtime.allowance import Unmetered
from testkit.support import MIB, b64, connected, measures_memory, vectors

COMPRESS = {"ZLIB": zlib.compress, "GZIP": gzip.compress, "ZSTD": zstd.compress}
DECOMPRESS = {"ZLIB": zlib.decompress, "GZIP": gzip.decompress, "ZSTD": zstd.decompress}
each_format = pytest.mark.parametrize("name", COMPRESS)


def zeros_compressed(name, mebibytes):
    """Without compressing them all: members and flushed blocks can be repeated."""
    if name != "ZLIB":
        return COMPRESS[name](bytes(MIB)) * mebibytes
    deflater = zlib.compressobj(wbits=-15)
    block = deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH)
    adler = (mebibytes * MIB % 65521) << 16 | 1
    return b"\x78\x9c" + block * mebibytes + deflater.flush() + adler.to_bytes(4, "big")


@vectors("decode_compressed")
def test_elements_decode_as_in_tensorflow_but_strictly(client, case):
    inputs = [b64(item) for item in case["inputs"]]
    items, name = np.array(inputs, object).reshape(case["dims"]), case["compression_type"]
    if name == "SNAPPY":
        with pytest.raises(sw.InvalidArgumentError, match="SNAPPY"):
            client.decode_compressed(items, name)
        return
    if case["name"].startswith("unknown_type"):  # Spellings that only we accept.
        canonical = name.strip().upper()
        data = COMPRESS.get(canonical, zlib.compress)(b"x")
        assert client.decode_compressed(data, name).tolist() == (data if name == "NONE" else b"x")
        return
    if case.get("damaged") or (case.get("error") and "correct_outputs" not in case):
        with pytest.raises(sw.DataLossError, match=r"^element \d"):
            client.decode_compressed(items, name)
        return
    for spelling in {name, name and "AUTO"}:
        result = client.decode_compressed(items, spelling)
        assert list(result.shape) == case["dims"]
        flat = result.reshape(-1).tolist()
        if "output_digests" in case:
            digests = [{"size": len(x), "sha256": hashlib.sha256(x).hexdigest()} for x in flat]
            assert digests == case["output_digests"]
        else:
            assert flat == list(map(b64, case.get("correct_outputs") or case["outputs"]))


@each_format
@settings(max_examples=25)
@given(data=st.binary(max_size=200), repeats=st.integers(1, 50))
def test_a_stream_cut_anywhere_is_refused(client, name, data, repeats):
    whole = COMPRESS[name](data * repeats)
    items = [whole[:size] for size in range(len(whole) + 1)]
    strings, errors = client.try_decode_compressed(items, name)
    assert list(errors) == list(range(len(whole)))
    assert strings.tolist() == [b""] * len(whole) + [DECOMPRESS[name](whole)]


@pytest.mark.parametrize("name", ["ZLIB", "GZIP"])
def test_each_flipped_bit_gets_the_standard_librarys_verdict(client, name):
    whole = COMPRESS[name](b"the quick brown fox, the quick brown dog" * 3)
    number = int.from_bytes(whole)
    items = [(number ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole))]
    strings, errors = client.try_decode_compressed(items, name)
    for index, item in enumerate(items):
        try:
            wanted = zlib.decompress(item, 15 if name == "ZLIB" else 31)
        except zlib.error:
            assert index in errors
        else:
            assert (strings[index], index in errors) == (wanted, False)


@each_format
@given(parts=st.lists(st.binary(max_size=30), min_size=1, max_size=3), step=st.integers(1, 9))
def test_blocks_may_be_cut_anywhere(name, parts, step):
    parts = parts[:1] if name == "ZLIB" else parts
    data = b"".join(map(COMPRESS[name], parts))
    inflater = Inflater(stream_pb2.COMPRESSION_AUTO, Unmetered())
    pieces = [p for at in range(0, len(data), step) for p in inflater.feed(data[at : at + step])]
    assert b"".join([*pieces, *inflater.finish()]) == b"".join(parts)


def test_order_holds_over_many_batches_of_mixed_sizes_and_formats(client):
    random = np.random.default_rng(0)
    sizes = [*random.integers(0, 3000, 9000), 5 * MIB, 3 * MIB, 0, 2 * MIB, 2 * MIB]
    random.shuffle(sizes)
    plain = [random.bytes(size) if size % 3 else bytes(size) for size in sizes]
    items = [list(COMPRESS.values())[at % 3](item) for at, item in enumerate(plain)]
    assert client.decode_compressed(items, "auto").tolist() == plain
    items[8000], items[8500] = b"junk", b"junk"
    with pytest.raises(sw.DataLossError, match=r"^element 8000: "):
        client.decode_compressed(items, "auto")


def test_errors_name_the_element_and_both_formats(client):
    items = [[gzip.compress(b"a")] * 2, [zstd.compress(b"b"), gzip.compress(b"c") + b"\0"]]
    with pytest.raises(sw.DataLossError, match=r"element 2, at \(1, 0\): wanted GZIP.* is ZSTD"):
        client.decode_compressed(items, "GZIP")
    strings, errors = client.try_decode_compressed(items, "GZIP")
    assert strings.tolist() == [[b"a", b"a"], [b"", b""]]
    assert r"ends at byte 21, but is followed by '\x00'" in str(errors[3])


def test_any_number_of_bad_elements_is_reported(client):
    strings, errors = client.try_decode_compressed([b"bad", zlib.compress(b"ok")] * 20_000, "ZLIB")
    assert list(errors) == list(range(0, 40_000, 2))
    assert bytes(strings.data) == b"ok" * 20_000


@measures_memory
@each_format
def test_the_cap_is_exact_and_a_bomb_stays_small(name):
    with connected("--max-tensor-bytes", "32MiB") as (server, client):
        for items in ([zeros_compressed(name, 32)], [zeros_compressed(name, 1)] * 32):
            assert len(client.decode_compressed(items, name).data) == 32 * MIB
            with pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes"):
                client.decode_compressed([*items, COMPRESS[name](b"1")], name)
        with pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes"):
            client.try_decode_compressed([zeros_compressed(name, 4096)] * 3, name)
        assert server.peak_memory() < 400e6


@measures_memory
def test_one_element_may_pass_two_gib():
    with connected("--memory-bytes", "3GiB") as (_, client):
        strings = client.decode_compressed([zeros_compressed("ZLIB", 2049)], "ZLIB")
    assert strings.offsets.tolist() == [0, 2049 * MIB]
    assert not strings.data.any()


@pytest.mark.parametrize(
    ("shape", "stored", "options", "wanted"),
    [
        ("u8[2,2]{0,1}", b"\1\2\3\4", {}, np.uint8([[1, 3], [2, 4]])),
        ("u16[]", b"\1\2", {"byte_order": "big"}, np.uint16(0x0102)),
        ("s4[3]{0:E(4)}", b"\x1f\xf8", {}, np.array([-1, 1, -8], ml_dtypes.int4)),
        ("f32[0]", b"", {}, np.float32([])),
    ],
)
def test_arrays_are_stacked_in_the_shape_of_the_items(client, shape, stored, options, wanted):
    result = client.decode_arrays([[zlib.compress(stored)] * 3] * 2, shape, "ZLIB", **options)
    assert (result.dtype, result.shape) == (wanted.dtype, (2, 3, *wanted.shape))
    assert result.tobytes() == wanted.tobytes() * 6


def test_no_items_give_an_empty_stack(client):
    assert client.decode_arrays([], "f32[4]", None).shape == (0, 4)


@pytest.mark.parametrize("size", [3, 5, 8 * MIB])
def test_an_array_of_another_size_is_named(client, size):
    items = [zlib.compress(bytes(4)), zlib.compress(bytes(size))]
    with pytest.raises(sw.InvalidArgumentError, match="element 1: the shape takes 4 bytes"):
        client.decode_arrays(items, "f32[]", "ZLIB")


def test_a_zstd_window_past_the_limit_is_not_called_corrupt(client):
    def frame(window_bits):  # RFC 8878: no stated size, and one last block of raw bytes.
        return b"\x28\xb5\x2f\xfd\0" + bytes([window_bits - 10 << 3]) + b"\x09\0\0x"

    assert client.decode_compressed([frame(27)], "ZSTD").tolist() == [b"x"]
    with pytest.raises(sw.DataLossError, match="window past the limit of 128 MiB"):
        client.decode_compressed([frame(28)], "ZSTD")
