"""The asyncio client. It has the blocking client's methods, as coroutines."""

from __future__ import annotations

from typing import Self

from shapewire._calls.dataset import Batches, Dataset
from shapewire._calls.dumps import DumpCalls
from shapewire._calls.literals import LiteralCalls, PackedReader
from shapewire._calls.opening import Opening
from shapewire._calls.queue_handle import Queue
from shapewire._calls.queues import QueueCalls
from shapewire._calls.records import RecordCalls
from shapewire._calls.tensor_file import TensorFile
from shapewire._calls.tensorflow import StringListEncoder, TensorFlowCalls
from shapewire._rpc.asyncio_transport import AsyncioTransport
from shapewire._rpc.connect import DEFAULT_RETRIES, open_session
from shapewire._wire.credentials import PemFile

__all__ = [
    "Batches",
    "Client",
    "Dataset",
    "Opening",
    "PackedReader",
    "Queue",
    "StringListEncoder",
    "TensorFile",
    "connect",
]


class Client(LiteralCalls, TensorFlowCalls, QueueCalls, RecordCalls, DumpCalls):
    """A connection to a server, for any number of tasks. Get one from `connect`.

    `shapewire.Client` describes each method in full, with its errors and an example.
    """

    async def close(self) -> None:
        """Ends calls in progress, and stops the private server if there is one.

        Raises:
            UnavailableError, FailedPreconditionError: A dequeue could not be acknowledged, so its
                elements may be delivered again. The client is closed all the same.
        """
        try:
            await self._transfers.close()
        finally:
            await self._session.close()

    async def __aenter__(self) -> Self:
        await self._session.ready()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: bool = False,
    tls_ca: PemFile = None,
    tls_cert: PemFile = None,
    tls_key: PemFile = None,
    private_network: bool = False,
    timeout: float | None = None,
    retries: int = DEFAULT_RETRIES,
) -> Client:
    """Makes an asyncio client, for `async with`. The arguments are `shapewire.connect`'s."""
    pem_files = tls_ca, tls_cert, tls_key
    session = open_session(
        AsyncioTransport, address, token, tls, pem_files, private_network, timeout, retries
    )
    return Client(session)
