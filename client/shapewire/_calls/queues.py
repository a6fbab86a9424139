"""Opening, listing and deleting queues."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from numpy.typing import DTypeLike

from shapewire._base.options import QUEUE_KIND_NAMES, QUEUE_KINDS, choose
from shapewire._calls import Calls
from shapewire._calls.queue_handle import Queue
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, NotFoundError, quote
from shapewire._queues.transfers import Transfers
from shapewire._rpc.session import Session
from shapewire._shape import FREE, whole_number
from shapewire._shape.element_types import type_name_of
from shapewire.v1 import queues_pb2

_INT64_MIN = -(1 << 63)


@dataclass(frozen=True)
class QueueInfo:
    """A queue's description, as `Client.queue` takes it, and its state when it was listed."""

    name: str
    dtypes: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...] | None
    capacity: int | None
    kind: str
    min_after_dequeue: int
    seed: int | None
    size: int
    is_closed: bool
    durable: bool = False


class QueueCalls(Calls):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._transfers = Transfers(session)

    async def queue(
        self,
        name: str,
        dtypes: Sequence[DTypeLike],
        shapes: Sequence[Sequence[int | None]] | None = None,
        capacity: int | None = None,
        kind: str = "fifo",
        min_after_dequeue: int = 0,
        seed: int | None = None,
        *,
        durable: bool | None = None,
        timeout: float | None = None,
    ) -> Queue:
        """Creates a queue on the server, or attaches to a matching one of that name."""
        if not isinstance(dtypes, list | tuple):
            raise InvalidArgumentError(f"dtypes must be a list, but is {quote(str(dtypes))}")
        if not isinstance(shapes, list | tuple | None):
            raise InvalidArgumentError(f"shapes must be a list, but is {quote(str(shapes))}")
        if shapes is not None and len(shapes) != len(dtypes):
            raise InvalidArgumentError(f"got {len(dtypes)} types, but {len(shapes)} shapes")
        if durable is not None and not isinstance(durable, bool):
            raise InvalidArgumentError(f"durable is True, False or None, not {quote(str(durable))}")
        if durable and self._session.is_private:
            raise FailedPreconditionError(
                "with no address, queues end with their client; for a durable one, "
                "connect to `shapewire serve`"
            )
        spec = queues_pb2.QueueSpec(
            kind=choose("kind", kind, QUEUE_KINDS),
            types=map(type_name_of, dtypes),
            shapes=map(_component_shape, shapes or ()),
            capacity=None if capacity is None else whole_number("capacity", capacity, _INT64_MIN),
            min_after_dequeue=whole_number("min_after_dequeue", min_after_dequeue),
            seed=None if seed is None else whole_number("seed", seed, _INT64_MIN),
        )
        if durable is not None:
            spec.durable = durable
        return await self._open_queue(name, spec, timeout)

    async def open_queue(self, name: str, *, timeout: float | None = None) -> Queue:
        """Attaches to a queue by its name alone. Raises NotFoundError if there is none."""
        return await self._open_queue(name, None, timeout)

    async def list_queues(self, *, timeout: float | None = None) -> list[QueueInfo]:
        """Every queue on the server, in the order of their names."""
        request = queues_pb2.ListQueuesRequest()
        reply = await self._call(
            "Queues/ListQueues", request, queues_pb2.ListQueuesResponse, timeout
        )
        return list(map(_info, reply.queues))

    async def delete_queue(self, name: str, *, timeout: float | None = None) -> None:
        """Drops a queue and its elements. Its waiting calls and its handles get NotFoundError."""
        # By handle, so that a repeat cannot delete a successor of the same name.
        request = queues_pb2.DeleteQueueRequest(
            queue=(await self.open_queue(name, timeout=timeout))._handle
        )
        with suppress(NotFoundError):
            await self._call("Queues/DeleteQueue", request, queues_pb2.DeleteQueueResponse, timeout)

    async def _open_queue(
        self, name: str, spec: queues_pb2.QueueSpec | None, timeout: float | None
    ) -> Queue:
        if not isinstance(name, str) or not name.isprintable():
            raise InvalidArgumentError(f"a queue's name is printable text, not {quote(str(name))}")
        request = queues_pb2.OpenQueueRequest(name=name, spec=spec)
        reply = await self._call("Queues/OpenQueue", request, queues_pb2.OpenQueueResponse, timeout)
        return Queue(self._transfers, reply.info)


def _component_shape(sizes: Sequence[int | None]) -> queues_pb2.ComponentShape:
    if not isinstance(sizes, list | tuple):
        raise InvalidArgumentError(f"a shape is a list of sizes, but got {quote(str(sizes))}")
    return queues_pb2.ComponentShape(
        dimensions=[FREE if size is None else whole_number("a size", size, FREE) for size in sizes]
    )


def _info(message: queues_pb2.QueueInfo) -> QueueInfo:
    spec = message.spec
    return QueueInfo(
        message.queue.name,
        tuple(spec.types),
        tuple(tuple(shape.dimensions) for shape in spec.shapes) or None,
        spec.capacity if spec.HasField("capacity") else None,
        QUEUE_KIND_NAMES[spec.kind],
        spec.min_after_dequeue,
        spec.seed if spec.HasField("seed") else None,
        message.size,
        message.is_closed,
        spec.durable,
    )
