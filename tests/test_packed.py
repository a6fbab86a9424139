import gzip
import io
import os
import threading
import zlib

import grpc
import numpy as np
import pytest

import shapewire as sw
from shapewire.v1.decoder_pb2 import ReadLiteralRequest
from testkit.support import (
    MIB,
    SAMPLES,
    assert_matches,
    b64,
    connected,
    expected,
    measures_memory,
    vectors,
)

SIX = bytes(range(6))


class Pipe(io.RawIOBase):
    """Cannot seek, and gives a few bytes at a time."""

    def __init__(self, data, step=7):
        self._data, self._step = io.BytesIO(data), step

    def read(self, size=-1):
        return self._data.read(min(size, self._step))


@pytest.fixture(params=["bytes", "path", "file", "pipe", "server file"])
def as_source(request, data_root):
    def make(data):
        path = data_root / "source.bin"
        path.write_bytes(data)
        return {
            "bytes": data,
            "path": path,
            "file": io.BytesIO(data),
            "pipe": Pipe(data, 7 if len(data) < MIB else 300_001),
            "server file": sw.ServerFile(path.name),
        }[request.param]

    return make


@pytest.mark.parametrize(
    ("shape", "options", "wanted"),
    [
        ("u8[2,3]", {}, [[0, 1, 2], [3, 4, 5]]),
        ("u8[2,3]{0,1}", {}, [[0, 2, 4], [1, 3, 5]]),
        ("u8[2,3]{1,0}", {"layout": [0, 1]}, [[0, 2, 4], [1, 3, 5]]),
        ("U8[2,3]", {"layout": "{0,1:T(2,2)}"}, [[0, 2, 4], [1, 3, 5]]),
        ("u16[3]", {}, [0x0100, 0x0302, 0x0504]),
        ("u16[2]", {"offset": 1, "byte_order": " Big"}, [0x0102, 0x0304]),
        ("u8[]", {"offset": 5}, 5),
        ("u8[0,4]", {"offset": 6}, []),
        ("u8[<=2]", {"offset": 0}, [0, 1]),
        ("pred[3]", {"offset": 0}, [False, True, True]),
        ("s2[6]", {}, [0, 1, -2, -1, 0, 1]),
        ("pred[10]{0:E(1)}", {"offset": 3}, [1, 1, 0, 0, 0, 0, 0, 0, 0, 0]),
        ("u2[5]{0:E(2)}", {"offset": 4}, [0, 1, 0, 0, 1]),
        ("s2[3]{0:E(4)}", {"offset": 2}, [-2, 0, -1]),
    ],
)
def test_the_shape_decides_where_each_byte_lands(client, as_source, shape, options, wanted):
    assert client.read_literal(as_source(SIX), shape, **options).to_numpy().tolist() == wanted


@vectors("literals")
def test_xla_host_memory_reads_as_xla_means_it(client, case):
    shape = sw.Shape.parse(case["shape"])
    if not shape.is_array:
        with pytest.raises(sw.InvalidArgumentError, match="wanted an array shape"):
            client.read_literal(b"", shape)
        return
    (leaf,) = case["leaves"]
    literal = client.read_literal(b64(leaf["memory"]), shape, shape.layout.minor_to_major)
    live = literal.to_numpy()[(*map(slice, leaf["dims"]), ...)]
    assert (live.dtype.name, live.tobytes()) == (leaf["dtype"], b64(leaf["row_major"]))


def test_conversions_hold_across_chunks(client, as_source):
    data = np.random.default_rng(0).bytes(3 * MIB + 9)
    swapped = client.read_literal(as_source(data), f"c64[{3 * MIB // 8}]", None, 3, "big")
    assert swapped.to_numpy().tobytes() == np.frombuffer(data[3:-6], "u4").byteswap().tobytes()
    bits = client.read_literal(as_source(data), f"u1[{8 * len(data) - 3}]{{0:E(1)}}")
    unpacked = np.unpackbits(np.frombuffer(data, "u1"), bitorder="little")
    assert bits.to_numpy().tobytes() == unpacked[:-3].tobytes()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_reader_gives_one_literal_after_another(client, as_source, compression):
    data = (SAMPLES / "packed.bin").read_bytes()
    source = as_source(gzip.compress(data) if compression else data)
    with client.open_packed(source, compression=compression) as reader:
        for wanted in expected("packed")["literals"]:
            with pytest.raises(sw.OutOfRangeError, match=f"only {21 - wanted['offset']} remain"):
                reader.read("f64[3]")
            assert (reader.exhausted, reader.offset) == (False, wanted["offset"])
            assert_matches(reader.read(wanted["xla_shape"]).to_numpy(), wanted)
        assert reader.exhausted
    with pytest.raises(sw.FailedPreconditionError):
        reader.read("u8[0]")


def test_a_reader_of_nothing_is_exhausted(client, as_source):
    with client.open_packed(as_source(b"")) as reader:
        assert reader.exhausted


def test_a_reader_reads_each_byte_once(client):
    sizes = []

    class Counting(io.BytesIO):
        def read(self, size):
            sizes.append(size)
            return super().read(size)

    with client.open_packed(Counting(bytes(1000))) as reader:
        while not reader.exhausted:
            reader.read("f32[25]")
    assert sum(sizes) == 1000


