"""The unary ParseExamples and DecodeImages, which join the runs of one batch in one message."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MAX_MESSAGE_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._shape.element_types import STRING
from shapewire._strings import Offsets, StringTensor, offsets_of
from shapewire._wire.features import FeatureSpec
from shapewire.v1 import decoder_pb2
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.decoding import Decoding
from shapewire_server.records.examples.readers import image_reader_for, reader_for
from shapewire_server.records.runs import Run
from shapewire_server.records.selection import RecordSelection
from shapewire_server.rpc.call import Call, too_large_for_unary
from shapewire_server.runtime.allowance import Allowance, Memory
from shapewire_server.runtime.pool import each

_Reply: TypeAlias = decoder_pb2.DecoderParseExamplesResponse | decoder_pb2.DecodeImagesResponse
_Parts: TypeAlias = Sequence[ByteArray]  # One buffer of a column, from each run.

_OBJECT_BYTES = 128  # For each string or split, while it is a Python object and then in a message.


async def parse_examples(call: Call) -> bytes:
    request = await call.request(decoder_pb2.DecoderParseExamplesRequest)
    if not request.features:
        raise InvalidArgumentError("the request has no features")
    # A reader is remembered with its limit, and shared with the streams.
    for_defaults = _ReplyAllowance(call.allowance.limit, call.allowance, call.streaming_twin)
    features, columns = await call.work.run(reader_for, request.features, for_defaults)
    runs = await _runs_of(call, request.examples, columns)
    reply = decoder_pb2.DecoderParseExamplesResponse()
    return await call.work.run(_serialize, reply, features, runs, call.allowance)


async def decode_images(call: Call) -> bytes:
    request = await call.request(decoder_pb2.DecodeImagesRequest)
    (feature,), columns = image_reader_for(request.image)
    runs = await _runs_of(call, request.images, columns)
    reply, features = decoder_pb2.DecodeImagesResponse(), [replace(feature, name="images")]
    return await call.work.run(_serialize, reply, features, runs, call.allowance)


class _ReplyAllowance(Allowance):
    """Also refuses what no unary reply can hold, so that a decoder stops before it allocates."""

    def __init__(self, max_tensor_bytes: int, memory: Memory, streaming_twin: str) -> None:
        super().__init__(max_tensor_bytes, memory)
        self._streaming_twin = streaming_twin

    def check(self, size: int, what: str) -> None:
        if self._produced + size > MAX_MESSAGE_BYTES:
            raise too_large_for_unary(f"{what} needs", self._produced + size, self._streaming_twin)
        super().check(size, what)

    def for_batch(self) -> Allowance:
        return _ReplyAllowance(self.limit, self, self._streaming_twin)


async def _runs_of(call: Call, items: Sequence[bytes], columns: RunReader) -> list[Run]:
    def select() -> RecordSelection:
        strings = StringTensor.from_values(list(items))
        return RecordSelection.of_strings(strings.data, strings.offsets)

    limit = min(call.allowance.limit, MAX_MESSAGE_BYTES)
    call.allowance = _ReplyAllowance(limit, call.allowance, call.streaming_twin)
    call.allowance.hold(_OBJECT_BYTES * len(items))
    records = await call.work.run(select)
    runs = Decoding(call, columns).runs_at_once(each([[records]]), len(records))
    return [run async for run in runs]


def _serialize(
    reply: _Reply, features: Sequence[FeatureSpec], runs: Sequence[Run], allowance: Allowance
) -> Task[bytes]:
    count = sum(run.count for run in runs)
    # Once in the message, and once serialized.
    allowance.hold(2 * sum(len(buffer) for run in runs for buffer in run.buffers))
    buffers = zip(*(run.buffers for run in runs), strict=True) if runs else itertools.repeat(())
    for feature in features:
        _fill(reply.tensors[feature.name], feature, count, buffers, allowance)
        yield None
    return reply.SerializeToString(deterministic=True)


def _fill(
    tensor: decoder_pb2.Tensor,
    feature: FeatureSpec,
    count: int,
    buffers: Iterator[_Parts],
    allowance: Allowance,
) -> None:
    """Takes the feature's buffers, in the order that `_wire/columns.py` gives."""
    tensor.type, rows = feature.type_name, count
    if feature.type_name == STRING:
        offsets = _joined_splits(next(buffers), allowance)
        tensor.strings.extend(StringTensor(_joined(next(buffers)), offsets).tolist())
    else:
        tensor.data = _joined(next(buffers))
    for _ in range(feature.levels):
        splits = _joined_splits(next(buffers), allowance)
        tensor.row_splits.add(splits=splits.tolist())
        rows = int(splits[-1])
    if feature.levels > 1:
        sizes = np.frombuffer(_joined(next(buffers)), np.int64)
        allowance.hold(_OBJECT_BYTES * len(sizes))
        tensor.record_dimensions.extend(sizes.tolist())
    tensor.dimensions.extend((rows, *feature.sizes))


def _joined(parts: _Parts) -> bytes:
    return b"".join(part.data for part in parts)


def _joined_splits(parts: _Parts, allowance: Allowance) -> Offsets:
    """Joins splits or offsets, of which each run's start from 0."""
    allowance.hold(_OBJECT_BYTES * sum(len(part) // 8 for part in parts))
    lengths = [np.diff(part.view(np.int64)) for part in parts]
    return offsets_of(np.concatenate([np.empty(0, np.int64), *lengths]))
