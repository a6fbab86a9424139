"""Small unary calls under h2load, beside a grpc.aio server that only echoes the same requests."""

import re
import subprocess
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.message import Message

from benchmarks.harness import OURS, Row, process, race, server
from benchmarks.strings import source_text
from shapewire.v1 import decoder_pb2, stream_pb2, xla_data_pb2

CALLS = 5000
CONNECTIONS, STREAMS = 4, 8  # So 32 calls at once.
ECHO = "a bare grpc.aio echo"


@dataclass(frozen=True)
class SmallCall:
    title: str
    method: str
    request: Message
    is_right: Callable  # Takes the reply's bytes.

    @property
    def path(self):
        return f"shapewire.v1.Decoder/{self.method}"


def small_calls(folder, scale, rounds):
    if scale > 1:
        return
    with server() as (ours, _), process("benchmarks.peers", "bare") as (bare, _):
        for call in (literal(), compressed(8, 256), string_list()):
            loads = {
                OURS: Load(folder, ours, call.path, call.request, CALLS),
                ECHO: Load(folder, bare, "Bare/Return", call.request, CALLS),
            }
            is_echoed = loads[ECHO].reply == call.request.SerializeToString()
            if not (call.is_right(loads[OURS].reply) and is_echoed):
                raise AssertionError(f"{call.method} gave a wrong result")
            seconds = race({name: (load.run, load.check) for name, load in loads.items()}, rounds)
            tails = [f"p99 of {name} {load.tail:.1f} ms" for name, load in loads.items()]
            yield Row(call.title, CALLS, "calls/s", ECHO, 0.6, seconds, tails)


class Load:
    """One request, sent again and again by h2load."""

    def __init__(self, folder, address, method, message, calls):
        request = message.SerializeToString()
        with grpc.insecure_channel(address) as channel:
            self.reply = channel.unary_unary(f"/{method}")(request)
        self._url = f"http://{address}/{method}"
        self._calls = calls
        own = Path(tempfile.mkdtemp(dir=folder))
        self._body, self._log = own / "body", own / "log"
        self._body.write_bytes(b"\0" + len(request).to_bytes(4, "big") + request)
        self._tails = []

    @property
    def tail(self):
        """The 99th percentile in milliseconds: the median of the rounds after the warm-up."""
        return np.median(self._tails[1:])

    def run(self):
        command = [
            "h2load",
            f"-n{self._calls}",
            f"-c{CONNECTIONS}",
            f"-m{STREAMS}",
            f"-d{self._body}",
        ]
        command += ["-Hcontent-type: application/grpc", "-Hte: trailers", f"--log-file={self._log}"]
        return subprocess.check_output([*command, self._url], text=True)

    def check(self, report):
        """h2load does not read gRPC's status, but a call that failed would have no reply."""
        microseconds = np.loadtxt(self._log, usecols=2)
        self._log.unlink()
        self._tails.append(np.percentile(microseconds, 99) / 1000)
        return int(re.search(r"\((\d+)\) data", report)[1]) == self._calls * (5 + len(self.reply))


def literal():
    values = np.random.default_rng(0).standard_normal(1024, np.float32)
    request = decoder_pb2.ReadLiteralRequest(
        source={"data": values.tobytes()}, packed={"shape_text": "f32[32,32]"}
    )

    def is_right(reply):
        return list(xla_data_pb2.Literal.FromString(reply).f32s) == values.tolist()

    return SmallCall("ReadLiteral of 4 KiB", "ReadLiteral", request, is_right)


def compressed(count, size):
    strings = source_text(count, size)
    request = decoder_pb2.DecodeCompressedRequest(
        input=_message([zlib.compress(string) for string in strings]),
        compression=stream_pb2.COMPRESSION_ZLIB,
    )

    def is_right(reply):
        return decoder_pb2.DecodeCompressedResponse.FromString(reply).output == _message(strings)

    return SmallCall(f"DecodeCompressed of {count} strings", "DecodeCompressed", request, is_right)


def string_list():
    strings = [b"x" * (index % 40) for index in range(100)]
    encoded = bytes(map(len, strings)) + b"".join(strings)
    request = decoder_pb2.DecodeStringListRequest(source={"data": encoded}, count=len(strings))

    def is_right(reply):
        return decoder_pb2.DecodeStringListResponse.FromString(reply).strings == _message(strings)

    return SmallCall("DecodeStringList of 100", "DecodeStringList", request, is_right)


def _message(strings):
    return stream_pb2.StringTensor(
        dimensions=[len(strings)], lengths=map(len, strings), data=b"".join(strings)
    )
