"""Fuzz targets for the steps of episodes, and for the cached indexes that they rest on."""

import functools
import struct
import tempfile
import zlib
from pathlib import Path

import google_crc32c
import numpy as np

import shapewire as sw
from shapewire._base.protobuf import parse_message
from shapewire.v1.datasets_pb2 import StepsRequest
from shapewire_server.records.steps.keys import StepKeys
from stress.fixtures import CAP, scratch_folder
from testkit.episodes import plain_steps, rows_of
from testkit.support import in_process
from testkit.tfrecords import example, sequence_example, tfrecord

_FEATURES = {
    "id": sw.Feature("s64[]", default=0),
    "n": sw.Feature("s64[?,2]"),
    "x": sw.Feature("f32[?]"),
    "s": sw.Feature("string[?]"),
}
_WINDOWS = {"id": 0, "n": [1, -1], "x": 0, "s": [0, 0, 2]}
_EPISODES = [
    example(id=[7], n=[1, 300, 3, 1 << 40], x=[0.5, 2.0], s=[b"ab", b""]),
    sequence_example({"id": [7]}, n=[[1, 2], [3, 4]], x=[[0.5], [2.0]], s=[[b"ab"], [b""]]),
    example(n=[*range(260)], x=[1.0] * 130, s=[b"a"] * 130),
]


@functools.cache
def _folder():
    return Path(tempfile.mkdtemp(dir=scratch_folder()))


def _new_client():
    return in_process("--max-tensor-bytes", CAP, "--cache-dir", _folder() / "cache")


_client = functools.cache(_new_client)


def _dataset(records):
    """Gives a new file each time, and keeps no earlier one."""
    for path in [*_folder().glob("cache/*"), *_folder().glob("*.tfrecord")]:
        path.unlink()
    with tempfile.NamedTemporaryFile(dir=_folder(), suffix=".tfrecord", delete=False) as file:
        file.write(tfrecord(records))
    return _client().dataset(file.name, _FEATURES)


def episode(data):
    """If the whole episode can be read, its steps must be its rows."""
    episodes = _dataset([data])
    got = rows_of(episodes.steps(_WINDOWS).batches(64))
    try:
        whole = episodes[0]
    except sw.InvalidArgumentError:  # An empty list of another kind, which no step has.
        return
    assert repr(got) == repr(plain_steps([whole], _WINDOWS, "x"))  # So NaN equals itself.


def _cached_index():
    episodes = _dataset(_EPISODES[:2])
    episodes.steps(_WINDOWS)
    (path,) = _folder().glob("cache/*.steps")
    return episodes, path


_FOOTER_START, _CHECKSUM_START = -64, -8


def cached_steps(data):
    """It is given a right footer and checksum, so that it is believed and its entries are used."""
    episodes, path = _cached_index()
    body = data + path.read_bytes()[_FOOTER_START:_CHECKSUM_START]
    path.write_bytes(body + struct.pack("<Q", google_crc32c.value(body)))
    steps = episodes.steps(_WINDOWS)
    steps.take(np.arange(min(len(steps), 64)))


_INDEX_HEADER_BYTES = 56


def _cached_offsets():
    _dataset(_EPISODES[:2])
    (path,) = _folder().glob("cache/*.index")
    return path


def cached_offsets(data):
    """The index of records, with a right header and checksum, as a new client finds it."""
    path = _cached_offsets()
    body = path.read_bytes()[:_INDEX_HEADER_BYTES] + data
    path.write_bytes(body + struct.pack("<Q", zlib.crc32(body)))
    with _new_client() as client:
        episodes = client.dataset(str(_folder() / "*.tfrecord"), _FEATURES)
        assert {row["id"] for row in rows_of(episodes.batches(64))} <= {7}


def windows(data):
    request = parse_message(StepsRequest, data)
    StepKeys(request.features, request.windows)


def _request():
    contents = _dataset(_EPISODES).steps(_WINDOWS)._core._contents
    return StepsRequest(features=contents.messages, windows=contents.windows).SerializeToString()


STEP_TARGETS = {
    "episode": (episode, lambda: _EPISODES),
    "cached_steps": (cached_steps, lambda: [_cached_index()[1].read_bytes()[:_FOOTER_START]]),
    "cached_offsets": (
        cached_offsets,
        lambda: [_cached_offsets().read_bytes()[_INDEX_HEADER_BYTES:_CHECKSUM_START]],
    ),
    "windows": (windows, lambda: [_request()]),
}
