"""Packed and text literals, Literal protos and snapshots."""

import functools
import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import shapewire as sw
from benchmarks.harness import LOCAL, OURS, REMOTE, Row, both_ways, client_of, process, race, server
from benchmarks.peers import CHUNK, bare_grpc
from shapewire._base.protobuf import delimited
from shapewire.v1 import xla_data_pb2


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def packed(folder, scale, rounds):
    from pyarrow import flight

    array = normal(scale << 26)
    array.tofile(folder / "packed")
    is_right = functools.partial(np.array_equal, array)
    with (
        sw.connect() as local,
        client_of("--data-root", folder) as client,
        process("benchmarks.peers", "flight", folder / "packed") as (address, _),
        flight.connect(address) as arrow,
        bare_grpc() as bare,
    ):
        source, shape = sw.ServerFile("packed"), f"f32[{array.size}]"
        contenders = {
            LOCAL: (lambda: local.read_literal(folder / "packed", shape).to_numpy(), is_right),
            "np.fromfile": (lambda: np.fromfile(folder / "packed", np.float32), is_right),
            REMOTE: (lambda: client.read_literal(source, shape).to_numpy(), is_right),
            "Arrow Flight": (
                lambda: arrow.do_get(flight.Ticket(b"")).read_all()[0].to_numpy(),
                is_right,
            ),
            "bare gRPC": (
                lambda: bare.download(array.nbytes),
                lambda got: got.size == array.nbytes,
            ),
        }
        seconds = race(contenders, rounds)
    peers, limits = ("np.fromfile", "Arrow Flight"), (None, "bare gRPC")
    yield from both_ways("Packed f32", array.nbytes / 1e6, "MB/s", seconds, peers, (1.2, 1), limits)


def text(folder, scale, rounds):
    import pyarrow as pa
    from pyarrow import csv

    array = normal(16 * scale, 64, 64, 32)
    lines = io.StringIO()
    for index, row in zip(np.ndindex(array.shape[:3]), array.reshape(-1, 32), strict=True):
        start = "({}, {}, {}, ".format(*index)
        lines.write(
            "".join(f"{start}{at}): {value:.9g}\n" for at, value in enumerate(row.tolist()))
        )
    body = lines.getvalue().encode()
    data = f"f32[{16 * scale},64,64,32]\n".encode() + body
    (folder / "text").write_bytes(data)
    stripped = body.translate(bytes.maketrans(b":", b","), b"() ")  # Off the peer's clock.
    types = dict.fromkeys("ijkl", pa.int32()) | {"value": pa.float32()}

    def with_pyarrow():
        options = (
            csv.ReadOptions(column_names=list(types)),
            None,
            csv.ConvertOptions(column_types=types),
        )
        *index, values = (
            c.to_numpy() for c in csv.read_csv(pa.py_buffer(stripped), *options).columns
        )
        result = np.full(array.shape, np.nan, np.float32)
        result[tuple(index)] = values
        return result

    is_right = functools.partial(np.array_equal, array)
    with sw.connect() as local, client_of("--data-root", folder) as client:
        contenders = {
            LOCAL: (lambda: local.read_text_literal(folder / "text").to_numpy(), is_right),
            REMOTE: (lambda: client.read_text_literal(sw.ServerFile("text")).to_numpy(), is_right),
            "pyarrow.csv": (with_pyarrow, is_right),
            "uploaded": (lambda: client.read_text_literal(data).to_numpy(), is_right),
            "parser alone": (
                lambda: _parse_on_two_threads(data),
                lambda got: is_right(got.reshape(array.shape)),
            ),
        }
        seconds = race(contenders, rounds)
    size, peer, limit = len(data) / 1e6, "pyarrow.csv", "parser alone"
    yield from both_ways("Text f32", size, "MB/s", seconds, (peer, peer), (7, 4), (limit, limit))
    uploaded = {OURS: seconds["uploaded"], peer: seconds[peer]}
    yield Row("Text f32, uploaded", size, "MB/s", peer, 2, uploaded)


def _parse_on_two_threads(data):
    from shapewire_server.formats.text_literal import LineCutter, TextLiteral, read_header
    from shapewire_server.runtime.allowance import Allowance, Unmetered

    header = read_header(data[:CHUNK], is_whole=False)
    literal, cutter = (
        TextLiteral(header, Allowance(1 << 40, Unmetered())),
        LineCutter(header.newline),
    )
    chunks = (memoryview(data)[at : at + CHUNK] for at in range(header.size, len(data), CHUNK))
    with ThreadPoolExecutor(2) as threads:
        list(
            threads.map(literal.parse, (block for chunk in chunks for block in cutter.feed(chunk)))
        )
    return literal.memory.view(np.float32)


def proto(folder, scale, rounds):
    array = normal(4_000_000 * scale)
    literal = sw.Literal.from_numpy(array)

    def with_extend():
        message = xla_data_pb2.Literal(shape=literal.shape.to_proto())
        message.f32s.extend(array)
        return message.SerializeToString()

    is_right = with_extend().__eq__
    contenders = {
        OURS: (lambda: literal.to_proto().SerializeToString(), is_right),
        "f32s.extend": (with_extend, is_right),
        "to_proto_bytes": (literal.to_proto_bytes, is_right),
    }
    yield Row(
        "Literal to serialized proto",
        array.nbytes / 1e6,
        "MB/s",
        "f32s.extend",
        20,
        race(contenders, rounds),
    )


def snapshot(folder, scale, rounds):
    if scale > 1:  # It would pass the default --max-tensor-bytes, and this machine's memory.
        return
    array = normal(250_000_000)
    array.tofile(folder / "packed")
    with open(folder / "snapshot", "wb") as file:
        file.writelines(delimited(2, sw.Literal.from_numpy(array).to_proto_bytes()))
    is_right = functools.partial(np.array_equal, array)
    with server("--data-root", folder) as (address, pid), sw.connect(address) as client:
        source, shape = sw.ServerFile("packed"), f"f32[{array.size}]"
        contenders = {
            OURS: (
                lambda: client.load(sw.ServerFile("snapshot"))["arguments/0"].to_numpy(),
                is_right,
            ),
            "packed path": (lambda: client.read_literal(source, shape).to_numpy(), is_right),
        }
        seconds = race(contenders, min(rounds, 5))
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    note = f"server's peak memory {peak / array.nbytes:.2f} times the data"
    yield Row(
        "Snapshot of 1 GB", array.nbytes / 1e6, "MB/s", "packed path", 1 / 3, seconds, notes=[note]
    )
