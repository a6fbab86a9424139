"""Puts the server together, runs it, and stops it."""

from __future__ import annotations

import asyncio
import ctypes
import signal
from collections.abc import Callable

import grpc
import uvloop

from shapewire._errors import FailedPreconditionError, UnavailableError
from shapewire._limits import CHUNK_BYTES, KEEPALIVE_SECONDS, MIB
from shapewire_server.call import Resources
from shapewire_server.rpc import grpc_handlers
from shapewire_server.services.decoder import DECODER
from shapewire_server.services.dumps import DUMPS
from shapewire_server.services.queues import QUEUES
from shapewire_server.services.records import RECORDS
from shapewire_server.settings import Settings

_GRPC_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Otherwise a second server silently shares the port.
    # A fixed flow-control window bounds what gRPC buffers for a call that is not yet admitted.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", CHUNK_BYTES),
    ("grpc.keepalive_time_ms", 1000 * KEEPALIVE_SECONDS),
    ("grpc.keepalive_timeout_ms", 1000 * KEEPALIVE_SECONDS),
    ("grpc.http2.ping_timeout_ms", 1000 * KEEPALIVE_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000 * KEEPALIVE_SECONDS // 3),
    # Past these, gRPC cancels calls that the event loop has not yet picked up.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
]


def run(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT. `on_ready` gets the address, with the port that was bound."""
    _keep_chunks_in_the_heap()
    uvloop.run(_serve(settings, on_ready))


async def _serve(settings: Settings, on_ready: Callable[[str], None]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    resources = Resources.create(settings)
    server = grpc.aio.server(options=_GRPC_OPTIONS)
    for service in [DECODER, QUEUES, RECORDS, DUMPS]:
        name, handlers = service.descriptor.full_name, grpc_handlers(service, resources)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
    address = _listen(server, settings)
    await server.start()
    on_ready(address)

    await stopping.wait()
    resources.budget.refuse_waiting(UnavailableError("the server is stopping", retryable=True))
    resources.queues.stop()
    await server.stop(0 if settings.is_private else settings.grace_seconds)
    resources.pool.close()


def _listen(server: grpc.aio.Server, settings: Settings) -> str:
    try:
        port = server.add_insecure_port(settings.listen)
    except RuntimeError:
        raise FailedPreconditionError(
            f"cannot listen on {settings.listen}: it is in use, or is not this machine's address"
        ) from None
    if settings.listen.startswith("unix:"):
        return settings.listen
    return f"{settings.listen.rpartition(':')[0]}:{port}"


def _keep_chunks_in_the_heap() -> None:
    """glibc would map each chunk anew, and faulting pages in costs more than filling them."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt(mmap_threshold, 8 * MIB)
        mallopt(trim_threshold, 32 * MIB)
        mallopt(arena_max, 2)
