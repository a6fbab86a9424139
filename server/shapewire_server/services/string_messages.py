"""String tensors in requests and replies."""

from __future__ import annotations

from collections.abc import Sequence

from shapewire._strings import (
    Offsets,
    StringTensor,
    check_offsets,
    fill_message,
    strings_from_message,
)
from shapewire._wire.tensors import read_offsets, string_count
from shapewire.v1 import stream_pb2
from shapewire_server.rpc.call import Call


async def receive_offsets(call: Call, info: stream_pb2.StringsInfo) -> Offsets:
    """Reads and checks the offsets that `info` announces. The strings are next in the stream."""
    count = string_count(info)
    call.allowance.hold(8 * count)
    offsets = await read_offsets(call.stream, count)
    await call.work.run_sized(offsets.nbytes, check_offsets, offsets, count, info.data_bytes)
    return offsets


async def unpack_strings(call: Call, message: stream_pb2.StringTensor) -> StringTensor:
    size = 8 * (len(message.lengths) + len(message.dimensions))
    return await call.work.run_sized(size, strings_from_message, message)


async def pack_strings(
    call: Call,
    message: stream_pb2.StringTensor,
    sizes: Sequence[int],
    offsets: Offsets,
    data: bytes,
) -> None:
    await call.work.run_sized(offsets.nbytes, fill_message, message, sizes, offsets, data)
