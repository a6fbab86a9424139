"""Enqueue, Dequeue and Settle."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable

from shapewire._base.buffers import Bytes
from shapewire._base.limits import CHUNK_BYTES
from shapewire._base.tasks import complete
from shapewire._errors import InvalidArgumentError
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import check_offsets
from shapewire._wire.streams import Part
from shapewire._wire.tensors import (
    announced_values,
    read_offsets,
    string_count,
    values_info,
)
from shapewire.v1 import queues_pb2, stream_pb2
from shapewire.v1.queues_pb2 import SETTLEMENT_ACKNOWLEDGE, SETTLEMENT_RETURN
from shapewire_server.queues.elements import (
    Block,
    BlockRows,
    Component,
    cut_up,
    rows_per_block,
    weight_of,
)
from shapewire_server.queues.numbering import Numbers
from shapewire_server.queues.queue import Dequeue, Enqueue, Queue
from shapewire_server.queues.registry import stopping_error
from shapewire_server.queues.spec import Sizes
from shapewire_server.queues.stacking import stack
from shapewire_server.queues.tracked_requests import Delivery, Enqueuing, State
from shapewire_server.rpc.grpc_call import GrpcCall
from shapewire_server.runtime.budget import Reservation

_REPLY_MARGIN_SECONDS = 0.05
_LONGEST_SECONDS = 1e9
_BLOCKS_ON_THE_LOOP = 8  # Handing less than this to a worker costs more than doing it.
_STRINGS_ON_THE_LOOP = 1 << 14
_SEND_AHEAD_BYTES = CHUNK_BYTES // 4
_FRAME_SLACK_BYTES = 256  # The rest of a frame that is kept. A component's overhead covers it.
_ROWS_LIKE_A_BLOCK = 16  # Putting this many rows in order costs as much as one block.


def find_queue(call: GrpcCall, handle: queues_pb2.QueueHandle) -> Queue:
    return call.queues.find(handle.name, handle.id)


def wait_seconds(
    call: GrpcCall,
    request: queues_pb2.EnqueueHeader | queues_pb2.DequeueHeader | queues_pb2.CloseQueueRequest,
) -> float | None:
    latest = seconds_to_reply(call)
    if not request.HasField("wait_seconds"):
        return latest
    wanted = _seconds("wait_seconds", request.wait_seconds)
    return wanted if latest is None else min(wanted, latest)


def seconds_to_reply(call: GrpcCall) -> float | None:
    """Returns the longest wait that ends before the call's deadline, with time left to reply."""
    remaining = call.context.time_remaining()
    return remaining and remaining - min(_REPLY_MARGIN_SECONDS, remaining / 2)


async def enqueue(call: GrpcCall) -> None:
    header = await call.stream.header(queues_pb2.EnqueueHeader)
    tracker = call.queues.tracker
    tracker.note_received(header.received)
    queue, wait = find_queue(call, header.queue), wait_seconds(call, header)
    described = [announced_values(info) for info in header.components]
    count = queue.spec.check_tuple([(name, sizes) for name, sizes, _ in described], header.many)

    memory = Reservation(call.queues.memory)
    call.cleanups.append(memory.close)
    memory.hold(sum(size for _, _, size in described))
    components = [
        await _read_component(call, info, name, sizes[1:] if header.many else sizes, size)
        for info, (name, sizes, size) in zip(header.components, described, strict=True)
    ]
    await call.stream.finish()
    blocks = await _blocks_of(call, queue, components, count, memory)
    del components  # What has been consumed must be freed, while the rest still waits for room.

    def follow(request: Enqueue) -> None:
        if header.request_id:
            tracker.open(Enqueuing, header.request_id, queue).follow(request)

    await add_to_queue(call, queue, blocks, memory, follow, wait)
    await call.finish(queues_pb2.Enqueued(count=count))


async def add_to_queue(
    call: GrpcCall,
    queue: Queue,
    blocks: list[Block],
    memory: Reservation,
    follow: Callable[[Enqueue], None],
    wait: float | None,
) -> None:
    """Empties `blocks` into the queue, and trades what `memory` holds for their weight.

    Args:
        follow: Gets the request just before the queue does, and may refuse it.
    """
    queues, weight = call.queues, sum(block.weight for block in blocks)
    memory.close()
    queues.memory.take(weight)
    request = Enqueue(blocks.copy())
    blocks.clear()
    try:
        await queue.persistence.write(request.blocks)
        follow(request)
    except BaseException:
        queues.memory.give_back(weight)
        for block in request.blocks:
            queue.persistence.forget(block)
        raise
    await queues.waiting_calls.perform(queue, request, wait)
    await queue.persistence.commit()


async def dequeue(call: GrpcCall) -> None:
    header = await call.stream.header(queues_pb2.DequeueHeader)
    await call.stream.finish()
    queues, wait = call.queues, wait_seconds(call, header)
    queues.tracker.note_received(header.received)
    delivery = queues.tracker.batch_of(header.request_id) or _new_delivery(call, header)
    try:
        with delivery.serving():
            if delivery.state is State.RUNNING:
                await queues.waiting_calls.perform(delivery.queue, delivery.request, wait)
            await _send(call, delivery, header.HasField("count"))
    finally:
        if not header.request_id and delivery.state is not State.SETTLED:
            was_sent = delivery.state is State.SENT
            delivery.settle(SETTLEMENT_ACKNOWLEDGE if was_sent else SETTLEMENT_RETURN)


