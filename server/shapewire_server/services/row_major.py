"""ReadLiteral's `row_major`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import replace

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes, view_bytes
from shapewire._shape import host_bytes
from shapewire._wire.tensors import announced_shape, array_info
from shapewire.v1 import decoder_pb2
from shapewire_server.formats.layouts import is_in_row_major_order, to_row_major
from shapewire_server.rpc.call import Call


async def reorder(
    call: Call,
    header: decoder_pb2.LiteralHeader,
    blocks: AsyncIterator[Bytes],
    memory: ByteArray | None,
) -> ByteArray | None:
    """Makes the header row-major. Returns the elements to match, or None if none has to move.

    Args:
        memory: The bytes of all the blocks, if they already lie together.
    """
    shape = announced_shape(header.tensor)
    header.tensor.CopyFrom(array_info(replace(shape, layout=None)))
    if is_in_row_major_order(shape):
        return None
    call.allowance.hold(host_bytes(shape))  # For the result, so as to refuse before reading.
    if memory is None:
        memory, at = call.allowance.allocate(host_bytes(shape)), 0
        async for block in blocks:
            await call.work.run(np.copyto, memory[at : at + len(block)], view_bytes(block))
            at += len(block)
    return await call.work.run(to_row_major, shape, memory)
