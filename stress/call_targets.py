"""Fuzz targets that go through whole calls, to services in this process."""

import functools
import gzip
import json
import warnings
import zlib

import numpy as np

import shapewire as sw
from shapewire._base.protobuf import parse_message
from shapewire._features.feature import feature_message
from shapewire._rpc.coroutines import run
from shapewire.v1.datasets_pb2 import EpochRequest, TakeRequest
from shapewire.v1.records_pb2 import RecordsRequest
from shapewire.v1.stream_pb2 import Source
from shapewire_server.in_process import Services
from shapewire_server.rpc.labels import request_labels
from shapewire_server.rpc.unknown_fields import parse_request
from shapewire_server.storage.local import OwnFiles
from stress.fixtures import CAP, DATA, samples, scratch_folder
from stress.record_targets import FEATURE_MESSAGES
from testkit.support import in_process

_PATH = DATA / "samples" / "examples.tfrecord"
_RECORDS = 6
# It replaces every source that a request names, so that no input can reach another file or a URL.
_SOURCE = Source(local_path=str(_PATH))


@functools.cache
def _client():
    return in_process("--max-tensor-bytes", CAP, "--cache-dir", scratch_folder())


@functools.cache
def _services():
    variables = {"SHAPEWIRE_MAX_TENSOR_BYTES": str(CAP), "SHAPEWIRE_CACHE_DIR": scratch_folder()}
    return Services(False, variables)


@functools.cache
def _dataset():
    return _client().dataset(_PATH, {"id": sw.Feature("s64[]")})


def _call(method, *parts):
    async def read_reply():
        async with _services().exchange(method, list(parts), None, None) as reply:
            while await reply._receive() is not None:
                pass
            reply._ended = True

    run(read_reply())


def packed(data):
    """A shape's text, a newline, and the elements."""
    shape, _, elements = data.partition(b"\n")
    _client().read_literal(elements, shape.decode(errors="replace"), offset=0)


def record_file(data):
    """Compressed or not. Unless it is damaged, a read gives as many records as `inspect` counts."""
    with warnings.catch_warnings(action="ignore", category=sw.DataWarning):
        count = sum(map(len, _client().read_records(data, skip_damaged=True)))
    assert _client().inspect_records(data).count == count


def saved_state(data):
    """A state that is taken must go on with just the batches that it has not counted."""
    try:
        state = json.loads(data)
    except (ValueError, RecursionError):
        return
    batches = _dataset().batches(2, seed=1, epochs=2, state=state)
    given = 3 * batches.state()["epoch"] + batches.state()["batch"]
    assert len(list(batches)) == 6 - given


def records_request(data):
    request = parse_message(RecordsRequest, data)
    for source in request.sources:
        source.CopyFrom(_SOURCE)
    _call("Records/ReadRecords", request)


def _of_the_sample(request):
    for excerpt in request.excerpts:
        excerpt.source.CopyFrom(_SOURCE)
        excerpt.version = OwnFiles().open(str(_PATH)).version.tag
    return request


def epoch_request(data):
    _call("Datasets/ReadEpoch", _of_the_sample(parse_message(EpochRequest, data)))


def take_request(data):
    """The header, and in the last two bytes the numbers of two records."""
    request = _of_the_sample(parse_message(TakeRequest, data[:-2]))
    numbers = np.frombuffer(data[-2:], np.int8).astype(np.int64)
    _call("Datasets/TakeRecords", request, numbers.tobytes())


def unknown_fields(data):
    """A request that is let in must have no field that would be ignored."""
    request = parse_request(EpochRequest, data)
    request_labels(request)
    whole = parse_message(EpochRequest, data).SerializeToString()
    request.DiscardUnknownFields()
    assert request.SerializeToString() == whole


def _requests(kind, **fields):
    features = [[], *([message] for message in FEATURE_MESSAGES)]
    return [kind(features=chosen, **fields).SerializeToString() for chosen in features]


def _record_files():
    (plain,) = samples("examples.tfrecord")
    return [
        plain,
        gzip.compress(plain, 0, mtime=0),
        zlib.compress(plain),
        *samples("*.tfrecord.gz"),
    ]


_EXCERPTS = [{"size": _PATH.stat().st_size, "record_count": _RECORDS, "stop": _RECORDS}] * 2


def _step_requests():
    fields = {
        "excerpts": [own | {"step_count": _RECORDS} for own in _EXCERPTS],
        "features": [feature_message("id", sw.Feature("s64[?]"))],
        "stop": 6,
        "batch_size": 2,
    }
    windows = {"offsets": [0]}, {"offsets": [-1, 0, 3], "is_stacked": True}
    return [
        EpochRequest(windows=[{"feature": "id", **own}], seed=seed, **fields).SerializeToString()
        for own in windows
        for seed in (None, 1)
    ]


CALL_TARGETS = {
    "packed": (
        packed,
        lambda: [shape + b"\n" + bytes(48) for shape in (b"c64[2,3]{0,1}", b"s4[5]{0:E(4)}")],
    ),
    "record_file": (record_file, _record_files),
    "saved_state": (
        saved_state,
        lambda: [json.dumps(_dataset().batches(2, seed=1).state()).encode()],
    ),
    "records_request": (
        records_request,
        lambda: [
            *_requests(RecordsRequest, sources=[{}, {}], shard_count=3, batch_size=2),
            *_requests(RecordsRequest, sources=[{}], cursor={"is_plain": True, "position": 1}),
        ],
    ),
    "epoch_request": (
        epoch_request,
        lambda: _requests(
            EpochRequest, excerpts=_EXCERPTS, seed=1, shard_count=2, stop=6, batch_size=2
        ),
    ),
    "steps_request": (epoch_request, _step_requests),
    "unknown_fields": (unknown_fields, _step_requests),
    "take_request": (
        take_request,
        lambda: [seed + b"\7\0" for seed in _requests(TakeRequest, excerpts=_EXCERPTS, count=2)],
    ),
}