async def settle(call: GrpcCall) -> queues_pb2.SettleResponse:
    request = await call.request(queues_pb2.SettleRequest)
    queues, reply = call.queues, queues_pb2.SettleResponse()
    queues.tracker.note_received(request.received)
    if request.request_id:
        if request.settlement not in queues_pb2.Settlement.values():
            raise InvalidArgumentError(f"settlement {request.settlement} is not a Settlement")
        is_durable = queues.is_durable(request.queue.name, request.queue.id)
        if is_durable and not request.settlement and queues.is_stopping:
            # With an answer, the caller would try again here, and use up its retries.
            raise stopping_error(is_durable=True)
        outcome = queues.tracker.settle(
            request.request_id, request.settlement, request.age_seconds, is_durable=is_durable
        )
        reply = queues_pb2.SettleResponse(**outcome._asdict())
    if request.HasField("queue"):
        reply.uptime_seconds = queues.uptime
    if request.received or queues.tracker.is_stored(request.request_id):
        await queues.tracker.persistence.commit()
    return reply


async def _blocks_of(
    call: GrpcCall, queue: Queue, components: list[Component], count: int, memory: Reservation
) -> list[Block]:
    """Puts the elements into blocks. If that takes a copy, it is charged to `memory`."""
    size = sum(component.byte_size for component in components)
    if not count:
        return []
    if not queue.spec.reorders or (step := rows_per_block(size, count)) >= count:
        return [Block(components, count, queue.spec.reorders)]
    memory.hold(weight_of(max(size, count), len(components), -(-count // step)))
    return await call.work.run(cut_up, Block(components, count))


def _new_delivery(call: GrpcCall, header: queues_pb2.DequeueHeader) -> Delivery:
    queue, lease = find_queue(call, header.queue), _seconds("lease_seconds", header.lease_seconds)
    if header.HasField("count") and queue.spec.shapes is None:
        raise InvalidArgumentError(
            "a queue made without shapes cannot stack elements; dequeue them one at a time"
        )
    if lease and not header.request_id:
        raise InvalidArgumentError("a lease needs a request_id, to be acknowledged by")
    request = Dequeue(header.count if header.HasField("count") else 1, header.up_to)
    request_id = header.request_id or secrets.token_bytes(16)
    delivery = call.queues.tracker.open(Delivery, request_id, queue)
    delivery.follow(request, lease)
    return delivery


async def _send(call: GrpcCall, delivery: Delivery, is_batch: bool) -> None:
    delivery.check_unsettled()
    queue, taken = delivery.queue, delivery.request.taken
    block_rows = queue.block_store.block_rows(taken)
    reply, pieces = await _lay_out(call, queue, block_rows, taken, is_batch)
    delivery.check_unsettled()
    parts: list[Part] = [reply, *pieces]
    if sum(map(len, pieces)) > (_SEND_AHEAD_BYTES if queue.persistence.is_durable else CHUNK_BYTES):
        delivery.reach(State.HELD)
        # The bytes can travel during the commit: they mean nothing without the End.
        queue.persistence.hurry()
        await asyncio.sleep(0)  # Lets the commit begin.
        await call.send(*parts)
        parts = []
    await queue.persistence.commit(may_refuse=True)
    delivery.reach(State.SENT)
    await call.finish(*parts)


async def _lay_out(
    call: GrpcCall, queue: Queue, block_rows: list[BlockRows], taken: list[Numbers], is_batch: bool
) -> tuple[queues_pb2.Dequeued, list[Bytes]]:
    count, effort = sum(map(len, taken)), len(block_rows)
    outer = (count,) if is_batch else ()
    if queue.spec.reorders:
        effort += count // _ROWS_LIKE_A_BLOCK
    if queue.spec.kind == "padding_fifo" and len(block_rows) > 1:
        effort += _BLOCKS_ON_THE_LOOP
    elif STRING in queue.spec.types:
        effort += (
            sum(rows.block.weight for rows in block_rows[:_BLOCKS_ON_THE_LOOP]) * 8 // CHUNK_BYTES
        )
    reply = queues_pb2.Dequeued()
    pieces: list[Bytes] = []
    if effort <= _BLOCKS_ON_THE_LOOP:
        stacked = complete(stack(queue.spec, block_rows, taken, call.allowance))
    else:
        stacked = await call.work.run(stack, queue.spec, block_rows, taken, call.allowance)
    for name, component in zip(queue.spec.types, stacked, strict=True):
        sizes = outer + component.sizes
        reply.components.append(values_info(name, sizes, component.string_bytes))
        pieces += component.pieces
    return reply, pieces


async def _read_component(
    call: GrpcCall, info: stream_pb2.TensorInfo, name: str, sizes: Sizes, size: int
) -> Component:
    if name != STRING:
        return Component(sizes, await _read_bytes(call, size), ELEMENT_TYPES[name].size)
    count, data_bytes = string_count(info.strings), info.strings.data_bytes
    offsets = await read_offsets(call.stream, count)
    if count > _STRINGS_ON_THE_LOOP:
        await call.work.run(check_offsets, offsets, count, data_bytes)
    else:
        check_offsets(offsets, count, data_bytes)
    return Component(sizes, await _read_bytes(call, data_bytes), 0, offsets)


async def _read_bytes(call: GrpcCall, size: int) -> memoryview:
    """Copies the bytes out of their frame, unless they are nearly all of it."""
    data = await call.stream.borrow(size)
    frame = data.base.obj if isinstance(data.base, memoryview) else None
    if isinstance(frame, bytes) and len(frame) - size > _FRAME_SLACK_BYTES:
        return data.copy().data
    return data.data


def _seconds(name: str, value: float) -> float:
    if not value >= 0:
        raise InvalidArgumentError(f"{name} must be at least 0, but is {value}")
    return min(value, _LONGEST_SECONDS)
