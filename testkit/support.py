"""Helpers that the tests share: vectors, real servers and bare gRPC."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import grpc
import psutil
import pytest

import shapewire as sw

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
SAMPLES = DATA / "samples"
MIB = 1 << 20
SHAPEWIRE = [sys.executable, "-m", "shapewire"]
# Left to itself, gRPC widens its window with the link, and may buffer 60 MB for a paused reader.
FIXED_WINDOW = ("grpc.http2.bdp_probe", 0)

b64 = base64.b64decode

# A sanitizer's own bookkeeping swamps what these tests measure.
measures_memory = pytest.mark.skipif(
    "ASAN_OPTIONS" in os.environ, reason="memory is not measured under AddressSanitizer"
)


def vectors(name):
    lines = (DATA / "vectors" / f"{name}.jsonl").read_text().splitlines()
    cases = [json.loads(line) for line in lines]
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def expected(name):
    return json.loads((SAMPLES / f"{name}.expected.json").read_text())


def assert_matches(array, wanted):
    """Compares with a tensor from a sample's `.expected.json`."""
    assert (array.dtype.name, list(array.shape)) == (wanted["dtype"], wanted["shape"])
    assert array.tobytes().hex() == wanted["hex"]


def wait_until(condition, seconds=20):
    """For state in another process, which offers no event to wait on."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.005)


def missing(reason):
    """Skips the test. CI installs everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of an outside program."""
    return shutil.which(name) or missing(f"{name} is not installed")


def run_cli(*arguments, stdin=b"", **options):
    command = [*SHAPEWIRE, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=60, **options)


class Server:
    def __init__(self, process, log):
        self.process = process
        self._log = log
        line = process.stdout.readline()
        assert line.startswith("listening on "), self.log()
        self.address, self.metrics_address = line.split()[2], line.split()[-1]

    def metrics(self):
        """Needs --metrics-listen. Maps each sample's name, with its labels, to its value."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics") as page:
            lines = page.read().decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def log(self):
        return Path(self._log.name).read_text()

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def open_files(self):
        return [file.path for file in psutil.Process(self.process.pid).open_files()]


@contextmanager
def serving(*flags, env=None):
    command = [*SHAPEWIRE, "serve", "--listen", "127.0.0.1:0", *map(str, flags)]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | (env or {})
        ) as process,
    ):
        try:
            server = Server(process, log)
            yield server
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            faults = re.findall(r'.*"event": "fault".*|^[^{].*', server.log(), re.MULTILINE)
            assert not faults, "\n".join(faults[:40])
        finally:
            process.kill()


@contextmanager
def connected(*flags, **options):
    """A server with these flags, and a client of it."""
    with serving(*flags) as server, sw.connect(server.address, **options) as client:
        yield server, client


def in_process(*flags, **options):
    """A client with no address, and the variables that stand for these flags."""
    names = (f"SHAPEWIRE_{flag[2:].replace('-', '_').upper()}" for flag in flags[::2])
    with mock.patch.dict(os.environ, zip(names, map(str, flags[1::2]), strict=True)):
        return sw.connect(**options)


@contextmanager
def rpc_error(code, *fragments):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code, caught.value.details()
    for fragment in fragments:
        assert fragment in caught.value.details()


def varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, payload):
    """A protobuf field: a varint for an int, and length-delimited for bytes."""
    if isinstance(payload, int):
        return varint(number << 3) + varint(payload)
    return varint(number << 3 | 2) + varint(len(payload)) + payload
