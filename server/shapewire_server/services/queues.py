"""The Queues service: opening, listing, closing and deleting."""

from __future__ import annotations

from shapewire._base.limits import MAX_QUEUE_SPEC_BYTES
from shapewire._base.options import QUEUE_KIND_NAMES, QUEUE_KINDS
from shapewire._errors import InvalidArgumentError, quote
from shapewire.v1 import queues_pb2
from shapewire_server.queues.queue import Close, Queue
from shapewire_server.queues.spec import Spec
from shapewire_server.rpc.call import Service
from shapewire_server.rpc.grpc_call import GrpcCall
from shapewire_server.services import queue_transfers
from shapewire_server.services.queue_fill import fill_queue
from shapewire_server.services.queue_transfers import find_queue, wait_seconds


async def open_queue(call: GrpcCall) -> queues_pb2.OpenQueueResponse:
    request = await call.request(queues_pb2.OpenQueueRequest)
    if request.HasField("spec"):
        if request.name not in call.queues:
            call.caller.check_may_write(f"create queue {quote(request.name)}")
        durable = request.spec.durable if request.spec.HasField("durable") else None
        queue = call.queues.open(request.name, _spec(request.spec), durable)
    else:
        queue = call.queues.find(request.name)
    return queues_pb2.OpenQueueResponse(info=await _committed_info(queue))


async def get_queue(call: GrpcCall) -> queues_pb2.GetQueueResponse:
    request = await call.request(queues_pb2.GetQueueRequest)
    return queues_pb2.GetQueueResponse(info=await _committed_info(find_queue(call, request.queue)))


async def list_queues(call: GrpcCall) -> queues_pb2.ListQueuesResponse:
    await call.request(queues_pb2.ListQueuesRequest)
    return queues_pb2.ListQueuesResponse(queues=map(_info, call.queues))


async def close_queue(call: GrpcCall) -> queues_pb2.CloseQueueResponse:
    request = await call.request(queues_pb2.CloseQueueRequest)
    queue, close = find_queue(call, request.queue), Close(request.cancel_pending_enqueues)
    await call.queues.waiting_calls.perform(queue, close, wait_seconds(call, request))
    await queue.persistence.commit()
    return queues_pb2.CloseQueueResponse()


async def delete_queue(call: GrpcCall) -> queues_pb2.DeleteQueueResponse:
    request = await call.request(queues_pb2.DeleteQueueRequest)
    queue = find_queue(call, request.queue)
    call.queues.delete(queue)
    await queue.persistence.commit()
    return queues_pb2.DeleteQueueResponse()


def _spec(message: queues_pb2.QueueSpec) -> Spec:
    if message.ByteSize() > MAX_QUEUE_SPEC_BYTES:
        raise InvalidArgumentError(
            f"the queue's description has {message.ByteSize()} bytes, but may have "
            f"{MAX_QUEUE_SPEC_BYTES}; use fewer than its {len(message.types)} components"
        )
    kind = QUEUE_KIND_NAMES.get(message.kind or queues_pb2.QUEUE_KIND_FIFO)
    if kind is None:
        raise InvalidArgumentError(f"kind {message.kind} is not a value of QueueKind")
    return Spec(
        kind,
        tuple(message.types),
        tuple(tuple(shape.dimensions) for shape in message.shapes) or None,
        message.capacity if message.HasField("capacity") and message.capacity >= 0 else None,
        message.min_after_dequeue,
        message.seed if message.HasField("seed") else None,
    )


async def _committed_info(queue: Queue) -> queues_pb2.QueueInfo:
    info = _info(queue)
    await queue.persistence.commit()
    return info


def _info(queue: Queue) -> queues_pb2.QueueInfo:
    spec = queue.spec
    info = queues_pb2.QueueInfo(
        queue=queues_pb2.QueueHandle(name=queue.name, id=queue.id),
        spec=queues_pb2.QueueSpec(
            kind=QUEUE_KINDS[spec.kind],
            types=spec.types,
            shapes=[queues_pb2.ComponentShape(dimensions=sizes) for sizes in spec.shapes or ()],
            capacity=spec.capacity,
            min_after_dequeue=spec.min_after_dequeue,
            seed=spec.seed,
        ),
        size=queue.size,
        is_closed=queue.is_closed,
    )
    if queue.persistence.is_durable:
        info.spec.durable = True
    return info


QUEUES = Service(
    queues_pb2.DESCRIPTOR.services_by_name["Queues"],
    {
        "OpenQueue": open_queue,
        "GetQueue": get_queue,
        "ListQueues": list_queues,
        "CloseQueue": close_queue,
        "DeleteQueue": delete_queue,
        "Enqueue": queue_transfers.enqueue,
        "Dequeue": queue_transfers.dequeue,
        "FillQueue": fill_queue,
        "Settle": queue_transfers.settle,
    },
    reusable=("Enqueue", "Dequeue"),
    needs_admission=False,  # A waiting call must hold nothing. Elements have their own budget.
)
