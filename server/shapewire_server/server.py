"""Puts the server together, runs it, and stops it."""

from __future__ import annotations

import asyncio
import functools
import gc
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import grpc
import uvloop

from shapewire._base.limits import CHUNK_BYTES, KEEPALIVE_SECONDS
from shapewire._errors import Error
from shapewire_server.queues.folder import has_store, usual_folder, with_unused_port
from shapewire_server.queues.registry import Registry
from shapewire_server.queues.store import open_store
from shapewire_server.rpc.access import Tokens, listen
from shapewire_server.rpc.call import Service
from shapewire_server.rpc.dispatcher import CallRecord, Dispatcher
from shapewire_server.rpc.grpc_call import GrpcCall
from shapewire_server.rpc.resources import Resources
from shapewire_server.runtime.allocator import keep_chunks_in_the_heap, return_free_memory
from shapewire_server.runtime.budget import MemoryBudget
from shapewire_server.runtime.log import Log
from shapewire_server.services.datasets import DATASETS
from shapewire_server.services.decoder import DECODER
from shapewire_server.services.dumps import DUMPS
from shapewire_server.services.queues import QUEUES
from shapewire_server.services.records import RECORDS
from shapewire_server.services.standard import add_standard_services
from shapewire_server.settings import Settings

_SERVICES: list[Service[GrpcCall]] = [DECODER, QUEUES, RECORDS, DUMPS, DATASETS]
_WORKER_NICENESS = 10  # Sending and receiving go before decoding.
_ACKNOWLEDGING_SECONDS = 0.5
_HANGING_UP_SECONDS = 2  # For the last replies to arrive, and for idle streams to end.
_LONGEST_MILLISECONDS = 2**31 - 2
GRPC_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Otherwise a second server silently shares the port.
    # A fixed flow-control window bounds what gRPC buffers for a call that is not yet admitted.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", CHUNK_BYTES),
    ("grpc.keepalive_time_ms", 1000 * KEEPALIVE_SECONDS),
    # A proxy answers a ping only once a slow reader has taken all that was sent before it. So no
    # answer is awaited: a ping only gives TCP something to deliver, and to give up on.
    ("grpc.http2.ping_timeout_ms", _LONGEST_MILLISECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000 * KEEPALIVE_SECONDS // 3),
    # Past these, gRPC cancels calls that the event loop has not yet picked up.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
]


def run(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT. `on_ready` gets the address, with the port that was bound."""
    keep_chunks_in_the_heap()
    uvloop.run(_serve(settings, on_ready))


async def _serve(settings: Settings, on_ready: Callable[[str], None]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    if not settings.queue_dir:  # The port names the queues' folder.
        settings = replace(settings, listen=with_unused_port(settings.listen))
    tokens, server = Tokens(settings), grpc.aio.server(options=_options(settings))
    log = Log()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _read_tokens_again, tokens, log)
    resources = Resources(settings, _WORKER_NICENESS)
    queues = _open_queues(resources, log)  # First, so no caller hangs while they load.
    address, metrics_address = listen(server, settings), None
    dispatcher = Dispatcher(resources, queues, tokens, log)
    if settings.metrics_listen:
        from shapewire_server import metrics  # A private server starts without it.

        metrics.watch_calls(dispatcher, resources)
        metrics.watch_queues(queues)
        metrics_address = metrics.serve(settings.metrics_listen)
    if not settings.is_private:
        dispatcher.observers.append(functools.partial(_log_call, log))
    server.add_generic_rpc_handlers([dispatcher.handler_for(service) for service in _SERVICES])
    names = [service.descriptor.full_name for service in _SERVICES]
    health = await add_standard_services(server, names, tokens)
    await server.start()
    gc.freeze()  # Collections need not walk the modules again.
    on_ready(address + (f" with metrics on {metrics_address}" if metrics_address else ""))

    trimming = asyncio.create_task(return_free_memory(resources.budget))
    await stopping.wait()
    trimming.cancel()
    await health.enter_graceful_shutdown()
    for name, count in queues.stop().items():
        if count and not settings.is_private:
            log.write("queue_dropped", queue=name, elements=count)
    with suppress(TimeoutError):  # The next server sends an unacknowledged batch again.
        await asyncio.wait_for(queues.tracker.await_stored_batches(), _ACKNOWLEDGING_SECONDS)
    # A proxy goes on choosing a server for as long as it listens, so that ends first.
    stopped = asyncio.create_task(server.stop(settings.grace_seconds))
    await dispatcher.drain(settings.grace_seconds)
    # gRPC also waits for health watches, and for connections with no call until their peers answer.
    await asyncio.wait([stopped], timeout=_HANGING_UP_SECONDS)
    await queues.tracker.persistence.close()
    resources.pool.close()
    log.close()
    if not stopped.done():  # Python would wait for gRPC's thread at exit.
        os._exit(0)


def _open_queues(resources: Resources, log: Log) -> Registry:
    settings = resources.settings
    memory = MemoryBudget(
        "--queue-bytes", settings.queue_bytes, resources.budget.admission_bytes, backlog=0
    )
    folder = settings.queue_dir or usual_folder(settings.listen)
    store = functools.partial(open_store, folder, functools.partial(_end_at_once, log))
    if settings.is_private:
        return Registry(memory, settings.max_queues)
    queues = Registry(memory, settings.max_queues, store)
    # A folder that was named is checked at once, unless no queue could ever be made in it.
    if has_store(folder) or (settings.queue_dir and settings.max_queues):
        store(queues)
    return queues


def _log_call(log: Log, call: CallRecord) -> None:
    log.write(
        "call",
        method=call.method,
        code=call.code,
        seconds=call.seconds,
        bytes_received=call.bytes_received,
        bytes_sent=call.bytes_sent,
        **call.labels,
    )


def _read_tokens_again(tokens: Tokens, log: Log) -> None:
    try:
        log.write("tokens_read", count=tokens.read())
    except Error as error:
        log.write("tokens_kept", cause=error.message)


def _end_at_once(log: Log, error: Exception) -> None:
    """Exits when the store fails, since no reply may promise what cannot be stored."""
    log.write("queue_store_failed", exception=type(error).__name__, cause=str(error))
    log.close()
    os._exit(1)


def _options(settings: Settings) -> list[tuple[str, int]]:
    # This becomes TCP_USER_TIMEOUT, which also ends a connection whose reader has only paused.
    patience = int(1000 * (settings.stall_seconds + KEEPALIVE_SECONDS))
    return [*GRPC_OPTIONS, ("grpc.keepalive_timeout_ms", min(patience, _LONGEST_MILLISECONDS))]
