"""What a handler sees of one call, however the call arrived."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MAX_ERROR_BYTES, MAX_MESSAGE_BYTES
from shapewire._base.tasks import Task
from shapewire._errors import Error, ResourceExhaustedError, printable
from shapewire._wire.streams import Part, StreamReader
from shapewire_server.rpc.resources import Resources
from shapewire_server.runtime.scope import Scope
from shapewire_server.runtime.waiting import Waiter
from shapewire_server.sources import Inputs
from shapewire_server.storage import StoredFile

M = TypeVar("M", bound=Message)
C_contra = TypeVar("C_contra", bound="Call", contravariant=True)

# Fills the array with the bytes that start at this position.
Fill: TypeAlias = Callable[[int, ByteArray], Task[None]]

# The unary RPCs whose streaming twin is not their own name with "Stream".
_TWINS = {"DecodeImages": "Records/DecodeImagesStream", "ParseExamples": "Records/ParseExamples"}


class Call(Scope, ABC):
    stream: StreamReader  # A streaming RPC's request.

    def __init__(self, resources: Resources, method: MethodDescriptor, waiter: Waiter) -> None:
        self.settings = settings = resources.settings
        super().__init__(resources.pool, resources.budget, settings.max_tensor_bytes, waiter)
        self.catalog = resources.catalog
        self.step_catalog = resources.step_catalog
        self.is_unary = not method.server_streaming
        self.trailers: list[tuple[str, str]] = []
        self.streaming_twin = _TWINS.get(method.name) or f"{method.name}Stream"

    @property
    def inputs(self) -> Inputs:
        return Inputs(self, self.settings, None if self.is_unary else self.stream)

    @property
    def largest_early_result(self) -> int:
        """The largest result that a job may make whole before its turn, uncharged to the budget.

        Over a connection it is 0, since `send_filled` there saves a copy.
        """
        return 0

    @abstractmethod
    async def request(self, kind: type[M]) -> M:
        """Receives a unary RPC's message."""

    @abstractmethod
    async def send(self, *parts: Part) -> None:
        """Sends parts of the reply. Small ones may wait for the next `flush` or `finish`."""

    @abstractmethod
    async def send_filled(self, size: int, fill: Fill, bytes_ahead: int = 0) -> None:
        """Sends `size` bytes that jobs write in place.

        Args:
            bytes_ahead: How much to have under way at once, if that is more than the workers need.
        """

    @abstractmethod
    async def flush(self) -> None: ...

    @abstractmethod
    async def finish(self, *parts: Part) -> None:
        """Sends the last parts and the End, once the request is known to be whole."""

    async def send_range(self, file: StoredFile, start: int, size: int) -> None:
        ahead = file.bytes_ahead(self.allowance)
        await self.send_filled(size, lambda at, target: file.read(start + at, target), ahead)

    def check_unary_reply(self, size: int) -> None:
        if self.is_unary and size > MAX_MESSAGE_BYTES:
            raise too_large_for_unary("the reply would have", size, self.streaming_twin)


# A unary handler returns its reply. A streaming one ends with `call.finish`.
Handler: TypeAlias = Callable[[C_contra], Awaitable[Message | bytes | None]]


@dataclass(frozen=True)
class Service(Generic[C_contra]):
    """An RPC service's handlers. Those that take a `GrpcCall` cannot run in-process."""

    descriptor: ServiceDescriptor
    handlers: Mapping[str, Handler[C_contra]]
    needs_admission: bool = True
    reusable: tuple[str, ...] = ()  # Methods whose stream may carry one call after another.


def too_large_for_unary(opening: str, size: int, streaming_twin: str) -> Error:
    return ResourceExhaustedError(
        f"{opening} at least {size} bytes, but a unary reply may have {MAX_MESSAGE_BYTES}; "
        f"call {streaming_twin} instead"
    )


def words_of(error: Error) -> str:
    """Returns the error's message on one line, and short enough for a gRPC trailer."""
    # The limit is on bytes, and gRPC spells each one outside ASCII with three.
    encoded = printable(error.message).encode()
    words = encoded[:MAX_ERROR_BYTES].decode(errors="ignore")
    return f"{words}..." if len(encoded) > MAX_ERROR_BYTES else words