def test_a_file_object_is_read_from_its_position_and_left_after_the_literal(client):
    file = io.BytesIO(SIX)
    file.seek(1)
    assert client.read_literal(file, "u8[2]", offset=0).to_numpy().tolist() == [1, 2]
    assert client.read_literal(file, "u8[2]", offset=0).to_numpy().tolist() == [3, 4]


def test_a_named_pipe_is_uploaded(client, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(SIX,)).start()
    assert client.read_literal(tmp_path / "pipe", "u8[6]").to_numpy().tobytes() == SIX


@pytest.mark.parametrize(("offset", "left"), [(2, 4), (99, 0)])
def test_a_short_source_gives_both_sizes(client, as_source, offset, left):
    message = rf"f32\[2\] needs 8 bytes at offset {offset}, but only {left} remain"
    with pytest.raises(sw.OutOfRangeError, match=message):
        client.read_literal(as_source(SIX), "f32[2]", offset=offset)


@pytest.mark.parametrize("compression", [None, "GZIP"])
@pytest.mark.parametrize("size", [0, 6, MIB])
def test_bytes_left_over_are_an_error_unless_an_offset_is_given(
    client, as_source, compression, size
):
    def read(data, **options):
        source = as_source(gzip.compress(data) if compression else data)
        shape = f"u16[{size // 2}]"
        return client.read_literal(source, shape, compression=compression, **options).to_numpy()

    data = np.random.default_rng(0).bytes(size + 1)
    for order in ("little", "big"):
        with pytest.raises(sw.InvalidArgumentError, match=f"takes {size} bytes, but.*offset=0"):
            read(data, byte_order=order)
    assert read(data, offset=0).tobytes() == read(data[:-1]).tobytes() == data[:-1]


def test_the_rpc_tells_no_offset_from_an_offset_of_zero(decoder):
    request = ReadLiteralRequest(source={"data": SIX}, packed={"shape_text": "u8[2]"})
    with pytest.raises(grpc.RpcError, match="takes 2 bytes, but the source has 6") as caught:
        decoder.ReadLiteral(request)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    request.packed.offset = 0
    assert decoder.ReadLiteral(request).u8s == SIX[:2]


def test_damage_after_the_literal_in_a_compressed_source_is_reported(client, as_source):
    data = zlib.compress(SIX + bytes(3 * MIB))
    literal = client.read_literal(as_source(data), "u8[2]", offset=3, compression="auto")
    assert literal.to_numpy().tolist() == [3, 4]
    with pytest.raises(sw.DataLossError, match="cut short"):
        client.read_literal(as_source(data[:-1]), "u8[2]", compression="ZLIB")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SIX, "u8[?]"), "no size or bound"),
        ((SIX, "u8[2,3]", [0, 0]), "each dimension from 0 to 1 once"),
        ((SIX, "u8[2]{0:E(4)}"), r"u8 cannot be read with E\(4\)"),
        ((SIX, "u8[2]", None, -1), "offset must be a whole number"),
        ((SIX, "u8[2]", None, 0, "middle"), "byte_order must be one of little, big"),
        ((SIX, (2, 3)), "wanted a shape as text"),
        ((42, "u8[2]"), "a source is bytes"),
        ((io.StringIO("text"), "u8[2]"), "mode 'rb'"),
    ],
)
def test_bad_arguments_are_named(client, arguments, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.read_literal(*arguments)


def test_the_cap_is_exact_and_checked_before_reading(client_with):
    with client_with("--max-tensor-bytes", 6) as client:
        assert client.read_literal(SIX, "u8[6]").to_numpy().tobytes() == SIX
        with pytest.raises(sw.ResourceExhaustedError, match=r"7 bytes.*--max-tensor-bytes is 6"):
            client.read_literal(SIX[:1], "u1[7]{0:E(1)}")
        with pytest.raises(sw.ResourceExhaustedError):
            client.read_text_literal(b"f32[1000000,1000000]")


@measures_memory
def test_a_file_past_two_gib_streams_through_a_small_server(tmp_path):
    size, marks = 2560 * MIB, {0: 1, 2**31 - 1: 2, 2**31: 3, 2560 * MIB - 1: 4}
    with open(tmp_path / "large.bin", "wb") as file:
        for position, value in marks.items():
            file.seek(position)
            file.write(bytes([value]))
    with connected("--data-root", tmp_path) as (server, client):
        array = client.read_literal(sw.ServerFile("large.bin"), f"u8[{size}]").to_numpy()
        assert server.peak_memory() < 300e6
    assert {position: array[position] for position in marks} == marks
    assert np.count_nonzero(array) == len(marks)


def test_a_reader_never_joins_two_versions_of_a_file(client, data_root):
    path = data_root / "two-versions"
    for source in (path, sw.ServerFile(path.name)):
        path.write_bytes(b"\1\1")
        os.utime(path, (1, 1))
        with client.open_packed(source) as reader:
            assert reader.read("u8[]").to_numpy() == 1
            path.write_bytes(b"\2\2")
            with pytest.raises(sw.DataLossError, match="changed"):
                reader.read("u8[]")
