"""FillQueue."""

from __future__ import annotations

import functools
import secrets
from collections.abc import Sequence

from shapewire._base.tasks import Task
from shapewire._errors import Error, FailedPreconditionError, InvalidArgumentError
from shapewire._wire.columns import flat_columns
from shapewire._wire.features import FeatureSpec
from shapewire.v1 import queues_pb2
from shapewire_server.queues.elements import Block, Component, rows_per_block, weight_of
from shapewire_server.queues.queue import Queue
from shapewire_server.queues.tracked_requests import Filling, State
from shapewire_server.records.runs import Run
from shapewire_server.records.streaming import Read
from shapewire_server.rpc.grpc_call import GrpcCall
from shapewire_server.runtime.budget import Reservation
from shapewire_server.services.queue_transfers import add_to_queue, find_queue, seconds_to_reply


async def fill_queue(call: GrpcCall) -> None:
    # A fill may wait on a full queue for hours, so it must not use the memory for decoding.
    call.use_memory(call.queues.memory)
    header = await call.stream.header(queues_pb2.FillQueueHeader)
    try:
        filling = _filling_for(call, header)
    except Error as error:
        error.enqueued = None if header.enqueued_before else 0
        raise
    try:
        await _attempt(call, header, filling)
    except Error:
        await filling.queue.persistence.commit()
        raise
    await filling.queue.persistence.commit()
    await call.finish(queues_pb2.FillProgress(enqueued=filling.enqueued))


def _filling_for(call: GrpcCall, header: queues_pb2.FillQueueHeader) -> Filling:
    queue, tracker = find_queue(call, header.queue), call.queues.tracker
    filling = tracker.fill_of(header.request_id, queue)
    if header.enqueued_before > (known := filling.enqueued if filling else 0):
        raise FailedPreconditionError(
            f"the fill is to resume after {header.enqueued_before} elements, "
            f"but its request id has added {known}"
        )
    if not filling:
        filling = tracker.open(Filling, header.request_id or secrets.token_bytes(16), queue)
        filling.closes = header.close
    return filling


async def _attempt(call: GrpcCall, header: queues_pb2.FillQueueHeader, filling: Filling) -> None:
    try:
        with filling.running() as attempt:
            await _add_all(call, header, filling, attempt)
            filling.complete(attempt)
    finally:
        if not header.request_id and filling.state is not State.SETTLED:
            filling.settle(queues_pb2.SETTLEMENT_RETURN)


async def _add_all(
    call: GrpcCall, header: queues_pb2.FillQueueHeader, filling: Filling, attempt: object
) -> None:
    queue, passed = filling.queue, header.enqueued_before
    read = await Read.start(call.inputs, header.records)
    if nested := next((feature for feature in read.features if feature.levels > 1), None):
        raise InvalidArgumentError(
            f"only the first size of a feature for a queue may be free, but got {nested}"
        )
    queue.spec.check_tuple([(f.type_name, f.dimensions) for f in read.features], many=False)
    filling.check_files(read.fingerprint)
    copies = Reservation(call.queues.memory)
    call.cleanups.append(copies.close)
    follow = functools.partial(filling.follow, attempt)
    async for run in read.runs():
        filling.check_current(attempt)
        start = filling.enqueued - passed  # An earlier attempt added the records before this.
        if start < run.count:
            blocks = await call.work.run(_blocks, queue, run, start, read.features, copies)
            run.release()
            await add_to_queue(call, queue, blocks, copies, follow, seconds_to_reply(call))
        else:
            run.release()
        passed += run.count
        if header.request_id or run.dropped:
            progress = queues_pb2.FillProgress(
                enqueued=passed,
                dropped=run.dropped,
                cursor=read.cursor_after(run),
            )
            await call.send(progress)
            await call.flush()
    await call.stream.finish()


def _blocks(
    queue: Queue, run: Run, start: int, features: Sequence[FeatureSpec], memory: Reservation
) -> Task[list[Block]]:
    """Copies a run's records into blocks. A view would pin the run's whole buffer."""
    # Seen as components of single items, a record is a range of rows, ragged or not.
    columns = list(flat_columns(features, run.buffers))
    flat = [
        Component((), data.data, feature.item_size if offsets is None else 0, offsets)
        for feature, (offsets, data, _) in zip(features, columns, strict=True)
    ]
    size = sum(component.byte_size for component in flat)
    is_ragged, step = any(feature.is_ragged for feature in features), run.count
    if is_ragged:
        step = 1
    elif queue.spec.reorders:
        step = rows_per_block(size, run.count)
    firsts = range(start, run.count, step)
    memory.hold(weight_of(size, len(flat), len(firsts)))
    bounds = [
        range(run.count + 1) if column.row_splits is None else column.row_splits.tolist()
        for column in columns
    ]
    blocks = []
    for row in firsts:
        components, stop = [], min(row + step, run.count)
        for feature, component, at in zip(features, flat, bounds, strict=True):
            rows = (at[row + 1] - at[row],) if feature.is_ragged else ()
            part = component.rows(at[row] * feature.items, at[stop] * feature.items)
            components.append(part._replace(sizes=rows + feature.sizes).copy())
        if is_ragged:
            described = [(f.type_name, c.sizes) for f, c in zip(features, components, strict=True)]
            queue.spec.check_tuple(described, many=False)
        blocks.append(Block(components, stop - row, queue.spec.reorders))
        yield None
    return blocks
