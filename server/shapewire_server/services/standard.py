"""gRPC's standard health and reflection services."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from shapewire._errors import Error
from shapewire_server.rpc.access import Tokens
from shapewire_server.rpc.dispatcher import Context, abort


class Health(health.aio.HealthServicer):  # type: ignore[misc]
    """The health service. It needs no token, so that probes can ask."""

    def __init__(self) -> None:
        super().__init__()
        self._watches: set[asyncio.Task[None]] = set()

    async def Watch(self, request: Any, context: Context) -> None:
        watch = asyncio.create_task(super().Watch(request, context))
        self._watches.add(watch)
        try:
            await asyncio.gather(watch, return_exceptions=True)
        finally:
            self._watches.discard(watch)

    def end_watches(self) -> None:
        """Cancels the Watch calls, which would otherwise use up the whole grace period."""
        for watch in self._watches:
            watch.cancel()


class _Reflection(reflection.aio.ReflectionServicer):  # type: ignore[misc]
    def __init__(self, names: Sequence[str], tokens: Tokens) -> None:
        super().__init__(names)
        self._tokens = tokens

    async def ServerReflectionInfo(self, requests: Any, context: Context) -> AsyncIterator[Any]:
        try:
            self._tokens.check(context)
        except Error as error:
            await abort(context, error)
        async for reply in super().ServerReflectionInfo(requests, context):
            yield reply


async def add_standard_services(
    server: grpc.aio.Server, names: Sequence[str], tokens: Tokens
) -> Health:
    status = Health()
    for name in names:
        await status.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    listed = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(listed, tokens), server)
    return status
